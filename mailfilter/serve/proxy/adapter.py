"""The only place that touches private names of aiosmtpd and asyncio.

The dependency is pinned to one minor version because of them, and a test checks each.
"""

import asyncio
from collections.abc import Awaitable, Callable

from aiosmtpd.smtp import SMTP

Command = Callable[[str | None], Awaitable[None]]


class AdaptedSmtp(SMTP):
    @property
    def commands(self) -> dict[str, Command]:
        """By verb. Changing it changes what this connection understands."""
        return self._smtp_methods

    @property
    def reader(self) -> asyncio.StreamReader:
        return self._reader

    @property
    def writer(self) -> asyncio.StreamWriter:
        return self._writer

    @property
    def unread(self) -> bytearray:
        """What the client has sent and `reader` has not yet given out."""
        buffer: bytearray = self._reader._buffer  # type: ignore[attr-defined]
        return buffer

    @property
    def has_begun_tls(self) -> bool:
        return self._tls_protocol is not None

    @property
    def command_loop(self) -> "asyncio.Task[None] | None":
        return self._handler_coroutine

    def await_client(self) -> None:
        """It is the client's turn. This stands in for aiosmtpd's own idle timer."""
        raise NotImplementedError

    def end_transaction(self) -> None:
        """Called for RSET, and wherever else aiosmtpd starts afresh."""
        raise NotImplementedError

    def _reset_timeout(self, duration: float | None = None) -> None:
        self.await_client()

    def _set_rset_state(self) -> None:
        self.end_transaction()
