"""Hands released mail and digests to `quarantine.relay`, one recipient at a time."""

import contextlib
import smtplib
import socket
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from mailfilter.config.settings import Config
from mailfilter.errors import ConfigError, TryAgainError, describe, one_line

_PATIENCE_SECONDS = 120


class RefusedError(TryAgainError):
    """The relay is there, but did not take this message for this recipient."""


class _Client(smtplib.LMTP):
    """Of smtplib's clients only this one takes a Unix socket, and only its greeting differs."""

    def putcmd(self, cmd: str, args: str = "") -> None:
        self.command_encoding = "utf-8"
        super().putcmd(cmd.upper(), args)


@contextlib.contextmanager
def sending(config: Config, sender: str, recipient: str) -> Iterator[Callable[[bytes], None]]:
    """Gives the function that sends the message, once the relay has accepted the recipient."""
    if not (url := config.quarantine.relay):
        raise ConfigError("say where mail goes: set `relay` under [quarantine]")
    parts = urlsplit(url)
    is_lmtp = parts.scheme.startswith("lmtp")
    client = _Client(local_hostname=socket.gethostname(), timeout=_PATIENCE_SECONDS)
    client.ehlo_msg = "LHLO" if is_lmtp else "EHLO"

    def expect(step: Callable[[], tuple[int, bytes]], failure: type[TryAgainError]) -> None:
        try:
            code, text = step()
        except OSError as error:  # smtplib's own errors too, such as any answer to DATA but 354
            raise failure(f"the relay {url}: {one_line(describe(error))}") from error
        if code // 100 != 2:
            said = one_line(f"{code} {text.decode(errors='replace')}")
            raise failure(f"the relay refused mail for {recipient}: {said}")

    with contextlib.closing(client):
        port = parts.port or (24 if is_lmtp else 25)
        expect(lambda: client.connect(parts.hostname or parts.path, port), TryAgainError)
        expect(client.ehlo, TryAgainError)
        options = " BODY=8BITMIME" if client.has_extn("8bitmime") else ""
        options += "" if f"{sender}{recipient}".isascii() else " SMTPUTF8"
        # Not `sendmail`, which would rewrite an unusual address.
        expect(lambda: client.docmd("MAIL", f"FROM:<{sender}>{options}"), RefusedError)
        expect(lambda: client.docmd("RCPT", f"TO:<{recipient}>"), RefusedError)
        try:
            yield lambda content: expect(lambda: client.data(content), RefusedError)
        finally:
            with contextlib.suppress(OSError):
                client.putcmd("quit")  # waiting for its answer would put off noting the delivery
