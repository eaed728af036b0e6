"""Reads the labels that Google Takeout writes into each message of an mbox.

Gmail's own labels are in the account's language, and the whole list may be RFC 2047 encoded.
"""

import re
from collections.abc import Mapping

from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.mailboxes.formats import stored_field
from mailfilter.mailboxes.names import Kind, Role, folded, kind_of_folder, role_of

_LABEL = re.compile(r'\s*+(?:"((?:[^"\\]|\\.|"")*+)"|([^,]++))')  # quoted if it holds a comma
_ENVELOPE = re.compile(rb"From \d+@xxx ")
_CHAT = ("chat", "chats")
_OWN_SPAM = re.compile(r"junk|bulk|spam.")  # mail programs' and users' names, never Gmail's


def is_takeout(raw: bytes) -> bool:
    return bool(_ENVELOPE.match(raw))


def labels_of(raw: bytes) -> list[str]:
    found = stored_field(raw, b"x-gmail-labels")
    if found is None:
        return []
    text = decode_field(" ".join(part.decode("latin-1") for part in found.split()))
    return [(quoted or bare).strip() for quoted, bare in _LABEL.findall(text)]


def roles_of(labels: list[str], named: Mapping[str, Role]) -> set[Role | None]:
    """`named` gives the roles that the user set, by folded label."""
    names = set(map(folded, labels))
    roles = {named.get(name) or ("discarded" if name in _CHAT else role_of(name)) for name in names}
    # Spam is never in the inbox, so there a name like Junk or Bulk is a label of the user's own.
    if "inbox" in roles and "spam" not in names and "spam" not in map(named.get, names):
        roles.discard("spam")
    return roles


def gmails_roles(labels: list[str], named: Mapping[str, Role]) -> set[Role | None]:
    """The roles that show the account's language to be known. A label like Junk does not."""
    own = [x for x in labels if folded(x) in named or not _OWN_SPAM.match(folded(x))]
    return roles_of(own, named)


def kind_of_labels(labels: list[str], named: Mapping[str, Role]) -> Kind:
    roles = roles_of(labels, named)
    # Spam comes first: Gmail also labels it Sent when it forges the user's address.
    if "spam" in roles:
        return "spam"
    if "discarded" in roles or ("aside" in roles and "inbox" not in roles):
        return "ignored"
    if "sent" in roles:
        return "sent"
    return "doubtful" if any(kind_of_folder([label]) == "doubtful" for label in labels) else "ham"
