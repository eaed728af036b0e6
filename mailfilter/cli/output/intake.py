"""What `train` prints about the mail that it was given."""

from collections.abc import Mapping

from mailfilter.cli.sent_mail import Sent
from mailfilter.errors import one_line, warn
from mailfilter.ledger.intake import Intake
from mailfilter.ledger.messages import Change
from mailfilter.mailboxes.tally import Tally

_CHANGES: dict[Change, str] = {
    "new": "new",
    "relabelled": "relabelled",
    "known": "already known",
    "overruled": "left as `learn` set them",
}


def print_intake(intake: Intake, changes: Mapping[Change, int]) -> None:
    for mailbox in intake.mailboxes:
        _print_taken(mailbox.kind, intake.taken[mailbox], mailbox.path)
    print_left_out(intake)
    counts = [f"{changes[kind]:,} {words}" for kind, words in _CHANGES.items() if changes.get(kind)]
    if intake.unreadable:
        counts.append(f"{len(intake.unreadable):,} unreadable")
    print(f"Messages: {', '.join(counts) or 'none'}.")
    if dropped := changes.get("dropped"):
        print(f"Dropped the oldest {dropped:,}, to keep within learning.max_messages.")


def print_sent(sent: Sent) -> None:
    for path in sent.paths:
        _print_taken("sent", sent.taken[path], path)
    print_left_out(sent)
    if sent.unreadable:
        print(f"Sent mail: {len(sent.unreadable):,} unreadable.")


def _print_taken(kind: str, count: int, path: str) -> None:
    print(f"{kind:<4} {count:>7,}  {one_line(path)}")


def print_left_out(tally: Tally) -> None:
    for line in tally.skipped_lines():
        print(line)
    for cause in tally.warnings:
        warn(cause)
