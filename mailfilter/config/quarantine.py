"""Settings of the quarantine, which `actions.quarantine_score` switches on."""

from typing import Annotated

from msgspec import Meta

from mailfilter.config.section import Section
from mailfilter.config.servers import RelayAddress

_FORMS = "smtp://HOST:PORT, lmtp://HOST:PORT, smtp+unix:/PATH or lmtp+unix:/PATH"
_Days = Annotated[float, Meta(gt=0, le=3650)]


class QuarantineSettings(Section, frozen=True):
    relay: str | None = None
    days: _Days = 30
    max_megabytes: Annotated[float, Meta(gt=0)] = 2000
    link_days: _Days = 14
    digest_from: Annotated[str, Meta(pattern=r"(?a)^[\w.+-]+@[\w.-]+\Z")] | None = None

    def __post_init__(self) -> None:
        relay = RelayAddress.parse(self.relay)
        if self.relay is not None and not (relay and (relay.port or relay.host.startswith("/"))):
            raise ValueError(f"`relay` must be {_FORMS}")
