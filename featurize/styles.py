"""What an inline CSS style does to the text under it. Nothing here raises."""

import functools
import re
from typing import NamedTuple

_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
# A browser skips a declaration whose value it does not know.
_DECLARATION = re.compile(
    rf";\s*+(display(?=\s*+:\s*+(?:none|inline|contents|{'|'.join(_BLOCK_DISPLAYS)}))"
    r"|visibility(?=\s*+:\s*+(?:visible|hidden|collapse))|opacity|font(?:-size)?)"
    r"\s*+:\s*+([^;!]++)(!\s*+important)?"
)
_ZERO = re.compile(r"(?:0++\.?0*+|\.0++)(?![\d.])")
_TINY = re.compile(rf"{_ZERO.pattern}|0*+1?(?:\.\d+)?px")
_RELATIVE_SIZE = re.compile(r"[\d.]++(?:em|ex|%)|inherit|larger|smaller")


class Style(NamedTuple):
    """Descendants can undo `is_tiny` and `is_invisible`, which are None where they are inherited.
    Layouts use a tiny font to close gaps."""

    is_gone: bool
    is_tiny: bool | None
    is_invisible: bool | None
    is_block: bool
    sets_display: bool


@functools.lru_cache(maxsize=1024)
def read_style(style: str) -> Style:
    found = _DECLARATION.findall(";" + _COMMENT.sub("", style.lower()))
    # The last declaration wins, unless an earlier one is !important.
    found.sort(key=lambda declaration: bool(declaration[2]))
    values = {name.removesuffix("-size"): value for name, value, _ in found}
    display, font, visibility = values.get("display"), values.get("font"), values.get("visibility")
    return Style(
        (display or "").startswith("none") or bool(_ZERO.match(values.get("opacity", ""))),
        _is_tiny(font) if font else None,
        visibility.startswith(("hidden", "collapse")) if visibility else None,
        (display or "").startswith(_BLOCK_DISPLAYS),
        bool(display),
    )


def _is_tiny(size: str) -> bool | None:
    if _TINY.match(size):
        return True
    return None if _RELATIVE_SIZE.match(size) else False
