"""A message as its reader sees it, within one budget of work and the limits here and in `mime`.

Any bytes give a Message; nothing here raises.
"""

from collections.abc import Iterable

import msgspec

from mailfilter.featurize.budget import Budget, varied
from mailfilter.featurize.contents import MAX_BODY_CHARACTERS, MAX_LISTED, Contents
from mailfilter.featurize.documents.attachments import Attachment, Document, extension
from mailfilter.featurize.lazy import lazy
from mailfilter.featurize.letters import plain_letters
from mailfilter.featurize.links import Link
from mailfilter.featurize.mime.decoding import visible
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.featurize.sender.addresses import Origin, read_origin
from mailfilter.featurize.sender.route import Hop, read_route, up_to_client

_MAX_NAME = 200
_MAX_ATTACHMENTS = 50
_MAX_MIXED_WORDS = 20
_MAX_DOCUMENTS = 20
_COVER_CHARACTERS = 1_000  # of the own text, before a document's: models read only the start


class Message(msgspec.Struct, dict=True):
    """`subject`, `body` and `text` are public; the rest is internal."""

    subject: str
    body: str  # its own text, and then that of its documents
    fields: list[tuple[str, str]] = []
    hidden: str = ""
    links: list[Link] = []
    tags: list[str] = []
    parts: list[tuple[str, str, str, str]] = []  # media type, charset, encoding, file name
    attachments: list[Attachment] = []
    mixed_words: list[str] = []  # as written, in letters of several scripts
    unread: str = ""  # what the work budget ran out on, if it did
    documents: list[Document] = []
    own_length: int | None = None  # of the body's own text, if there are documents

    @property
    def own_text(self) -> str:
        return self.body[: self.own_length]

    def readings(self) -> list["Message"]:
        """Its own text and links alone, and then with each document.

        A model judges by the worst, so that nothing harmless can be attached as padding.
        """
        if not self.documents:
            return [self]
        own = self.own_text
        bodies = [(own, "")] + [
            (f"{own[:_COVER_CHARACTERS]}\n{document.text}".strip(), document.name)
            for document in self.documents
        ]
        return [
            msgspec.structs.replace(
                self, body=body, links=[link for link in self.links if link.source in ("", name)]
            )
            for body, name in bodies
        ]

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.subject, self.body)))

    @lazy
    def origin(self) -> Origin:
        return read_origin(self.fields)

    @lazy
    def route(self) -> list[Hop]:
        return self.arrival and [*self.arrival, *read_route(self.fields, self.arrival[-1].place)]

    @lazy
    def arrival(self) -> list[Hop]:
        """The start of the route, which is all that most mail needs."""
        return list(up_to_client(read_route(self.fields)))

    def field(self, name: str) -> str:
        """The undecoded value of the first field with this lower-case name, or ""."""
        return self._first_fields.get(name, "")

    @lazy
    def _first_fields(self) -> dict[str, str]:
        return dict(reversed(self.fields))


def read_message(raw: Bytes) -> Message:
    """Decodes raw RFC 822 bytes."""
    return read_messages([raw])[0]


def read_messages(raws: Iterable[Bytes]) -> list[Message]:
    """Taking many messages through one stage at a time keeps its code in the CPU's caches."""
    all_contents = list(map(Contents, raws))
    for stage in Contents.STAGES:
        for contents in all_contents:
            stage(contents)
    return list(map(_message, all_contents))


def _message(contents: Contents) -> Message:
    budget = contents.budget
    own, mixed = plain_letters(contents.body[:MAX_BODY_CHARACTERS], budget)
    kept = varied(contents.documents, _MAX_DOCUMENTS, lambda d: (d.format, bool(d.text), d.note))
    documents = [
        msgspec.structs.replace(one, text=plain_letters(one.text, Budget(budget.left))[0])
        for one in kept
    ]
    body = "\n".join(filter(None, [own, *[document.text for document in documents]]))
    return Message(
        contents.subject,
        body[:MAX_BODY_CHARACTERS],
        contents.root.fields,
        visible(" ".join(contents.hidden)[:MAX_BODY_CHARACTERS]) if contents.hidden else "",
        varied(contents.links, MAX_LISTED, lambda link: (link.host, link.kind, bool(link.text))),
        [tag[:_MAX_NAME] for tag in sorted(contents.tags)[:MAX_LISTED]] if contents.tags else [],
        contents.parts,
        varied(contents.attachments, _MAX_ATTACHMENTS, _kind_of_attachment),
        list(dict.fromkeys(contents.mixed_words + mixed))[:_MAX_MIXED_WORDS],
        budget.unread,
        documents,
        len(own) if documents else None,
    )


def _kind_of_attachment(attachment: Attachment) -> tuple[object, ...]:
    return attachment.traits, *map(extension, (attachment.name, *attachment.members))
