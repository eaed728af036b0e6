"""Show one message's verdict, the findings that add up to its score, and the clues behind the
model's part. Changes nothing."""

import argparse
import textwrap

import msgspec

from mailfilter.checks.case import Case
from mailfilter.cli import options, output
from mailfilter.engine import Engine
from mailfilter.errors import one_line
from mailfilter.featurize.message import Message
from mailfilter.history.summary import clues_of_models, summary_of_case, word_for
from mailfilter.mailboxes.paths import read_one
from mailfilter.scoring.clues.classics import HEADINGS, Opinion, opinions
from mailfilter.verdict import SPAM_SCORE, UNSURE_SCORE, Verdict, rounded_down

_WIDTH, _INDENT = 79, " " * 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default: stdin")
    options.add_switch(parser, "--json", "one JSON object")
    options.add_switch(parser, "--opinions", "add what each classic classifier makes of it")
    options.add_scoring_options(parser)
    options.add_user_option(parser)
    options.add_envelope_options(parser)


def run(arguments: argparse.Namespace) -> None:
    engine, envelope = Engine(options.config_from(arguments)), options.envelope_from(arguments)
    case = engine.assess(read_one(arguments.file), envelope, arguments.user)
    verdict, (names, clues) = case.verdict, clues_of_models(case)
    summary = summary_of_case(case, clues)
    if arguments.json:
        breakdown = case.break_down()
        fields = {
            "summary": summary,
            "verdict": verdict.verdict,
            "score": verdict.score,
            "probability": verdict.probability,
            "findings": verdict.findings,
            "base": breakdown.base,
            "clues": breakdown.clues,
            "rest": breakdown.rest,
            "groups": clues.groups,
            "documents": list(map(msgspec.structs.asdict, case.message.documents)),
            "opinions": _opinions(case),
        }
        output.print_json(fields)
        return
    scale = f"unsure from {UNSURE_SCORE}, spam from {SPAM_SCORE}; model {case.config.model}"
    print(f"{textwrap.fill(summary, _WIDTH)}\n\n{_verdict(verdict)} ({scale})")
    output.print_findings(verdict.findings)
    if clues.groups:
        output.print_clues(f"Clues behind {' and '.join(names)}", clues)
    if case.message.documents:
        _print_documents(case.message)
    if arguments.opinions and (asked := _opinions(case)):
        output.print_heading("The classic classifiers, each on its own")
        for opinion in asked:
            print(f"  {opinion.model}: {_verdict(opinion)}; {HEADINGS[opinion.model]}:")
            reasons = "; ".join(opinion.reasons) or "none in this message"
            print(textwrap.indent(textwrap.fill(reasons, _WIDTH - len(_INDENT)), _INDENT))


def _print_documents(message: Message) -> None:
    """Through `one_line`, so that a sender's control characters never reach the terminal."""
    output.print_heading("Read in attached files")
    for document in message.documents:
        said = document.note or f"{len(document.text):,} characters"
        print("  " + one_line(f"{document.name}: {said}"))
        if document.text.strip():
            print(_INDENT + one_line(document.text, _WIDTH - len(_INDENT)))
        hosts = (link.host for link in message.links if link.source == document.name)
        if listed := ", ".join(dict.fromkeys(filter(None, hosts))):
            print(_INDENT + one_line(f"links to {listed}"))


def _opinions(case: Case) -> list[Opinion]:
    """After a ruling, such as GTUBE, no classifier was asked, so none has an opinion."""
    return [] if case.is_ruled else opinions(case.models.classics, case.message.text)


def _verdict(one: Verdict | Opinion) -> str:
    return f"{output.painted(word_for(one.verdict), one.verdict)}, score {rounded_down(one.score)}"
