"""The engine's way into DNS. It is imported, with the libraries, only if a resolver is set."""

import asyncio
import importlib
from concurrent.futures import Future

from mailfilter.config.settings import Config
from mailfilter.envelope import Envelope
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.fields import Bytes
from mailfilter.lookups.dns import background
from mailfilter.lookups.dns.resolver import Resolver
from mailfilter.lookups.inquiry import Answers, Inquiry


class Inquirer:
    def __init__(self, config: Config) -> None:
        self._config = config
        # A server's loop, or the background one; each process has its own.
        self._resolvers: dict[asyncio.AbstractEventLoop, tuple[Resolver, asyncio.Lock]] = {}

    def load(self) -> None:
        """Imports what would otherwise wait for the first message that needs it."""
        for name in ("dmarc", "mailfilter.lookups.auth.signatures"):
            importlib.import_module(name)

    def prepare(self, raw: Bytes, message: Message, envelope: Envelope) -> Inquiry:
        return Inquiry(raw, message, envelope, self._config)

    async def ask(self, inquiry: Inquiry) -> Answers:
        loop = asyncio.get_running_loop()
        if loop not in self._resolvers:
            self._resolvers[loop] = Resolver(self._config.dns), asyncio.Lock()
        resolver, turn = self._resolvers[loop]
        answers = await inquiry.ask(resolver)
        # Messages that go on all at once stay in step: all wait together while the CPU idles.
        async with turn:
            await asyncio.sleep(0)
        return answers

    def ask_in_background(self, inquiry: Inquiry) -> Future[Answers]:
        return background.submit(self.ask(inquiry))
