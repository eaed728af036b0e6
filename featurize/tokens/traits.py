"""How a message is put together and whether its parts agree: what holds from one site to the next.

Nothing here reads a field that a relay or a list adds, or a claim to be automatic or bulk mail. A
missing field gives no token, since archives and exports often lose fields.
"""

import bisect
import string

from mailfilter.featurize.identity import untagged
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.addresses import Origin, address_in, domain_in, domain_of
from mailfilter.featurize.sender.domains import is_free_mail, is_top_level_domain, registered_domain

_TEXT_LENGTHS = (0, 1, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
_GREETING_CHARACTERS, _QUOTING_CHARACTERS = 150, 3_000
_OLD_ENDINGS = frozenset(("com", "edu", "gov", "int", "mil", "net", "org"))
_NAME_WORD = lazy_pattern(r"\w+")
_PROGRAM = lazy_pattern(r"[^\d(/]{,12}")
_REPEATS = lazy_pattern(rb"(?<=a)a++|(?<=A)A++|(?<=0)0++|(?<=\?)\?++")
_ID_REPEATS = lazy_pattern(rb"(?<=a)a++|(?<=A)A++")
_CHARACTERS = (string.ascii_lowercase + string.ascii_uppercase + string.digits).encode()
_SHAPE = bytes.maketrans(_CHARACTERS, b"a" * 26 + b"A" * 26 + b"0" * 10)
_DATE_SHAPE = bytes.maketrans(_CHARACTERS, b"a" * 52 + b"0" * 10)
_ID_SHAPE = bytes.maketrans(_CHARACTERS, b"a" * 26 + b"A" * 26 + b"a" * 10)


def traits_of(
    message: Message, origin: Origin, hosts: set[str], words: bytes, first: dict[str, str]
) -> list[str]:
    """`hosts` are those of its links, and `first` holds the first value of each field."""
    if "from" not in first:
        return []
    linked, subject = set(map(registered_domain, hosts)), untagged(message.subject)
    return [
        *_agreement(origin, words, first),
        *_form(message, first),
        *_authorship(message, origin, subject, first),
        *_hosting(message, origin, linked),
        *_addressing(message, origin, subject, first),
    ]


def _agreement(origin: Origin, words: bytes, first: dict[str, str]) -> list[str]:
    """How the other domains and names in the message relate to the sender's domain."""
    home = origin.organisation
    tokens = [
        f"sender under .{home.rpartition('.')[2]}",
        f"{origin.domain.count('.')} dots in host",
    ]
    for name in first.keys() & {"reply-to", "message-id"}:
        if not (domain := domain_in(first[name])):
            tokens.append(f"{name} has no domain")
        elif domain == origin.domain:
            tokens.append(f"{name} at sender's host")
        else:
            place = "in" if registered_domain(domain) == home else "outside"
            tokens.append(f"{name} {place} own domain")
    if home in origin.signers:
        tokens.append("signed by own domain")
    brand = home.partition(".")[0]
    name_words = _NAME_WORD.findall(origin.name.lower())
    if not name_words:
        tokens.append("sender has no name")
    elif brand in "".join(name_words) or any(len(w) > 3 and w in brand for w in name_words):
        tokens.append("sender's name like domain")
    else:
        tokens.append("sender's name unlike domain")
    named = brand.replace("-", "").encode() in words.translate(None, b" ")
    tokens.append(f"text {'names' if named else 'never names'} sender's domain")
    return tokens


def _form(message: Message, first: dict[str, str]) -> list[str]:
    length = _TEXT_LENGTHS[bisect.bisect(_TEXT_LENGTHS, len(message.body)) - 1]
    tokens = [f"text of {length}+ characters", f"under {_next_power(len(message.links))} links"]
    if "date" in first:
        date = first["date"].encode("latin-1").translate(_DATE_SHAPE)
        tokens.append(f"date shaped {date.decode('latin-1')}")
    if "message-id" in first:
        identifier = first["message-id"].partition("@")[0].encode("latin-1")
        identifier = _ID_REPEATS.sub(b"", identifier.translate(_ID_SHAPE))
        tokens.append(f"message-id shaped {identifier[:20].decode('latin-1')}")
    return tokens


def _authorship(message: Message, origin: Origin, subject: str, first: dict[str, str]) -> list[str]:
    """What kind of sender wrote it, with what, and whether as part of a conversation."""
    mailbox, brand = origin.address.partition("@")[0], origin.organisation.partition(".")[0]
    is_threaded = "in-reply-to" in first or "references" in first
    thread = "in a thread" if is_threaded else "outside a thread"
    program = _PROGRAM.match((first.get("x-mailer") or first.get("user-agent", "")).lower())
    name = origin.name.strip('" ')
    name_words = _NAME_WORD.findall(name.lower())
    shared = sum(len(word) > 2 and word in mailbox for word in name_words)
    tokens = [
        f"{min(shared, 2)} of {min(len(name_words), 3)} names in sender's mailbox",
        f"sender's mailbox is {mailbox[:14]}",
        f"sender's mailbox shaped {_shape(mailbox, 6)}",
        f"sender's name shaped {_shape(name, 8)}",
        f"sender's domain shaped {_shape(brand, 4)}",
        f"sender's domain of {min(len(brand) // 3, 6) * 3}+ letters",
        f"from {'free mail' if is_free_mail(origin.domain) else 'a private domain'}, {thread}",
        f"{'Re:' if subject[:3].lower() == 're:' else 'a new subject'} {thread}",
        f"subject shaped {_shape(subject, 5)}",
        f"subject shaped ...{_shape(subject[-1:], 1)}",
    ]
    if program and program[0]:
        tokens.append(f"written with {program[0]}")
    if "x-priority" in first:
        tokens.append(f"priority {first['x-priority'][:1]}")
    if subdomain := origin.domain.removesuffix(origin.organisation)[:12]:
        tokens.append(f"sender's subdomain is {subdomain}")
    if subject.isupper():
        tokens.append("subject in capitals")
    if replies := "reply-to" in first and address_in(first["reply-to"]):
        is_free = is_free_mail(domain_of(replies))
        other = "free mail" if is_free else "another address"
        tokens.append(f"replies go to {'the sender' if replies == origin.address else other}")
    if message.body.find("\n>", 0, _QUOTING_CHARACTERS) >= 0:
        tokens.append("quotes a message")
    if message.mixed_words:
        tokens.append("words that mix scripts")
    if message.parts and message.parts[0][0] == "multipart/report":
        tokens.append("multipart/report part")
    return tokens + [
        f".{part[3].rpartition('.')[2].lower()} file" for part in message.parts if part[3]
    ]


def _hosting(message: Message, origin: Origin, linked: set[str]) -> list[str]:
    """What kind of domains it comes from and leads to."""
    home = origin.organisation
    ending = _kind_of_ending(home)
    tokens = [f"sender under {ending}", f"under {_next_power(len(linked))} linked domains"]
    for domain in linked:
        tokens.append(f"link under .{domain.rpartition('.')[2]}")
        tokens.append(f"link under {_kind_of_ending(domain)}")
    if home in linked:
        share = f"{'all' if len(linked) == 1 else 'some'} links to own domain"
        tokens += share, f"{share}, under {ending}"
    else:
        tokens.append("links only to other domains" if linked else "no links")
    if link := next((link for link in message.links if link.url[:4] == "http"), None):
        path = link.url.partition("//")[2].partition("/")[2]
        tokens.append(f"first link's path shaped {_shape(path, 4)}")
        tokens.append(f"first link's path under {_next_power(len(path))} characters")
    return tokens


def _addressing(message: Message, origin: Origin, subject: str, first: dict[str, str]) -> list[str]:
    """Whether the sender knows more of the recipient than an address."""
    if "to" not in first:
        return []
    field = first["to"].lower()
    recipient, tokens = address_in(field), ["copied to others"] if "cc" in first else []
    if not recipient or recipient == origin.address:
        return [*tokens, "addressed to the sender" if recipient else "addressed to nobody"]
    mailbox, name = recipient.partition("@")[0], field.rpartition("<")[0].strip()
    tokens.append(f"recipient {'named' if name and mailbox not in name else 'not named'}")
    if recipient in subject.lower():
        tokens.append("recipient's address in the subject")
    site = recipient.partition("@")[2]
    if site != origin.domain and "." in site and site in f"{origin.name} {subject}".lower():
        tokens.append("recipient's domain in a stranger's name or subject")
    if mailbox in message.body[:_GREETING_CHARACTERS].lower():
        tokens.append("recipient's mailbox in the greeting")
    if any(recipient in link.url for link in message.links):
        tokens.append("recipient's address in a link")
    return tokens


def _kind_of_ending(domain: str) -> str:
    """Spam moves from one cheap new ending to the next, so they are also counted as one."""
    ending = domain.rpartition(".")[2]
    is_new = len(ending) > 2 and ending not in _OLD_ENDINGS and is_top_level_domain(ending)
    return "one of the newer top-level domains" if is_new else "a traditional top-level domain"


def _shape(text: str, length: int) -> str:
    """Such as "Aa a0" for "Big win2026"."""
    shape = text[:60].encode("ascii", "replace").translate(_SHAPE)
    return _REPEATS.sub(b"", shape, length)[:length].decode()


def _next_power(count: int) -> int:
    return 1 << count.bit_length()
