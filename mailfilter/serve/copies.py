"""From each recipient's verdict to the copies of a message: those passed on, and the one held."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from mailfilter.engine import Scan
from mailfilter.errors import describe
from mailfilter.featurize.mime.fields import Bytes
from mailfilter.headers import place_of_fields, splice
from mailfilter.ledger.sender_lists import seal_key
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve.log import log
from mailfilter.serve.spool import releasing
from mailfilter.state.folder import State
from mailfilter.state.senders import SenderLists
from mailfilter.verdict import SPAM_SCORE, Verdict

_HOLD_SECONDS = 10  # a store that hangs must not stop the mail
_HOLDING = ThreadPoolExecutor(2)  # its threads start at the first message, after any fork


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
        """For one copy: the site's verdict, unless these recipients all differ from it."""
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


async def hold(scan: Scan, raw: Bytes, received: bytes, recipients: Sequence[str]) -> str | None:
    """The id of the stored message, or None if it must be delivered instead.

    It is stored as it will be released: with a Received line, and without any X-Spam field.
    """

    def store() -> str:
        assert scan.case is not None
        head, offset = splice(raw, scan.outcome, msgspec.structs.replace(scan.action, name="pass"))
        start = place_of_fields(raw)
        content = b"".join([head[:start], received, head[start:], memoryview(raw)[offset:]])
        with open_quarantine(scan.case.config) as quarantine:
            quarantine.expire()
            # Now, so that every host has the key long before anything is released.
            if not SenderLists.load(state := State(quarantine.config.state_folder)).seal_key:
                seal_key(quarantine.ledger, state)
            return quarantine.hold(content, scan.case, recipients)

    try:
        storing = asyncio.get_running_loop().run_in_executor(_HOLDING, releasing, raw, store)
        return await asyncio.wait_for(storing, _HOLD_SECONDS)
    except Exception as error:
        cause = "the ledger is slow to answer" if type(error) is TimeoutError else describe(error)
        log("cannot hold a message; delivering it with its tags", cause=cause)
        return None


def _score(scan: Scan) -> float:
    return scan.outcome.score if isinstance(scan.outcome, Verdict) else 0.0


def _side(scan: Scan) -> tuple[bool, bool]:
    return _score(scan) >= SPAM_SCORE, scan.action.name == "reject"
