"""Decides which of a PATH's messages are ham, spam or the user's own.

The flag that named the PATH decides, with three exceptions. Gmail's labels always hold. A PATH
given for several kinds is split by its folders' names. And a PATH of wanted mail loses any folder
whose name says otherwise, unless it has no other. Making a Sorter raises, before anything is
learned, where that cannot be done.
"""

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from mailfilter.errors import DataError, UsageError, one_line, warn
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.mailboxes.formats import stored_field
from mailfilter.mailboxes.items import Item, Jobs, Mailbox, SkippedError
from mailfilter.mailboxes.layout import folder_names, is_maildir
from mailfilter.mailboxes.names import Kind, Role, folded, kind_of_folder, role_of
from mailfilter.mailboxes.packing import RefusedError
from mailfilter.mailboxes.paths import STDIN, find_messages

_MAX_LABELS_KEPT, _MAX_LABELS_SHOWN = 1000, 25
_PIPE_SAMPLE = 2000  # messages held for the check, since a pipe cannot be read twice
_BY_LABEL: dict[Kind, str] = {
    "ham": "not labelled Spam by Gmail; `learn --spam` takes such mail",
    "spam": "labelled Spam by Gmail, in a ham mailbox",
    "sent": "labelled Sent by Gmail; `train --sent` takes such mail",
    "ignored": "in Gmail's Trash, Drafts or Chat",
    "doubtful": "under a label whose name leaves its mail in doubt",
}
_BY_FOLDER: dict[Kind, str] = {
    "ham": "in a folder of wanted mail",
    "spam": "in a Junk folder",
    "sent": "in a Sent folder; `train --sent` takes such mail",
    "ignored": "in Trash, Drafts or the like",
    "doubtful": "in a folder whose name leaves its mail in doubt",
}
_DESPITE_ITS_NAME = "despite its name; `train --maildir` sorts folders by their names"
# A Takeout's labels are in the account's language, and the whole list may be RFC 2047 encoded.
_LABEL = re.compile(r'\s*+(?:"((?:[^"\\]|\\.|"")*+)"|([^,]++))')  # quoted if it holds a comma
_TAKEOUT = re.compile(rb"From \d+@xxx ")
_CHAT = ("chat", "chats")
_OWN_SPAM = re.compile(r"junk|bulk|spam.")  # mail programs' and users' names, never Gmail's


@dataclass
class _Source:
    """One PATH, under however many flags and spellings it was given."""

    path: str  # as first typed
    kinds: list[Kind] = field(default_factory=list)
    inner: list[str] = field(default_factory=list)  # other PATHs below it, which outrank it
    folders: set[Kind] = field(default_factory=set)  # what its folders hold, by their names
    piped: Iterator[Item] | None = None


class Sorter:
    def __init__(self, given: list[Mailbox], labels: Iterable[tuple[str, Role]] = ()) -> None:
        """`labels` are Gmail labels whose role the user has named."""
        self.mailboxes, self._warn_once = given, functools.cache(warn)
        self._labels = {folded(label): role for label, role in labels}
        self._sources: dict[str, _Source] = {}  # by real path
        for path, kind in given:
            source = self._sources.setdefault(os.path.realpath(path), _Source(path))
            if kind not in source.kinds:
                source.kinds.append(kind)
        for real, source in self._sources.items():
            for parent in map(str, PurePath(real).parents):
                if (outer := self._sources.get(parent)) and outer.kinds != source.kinds:
                    outer.inner.append(os.path.relpath(real, parent))
            self._survey(source)

    def messages(self, mailboxes: Iterable[Mailbox]) -> Jobs:
        return ((box, item) for box in mailboxes for item in self._items(*box))

    def _items(self, path: str, wanted: Kind) -> Iterator[Item]:
        """What nobody takes is given once, as an Item that fails with the reason."""
        source = self._sources[real := os.path.realpath(path)]
        inner = tuple(os.path.join(path, other) + end for other in source.inner for end in "/:")
        has_sent_folder = "sent" in source.folders and _kind_of(os.path.basename(real)) != "sent"
        is_split = len(source.kinds) > 1 or (wanted == "sent" and has_sent_folder)
        is_first = wanted == source.kinds[0]
        goes_by_name = is_split or (wanted == "ham" and "ham" in source.folders)
        for item in source.piped or find_messages(path, subfolders=is_split):
            if labels := _labels(item):
                kind, reasons = _kind_of_labels(labels, self._labels), _BY_LABEL
            elif f"{item.source}/".startswith(inner):
                continue
            else:
                kind, reasons = _kind_of(item.folder), _BY_FOLDER
                has_role = _has_role(item.folder)
                if not (goes_by_name or (wanted == "sent" and has_role)):
                    if has_role and kind != wanted and item.failure is None:
                        folder = os.path.join(path, item.folder).rstrip("/")
                        self._warn_once(f"{folder}: taken as {wanted}, {_DESPITE_ITS_NAME}")
                    kind = wanted
            if item.failure is not None:
                if is_first:
                    yield item
            elif kind == wanted:
                yield item
            elif is_first and kind not in source.kinds:
                reason = "not sent mail" if wanted == "sent" else reasons[kind]
                if kind == "doubtful":
                    reason += f" ({one_line(_doubtful_label(labels) or item.folder)})"
                yield item.leaving_out(SkippedError(reason))

    def _survey(self, source: _Source) -> None:
        """Reads on until it meets a label that shows the account's language to be known."""
        path, kinds, named = source.path, source.kinds, self._labels
        is_pipe = path == STDIN or not (os.path.isfile(path) or os.path.isdir(path))
        if len(kinds) > 1 and (is_pipe or is_maildir(path)):
            raise _given_twice(path, kinds)
        items = find_messages(path, subfolders=len(kinds) > 1 or "sent" in kinds)
        if is_pipe:
            sample = list(itertools.islice(items, _PIPE_SAMPLE))
            source.piped, items = itertools.chain(sample, items), iter(sample)
        needed: set[Role | None] = {"sent"} if kinds == ["sent"] else {"inbox", "spam"}
        found, roles = Counter[str](), set[Role | None]()
        labelled = unlabelled = 0
        has_named_folder = has_unplaced = False
        for item in items:
            if item.is_named and isinstance(refusal := item.loaded().failure, RefusedError):
                raise refusal
            if labels := _labels(item):
                labelled += 1
                # Only Gmail's own labels show the language. One like Junk does not.
                own = [x for x in map(folded, labels) if x in named or not _OWN_SPAM.match(x)]
                roles |= (known := _roles_of(own, named))
                has_unplaced |= not any(known)
                if roles & (needed - {"inbox"}):
                    return
                found.update(x for x in labels if x in found or len(found) < _MAX_LABELS_KEPT)
            elif item.failure is None:
                unlabelled += item.in_mbox
                has_named_folder |= _has_role(item.folder)
                source.folders.add(_kind_of(item.folder))
        # Any sender can write the field, so a few labels among other mail mean nothing.
        if labelled > unlabelled:
            if "spam" in kinds or has_unplaced or not roles & needed:
                _ask_for_labels(path, kinds, found, bool(roles & needed))
        elif len(kinds) > 1 and not has_named_folder:
            if "sent" in kinds or os.path.isdir(path):
                raise _given_twice(path, kinds)
            warn(f"{path}: no label or folder tells its spam apart, so it is ham")


