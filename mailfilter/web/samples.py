"""A pasted or uploaded message: judged once, and kept only in the session that sent it."""

import tempfile
from pathlib import Path

import msgspec

from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.paths import read_one
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.verdict import Verdict


class Sample(msgspec.Struct):
    subject: str
    verdict: Verdict
    breakdown: Breakdown
    entry: Entry  # all that learning needs; its label is set then
    user: str | None
    learned: str | None = None

    @property
    def extract(self) -> Extract:
        return unpack(self.entry.extract)


def judge(engine: Engine, raw: bytes, envelope: Envelope) -> Sample:
    """Raises DataError if `raw` is not mail."""
    user = envelope.sole_recipient
    case = engine.assess(raw, envelope, user)
    entry = entry_of("console", raw, False, lambda r, m: engine.examine(r, m, envelope))
    return Sample(case.message.subject, case.verdict, case.break_down(), entry, user)


def message_in(content: bytes, name: str) -> bytes:
    """Reads an upload as the commands read a file. `name` is only for errors."""
    with tempfile.TemporaryDirectory(prefix="mailfilter-") as folder:
        path = Path(folder) / ("upload.eml" if name.lower().endswith(".eml") else "upload")
        path.write_bytes(content)
        try:
            return read_one(str(path))
        except DataError as error:
            raise DataError(str(error).replace(str(path), name)) from error
