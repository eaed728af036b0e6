"""Fits the text model's tables: two support vector machines and Naive Bayes, a third each.

One machine also fits the public sample, and so keeps catching scams. The other machine and Naive
Bayes see the site's mail alone, and so are not misled where wanted mail here is unlike the public
kind. They come in as the site's smaller class grows, and are shifted to give strangers' wanted
mail 0: else whatever is new to a site would count as its larger class.
"""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.tokens.hashing import BUCKETS, Features
from mailfilter.models.base import Bools, Floats
from mailfilter.models.linear import Machine, Weights, dot, fit_svm, row_counts, untrained
from mailfilter.scoring.text.tuning import (
    COST,
    MACHINES_SHARE,
    MIN_OWN_MESSAGES,
    OWN_FULL_FROM,
    POINTS_PER_MARGIN,
    STARTER_SUPPORT,
    SURE_MARGIN,
    TRAINED_SUPPORT,
)
from mailfilter.scoring.text.weighing import Weighing
from mailfilter.training.text.bayes import PORTABLE, bayes_of, telling_ratios
from mailfilter.training.text.sample import Sample


class Mail(msgspec.Struct, frozen=True):
    """Labelled messages in order of arrival."""

    features: list[Features]
    labels: Bools
    identities: NDArray[np.uint64]
    shares: Floats  # of a full message's weight
    is_site: Bools  # the rest, users' mail and forgeries, is fitted but measures nothing
    confirmed: Bools  # explicit corrections, whose labels are never doubted
    automatic: Bools

    @classmethod
    def imported(
        cls, features: list[Features], labels: Bools, identities: NDArray[np.uint64]
    ) -> "Mail":
        none = np.zeros_like(labels)
        return cls(features, labels, identities, np.ones(len(labels)), ~none, none, none)

    def take(self, chosen: Bools) -> "Mail":
        features = [self.features[index] for index in np.flatnonzero(chosen)]
        return Mail(features, *(column[chosen] for column in msgspec.structs.astuple(self)[1:]))

    @property
    def smaller_class(self) -> float:
        return float(min(self.shares[self.labels].sum(), self.shares[~self.labels].sum()))


class Fit(NamedTuple):
    weighing: Weighing
    joint: Machine | None = None  # the one with the public sample, where it has others beside it

    def backstop(self, threshold: float) -> Weighing | None:
        """That machine alone, shifted to reach `threshold` margins when it is sure."""
        if self.joint is None:
            return None
        points = POINTS_PER_MARGIN * MACHINES_SHARE
        bias = points * (self.joint.bias - SURE_MARGIN) + POINTS_PER_MARGIN * threshold
        return Weighing(np.float32(points) * self.joint.weights, bias)

    def sure_of(self, rows: list[Features]) -> int:
        """How many that machine takes for sure spam."""
        joint = self.joint
        return (
            sum(dot(joint.weights, row) + joint.bias >= SURE_MARGIN for row in rows) if joint else 0
        )


