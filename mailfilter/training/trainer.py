"""Rebuilds every model from the ledger, and decides whether the result may be switched on."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from mailfilter.errors import DataError
from mailfilter.featurize.tokens.hashing import Features
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.mailboxes.parallel import map_batches
from mailfilter.scoring.classics.ensemble import Classics
from mailfilter.scoring.text.model import TextManifest
from mailfilter.scoring.text.tuning import (
    AUTOMATIC_SHARE,
    COST,
    FORGERY_SHARE,
    MIN_OWN_MESSAGES,
    USER_INFLUENCE,
)
from mailfilter.state.folder import SITE, Active, ClassicsManifest, Selection
from mailfilter.training import safeguards
from mailfilter.training.classics.fit import HeldOut, drawn_for_classics, fit_on_table, fit_on_texts
from mailfilter.training.classics.table import Table
from mailfilter.training.examples import learned_features, usable
from mailfilter.training.store import Store
from mailfilter.training.text.fit import Mail
from mailfilter.training.text.sample import short_identities
from mailfilter.training.text.training import latest_of_each_class, train_text

MAX_USER_MESSAGES, MAX_POOLED_MESSAGES = 200, 50_000  # in the site's model: each user's, and all

Progress = Callable[[str], object]


class Outcome(msgspec.Struct, frozen=True):
    """With a regression and no `force`, nothing was switched on."""

    classics: list[HeldOut]
    text: TextManifest | None = None
    misfiled: list[Row] = []
    regression: str | None = None
    is_rolled_back: bool = False  # then nothing was trained


def train_on_table(
    store: Store, table: Table, source: str, progress: Progress, *, keep_text: bool
) -> Outcome:
    classics, comparison = fit_on_table(table, progress)
    current = store.active().current
    name = _save_classics(store, classics, source)
    store.activate(Active(Selection(name, current.text if keep_text else None), current))
    return Outcome(comparison)


def train_on_ledger(
    store: Store, budget: float, workers: int, progress: Progress, *, force: bool
) -> Outcome | None:
    """None if the ledger holds no mail for the site's model."""
    ledger, active = store.ledger, store.active()
    revision, current = ledger.revision(), active.current
    old = safeguards.manifest_in(store.state, current)
    if not force:
        safeguards.require_same_ledger(ledger, old)
        if safeguards.is_rolled_back(store.state, active, ledger):
            return Outcome([], is_rolled_back=True)
    progress("reading the ledger")
    rows, mail = _load_mail(ledger, workers)
    own = [row for row in rows if row.owner == SITE]
    if not own and mail.smaller_class < MIN_OWN_MESSAGES:
        return None
    text = train_text(mail, budget, progress=progress)
    manifest = msgspec.structs.replace(
        text.model.manifest,
        ham=sum(not row.is_spam for row in own),
        spam=sum(row.is_spam for row in own),
        automatic=sum(row.automatic for row in own),
        pooled=len(rows) - len(own),
        revision=revision,
        added=sum(row.revision > (old.revision if old else 0) for row in own),
    )
    misfiled = [rows[index] for index in np.argsort(-np.abs(text.margins)) if text.misfiled[index]]
    regression = safeguards.regression(store.state, current, mail, text)
    if regression and not force:
        return Outcome([], manifest, misfiled, regression)

    record = safeguards.held_out_record(mail, text)
    text_name = store.save("text", manifest, {**text.model.to_arrays(), "held_out": record})
    del mail
    classics_name, comparison = _train_classics(store, rows, progress)
    progress("applying corrections")
    store.activate(Active(Selection(classics_name, text_name), current))
    return Outcome(comparison, manifest, misfiled, regression)


def roll_back(store: Store) -> None:
    """Swaps the current and previous models, so a second rollback undoes the first."""
    active = store.state.active()
    if active.previous is None:
        raise DataError("there is no previous model to return to")
    store.activate(Active(active.previous, active.current))


def _load_mail(ledger: Ledger, workers: int) -> tuple[list[Row], Mail]:
    wanted, shares = ledger.rows(SITE), {SITE: 1.0}
    users = sorted(ledger.owners().keys() - {SITE})
    for user in users:
        allowance = min(MAX_USER_MESSAGES, math.ceil(MAX_POOLED_MESSAGES / len(users)))
        if latest := ledger.rows(user)[-allowance:]:
            wanted += latest
            shares[user] = USER_INFLUENCE / COST / len(latest)
    wanted.sort(key=lambda row: (row.arrived, row.revision))
    loaded = list(map_batches(_featurized, ledger.extracts(wanted), workers))
    rows = [row for row, _, _ in loaded]
    labels, confirmed, automatic, is_site, impersonates = (
        np.array(
            [
                (row.is_spam, row.explicit, row.automatic, row.owner == SITE, is_forgery)
                for row, _, is_forgery in loaded
            ],
            np.bool_,
        )
        .reshape(-1, 5)
        .T
    )
    weights = np.array([shares[row.owner] for row in rows])
    weights *= np.where(impersonates, FORGERY_SHARE, np.where(automatic, AUTOMATIC_SHARE, 1))
    features, identities = [one for _, one, _ in loaded], [row.identity for row in rows]
    is_site = is_site & ~impersonates
    return rows, Mail(
        features, labels, short_identities(identities), weights, is_site, confirmed, automatic
    )


def _featurized(stored: list[tuple[Row, bytes]]) -> Iterator[tuple[Row, Features, bool]]:
    for one in stored:
        read = functools.partial(learned_features, is_spam=one[0].is_spam)
        yield from ((row, *found) for row, found in usable([one], read))


def _train_classics(
    store: Store, rows: list[Row], progress: Progress
) -> tuple[str | None, list[HeldOut]]:
    """Until the site has enough of both classes, the shipped Spambase classifiers serve."""
    own = [row for row in rows if row.owner == SITE and not row.automatic]
    classes = np.array([row.is_spam for row in own], np.bool_)
    if classes.all() or not classes.any():
        return None, []
    drawn = list(itertools.compress(own, drawn_for_classics(classes, np.ones_like(classes))))
    texts, spam_flags = [], []
    for row, text in usable(store.ledger.extracts(drawn), lambda extract: extract.message.text):
        texts.append(text)
        spam_flags.append(row.is_spam)
    labels = np.array(spam_flags)
    held_out = latest_of_each_class(labels, np.ones_like(labels))
    classics, comparison = fit_on_texts(texts, labels, held_out, progress)
    return _save_classics(store, classics, f"{len(texts):,} of your messages"), comparison


def _save_classics(store: Store, classics: Classics, source: str) -> str:
    return store.save("classics", ClassicsManifest(time.time(), source), classics.to_arrays())
