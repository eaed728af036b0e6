"""Measure every model: on Spambase, or with --ham and --spam on your own mail, training on the
earlier and testing on the later. Never reads or changes what the filter has learned."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from mailfilter.cli.given_mail import add_label_options, given_mail
from mailfilter.cli.options import (
    add_mail_options,
    add_state_options,
    add_workers_option,
    config_from,
)
from mailfilter.cli.output.progress import counted, stage
from mailfilter.errors import MissingInputError, UsageError, warn

if TYPE_CHECKING:
    from mailfilter.evaluate.results import Evaluation

_WIDTH = 88


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_mail_options(parser)
    add_label_options(parser)
    parser.add_argument(
        "--replay",
        action="store_true",
        help="go through your mail in order of arrival, scoring each message before learning it",
    )
    parser.add_argument(
        "--test-rows",
        metavar="FILE",
        type=Path,
        help="test on these rows of Spambase, numbered from 1 (default: a seeded third)",
    )
    parser.add_argument("--json", action="store_true", help="one JSON object, not tables")
    parser.add_argument(
        "--report",
        metavar="FILE.html",
        type=_page_path,
        help="also write a page with plots and the worst mistakes",
    )
    add_workers_option(parser)
    add_state_options(parser)  # the state is unused, but scripts pass the same flags everywhere


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)

    import json

    from mailfilter.evaluate.spambase_study import study_spambase
    from mailfilter.evaluate.tables import as_fields
    from mailfilter.evaluate.terminal import print_lines
    from mailfilter.state import files

    evaluation: Evaluation
    if arguments.ham:
        evaluation = _study_mail(arguments)
    else:
        evaluation = study_spambase(arguments.test_rows, stage, curve=bool(arguments.report))
    if arguments.report:  # first, so that a reader who stops early, like `head`, does not lose it
        from mailfilter.evaluate.page import render

        stage(f"drawing {arguments.report}")
        page = render(evaluation).encode()
        with files.replacing(arguments.report, shareable=False) as file:
            file.write(page)
    print_lines([json.dumps(as_fields(evaluation))] if arguments.json else _lines(evaluation))
    return os.EX_OK


def _page_path(text: str) -> Path:
    # The file is replaced, so a slip on the command line must not be able to name a mailbox.
    if not text.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError("give a file name that ends in .html")
    return Path(text)


def _check(arguments: argparse.Namespace) -> None:
    """Finds what would go wrong before the long part starts."""
    if bool(arguments.ham) != bool(arguments.spam) or (arguments.replay and not arguments.ham):
        raise UsageError("measuring on your mail needs both --ham and --spam")
    if arguments.ham and arguments.test_rows:
        raise UsageError("--test-rows splits Spambase, so it takes no --ham or --spam")
    if page := arguments.report:
        if not page.parent.is_dir():
            raise MissingInputError(f"{page.parent}: no such folder")
        if page.is_dir() or not os.access(page.parent, os.W_OK):
            raise UsageError(f"{page}: cannot write a file there")


def _study_mail(arguments: argparse.Namespace) -> "Evaluation":
    from mailfilter.engine import Engine
    from mailfilter.evaluate.letters import MarkedIntake, read_history
    from mailfilter.evaluate.mail_study import study_replay, study_split

    config = config_from(arguments)
    given = given_mail(arguments, config)
    with tempfile.TemporaryDirectory() as nothing_learned:
        examine = Engine(
            msgspec.structs.replace(config, state=nothing_learned), offline=True
        ).examine
        intake = MarkedIntake(given.mailboxes, examine, arguments.workers, given.sorter)
        history = read_history(intake, counted)
    for cause in intake.warnings:
        warn(cause)
    if arguments.replay:
        return study_replay(history, config, stage)
    return study_split(history, config, stage, curve=bool(arguments.report))


def _lines(evaluation: "Evaluation") -> Iterator[str]:
    import textwrap

    from mailfilter.evaluate.tables import tables
    from mailfilter.evaluate.terminal import aligned

    for paragraph in (evaluation.summary, *evaluation.notes):
        yield from textwrap.wrap(paragraph, _WIDTH)
    for table in tables(evaluation):
        yield from ("", table.title, *aligned([table.header, *table.rows]))
        yield from textwrap.wrap(table.remark, _WIDTH)
