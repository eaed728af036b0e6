"""The SMTP and LMTP proxy's side of a mail transaction.

MAIL and RCPT go to the next hop as they come, so nothing is accepted that must bounce later.
There is no queue: while the next hop is failing, clients get 451 and keep their mail.
"""

import pathlib
import re
import socket
import ssl

from mailfilter.config.servers import ProxySettings
from mailfilter.config.settings import Config
from mailfilter.errors import ConfigError
from mailfilter.serve.access import Access
from mailfilter.serve.listening import Address
from mailfilter.serve.log import log
from mailfilter.serve.proxy.client import IDENTITY, Dialer
from mailfilter.serve.proxy.commands import (
    END_TO_END,
    XFORWARD_NAMES,
    HopError,
    Refusal,
    Reply,
    parse_path,
    parse_xforward,
    xforward_value,
)
from mailfilter.serve.proxy.conversation import Command, Conversation, Goodbye
from mailfilter.serve.proxy.delivery import HOP_FAILED, TOO_LARGE, Delivery
from mailfilter.serve.proxy.maildir import Maildir
from mailfilter.serve.proxy.relay import Relay

_THIS_HOST = ("127.0.0.1", "::1")
_OK = Reply(250, "2.0.0 OK")


class Setup:
    """Everything made from the settings, so that a reload replaces all of it or none."""

    def __init__(self, settings: ProxySettings, address: Address) -> None:
        self.settings = settings
        self.hostname = settings.hostname or re.sub("[^A-Za-z0-9.]", "-", socket.gethostname())
        self.access = Access(settings, address)
        self.tls = _server_tls(settings)
        self.hop: Relay | Maildir
        scheme, _, path = (settings.relay or "").partition(":")
        if scheme == "maildir" and path:
            if settings.relay_tls != "none" or settings.relay_user:
                raise ConfigError("`relay_tls` and `relay_user` do not apply to a Maildir")
            self.hop = Maildir(pathlib.Path(path).expanduser(), self.hostname)
        else:
            self.hop = Relay(Dialer(settings, self.hostname))


def _server_tls(settings: ProxySettings) -> ssl.SSLContext | None:
    if not settings.tls_certificate:
        if settings.tls_key:
            raise ConfigError("`tls_key` needs `tls_certificate`")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would stop and ask for one on the terminal.
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        files = " and ".join(filter(None, (settings.tls_certificate, settings.tls_key)))
        is_content = isinstance(error, ssl.SSLError)
        cause = "not a PEM certificate with its unencrypted key" if is_content else error.strerror
        raise ConfigError(f"`tls_certificate`: {files}: {cause}") from error
    return context


