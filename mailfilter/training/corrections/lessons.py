"""What an overlay needs of each corrected message, and a cache of that beside the overlay.

Forgetting one correction replays all the others, and scoring them is nearly all of that work.
The cache can be lost or damaged at any time: it is then worked out again.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.checks import MODELS
from mailfilter.checks.case import Case
from mailfilter.config.settings import Config
from mailfilter.errors import DataError
from mailfilter.ledger.extract import Extract
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.scoring.corrections.forgery import borrowed
from mailfilter.scoring.corrections.overlay import (
    CONTENT_GROUPS,
    content_keys,
    rarities,
    sender_key,
)
from mailfilter.scoring.models import Models
from mailfilter.scoring.text.tuning import SPAM_LEAD
from mailfilter.state import files
from mailfilter.state.folder import Stored, read_stored
from mailfilter.training.examples import usable
from mailfilter.verdict import SPAM_SCORE

_DEFAULTS = Config()
_WORTH_CACHING = 200  # lessons
_RARE = np.dtype([("bucket", "<i4"), ("value", "<f4"), ("direction", "<f4")])


class Lesson(msgspec.Struct, frozen=True, gc=False, array_like=True):
    lead: float  # the score before any correction, less the threshold
    rising_from: float  # the same without the text model's floor, under which spam points go
    sender: int
    has_address: bool
    rare: bytes

    def arrays(self) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]:
        """The rare features' keys and values, and the step that adds one point to their sum."""
        rare = np.frombuffer(self.rare, _RARE, len(self.rare) // _RARE.itemsize)
        return rare["bucket"].astype(np.intp), rare["value"], rare["direction"]


class _Cache(Stored, frozen=True):
    base: float  # `trained_at` of the text model
    lessons: dict[int, tuple[bytes, Lesson]]  # by revision, each with its message's identity


def replayed(extract: Extract, models: Models) -> Case:
    """A learned message under these models and its findings at arrival, before any correction."""
    case = Case(b"", extract.message, extract.envelope, _DEFAULTS, lambda: models)
    for check in MODELS:
        case.apply(check)
    case.findings += extract.findings
    return case


def lesson_from(extract: Extract, models: Models) -> Lesson:
    case, model = replayed(extract, models), models.text
    features, forged = case.features(model.manifest.features), borrowed(extract.findings)
    content = features.only(CONTENT_GROUPS)
    rarity = rarities(model.counts, content.buckets)
    is_rare = rarity > 0
    rare = np.zeros(int(is_rare.sum()), _RARE)
    rare["bucket"] = content_keys(content.buckets[is_rare], forged)
    rare["value"] = content.values[is_rare]
    direction = rare["value"] * rarity[is_rare]
    rare["direction"] = direction / (direction @ rare["value"])
    lead = rising_from = case.score - SPAM_SCORE
    if lead < SPAM_LEAD:
        text_lead = model.lead(features)
        rising_from += text_lead - model.manifest.levelled(text_lead)
    sender = sender_key(features, forged)
    return Lesson(lead, rising_from, sender, bool(features.sender), rare.tobytes())


def lessons_of(
    ledger: Ledger, models: Models, owner: str, rows: list[Row], applied: int
) -> Iterator[tuple[Row, Lesson]]:
    """Those of all the owner's `rows` but the first `applied`."""
    path = Path(f"{models.state.overlay_file(models.selection, owner)}.lessons")
    base, known = models.text.manifest.trained_at, {}
    # A few more are added without touching the cache, which catches up now and then.
    uses_cache = not applied or len(rows) // _WORTH_CACHING > applied // _WORTH_CACHING
    if uses_cache:
        with contextlib.suppress(FileNotFoundError, DataError):
            cache = read_stored(path, _Cache, msgspec.msgpack.decode)
            known = cache.lessons if cache.base == base else {}
    kept = {
        row.revision: found
        for row in rows
        if (found := known.get(row.revision)) and found[0] == row.identity
    }
    missing = [row for row in (rows if uses_cache else rows[applied:]) if row.revision not in kept]
    for row, lesson in usable(ledger.extracts(missing), lambda one: lesson_from(one, models)):
        kept[row.revision] = row.identity, lesson
    if len(rows) < _WORTH_CACHING:
        path.unlink(missing_ok=True)
    elif uses_cache and kept.keys() != known.keys():
        files.make_folder(models.state.corrections)
        files.make_folder(path.parent)
        files.write(path, msgspec.msgpack.encode(_Cache(base, kept)))
    return ((row, kept[row.revision][1]) for row in rows[applied:] if row.revision in kept)
