"""spamd's TELL: learns or forgets one message, as `mailfilter learn` does.

`Set: remote` and `Remove: remote` ask for reports to outside services. There are none, so the
answer leaves them out, which is how the protocol says that nothing was done.
"""

import os

from mailfilter.engine import Engine
from mailfilter.errors import DataError, TryAgainError
from mailfilter.ledger.intake import entry_of
from mailfilter.serve.spamd.reply import OK
from mailfilter.serve.spamd.request import Refusal, Request, malformed
from mailfilter.serve.spool import Spool
from mailfilter.training.labels import forget, teach


def tell(request: Request, engine: Engine, message: Spool) -> tuple[bytes, dict[str, object]]:
    """The answer, and what to log. It waits for the ledger, so call it from a thread."""
    scope = engine.config.spamd.allow_tell
    if scope == "no":
        raise Refusal(os.EX_UNAVAILABLE, "Service Unavailable: TELL needs --allow-tell")
    if scope == "user" and not request.user:
        raise Refusal(os.EX_NOUSER, "TELL needs a User, or --allow-tell site")
    user, lesson = request.user if scope == "user" else None, _lesson(request)
    changed = lesson != "nothing" and _learn(lesson, user, engine, message)
    done = b"DidRemove: local\r\n" if lesson == "forget" else b"DidSet: local\r\n"
    notes: dict[str, object] = {"learn": lesson, "changed": "yes" if changed else "no"}
    return OK + (done if changed else b"") + b"\r\n", notes


def _lesson(request: Request) -> str:
    sets, removes = _targets(request, "set"), _targets(request, "remove")
    if sets & removes:
        raise malformed("Set and Remove name the same database")
    if "local" not in sets:
        return "forget" if "local" in removes else "nothing"
    if (label := request.fields.get("message-class", "").lower()) not in ("spam", "ham"):
        raise malformed("Message-class must be spam or ham")
    return label


def _learn(lesson: str, user: str | None, engine: Engine, message: Spool) -> bool:
    try:
        entry = entry_of("spamd", message.content()[:], lesson == "spam", engine.examine)
    except DataError as error:
        raise Refusal(os.EX_DATAERR, "That is not a mail message") from error
    try:
        if lesson == "forget":
            return not forget(engine.config, [entry.identity], user)["unknown"]
        return not teach(engine.config, [entry], user)["known"]
    except (TryAgainError, OSError) as error:
        raise Refusal(os.EX_TEMPFAIL, "Cannot learn now; try again later") from error


def _targets(request: Request, field: str) -> set[str]:
    return set(request.fields.get(field, "").lower().replace(",", " ").split())
