"""Puts the mail that `train` was given into the ledger, and prints what it took."""

import functools
import itertools
from collections.abc import Iterable, Mapping

from mailfilter.cli.given_mail import GivenMail
from mailfilter.cli.output import counted
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, one_line, plural
from mailfilter.featurize.message import read_message
from mailfilter.featurize.mime.fields import header_end
from mailfilter.ledger.acquaintance import remember, sent_digests
from mailfilter.ledger.intake import entry_in
from mailfilter.ledger.messages import Change
from mailfilter.mailboxes.items import Item, Mailbox
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.mailboxes.tally import Tally
from mailfilter.state.folder import SITE, owner_of
from mailfilter.training.labels import teach
from mailfilter.training.store import Store

_CHANGES: dict[Change, str] = {
    "new": "new",
    "relabelled": "relabelled",
    "known": "already known",
    "overruled": "left as `learn` set them",
    "forwarded": "left out as colleagues' forwards",
}


def import_mail(
    store: Store, config: Config, owner: str, given: GivenMail, workers: int, *, reset: bool
) -> None:
    """`owner` gets the mail that is no one user's. If it is a user, it gets everything.

    `reset` first discards `owner`'s mail, but only once there is some to take its place.
    """
    sorter, users = given
    read = functools.partial(entry_in, Engine(config, offline=True).examine)
    by_owner: dict[str, list[Mailbox]] = {}
    for box in sorter.mailboxes:
        whose = owner or owner_of(users.get(box.path), config.aliases)
        by_owner.setdefault(whose, []).append(box)
    ledger, found_any = store.ledger, False
    needs_labels = reset and any(box.kind != "sent" for box in sorter.mailboxes)
    for whose, boxes in (by_owner or {owner: []}).items():
        if whose != owner:
            print(f"Mail of {one_line(whose)}:")
        labelled, tally = [box for box in boxes if box.kind != "sent"], Tally()
        sent = _read_sent(config, sorter, [box for box in boxes if box.kind == "sent"], workers)
        entries = tally.read_all(read, sorter.messages(labelled), workers)
        entries = counted(entries, "reading mail") if labelled else entries
        first = list(itertools.islice(entries, 1))
        found_any |= bool(first or (sent is not None and not needs_labels))
        if reset and (found_any or not by_owner):
            print(f"Discarded {plural(ledger.erase(owner), 'learned message')}.")
            reset = False
        if labelled:
            entries = itertools.chain(first, entries)
            changes = teach(config, entries, whose, "import", updates_record=False)
            _print_taken(tally, labelled)
            _print_changes(changes, len(tally.unreadable))
        if sent:
            remember(ledger, store.state, whose, sent)
        if whose != owner:
            ledger.drop_site_copies(whose)
            store.refresh([whose])
    if by_owner and not found_any:
        raise DataError("found no message to learn from in those paths")
    ledger.trim(SITE, config.learning.max_messages)  # automatic labels expire on quiet days too


def _read_sent(
    config: Config, sorter: Sorter, boxes: list[Mailbox], workers: int
) -> set[int] | None:
    """The digests of correspondents, or None if there is no message."""

    def read(_: Mailbox, item: Item) -> set[int]:
        raw = item.read()
        message = read_message(raw[: header_end(raw, 0)])
        if not message.fields:
            raise DataError("not a mail message")
        return sent_digests(message, config.site)

    tally = Tally()
    found = tally.read_all(read, sorter.messages(boxes), workers)
    digests = set(itertools.chain.from_iterable(found))
    _print_taken(tally, boxes)
    if tally.unreadable:
        print(f"Sent mail: {len(tally.unreadable):,} unreadable.")
    return digests if tally.taken else None


def _print_taken(tally: Tally, boxes: Iterable[Mailbox]) -> None:
    for box in boxes:
        print(f"{box.kind:<4} {tally.taken[box]:>7,}  {one_line(box.path)}")
    tally.report()


def _print_changes(changes: Mapping[Change, int], unreadable: int) -> None:
    counts = [f"{changes[kind]:,} {words}" for kind, words in _CHANGES.items() if changes.get(kind)]
    if unreadable:
        counts.append(f"{unreadable:,} unreadable")
    print(f"Messages: {', '.join(counts) or 'none'}.")
    if dropped := changes.get("dropped"):
        print(f"Dropped the oldest {dropped:,}, to keep within learning.max_messages.")
