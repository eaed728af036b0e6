"""One message being judged: what the checks may look at, and what they have found so far.

What several checks need is worked out once, when the first asks. So a ruling stands even when the
models are damaged.
"""

import math
from collections.abc import Callable, Iterable

from mailfilter.checks.points import needs_model
from mailfilter.config.settings import Config
from mailfilter.envelope import Envelope, is_outgoing
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.identity import message_identity
from mailfilter.featurize.lazy import lazy
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.featurize.tokens.hashing import Features, hashed_features
from mailfilter.lookups.auth.authentication import UNKNOWN, Authentication, authenticate
from mailfilter.lookups.results import NO_LOOKUPS
from mailfilter.scoring.clues.breakdown import SHOWN_CLUES, Breakdown, Parts, summarise
from mailfilter.scoring.corrections import Overlay
from mailfilter.scoring.models import Models
from mailfilter.state.folder import SITE, state_at
from mailfilter.state.senders import Acquaintance, SenderRecord
from mailfilter.verdict import SPAM_SCORE, Finding, Verdict

Check = Callable[["Case"], Iterable[Finding]]


class Case:
    def __init__(
        self,
        raw: Bytes,
        message: Message,
        envelope: Envelope,
        config: Config,
        load_models: Callable[[], Models],
        owner: str = SITE,
    ) -> None:
        self.raw, self.message, self.envelope = raw, message, envelope
        self.config, self.owner = config, owner
        self.lookups = NO_LOOKUPS  # the engine sets this before any check that reads it
        self.vote: float | None = None  # and this: the classic classifiers' log-odds
        self.peer = envelope.ip  # the client as the mail server named it, which may be a gateway
        self.findings: list[Finding] = []
        self.is_ruled = False
        self._load_models = load_models
        # By a finding's name, what splits its points into clues. That is slow, so it waits.
        self.explainers: dict[str, Callable[[], Parts]] = {}

    @lazy
    def models(self) -> Models:
        return self._load_models()

    @lazy
    def overlays(self) -> list[Overlay]:
        return self.models.overlays(self.owner)

    @lazy
    def identity(self) -> bytes:
        return message_identity(self.raw)

    @lazy
    def is_outgoing(self) -> bool:
        return is_outgoing(self.envelope, self.message, self.config.site)

    @lazy
    def authentication(self) -> Authentication:
        if self.is_outgoing:
            return UNKNOWN
        return authenticate(self.message, self.peer, self.config, self.lookups)

    @lazy
    def acquaintance(self) -> Acquaintance:
        return Acquaintance.load(state_at(self.config.state))

    @lazy
    def record(self) -> SenderRecord:
        return SenderRecord.load(state_at(self.config.state))

    @lazy
    def standing(self) -> bool | None:
        """Whether mail from this address was kept or junked, or None if neither."""
        return self.record.standing("address", self.message.origin.address, self.owner)

    @lazy
    def features(self) -> Features:
        return hashed_features(self.message)

    @property
    def score(self) -> float:
        return sum([finding.points for finding in self.findings], 0.0)

    @property
    def facts(self) -> list[Finding]:
        """The findings that neither a model nor a correction gave: what the ledger keeps."""
        return [finding for finding in self.findings if not needs_model(finding.name)]

    def has(self, *names: str) -> bool:
        return any(finding.name in names for finding in self.findings)

    def apply(self, check: Check) -> None:
        for finding in check(self):
            points = self.config.points.get(finding.name, finding.points)
            if not math.isfinite(points):
                raise DataError("the model gave no finite score; `mailfilter train` rebuilds it")
            self.findings.append(
                Finding(finding.name, points, one_line(finding.detail), finding.sign)
            )

    def apply_ruling(self, rulings: Iterable[Check]) -> bool:
        """Whether one of them decided. A ruling that was silenced decides nothing."""
        for ruling in rulings:
            self.apply(ruling)
            if self.findings and self.score:
                self.is_ruled = True
                break
        return self.is_ruled

    @lazy
    def verdict(self) -> Verdict:
        score, findings = self.score, tuple(self.findings)
        if self.is_ruled:
            probability = float(score >= SPAM_SCORE)
        else:
            probability = self.models.probability(self.config.model, score)
        return Verdict(score, probability, tuple([f.name for f in findings]), findings=findings)

    def all_points(self) -> Parts:
        """The score of a message with no clue at all, and what each clue adds to it."""
        base, points = 0.0, dict[str, float]()
        for finding in self.findings:
            explain = finding.name not in self.config.points and self.explainers.get(finding.name)
            start, parts = (
                explain() if explain else (0.0, {finding.detail or finding.name: finding.points})
            )
            base += start
            for text, value in parts.items():
                points[text] = points.get(text, 0.0) + value
        return base, points

    def break_down(self, count: int = SHOWN_CLUES) -> Breakdown:
        return summarise(self.score, *self.all_points(), count)
