"""From each recipient's verdict to the copies of a message: those passed on, and the one held."""

import asyncio
import email.utils
import re
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from mailfilter.engine import Scan
from mailfilter.envelope import Envelope
from mailfilter.errors import describe
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.headers import place_of_fields, splice
from mailfilter.ledger.senders import seal_key
from mailfilter.policy import Action
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve.log import log
from mailfilter.serve.spool import in_thread
from mailfilter.state.folder import State
from mailfilter.state.senders import SenderLists
from mailfilter.verdict import SPAM_SCORE, Outcome, Verdict

_HOLD_SECONDS = 10  # a store that hangs must not stop the mail
_HOLDING = ThreadPoolExecutor(2)  # its threads start at the first message, after any fork
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,255}|\[[A-Za-z0-9.:]{1,60}\]")
_PLAIN_ADDRESS = re.compile(r"[A-Za-z0-9_.+=@-]{0,254}")


class Scans(NamedTuple):
    """`each` is in the order of the recipients. Those with no verdict of their own get `shared`."""

    shared: Scan
    each: list[Scan]

    @property
    def to_hold(self) -> list[int]:
        return [place for place, scan in enumerate(self.each) if scan.action.holds]

    def mildest(self, places: Sequence[int]) -> Scan:
        return min((self.each[place] for place in places), key=_score)

    def with_one_reply(self) -> "Scans":
        """Where one reply answers for all, a message is refused only if it is for each of them."""
        if all(scan.action.name == "reject" for scan in self.each):
            return self
        shared, *each = (
            scan._replace(action=scan.action.without_rejecting())
            for scan in (self.shared, *self.each)
        )
        return Scans(shared, each)

    def together(self, places: Sequence[int]) -> Scan:
        """The verdict of one copy for these recipients: their mildest.

        If they disagree, and any of them sides with the site, it is the site's.
        """
        own = [self.each[place] for place in places] or [self.shared]
        if len({scan.outcome for scan in own}) > 1 and _side(self.shared) in map(_side, own):
            return self.shared
        return min(own, key=_score)

    def copies(self, stands_apart: Callable[[Scan], bool]) -> list[tuple[list[int], Scan]]:
        """The recipients of each, by their places, and its scan. The one to hold comes last."""
        groups: dict[Hashable, list[int]] = {}
        for place, scan in enumerate(self.each):
            if not scan.action.holds:
                groups.setdefault(stands_apart(scan) and scan.outcome, []).append(place)
        copies = [(places, never_held(self.together(places))) for places in groups.values()]
        return [*copies, (self.to_hold, self.mildest(self.to_hold))] if self.to_hold else copies


def never_held(scan: Scan) -> Scan:
    return scan._replace(action=msgspec.structs.replace(scan.action, may_hold=False))


def to_only(envelope: Envelope, places: Sequence[int]) -> Envelope:
    recipients = tuple([envelope.recipients[place] for place in places])
    is_all = recipients == envelope.recipients
    return envelope if is_all else msgspec.structs.replace(envelope, recipients=recipients)


def received_line(envelope: Envelope, hostname: str, protocol: str, identifier: str) -> bytes:
    """RFC 5321 4.4. What a client said goes in only if it is plain enough to be harmless."""
    client, recipients = str(envelope.ip), envelope.recipients
    name = envelope.helo if _PLAIN_NAME.fullmatch(envelope.helo or "") else "unknown"
    lines = [f"Received: from {name} ([{'IPv6:' if ':' in client else ''}{client}])"]
    if _PLAIN_ADDRESS.fullmatch(sender := envelope.mail_from or ""):
        lines.append(f"(envelope-from <{sender}>)")
    lines.append(f"by {hostname} (mailfilter) with {protocol} id {identifier}")
    # Naming one of several recipients would give away a blind copy.
    if len(recipients) == 1 and _PLAIN_ADDRESS.fullmatch(recipients[0]):
        lines.append(f"for <{recipients[0]}>")
    return ("\r\n\t".join(lines) + f";\r\n\t{email.utils.formatdate(localtime=True)}\r\n").encode()


def stamp(raw: Bytes, outcome: Outcome, trace: bytes, action: Action) -> tuple[bytes, int]:
    """As `splice`, with our trace fields just above the verdict.

    At the very top they would swallow a first line that starts with white space.
    """
    head, offset = splice(raw, outcome, action)
    start = place_of_fields(raw)
    return head[:start] + trace + head[start:], offset


async def hold(scan: Scan, raw: Bytes, received: bytes, recipients: Sequence[str]) -> str | None:
    """The id of the stored message, or None if it must be delivered instead.

    It is stored as it will be released: with a Received line, and without any X-Spam field.
    """

    def store() -> str:
        assert scan.case is not None
        untagged = msgspec.structs.replace(scan.action, name="pass")
        head, offset = stamp(raw, scan.outcome, received, untagged)
        content = b"".join([head, memoryview(raw)[offset:]])
        with open_quarantine(scan.case.config) as quarantine:
            quarantine.expire()
            # Now, so that every host has the key long before anything is released.
            if not SenderLists.load(state := State(quarantine.config.state_folder)).seal_key:
                seal_key(quarantine.ledger, state)
            return quarantine.hold(content, scan.case, recipients)

    try:
        return await asyncio.wait_for(in_thread(_HOLDING, store, raw), _HOLD_SECONDS)
    except Exception as error:
        cause = "the ledger is slow to answer" if type(error) is TimeoutError else describe(error)
        log("cannot hold a message; delivering it with its tags", cause=cause)
        return None


def _score(scan: Scan) -> float:
    return scan.outcome.score if isinstance(scan.outcome, Verdict) else 0.0


def _side(scan: Scan) -> tuple[bool, bool]:
    return _score(scan) >= SPAM_SCORE, scan.action.name == "reject"
