"""Rebuilds the models from the ledger, and decides whether the result may be switched on."""

import functools
import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec
import numpy as np

from mailfilter.errors import DataError
from mailfilter.featurize.tokens.groups import tokenize
from mailfilter.featurize.tokens.hashing import Features, features_of
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.extract import Extract
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.mailboxes.parallel import map_batches
from mailfilter.scoring.classics.ensemble import Classics
from mailfilter.scoring.models import Models
from mailfilter.scoring.text.model import Provenance, TextManifest, starter
from mailfilter.scoring.tuning import MIN_OF_EACH_CLASS, SURE_MARGIN
from mailfilter.state.folder import MANIFEST, SITE, Active, ClassicsManifest, Selection, read_stored
from mailfilter.training.classics.fit import (
    HeldOut,
    drawn_for_classics,
    fit_on_table,
    fit_on_texts,
    latest_of_each_class,
)
from mailfilter.training.classics.table import Table, bundled_table
from mailfilter.training.examples import site_rows, surviving, usable
from mailfilter.training.store import Refusal, Store
from mailfilter.training.text.fit import Example, TrainedText, example_of, fit_text, learns_headers

Progress = Callable[[str], object]

_LEAST_KEPT = 0.75  # of the public spam that the starter catches
_MAX_BLAMED = 50


class Outcome(msgspec.Struct, frozen=True):
    result: Literal["trained", "unchanged", "rolled back", "refused"]
    text: TextManifest | None = None
    classics: list[HeldOut] = []
    set_aside: list[Row] = []  # the most doubtful first
    cause: str = ""  # of a refusal
    table: str = ""  # what the classic classifiers were trained on, if not mail


def train_on_table(store: Store, table: Table, source: str, progress: Progress) -> Outcome:
    classics, comparison = fit_on_table(table, progress)
    active = store.active()
    selection = Selection(_save_classics(store, classics, source), active.current.text)
    store.activate(Active(selection, active.current, active.is_held))
    return Outcome("trained", classics=comparison, table=source)


def train_on_ledger(
    store: Store,
    budget: float,
    workers: int,
    progress: Progress,
    *,
    force: bool = False,
    is_reset: bool = False,
    compare: bool = False,
) -> Outcome:
    """With no mail, the starter and Spambase serve. `compare` measures the classic classifiers."""
    ledger, active = store.ledger, store.active()
    revision, old = ledger.revision(), provenance_of(store, active.current)
    if not (force or is_reset):
        require_same_ledger(ledger, old)
        if active.is_held:
            return Outcome("rolled back")
    progress("reading the ledger")
    rows = site_rows(ledger)
    is_same = _is_up_to_date(store, rows, budget)
    previous = active.previous if is_same else active.current  # a refit is nothing to return to
    if is_same and not (force or is_reset or compare):
        store.refresh_all()
        refresh_copies(ledger, store.state)
        store.note_refusal(None)
        return Outcome("unchanged")
    if not rows:
        classics, comparison = fit_on_table(bundled_table(), progress)
        selection = Selection(_save_classics(store, classics, "Spambase"))
        store.activate(Active(selection, previous, False))
        return Outcome("trained", classics=comparison, table="Spambase")
    progress("fitting")
    rows, text = fit_rows(ledger, rows, budget, workers, revision)
    if not force and (refusal := _refusal(rows, text, old.revision if old else 0)):
        store.note_refusal(refusal)
        return Outcome("refused", cause=refusal.cause)
    doubts = np.argsort(-np.abs(text.margins), kind="stable")
    set_aside = [rows[place] for place in doubts if text.set_aside[place]]
    text_name = store.save("text", text.model.manifest, text.model.to_arrays())
    trusted = list(itertools.compress(rows, ~text.set_aside))
    classics_name, comparison = _train_classics(store, trusted, progress, compare=compare)
    store.activate(Active(Selection(classics_name, text_name), previous, False))
    return Outcome("trained", text.model.manifest, comparison, set_aside)


def fit_rows(
    ledger: Ledger, rows: list[Row], budget: float, workers: int, revision: int
) -> tuple[list[Row], TrainedText]:
    """Also gives the rows that could be read."""
    labels, read = np.array([row.is_spam for row in rows], np.bool_), []
    convert = functools.partial(_examples, learns_headers(labels))

    def examples() -> Iterator[Example]:
        for row, example in map_batches(convert, ledger.extracts(rows), workers):
            read.append(row)
            yield example

    text = fit_text(examples(), budget)
    replace = msgspec.structs.replace
    manifest = replace(text.model.manifest, revision=revision, digest=digest_of(rows, budget))
    return read, replace(text, model=replace(text.model, manifest=manifest))


