"""How the filter learns."""

from typing import Annotated

import msgspec

from mailfilter.config.section import Section


class LearningSettings(Section, frozen=True):
    false_positive_percent: Annotated[float, msgspec.Meta(gt=0, le=50)] = 0.1
    max_messages: Annotated[int, msgspec.Meta(ge=1)] = 100_000
    automatic: bool = False
    automatic_per_day: Annotated[int, msgspec.Meta(ge=1)] = 10_000
    spam_traps: tuple[Annotated[str, msgspec.Meta(pattern=r"^[^@\s]+@[^@\s]+\Z")], ...] = ()
