"""Regular expressions that are compiled at their first use.

`filter` starts a process for each message, which needs only about half of our patterns. Compiling
the others would add 17 ms, or 6%.
"""

import re
from typing import Any, AnyStr, cast


class _Lazy:
    def __init__(self, source: Any, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(*self._arguments), name)
        setattr(self, name, value)  # later uses cost no more than with a real pattern
        return value


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Use its own methods: the functions of `re` would not take it."""
    return cast(re.Pattern[AnyStr], _Lazy(source, flags))
