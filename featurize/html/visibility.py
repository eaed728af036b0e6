"""Whether text can be seen, given its element's style and what that inherits.

Nothing is laid out, so text that another element covers counts as seen, and a child that is moved
back out of a hidden box stays hidden. Nothing here raises.
"""

import functools
from operator import sub

from mailfilter.featurize.html.declarations import (
    BLACK,
    FONT_PIXELS,
    INHERITED,
    RARE,
    SCREEN_PIXELS,
    WHITE,
    Colour,
    Style,
    painted,
    pixels,
)
from mailfilter.featurize.lazy import lazy_pattern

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
_SLIT_PIXELS = 2  # a box no larger than this shows nothing
_OFF_SCREEN_PIXELS, _FAR_PIXELS = 500, 3000  # up or left; down or right
_PLACED_PIXELS = 200  # up or left, for a box that starts from a corner and not from the flow
_NUMBER = lazy_pattern(r"-?[\d.]++[a-z%]*+")
_FLATTENED = lazy_pattern(r"scale[xy]?\((?:[^,)]*+, ?)?0(?:\.0\d*+)? ?[,)]")
_SHIFT = lazy_pattern(r"translate\w*+\(([^)]*+)")
_FADED = lazy_pattern(r"opacity\( ?0(?:\.0\d*+)?%? ?\)")
_CLIPPED_AWAY = lazy_pattern(r"inset\( ?(?:[5-9]\d|100)%|circle\( ?0(?![.\d])")


def effect_of(style: Style, natural: str) -> Effect:
    """`natural` is the element's display where the style names none."""
    display = style.get("display", natural)
    if display == "none" or (RARE in style and _is_out_of_view(style, display)):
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
        if "text-indent" in style and (is_away := _is_indented_away(style, display)) is not None:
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


def _is_box(style: Style, display: str) -> bool:
    is_placed = style.get("position") in ("absolute", "fixed")
    return display != "inline" or is_placed or style.get("float") in ("left", "right")


def _is_indented_away(style: Style, display: str) -> bool | None:
    """None for an inline element, whose indent has no effect."""
    if not _is_box(style, display):
        return None
    indent = pixels(style["text-indent"]) or 0
    is_cut = style.get("overflow", False) and style.get("white-space") == "nowrap"
    return indent <= -_OFF_SCREEN_PIXELS or (is_cut and indent >= SCREEN_PIXELS)


def _is_out_of_view(style: Style, display: str) -> bool:
    get = style.get
    is_placed = get("position") in ("absolute", "fixed")
    is_box = _is_box(style, display)
    # A table and its cells grow to hold their text.
    if get("overflow") and is_box and not display.startswith("table") and _is_shut(style):
        return True
    if _is_moved_away(style, is_placed, is_box):
        return True
    if is_placed and len(edges := _lengths(get("clip", ""))) == 4:
        top, right, bottom, left = edges
        if min(bottom - top, right - left) <= _SLIT_PIXELS:
            return True
    transform = f"{get('transform')} scale({get('scale')}) translate({get('translate')})"
    shifts = _lengths(" ".join(_SHIFT.findall(transform)).replace("%", ""))
    return bool(_CLIPPED_AWAY.match(get("clip-path", "")) or _FADED.search(get("filter", ""))) or (
        is_box
        and (
            bool(_FLATTENED.search(transform))
            or any(map(_is_off_screen, shifts))
            or get("content-visibility") == "hidden"
        )
    )


def _is_moved_away(style: Style, is_placed: bool, is_box: bool) -> bool:
    """By the sum of its offsets, since centring moves a box one way and then back."""

    def length(name: str) -> float:
        return pixels(style.get(name, "")) or 0

    def offset(name: str) -> float:
        # Half of a width, back from a parent that was moved forward by half, is centring too.
        return 0 if style.get(name) in ("-50%", "-50vw") else length(name)

    across = offset("margin-left") + length("padding-left")
    down = offset("margin-top") if is_box else 0
    if not is_placed and style.get("position") != "relative":
        return min(across, down) <= -_OFF_SCREEN_PIXELS
    across += offset("left") or -offset("right")
    down += offset("top") or -offset("bottom")
    corner = min(across if "left" in style else 0, down if "top" in style else 0)
    return (is_placed and corner <= -_PLACED_PIXELS) or any(map(_is_off_screen, (across, down)))


def _is_shut(style: Style) -> bool:
    def exceeds_slit(*names: str) -> list[bool]:
        lengths = (pixels(style[name]) for name in names if name in style)
        return [length > _SLIT_PIXELS for length in lengths if length is not None]

    # Text overflows into the padding below it, which is how boxes of a fixed shape are made.
    sides = _lengths(style.get("padding", "")) or [0]
    is_padded = sides[2 if sides[2:] else 0] > FONT_PIXELS or any(exceeds_slit("padding-bottom"))
    is_flat = not all(exceeds_slit("height", "max-height")) and not any(exceeds_slit("min-height"))
    is_thin = not all(exceeds_slit("width", "max-width")) and not any(exceeds_slit("min-width"))
    return (is_flat and not is_padded) or is_thin


def _is_off_screen(offset: float | None) -> bool:
    return offset is not None and not -_OFF_SCREEN_PIXELS < offset < _FAR_PIXELS


def _lengths(value: str) -> list[float]:
    return [pixels(number) or 0 for number in _NUMBER.findall(value)]
