"""What an inline CSS style does to the text under it. Nothing here raises."""

import functools
import re
from typing import NamedTuple

_DECLARATION = re.compile(
    r";\s*+(display|visibility|opacity|font)(?:-size)?\s*+:\s*+([^;!]*+)(!\s*+important)?"
)
_ZERO = re.compile(r"0(?!\.\d*[1-9])")
_TINY = re.compile(rf"{_ZERO.pattern}|[01](?:\.\d+)?px")
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table")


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
    found = _DECLARATION.findall(f";{style.lower()}")
    # The last declaration wins, unless an earlier one is !important.
    values = {name: value for name, value, _ in found}
    values |= {name: value for name, value, important in found if important}
    display, font, visibility = values.get("display"), values.get("font"), values.get("visibility")
    return Style(
        (display or "").startswith("none") or bool(_ZERO.match(values.get("opacity", ""))),
        bool(_TINY.match(font)) if font else None,
        visibility.startswith(("hidden", "collapse")) if visibility else None,
        (display or "").startswith(_BLOCK_DISPLAYS),
        bool(display),
    )