def roll_back(store: Store) -> bool:
    """Swaps the current and previous models. Returns False if that undid an earlier rollback."""
    active = store.state.active()
    if active.previous is None:
        raise DataError("there is no previous model to return to")
    store.activate(Active(active.previous, active.current, not active.is_held))
    return not active.is_held


def digest_of(rows: list[Row], budget: float) -> str:
    """The same whenever training would give the same model."""
    labels = [(row.identity, row.is_spam, row.kind) for row in rows]
    everything = sorted(labels), budget, starter().manifest.trained_at
    return hashlib.sha256(msgspec.msgpack.encode(everything)).hexdigest()[:32]


def provenance_of(store: Store, selection: Selection) -> Provenance | None:
    """None if it is damaged: training is how that is mended."""
    try:
        return read_stored(store.state.text_folder(selection) / MANIFEST, Provenance)
    except (FileNotFoundError, DataError):
        return None


def require_same_ledger(ledger: Ledger, model: Provenance | None) -> None:
    """A lost ledger is made anew without a word, and must not take the model with it."""
    if model is None or ledger.revision() >= model.revision:
        return
    if 2 * sum(ledger.counts(SITE)) < model.ham + model.spam:
        raise DataError(
            f"{ledger.database.name} lacks most of the mail that the model was trained on. "
            "Restore a backup, import that mail again, or pass --force"
        )


def _is_up_to_date(store: Store, rows: list[Row], budget: float) -> bool:
    try:
        models = Models.in_use(store.state)
        manifest, _ = models.text.manifest, models.classics
    except DataError:
        return False
    if rows:
        return manifest.digest == digest_of(rows, budget)
    return models.selection.text is None and models.selection.classics is not None


def _refusal(rows: list[Row], text: TrainedText, since: int) -> Refusal | None:
    """Single wrong labels are set aside. This is for whole folders given the wrong way round."""
    for is_spam, limit, cause in (
        (False, SURE_MARGIN / 2, "most of the mail that was given as wanted reads as spam"),
        (True, SURE_MARGIN, "most of the mail that was given as spam reads as wanted mail"),
    ):
        new = {  # each sender counts once: one newsletter may well be unlike its class
            sender or row.identity: (-margin if is_spam else margin, row.identity)
            for row, sender, margin in zip(rows, text.senders, text.starter_margins, strict=True)
            if row.is_spam == is_spam and row.revision > since and row.kind == "import"
        }
        blamed = [identity for doubt, identity in new.values() if doubt > limit]
        if len(new) >= MIN_OF_EACH_CLASS and 2 * len(blamed) > len(new):
            advice = "Were --ham and --spam swapped? If so, import that mail the right way round"
            return Refusal(f"{cause}. {advice}", blamed[:_MAX_BLAMED])
    if text.known_spam_kept < _LEAST_KEPT:
        order = np.argsort(-text.starter_margins * ~text.set_aside, kind="stable")
        labelled = (rows[place] for place in order if rows[place].kind != "passed")
        blamed = [row.identity for row in labelled if not row.is_spam]
        cause = f"it would miss {1 - text.known_spam_kept:.0%} of the spam that the starter catches"
        return Refusal(f"{cause}. Look for spam that was marked as wanted", blamed[:_MAX_BLAMED])
    return None


def _examples(with_headers: bool, stored: list[tuple[Row, bytes]]) -> Iterator[tuple[Row, Example]]:
    """A stage at a time, which is quicker."""

    def example(row: Row, read: tuple[Extract, Features]) -> Example:
        return example_of(*read, row.is_spam, row.kind, with_headers=with_headers)

    extracts = list(usable(stored, lambda extract: extract))
    tokens = list(surviving(extracts, lambda _, extract: (extract, tokenize(extract.message))))
    hashed = list(surviving(tokens, lambda _, read: (read[0], features_of(read[1]))))
    return surviving(hashed, example)


def _train_classics(
    store: Store, rows: list[Row], progress: Progress, *, compare: bool
) -> tuple[str | None, list[HeldOut]]:
    """Until people have labelled mail of both classes, the shipped Spambase classifiers serve."""
    own = [row for row in rows if not row.automatic]
    classes = np.array([row.is_spam for row in own], np.bool_)
    if classes.all() or not classes.any():
        return None, []
    drawn = list(itertools.compress(own, drawn_for_classics(classes, np.ones_like(classes))))
    read = list(usable(store.ledger.extracts(drawn), lambda extract: extract.message.text))
    labels = np.array([row.is_spam for row, _ in read])
    held_out = latest_of_each_class(labels, np.full(len(labels), compare))
    classics, comparison = fit_on_texts([text for _, text in read], labels, held_out, progress)
    return _save_classics(store, classics, f"{len(read):,} of your messages"), comparison


def _save_classics(store: Store, classics: Classics, source: str) -> str:
    return store.save("classics", ClassicsManifest(time.time(), source), classics.to_arrays())
