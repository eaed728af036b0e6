"""Count the scans in the history by day, with the commonest findings, the corrections, and the
disagreements with a filter that runs beside this one."""

import argparse
import json
import os

from mailfilter.checks.points import describe
from mailfilter.cli.commands.history import nothing_recorded
from mailfilter.cli.options import add_state_options, config_from
from mailfilter.evaluate.terminal import aligned, print_lines
from mailfilter.history.display import day_table, stats_fields
from mailfilter.history.stats import UNPROVEN_ADVICE
from mailfilter.history.store import open_history

_SHOWN_FINDINGS = 15
_MAX_DAYS = 3660


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "today and the days before it (default: all that are kept)"
    parser.add_argument("--days", metavar="N", type=_days, help=about)
    parser.add_argument("--json", action="store_true", help="one JSON object")
    add_state_options(parser)


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments)
    with open_history(config) as history:
        stats, to_review = history.stats(arguments.days), history.to_review()
        unproven = history.unproven_senders(arguments.days)
    total = stats.total
    if arguments.json:
        senders = [sender._asdict() for sender in unproven]
        print(
            json.dumps(stats_fields(stats) | {"to_review": to_review, "unauthenticated": senders})
        )
        return os.EX_OK
    if not (total.scans or total.outgoing):
        print(nothing_recorded(config))
        return os.EX_OK
    print_lines(aligned(day_table(stats)))
    commonest = list(stats.findings.items())[:_SHOWN_FINDINGS]
    rows = [[name, f"{count:,}", f"{count / total.scans:.1%}"] for name, count in commonest]
    heading, *lines = aligned([["commonest findings", "scans", "share"], *rows])
    described = [
        f"{line}  {describe(row[0])}".rstrip() for line, row in zip(lines, rows, strict=True)
    ]
    print_lines(["", heading, *described, ""])
    if unproven:
        rows = [[one.address, one.client, f"{one.scans:,}"] for one in unproven]
        print_lines(
            aligned([["sent as the site, without authentication", "client", "scans"], *rows])
        )
        print_lines([UNPROVEN_ADVICE, ""])
    print(
        f"Corrections: {total.corrected_to_spam:,} to spam, {total.corrected_to_ham:,} to wanted."
    )
    if compared := total.agreed + total.disputed:
        print(
            f"The other filter disagreed on {total.disputed:,} of {compared:,}: "
            f"{total.only_ours:,} spam to mailfilter alone, {total.only_theirs:,} to it alone "
            "(`mailfilter history --disputed`)."
        )
    elif config.actions.runs_beside_another:
        print("No message carried another filter's verdict; that filter must run first.")
    if to_review:
        print(f"To review: {to_review:,} (`mailfilter history --review`).")
    return os.EX_OK


def _days(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_DAYS):
        raise argparse.ArgumentTypeError(f"give a number from 1 to {_MAX_DAYS}")
    return int(text)
