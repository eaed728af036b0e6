"""What the history keeps: each scan, and counts by day, which are kept up as scans are written.

Every text here may come from a sender. It is printable and short, and otherwise not to be trusted.
"""

import collections
import functools
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from mailfilter.checks.case import Case
from mailfilter.checks.points import OF_MODEL
from mailfilter.config.settings import Config
from mailfilter.engine import Scan
from mailfilter.envelope import NO_ENVELOPE, Envelope
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.featurize.sender.other_filter import other_verdict
from mailfilter.ledger.extract import Extract, pack, printable, unpack
from mailfilter.ledger.messages import Entry
from mailfilter.state.folder import SITE, owner_of
from mailfilter.verdict import Finding, Unscanned

Result = Literal["ham", "unsure", "spam", "unscanned"]
Side = Literal["ham", "spam"]

_MAX_TEXT, _MAX_SUBJECT = 320, 998
UNPROVEN = "OWN_DOMAIN_SPOOF"
UNPROVEN_ADVICE = (
    "If one is yours, have it sign with DKIM, or add its address to your SPF record or to "
    "site.networks. The others are forged, or came through a mailing list."
)


class Refused(NamedTuple):
    """A recipient for whom the proxy's next hop did not take the message."""

    recipient: str
    reply: str

    @property
    def action(self) -> str:
        return "bounce" if self.reply.startswith("5") else "defer"


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """`sender` is the From address, and `user` the one whose corrections counted, or ""."""

    time: float
    verdict: Result
    action: str
    front_end: str = ""
    score: float | None = None
    findings: tuple[Finding, ...] = ()
    cause: str = ""  # of "unscanned"
    message_id: str = ""
    queue_id: str = ""
    sender: str = ""
    sender_name: str = ""
    subject: str = ""
    envelope: Envelope = NO_ENVELOPE
    user: str = SITE
    people: tuple[str, ...] = ()  # the users whom it concerns, with aliases resolved
    outgoing: bool = False
    other_verdict: Side | None = None
    identity: bytes = b""
    refusals: tuple[Refused, ...] = ()
    id: int = 0  # this and the next two are set by the store
    is_dismissed: bool = False
    corrections: dict[str, Side] = {}  # from the ledger: by owner, oldest first

    @property
    def correction(self) -> Side | None:
        return next(reversed(self.corrections.values()), None)

    @property
    def comparison(self) -> Literal["", "agreed", "only_ours", "only_theirs"]:
        """Whether both filters or neither called it spam, or else which one did."""
        if self.other_verdict is None or self.verdict == "unscanned":
            return ""
        if (self.other_verdict == "spam") == (self.verdict == "spam"):
            return "agreed"
        return "only_ours" if self.verdict == "spam" else "only_theirs"

    @property
    def is_disputed(self) -> bool:
        return self.comparison.startswith("only")

    @property
    def is_doubtful(self) -> bool:
        return not self.outgoing and (self.verdict == "unsure" or self.is_disputed)


DECODER = msgspec.msgpack.Decoder(Record)


@functools.lru_cache(maxsize=1024)
def family_of(finding: str) -> str:
    """TEXT_nn for TEXT_07 and TEXT_99 alike. Any other finding stands alone."""
    return f"{model[1]}_nn" if (model := OF_MODEL.fullmatch(finding)) else finding


class Kept(NamedTuple):
    """A record and its ledger extract, which is empty for unscanned and most outgoing mail."""

    record: Record
    packed: bytes = b""

    def extract(self) -> Extract | None:
        return unpack(self.packed) if self.packed else None

    def entry(self, is_spam: bool) -> Entry:
        """The same entry as `learn` would make of the message itself."""
        record, extract = self.record, self.extract()
        if extract is None:
            raise DataError(f"the text of scan {record.id} was not kept, so it cannot be learned")
        return Entry(record.identity, is_spam, record.time, f"history:{record.id}", pack(extract))


