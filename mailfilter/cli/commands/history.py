"""Search the scans that the servers and `imap` made, newest first, or show one in full."""

import argparse
import datetime
import itertools
import textwrap
from collections.abc import Iterator
from functools import partial

import msgspec

from mailfilter.cli import options, output
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, describe, one_line, warn
from mailfilter.history.query import Query, time_of
from mailfilter.history.records import Kept, Record
from mailfilter.history.store import MOST_COUNTED, open_history
from mailfilter.history.summary import FATES, clues_of, fate_of, summary_of, word_for
from mailfilter.verdict import rounded_down

_SHOWN, _SHOWN_RECIPIENTS = 50, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "show this scan, with its findings and clues"
    parser.add_argument("id", metavar="ID", nargs="?", type=int, help=about)
    options.add_switch(parser, "--json", "a JSON object a scan")
    about = f"default: {_SHOWN}, or all with --json"
    options.add_value(parser, "--limit N", about, type=options.number_up_to(10**12))
    group = parser.add_argument_group("conditions, of which all must hold")
    add = partial(options.add_value, group, default="")
    add("--message-id ID", "with or without <>")
    add("--queue-id ID", "as in the mail server's log")
    about = "an address, its local part, or its domain or a parent of that"
    add("--sender --from WHO", f"{about}, or a name")
    add("--recipient --to WHO", about)
    add("--text WORDS", "parts of the subject or of any of the above")
    verdicts = "wanted", "ham", "unsure", "spam", "unscanned"
    group.add_argument("--verdict", choices=verdicts, default="")
    group.add_argument("--direction", choices=("incoming", "outgoing"), default="")
    add("--action NAME", "such as reject")
    add("--finding NAME", "repeats", dest="findings", action="append", default=[])
    add("--since TIME", "2026-03-03, '2026-03-03 14:00', 30m, 6h or 2d")
    add("--until TIME", "likewise; a date alone includes that day")
    options.add_switch(group, "--disputed", "the other filter disagreed")
    options.add_switch(group, "--corrected", "learned since, as spam or as wanted")
    options.add_switch(group, "--review", "unsure or disputed, and not yet corrected")
    options.add_state_options(parser)


def run(arguments: argparse.Namespace) -> None:
    config, verdict = options.config_from(arguments), arguments.verdict.replace("wanted", "ham")
    span = {"since": time_of(arguments.since), "until": time_of(arguments.until, is_end=True)}
    query = msgspec.convert(vars(arguments) | span | {"verdict": verdict}, Query)
    with open_history(config) as history:
        kept = None if arguments.id is None else history.get(arguments.id)
        if arguments.json:
            records = [kept.record] if kept else history.records(query)
            for record in itertools.islice(records, arguments.limit):
                output.print_json(_fields(record))
        elif kept:
            _show(config, kept)
        elif (page := history.search(query, limit=arguments.limit or _SHOWN)).records:
            found, older, count = page
            print(*(line for record in found for line in _lines(record)), sep="\n")
            many = f"More than {MOST_COUNTED:,}" if count > MOST_COUNTED else f"{count:,}"
            rest = f" These are the newest {len(found):,}; --limit shows more." if older else ""
            print(f"{many} {'scan matches' if count == 1 else 'scans match'}.{rest}")
        else:
            print("No scan matches." if query != Query() else nothing_recorded(config))


def nothing_recorded(config: Config) -> str:
    if not config.history.enabled:
        return "No scans: `history.enabled` is false."
    where = "the shared ledger" if config.has_shared_ledger else config.state_folder
    return f"No scans in {where}. `proxy`, `milter`, `spamd` and `imap` record theirs."


def _show(config: Config, kept: Kept) -> None:
    try:
        clues = clues_of(kept, Engine(config))
    except (DataError, OSError) as error:  # the findings are worth seeing without them
        clues = None
        warn(f"there are no clues: {describe(error)}")
    print(textwrap.fill(summary_of(kept.record, clues), 79), "", *_details(kept.record), sep="\n")
    output.print_findings(kept.record.findings)
    if clues:
        output.print_clues("Clues, as the text model reads it now", clues)


def _fields(record: Record) -> dict[str, object]:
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
        "findings": record.findings,
        "front_end": record.front_end,
        "envelope": envelope,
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
    words = [f"{word_for(record.verdict)}{score}", fate_of(record)]
    if record.action not in ("defer", "bounce"):
        words += [f"{FATES[one.action]} for {one.recipient}" for one in record.refusals]
    if record.is_disputed:
        words.append(f"the other filter said {word_for(str(record.other_verdict))}")
    for owner, side in record.corrections.items():
        words.append(f"marked as {word_for(side)}{owner and f' for {owner}'}")
    return ", ".join(words)
