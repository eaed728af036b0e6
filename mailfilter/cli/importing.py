"""Puts the mail that `train` was given into the ledger, and prints what it took."""

import itertools
from collections.abc import Mapping

from mailfilter.cli.given_mail import GivenMail
from mailfilter.cli.output.phrases import plural
from mailfilter.cli.output.progress import counted
from mailfilter.config.settings import Config
from mailfilter.config.site import SiteSettings
from mailfilter.engine import Engine
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.message import read_message
from mailfilter.featurize.mime.fields import header_end
from mailfilter.ledger.acquaintance import remember, sent_digests
from mailfilter.ledger.intake import Intake
from mailfilter.ledger.messages import Change
from mailfilter.mailboxes.items import Item
from mailfilter.mailboxes.tally import Tally
from mailfilter.state.folder import SITE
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
    """`reset` first discards `owner`'s mail, but only once there is some to take its place."""
    ledger, examine = store.ledger, Engine(config, offline=True).examine
    found_any, wants_labels = False, reset and bool(given.mailboxes)
    for whose, part in given.by_owner(owner).items():
        if whose != owner:
            print(f"Mail of {one_line(whose)}:")
        digests, sent = _read_sent(part, config.site, workers)
        intake = Intake(part.mailboxes, examine, workers, part.sorter)
        entries = counted(intake, "reading mail") if part.mailboxes else iter(())
        first = list(itertools.islice(entries, 1))
        found_any |= bool(first or (sent and not wants_labels))
        if reset and (found_any or not (given.mailboxes or given.sent)):
            print(f"Discarded {plural(ledger.erase(owner), 'learned message')}.")
            reset = False
        if part.mailboxes:
            entries = itertools.chain(first, entries)
            _print_intake(intake, teach(config, entries, whose, "import", updates_record=False))
        if digests:
            remember(ledger, store.state, whose, digests)
        if whose != owner:
            ledger.drop_site_copies(whose)
            store.refresh([whose])
    if (given.mailboxes or given.sent) and not found_any:
        raise DataError("found no message to learn from in those paths")
    ledger.trim(SITE, config.learning.max_messages)  # automatic labels expire on quiet days too


def _read_sent(given: GivenMail, site: SiteSettings, workers: int) -> tuple[set[int], int]:
    """The digests of correspondents, and the number of messages."""

    def read(_: str, item: Item) -> set[int]:
        raw = item.read()
        message = read_message(raw[: header_end(raw, 0)])
        if not message.fields:
            raise DataError("not a mail message")
        return sent_digests(message, site)

    tally = Tally()
    jobs = ((path, item) for path in given.sent for item in given.sorter.items(path, "sent"))
    digests = {digest for found in tally.read_all(read, jobs, workers) for digest in found}
    for path in given.sent:
        _print_taken("sent", tally.taken[path], path)
    tally.report()
    if tally.unreadable:
        print(f"Sent mail: {len(tally.unreadable):,} unreadable.")
    return digests, tally.taken.total()


def _print_intake(intake: Intake, changes: Mapping[Change, int]) -> None:
    for mailbox in intake.mailboxes:
        _print_taken(mailbox.kind, intake.taken[mailbox], mailbox.path)
    intake.report()
    counts = [f"{changes[kind]:,} {words}" for kind, words in _CHANGES.items() if changes.get(kind)]
    if intake.unreadable:
        counts.append(f"{len(intake.unreadable):,} unreadable")
    print(f"Messages: {', '.join(counts) or 'none'}.")
    if dropped := changes.get("dropped"):
        print(f"Dropped the oldest {dropped:,}, to keep within learning.max_messages.")


def _print_taken(kind: str, count: int, path: str) -> None:
    print(f"{kind:<4} {count:>7,}  {one_line(path)}")
