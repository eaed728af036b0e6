"""Print the verdict and score of each message. Changes nothing."""

import argparse
import os
import sys

from mailfilter.cli import warn
from mailfilter.cli.options import (
    add_scoring_options,
    add_user_option,
    add_workers_option,
    config_from,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="*",
        help="a message, a folder, a Maildir or an mbox (default: stdin)",
    )
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    add_scoring_options(parser)
    add_user_option(parser)
    add_workers_option(parser)


def run(arguments: argparse.Namespace) -> int:
    import json

    from mailfilter.engine import Engine
    from mailfilter.errors import DataError
    from mailfilter.learning.mailboxes import STDIN, Item, find_messages, require_paths
    from mailfilter.learning.parallel import parallel_map
    from mailfilter.printable import one_line
    from mailfilter.verdict import rounded_down

    require_paths(arguments.paths)
    engine = Engine(config_from(arguments))
    engine.load()

    def line_for(item: Item) -> str | DataError:
        try:
            raw = item.read()
        except DataError as error:
            return error
        verdict = engine.check(raw, arguments.user)
        if not arguments.json:
            source = one_line(item.source, 4096)
            return f"{verdict.verdict:<6} {rounded_down(verdict.score):>6}  {source}\n"
        fields = {
            "source": item.source,
            "score": verdict.score,
            "probability": verdict.probability,
            "verdict": verdict.verdict,
        }
        return json.dumps(fields) + "\n"

    items = (item for path in arguments.paths or [STDIN] for item in find_messages(path))
    status = os.EX_OK
    for line in parallel_map(line_for, items, arguments.workers, lambda i: len(i.content or b"")):
        if isinstance(line, DataError):
            warn(str(line))
            status = line.exit_code
        else:
            sys.stdout.write(line)
    return status
