"""Limits on the mail that the site sends, and the keys that sign it."""

import re
from typing import Annotated

import msgspec

from mailfilter.config.section import Section
from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.verdict import SPAM_SCORE

LATEST_MESSAGES = 20  # of one sender, among which spam is counted
_Limit = Annotated[int, msgspec.Meta(ge=0)]
_DNS_NAME = r"[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*"


class OutgoingSettings(Section, frozen=True):
    """0 switches a limit, or holding, off. `exceptions` gives names their own limit."""

    recipients_per_hour: _Limit = 0
    exceptions: dict[str, _Limit] = msgspec.field(default_factory=dict)
    spam_to_hold: Annotated[int, msgspec.Meta(ge=0, le=LATEST_MESSAGES)] = 5
    hold_score: Annotated[float, msgspec.Meta(ge=SPAM_SCORE)] = SPAM_SCORE + 1
    never_hold: tuple[str, ...] = ()
    alert_command: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.spam_to_hold == 1:
            raise ValueError("`spam_to_hold` must be 0, or 2 or more: one verdict can be wrong")


class SigningSettings(Section, frozen=True):
    domain: str
    selector: str
    key_file: str

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "domain", ascii_domain(self.domain))
        for key, name in (("domain", self.domain), ("selector", self.selector)):
            if not re.fullmatch(_DNS_NAME, name):
                raise ValueError(f"`{key}`: {name!r} cannot be part of a name in DNS")

    @property
    def record_name(self) -> str:
        return f"{self.selector}._domainkey.{self.domain}"
