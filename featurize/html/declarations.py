"""Reads CSS declarations, keeping those that bear on whether text can be seen.

As in a browser, one whose value is invalid is skipped, and a shorthand sets its parts. A value
that cannot be worked out here, such as a sum, is taken to hide nothing. Nothing raises.
"""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from mailfilter.featurize.html.colours import TRANSPARENT, css_colour
from mailfilter.featurize.patterns import lazy_pattern

Declared = dict[str, Any]  # by property
INHERITED, UNKNOWN = "inherit", "unknown"  # in place of a colour
FONT_PIXELS, SCREEN_PIXELS = 16.0, 1024.0

Pairs = tuple[tuple[str, Any], ...]
_MAX_DECLARATION = 200
OPAQUE = lazy_pattern(  # a comment, a string, or the inside of a url() without quotes
    r"""/\*[^*]*+(?:\*(?!/)[^*]*+)*+(?:\*/)?|"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?"""
    r"""|\((?<=[uU][rR][lL]\()(?!\s*+["'])[^)]*+""",
    re.DOTALL,
)
_ESCAPE = lazy_pattern(r"\\(?:([0-9a-fA-F]{1,6})\s?|(.))", re.DOTALL)
_LENGTH = lazy_pattern(r"([+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d{1,2})?)([a-z%]*+)", re.ASCII)
_VALUE = lazy_pattern(r"[^\s(,/]++(?:\([^)]*+\)?)?")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.945}
_PIXELS |= {"rem": FONT_PIXELS} | dict.fromkeys(("vw", "vh", "vmin", "vmax"), SCREEN_PIXELS / 100)
_OF_FONT = {"em": 1, "ex": 0.5, "ch": 0.5, "%": 0.01}
_CUTTING = ("hidden", "clip", "auto", "scroll")
_AS_PARENT = ("inherit", "unset", "revert")
_SIZE_FACTORS = {"smaller": 1 / 1.2, "larger": 1.2} | dict.fromkeys(_AS_PARENT, 1.0)
_SIZE_NAME = lazy_pattern(r"(?:x{1,3}-)?(?:small|large)|medium|initial|[a-z]++\(.*")
_DISPLAY = lazy_pattern(
    r"none|contents|block|flow-root|list-item|initial|inherit|unset|revert"
    r"|inline(?:[ -](?:block|flex|grid|table))?|flex|grid|-webkit-box"
    r"|table(?:-(?:cell|caption|row|(?:row|header|footer)-group))?"
)
# Kept as written, since they matter only together and seldom.
_BOX_NAMES = (
    "animation animation-name background-clip bottom clip clip-path content-visibility filter "
    "float left margin-left margin-top padding padding-bottom padding-left position right scale "
    "text-indent text-shadow top transform translate white-space"
)
_EXTENTS = ("height", "max-height", "min-height", "width", "max-width", "min-width")
_PREFIXED = ("animation", "background-clip", "clip-path", "text-fill-color", "transform")
_BOX = frozenset(_BOX_NAMES.split())


def read_declarations(css: str) -> Declared:
    """`css` is emptied."""
    pieces = css.lower().split(";")
    if "!" in css:
        pieces.sort(key=lambda piece: "!" in piece)
    if len(css) > _MAX_DECLARATION < max(map(len, pieces)):
        pieces = [" ".join(piece.split())[:_MAX_DECLARATION] for piece in pieces]
    return dict(itertools.chain.from_iterable(map(_declaration, pieces)))


def without_sizes(css: str) -> str:
    """Most of mail's CSS is sizes and spacing, which matter only to a box that is moved or cut off.

    The declarations that move or cut one stay, to show that the rest is needed after all.
    """
    return css if "\\" in css or "--" in css else ";".join(_NOT_SIZE.findall(f";{css.lower()}"))


def unescaped(css: str) -> str:
    return _ESCAPE.sub(_escaped_character, css) if "\\" in css else css


def pixels(value: str) -> float | None:
    """A length, on a desktop screen and in an ordinary font."""
    if not (found := _LENGTH.fullmatch(value)):
        return None
    number, unit = float(found[1]), found[2]
    if unit in _OF_FONT:
        return number * _OF_FONT[unit] * (SCREEN_PIXELS if unit == "%" else FONT_PIXELS)
    return number * _PIXELS[unit] if unit in _PIXELS else None


def emptied(css: str) -> str:
    """Without what is inside its comments, strings and addresses."""
    is_plain = "'" not in css and '"' not in css and "/" not in css and "(" not in css
    return css if is_plain else OPAQUE.sub(_blanked, css)


def _blanked(found: re.Match[str]) -> str:
    return {"(": "(", "/": " "}.get(found[0][0], " _ ")


def _escaped_character(found: re.Match[str]) -> str:
    return found[2] or chr(min(int(found[1], 16), 0xD7FF))


