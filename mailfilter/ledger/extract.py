"""The part of a message that the ledger keeps: enough to rebuild features, and no attachment.

It is a Zstandard frame, in which the first byte is the version. Versions 1 and 2 used zlib after
that byte, and had the frame only in the history. Version 1 held the message alone, with bare links.
Version 3 adds what was read in attached documents.
"""

import functools
import sys
import zlib

import msgspec

from mailfilter.envelope import NO_ENVELOPE, Envelope
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.identity import untagged
from mailfilter.featurize.links import read_link
from mailfilter.featurize.message import Message
from mailfilter.featurize.tokens.groups import KNOWN_FIELDS
from mailfilter.verdict import Finding

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_CHARACTERS = 20_000
_MAX_HIDDEN_CHARACTERS = 2_500
_MAX_KNOWN_FIELDS, _MAX_KNOWN_CHARACTERS = 100, 2_000
_MAX_OTHER_FIELDS, _MAX_OTHER_CHARACTERS = 40, 200
_MAX_RECIPIENTS, _MAX_ADDRESS_CHARACTERS = 20, 320
_MAX_DOCUMENT_CHARACTERS = 3_000  # each; the features read no more
_VERSION_1, _VERSION_2, _VERSION_3 = b"\x01", b"\x02", b"\x03"
_FRAME = b"\x28\xb5\x2f\xfd"


class Extract(msgspec.Struct, frozen=True):
    message: Message
    envelope: Envelope = NO_ENVELOPE
    findings: list[Finding] = []  # at arrival, of the checks that need no model


_DECODER = msgspec.msgpack.Decoder(Extract)
_SET = zstd.CompressionParameter
# Without the checksum, damage would pass for other words. The compressor has a lock of its own.
_COMPRESSOR = zstd.ZstdCompressor(options={_SET.compression_level: 1, _SET.checksum_flag: 1})


def pack(extract: Extract) -> bytes:
    envelope = printable(extract.envelope, _MAX_RECIPIENTS)
    capped = Extract(_capped(extract.message), envelope, extract.findings)
    content = _VERSION_3 + msgspec.msgpack.encode(capped)
    return _COMPRESSOR.compress(content, _COMPRESSOR.FLUSH_FRAME)


def unpack(packed: bytes) -> Extract:
    try:
        is_framed = packed.startswith(_FRAME)
        packed = zstd.decompress(packed) if is_framed else packed
        if not packed.startswith((_VERSION_1, _VERSION_2, _VERSION_3)):
            raise DataError("a damaged extract, or one in a format that this release cannot read")
        if is_framed and packed.startswith(_VERSION_3):
            return _DECODER.decode(packed[1:])
        content = zlib.decompress(packed[1:])
        if not packed.startswith(_VERSION_1):
            return _DECODER.decode(content)
        fields = msgspec.msgpack.decode(content, type=dict[str, object])
        urls = msgspec.convert(fields.pop("links", []), list[str])
        message = msgspec.convert(fields, Message)
        message.links = list(map(read_link, urls))
        return Extract(message)
    except (zlib.error, zstd.ZstdError, msgspec.DecodeError) as error:
        raise DataError(f"a damaged extract: {error}") from error


def _capped(message: Message) -> Message:
    known = [field for field in message.fields if field[0] in KNOWN_FIELDS]
    other = [field for field in message.fields if field[0] not in KNOWN_FIELDS]
    fields = [(name, value[:_MAX_KNOWN_CHARACTERS]) for name, value in known[:_MAX_KNOWN_FIELDS]]
    fields += [
        (name[:_MAX_OTHER_CHARACTERS], value[:_MAX_OTHER_CHARACTERS])
        for name, value in other[:_MAX_OTHER_FIELDS]
    ]
    return msgspec.structs.replace(
        message,
        subject=untagged(message.subject),
        body=message.body[:MAX_BODY_CHARACTERS],
        hidden=message.hidden[:_MAX_HIDDEN_CHARACTERS],
        fields=fields,
        documents=[
            msgspec.structs.replace(document, text=document.text[:_MAX_DOCUMENT_CHARACTERS])
            for document in message.documents
        ],
    )


def printable(envelope: Envelope, max_recipients: int | None = None) -> Envelope:
    """A client's words may be of any length, and need not be UTF-8."""
    plain = functools.partial(one_line, limit=_MAX_ADDRESS_CHARACTERS)
    words = envelope.helo, envelope.mail_from, envelope.auth_user
    helo, mail_from, user = [word and plain(word) for word in words]
    recipients = tuple(map(plain, envelope.recipients[:max_recipients]))
    return Envelope(envelope.ip, helo, mail_from, recipients, user)
