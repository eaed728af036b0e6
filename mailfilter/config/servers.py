"""Settings of the listening front ends and the console.

Each key is also a flag, with hyphens for underscores; its description here is the flag's help.
"""

import re
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from mailfilter.config.section import Section, matching
from mailfilter.verdict import SPAM_SCORE

_DAY = 86_400
_URL = r"https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[A-Za-z0-9._~-]+)*/?"
RELAY_FORMS = "smtp://HOST:PORT, lmtp://HOST:PORT, smtp+unix:PATH, lmtp+unix:PATH"
_RELAY = r"([sl]mtp)(?:\+unix:(.+)|://(?:([\w.-]+)|\[([\w:.%-]+)\])(?::([0-9]{1,5}))?/?)"


class RelayAddress(NamedTuple):
    """`host` is the path of a Unix socket if `port` is None."""

    is_lmtp: bool
    host: str
    port: int | None

    @classmethod
    def parse(cls, url: str | None) -> "RelayAddress | None":
        if not (match := re.fullmatch(_RELAY, url or "")):
            return None
        is_lmtp, path = match[1] == "lmtp", match[2]
        port = int(match[5] or (24 if is_lmtp else 25))
        address = cls(is_lmtp, path or match[3] or match[4], None if path else port)
        return address if 0 < port < 1 << 16 else None


def about(metavar: str, description: str) -> Meta:
    return Meta(title=metavar, description=description)


_Address = Annotated[str, about("ADDRESS", "HOST:PORT or unix:PATH")]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=_DAY)]


class ServerSettings(Section, frozen=True):
    """What all the servers share."""

    workers: Annotated[int, Meta(ge=1, le=256), about("N", "processes to run")] = 1
    max_connections: Annotated[Count, about("N", "clients that a worker serves at once")] = 200
    max_message_bytes: Annotated[Count, about("N", "the largest message scanned")] = 64 << 20
    idle_seconds: Annotated[Seconds, about("S", "how long a client may stay silent")] = 300
    drain_seconds: Annotated[Seconds, about("S", "time to finish messages after SIGTERM")] = 60
    spool_folder: Annotated[
        str | None, about("DIR", "where large messages wait (default: the temporary folder)")
    ] = None
    metrics: Annotated[
        str | None, about("[HOST:]PORT", "serve Prometheus metrics; a port alone means loopback")
    ] = None


class ProxySettings(Section, frozen=True):
    """The SMTP and LMTP proxy."""

    listen: _Address = "127.0.0.1:10025"
    protocol: Annotated[Literal["smtp", "lmtp"], about("smtp|lmtp", "what clients speak")] = "smtp"
    relay: Annotated[str | None, about("URL", f"the next hop: {RELAY_FORMS} or maildir:PATH")] = (
        None
    )
    hostname: Annotated[
        Annotated[str, matching("[A-Za-z0-9_.-]{1,255}", "a host name")] | None,
        about("NAME", "our name in greetings and Received lines (default: this host's)"),
    ] = None
    accept_domains: Annotated[
        tuple[str, ...], about("DOMAIN", "accept mail for these domains from anyone")
    ] = ()
    accept_clients: Annotated[
        tuple[str, ...], about("NETWORK", "accept mail for anyone from these clients")
    ] = ()
    xforward_clients: Annotated[
        tuple[str, ...], about("NETWORK", "believe XFORWARD from these clients")
    ] = ("127.0.0.1", "::1")
    max_recipients: Annotated[Count, about("N", "recipients of one message")] = 1000
    reject_score: Annotated[
        Annotated[float, Meta(ge=SPAM_SCORE)] | None,
        about("SCORE", "refuse spam that scores this or more (default: actions.reject_score)"),
    ] = None
    tls_certificate: Annotated[
        str | None, about("FILE", "offer STARTTLS with this PEM certificate chain")
    ] = None
    tls_key: Annotated[str | None, about("FILE", "its private key, if in a file apart")] = None
    relay_seconds: Annotated[Seconds, about("S", "how long the next hop may stay silent")] = 300
    relay_tls: Annotated[
        Literal["none", "starttls", "implicit"],
        about("none|starttls|implicit", "TLS to the next hop, always verified"),
    ] = "none"
    relay_ca_file: Annotated[
        str | None, about("FILE", "verify the next hop with these CAs, not the system's")
    ] = None
    relay_user: Annotated[str | None, about("NAME", "log in to the next hop as this user")] = None
    relay_password_file: Annotated[
        str | None, about("FILE", "the file that holds that user's password")
    ] = None


_Clients = Annotated[
    tuple[str, ...], about("NETWORK", "serve only these clients; needed to listen beyond loopback")
]


class SpamdSettings(Section, frozen=True):
    """The spamd protocol."""

    listen: _Address = "127.0.0.1:783"
    accept_clients: _Clients = ()
    allow_tell: Annotated[
        Literal["no", "user", "site"],
        about("no|user|site", "whom `spamc -L` may teach; the flag alone means user"),
    ] = "no"


class MilterSettings(Section, frozen=True):
    """The milter."""

    listen: _Address = "127.0.0.1:10027"
    accept_clients: _Clients = ()
    sender_seconds: Annotated[
        Seconds, about("S", "how long the mail server may stay silent while it waits for a sender")
    ] = 7200


class WebSettings(Section, frozen=True):
    listen: _Address = "127.0.0.1:10028"
    url: Annotated[
        Annotated[str, matching(_URL, "an address such as https://mail.example.org/filter")] | None,
        about("URL", "the address in the browser, if it has a host name or a proxy is in front"),
    ] = None
    trusted_proxy: Annotated[
        str | None, about("IP", "believe X-Forwarded-For from this reverse proxy")
    ] = None
    idle_seconds: Annotated[Seconds, about("S", "how long an unused login lasts")] = 3600
    max_upload_bytes: Annotated[Count, about("N", "the largest message to check")] = 25 << 20
