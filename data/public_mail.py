"""The mail that the starter is fitted on, made ready so that it learns spam and not the corpora.

README.md says what each step is for.
"""

import collections
import functools
import random
import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mailfilter.featurize.identity import message_identity
from mailfilter.featurize.links import read_link
from mailfilter.featurize.message import Message, read_message
from mailfilter.featurize.sender.domains import is_free_mail, registered_domain
from mailfilter.featurize.tokens.groups import KNOWN_FIELDS, as_posted
from mailfilter.training.text.public import FOLDS

CORPORA = ("recent", "modern", "newsletters", "wanted", "spamassassin", "strangers", "junk")

_RUN = 40  # messages in a row that are left out together, where a corpus names no groups
_STRIPPED_SHARE, _WITH_FILE_SHARE = 0.1, 0.2
# `recent` calls all off-topic mail to a list spam, receipts and newsletters among it.
_OFF_TOPIC_CERTAINTY = 0.06
_COPIES, _INVENTED_CERTAINTY = 2, 0.25  # each invented text comes under different headers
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


class Letter(NamedTuple):
    source: str  # a corpus, "stripped" or "invented"
    path: str  # within the corpus
    group: str  # a list, a publisher or a mailbox, which lies in one fold
    fold: int
    is_spam: bool
    identity: bytes
    message: Message
    certainty: float = 1.0  # of its label; it scales the most weight that it can get


def read_corpus(corpora: Path, name: str) -> Iterator[Letter]:
    index = [line.split("\t") for line in (corpora / name / "index.tsv").read_text().splitlines()]
    index = [row for row in index if name != "spamassassin" or row[1].startswith("train/")]
    column = 3 if name == "recent" else 2
    groups = [row[column] if row[column:] else str(n // _RUN) for n, row in enumerate(index)]
    folds, sizes = {}, [0] * FOLDS
    for group, size in collections.Counter(groups).most_common():
        folds[group] = sizes.index(min(sizes))
        sizes[folds[group]] += size
    for (label, path, *_), group in zip(index, groups, strict=True):
        raw = (corpora / name / path).read_bytes()
        identity, message = message_identity(raw), read_message(raw)
        is_spam = label == "spam"
        certainty = _OFF_TOPIC_CERTAINTY if is_spam and name == "recent" else 1.0
        yield Letter(name, path, group, folds[group], is_spam, identity, message, certainty)


def prepared(letters: list[Letter]) -> list[Letter]:
    """These letters in their order, and then the mail that is added."""
    letters = list(map(_without_marks, letters))
    return [*letters, *_stripped(letters), *_invented(letters)]


def _without_marks(letter: Letter) -> Letter:
    """Without what only tells its corpus: a list's name, and the traces of being anonymised."""
    message, marks = as_posted(letter.message), "example"
    if letter.source == "recent":  # spam greets a list by its address
        marks += rf"|{re.escape(letter.group)}|(?:lists\.)?(?:{_LIST_HOSTS})"
    stand_in = "".join(random.Random(letter.identity).choices(string.ascii_lowercase, k=7))
    renamed = functools.partial(re.compile(marks, re.IGNORECASE).sub, stand_in)
    message = replace(
        message,
        subject=renamed(message.subject).replace("\ufffd", ""),
        body=renamed(message.body[:5_000]).replace("\ufffd", "") + message.body[5_000:20_000],
        fields=[(name, renamed(value)) for name, value in message.fields if name in KNOWN_FIELDS],
        links=[replace(one, url=renamed(one.url), host=renamed(one.host)) for one in message.links],
    )
    return letter._replace(message=message)


def _stripped(letters: list[Letter]) -> Iterator[Letter]:
    """Copies of both classes that have lost their header, as much of the wanted mail has."""
    for letter in letters:
        message, generator = letter.message, random.Random(letter.identity[::-1])
        if message.field("message-id") and generator.random() < _STRIPPED_SHARE:
            kept = generator.choice((["date"], ["date", "from"]))
            part = ("text/html", "utf-8", "", "") if message.tags else ("text/plain", "", "", "")
            fields = [field for field in message.fields if field[0] in kept]
            bare = replace(message, fields=fields, parts=[part])
            yield letter._replace(source="stripped", message=bare)


def _invented(letters: list[Letter]) -> Iterator[Letter]:
    """Each text under the headers of real mail. Both classes draw on the same headers.

    A text is a line "person or service | From | Subject", with any " | Reply-To", and its body.
    """
    donors = _donors(letters)
    for file in sorted(Path(__file__).with_name("invented").glob("*/*.txt")):
        for number, text in enumerate(file.read_text(encoding="utf-8").strip().split("\n\n")):
            headline, _, body = text.partition("\n")
            kind, sender, subject, *replies = headline.split(" | ")
            domain, generator = sender.rpartition("@")[2].rstrip(">"), random.Random(text)
            fold, is_spam = number % FOLDS, file.parent.name == "spam"
            pool = donors[fold, domain] or donors[fold, kind]
            for donor in generator.choices(pool, k=_COPIES) if pool else ():
                fields = [("from", sender.encode().decode("latin-1"))]
                fields.append(("to", generator.choice(_RECIPIENTS)))
                fields += [("reply-to", address) for address in replies if address.isascii()]
                fields += [
                    (name, value.replace(donor.origin.organisation, registered_domain(domain)))
                    for name, value in donor.fields
                    if name not in _OF_ONE_LETTER
                ]
                links = [read_link(url) for url in re.findall(r"https://\S+", body)]
                parts = [part for part in donor.parts if not part[3]]
                if generator.random() < _WITH_FILE_SHARE:
                    media_type, name = generator.choice(_FILES)
                    file_part = (media_type, "", "base64", name)
                    parts = [("multipart/mixed", "", "", ""), *parts, file_part]
                message = Message(subject, body, fields, links=links, tags=donor.tags, parts=parts)
                letter = Letter("invented", file.stem, headline, fold, is_spam, bytes(16), message)
                yield letter._replace(certainty=_INVENTED_CERTAINTY)


def _donors(letters: list[Letter]) -> collections.defaultdict[tuple[int, str], list[Message]]:
    """In each fold: headers for people, for services, and for each provider of free mail.

    Spam from free mail lends its headers too: they are the provider's, and say nothing.
    """
    donors = collections.defaultdict[tuple[int, str], list[Message]](list)
    for letter in letters:
        message, kind = letter.message, None
        if letter.source == "spamassassin" or not message.field("message-id"):
            continue
        if is_free_mail(domain := message.origin.domain):
            kind = None if message.field("reply-to") else domain
        elif letter.is_spam or not domain or "bounce" in letter.path:
            continue
        elif message.field("in-reply-to"):
            kind = None if "git-send" in message.field("x-mailer") else "person"
        elif message.links and not message.field("list-post"):
            kind = "service"
        if kind:
            donors[letter.fold, kind].append(message)
    return donors
