"""Fits a site's text model: the smallest change to the starter that gets the site's mail right,
and moves no public mail towards the wrong side. Nothing here writes to the disk.

Each message is also scored by a fit that left out its period. Those margins show misfiled mail,
and give the threshold, the probabilities and the error rates.
"""

import collections
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from mailfilter.checks.combinations import is_borrowed, is_imitation
from mailfilter.featurize.tokens.groups import GROUPS, WORDING_GROUPS
from mailfilter.featurize.tokens.hashing import BUCKETS, FEATURE_VERSION, Features, group_mask
from mailfilter.ledger.extract import Extract
from mailfilter.models.base import Bools, Floats
from mailfilter.models.linear import Row, Rows, fit_svm, untrained
from mailfilter.models.metrics import clopper_pearson
from mailfilter.scoring import tuning
from mailfilter.scoring.corrections import Sender, relayed_for
from mailfilter.scoring.text.model import TextManifest, TextModel, Validation, starter, values_of
from mailfilter.training.text.calibration import Curve, calibrate
from mailfilter.training.text.public import FOLDS, FORM, WORDS, public_mail
from mailfilter.training.text.threshold import choose_threshold

_PERIODS = 3 * FOLDS
_MAX_FEATURES = 1_000  # of a message, which bounds the memory
_WORDING = np.arange(len(GROUPS)) < WORDING_GROUPS
_WITHOUT_SENDER = _WORDING & ~group_mask("headline")


class Example(NamedTuple):
    row: Row  # the features whose weights it may change
    margin: float  # the starter's
    is_spam: bool
    kind: str  # the ledger row's
    sender: int


class TrainedText(msgspec.Struct, frozen=True):
    """The arrays run parallel to the examples."""

    model: TextModel
    senders: list[int]
    starter_margins: Floats
    margins: Floats  # from fits that had left the message out
    set_aside: Bools
    known_spam_kept: float  # the share of the real public spam that the starter catches


def learns_headers(labels: Bools) -> bool:
    """With a class nearly missing, the site's own servers would come to mean the other."""
    return bool(np.bincount(labels, minlength=2).min() >= tuning.MIN_OF_EACH_CLASS)


def example_of(
    extract: Extract, features: Features, is_spam: bool, kind: str, *, with_headers: bool
) -> Example:
    """Spam teaches nothing about a sender, or wording, that it may have taken from wanted mail."""
    message, findings, model = extract.message, extract.findings, starter()
    groups = ~FORM if with_headers else _WORDING
    if is_spam and is_borrowed(findings):
        groups = _WITHOUT_SENDER
    # Imported mail brings a form's genuine enquiries along. A correction comes alone.
    is_relayed = kind == "correction" and relayed_for(message) is not None
    if is_spam and (is_imitation(findings) or is_relayed):
        groups = group_mask()
    buckets, values = features.buckets, values_of(features, model.rarities)
    is_free = WORDS.repeat(features.sizes) | ~public_mail().is_common.take(buckets)
    kept = np.flatnonzero(is_free & groups.repeat(features.sizes))
    if len(kept) > _MAX_FEATURES:  # the lowest buckets, so that like messages keep like features
        kept = kept[buckets[kept].argpartition(_MAX_FEATURES)[:_MAX_FEATURES]]
    row = Row(buckets[kept], values[kept].astype(np.float16))
    margin = model.margin(features, values)
    return Example(row, margin, is_spam, kind, Sender.of(message, False).author)


