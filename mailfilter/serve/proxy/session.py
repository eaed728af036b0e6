"""The SMTP and LMTP proxy's side of a mail transaction.

MAIL and RCPT go to the next hop as they come, so nothing is accepted that must bounce later.
There is no queue: while the next hop is failing, clients get 451 and keep their mail.
"""

import asyncio
import pathlib
import re
import socket
import ssl
from typing import cast

from aiosmtpd.smtp import syntax

from mailfilter.config.servers import ProxySettings
from mailfilter.config.settings import Config
from mailfilter.errors import ConfigError
from mailfilter.serve.access import Access, Networks
from mailfilter.serve.log import log
from mailfilter.serve.proxy.client import IDENTITY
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
from mailfilter.serve.proxy.conversation import SHUTTING_DOWN, Conversation
from mailfilter.serve.proxy.delivery import HOP_FAILED, Delivery
from mailfilter.serve.proxy.maildir import Maildir
from mailfilter.serve.proxy.relay import Relay
from mailfilter.serve.service import Service

_THIS_HOST = ("127.0.0.1", "::1")


class Proxy:
    """Everything made from the settings, so that a reload replaces all of it or none."""

    def __init__(self, service: Service, config: Config) -> None:
        self.service = service
        self.settings = settings = config.proxy
        self.hostname = settings.hostname or re.sub("[^A-Za-z0-9.]", "-", socket.gethostname())
        self.access = Access(service.address, settings.accept_clients, settings.accept_domains)
        self.forwarders = Networks("xforward_clients", settings.xforward_clients)
        self.tls = _server_tls(settings)
        self.hop: Relay | Maildir
        scheme, _, path = (settings.relay or "").partition(":")
        if scheme == "maildir" and path:
            if settings.relay_tls != "none" or settings.relay_user:
                raise ConfigError("`relay_tls` and `relay_user` do not apply to a Maildir")
            self.hop = Maildir(pathlib.Path(path).expanduser(), self.hostname)
        else:
            self.hop = Relay(settings, self.hostname)
        service.outgoing.configure(config)

    def __call__(self) -> "ProxySession":
        return ProxySession(self)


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
    def __init__(self, proxy: Proxy) -> None:
        self._is_lmtp = proxy.settings.protocol == "lmtp"
        ident = f"{'LMTP' if self._is_lmtp else 'ESMTP'} {IDENTITY}"
        super().__init__(proxy.service, proxy.hostname, ident, proxy.tls)
        self._offered: set[str] = set()
        self._forwarded: dict[str, str] = {}
        self._delivery: Delivery | None = None
        if self._is_lmtp:  # RFC 2033 4.1
            self.commands["LHLO"] = self.commands.pop("EHLO")
            del self.commands["HELO"]
        del self.commands["AUTH"]

    @property
    def _latest(self) -> Proxy:
        """New settings apply from the next message, even on an old connection."""
        return cast(Proxy, self.service.new_session)

    def end_transaction(self) -> None:
        if self._delivery:
            self._delivery.hop.close()
        self._delivery, self._forwarded, self.in_transaction = None, {}, False

    @syntax("EHLO hostname")
    async def smtp_EHLO(self, hostname: str | None) -> None:
        if not hostname:
            raise Refusal(501, "5.5.4 Give your host name")
        self.end_transaction()
        try:
            theirs = await self._latest.hop.offers()
        except HopError as error:
            # Offering less would make a client re-encode or bounce mail that MAIL will defer.
            self._hop_failed(error)
            theirs = END_TO_END
        self._offered = END_TO_END.keys() & theirs
        size = self.service.config.server.max_message_bytes
        if theirs.get("SIZE", "").isdigit():
            size = min(size, int(theirs["SIZE"]) or size)
        lines = [self.hostname, "PIPELINING", f"SIZE {size}", *sorted(self._offered)]
        if self.tls_context and not self.has_begun_tls:
            lines.append("STARTTLS")
        if self.client in self._latest.forwarders:
            lines.append(" ".join(["XFORWARD", *XFORWARD_NAMES]))
        assert self.session
        self.session.host_name, self.session.extended_smtp = hostname, True
        await self.answer(Reply(250, "\n".join(lines)))

    @syntax("XFORWARD attribute=value...")
    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self.client not in self._latest.forwarders:
            raise Refusal(550, "5.7.0 XFORWARD is not allowed from your address")
        if self._delivery:
            raise Refusal(503, "5.5.1 A message is in progress")
        self._forwarded |= parse_xforward(arg)
        await self.push("250 2.0.0 OK")

    @syntax("MAIL FROM:<address> [parameter...]")
    async def smtp_MAIL(self, arg: str | None) -> None:
        assert self.session
        if not self.session.host_name:
            raise Refusal(503, f"5.5.1 Send {'LHLO' if self._is_lmtp else 'EHLO'} first")
        if self._delivery:
            raise Refusal(503, "5.5.1 A message is in progress")
        if self.service.draining:
            self.hang_up(SHUTTING_DOWN)
            raise asyncio.CancelledError
        sender = parse_path("FROM", arg)
        proxy = self._proxy = self._latest
        if int(sender.parameters.get("SIZE", 0)) > self.service.config.server.max_message_bytes:
            raise Refusal(552, "5.3.4 The message is too large")
        if "AUTH" in sender.parameters and not proxy.access.trusts(self.client):
            sender.parameters["AUTH"] = "<>"  # RFC 4954 5: we cannot vouch for a stranger's claim
        engine, forwarded, client = self.service.engine, self._forwarded, str(self.client)
        if not forwarded and client not in _THIS_HOST:  # for the next hop's log, in place of ours
            forwarded = {"ADDR": f"IPV6:{client}" if ":" in client else client}
        try:
            hop = await proxy.hop.begin(sender, forwarded)
        except HopError as error:
            raise self._hop_failed(error) from error
        if (sender.extensions & self._offered) - hop.extensions.keys():
            hop.close()
            raise Refusal(451, "4.3.5 The next hop's extensions have changed; connect again")
        self.in_transaction = True
        self._delivery = Delivery(
            self.service,
            engine,
            proxy.hop,
            hop,
            hostname=proxy.hostname,
            client=client,
            forwarded=forwarded,
            origin=xforward_value(self._forwarded, "ADDR"),
            helo=self.session.host_name,
            protocol=self._protocol_name("SMTPUTF8" in sender.parameters),
            sender=sender,
            answers_each=self._is_lmtp and isinstance(proxy.hop, Relay),
        )
        await self.push("250 2.1.0 OK")

    @syntax("RCPT TO:<address> [parameter...]")
    async def smtp_RCPT(self, arg: str | None) -> None:
        if not (delivery := self._delivery):
            raise Refusal(503, "5.5.1 Send MAIL first")
        recipient, proxy = parse_path("TO", arg), self._proxy
        if not (proxy.access.trusts(self.client) or proxy.access.is_ours(recipient.address)):
            log("relaying denied", client=self.client, to=f"<{recipient.address}>")
            raise Refusal(550, "5.7.1 Relaying denied")
        # SMTP has one reply for all, so it could not repeat an LMTP server's split answer.
        one_only = proxy.hop.is_lmtp and not self._is_lmtp
        if len(delivery.recipients) >= (1 if one_only else proxy.settings.max_recipients):
            raise Refusal(452, "4.5.3 Too many recipients; send the rest in another transaction")
        try:
            reply = await delivery.hop.add_recipient(recipient)
        except HopError as error:
            raise self._hop_failed(error) from error
        if reply.ok:
            delivery.recipients.append(recipient)
        await self.answer(reply)

    @syntax("DATA")
    async def smtp_DATA(self, arg: str | None) -> None:
        delivery = self._delivery
        if not delivery or not delivery.recipients:
            raise Refusal(503, "5.5.1 No valid recipients")
        if arg:
            raise Refusal(501, "5.5.4 DATA takes no argument")
        await self.push("354 End the message with <CR><LF>.<CR><LF>")
        with self.service.spool() as message:
            await self.receive(message, delivery.hop.keep_alive)
            replies = await delivery.complete(message)
        self.end_transaction()
        await self.answer(*(replies if self._is_lmtp else replies[:1]))

    @syntax("XPROBE")
    async def smtp_XPROBE(self, arg: str | None) -> None:
        """As DATA, for a test message that is not delivered. No mail server sends this verb."""
        if not (self.client in self._latest.forwarders or self._latest.access.trusts(self.client)):
            raise Refusal(550, "5.7.0 XPROBE is not allowed from your address")
        if not (delivery := self._delivery):
            raise Refusal(503, "5.5.1 Send MAIL first")
        await self.push("354 This message will not be delivered")
        with self.service.spool() as message:
            await self.receive(message, delivery.hop.keep_alive)
            reply = await delivery.probe(message)
        self.end_transaction()
        await self.answer(reply)

    @syntax("VRFY address")
    async def smtp_VRFY(self, arg: str | None) -> None:
        await self.push("252 2.0.0 Try RCPT")

    def _hop_failed(self, error: HopError) -> Refusal:
        self.service.metrics.count("relay_failures")
        log("next hop failed", client=self.client, cause=error)
        return Refusal(*HOP_FAILED)

    def _protocol_name(self, utf8: bool) -> str:
        """As registered by RFC 3848 and RFC 6531."""
        assert self.session
        if not self.session.extended_smtp:
            return "SMTP"
        name = "LMTP" if self._is_lmtp else "SMTP" if utf8 else "ESMTP"
        return ("UTF8" if utf8 else "") + name + ("S" if self.has_begun_tls else "")
