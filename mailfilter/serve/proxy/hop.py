"""What the proxy needs from the place where mail goes next: a server or a Maildir.

A refusal is a Reply, temporary or permanent by its code. Anything else that goes wrong is a
HopError, and always temporary.
"""

from collections.abc import AsyncIterator, Iterable
from typing import Protocol

from mailfilter.serve.proxy.commands import Path, Reply

Extensions = dict[str, str]  # upper-case EHLO keyword: its arguments
# Those that we can offer a client only if the next hop offers them to us.
END_TO_END: Extensions = dict.fromkeys(("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES"), "")


class HopError(Exception):
    """The text is for the log, not for the client."""


class Transaction(Protocol):
    """One message, from an accepted MAIL on."""

    @property
    def extensions(self) -> Extensions: ...

    async def add_recipient(self, recipient: Path) -> Reply: ...

    async def keep_alive(self) -> None:
        """Called again and again while the client sends the message."""

    def deliver(self, message: Iterable[bytes], is_spam: bool) -> AsyncIterator[Reply]:
        """Send CRLF lines, then give the reply for each accepted recipient in turn."""

    def close(self) -> None:
        """Let go, abandoning the message unless it has been delivered."""


class NextHop(Protocol):
    @property
    def answers_each_recipient(self) -> bool: ...

    @property
    def has_mailboxes(self) -> bool:
        """Whether it keeps one recipient's mail apart from another's."""

    async def extensions(self) -> Extensions: ...

    async def begin(self, sender: Path, forwarded: dict[str, str]) -> Transaction:
        """Raises Refusal if the sender is refused. `forwarded` holds XFORWARD attributes."""