class Fitter:
    """Fits all the mail once. Each fit without a part of it then starts from that."""

    def __init__(self, mail: Mail, sample: Sample):
        """Public rows go if the mail holds the same message under the other label."""
        self._mail, self._sample = mail, sample
        if mail.smaller_class < MIN_OWN_MESSAGES:
            self._rows = [row.only(PORTABLE) for row in mail.features]
        else:
            self._rows = [_particular(row, sample.commonplace) for row in mail.features]
        site = mail.take(mail.is_site)
        self.maturity = 0.0  # how far the site's own parts count
        if site.smaller_class >= MIN_OWN_MESSAGES:
            self.maturity = min(int(np.bincount(site.labels).min()) / OWN_FULL_FROM, 1)
        self._all_rows = self._rows + sample.features
        self._targets = np.concatenate([np.where(mail.labels, 1.0, -1.0), sample.targets])
        self._offsets = np.concatenate([np.zeros(len(mail.labels)), sample.offsets])
        as_ham, as_spam = (
            np.isin(sample.identities, site.identities[side], kind="sort")  # numpy 2.0 overflows
            for side in (~site.labels, site.labels)
        )
        self._public_costs = sample.costs * ~np.where(sample.targets > 0, as_ham, as_spam)
        self._class_counts = self._counted(np.ones_like(mail.labels))
        start = sample.machine
        duals = np.concatenate([np.zeros(len(mail.labels)), start.duals])
        self._machine = self._solved(mail.shares, start._replace(duals=duals))
        self._own = self._solved_alone(mail.shares, untrained(len(mail.labels), BUCKETS))

    def whole(self) -> Fit:
        return self._mixed(self._machine, self._own, self._class_counts, self._mail.is_site)

    def without(self, fold: Bools) -> Fit:
        if not fold.any():
            return self.whole()
        machine = self._solved(self._mail.shares * ~fold, self._machine)
        own = self._solved_alone(self._mail.shares * ~fold, self._own)
        counts = self._class_counts - self._counted(fold)
        return self._mixed(machine, own, counts, self._mail.is_site & ~fold)

    def counts(self) -> NDArray[np.uint8]:
        """How many messages held each bucket, public ones included."""
        others = row_counts(self._rows, ~self._mail.is_site, BUCKETS)
        total = self._class_counts.sum(axis=0) + others + self._sample.starter.counts
        counts: NDArray[np.uint8] = np.minimum(total, 255).astype(np.uint8)
        return counts

    def _solved(self, shares: Floats, start: Machine) -> Machine:
        costs = np.concatenate([COST * shares, self._public_costs])
        return fit_svm(self._all_rows, self._targets, costs, start, self._offsets)

    def _solved_alone(self, shares: Floats, start: Machine) -> Machine:
        if not self.maturity:
            return start
        return fit_svm(self._rows, self._targets[: len(shares)], COST * shares, start)

    def _counted(self, chosen: Bools) -> Weights:
        chosen, labels = chosen & self._mail.is_site, self._mail.labels
        return np.array([row_counts(self._rows, chosen & c, BUCKETS) for c in (~labels, labels)])

    def _mixed(self, joint: Machine, own: Machine, counts: Weights, counted: Bools) -> Fit:
        bayes, points = self._sample.bayes, POINTS_PER_MARGIN * MACHINES_SHARE
        ham, spam = (
            int((counted & side).sum()) for side in (~self._mail.labels, self._mail.labels)
        )
        maturity = self.maturity if ham and spam else 0.0
        weights = np.float32(points * (1 - maturity / 2)) * joint.weights
        bias = points * (1 - maturity / 2) * joint.bias
        if maturity:
            ratios = telling_ratios(counts[1] / spam, counts[0] / ham, counts[0] + counts[1])
            own_weights = np.float32(points / 2) * own.weights
            alone = Weighing(own_weights, 0.0, bayes_of(ratios, maturity))
            bias -= maturity * POINTS_PER_MARGIN * np.median(alone.margins(self._sample.strangers))
            weights += np.float32(maturity) * own_weights
            mixed = np.float32(maturity) * ratios + np.float32(1 - maturity) * bayes.ratios
            bayes = bayes_of(np.rint(mixed).astype(np.int8), maturity)
        support = STARTER_SUPPORT + maturity * (TRAINED_SUPPORT - STARTER_SUPPORT)
        weighing = Weighing(weights, float(bias), bayes, POINTS_PER_MARGIN * support)
        return Fit(weighing, joint if maturity else None)


def _particular(row: Features, commonplace: Bools) -> Features:
    """Without what all headers share. The public rows have no headers to hold that in place, so
    it would come to mean the site's larger class, and outweigh all that is known of scams."""
    return row.keeping(PORTABLE.repeat(row.sizes) | ~commonplace.take(row.buckets))
