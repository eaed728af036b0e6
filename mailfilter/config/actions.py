"""What is done with a verdict."""

from typing import Annotated

from msgspec import Meta

from mailfilter.config.section import Section
from mailfilter.verdict import SPAM_SCORE

USUAL_PREFIX = "X-Spam"
_MAX_TAG_BYTES = 44  # with a space, what one encoded word holds (RFC 2047 2)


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
