"""Count the scans in the history by day, with the commonest findings, the corrections, and the
disagreements with a filter that runs beside this one."""

import argparse

import msgspec

from mailfilter.checks.points import describe
from mailfilter.cli import options
from mailfilter.cli.commands.history import nothing_recorded
from mailfilter.cli.output import aligned, print_json
from mailfilter.history.records import UNPROVEN_ADVICE, Counts, Stats
from mailfilter.history.store import open_history
from mailfilter.history.summary import word_for

_SHOWN_FINDINGS = 15
_MAX_DAYS = 3660


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "today and the days before it (default: all that are kept)"
    options.add_value(parser, "--days N", about, type=options.number_up_to(_MAX_DAYS))
    options.add_switch(parser, "--json", "one JSON object")
    options.add_state_options(parser)


def run(arguments: argparse.Namespace) -> None:
    config = options.config_from(arguments)
    with open_history(config) as history:
        stats, to_review = history.stats(arguments.days), history.to_review()
        unproven = history.unproven_senders(arguments.days)
    total = stats.total
    if arguments.json:
        fields = {
            "days": [{"day": day, **_fields(counts)} for day, counts in stats.days.items()],
            "total": _fields(total),
            "findings": [
                {"name": name, "count": count, "description": describe(name)}
                for name, count in stats.findings.items()
            ],
            "unauthenticated": [sender._asdict() for sender in unproven],
            "to_review": to_review,
        }
        print_json(fields)
        return
    if not (total.scans or total.outgoing):
        print(nothing_recorded(config))
        return
    print(*aligned(_day_table(stats)), "", *_finding_lines(stats), "", sep="\n")
    if unproven:
        rows = [["sent as the site, without authentication", "client", "scans"]]
        rows += [[one.address, one.client, f"{one.scans:,}"] for one in unproven]
        print(*aligned(rows), UNPROVEN_ADVICE, "", sep="\n")
    to_spam, to_wanted = total.corrected_to_spam, total.corrected_to_ham
    print(f"Corrections: {to_spam:,} to spam, {to_wanted:,} to wanted.")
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


def _fields(counts: Counts) -> dict[str, int]:
    return {"scans": counts.scans, "disputed": counts.disputed, **msgspec.structs.asdict(counts)}


def _finding_lines(stats: Stats) -> list[str]:
    counts = dict(list(stats.findings.items())[:_SHOWN_FINDINGS])
    rows = [[name, f"{n:,}", f"{n / stats.total.scans:.1%}"] for name, n in counts.items()]
    head, *lines = aligned([["commonest findings", "scans", "share"], *rows])
    return [head, *map("{}  {}".format, lines, map(describe, counts))]


def _day_table(stats: Stats) -> list[list[str]]:
    """With a heading. A column that is all zeros is left out, unless it is one of the usual."""
    rare = ("unscanned", "rejected", "disputed", "outgoing")
    names = ["scans", "ham", "unsure", "spam", *(one for one in rare if getattr(stats.total, one))]
    rows = [["day", *(word_for(name) for name in names), "corrected"]]
    for day, counts in [*stats.days.items(), ("total", stats.total)]:
        numbers = [getattr(counts, name) for name in names]
        numbers.append(counts.corrected_to_spam + counts.corrected_to_ham)
        rows.append([day, *(f"{number:,}" for number in numbers)])
    return rows
