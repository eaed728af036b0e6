"""The administrator's own rules: a pattern, where to search for it, and its points.

Patterns are RE2's, which match in linear time. RE2 is imported only when there is a rule.
"""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any

from mailfilter.config.section import Points, Section, matching

_PLACES = ("header", "body", "link", "attachment")


class Rule(Section, frozen=True):
    """`body`, `link` and `attachment` are true, or else hold the pattern themselves."""

    name: Annotated[str, matching("[A-Za-z0-9_-]{1,64}", "up to 64 letters, digits, - and _")]
    points: Points
    pattern: str = ""
    header: Annotated[str, matching("[!-9;-~]*", 'the name of a field, such as "Subject"')] = ""
    body: bool | str = False
    link: bool | str = False
    attachment: bool | str = False
    description: str = ""

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, place)) for place in _PLACES) != 1:
            raise ValueError("it needs exactly one of `header`, `body`, `link` and `attachment`")
        if len(self._patterns) != 1:
            raise ValueError("it needs exactly one `pattern`")
        _searcher(self._patterns[0])

    @property
    def place(self) -> str:
        return next(place for place in _PLACES if getattr(self, place))

    @property
    def _patterns(self) -> list[str]:
        given = (self.pattern, self.body, self.link, self.attachment)
        return [pattern for pattern in given if pattern and isinstance(pattern, str)]

    def first_match(self, texts: list[bytes]) -> str | None:
        """What the pattern matches first in these UTF-8 texts."""
        match = next(filter(None, map(_searcher(self._patterns[0]), texts)), None)
        return match[0].decode(errors="replace") if match else None


def naming_the_rule(cause: str, document: dict[str, Any]) -> str:
    """A validation error gives only a rule's position in the file."""
    position = re.search(r" - at `rules\[(\d+)\][^`]*`$", cause)
    rule = document["rules"][int(position[1])] if position else None
    return f"rule {rule['name']!r}: {cause}" if isinstance(rule, dict) and "name" in rule else cause


@functools.cache
def _searcher(pattern: str) -> Callable[[bytes], re.Match[bytes] | None]:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        search: Callable[[bytes], re.Match[bytes] | None]
        search = re2.compile(pattern.encode(), options).search
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(
            f"bad pattern: {cause} (the syntax is RE2's, without look-around or back-references)"
        ) from error
    return search
