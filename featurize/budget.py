"""The work that reading one message may take, over all its parts.

Work is counted as it is done, in steps of a few microseconds, and never timed: a message reads
the same on every machine. Running out is no error. The work is left undone, and `unread` says so.
"""

from collections.abc import Callable, Hashable
from typing import TypeVar

MAX_STEPS = 400_000
BYTES_A_STEP = 32  # of text that is decoded and searched
# After this many characters that show, the rest of a part is only more of a long message.
LONG_TEXT = 10_000

_Item = TypeVar("_Item")


class Budget:
    __slots__ = ("_steps", "_whole", "is_cut", "left", "unread")

    def __init__(self, steps: int = MAX_STEPS, whole: "Budget | None" = None) -> None:
        self.left, self._steps, self._whole = steps, steps, whole
        self.is_cut = False  # whether any work was left undone
        self.unread = ""  # what it was, if that may conceal the message

    def half(self) -> "Budget":
        """A share for one job, so that padding there leaves room for the jobs after it."""
        return Budget(self.left // 2, self)

    def spend(self, steps: int, what: str) -> bool:
        """Whether that work on `what` may be done."""
        if steps > self.left:
            self.give_up(what)
            return False
        self.left -= steps
        whole = self._whole
        while whole is not None:
            whole.left -= steps
            whole = whole._whole
        return True

    def charge(self, steps: int, what: str) -> None:
        """For work that is done already."""
        if not self.spend(steps, what):
            self.spend(self.left, what)

    def give_up(self, what: str, shown: int = 0) -> None:
        """`shown` is how many characters of the text had been read."""
        self.is_cut = True
        if shown < LONG_TEXT:
            self.unread = self.unread or what
        if self._whole:
            self._whole.give_up(what, shown)

    def settle(self, apart: "Budget", shown: int) -> None:
        """Pays for a job that had a budget of its own, since a long text may use that up."""
        self.charge(apart._steps - apart.left, apart.unread)
        if apart.unread:
            self.give_up(apart.unread, shown)


def varied(items: list[_Item], limit: int, kind: Callable[[_Item], Hashable]) -> list[_Item]:
    """At most `limit`, in order. Each kind gets a place first, so repeats crowd out nothing."""
    if len(items) <= limit:
        return items
    firsts = {kind(items[index]): index for index in reversed(range(len(items)))}
    places = dict.fromkeys([*sorted(firsts.values()), *range(limit)])
    return [items[index] for index in sorted(list(places)[:limit])]
