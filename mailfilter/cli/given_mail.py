"""From --ham, --spam, --sent and --maildir to mailboxes, checked before any work starts."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mailfilter.cli.options import add_value
from mailfilter.errors import one_line, warn
from mailfilter.mailboxes.items import Mailbox
from mailfilter.mailboxes.layout import sort_folders, users_of
from mailfilter.mailboxes.names import Kind, Role
from mailfilter.mailboxes.paths import require_paths
from mailfilter.mailboxes.sorting import Sorter

_KINDS: tuple[Kind, ...] = ("ham", "spam", "sent")
_LABELS: dict[str, Role] = {"inbox": "inbox", "spam": "spam", "sent": "sent", "trash": "discarded"}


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
