"""Reads the verdict that an earlier filter left in a message's X-Spam fields.

The fields are taken on trust: they only ever go into a comparison, never into a model.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mailfilter.featurize.mime.fields import header_start, read_header
from mailfilter.featurize.mime.structure import MAX_HEADER_BYTES
from mailfilter.featurize.sender.other_filter import other_verdict
from mailfilter.models.base import Bools

# "ours" means that mailfilter tagged it, which removes any earlier verdict.
Mark = Literal["spam", "ham", "ours", "none"]


def mark_of(raw: bytes) -> Mark:
    """From the outermost header, where a report_safe wrapper has it. The topmost field counts."""
    start = header_start(raw)
    fields, _ = read_header(raw, start, min(len(raw), start + MAX_HEADER_BYTES))
    checker = next((value for name, value in fields if name == "x-spam-checker-version"), "")
    if checker.lower().startswith("mailfilter"):
        return "ours"
    return other_verdict(fields) or "none"


def judged_by_it(marks: Sequence[Mark], labels: Bools) -> tuple[Bools, bool]:
    """Which messages the earlier filter saw, and whether it seems to mark nothing but spam.

    Such a filter, as rspamd is by default, shows by having marked most of the spam and never
    having said no. It is then taken to have passed the unmarked mail.
    """
    found = np.array(marks)
    flagged, passed, not_ours = found == "spam", found == "ham", found != "ours"
    marks_only_spam = not passed.any() and 2 * (flagged & labels).sum() > (not_ours & labels).sum()
    return (not_ours if marks_only_spam else flagged | passed), bool(marks_only_spam)
