"""Whether text can be seen, given its element's style and what that inherits.

Nothing is laid out, so text that another element covers counts as seen. Nothing here raises.
"""

import functools
from operator import sub

from mailfilter.featurize.html.boxes import is_indented_away, is_out_of_view
from mailfilter.featurize.html.colours import BLACK, WHITE, Colour, painted
from mailfilter.featurize.html.declarations import FONT_PIXELS, INHERITED, RARE, Style

Look = Style  # what an element passes on to its text and its children
PLAIN: Look = {
    "color": BLACK,  # None where it is not known
    "background-color": WHITE,  # None over an image
    "font-size": FONT_PIXELS,
    "opacity": 1.0,
    "visibility": True,
    "is indented away": False,
    "variables": {},
}
GONE: Look = PLAIN | {"font-size": 0.0}  # which no descendant can undo
Effect = tuple[Style, bool]  # what an element changes, or GONE, and whether it is a block

_LEGIBLE_PIXELS = 4  # of font size
_LARGEST_PIXELS = 10_000  # of font size, as in browsers
_FAINT = 20  # of 255, in the channel that differs most from the background: #eee on white
_INLINE = ("inline", "contents", "initial", "unset")


def effect_of(style: Style, natural: str) -> Effect:
    """`natural` is the element's display where the style names none."""
    display = style.get("display", natural)
    if display == "none" or (RARE in style and is_out_of_view(style, display)):
        return GONE, False
    if style.get("background-image"):
        style["background-color"] = None
    if RARE in style:
        if (fill := style.get("text-fill-color", INHERITED)) is not INHERITED:
            style["color"] = fill
        if style.get("background-clip") == "text" or style.get("text-shadow", "none") != "none":
            style["color"] = None
        if style.get("animation-name", style.get("animation", "none")) != "none":
            style["opacity"] = 1.0
        if "text-indent" in style and (is_away := is_indented_away(style, display)) is not None:
            style["is indented away"] = is_away
    # Inline blocks are columns if they began as blocks, and else may stand inside a word.
    is_inline = display in _INLINE or (natural == "inline" and display.startswith("inline"))
    return {name: style[name] for name in PLAIN if name in style}, not is_inline


def styled(parent: Look, style: Style) -> Look:
    if style is GONE:
        return GONE
    look = parent | style
    if look["color"] is INHERITED:
        look["color"] = parent["color"]
    if look["visibility"] is INHERITED:
        look["visibility"] = parent["visibility"]
    if type(look["font-size"]) is tuple:
        look["font-size"] = look["font-size"][0] * min(parent["font-size"], _LARGEST_PIXELS)
    if "opacity" in style:
        look["opacity"] *= parent["opacity"]
    if (paint := look["background-color"]) is INHERITED:  # from the text
        look["background-color"] = look["color"]
    elif paint and paint[3] < 1:
        behind = parent["background-color"]
        look["background-color"] = behind and painted(paint, behind)
    return look


def takes_room(look: Look) -> bool:
    return bool(look["font-size"] >= _LEGIBLE_PIXELS)


def is_seen(look: Look) -> bool:
    if look["font-size"] < _LEGIBLE_PIXELS or look["is indented away"] or not look["visibility"]:
        return False
    return bool(_contrast(look["color"], look["background-color"]) * look["opacity"] > _FAINT)


def in_quirky_table(parent: Look, body: Look) -> Look:
    """In quirks mode a table inherits no size, and only the body's colour.

    Webmail shows a message in its own page, without quirks, so either colour may be the real one.
    """
    colour = parent["color"] if parent["color"] == body["color"] else None
    return parent | {"color": colour, "font-size": FONT_PIXELS, "is indented away": False}


@functools.lru_cache(maxsize=1024)
def _contrast(colour: Colour | None, backdrop: Colour | None) -> float:
    apart = max(map(abs, map(sub, colour[:3], backdrop))) if colour and backdrop else 255
    return apart * (colour[3] if colour else 1)
