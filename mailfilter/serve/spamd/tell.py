"""spamd's TELL: learns or forgets one message, as `mailfilter learn` does.

`Set: remote` and `Remove: remote` ask for reports to outside services. There are none, so the
answer leaves them out, which is how the protocol says that nothing was done.
"""

import os
from typing import Literal, NamedTuple

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, TryAgainError
from mailfilter.ledger.intake import entry_of
from mailfilter.serve.spamd.reply import OK
from mailfilter.serve.spamd.request import Refusal, Request, malformed
from mailfilter.serve.spool import Spool
from mailfilter.training.labels import forget, teach


class Lesson(NamedTuple):
    action: Literal["spam", "ham", "forget", "nothing"]
    user: str | None  # None teaches the whole site

    @classmethod
    def of(cls, request: Request, config: Config) -> "Lesson":
        """Raises Refusal if the request is not allowed or makes no sense."""
        scope = config.spamd.allow_tell
        if scope == "no":
            raise Refusal(os.EX_UNAVAILABLE, "Service Unavailable: TELL needs --allow-tell")
        if scope == "user" and not request.user:
            raise Refusal(os.EX_NOUSER, "TELL needs a User, or --allow-tell site")
        user = request.user if scope == "user" else None
        sets, removes = _targets(request, "set"), _targets(request, "remove")
        if sets & removes:
            raise malformed("Set and Remove name the same database")
        if "local" not in sets:
            return cls("forget" if "local" in removes else "nothing", user)
        label = request.fields.get("message-class", "").lower()
        if label not in ("spam", "ham"):
            raise malformed("Message-class must be spam or ham")
        return cls("spam" if label == "spam" else "ham", user)

    def teach(self, engine: Engine, message: Spool) -> bool:
        """Whether anything changed. It waits for the ledger, so call it from a thread."""
        if self.action == "nothing":
            return False
        try:
            entry = entry_of("spamd", message.content()[:], self.action == "spam", engine.examine)
        except DataError as error:
            raise Refusal(os.EX_DATAERR, "That is not a mail message") from error
        try:
            if self.action == "forget":
                changed = not forget(engine.config, [entry.identity], self.user)["unknown"]
            else:
                changed = not teach(engine.config, [entry], self.user)["known"]
        except (TryAgainError, OSError) as error:
            raise Refusal(os.EX_TEMPFAIL, "Cannot learn now; try again later") from error
        return changed

    def reply(self, changed: bool) -> bytes:
        done = b"DidRemove: local\r\n" if self.action == "forget" else b"DidSet: local\r\n"
        return OK + (done if changed else b"") + b"\r\n"


def _targets(request: Request, field: str) -> set[str]:
    return set(request.fields.get(field, "").lower().replace(",", " ").split())