class ProxySession(Conversation):
    _helo = ""
    _is_extended = False
    _delivery: Delivery | None = None

    @staticmethod
    def prepare(config: Config, address: Address) -> Setup:
        return Setup(config.proxy, address)

    def may_connect(self) -> bool:
        return True  # its rights decide to whom it may write

    async def converse(self) -> None:
        self._follow_reload()
        self._offered: set[str] = set()
        self._forwarded: dict[str, str] = {}
        self._is_lmtp, self._tls = self._setup.settings.protocol == "lmtp", self._setup.tls
        # LMTP has neither of SMTP's greetings (RFC 2033 4.1).
        hellos = (
            {"LHLO": self._ehlo} if self._is_lmtp else {"EHLO": self._ehlo, "HELO": self._hello}
        )
        commands: dict[str, Command] = {
            **hellos,
            "STARTTLS": self._starttls,
            "XFORWARD": self._xforward,
            "MAIL": self._mail,
            "RCPT": self._rcpt,
            "DATA": self._data,
            "XPROBE": self._probe,
            "RSET": self._reset,
        }
        greeting = f"{self._setup.hostname} {'LMTP' if self._is_lmtp else 'ESMTP'} {IDENTITY}"
        await self.obey(Reply(220, greeting), commands)

    def end_transaction(self) -> None:
        if self._delivery:
            self._delivery.hop.close()
        self._delivery, self._forwarded, self.in_message = None, {}, False

    async def _reset(self, _: str) -> Reply:
        self.end_transaction()
        return _OK

    async def _hello(self, hostname: str) -> Reply:
        if not hostname:
            raise Refusal(501, "5.5.4 Give your host name")
        self.end_transaction()
        self._follow_reload()
        self._helo, self._is_extended = hostname, False
        return Reply(250, self._setup.hostname)

    async def _ehlo(self, hostname: str) -> Reply:
        await self._hello(hostname)
        self._is_extended = True
        try:
            theirs = await self._setup.hop.offers()
        except HopError as error:
            # Offering less would make a client re-encode or bounce mail that MAIL will defer.
            self._hop_failed(error)
            theirs = END_TO_END
        self._offered = END_TO_END.keys() & theirs
        size = self.service.config.server.max_message_bytes
        if theirs.get("SIZE", "").isdigit():
            size = min(size, int(theirs["SIZE"]) or size)
        lines = [self._setup.hostname, "PIPELINING", f"SIZE {size}", *sorted(self._offered)]
        if self._tls and not self.has_tls:
            lines.append("STARTTLS")
        if self._rights.xforward:
            lines.append(" ".join(["XFORWARD", *XFORWARD_NAMES]))
        return Reply(250, "\n".join(lines))

    async def _starttls(self, _: str) -> None:
        if not self._tls:
            raise Refusal(454, "4.7.0 TLS is not available")
        if self.has_tls:
            raise Refusal(503, "5.5.1 TLS is already on")
        self.end_transaction()
        self._helo = ""
        await self.secure(self._tls)

    async def _xforward(self, arg: str) -> Reply:
        self._follow_reload()
        if not self._rights.xforward:
            raise Refusal(550, "5.7.0 XFORWARD is not allowed from your address")
        if self._delivery:
            raise Refusal(503, "5.5.1 A message is in progress")
        self._forwarded |= parse_xforward(arg)
        return _OK

    async def _mail(self, arg: str) -> Reply:
        if not self._helo:
            raise Refusal(503, f"5.5.1 Send {'LHLO' if self._is_lmtp else 'EHLO'} first")
        if self._delivery:
            raise Refusal(503, "5.5.1 A message is in progress")
        if self.service.draining:
            raise Goodbye(421, "4.3.2 Shutting down; try again later")
        self._follow_reload()
        sender = parse_path("FROM", arg)
        if int(sender.parameters.get("SIZE", 0)) > self.service.config.server.max_message_bytes:
            raise Refusal(*TOO_LARGE)
        if "AUTH" in sender.parameters and not self._rights.any_recipient:
            sender.parameters["AUTH"] = "<>"  # RFC 4954 5: we cannot vouch for a stranger's claim
        engine, forwarded = self.service.engine, self._forwarded or self._own_attributes()
        try:
            hop = await self._setup.hop.begin(sender, forwarded)
        except HopError as error:
            raise self._hop_failed(error) from error
        if (sender.extensions & self._offered) - hop.extensions.keys():
            hop.close()
            raise Refusal(451, "4.3.5 The next hop's extensions have changed; connect again")
        self._delivery = Delivery(
            self.service,
            engine,
            self._setup.hop,
            hop,
            hostname=self._setup.hostname,
            client=str(self.client),
            forwarded=forwarded,
            origin=xforward_value(self._forwarded, "ADDR"),
            helo=self._helo,
            protocol=self._protocol_name("SMTPUTF8" in sender.parameters),
            sender=sender,
            answers_each=self._is_lmtp and self._setup.hop.has_mailboxes,
        )
        self.in_message = True
        return Reply(250, "2.1.0 OK")

    async def _rcpt(self, arg: str) -> Reply:
        delivery = self._delivery
        if not delivery:
            raise Refusal(503, "5.5.1 Send MAIL first")
        recipient = parse_path("TO", arg)
        if not (self._rights.any_recipient or self._setup.access.is_ours(recipient.address)):
            log("relaying denied", client=self.client, to=f"<{recipient.address}>")
            raise Refusal(550, "5.7.1 Relaying denied")
        # SMTP has one reply for all, so it could not repeat an LMTP server's split answer.
        one_only = self._setup.hop.answers_each_recipient and not self._is_lmtp
        if len(delivery.recipients) >= (1 if one_only else self._setup.settings.max_recipients):
            raise Refusal(452, "4.5.3 Too many recipients; send the rest in another transaction")
        try:
            reply = await delivery.hop.add_recipient(recipient)
        except HopError as error:
            raise self._hop_failed(error) from error
        if reply.ok:
            delivery.recipients.append(recipient)
        return reply

    async def _data(self, arg: str) -> None:
        delivery = self._delivery
        if not delivery or not delivery.recipients:
            raise Refusal(503, "5.5.1 No valid recipients")
        if arg:
            raise Refusal(501, "5.5.4 DATA takes no argument")
        await self.answer(Reply(354, "End the message with <CR><LF>.<CR><LF>"))
        with self.service.spool() as message:
            await self.receive(message, delivery.hop.keep_alive)
            replies = await delivery.complete(message)
        self.end_transaction()
        await self.answer(*(replies if self._is_lmtp else replies[:1]))

    async def _probe(self, _: str) -> Reply:
        """As DATA, for a test message that is not delivered. No mail server sends this verb."""
        delivery = self._delivery
        if not (self._rights.xforward or self._rights.any_recipient):
            raise Refusal(550, "5.7.0 XPROBE is not allowed from your address")
        if not delivery:
            raise Refusal(503, "5.5.1 Send MAIL first")
        await self.answer(Reply(354, "This message will not be delivered"))
        try:
            with self.service.spool() as message:
                await self.receive(message, delivery.hop.keep_alive)
                return await delivery.probe(message)
        finally:
            self.end_transaction()

    def _follow_reload(self) -> None:
        """New settings apply from the next message, even on an old connection."""
        if not self._delivery:
            self._setup: Setup = self.service.setup
            self._rights = self._setup.access.rights(self.client)

    def _hop_failed(self, error: HopError) -> Refusal:
        self.service.metrics.count_relay_failure()
        log("next hop failed", client=self.client, cause=error)
        return Refusal(*HOP_FAILED)

    def _own_attributes(self) -> dict[str, str]:
        """Lets the next hop log the client's address in place of ours."""
        if str(self.client) in _THIS_HOST:
            return {}
        return {"ADDR": f"{'IPV6:' if self.client.version == 6 else ''}{self.client}"}

    def _protocol_name(self, utf8: bool) -> str:
        """As registered by RFC 3848 and RFC 6531."""
        if not self._is_extended:
            return "SMTP"
        name = "LMTP" if self._is_lmtp else "SMTP" if utf8 else "ESMTP"
        return ("UTF8" if utf8 else "") + name + ("S" if self.has_tls else "")
