"""The base of every table in the config file, and the kinds of value that several share."""

from typing import Annotated

import msgspec

Points = Annotated[float, msgspec.Meta(ge=-10_000, le=10_000)]
_FORMS: dict[str, str] = {}  # by pattern, as msgspec's errors show it


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable settings. A key that is not declared is an error, so typos show."""


def matching(pattern: str, form: str) -> msgspec.Meta:
    """For a text that must match as a whole. `form` says in words what that takes."""
    pattern = rf"\A(?:{pattern})\Z"
    _FORMS[repr(pattern)] = form
    return msgspec.Meta(pattern=pattern)


def in_plain_words(error: Exception) -> str:
    text = str(error).replace("Object contains unknown field", "unknown key")
    for pattern, form in _FORMS.items():
        text = text.replace(f"`str` matching regex {pattern}", form)
    return text.replace("`$.", "`")
