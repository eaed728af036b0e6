"""From labelled features to a text model with a threshold and an honest account of it.

Each class is cut into twenty periods, dealt into four folds, and each fold is scored by a fit on
the others. Those margins give the probabilities and the threshold. The predicted rates come from
a harder test: the latest quarter, scored by a fit on earlier mail alone.
Nothing here touches the disk, apart from reading the shipped sample.
"""

import time
from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.tokens.hashing import FEATURE_VERSION, Features
from mailfilter.models.base import Bools, Floats
from mailfilter.scoring.text.model import TextManifest, TextModel, Validation
from mailfilter.scoring.text.tuning import (
    FLOOR_DEPTH,
    MIN_TO_DOUBT,
    MISFILED_MARGIN,
    OLDEST_WEIGHT,
    POINTS_PER_MARGIN,
    STARTER_THRESHOLD,
    TRAINED_THRESHOLD,
    VOTE_WEIGHT,
)
from mailfilter.training.text.calibration import Calibration, calibrate
from mailfilter.training.text.fit import Fit, Fitter, Mail
from mailfilter.training.text.sample import Sample, public_sample
from mailfilter.training.text.threshold import Evidence, choose_threshold, is_verified

HELD_OUT_SHARE = 0.25
_PERIODS, _FOLDS = 20, 4


class TrainedText(msgspec.Struct, frozen=True):
    """The arrays run parallel to the training mail."""

    model: TextModel
    margins: Floats  # from fits that did not see the message
    held_out: Bools  # the latest mail, on which the rates are predicted
    held_out_margins: Floats  # for those alone
    misfiled: Bools


def train_text(
    mail: Mail,
    budget: float,
    *,
    sample: Sample | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> TrainedText:
    progress("fitting")
    sample = sample or public_sample()
    fitter = Fitter(mail, sample)
    progress("setting the threshold")
    ages = _ages(mail.labels, mail.is_site)
    folds, margins = np.ceil(ages * _PERIODS) % _FOLDS, np.zeros(len(ages))
    misjudged = 0  # ham that a backstop would flag
    for number in range(_FOLDS):
        fold = mail.is_site & (folds == number)
        fit = fitter.without(fold)
        margins[fold] = fit.weighing.margins(mail.take(fold).features)
        suspect = fold & ~mail.labels & (margins >= 0)
        misjudged += fit.sure_of(mail.take(suspect).features)
    calibration, evidence = _calibrated(mail, margins, ages)
    usual = STARTER_THRESHOLD + fitter.maturity * (TRAINED_THRESHOLD - STARTER_THRESHOLD)
    threshold = choose_threshold(evidence, usual, budget)

    latest = latest_of_each_class(mail.labels, mail.is_site)
    held_out = latest & ~mail.automatic  # the filter's own labels would only confirm its verdicts
    counts, site = fitter.counts(), mail.take(mail.is_site)

    def model_from(fit: Fit) -> TextModel:
        if misjudged > budget * evidence.all_ham:
            fit = Fit(fit.weighing)
        return model_of(fit, calibration, threshold, site.labels, counts)

    later = _margins(model_from(fitter.without(latest)), mail.take(held_out).features)
    misfiled = np.where(mail.labels, -margins, margins) > MISFILED_MARGIN
    misfiled &= mail.is_site & ~mail.confirmed & ~mail.automatic
    misfiled &= mail.smaller_class >= MIN_TO_DOUBT
    model = model_from(fitter.whole())
    manifest = msgspec.structs.replace(
        model.manifest,
        validation=_validation(mail.labels[held_out], later >= threshold, budget),
        # A higher threshold is judged on the site's own spam, which chose it.
        known_spam_caught=sample.spam_caught(model.weighing, min(threshold, usual)),
    )
    if mail.take(~mail.automatic).smaller_class:  # the classic classifiers are no longer Spambase's
        manifest = msgspec.structs.replace(manifest, vote_weight=0.0)
    model = msgspec.structs.replace(model, manifest=manifest)
    return TrainedText(model, margins, held_out, later, misfiled)


def model_of(
    fit: Fit, calibration: Calibration, threshold: float, labels: Bools, counts: NDArray[np.uint8]
) -> TextModel:
    weighing, backstop = fit.weighing, fit.backstop(threshold)
    manifest = TextManifest(
        FEATURE_VERSION,
        time.time(),
        ham=int((~labels).sum()),
        spam=int(labels.sum()),
        bias=weighing.bias,
        threshold=POINTS_PER_MARGIN * threshold,
        vote_weight=VOTE_WEIGHT,
        slope=calibration.slope / POINTS_PER_MARGIN,
        even=POINTS_PER_MARGIN * calibration.even,
        depth=FLOOR_DEPTH,
        bayes_reaches=weighing.bayes.reaches if weighing.bayes else (),
        passage_support=weighing.support,
        backstop_bias=backstop.bias if backstop else None,
    )
    return TextModel(manifest, weighing, counts, backstop)


def _margins(model: TextModel, rows: list[Features]) -> Floats:
    leads = np.array([model.lead(row) for row in rows], np.float64)
    return (leads + model.manifest.threshold) / POINTS_PER_MARGIN


def latest_of_each_class(labels: Bools, eligible: Bools, share: float = HELD_OUT_SHARE) -> Bools:
    """A mask of the last `share` of the eligible ham, and of the eligible spam."""
    return eligible & (_ages(labels, eligible) <= share + 1e-9)


def _ages(labels: Bools, eligible: Bools) -> Floats:
    """From just over 0 for the newest of each class to 1 for its oldest; 0 if not eligible."""
    ages = np.zeros(len(labels))
    for members in (eligible & labels, eligible & ~labels):
        count = int(members.sum())
        ages[members] = np.arange(count, 0, -1) / max(count, 1)
    return ages


def _calibrated(mail: Mail, margins: Floats, ages: Floats) -> tuple[Calibration, Evidence]:
    site, margins = mail.take(mail.is_site), margins[mail.is_site]
    recency = 2 * (1 - (1 - OLDEST_WEIGHT) * ages[mail.is_site]) / (1 + OLDEST_WEIGHT)  # mean 1
    weights, imported = recency * site.shares, ~site.confirmed & ~site.automatic
    # Only imports are a fair sample: the other labels were picked by their score.
    calibration = calibrate(margins[imported], site.labels[imported], weights[imported])
    weights *= calibration.really_ham(margins)
    fair, corrected = imported & ~site.labels, site.confirmed & ~site.labels
    spam = margins[site.labels]
    all_ham = len(margins) - len(spam)
    return calibration, Evidence(margins[fair], weights[fair], margins[corrected], spam, all_ham)


def _validation(labels: Bools, flagged: Bools, budget: float) -> Validation:
    ham, false_positives = int((~labels).sum()), int((flagged & ~labels).sum())
    missed, verified = int((~flagged & labels).sum()), is_verified(false_positives, ham, budget)
    return Validation(budget, ham, len(labels) - ham, false_positives, missed, verified)
