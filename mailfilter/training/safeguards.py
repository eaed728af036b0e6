"""Decides whether `train` may replace the models in use. `--force` overrides all of it."""

import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import DataError
from mailfilter.ledger.messages import Ledger
from mailfilter.models.metrics import auc, auc_interval
from mailfilter.scoring.text.model import TextManifest
from mailfilter.scoring.text.tuning import FAR_LESS, POINTS_PER_MARGIN
from mailfilter.state.folder import MANIFEST, SITE, Active, Arrays, Selection, State, read_stored
from mailfilter.training.text.fit import Mail
from mailfilter.training.text.training import TrainedText

_CLEARLY_WORSE = 0.005  # in AUC
_MIN_COMPARED = 5  # messages of each class, and spam no longer caught
_HELD_OUT_RECORD = np.dtype([("identity", "<u8"), ("is_spam", "?"), ("margin", "<f4")])


def manifest_in(state: State, selection: Selection) -> TextManifest | None:
    """None if it is damaged: training is how that is mended."""
    try:
        return read_stored(state.text_folder(selection) / MANIFEST, TextManifest)
    except (FileNotFoundError, DataError):
        return None


def require_same_ledger(ledger: Ledger, model: TextManifest | None) -> None:
    """A lost ledger is made anew without a word, and must not take the model with it."""
    if model is None or ledger.revision() >= model.revision:
        return
    if 2 * sum(ledger.counts(SITE)) < model.ham + model.spam:
        raise DataError(
            f"{ledger.database.name} lacks most of the mail that the model was trained on. "
            "Restore a backup, import that mail again, or pass --force"
        )


def is_rolled_back(state: State, active: Active, ledger: Ledger) -> bool:
    """Whether a newer text model was turned down, and most of the mail that it added still stands.

    Training would only make that model again.
    """
    if active.previous is None or active.previous.text in (None, active.current.text):
        return False
    kept, rejected = manifest_in(state, active.current), manifest_in(state, active.previous)
    if kept is None or rejected is None:
        return False
    if active.current.text:
        if rejected.trained_at < kept.trained_at:
            return False
    elif (
        active.current.classics
        and active.current.classics.partition("-")[2]
        > (active.previous.classics or "").partition("-")[2]
    ):
        return False  # the ledger was emptied, and the starter came back by training
    if not rejected.added:
        return ledger.count_since(SITE, rejected.revision) == 0
    standing = ledger.count_since(SITE, kept.revision) - ledger.count_since(SITE, rejected.revision)
    return 2 * standing >= rejected.added


def held_out_record(mail: Mail, text: TrainedText) -> NDArray[np.void]:
    record = np.zeros(int(text.held_out.sum()), _HELD_OUT_RECORD)
    record["identity"] = mail.identities[text.held_out]
    record["is_spam"], record["margin"] = mail.labels[text.held_out], text.held_out_margins
    return record


def regression(state: State, current: Selection, mail: Mail, text: TrainedText) -> str | None:
    """How the new model is clearly worse, if it is."""
    if (old := manifest_in(state, current)) is None:
        return None
    new = text.model.manifest
    if (
        old.known_spam_caught
        and new.known_spam_caught is not None
        and new.known_spam_caught < FAR_LESS * old.known_spam_caught
    ):
        shares = f"{new.known_spam_caught:.0%} of well-known spam, now {old.known_spam_caught:.0%}"
        return f"it would catch {shares}"
    try:
        record = Arrays(state.text_folder(current))["held_out"]
    except (KeyError, DataError):  # the starter, or a damaged model
        return None
    # On the old model's held-out mail, under the labels that it had then. Today's would not do:
    # if they are wrong, they are the very thing that the new model has learned.
    fair = mail.is_site & ~mail.confirmed
    _, then, now = np.intersect1d(record["identity"], mail.identities[fair], return_indices=True)
    labels, before, after = record["is_spam"][then], record["margin"][then], text.margins[fair][now]
    if min(labels.sum(), (~labels).sum()) >= _MIN_COMPARED:
        was, is_now = auc(labels, before), auc(labels, after)
        if is_now < was - _CLEARLY_WORSE and auc_interval(labels, after)[1] < was:
            return f"1-AUC {1 - is_now:.2%}, now {1 - was:.2%}"
    caught = int((POINTS_PER_MARGIN * before[labels] >= old.threshold).sum())
    catches = int((POINTS_PER_MARGIN * after[labels] >= new.threshold).sum())
    if catches < FAR_LESS * caught and caught - catches >= _MIN_COMPARED:
        return f"it would catch {catches:,} of {labels.sum():,} held-out spam, now {caught:,}"
    return None
