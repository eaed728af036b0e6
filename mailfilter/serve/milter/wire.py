"""The milter protocol's packets, as libmilter's mfdef.h defines them.

A packet is a 32-bit length, a one-letter code and data. Text stays bytes, since it comes from
the sender. A packet that is malformed or too long raises ProtocolError.
"""

import enum
import struct
from collections.abc import Iterator

MAX_PACKET_BYTES = 1 << 20  # the most that libmilter can be built to take

_LENGTH = struct.Struct("!I")
_OPTIONS = struct.Struct("!III")
_OLDEST_VERSION, _NEWEST_VERSION = 2, 6
_ADD_AND_CHANGE_HEADERS, _REMOVE_RECIPIENTS = 0x01 | 0x10, 0x08


class ProtocolError(Exception):
    """The connection cannot go on."""


class Command(bytes, enum.Enum):
    NEGOTIATE = b"O"
    MACROS = b"D"
    CONNECT = b"C"
    HELO = b"H"
    MAIL = b"M"
    RECIPIENT = b"R"
    DATA = b"T"
    UNKNOWN = b"U"
    HEADER = b"L"
    END_OF_HEADER = b"N"
    BODY = b"B"
    END_OF_MESSAGE = b"E"
    ABORT = b"A"
    NEXT_CLIENT = b"K"
    QUIT = b"Q"


class Option(enum.IntFlag):
    """What we ask for, of whatever the mail server offers.

    DATA is not switched off, though we ignore it. Postfix would still send its macros, get no
    reply, and wait 40 ms for TCP's delayed acknowledgement before sending the message.
    """

    NO_END_OF_HEADER = 0x40
    NO_REPLY_TO_HEADER = 0x80
    NO_UNKNOWN = 0x100
    NO_REPLY_TO_BODY = 0x80000
    LEADING_SPACE = 0x100000  # header values keep the space after the colon


_COMMANDS = {command[0]: command for command in Command}


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[Command, bytes]]:
        """The packets that `data` completes."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size:
            (length,) = _LENGTH.unpack_from(buffer)
            if not 0 < length <= MAX_PACKET_BYTES:
                raise ProtocolError(f"a packet of {length:,} bytes; is the client a mail server?")
            if len(buffer) < (end := _LENGTH.size + length):
                return
            code, content = buffer[_LENGTH.size], bytes(buffer[_LENGTH.size + 1 : end])
            del buffer[:end]
            if code not in _COMMANDS:
                raise ProtocolError(f"unknown command {bytes([code])!r}")
            yield _COMMANDS[code], content


def packet(code: bytes, data: bytes = b"") -> bytes:
    return _LENGTH.pack(len(data) + 1) + code + data


CONTINUE, DISCARD = packet(b"c"), packet(b"d")


def negotiate(offer: bytes) -> tuple[Option, bool, bytes]:
    """The options now in force, whether we may remove recipients, and the packet that says so."""
    if len(offer) < _OPTIONS.size:
        raise ProtocolError("the offer of options is cut short")
    version, actions, offered = _OPTIONS.unpack_from(offer)
    if version < _OLDEST_VERSION:
        raise ProtocolError(f"protocol version {version} is too old")
    if ~actions & _ADD_AND_CHANGE_HEADERS:
        raise ProtocolError("the mail server does not let us add and remove headers")
    options = Option(offered & sum(Option))
    actions &= _ADD_AND_CHANGE_HEADERS | _REMOVE_RECIPIENTS
    answer = _OPTIONS.pack(min(version, _NEWEST_VERSION), actions, options)
    return options, bool(actions & _REMOVE_RECIPIENTS), packet(b"O", answer)


def client_of(connect: bytes) -> bytes | None:
    """The IP address in a CONNECT packet, which holds a host name, a family and a port first."""
    rest = connect.partition(b"\0")[2]
    return rest[3:].partition(b"\0")[0] if rest.startswith((b"4", b"6")) else None


def macros_of(data: bytes) -> dict[bytes, bytes]:
    words = data[1:].split(b"\0")  # after the code of the command that they belong to
    return dict(zip(words[::2], words[1::2], strict=False))


def insert_at_top(name: bytes, value: bytes) -> bytes:
    return packet(b"i", _LENGTH.pack(0) + name + b"\0" + value + b"\0")


def change_header(name: bytes, number: int, value: bytes) -> bytes:
    """`number` counts the fields of that name, in any letter case, from 1. No value removes it."""
    return packet(b"m", _LENGTH.pack(number) + name + b"\0" + value + b"\0")


def remove_recipient(address: str) -> bytes:
    return packet(b"-", f"<{address}>\0".encode())


def refuse(reply: str) -> bytes:
    return packet(b"y", reply.encode() + b"\0")
