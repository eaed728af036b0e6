"""The verdict that another spam filter left in a message's header.

A sender can write these fields too, so they never count towards a score.
"""

import re
from collections.abc import Sequence
from typing import Literal

from mailfilter.featurize.lazy import lazy_pattern

VERDICT_FIELDS = ("x-spam", "x-spam-flag", "x-spam-status")

_ANSWER = lazy_pattern(r"\s*+(?:default: )?(?:(yes|true)|no|false)\b", re.IGNORECASE)


def other_verdict(fields: Sequence[tuple[str, str]]) -> Literal["ham", "spam"] | None:
    """The topmost field counts, since the last filter wrote it."""
    # rspamd's own summary says True only of mail that it rejects, so any other field outranks it.
    for names in (VERDICT_FIELDS, ("x-spamd-result",)):
        for name, value in fields:
            if name in names and (answer := _ANSWER.match(value)):
                return "spam" if answer[1] else "ham"
    return None
