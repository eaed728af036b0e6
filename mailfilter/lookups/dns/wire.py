"""DNS queries and replies as bytes (RFC 1035 4), for the six kinds of record that we ask for.

dnspython spends several times more CPU on a message's look-ups than all the rest of its scan, and
c-ares tells nobody how long a denial holds. A malformed reply raises ValueError, in linear time.
"""

import secrets
import socket
import struct
from typing import Literal, NamedTuple

Kind = Literal["A", "AAAA", "MX", "NS", "PTR", "TXT"]
Question = tuple[str, Kind]
Records = tuple[str, ...]  # a TXT record holds one character a byte; an MX record, its host

_TYPES = {"A": 1, "NS": 2, "PTR": 12, "MX": 15, "TXT": 16, "AAAA": 28}
_SOA, _INTERNET = 6, 1
_HEADER, _RECORD = struct.Struct("!6H"), struct.Struct("!HHiH")
_REPLY, _AUTHORITATIVE, _TRUNCATED, _RECURSE, _RECURSED = 0x8000, 0x400, 0x200, 0x100, 0x80
_NO_ERROR, _NO_SUCH_NAME = 0, 3
_EDNS = b"\0" + _RECORD.pack(41, 1_232, 0, 0)  # RFC 6891: the size of datagram that we take
_POINTER, _MAX_NAME_STEPS = 0xC0, 255


class Answer(NamedTuple):
    records: Records
    ttl: int


def query_for(name: str, kind: Kind) -> bytes:
    """`name` must be ASCII, in labels of at most 63 characters."""
    labels = b"".join([bytes([len(label)]) + label for label in name.encode().split(b".") if label])
    header = _HEADER.pack(secrets.randbits(16), _RECURSE, 1, 0, 0, 1)
    return header + labels + struct.pack("!xHH", _TYPES[kind], _INTERNET) + _EDNS


def is_reply_to(query: bytes, reply: bytes) -> bool:
    question = query[_HEADER.size : -len(_EDNS)].lower()
    repeated = reply[_HEADER.size : _HEADER.size + len(question)].lower()
    return reply[:2] == query[:2] and repeated == question and bool(_flags(reply) & _REPLY)


def is_truncated(reply: bytes) -> bool:
    return bool(_flags(reply) & _TRUNCATED)


def read_answer(reply: bytes, kind: Kind) -> Answer:
    """Raises ValueError too if the server failed, refused, or only pointed to another."""
    try:
        _, flags, _, answers, authorities, _ = _HEADER.unpack_from(reply)
        place = _past_name(reply, _HEADER.size) + 4
        records, ttls, is_dated = [], [], False
        for number in range(answers + authorities):
            place = _past_name(reply, place) + _RECORD.size
            found, _, ttl, length = _RECORD.unpack_from(reply, place - _RECORD.size)
            if place + length > len(reply):
                raise ValueError("a record is cut short")
            if number < answers:  # the resolver has followed any CNAME for us
                ttls.append(ttl)
                if found == _TYPES[kind]:
                    records.append(_as_text(reply, place, place + length, kind))
            elif found == _SOA and not records:  # RFC 2308 5: how long a denial holds
                ttls += [ttl, int.from_bytes(reply[place + length - 4 : place + length])]
                is_dated = True
            place += length
    except (IndexError, struct.error) as error:
        raise ValueError("a malformed reply") from error
    code = flags & 15
    is_referral = authorities and not (records or is_dated or flags & (_AUTHORITATIVE | _RECURSED))
    if code != _NO_SUCH_NAME and (code != _NO_ERROR or is_referral):
        raise ValueError("no answer")
    return Answer(tuple(records), max(0, min(ttls)) if records or is_dated else 0)


def _flags(reply: bytes) -> int:
    return int.from_bytes(reply[2:4])


def _as_text(reply: bytes, start: int, end: int, kind: Kind) -> str:
    if kind in ("A", "AAAA"):
        return socket.inet_ntop(
            socket.AF_INET if kind == "A" else socket.AF_INET6, reply[start:end]
        )
    if kind != "TXT":
        return _name(reply, start + 2 if kind == "MX" else start)
    strings = []
    while start < end:
        strings.append(reply[start + 1 : min(end, start + 1 + reply[start])])
        start += 1 + reply[start]
    return b"".join(strings).decode("latin-1")


def _past_name(reply: bytes, place: int) -> int:
    while 0 < reply[place] < _POINTER:
        place += 1 + reply[place]
    return place + (2 if reply[place] else 1)


def _name(reply: bytes, place: int) -> str:
    labels: list[bytes] = []
    for _ in range(_MAX_NAME_STEPS):
        length = reply[place]
        if not length:
            return b".".join(labels).decode("latin-1")
        if length >= _POINTER:
            place = (length - _POINTER) << 8 | reply[place + 1]
        else:
            labels.append(reply[place + 1 : place + 1 + length])
            place += 1 + length
    raise ValueError("a name loops")
