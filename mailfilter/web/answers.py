"""What the buttons Spam, Wanted and Undo do, on every page that has them."""

import msgspec
from flask import abort, request

from mailfilter.ledger.messages import Entry
from mailfilter.serve.log import log
from mailfilter.state.folder import owner_of
from mailfilter.training.labels import corrections_of, forget, teach
from mailfilter.web.console import console
from mailfilter.web.sessions import Notice


def answer(entry: Entry, label: str, user: str, scan: int | None = None) -> Notice:
    """An Undo goes back to the form's `earlier` answer, or else forgets the correction.

    It does nothing unless the correction that it was offered for, `given`, is still in force.
    """
    if label not in ("spam", "ham", "undo"):
        abort(400)
    config, now = console().config, answer_to(entry.identity, user)
    if label == "undo" and (not now or request.form.get("given", now) != now):
        return Notice("Nothing was undone: that answer has been changed or undone already.")
    side = request.form.get("earlier") if label == "undo" else label
    log("corrected", scan=scan, label=label, user=user or None, client=request.remote_addr)
    if side not in ("spam", "ham"):
        if forget(config, [entry.identity], user)["absorbed"]:
            return Notice("Undone. The model was trained on it, and forgets it when retrained.")
        return Notice("Undone.")
    teach(config, [msgspec.structs.replace(entry, is_spam=side == "spam")], user)
    said = f"as {'spam' if side == 'spam' else 'wanted'}, for {user or 'the whole site'}"
    if label == "undo":
        return Notice(f"Undone. It is still marked {said}, as it was before.")
    return Notice(
        f"Learned {said}.", {"label": "undo", "user": user, "given": side, "earlier": now}
    )


def answer_to(identity: bytes, user: str) -> str:
    """That user's own correction, or the site's for "": "spam", "ham" or ""."""
    config = console().config
    rows = corrections_of(config, [identity]).get(identity, [])
    theirs = [row for row in rows if row.owner == owner_of(user, config.aliases)]
    return ("spam" if theirs[0].is_spam else "ham") if theirs else ""
