"""From --ham, --spam, --sent and --maildir to mailboxes, checked before any work starts."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mailfilter.config.settings import Config
from mailfilter.errors import one_line, warn
from mailfilter.ledger.intake import Mailbox
from mailfilter.mailboxes.layout import sort_folders, users_of
from mailfilter.mailboxes.names import Kind, Role
from mailfilter.mailboxes.paths import require_paths
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.state.folder import owner_of

_KINDS: tuple[Kind, ...] = ("ham", "spam", "sent")
_LABEL_FLAGS: dict[str, Role] = {
    "inbox": "inbox",
    "spam": "spam",
    "sent": "sent",
    "trash": "discarded",
}


class GivenMail(NamedTuple):
    mailboxes: list[Mailbox]
    sent: list[str]
    sorter: Sorter
    users: Mapping[str, str]  # by path, where it is one of a server's several mailboxes

    def by_owner(self, default: str) -> dict[str, "GivenMail"]:
        """`default` owns whatever is no one user's. If it is a user, it owns everything."""
        parts: dict[str, GivenMail] = {}

        def part(path: str) -> GivenMail:
            owner = default or self.users.get(path, default)
            return parts.setdefault(owner, GivenMail([], [], self.sorter, {}))

        for mailbox in self.mailboxes:
            part(mailbox.path).mailboxes.append(mailbox)
        for path in self.sent:
            part(path).sent.append(path)
        return parts or {default: self}


def add_label_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a Gmail Takeout in a language that is not recognised")
    for name in _LABEL_FLAGS:
        group.add_argument(
            f"--{name}-label",
            metavar="NAME",
            action="append",
            default=[],
            help=f"the label that means {name.title()} (repeatable)",
        )


def given_mail(
    arguments: argparse.Namespace,
    config: Config,
    sent: Sequence[str] = (),
    maildirs: Sequence[str] = (),
) -> GivenMail:
    flags = zip(_KINDS, (arguments.ham, arguments.spam, sent), strict=True)
    given = [(path, kind) for kind, paths in flags for path in paths]
    require_paths([*(path for path, _ in given), *maildirs])
    folders = dict.fromkeys(_sorted_maildirs(maildirs, [path for path, _ in given]))
    given += folders
    users = users_of([path for path, _ in folders], config.site.domains)
    if maildirs and all(kind != "spam" for _, kind in given):
        which = f"{one_line(maildirs[0])} has no" if len(maildirs) == 1 else "No Maildir has a"
        print(f"{which} Junk or Spam folder; name one with --spam if you have it.")
    given.sort(key=lambda pair: _KINDS.index(pair[1]))
    labels = [
        (label, role)
        for name, role in _LABEL_FLAGS.items()
        for label in getattr(arguments, f"{name}_label")
    ]
    sorter = Sorter(given, labels)
    sorter.check()
    mailboxes = [Mailbox(path, kind == "spam") for path, kind in given if kind != "sent"]
    owners = {path: owner_of(user, config.aliases) for path, user in users.items()}
    return GivenMail(mailboxes, [path for path, kind in given if kind == "sent"], sorter, owners)


def _sorted_maildirs(maildirs: Sequence[str], paths: list[str]) -> Iterator[tuple[str, Kind]]:
    """A folder among `paths` is left out, since its flag outranks its name."""
    named = {Path(path).resolve() for path in paths}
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
                yield str(folder), kind
        if folders:
            continue
        if len(maildirs) > 1 and Path(maildir).is_dir() and not any(Path(maildir).iterdir()):
            warn(f"{maildir}: empty")  # a user who has had no mail must not stop the site's run
        else:  # an archive, or a mail program's tree, is split as it is read
            yield from ((maildir, kind) for kind in _KINDS)
