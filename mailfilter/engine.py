"""A message's path from bytes to an action: read, look up, judge, decide.

An Engine is safe to share between threads. It notices new models and corrections by itself, from
the next message on, and opens no database. With a resolver set, each call that takes a message
waits for DNS, up to the deadline; only `scan_async` does so without blocking. Where no `user`
is named, an envelope's only recipient is the user.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import msgspec

from mailfilter.checks import FACTS, RULINGS, checks_of, models
from mailfilter.checks.case import Case, Check
from mailfilter.checks.points import refuse_wrong_names
from mailfilter.config.settings import Config
from mailfilter.envelope import NO_ENVELOPE, Envelope, as_delivered, completed, is_for_colleague
from mailfilter.errors import describe
from mailfilter.featurize.message import Message, read_messages
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.featurize.tokens.groups import tokenize
from mailfilter.featurize.tokens.hashing import features_of
from mailfilter.headers import without_subject_tag
from mailfilter.lookups.auth.field import results_value
from mailfilter.lookups.results import NO_LOOKUPS, Lookups
from mailfilter.policy import Action, decide
from mailfilter.scoring.clues.breakdown import header_clues
from mailfilter.scoring.models import TEXT_MODELS, Models
from mailfilter.state.folder import (
    ClassicsManifest,
    Signature,
    State,
    load_model,
    owner_of,
    signature,
)
from mailfilter.state.upgrade import start_rebuild
from mailfilter.verdict import Finding, Outcome, Unscanned, Verdict

if TYPE_CHECKING:
    from mailfilter.lookups.checker import DnsCheck, DnsChecker

_SIDE_BY_SIDE = 32  # messages of a batch that wait for DNS together
_T = TypeVar("_T")
Read = tuple[Bytes, Message]
Examined = tuple[Message, Envelope, list[Finding]]


class Runner(Protocol):
    """Runs a step that needs the CPU: at once, or in a thread."""

    def __call__(self, step: Callable[[], _T], /) -> Awaitable[_T]: ...


class Scan(NamedTuple):
    """All that a front end needs. There is no case if scoring failed."""

    outcome: Outcome
    action: Action
    case: Case | None = None


class Engine:
    def __init__(self, config: Config, *, offline: bool = False, cut_at: int | None = None) -> None:
        """`offline` is for old mail, of which today's DNS would give a wrong account.
        `cut_at` is for a front end that reads only so many bytes of a message."""
        refuse_wrong_names(config)
        self.config = config
        self.state = State(config.state_folder)
        self._checks = checks_of(config.model)
        self._loaded: tuple[Signature | None, Models] | None = None
        self._dns: DnsChecker | None = None
        is_needed = (
            config.model == "auto" or config.senders.allow_authenticated or config.dns.results_name
        )
        if config.dns.resolver and is_needed and not offline:
            from mailfilter.lookups import checker  # its libraries are slow to import

            self._dns = checker.DnsChecker(config, cut_at)

    def scan(self, raw: Bytes, envelope: Envelope = NO_ENVELOPE, user: str | None = None) -> Scan:
        """A failure is an outcome too, so that the mail still gets through."""
        try:
            return self._decide(self.assess(raw, envelope, user))
        except Exception as error:
            return self.unscanned(describe(error))

    async def scan_async(
        self, raw: Bytes, envelope: Envelope, user: str | None, run: Runner
    ) -> Scan:
        """As `scan`, for a server: a message that waits for DNS holds no thread."""
        dns = self._dns
        if dns is None:
            return await run(lambda: self.scan(raw, envelope, user))

        def begin() -> tuple[Case, "DnsCheck | None"]:
            [case] = self._read([raw], envelope, user)
            return case, self._prepare(case)

        def finish() -> Scan:
            if dns_check:
                case.lookups = dns_check.conclude()
            self._judge([case])
            return self._decide(case)

        try:
            case, dns_check = await run(begin)
            if dns_check:
                await dns.ask(dns_check)
            return await run(finish)
        except Exception as error:
            return self.unscanned(describe(error))

    def scan_for(self, scan: Scan, user: str | None) -> Scan:
        """The same message judged for another user, with nothing read or looked up again."""
        if scan.case is None:
            return scan
        try:
            old, owner = scan.case, owner_of(user, self.config.aliases)
            case = Case(old.raw, old.message, old.envelope, self.config, self.models, owner)
            case.lookups, case.features, case.peer = old.lookups, old.features, old.peer
            self._judge([case])
            return self._decide(case)
        except Exception as error:
            return self.unscanned(describe(error))

    def unscanned(self, cause: str) -> Scan:
        outcome = Unscanned(cause)
        return Scan(outcome, self._with_results(decide(outcome, self.config.actions), NO_LOOKUPS))

    def verdict(self, case: Case) -> Verdict:
        if not self.config.report_header:
            return case.verdict
        clues = header_clues(case.verdict, *case.all_points())
        return msgspec.structs.replace(case.verdict, clues=clues)

    def assess(self, raw: Bytes, envelope: Envelope = NO_ENVELOPE, user: str | None = None) -> Case:
        return self.assess_all([raw], envelope, user)[0]

    def assess_all(
        self, raws: Sequence[Bytes], envelope: Envelope = NO_ENVELOPE, user: str | None = None
    ) -> list[Case]:
        """Taking many messages through one stage at a time keeps its code in the CPU's caches."""
        cases = self._read(raws, envelope, user)
        self._look_up(cases)
        self._judge(cases)
        return cases

    def examine(self, raw: Bytes, message: Message, envelope: Envelope = NO_ENVELOPE) -> Examined:
        """What the ledger keeps of a message's arrival. No model has a say in it."""
        return self.examine_all([(raw, message)], envelope)[0]

    def examine_all(self, read: Iterable[Read], envelope: Envelope = NO_ENVELOPE) -> list[Examined]:
        cases = self._open(read, envelope, None)
        self._look_up(cases)
        _apply(FACTS, cases)
        return [(case.message, case.envelope, case.findings) for case in cases]

    def models(self) -> Models:
        current = signature(self.state.active_file)
        loaded = self._loaded
        if loaded is None or loaded[0] != current:
            loaded = self._loaded = current, Models.in_use(self.state)
            if loaded[1].is_outdated():
                start_rebuild(self.config)
        return loaded[1]

    def load(self) -> None:
        """Reads the models now, so that a broken one raises here and not on the first message."""
        self._judge(self._read([b""], NO_ENVELOPE, None))

    def trained_at(self) -> float:
        models = self.models()
        if self.config.model in TEXT_MODELS:
            return models.text.manifest.trained_at
        folder = self.state.classics_folder(models.selection)
        return float(load_model(folder, ClassicsManifest, lambda manifest, _: manifest.trained_at))

    def _read(self, raws: Sequence[Bytes], given: Envelope, user: str | None) -> list[Case]:
        if tag := self.config.actions.subject_tag:
            raws = [without_subject_tag(raw, tag) for raw in raws]
        return self._open(zip(raws, read_messages(raws), strict=True), given, user)

    def _open(self, read: Iterable[Read], given: Envelope, user: str | None) -> list[Case]:
        owner, cases = owner_of(user or given.sole_recipient, self.config.aliases), []
        for raw, message in read:
            envelope = completed(given, message, self.config.site)
            delivered = as_delivered(message, given)
            cases.append(Case(raw, delivered, envelope, self.config, self.models, owner))
            cases[-1].peer = given.ip
        return cases

    def _prepare(self, case: Case) -> "DnsCheck | None":
        if self._dns is None or case.is_outgoing:
            return None
        return self._dns.prepare(case.raw, case.message, case.envelope)

    def _look_up(self, cases: list[Case]) -> None:
        if self._dns is None:
            return
        for first in range(0, len(cases), _SIDE_BY_SIDE):
            waiting = [
                (case, dns_check, self._dns.ask_in_background(dns_check))
                for case in cases[first : first + _SIDE_BY_SIDE]
                if (dns_check := self._prepare(case))
            ]
            for case, dns_check, answers in waiting:
                answers.result()
                case.lookups = dns_check.conclude()

    def _judge(self, cases: list[Case]) -> None:
        cases = [case for case in cases if not case.apply_ruling(RULINGS)]
        if models.vote in self._checks:
            models.take_votes(cases)
        if models.text in self._checks and len(cases) > 1:
            for case, tokens in [(case, tokenize(case.message)) for case in cases]:
                case.features = features_of(tokens)
        _apply(self._checks, cases)

    def _decide(self, case: Case) -> Scan:
        verdict = self.verdict(case)
        outgoing = case.is_outgoing
        for_colleague = outgoing and is_for_colleague(case.envelope, case.message, self.config.site)
        action = decide(verdict, self.config.actions, outgoing, for_colleague)
        return Scan(verdict, self._with_results(action, case.lookups), case)

    def _with_results(self, action: Action, lookups: Lookups) -> Action:
        """Fields that claim our name go even when we have none of our own to add."""
        if not (name := self.config.dns.results_name):
            return action
        value = "" if lookups is NO_LOOKUPS else results_value(name, lookups.results)
        return msgspec.structs.replace(action, results_name=name, results=value)


def _apply(checks: Iterable[Check], cases: list[Case]) -> None:
    for check in checks:
        for case in cases:
            case.apply(check)
