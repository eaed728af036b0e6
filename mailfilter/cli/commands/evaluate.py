"""Measure every model: on Spambase, or with --ham and --spam on your own mail, training on the
earlier and testing on the later. Never reads or changes what the filter has learned."""

import argparse
import os
import textwrap
from pathlib import Path

from mailfilter.cli import options
from mailfilter.cli.given_mail import add_mail_options, given_mail
from mailfilter.cli.output import aligned, counted, print_json, stage
from mailfilter.errors import MissingInputError, UsageError
from mailfilter.evaluate.mail_study import read_mail, study_replay, study_split
from mailfilter.evaluate.spambase_study import study_spambase
from mailfilter.state import files

_WIDTH = 88


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_mail_options(parser)
    about = "go through your mail in order of arrival, scoring each message before learning it"
    options.add_switch(parser, "--replay", about)
    about = "test on these rows of Spambase, numbered from 1 (default: a seeded third)"
    options.add_value(parser, "--test-rows FILE", about, type=Path)
    options.add_switch(parser, "--json", "one JSON object, not tables")
    about = "also write a page with plots and the worst mistakes"
    options.add_value(parser, "--report FILE.html", about, type=Path)
    options.add_workers_option(parser)
    options.add_state_options(parser)  # no state is used, but scripts pass the same flags to all


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    if arguments.ham:
        config = options.config_from(arguments)
        mail = read_mail(given_mail(arguments).sorter, config, arguments.workers, counted)
        if arguments.replay:
            study = study_replay(mail, config, stage)
        else:
            study = study_split(mail, config, stage, curve=bool(arguments.report))
    else:
        study = study_spambase(arguments.test_rows, stage, curve=bool(arguments.report))
    if arguments.report:  # first, so that a reader who stops early, like `head`, does not lose it
        from mailfilter.evaluate.page import render  # matplotlib is slow to import

        stage(f"drawing {arguments.report}")
        page = render(study, is_replay=arguments.replay).encode()
        with files.replacing(arguments.report, shareable=False) as file:
            file.write(page)
    if arguments.json:
        print_json(study.fields)
        return
    for paragraph in (study.summary, *study.notes):
        print(textwrap.fill(paragraph, _WIDTH))
    for title, header, rows, remark in study.tables:
        print("", title, *aligned([header, *rows]), *textwrap.wrap(remark, _WIDTH), sep="\n")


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
