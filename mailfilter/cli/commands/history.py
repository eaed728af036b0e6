"""Search the scans that the servers and `imap` made, newest first, or show one in full."""

import argparse
import datetime
import itertools
import json
import os
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from mailfilter.cli.options import add_state_options, config_from
from mailfilter.cli.output.explanation import clue_lines, finding_lines
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, describe, one_line, warn
from mailfilter.history.query import Query, time_of
from mailfilter.history.records import Record
from mailfilter.history.store import MOST_COUNTED, open_history
from mailfilter.history.summary import FATES, WORDS, clues_of, fate_of, summary_of
from mailfilter.verdict import rounded_down

_SHOWN, _SHOWN_RECIPIENTS = 50, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID", nargs="?", type=int, help="show this scan, with its findings and clues")
    add("--json", action="store_true", help="a JSON object a scan")
    about = f"default: {_SHOWN}, or all with --json"
    add("--limit", metavar="N", type=number_up_to(10**12), help=about)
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
    add("--finding", dest="findings", metavar="NAME", action="append", default=[], help="repeats")
    add("--since", metavar="TIME", default="", help="2026-03-03, '2026-03-03 14:00', 30m, 6h or 2d")
    add("--until", metavar="TIME", default="", help="likewise; a date alone includes that day")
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
    span = {"since": time_of(arguments.since), "until": time_of(arguments.until, is_end=True)}
    query = msgspec.convert(vars(arguments) | span | {"verdict": verdict}, Query)
    with open_history(config) as history:
        if arguments.json:
            for record in itertools.islice(history.records(query), arguments.limit):
                print(json.dumps(_fields(record)))
            return os.EX_OK
        found, older, count = history.search(query, limit=arguments.limit or _SHOWN)
    if not found:
        print("No scan matches." if query != Query() else nothing_recorded(config))
        return os.EX_OK
    print(*(line for record in found for line in _lines(record)), sep="\n")
    many = f"More than {MOST_COUNTED:,}" if count > MOST_COUNTED else f"{count:,}"
    rest = f" These are the newest {len(found):,}; --limit shows more." if older else ""
    print(f"{many} {'scan matches' if count == 1 else 'scans match'}.{rest}")
    return os.EX_OK


def number_up_to(most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a number from 1 to {most:,}")
        return int(text)

    return number


def nothing_recorded(config: Config) -> str:
    if not config.history.enabled:
        return "No scans: `history.enabled` is false."
    where = "the shared ledger" if config.has_shared_ledger else config.state_folder
    return f"No scans in {where}. `proxy`, `milter`, `spamd` and `imap` record theirs."


def _show(config: Config, scan_id: int, *, as_json: bool) -> None:
    with open_history(config) as history:
        kept = history.get(scan_id)
    if as_json:
        print(json.dumps(_fields(kept.record)))
        return
    try:
        clues = clues_of(kept, Engine(config))
    except (DataError, OSError) as error:  # the findings are worth seeing without them
        clues = None
        warn(f"there are no clues: {describe(error)}")
    lines = [textwrap.fill(summary_of(kept.record, clues), 79), "", *_details(kept.record)]
    if kept.record.findings:
        lines += ["", "Findings", *finding_lines(kept.record.findings)]
    if clues:
        lines += ["", "Clues, as the text model reads it now", *clue_lines(clues)]
    print(*lines, sep="\n")


def _fields(record: Record) -> dict[str, Any]:
    envelope = record.envelope
    return {
        "id": str(record.id),
        "time": _moment(record).isoformat(timespec="seconds"),
        "message_id": record.message_id or None,
        "queue_id": record.queue_id or None,
        "from": record.sender or envelope.mail_from or "",
        "recipients": envelope.recipients,
        "subject": record.subject,
        "score": record.score,
        "verdict": record.verdict,
        "action": record.action,
        "findings": msgspec.to_builtins(record.findings),
        "front_end": record.front_end,
        "envelope": msgspec.to_builtins(envelope),
        "user": record.user or None,
        "outgoing": record.outgoing,
        "cause": record.cause or None,
        "other_verdict": record.other_verdict,
        "correction": record.correction,
        "corrections": record.corrections,
        "refusals": [refused._asdict() for refused in record.refusals],
    }


def _lines(record: Record) -> Iterator[str]:
    recipients = record.envelope.recipients
    to = ", ".join(recipients[:_SHOWN_RECIPIENTS])
    if len(recipients) > _SHOWN_RECIPIENTS:
        to += f" and {len(recipients) - _SHOWN_RECIPIENTS:,} more"
    yield f"{record.id}  {_moment(record):%Y-%m-%d %H:%M:%S}  {_outcome(record)}"
    sender = record.sender or record.envelope.mail_from or "(no sender)"
    yield f"    {sender} to {to}" if to else f"    {sender}"
    if record.subject:
        yield f"    {one_line(record.subject, 100)}"
    yield "    " + (", ".join(f"{f.name} {f.points:+.1f}" for f in record.findings) or record.cause)


def _details(record: Record) -> Iterator[str]:
    envelope = record.envelope
    rows = {
        "Scanned": f"{_moment(record):%Y-%m-%d %H:%M:%S %z}, by {record.front_end}",
        "Verdict": _outcome(record),
        "From": f"{record.sender_name} <{record.sender}>".strip() if record.sender else "",
        "Subject": record.subject,
        "Message-ID": record.message_id,
        "Queue ID": record.queue_id,
        "Client": " ".join(filter(None, (envelope.ip, envelope.helo))),
        "Logged in": envelope.auth_user,
        "MAIL FROM": None if envelope.mail_from is None else f"<{envelope.mail_from}>",
        "Recipients": ", ".join(envelope.recipients),
        "Not taken": "; ".join(f"{one.recipient}: {one.reply}" for one in record.refusals),
        "Judged for": record.user,
    }
    yield from (f"{name:<12}{value}" for name, value in rows.items() if value)


def _moment(record: Record) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(record.time).astimezone()


def _outcome(record: Record) -> str:
    score = "" if record.score is None else f" {rounded_down(record.score)}"
    words = [f"{WORDS.get(record.verdict, record.verdict)}{score}", fate_of(record)]
    if record.action not in ("defer", "bounce"):
        words += [f"{FATES[one.action]} for {one.recipient}" for one in record.refusals]
    if record.is_disputed:
        words.append(f"the other filter said {WORDS.get(record.other_verdict or '', 'spam')}")
    for owner, side in record.corrections.items():
        words.append(f"marked as {WORDS.get(side, side)}{owner and f' for {owner}'}")
    return ", ".join(words)
