"""What is done with a verdict, and the quarantine that `quarantine_score` switches on."""

from typing import Annotated

from msgspec import Meta

from mailfilter.config.section import Section, matching
from mailfilter.config.servers import RelayAddress
from mailfilter.verdict import SPAM_SCORE

USUAL_PREFIX = "X-Spam"
_MAX_TAG_BYTES = 44  # with a space, what one encoded word holds (RFC 2047 2)
_FORMS = "smtp://HOST:PORT, lmtp://HOST:PORT, smtp+unix:/PATH or lmtp+unix:/PATH"
_Days = Annotated[float, Meta(gt=0, le=3650)]


class ActionSettings(Section, frozen=True):
    reject_score: Annotated[float, Meta(ge=SPAM_SCORE)] | None = None
    quarantine_score: Annotated[float, Meta(ge=SPAM_SCORE)] | None = None
    tag_outgoing: bool = False
    subject_tag: str | None = None
    header_prefix: str = USUAL_PREFIX

    def __post_init__(self) -> None:
        tag = self.subject_tag
        if tag and not (tag.isprintable() and 0 < len(tag.strip().encode()) <= _MAX_TAG_BYTES):
            raise ValueError(
                f'`subject_tag` must be one line of up to {_MAX_TAG_BYTES} bytes, such as "[SPAM]"'
            )
        # Incoming fields under this name are removed, so it must not be one such as "Content".
        first, *rest = words = self.header_prefix.split("-")
        is_plain = all(word.isascii() and word.isalnum() for word in words)
        if not (first in ("X", "x") and rest and is_plain and len(self.header_prefix) <= 40):
            raise ValueError('`header_prefix` must be a field name such as "X-Mailfilter"')

    @property
    def runs_beside_another(self) -> bool:
        return self.header_prefix.lower() != USUAL_PREFIX.lower()


class QuarantineSettings(Section, frozen=True):
    relay: str | None = None
    days: _Days = 30
    max_megabytes: Annotated[float, Meta(gt=0)] = 2000
    link_days: _Days = 14
    digest_from: Annotated[str, matching(r"(?a:[\w.+-]+@[\w.-]+)", "an address")] | None = None

    def __post_init__(self) -> None:
        relay = RelayAddress.parse(self.relay)
        if self.relay is not None and not (relay and (relay.port or relay.host.startswith("/"))):
            raise ValueError(f"`relay` must be {_FORMS}")
