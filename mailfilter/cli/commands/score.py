"""Print the verdict and score of each message. Changes nothing."""

import argparse
import json
import os
import sys
from collections.abc import Iterator

import msgspec

from mailfilter.cli import options
from mailfilter.engine import Engine
from mailfilter.errors import DataError, describe, one_line, warn
from mailfilter.mailboxes.items import Item
from mailfilter.mailboxes.parallel import batches, map_batches
from mailfilter.mailboxes.paths import STDIN, find_messages, require_paths
from mailfilter.mailboxes.tally import Tally
from mailfilter.verdict import Verdict, rounded_down


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="*",
        help="a message, an mbox, a folder, a Maildir or an archive (default: stdin)",
    )
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    options.add_scoring_options(parser)
    options.add_user_option(parser)
    options.add_envelope_options(parser)
    options.add_workers_option(parser)


def run(arguments: argparse.Namespace) -> int:
    require_paths(arguments.paths)
    engine, line_for = (
        Engine(options.config_from(arguments)),
        _json_line if arguments.json else _line,
    )
    engine.load()
    envelope, user = options.envelope_from(arguments), arguments.user

    def lines_of(batch: list[tuple[str, bytes]], failures: list[DataError]) -> str:
        sources, raws = zip(*batch, strict=True)
        try:
            verdicts = (case.verdict for case in engine.assess_all(raws, envelope, user))
            return "".join(map(line_for, sources, verdicts))
        except Exception as error:
            if len(batch) > 1:  # one by one, to find the message that raised
                return "".join([lines_of([read], failures) for read in batch])
            failures.append(DataError(f"{sources[0]}: {describe(error)}"))
            return ""

    def score(items: list[Item]) -> Iterator[tuple[str, list[DataError]]]:
        """Gives the output, and the cause for each message that could not be scored."""
        failures: list[DataError] = []
        for batch in batches(_readable(items, failures), lambda read: len(read[1])):
            yield lines_of(batch, failures), []
        yield "", failures

    items = (item for path in arguments.paths or [STDIN] for item in find_messages(path))
    tally = Tally()
    for lines, failures in map_batches(score, items, arguments.workers, lambda i: i.held_bytes):
        sys.stdout.write(lines)
        for failure in failures:
            if tally.leave_out(failure):
                warn(str(failure))
    for line in tally.skipped_lines():
        warn(line)
    if tally.unreadable:
        warn(f"Unreadable, and so not scored: {len(tally.unreadable):,}.")
    return os.EX_DATAERR if tally.unreadable else os.EX_OK


def _readable(items: list[Item], failures: list[DataError]) -> Iterator[tuple[str, bytes]]:
    for item in items:
        try:
            yield item.source, item.read()
        except DataError as error:
            failures.append(error)


def _line(source: str, verdict: Verdict) -> str:
    return f"{verdict.verdict:<6} {rounded_down(verdict.score):>6}  {one_line(source, 4096)}\n"


def _json_line(source: str, verdict: Verdict) -> str:
    fields = {
        "source": source,
        "score": verdict.score,
        "probability": verdict.probability,
        "verdict": verdict.verdict,
        "findings": msgspec.to_builtins(verdict.findings),
    }
    return json.dumps(fields) + "\n"
