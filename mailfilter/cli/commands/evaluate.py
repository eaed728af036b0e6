"""Measure every model: on Spambase, or with --ham and --spam on your own mail, training on the
earlier and testing on the later. Never reads or changes what the filter has learned."""

import argparse
import json
import os
import textwrap
from pathlib import Path

import msgspec

from mailfilter.cli.given_mail import add_label_options, given_mail
from mailfilter.cli.options import (
    add_mail_options,
    add_state_options,
    add_workers_option,
    config_from,
)
from mailfilter.cli.output.phrases import aligned
from mailfilter.cli.output.progress import counted, stage
from mailfilter.engine import Engine
from mailfilter.errors import MissingInputError, UsageError, warn
from mailfilter.evaluate.letters import MarkedIntake, read_mail
from mailfilter.evaluate.mail_study import study_replay, study_split
from mailfilter.evaluate.run import Evaluation
from mailfilter.evaluate.simulation import NOWHERE
from mailfilter.evaluate.spambase_study import study_spambase
from mailfilter.state import files

_WIDTH = 88


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_mail_options(parser)
    add_label_options(parser)
    add = parser.add_argument
    about = "go through your mail in order of arrival, scoring each message before learning it"
    add("--replay", action="store_true", help=about)
    about = "test on these rows of Spambase, numbered from 1 (default: a seeded third)"
    add("--test-rows", metavar="FILE", type=Path, help=about)
    add("--json", action="store_true", help="one JSON object, not tables")
    about = "also write a page with plots and the worst mistakes"
    add("--report", metavar="FILE.html", type=Path, help=about)
    add_workers_option(parser)
    add_state_options(parser)  # the state is unused, but scripts pass the same flags everywhere


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    if arguments.ham:
        study = _study_mail(arguments)
    else:
        study = study_spambase(arguments.test_rows, stage, curve=bool(arguments.report))
    if arguments.report:  # first, so that a reader who stops early, like `head`, does not lose it
        from mailfilter.evaluate.page import render  # matplotlib is slow to import

        stage(f"drawing {arguments.report}")
        page = render(study, is_replay=arguments.replay).encode()
        with files.replacing(arguments.report, shareable=False) as file:
            file.write(page)
    if arguments.json:
        print(json.dumps(msgspec.to_builtins(study.fields)))
        return os.EX_OK
    for paragraph in (study.summary, *study.notes):
        print(textwrap.fill(paragraph, _WIDTH))
    for title, header, rows, remark in study.tables:
        print("", title, *aligned([header, *rows]), *textwrap.wrap(remark, _WIDTH), sep="\n")
    return os.EX_OK


def _check(arguments: argparse.Namespace) -> None:
    """Finds what would go wrong before the long part starts."""
    if bool(arguments.ham) != bool(arguments.spam) or (arguments.replay and not arguments.ham):
        raise UsageError("measuring on your mail needs both --ham and --spam")
    if arguments.ham and arguments.test_rows:
        raise UsageError("--test-rows splits Spambase, so it takes no --ham or --spam")
    if page := arguments.report:
        # The file is replaced, so a slip on the command line must not be able to name a mailbox.
        if page.suffix.lower() not in (".html", ".htm"):
            raise UsageError("--report needs a file name that ends in .html")
        if not page.parent.is_dir():
            raise MissingInputError(f"{page.parent}: no such folder")
        if page.is_dir() or not os.access(page.parent, os.W_OK):
            raise UsageError(f"{page}: cannot write a file there")


def _study_mail(arguments: argparse.Namespace) -> Evaluation:
    config = config_from(arguments)
    given = given_mail(arguments, config)
    engine = Engine(msgspec.structs.replace(config, state=NOWHERE), offline=True)
    intake = MarkedIntake(given.mailboxes, engine.examine, arguments.workers, given.sorter)
    mail = read_mail(intake, counted)
    for cause in intake.warnings:
        warn(cause)
    if arguments.replay:
        return study_replay(mail, config, stage)
    return study_split(mail, config, stage, curve=bool(arguments.report))
