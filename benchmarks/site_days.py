"""A site with the config that `init` writes, taken through its days and nights in this process."""

import contextlib
import io
import time
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

from msgspec.structs import replace

from benchmarks.left_out import train
from mailfilter.checks.case import Case
from mailfilter.cli import main
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.ledger.intake import entry_of
from mailfilter.training import automatic
from mailfilter.training.labels import teach

_DAY = 86_400


class Site:
    def __init__(self, folder: Path) -> None:
        self._file, self.state = folder / "config.toml", folder / "state"
        flags = ["--domain", "small-site.example", "--config", self._file, "--state", self.state]
        with contextlib.redirect_stdout(io.StringIO()), mock.patch("sys.stdin", io.StringIO()):
            assert main(["init", "postfix", *map(str, flags)]) == 0
        self.config = load_config(self._file)
        self.engine, self.refusals = Engine(self.config), 0
        self._now = time.time() - 30 * _DAY

    def receive(self, raw: bytes, user: str | None = None) -> Case:
        return self.engine.assess(raw, Envelope(recipients=(user,) if user else ()))

    def correct(self, mail: Iterable[tuple[bytes, bool]], user: str | None = None) -> None:
        entries = (entry_of("-", raw, is_spam, self.engine.examine) for raw, is_spam in mail)
        teach(self.config, (replace(entry, arrived=self._now) for entry in entries), user)

    def observe(self, cases: Iterable[Case]) -> None:
        """What a server learns from the day's mail."""
        lessons = (automatic.lesson_of(case, self._now) for case in cases)
        automatic.learn(self.config, [lesson for lesson in lessons if lesson])

    def night(self, *flags: str | Path) -> None:
        self.refusals += not train(self.state, "--config", self._file, *flags)
        self._now += _DAY