def fit_text(examples: Iterable[Example], budget: float) -> TrainedText:
    """The examples come in order of arrival."""
    public, base = public_mail(), starter()
    rows, first, labels, kinds, senders = _gathered(examples)
    count, about, is_passed = len(labels), public.about, kinds == "passed"
    is_above = np.append(labels, about["is_spam"])
    targets = np.append(_targets(first, labels, is_passed, budget), np.zeros(len(about)))
    folds = np.append(_periods(labels) % FOLDS, about["fold"])
    # Each kind of label has its own total, so that a large import does not weaken corrections.
    _, kind, sizes = np.unique(kinds[labels], return_inverse=True, return_counts=True)
    most = np.where(is_passed, tuning.PASSED_COST, tuning.COST)
    most[labels] = 1 / (1 + sizes[kind] / tuning.SITE_SPAM_WEIGHT)

    def costs(left_out: Bools) -> Floats:
        all_costs = np.append(most * ~left_out, np.full(len(about), tuning.COST))
        return np.where(np.diff(rows.starts) > 0, all_costs, 0.0)

    # Misfiled copies of one spam would vouch for each other, so no fold learns from suspects.
    is_doubtable = np.isin(kinds, ("import", "automatic"))
    suspects = _contradicted(first, labels, is_doubtable & ~_is_regular(senders, labels))
    machine, shifts = untrained(len(folds), BUCKETS), np.zeros(len(folds))
    for fold in range(FOLDS):
        machine = fit_svm(rows, is_above, targets, costs(suspects) * (folds != fold), machine)
        shifts[folds == fold] = rows.times(machine.weights)[folds == fold]
    margins = first + shifts[:count]
    set_aside = _contradicted(margins, labels, is_doubtable)
    machine = fit_svm(rows, is_above, targets, costs(set_aside), machine)

    # Only imports are a fair sample: the other labels were picked by their score.
    fair, probes = kinds == "import", about["is_probe"]
    own = margins[is_doubtable & ~labels & ~set_aside]
    threshold = choose_threshold(about[probes], shifts[count:][probes], own, budget)
    usual = Curve(base.manifest.slope, base.manifest.even)
    manifest = TextManifest(
        FEATURE_VERSION,
        time.time(),
        ham=int((~labels & ~is_passed).sum()),
        spam=int(labels.sum()),
        bias=base.manifest.bias,
        threshold=threshold,
        **calibrate(margins[fair], labels[fair], usual=usual)._asdict(),
        has_vote=len(set(labels[fair | (kinds == "correction")])) < 2,
        automatic=int((kinds == "automatic").sum()),
        set_aside=int(set_aside.sum()),
        validation=_validation(labels[fair], margins[fair] >= threshold, budget),
    )
    weights = (base.weights + machine.weights).astype(np.float16)
    model = TextModel(manifest, weights, base.rarities)
    known = about["is_spam"] & (about["identity"] > 0)  # real spam: the invented would hide a loss
    known &= about["margin"] >= base.manifest.threshold
    kept = (about["margin"] + shifts[count:])[known] >= min(threshold, base.manifest.threshold)
    return TrainedText(model, senders, first, margins, set_aside, float(kept.mean()))


def _gathered(examples: Iterable[Example]) -> tuple[Rows, Floats, Bools, np.ndarray, list[int]]:
    """The site's rows and then the public ones, and the examples' other fields as columns."""
    public, facts = public_mail(), []

    def own_rows() -> Iterator[Row]:
        for example in examples:
            facts.append(example[1:])
            yield example.row

    rows = Rows.of(itertools.chain(own_rows(), map(public.rows.row, range(len(public.about)))))
    margins, labels, kinds, senders = zip(*facts, strict=True) if facts else ((), (), (), ())
    return rows, np.array(margins), np.array(labels, bool), np.array(kinds, str), list(senders)


def _targets(margins: Floats, labels: Bools, is_passed: Bools, budget: float) -> Floats:
    """How far each of the site's messages is to move, from the starter's margin.

    Whatever wanted mail the site has not seen may go along with its spam. So spam goes the whole
    way only once 1 / `budget` other messages, wanted or merely passed, are there to hold it back.

    Mail that merely passed may be missed spam. It is lightly held where the starter put it, so it
    teaches nothing, but keeps the site's servers and words from coming to mean spam.
    """
    reach = (2 + min(budget * (~labels).sum(), 1)) / 3
    return np.where(is_passed, 0, np.where(labels, reach, -1) - margins)


def _periods(labels: Bools) -> np.ndarray:
    periods = np.zeros(len(labels), int)
    for members in (labels, ~labels):
        periods[members] = np.arange(members.sum()) * min(_PERIODS / max(members.sum(), 1), 1)
    return periods


def _is_regular(senders: list[int], labels: Bools) -> Bools:
    """Misfiled spam comes from strangers. A newsletter that only looks like spam comes again."""
    filed = list(zip(senders, labels.tolist(), strict=True))
    counts = collections.Counter(filed)
    return np.array([key[0] and counts[key] >= tuning.REGULAR_FROM for key in filed], bool)


def _contradicted(margins: Floats, labels: Bools, eligible: Bools) -> Bools:
    """For each label that is surely wrong, the few next most doubtful of its class go too."""
    doubts, found = np.where(labels, -margins, margins) * eligible, np.zeros_like(labels)
    for members in (labels, ~labels):
        count = tuning.MISFILED_PER_SURE * (doubts[members] > tuning.SURE_MARGIN).sum()
        found[np.argsort(-doubts * members, kind="stable")[:count]] = True
    return found & (doubts > 0)


def _validation(labels: Bools, flagged: Bools, budget: float) -> Validation:
    """Mail that was set aside counts too, or the budget would hold by definition."""
    ham, false_positives = int((~labels).sum()), int((flagged & ~labels).sum())
    verified = ham > 0 and clopper_pearson(false_positives, ham)[1] <= budget
    missed = int((~flagged & labels).sum())
    return Validation(budget, ham, len(labels) - ham, false_positives, missed, bool(verified))
