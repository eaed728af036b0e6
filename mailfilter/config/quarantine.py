"""Settings of the quarantine, which `actions.quarantine_score` switches on."""

import re
from typing import Annotated

from msgspec import Meta

from mailfilter.config.section import Section

_RELAY = r"[sl]mtp(://([\w.-]+|\[[0-9A-Fa-f:]+\])(:(?P<port>[0-9]{1,5}))?/?|\+unix:/.+)"
_FORMS = "smtp://HOST:PORT, lmtp://HOST:PORT, smtp+unix:/PATH or lmtp+unix:/PATH"
_Days = Annotated[float, Meta(gt=0, le=3650)]


class QuarantineSettings(Section, frozen=True):
    relay: str | None = None
    days: _Days = 30
    max_megabytes: Annotated[float, Meta(gt=0)] = 2000
    link_days: _Days = 14
    digest_from: Annotated[str, Meta(pattern=r"(?a)^[\w.+-]+@[\w.-]+\Z")] | None = None

    def __post_init__(self) -> None:
        found = re.fullmatch(_RELAY, self.relay or "")
        if self.relay is not None and not (found and 0 < int(found["port"] or 25) < 1 << 16):
            raise ValueError(f"`relay` must be {_FORMS}")
