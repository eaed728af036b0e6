"""What a mail program shows of a calendar invitation (RFC 5545).

It is read line by line, so a broken or cut one gives what it has. Nothing here raises.
"""

import re
from collections.abc import Iterator

from mailfilter.featurize.lazy import lazy_pattern

_FOLD = lazy_pattern(rb"\r?\n[ \t]")  # RFC 5545 3.1: it may fall inside a character
_PROPERTY = lazy_pattern(
    r"^(begin|end|summary|location|description|comment|x-alt-desc|url|attach)"
    r'((?:;(?:[^":\n]++|"[^"\n]*+")*+)?):(.*+)',
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)
# Google Calendar writes HTML into the plain description, and shows it so.
_MARKUP = lazy_pattern(r"<(?:br ?/?|/(?:a|b|div|i|li|p|span|u))>", re.IGNORECASE)
_UNSHOWN = ("valarm", "vtimezone")


def unfolded(content: bytes) -> bytes:
    return _FOLD.sub(b"", content)


def shown_properties(calendar: str) -> Iterator[tuple[str, str]]:
    """Each is "text", "html" or "link", and its value. `calendar` is unfolded."""
    is_shown = True
    for name, parameters, value in _PROPERTY.findall(calendar):
        name, value = name.lower(), value.strip()
        if name in ("begin", "end"):
            is_shown = name == "end" or value.lower() not in _UNSHOWN
        elif not is_shown or "base64" in parameters.lower():
            continue
        elif name in ("url", "attach"):
            yield "link", value
        elif name == "description" and _MARKUP.search(value):
            yield "html", _unescaped(value).replace("\n", "<br>")
        else:
            yield "html" if name == "x-alt-desc" else "text", _unescaped(value)


def _unescaped(value: str) -> str:
    value = value.replace("\\\\", "\0").replace("\\n", "\n").replace("\\N", "\n")
    return value.replace("\\,", ",").replace("\\;", ";").replace("\0", "\\")
