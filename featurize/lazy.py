"""An attribute that is worked out when it is first read.

In Python 3.11, `functools.cached_property` takes one lock for all instances. That lets a large
message in a thread hold up a server's loop, and makes a first read take 1.7 µs instead of 0.7.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class lazy(Generic[_T]):
    def __init__(self, work_out: Callable[[Any], _T]) -> None:
        self._work_out, self._name = work_out, work_out.__name__

    def __get__(self, instance: object, _owner: type | None = None) -> _T:
        value = self._work_out(instance)
        setattr(instance, self._name, value)  # which hides this descriptor from then on
        return value
