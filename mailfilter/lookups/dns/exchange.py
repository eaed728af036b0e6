"""Puts one question to the resolvers: over UDP, and over TCP if the answer is too long for that.

Each query has a port and an ID of its own, against forged replies (RFC 5452). It is sent again, to
the next server if there are several, until the caller gives up; a late reply still counts.
"""

import asyncio
import contextlib
import socket
from collections.abc import Sequence

from mailfilter.lookups.dns.wire import (
    Answer,
    Question,
    is_reply_to,
    is_truncated,
    query_for,
    read_answer,
)

Server = tuple[str, int]

_MAX_DATAGRAM = 65_535


async def exchange(question: Question, servers: Sequence[Server], pause: float) -> Answer | None:
    """None once every server has failed or refused. `pause` is the seconds between tries."""
    loop, query = asyncio.get_running_loop(), query_for(*question)
    replies: asyncio.Queue[tuple[Server, bytes] | None] = asyncio.Queue()
    links: dict[Server, socket.socket] = {}
    usable = list(servers)

    def receive(server: Server) -> None:
        try:
            reply = links[server].recv(_MAX_DATAGRAM)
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
                if server not in links:
                    links[server] = _connected(server)
                    loop.add_reader(links[server].fileno(), receive, server)
                links[server].send(query)
            except OSError:
                replies.put_nowait((server, b""))
            timer = loop.call_later(pause, replies.put_nowait, None)
            arrived = await replies.get()
            timer.cancel()
            if arrived:
                server, reply = arrived
                with contextlib.suppress(ValueError, OSError, EOFError):
                    whole = await _over_tcp(query, server) if is_truncated(reply) else reply
                    return read_answer(whole, question[1])
                usable = [other for other in usable if other != server]
        return None
    finally:
        for link in links.values():
            loop.remove_reader(link.fileno())
            link.close()


def _connected(server: Server) -> socket.socket:
    link = socket.socket(socket.AF_INET6 if ":" in server[0] else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        link.setblocking(False)
        link.connect(server)
    except OSError:
        link.close()
        raise
    return link


async def _over_tcp(query: bytes, server: Server) -> bytes:
    reader, writer = await asyncio.open_connection(*server)
    with contextlib.closing(writer):
        writer.write(len(query).to_bytes(2) + query)
        reply = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
    return reply if is_reply_to(query, reply) else b""