def kept_of(
    scan: Scan,
    config: Config,
    front_end: str,
    queue_id: str | None = None,
    *,
    envelope: Envelope = NO_ENVELOPE,
    action: str | None = None,
    refusals: Iterable[tuple[str, str]] = (),
    at: float | None = None,
) -> Kept:
    """`action` is what was done, if not what was decided.

    `envelope` names the recipients that the scan was for, and stands in if the scan failed.
    """
    outcome, case = scan.outcome, scan.case
    if case:
        recipients = envelope.recipients or case.envelope.recipients
        envelope = msgspec.structs.replace(case.envelope, recipients=recipients)
    envelope = printable(envelope)
    names = [*envelope.recipients, _plain(case.owner if case else SITE)]
    if case and case.is_outgoing:
        names += [envelope.auth_user or "", envelope.mail_from or ""]
    record = Record(
        time.time() if at is None else at,
        "unscanned" if isinstance(outcome, Unscanned) else outcome.verdict,
        action or scan.action.name,
        front_end,
        queue_id=_plain(queue_id or ""),
        envelope=envelope,
        people=tuple({owner_of(name, config.aliases): 0 for name in names if name}),
        refusals=tuple([Refused(_plain(name), _plain(reply)) for name, reply in refusals]),
    )
    if isinstance(outcome, Unscanned):
        return Kept(msgspec.structs.replace(record, cause=_plain(outcome.cause)))
    assert case is not None
    message = case.message
    record = msgspec.structs.replace(
        record,
        score=outcome.score,
        findings=outcome.findings,
        message_id=message_id_of(case),
        sender=_plain(message.origin.as_written),
        sender_name=_plain(message.origin.name),
        subject=one_line(message.subject, _MAX_SUBJECT),
        user=_plain(case.owner),
        outgoing=case.is_outgoing,
        other_verdict=other_verdict(message.fields) if config.actions.runs_beside_another else None,
        identity=case.identity,
    )
    if record.outgoing and record.verdict != "spam":  # what our own people write stays private
        return Kept(record)
    return Kept(record, pack(Extract(message, case.envelope, case.facts)))


def message_id_of(case: Case) -> str:
    return _plain(decode_field(case.message.field("message-id")[:_MAX_TEXT]).strip())


def _plain(text: str) -> str:
    return one_line(text, _MAX_TEXT)


class UnprovenSender(NamedTuple):
    """Who sends as the site without authentication."""

    address: str
    client: str
    scans: int


class Counts(msgspec.Struct, frozen=True):
    """Scans of incoming mail, except that `outgoing` counts the rest, and corrections count
    messages. `agreed`, `only_ours` and `only_theirs` compare our "spam" with the other filter's."""

    ham: int = 0
    unsure: int = 0
    spam: int = 0
    unscanned: int = 0
    rejected: int = 0
    outgoing: int = 0
    corrected_to_spam: int = 0
    corrected_to_ham: int = 0
    agreed: int = 0
    only_ours: int = 0
    only_theirs: int = 0

    @property
    def scans(self) -> int:
        return self.ham + self.unsure + self.spam + self.unscanned

    @property
    def disputed(self) -> int:
        return self.only_ours + self.only_theirs


class Stats(msgspec.Struct, frozen=True):
    days: dict[str, Counts]  # by local date, such as "2026-03-01", oldest first
    total: Counts
    findings: dict[str, int]  # by family, commonest first


def counters_of(record: Record) -> list[str]:
    if record.outgoing:
        return ["outgoing"]
    counters = [record.verdict, *{f"finding {finding.name}" for finding in record.findings}]
    if record.action == "reject":
        counters.append("rejected")
    return [*counters, record.comparison] if record.comparison else counters


def stats_of(rows: Iterable[tuple[str, str, int]]) -> Stats:
    days: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    findings: collections.Counter[str] = collections.Counter()
    for day, name, count in sorted(rows):
        if name.startswith("finding "):
            findings[family_of(name.removeprefix("finding "))] += count
        else:
            days[day][name] += count
    return Stats(
        {day: Counts(**counts) for day, counts in days.items()},
        Counts(**sum(days.values(), collections.Counter())),
        dict(findings.most_common()),
    )
