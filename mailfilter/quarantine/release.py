"""Hands held mail to `quarantine.relay`, under a seal, and learns it as wanted.

A copy is marked as released only after the relay has taken it. So a crash loses nothing, and at
worst, between those two steps, lets the next release deliver it again.
"""

import contextlib
import smtplib
import socket
from collections.abc import Callable, Iterator
from functools import partial

from mailfilter.checks.seal import seal_field
from mailfilter.config.servers import RelayAddress
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.errors import ConfigError, DataError, TryAgainError, describe, one_line, warn
from mailfilter.headers import place_of_fields
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.senders import seal_key
from mailfilter.quarantine.store import Held, Quarantine
from mailfilter.state.folder import State
from mailfilter.training.labels import teach


class RefusedError(TryAgainError):
    """The relay is there, but did not take this message for this recipient."""


def release(quarantine: Quarantine, held_id: str) -> list[str]:
    """Returns who got it now: nobody, if it is a repeat. One refusal does not stop the others."""
    delivered, refusals = [], []
    with quarantine.taking_turns("release"):
        for held in quarantine.copies(held_id):
            try:
                if held.state != "released":
                    _deliver(quarantine, held)
                    delivered.append(held.recipient)
            except RefusedError as error:
                refusals.append(str(error))
    with contextlib.suppress(TryAgainError):  # on a full disk, it goes when it expires
        quarantine.free(held_id)
    if refusals:
        others = f"; released to {', '.join(delivered)}" if delivered else ""
        raise RefusedError(f"{'; '.join(refusals)}; that copy is still held{others}")
    return delivered


def _deliver(quarantine: Quarantine, held: Held) -> None:
    config, content = quarantine.config, quarantine.content(held)
    with quarantine.ledger.writing():  # on a full disk, fail now, and not after each delivery
        quarantine.ledger.next_revision()
    engine, envelope = Engine(config, offline=True), Envelope(mail_from=held.mail_from)
    examine = partial(engine.examine, envelope=envelope)
    try:
        teach(config, [entry_of(f"quarantine:{held.id}", content, False, examine)], held.owner)
    except DataError as error:
        warn(f"releasing it without learning it: {error}")
    send(quarantine, held.mail_from, held.recipient, content, held.owner)
    quarantine.mark([held], "released")


class _Client(smtplib.LMTP):
    """Of smtplib's clients only this one takes a Unix socket, and only its greeting differs."""

    def putcmd(self, cmd: str, args: str = "") -> None:
        self.command_encoding = "utf-8"
        super().putcmd(cmd.upper(), args)


@contextlib.contextmanager
def connected(config: Config, patience_seconds: float = 120) -> Iterator[smtplib.SMTP]:
    if not (address := RelayAddress.parse(config.quarantine.relay)):
        raise ConfigError("say where mail goes: set `relay` under [quarantine]")
    what = f"the relay {config.quarantine.relay}"
    relay = _Client(local_hostname=socket.gethostname(), timeout=patience_seconds)
    relay.ehlo_msg = "LHLO" if address.is_lmtp else "EHLO"
    try:
        _ask(TryAgainError, what, relay.connect, address.host, address.port)
        _ask(TryAgainError, what, relay.ehlo)
        yield relay
    finally:
        with contextlib.closing(relay), contextlib.suppress(OSError):
            relay.putcmd("quit")  # waiting for its answer would put off noting the delivery


def send(quarantine: Quarantine, sender: str, recipient: str, content: bytes, owner: str) -> None:
    """The seal lets it through our filter for `owner`, or for anyone if that is the site."""
    key = seal_key(quarantine.ledger, State(quarantine.config.state_folder))
    start = place_of_fields(content)
    sealed = content[:start] + seal_field(key, content, owner) + content[start:]
    with connected(quarantine.config) as relay:
        options = " BODY=8BITMIME" if relay.has_extn("8bitmime") else ""
        options += "" if f"{sender}{recipient}".isascii() else " SMTPUTF8"
        refusal = f"the relay refused mail for {recipient}"
        # Not `sendmail`, which would rewrite an unusual address.
        _ask(RefusedError, refusal, relay.docmd, "MAIL", f"FROM:<{sender}>{options}")
        _ask(RefusedError, refusal, relay.docmd, "RCPT", f"TO:<{recipient}>")
        _ask(RefusedError, refusal, relay.data, sealed)


def _ask(
    failure: type[TryAgainError], what: str, step: Callable[..., tuple[int, bytes]], *values: object
) -> None:
    try:
        code, text = step(*values)
    except OSError as error:  # smtplib's own errors too, such as any answer to DATA but 354
        raise failure(f"{what}: {one_line(describe(error))}") from error
    if code // 100 != 2:
        raise failure(f"{what}: {code} {one_line(text.decode(errors='replace'))}")