@functools.lru_cache(maxsize=4096)
def _declaration(text: str) -> Pairs:
    # To CSS, only ASCII has white space.
    name, _, value = unescaped(text).encode("ascii", "replace").decode().partition(":")
    if (name := name.strip()).removeprefix("-webkit-").startswith(_PREFIXED):
        name = name.removeprefix("-webkit-")
    read = _READERS.get(name)
    if read is None and name not in _BOX:
        return ()
    value, marked, priority = value.partition("!")
    value = " ".join(value.split())
    if not value or (marked and priority.strip() != "important"):
        return ()
    if value.startswith("calc(") and _LENGTH.fullmatch(value[5:-1].strip()):
        value = value[5:-1].strip()
    return read(value) if read else ((name, value),)


def _colour(name: str, value: str) -> Pairs:
    if value in _AS_PARENT:
        return ((name, INHERITED if name == "color" else TRANSPARENT),)
    if value == "currentcolor":
        return ((name, INHERITED),)
    colour = css_colour(value) or (UNKNOWN if "(" in value or value == "initial" else None)
    return ((name, colour),) if colour else ()


def _background(value: str) -> Pairs:
    if "url(" in value or "gradient(" in value:
        return (("background-image", True),)
    words = [word for word in _VALUE.findall(value)[:8] if word != "none"]
    colours = (_colour("background-color", word) for word in words)
    colour = next(filter(None, colours), (("background-color", TRANSPARENT),))
    return (("background-image", False), *colour)


def _font_size(value: str) -> Pairs:
    """A size is pixels, and a multiple of the parent's size to add to them."""
    size = None
    if found := _LENGTH.fullmatch(value):
        number, unit = float(found[1]), found[2]
        if number >= 0 and (unit in _OF_FONT or unit in _PIXELS):
            size = number * _PIXELS.get(unit, 0), number * _OF_FONT.get(unit, 0)
    elif value in _SIZE_FACTORS:
        size = 0.0, _SIZE_FACTORS[value]
    elif _SIZE_NAME.fullmatch(value):
        size = FONT_PIXELS, 0.0
    return (("font-size", size),) if size else ()


def _font(value: str) -> Pairs:
    if _LENGTH.fullmatch(value):  # it lacks a family
        return ()
    words = (word for word in _VALUE.findall(value)[:8] if word == "0" or not word.isdigit())
    return next(filter(None, map(_font_size, words)), ())  # a bare number is the weight


def _opacity(value: str) -> Pairs:
    if not (found := _LENGTH.fullmatch(value)):
        return (("opacity", 1.0),) if "(" in value or value in (*_AS_PARENT, "initial") else ()
    if found[2] not in ("", "%"):
        return ()
    return (("opacity", min(1.0, max(0.0, float(found[1]) / (100 if found[2] else 1)))),)


def _visibility(value: str) -> Pairs:
    if value in ("hidden", "collapse", "visible", "initial"):
        return (("visibility", value in ("visible", "initial")),)
    return (("visibility", None),) if value in _AS_PARENT else ()


def _top_and_left(prefix: str, value: str) -> Pairs:
    sides = value.split()
    return (f"{prefix}top", sides[0]), (f"{prefix}left", sides[3 if sides[3:] else len(sides) > 1])


def _extent(name: str, value: str) -> Pairs:
    return () if value[0] == "-" and pixels(value) else ((name, value),)


def _overflow(value: str) -> Pairs:
    return (("overflow", value.split()[-1] in _CUTTING or value.startswith(_CUTTING)),)


_READERS: dict[str, Callable[[str], Pairs]] = {
    **{name: functools.partial(_extent, name) for name in _EXTENTS},
    "background": _background,
    "background-color": functools.partial(_colour, "background-color"),
    "background-image": lambda value: (("background-image", "(" in value),),
    "color": functools.partial(_colour, "color"),
    "display": lambda value: (("display", value),) if _DISPLAY.fullmatch(value) else (),
    "font": _font,
    "font-size": _font_size,
    "inset": functools.partial(_top_and_left, ""),
    "margin": functools.partial(_top_and_left, "margin-"),
    "opacity": _opacity,
    "overflow": _overflow,
    "overflow-x": _overflow,
    "overflow-y": _overflow,
    "text-fill-color": functools.partial(_colour, "text-fill-color"),
    "visibility": _visibility,
}
_MARGINS = ("margin", "margin-left", "margin-top")  # only a negative one moves a box out of view
_SIZES = "bottom clip float inset left padding padding-bottom padding-left right top white-space"
_OTHERS = sorted({*_READERS, *_BOX} - {*_EXTENTS, *_MARGINS, *_SIZES.split()})
_NOT_SIZE = lazy_pattern(
    rf";\s*+((?:-webkit-)?+(?:{'|'.join(_OTHERS)})\s*+:[^;]*+|margin[^;:]*+:[^;-]*+-[^;]*+)",
    re.ASCII,
)
