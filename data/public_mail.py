"""The mail that the starter is fitted on: the corpora, and wanted mail of kinds that they lack.

The corpora hold hardly any ordinary letters, and files and foreign languages only as spam. So two
kinds of ham are added: the invented texts in invented/, each under the headers of real mail, and
real replies cut down to read as first letters in HTML.
"""

import functools
import random
import re
import string
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mailfilter.featurize.identity import message_identity
from mailfilter.featurize.links import read_link
from mailfilter.featurize.message import Message, read_message
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.origin import read_origin
from mailfilter.featurize.tokens.groups import KNOWN_FIELDS
from mailfilter.featurize.tokens.lists import as_posted

CORPORA = ("recent", "modern", "newsletters", "wanted", "spamassassin")

_COPIES = 3  # of each invented text, under different headers
_UNTHREADED_SHARE = 0.25
_WITH_FILE_SHARE = 0.2
_OFFICE = "application/vnd.openxmlformats-officedocument"
_FILES = (
    *[("application/pdf", "a.pdf")] * 4,
    ("application/octet-stream", "a.pdf"),
    ("image/jpeg", "a.jpg"),
    ("image/png", "a.png"),
    (f"{_OFFICE}.wordprocessingml.document", "a.docx"),
    (f"{_OFFICE}.spreadsheetml.sheet", "a.xlsx"),
)
_OF_ONE_LETTER = ("from", "to", "cc", "reply-to", "in-reply-to", "references", "list-id")
_RECIPIENTS = ("Pat Lee <plee@example.com>", "plee@example.com")
_LIST_HOSTS = r"01\.org|sourceforge\.net|freedesktop\.org|linuxdriverproject\.org"
_FREE_MAIL = re.compile(r"(gmail|hotmail|outlook|yahoo|aol|icloud|protonmail|gmx|163|qq)\.")


class Letter(NamedTuple):
    source: str  # a corpus, or a kind of added ham
    path: str  # within the corpus
    group: str  # a list, a publisher or a text: mail that must be left out together
    is_spam: bool
    identity: bytes
    message: Message


def read_corpus(corpora: Path, name: str) -> Iterator[Letter]:
    for line in (corpora / name / "index.tsv").read_text().splitlines():
        label, path, *more = line.split("\t")
        if name != "spamassassin" or path.startswith("train/"):
            raw = (corpora / name / path).read_bytes()
            group = more[1] if name == "recent" else more[0] if more else ""
            message = read_message(raw)
            yield Letter(name, path, group, label == "spam", message_identity(raw), message)


def with_added_ham(
    letters: list[Letter], texts: list[tuple[str, str]] | None = None
) -> list[Letter]:
    """The added ham draws on these letters only."""
    texts = invented_texts() if texts is None else texts
    return [*letters, *_unthreaded(letters), *invented(letters, texts)]


def invented_texts() -> list[tuple[str, str]]:
    """Each with its kind. A text is "From | Subject" on one line, and then the body."""
    files = sorted(Path(__file__).with_name("invented").glob("*.txt"))
    return [
        (file.stem, text)
        for file in files
        for text in file.read_text(encoding="utf-8").strip().split("\n\n")
    ]


def invented(letters: list[Letter], texts: list[tuple[str, str]]) -> Iterator[Letter]:
    donors = _donors(letters)
    for kind, text in texts:
        headline, _, body = text.partition("\n")
        sender, _, subject = headline.partition(" | ")
        domain, generator = sender.rpartition("@")[2].rstrip(">"), random.Random(text)
        pool = donors.get(domain) or donors.get(kind)
        for donor in generator.choices(pool, k=_COPIES) if pool else ():
            theirs = read_origin(donor).organisation
            fields = [("from", sender.encode().decode("latin-1"))]
            fields.append(("to", generator.choice(_RECIPIENTS)))
            fields += [
                (name, value.replace(theirs, registered_domain(domain)))
                for name, value in donor.fields
                if name not in _OF_ONE_LETTER
            ]
            links = [read_link(url) for url in re.findall(r"https://\S+", body)]
            parts = donor.parts
            if generator.random() < _WITH_FILE_SHARE:
                media_type, name = generator.choice(_FILES)
                parts = [("multipart/mixed", "", "", ""), *parts, (media_type, "", "base64", name)]
            message = Message(subject, body, fields, "", links, donor.tags, parts)
            yield Letter("invented", "", headline, False, bytes(16), message)


def _donors(letters: list[Letter]) -> dict[str, list[Message]]:
    """Headers for people, for services, and for each provider of free mail.

    Spam from free mail lends its headers too: they are the provider's, and say nothing.
    """
    donors: dict[str, list[Message]] = {}
    for letter in letters:
        message, kind = letter.message, None
        if letter.source == "spamassassin" or not message.field("message-id"):
            continue
        if _FREE_MAIL.match(domain := read_origin(message).domain):
            kind = None if message.field("reply-to") else domain
        elif letter.is_spam or not domain or "bounce" in letter.path:
            continue
        elif letter.source == "modern" or "receipt" in letter.path:
            kind = "services" if message.links else None
        elif message.field("in-reply-to") and "git-send" not in message.field("x-mailer"):
            kind = "people"
        if kind:
            donors.setdefault(kind, []).append(message)
    return donors


def _unthreaded(letters: list[Letter]) -> Iterator[Letter]:
    in_html = [letter.message for letter in letters if letter.message.tags]
    for letter in letters:
        message, generator = letter.message, random.Random(zlib.crc32(letter.identity))
        if letter.is_spam or letter.source == "wanted" or not message.field("in-reply-to"):
            continue
        if generator.random() < _UNTHREADED_SHARE:
            lines = message.body.splitlines()
            own = [one for one in lines if not one.startswith(">") and not one.endswith("wrote:")]
            body = "\n".join(own)[: generator.choice((150, 300, 600))]
            fields = [f for f in message.fields if f[0] not in ("in-reply-to", "references", "cc")]
            form = generator.choice(in_html or [message])  # whoever wrote it: HTML is no sign
            short = replace(
                message,
                tags=form.tags,
                parts=[part for part in form.parts if not part[3]],
                subject=re.sub(r"(?i)re: *|\[.*?\] *", "", message.subject),
                body=body,
                fields=fields,
                links=[link for link in message.links if link.url in body],
            )
            yield letter._replace(source="unthreaded", message=short)


def without_marks(letter: Letter) -> Letter:
    """Without what only tells its corpus: a list's name, and the traces of being anonymised."""
    message, stand_in = as_posted(letter.message), _stand_in(letter.identity)
    marks = "example"
    if letter.source == "recent":  # spam greets a list by its address
        marks += rf"|{re.escape(letter.group)}|(?:lists\.)?(?:{_LIST_HOSTS})"
    renamed = functools.partial(re.compile(marks, re.IGNORECASE).sub, stand_in)
    fields = [(name, renamed(value)) for name, value in message.fields if name in KNOWN_FIELDS]
    if not letter.is_spam and message.field("from") and not message.field("message-id"):
        fields.append(("message-id", f"<{letter.identity.hex()}@{stand_in}.net>"))
    message = replace(
        message,
        subject=renamed(message.subject),
        body=renamed(message.body[:20_000]),
        fields=fields,
        links=[replace(one, url=renamed(one.url), host=renamed(one.host)) for one in message.links],
    )
    return letter._replace(message=message)


def _stand_in(identity: bytes) -> str:
    return "".join(random.Random(identity).choices(string.ascii_lowercase, k=7))
