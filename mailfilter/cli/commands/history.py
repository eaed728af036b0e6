"""Search the scans that the servers and `imap` made, newest first, or show one in full."""

import argparse
import datetime
import itertools
import json
import os
import re
import textwrap
import time

import msgspec

from mailfilter.cli.options import add_state_options, config_from
from mailfilter.cli.output.explanation import clue_lines, finding_lines
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, describe, warn
from mailfilter.evaluate.terminal import print_lines
from mailfilter.history.clues import clues_of
from mailfilter.history.display import scan_details, scan_fields, scan_lines
from mailfilter.history.query import Query
from mailfilter.history.store import MOST_COUNTED, open_history
from mailfilter.history.summary import summary_of

_SHOWN = 50
_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID", nargs="?", type=int, help="show this scan, with its findings and clues")
    add("--json", action="store_true", help="a JSON object a scan")
    add("--limit", metavar="N", type=_count, help=f"default: {_SHOWN}, or all with --json")
    add = parser.add_argument_group("conditions, of which all must hold").add_argument
    add("--message-id", metavar="ID", default="", help="with or without <>")
    add("--queue-id", metavar="ID", default="", help="as in the mail server's log")
    about = "an address, its local part, or its domain or a parent of that"
    add("--sender", "--from", metavar="WHO", default="", help=f"{about}, or a name")
    add("--recipient", "--to", metavar="WHO", default="", help=about)
    add("--text", metavar="WORDS", default="", help="parts of the subject or of any of the above")
    add("--verdict", choices=("wanted", "ham", "unsure", "spam", "unscanned"), default="")
    add("--direction", choices=("incoming", "outgoing"), default="")
    add("--action", metavar="NAME", default="", help="such as reject")
    add(
        "--finding", dest="findings", metavar="NAME", action="append", default=[], help="repeatable"
    )
    add(
        "--since", metavar="TIME", type=_start, help="2026-03-03, '2026-03-03 14:00', 30m, 6h or 2d"
    )
    add("--until", metavar="TIME", type=_end, help="likewise; a date alone includes that day")
    add("--disputed", action="store_true", help="the other filter disagreed")
    add("--corrected", action="store_true", help="learned since, as spam or as wanted")
    add("--review", action="store_true", help="unsure or disputed, and not yet corrected")
    add_state_options(parser)


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments)
    if arguments.id is not None:
        _show(config, arguments.id, as_json=arguments.json)
        return os.EX_OK
    verdict = arguments.verdict.replace("wanted", "ham")
    query = msgspec.convert(vars(arguments) | {"verdict": verdict}, Query)
    with open_history(config) as history:
        if arguments.json:
            records = itertools.islice(history.records(query), arguments.limit)
            print_lines(json.dumps(scan_fields(record)) for record in records)
            return os.EX_OK
        found, older, count = history.search(query, limit=arguments.limit or _SHOWN)
    if not found:
        print("No scan matches." if query != Query() else nothing_recorded(config))
        return os.EX_OK
    print_lines(line for record in found for line in scan_lines(record))
    many = f"More than {MOST_COUNTED:,}" if count > MOST_COUNTED else f"{count:,}"
    rest = f" These are the newest {len(found):,}; --limit shows more." if older else ""
    print(f"{many} {'scan matches' if count == 1 else 'scans match'}.{rest}")
    return os.EX_OK


def nothing_recorded(config: Config) -> str:
    if not config.history.enabled:
        return "No scans: `history.enabled` is false."
    where = "the shared ledger" if config.has_shared_ledger else config.state_folder
    return f"No scans in {where}. `proxy`, `milter`, `spamd` and `imap` record theirs."


def _show(config: Config, scan_id: int, *, as_json: bool) -> None:
    with open_history(config) as history:
        kept = history.get(scan_id)
    if as_json:
        print(json.dumps(scan_fields(kept.record)))
        return
    try:
        clues = clues_of(kept, Engine(config))
    except (DataError, OSError) as error:  # the findings are worth seeing without them
        clues = None
        warn(f"there are no clues: {describe(error)}")
    print_lines([*textwrap.wrap(summary_of(kept.record, clues), 79), ""])
    print_lines(scan_details(kept.record))
    if kept.record.findings:
        print_lines(["", "Findings", *finding_lines(kept.record.findings)])
    if clues:
        print_lines(["", "Clues, as the text model reads it now", *clue_lines(clues)])


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 1 << 62):
        raise argparse.ArgumentTypeError("give a number from 1 up")
    return int(text)


def _start(text: str, days_later: int = 0) -> float:
    if ago := re.fullmatch(r"(\d{1,6})([mhdw])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        return (datetime.datetime.fromisoformat(text) + datetime.timedelta(days_later)).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is no time; give one such as 2026-03-03, '2026-03-03 14:00' or 6h"
        ) from None


def _end(text: str) -> float:
    return _start(text, days_later=bool(re.fullmatch(r"\d{4}-?\d\d-?\d\d", text)))
