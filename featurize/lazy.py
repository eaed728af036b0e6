"""Attributes and regular expressions that are worked out when they are first used.

`filter` starts a process for each message, which needs only about half of our patterns. Compiling
the others would add 17 ms, or 6%. And in Python 3.11 `functools.cached_property` takes one lock for
all instances, which lets a large message in a thread hold up a server's loop.
"""

import re
from collections.abc import Callable
from typing import Any, AnyStr, Generic, TypeVar, cast

_T = TypeVar("_T")


class lazy(Generic[_T]):
    def __init__(self, work_out: Callable[[Any], _T]) -> None:
        self._work_out, self._name = work_out, work_out.__name__

    def __get__(self, instance: object, _owner: type | None = None) -> _T:
        value = self._work_out(instance)
        setattr(instance, self._name, value)  # which hides this descriptor from then on
        return value


class _Pattern:
    def __init__(self, source: Any, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(*self._arguments), name)
        setattr(self, name, value)  # later uses cost no more than with a real pattern
        return value


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Use its own methods: the functions of `re` would not take it."""
    return cast(re.Pattern[AnyStr], _Pattern(source, flags))