def _ask_for_labels(path: str, kinds: list[Kind], found: Counter[str], is_known: bool) -> None:
    commonest = found.most_common(_MAX_LABELS_SHOWN)
    listed = ", ".join(f"{one_line(label, 40)} ({count:,})" for label, count in commonest)
    if is_known:
        missing, flags = "spam", "--spam-label NAME"
    elif kinds == ["sent"]:
        missing, flags = "sent mail", "--sent-label NAME"
    else:
        missing, flags = "the inbox or spam", "--spam-label NAME or --inbox-label NAME"
    text = f"{path}: no Gmail label is known to mean {missing}; name it with {flags}."
    text += f" Labels found: {listed}"
    if not is_known:
        raise DataError(text)
    warn(text)


def _doubtful_label(labels: list[str]) -> str | None:
    return next((label for label in labels if kind_of_folder([label]) == "doubtful"), None)


def _labels(item: Item) -> list[str]:
    """Outside a Takeout, a sender may have written them, so a folder's name outranks them."""
    raw = item.content if item.in_mbox else None
    return labels_of(raw) if raw and (_TAKEOUT.match(raw) or not _has_role(item.folder)) else []


@functools.lru_cache(maxsize=64)
def _kind_of(folder: str) -> Kind:
    return kind_of_folder(folder_names(folder))


@functools.lru_cache(maxsize=64)
def _has_role(folder: str) -> bool:
    return _kind_of(folder) != "ham" or any(map(role_of, folder_names(folder)))


def _given_twice(path: str, kinds: list[Kind]) -> UsageError | DataError:
    if len(kinds) > 2:
        lacks = "it has no cur or new folder, and no Inbox or Junk to go by"
        return DataError(f"{path} is not a Maildir: {lacks}")
    return UsageError(f"{one_line(path)} is given as both --{kinds[0]} and --{kinds[1]}")


def labels_of(raw: bytes) -> list[str]:
    found = stored_field(raw, b"x-gmail-labels") or b""
    text = decode_field(" ".join(part.decode("latin-1") for part in found.split()))
    return [(quoted or bare).strip() for quoted, bare in _LABEL.findall(text)]


def _roles_of(labels: list[str], named: Mapping[str, Role]) -> set[Role | None]:
    """`named` gives the roles that the user set, by folded label."""
    names = set(map(folded, labels))
    roles = {named.get(name) or ("discarded" if name in _CHAT else role_of(name)) for name in names}
    # Spam is never in the inbox, so there a name like Junk or Bulk is a label of the user's own.
    if "inbox" in roles and "spam" not in names and "spam" not in map(named.get, names):
        roles.discard("spam")
    return roles


def _kind_of_labels(labels: list[str], named: Mapping[str, Role]) -> Kind:
    roles = _roles_of(labels, named)
    # Spam comes first: Gmail also labels it Sent when it forges the user's address.
    if "spam" in roles:
        return "spam"
    if "discarded" in roles or ("aside" in roles and "inbox" not in roles):
        return "ignored"
    if "sent" in roles:
        return "sent"
    return "doubtful" if _doubtful_label(labels) else "ham"
