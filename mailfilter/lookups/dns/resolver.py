"""Asks DNS, through a bounded cache, and holds each message to its deadline and its cap.

A Resolver belongs to one event loop. Silence, SERVFAIL and REFUSED all give None, which is never
cached. A name that cannot exist in DNS gives no records, without a query.
"""

import asyncio
import logging
import re
import resource
import time
from collections import OrderedDict

import dns.resolver

from mailfilter.config.dns import SYSTEM, DnsSettings
from mailfilter.lookups.dns.wire import Question, Records, Server, exchange

RESOLV_CONF = "/etc/resolv.conf"

_MAX_TTL, _MAX_NEGATIVE_TTL = 86_400, 3_600  # RFC 2308 5
_MAX_CACHED_BYTES, _RECORD_BYTES = 8_192, 64  # for one answer, and what a record costs besides
_MAX_SOCKETS = 4_096
_TRIES = 3  # within the deadline
_WARNING_SECONDS = 3_600
_NAME = re.compile(r"(?=.{0,253}\Z)(?:[ -\-/-~]{1,63}(?:\.|\Z))*+")


class Resolver:
    def __init__(self, settings: DnsSettings) -> None:
        self.settings = settings
        self._cache: OrderedDict[Question, tuple[Records, float]] = OrderedDict()
        self._pending: dict[Question, asyncio.Task[Records | None]] = {}
        self._warned: dict[str, float] = {}
        # A query takes a socket, and the mail itself must never run out of them.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._sockets = asyncio.Semaphore(min(files // 3, _MAX_SOCKETS) if files > 0 else 1_024)
        self._servers: list[Server] = []

    def ask(self, question: Question) -> asyncio.Future[Records | None]:
        """Messages that ask the same thing share one query, so nobody may cancel the result."""
        records, expires = self._cache.get(question, ((), 0.0))
        if expires > time.monotonic():
            self._cache.move_to_end(question)
            return _settled(records)
        if not _NAME.fullmatch(question[0]):
            return _settled(())
        if question not in self._pending:
            self._pending[question] = asyncio.create_task(self._fetch(question))
        return self._pending[question]

    def warn(self, text: str) -> None:
        """At most once an hour for the same text."""
        if not self.has_warned(text):
            self._warned[text] = time.monotonic() + _WARNING_SECONDS
            logging.getLogger("mailfilter").warning(text)

    def has_warned(self, text: str) -> bool:
        return time.monotonic() < self._warned.get(text, 0.0)

    async def _fetch(self, question: Question) -> Records | None:
        seconds = self.settings.timeout_seconds
        try:
            async with asyncio.timeout(seconds), self._sockets:
                answer = await exchange(question, self._find_servers(), seconds / _TRIES)
        except TimeoutError:
            return None
        finally:
            del self._pending[question]
        if answer is None:
            return None
        ttl = min(answer.ttl, _MAX_TTL if answer.records else _MAX_NEGATIVE_TTL)
        size = sum(len(record) + _RECORD_BYTES for record in answer.records)
        if ttl and size <= _MAX_CACHED_BYTES:
            self._cache[question] = answer.records, time.monotonic() + ttl
            self._cache.move_to_end(question)
            if len(self._cache) > self.settings.cache_entries:
                self._cache.popitem(last=False)
        return answer.records

    def _find_servers(self) -> list[Server]:
        if self.settings.resolver != SYSTEM:
            self._servers = self._servers or [self.settings.address()]
        elif not self._servers:
            try:
                system = dns.resolver.Resolver(RESOLV_CONF)
                self._servers = [(str(host), system.port) for host in system.nameservers]
            except (dns.resolver.NoResolverConfiguration, ValueError):
                self.warn(f"no DNS look-ups: {RESOLV_CONF} is unreadable, or names no server")
        return self._servers


class Questions:
    """One message's look-ups. Its clock starts now."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._deadline = time.monotonic() + resolver.settings.timeout_seconds
        self._asked: dict[Question, asyncio.Future[Records | None]] = {}

    def start(self, question: Question) -> asyncio.Future[Records | None]:
        if question not in self._asked:
            is_spent = len(self._asked) >= self.resolver.settings.max_lookups
            if is_spent or time.monotonic() >= self._deadline:
                return _settled(None)
            self._asked[question] = self.resolver.ask(question)
        return self._asked[question]

    async def answers(self, *questions: Question) -> list[Records | None]:
        started = list(map(self.start, questions))
        if waiting := [future for future in started if not future.done()]:
            await asyncio.wait(waiting, timeout=self._deadline - time.monotonic())
        return [future.result() if future.done() else None for future in started]


def _settled(records: Records | None) -> asyncio.Future[Records | None]:
    future: asyncio.Future[Records | None] = asyncio.get_running_loop().create_future()
    future.set_result(records)
    return future
