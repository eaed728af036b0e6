"""Show one message's verdict, the findings that add up to its score, and the clues behind the
model's part. Changes nothing."""

import argparse
import json
import os
import sys

from mailfilter.cli.options import (
    add_envelope_options,
    add_scoring_options,
    add_user_option,
    config_from,
    envelope_from,
)
from mailfilter.cli.output.explanation import as_fields, as_lines
from mailfilter.engine import Engine
from mailfilter.mailboxes.paths import read_one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default: stdin")
    parser.add_argument("--json", action="store_true", help="one JSON object")
    parser.add_argument(
        "--opinions", action="store_true", help="add what each classic classifier makes of it"
    )
    add_scoring_options(parser)
    add_user_option(parser)
    add_envelope_options(parser)


def run(arguments: argparse.Namespace) -> int:
    engine, envelope = Engine(config_from(arguments)), envelope_from(arguments)
    case = engine.assess(read_one(arguments.file), envelope, arguments.user)
    if arguments.json:
        print(json.dumps(as_fields(case)))
    else:
        is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        colour = is_wanted and sys.stdout.isatty()
        print(*as_lines(case, colour=colour, with_opinions=arguments.opinions), sep="\n")
    return os.EX_OK
