"""Puts one question to the resolvers (RFC 1035 4): over UDP, and over TCP for a long answer.

Each query has a port and an ID of its own, against forged replies (RFC 5452). It is sent again, to
the next server if there are several, until the caller gives up; a late reply still counts.

The six kinds of record that we ask for are read here, because dnspython's message
classes would cost a server a third of its throughput (docs/performance.md).
"""

import asyncio
import contextlib
import secrets
import socket
import struct
from collections.abc import Sequence
from typing import Literal, NamedTuple

import dns.exception
import dns.name

Kind = Literal["A", "AAAA", "MX", "NS", "PTR", "TXT"]
Server = tuple[str, int]
Question = tuple[str, Kind]
Records = tuple[str, ...]  # a TXT record holds one character a byte; an MX record, its host

_TYPES = {"A": 1, "NS": 2, "PTR": 12, "MX": 15, "TXT": 16, "AAAA": 28}
_SOA, _INTERNET = 6, 1
_HEADER, _RECORD = struct.Struct("!6H"), struct.Struct("!HHiH")
_REPLY, _AUTHORITATIVE, _TRUNCATED, _RECURSE, _RECURSED = 0x8000, 0x400, 0x200, 0x100, 0x80
_CODE, _NO_ERROR, _FORMAT_ERROR, _NAME_ERROR = 15, 0, 1, 3
_EDNS = b"\0" + _RECORD.pack(41, 1_232, 0, 0)  # RFC 6891: the size of datagram that we take
_POINTER = 0xC0
_MAX_DATAGRAM = 65_535


class _NoSuchName(tuple[str, ...]):
    """No records, like (), and told from it by identity: the name itself does not exist."""


NO_SUCH_NAME = _NoSuchName()


class Answer(NamedTuple):
    records: Records
    ttl: int


async def exchange(question: Question, servers: Sequence[Server], pause: float) -> Answer | None:
    """None once every server has failed or refused. `pause` is the seconds between tries."""
    loop, query = asyncio.get_running_loop(), query_for(*question)
    replies: asyncio.Queue[tuple[Server, bytes] | None] = asyncio.Queue()
    sockets: dict[Server, socket.socket] = {}
    usable = list(servers)

    def receive(server: Server) -> None:
        try:
            reply = sockets[server].recv(_MAX_DATAGRAM)
            if is_reply_to(query, reply):
                replies.put_nowait((server, reply))
        except BlockingIOError:
            pass
        except OSError:  # nothing listens there
            replies.put_nowait((server, b""))

    try:
        while usable:
            usable.append(server := usable.pop(0))
            try:
                if server not in sockets:
                    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
                    sockets[server] = socket.socket(family, socket.SOCK_DGRAM)
                    sockets[server].setblocking(False)
                    sockets[server].connect(server)
                    loop.add_reader(sockets[server].fileno(), receive, server)
                sockets[server].send(query)
            except OSError:
                replies.put_nowait((server, b""))
            timer = loop.call_later(pause, replies.put_nowait, None)
            arrived = await replies.get()
            timer.cancel()
            if not arrived:
                continue
            server, reply = arrived
            if _flags(reply) & _CODE == _FORMAT_ERROR and query.endswith(_EDNS):
                query = query_for(*question, edns=False)  # RFC 6891 7: the server predates EDNS
            else:
                with contextlib.suppress(ValueError, OSError, EOFError):
                    whole = await _over_tcp(query, server) if _flags(reply) & _TRUNCATED else reply
                    return read_answer(whole, question[1])
                usable = [other for other in usable if other != server]
        return None
    finally:
        for udp in sockets.values():
            loop.remove_reader(udp.fileno())
            udp.close()


async def _over_tcp(query: bytes, server: Server) -> bytes:
    reader, writer = await asyncio.open_connection(*server)
    with contextlib.closing(writer):
        writer.write(len(query).to_bytes(2) + query)
        reply = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
    return reply if is_reply_to(query, reply) else b""


def query_for(name: str, kind: Kind, *, edns: bool = True) -> bytes:
    """`name` must be ASCII, in labels of at most 63 characters."""
    labels = b"".join([bytes([len(label)]) + label for label in name.encode().split(b".") if label])
    header = _HEADER.pack(secrets.randbits(16), _RECURSE, 1, 0, 0, edns)
    return header + labels + struct.pack("!xHH", _TYPES[kind], _INTERNET) + _EDNS * edns


def is_reply_to(query: bytes, reply: bytes) -> bool:
    """A server that could not read the query may leave the question out."""
    question = query[_HEADER.size :].removesuffix(_EDNS).lower()
    repeats_it = reply[_HEADER.size :].lower().startswith(question)
    is_reply = reply[:2] == query[:2] and bool(_flags(reply) & _REPLY)
    return is_reply and (repeats_it or _flags(reply) & _CODE == _FORMAT_ERROR)


def read_answer(reply: bytes, kind: Kind) -> Answer:
    """Raises ValueError if it is malformed, or the server failed, refused or pointed elsewhere."""
    try:
        _, flags, _, answers, authorities, _ = _HEADER.unpack_from(reply)
        place = _past_name(reply, _HEADER.size) + 4
        records, ttls, is_dated = [], [], False
        for number in range(answers + authorities):
            place = _past_name(reply, place) + _RECORD.size
            type_, _, ttl, length = _RECORD.unpack_from(reply, place - _RECORD.size)
            if place + length > len(reply):
                raise ValueError("a record is cut short")
            if number < answers:  # the resolver has followed any CNAME for us
                ttls.append(ttl)
                if type_ == _TYPES[kind]:
                    records.append(_as_text(reply, place, place + length, kind))
            elif type_ == _SOA and not records:  # RFC 2308 5: how long a denial holds
                ttls += [ttl, int.from_bytes(reply[place + length - 4 : place + length])]
                is_dated = True
            place += length
    except (IndexError, struct.error, dns.exception.DNSException) as error:
        raise ValueError("a malformed reply") from error
    code = flags & _CODE
    is_referral = authorities and not (records or is_dated or flags & (_AUTHORITATIVE | _RECURSED))
    if code != _NAME_ERROR and (code != _NO_ERROR or is_referral):
        raise ValueError("no answer")
    found = NO_SUCH_NAME if code == _NAME_ERROR and not answers else tuple(records)
    return Answer(found, max(0, min(ttls)) if records or is_dated else 0)


def _flags(reply: bytes) -> int:
    return int.from_bytes(reply[2:4])


def _as_text(reply: bytes, start: int, end: int, kind: Kind) -> str:
    if kind in ("A", "AAAA"):
        family = socket.AF_INET if kind == "A" else socket.AF_INET6
        return socket.inet_ntop(family, reply[start:end])
    if kind != "TXT":
        name, _ = dns.name.from_wire(reply, start + 2 if kind == "MX" else start)
        return b".".join(name.labels[:-1]).decode("latin-1")
    strings = []
    while start < end:
        strings.append(reply[start + 1 : min(end, start + 1 + reply[start])])
        start += 1 + reply[start]
    return b"".join(strings).decode("latin-1")


def _past_name(reply: bytes, place: int) -> int:
    while 0 < reply[place] < _POINTER:
        place += 1 + reply[place]
    return place + (2 if reply[place] else 1)
