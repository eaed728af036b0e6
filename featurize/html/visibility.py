"""Whether text can be seen, given its element's style and what that inherits.

Nothing is laid out, so text that another element covers counts as seen. Nothing here raises.
"""

import functools
from operator import sub

import msgspec

from mailfilter.featurize.html.boxes import is_indented_away, is_out_of_view, may_hide
from mailfilter.featurize.html.colours import BLACK, WHITE, Colour, painted
from mailfilter.featurize.html.declarations import FONT_PIXELS, INHERITED, UNKNOWN, Declared

_LEGIBLE_PIXELS = 4  # of font size
_LARGEST_PIXELS = 10_000  # of font size, as in browsers
_FAINT = 20  # of 255, in the channel that differs most from the background: #eee on white
_INLINE = ("inline", "contents", "initial", "unset")


class Look(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """What an element passes on to its text and its children."""

    is_seen: bool = True
    takes_room: bool = True
    is_gone: bool = False  # which no descendant can undo
    is_visible: bool = True
    size: float = FONT_PIXELS
    opacity: float = 1.0
    colour: Colour | None = BLACK  # None where it is not known
    backdrop: Colour | None = WHITE  # None over an image
    is_indented: bool = False  # off the screen


PLAIN = Look()
GONE = Look(is_seen=False, takes_room=False, is_gone=True)


class Effect(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """What one element's style does. None leaves a property as it is inherited."""

    is_block: bool
    needs_sizes: bool = False  # the box may be moved or cut off, so its size and place count
    is_felt: bool = True  # else the look stays as it is
    is_gone: bool = False
    is_visible: bool | None = None
    size: tuple[float, float] | None = None
    opacity: float = 1.0
    ink: Colour | str | None = None
    paint: Colour | str | None = None
    is_indented: bool | None = None


def effect_of(style: Declared, natural: str) -> Effect:
    """`natural` is the element's display where the style names none."""
    get = style.get
    display = get("display", natural)
    if display == "none":
        return Effect(is_block=False, is_gone=True)
    needs_sizes = may_hide(style)
    if needs_sizes and is_out_of_view(style, display):
        return Effect(is_block=False, needs_sizes=True, is_gone=True)
    is_outlined = get("background-clip") == "text" or get("text-shadow", "none") != "none"
    is_animated = get("animation-name", get("animation", "none")) != "none"
    is_visible, size = get("visibility"), get("font-size")
    opacity = 1.0 if is_animated else get("opacity", 1.0)
    ink = UNKNOWN if is_outlined else get("text-fill-color") or get("color")
    paint = UNKNOWN if get("background-image") else get("background-color")
    # Inline blocks are columns if they began as blocks, and else may stand inside a word.
    is_inline = display in _INLINE or (natural == "inline" and display.startswith("inline"))
    indented = is_indented_away(style, display) if "text-indent" in style else None
    is_felt = bool(size or ink or paint) or (opacity, is_visible, indented) != (1, None, None)
    return Effect(
        not is_inline, needs_sizes, is_felt, False, is_visible, size, opacity, ink, paint, indented
    )


@functools.lru_cache(maxsize=4096)
def styled(parent: Look, effect: Effect) -> Look:
    if effect.is_gone:
        return GONE
    font, ink, paint, is_visible = effect.size, effect.ink, effect.paint, effect.is_visible
    if is_visible is None:
        is_visible = parent.is_visible
    size = min(font[0] + font[1] * parent.size, _LARGEST_PIXELS) if font else parent.size
    opacity, colour, backdrop = parent.opacity * effect.opacity, parent.colour, parent.backdrop
    if ink and ink != INHERITED:
        colour = None if isinstance(ink, str) else ink
    if paint:
        if isinstance(paint, str):
            backdrop = colour if paint == INHERITED else None
        else:
            backdrop = paint if paint[3] == 1 else backdrop and painted(paint, backdrop)
    apart = max(map(abs, map(sub, colour[:3], backdrop))) if colour and backdrop else 255
    contrast = apart * opacity * (colour[3] if colour else 1)
    takes_room = size >= _LEGIBLE_PIXELS
    indented = parent.is_indented if effect.is_indented is None else effect.is_indented
    is_seen = is_visible and takes_room and contrast > _FAINT and not indented
    return Look(is_seen, takes_room, False, is_visible, size, opacity, colour, backdrop, indented)


def in_quirky_table(parent: Look, body: Look) -> Look:
    """In quirks mode a table inherits no size, and only the body's colour.

    Webmail shows a message in its own page, without quirks, so either colour may be the real one.
    """
    ink = None if parent.colour == body.colour else UNKNOWN
    return styled(parent, Effect(is_block=True, size=(FONT_PIXELS, 0), ink=ink, is_indented=False))
