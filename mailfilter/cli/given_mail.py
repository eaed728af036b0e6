"""The mail behind --ham, --spam, --sent and --maildir: checked before any work starts, and then put
into the ledger, with a report of what was taken."""

import argparse
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mailfilter.cli.options import add_value
from mailfilter.cli.output import counted
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, one_line, plural, warn
from mailfilter.featurize.message import read_message
from mailfilter.featurize.mime.structure import header_end
from mailfilter.ledger.intake import entries_in
from mailfilter.ledger.messages import Change
from mailfilter.ledger.senders import remember, sent_digests
from mailfilter.mailboxes.items import Item, Mailbox
from mailfilter.mailboxes.layout import sort_folders, users_of
from mailfilter.mailboxes.names import Kind, Role
from mailfilter.mailboxes.paths import require_paths
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.mailboxes.tally import Tally
from mailfilter.state.folder import SITE, owner_of
from mailfilter.training.labels import teach
from mailfilter.training.store import Store

_KINDS: tuple[Kind, ...] = ("ham", "spam", "sent")
_LABELS: dict[str, Role] = {"inbox": "inbox", "spam": "spam", "sent": "sent", "trash": "discarded"}
_CHANGES: dict[Change, str] = {
    "new": "new",
    "relabelled": "relabelled",
    "known": "already known",
    "overruled": "left as `learn` set them",
    "forwarded": "left out as colleagues' forwards",
}


class GivenMail(NamedTuple):
    sorter: Sorter
    users: dict[str, str]  # by path, where it is one of a server's several mailboxes


def add_mail_options(parser: argparse.ArgumentParser) -> None:
    about = "a message, an mbox, a folder, a Maildir or an archive (repeatable)"
    add_value(parser, "--ham PATH...", f"wanted mail: {about}")
    add_value(parser, "--spam PATH...", f"spam: {about}")
    group = parser.add_argument_group("a Gmail Takeout in a language that is not recognised")
    for name in _LABELS:
        about = f"the label that means {name.title()} (repeatable)"
        add_value(group, f"--{name}-label NAME", about, action="append", default=[])


def given_mail(
    arguments: argparse.Namespace, maildirs: Sequence[str] = (), domains: Sequence[str] = ()
) -> GivenMail:
    flags = vars(arguments)
    given = [Mailbox(path, kind) for kind in _KINDS for path in flags.get(kind, ())]
    require_paths([*(box.path for box in given), *maildirs])
    folders = dict.fromkeys(_sorted_maildirs(maildirs, given))
    given = sorted([*given, *folders], key=lambda box: _KINDS.index(box.kind))
    if maildirs and all(box.kind != "spam" for box in given):
        which = f"{one_line(maildirs[0])} has no" if len(maildirs) == 1 else "No Maildir has a"
        print(f"{which} Junk or Spam folder; name one with --spam if you have it.")
    labels = [(label, role) for name, role in _LABELS.items() for label in flags[f"{name}_label"]]
    return GivenMail(Sorter(given, labels), users_of([box.path for box in folders], domains))


def _sorted_maildirs(maildirs: Sequence[str], given: list[Mailbox]) -> Iterator[Mailbox]:
    """A folder among `given` is left out, since its flag outranks its name."""
    named = {Path(box.path).resolve() for box in given}
    named |= {folder.parent for folder in named if folder.name in ("cur", "new")}
    for maildir in maildirs:
        folders = sort_folders(Path(maildir))
        for folder, kind in folders.items():
            if folder.resolve() in named:
                continue
            if kind == "ignored":
                print(f"ignored {one_line(str(folder))}")
            elif kind == "doubtful":
                advice = "its name leaves its mail in doubt; --spam, --ham or --sent takes it"
                print(f"skipped {one_line(str(folder))}: {advice}")
            else:
                yield Mailbox(str(folder), kind)
        if folders:
            continue
        if len(maildirs) > 1 and Path(maildir).is_dir() and not any(Path(maildir).iterdir()):
            warn(f"{maildir}: empty")  # a user who has had no mail must not stop the site's run
        else:  # an archive, or a mail program's tree, is split as it is read
            yield from (Mailbox(maildir, kind) for kind in _KINDS)


def import_mail(
    store: Store, config: Config, owner: str, given: GivenMail, workers: int, *, reset: bool
) -> None:
    """`owner` gets the mail that is no one user's. If it is a user, it gets everything.

    `reset` first discards `owner`'s mail, but only once there is some to take its place.
    """
    sorter, users = given
    read = functools.partial(entries_in, Engine(config, offline=True).examine_all)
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
        entries = tally.read_together(read, sorter.messages(labelled), workers)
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
