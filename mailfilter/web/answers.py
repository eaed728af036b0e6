"""What the buttons Spam, Wanted and Undo do, on every page that has them."""

import msgspec
from flask import abort, request

from mailfilter.ledger.messages import Entry
from mailfilter.serve.log import log
from mailfilter.state.folder import owner_of
from mailfilter.training.labels import corrections_of, forget, teach
from mailfilter.web.console import console
from mailfilter.web.logins import Notice


def answer(entry: Entry, label: str, user: str, scan: int | None = None) -> Notice:
    """What the buttons Spam, Wanted and Undo do, on every page that has them."""
    if label not in ("spam", "ham", "undo"):
        abort(400)
    if label == "undo":
        return undo(entry.identity, user, entry)
    earlier = answer_to(entry.identity, user)
    back = {"label": "undo", "user": user, "given": label, "earlier": earlier}
    return Notice(f"Learned {_teach(entry, label, user, scan)}.", back)


def undo(identity: bytes, user: str, entry: Entry | None = None) -> Notice:
    """Goes back to the form's `earlier` answer, or else forgets the correction.

    It does nothing unless the correction that it was offered for, `given`, is still in force.
    """
    now, earlier = answer_to(identity, user), request.form.get("earlier")
    if not now or request.form.get("given", now) != now:
        return Notice("Nothing was undone: that answer has been changed or undone already.")
    if entry and earlier in ("spam", "ham"):
        return Notice(f"Undone. It is marked {_teach(entry, earlier, user)}, as it was before.")
    log("corrected", label="undo", user=user or None, client=request.remote_addr)
    if forget(console().config, [identity], user)["absorbed"]:
        return Notice("Undone. The model was trained on it, and forgets it when retrained.")
    return Notice("Undone.")


def _teach(entry: Entry, label: str, user: str, scan: int | None = None) -> str:
    teach(console().config, [msgspec.structs.replace(entry, is_spam=label == "spam")], user)
    log("corrected", scan=scan, label=label, user=user or None, client=request.remote_addr)
    return f"as {'spam' if label == 'spam' else 'wanted'}, for {user or 'the whole site'}"


def answer_to(identity: bytes, user: str) -> str:
    """That user's own correction, or the site's for "": "spam", "ham" or ""."""
    config = console().config
    rows = corrections_of(config, [identity]).get(identity, [])
    theirs = [row for row in rows if row.owner == owner_of(user, config.aliases)]
    return ("spam" if theirs[0].is_spam else "ham") if theirs else ""
