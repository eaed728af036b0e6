"""Reads CSS declarations and colours, keeping those that bear on whether text can be seen.

As in a browser, one whose value is invalid is skipped, and a shorthand sets its parts. A value
that cannot be worked out here, such as a sum, is taken to hide nothing. Nothing raises.
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from mailfilter.featurize.lazy import lazy_pattern

Colour = tuple[float, float, float, float]  # red, green and blue to 255, and opacity to 1

WHITE: Colour = (255, 255, 255, 1)
BLACK: Colour = (0, 0, 0, 1)
TRANSPARENT: Colour = (0, 0, 0, 0)

_COMMON = {"white": WHITE, "black": BLACK, "transparent": TRANSPARENT}
_HEX = lazy_pattern(r"#[0-9a-f]{3}|#?[0-9a-f]{6}")
_RGB = lazy_pattern(r"rgb\( ?(\d{1,3}), ?(\d{1,3}), ?(\d{1,3}) ?\)", re.ASCII)
_NOTATION = lazy_pattern(r"#[0-9a-f]++|[a-z]{3,20}|[a-z]{3,5}\([^()]{1,80}\)?")
_NOT_HEX = lazy_pattern(r"[^0-9a-f]")
_NOT_RGB = ("lab", "lch", "ok", "xyz")
Style = dict[str, Any]  # by property. A colour that cannot be worked out is None
Pairs = tuple[tuple[str, Any], ...]
INHERITED = "inherit"
RARE = "rare"  # marks a style that may move, cut off or outline its text, as few do
FONT_PIXELS, SCREEN_PIXELS = 16.0, 1024.0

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
_RARE_NAMES = (
    "animation animation-name background-clip clip-path content-visibility filter position scale "
    "text-indent text-shadow transform translate"
)
# These matter only beside one of those, an overflow or a negative margin.
_BOX_NAMES = "bottom clip float left padding padding-bottom padding-left right top white-space"
_EXTENTS = ("height", "max-height", "min-height", "width", "max-width", "min-width")
_PREFIXED = ("animation", "background-clip", "clip-path", "text-fill-color", "transform")


@functools.lru_cache(maxsize=1024)
def css_colour(value: str) -> Colour | None:
    """`value` is in lower case. None if it is no colour, or one that is not worked out here."""
    if _HEX.fullmatch(value):
        digits = value.removeprefix("#")
        red, green, blue = bytes.fromhex(digits if digits[3:] else "".join(d + d for d in digits))
        return red, green, blue, 1
    if found := _RGB.fullmatch(value):
        return min(int(found[1]), 255), min(int(found[2]), 255), min(int(found[3]), 255), 1
    return _COMMON.get(value) or (_parsed(value) if _NOTATION.fullmatch(value) else None)


def attribute_colour(value: str | None) -> Colour | None:
    """As in bgcolor, where any text is some colour (HTML, "parsing a legacy colour value")."""
    if not value or (value := value.strip()[:128].lower()) in ("", "transparent"):
        return None
    # Browsers garble rgb() here, but mail programs differ, and its writer means what it says.
    if colour := css_colour(value):
        return colour
    digits = _NOT_HEX.sub("0", value.removeprefix("#"))
    width = max(1, -(-len(digits) // 3))
    channels = [digits.ljust(3 * width, "0")[at * width :][:width][-8:] for at in range(3)]
    while len(channels[0]) > 2 and all(channel[0] == "0" for channel in channels):
        channels = [channel[1:] for channel in channels]
    red, green, blue = (int(channel[:2], 16) for channel in channels)
    return red, green, blue, 1


def painted(colour: Colour, backdrop: Colour) -> Colour:
    """What shows where `colour` lies over an opaque `backdrop`."""
    red, green, blue = (colour[at] * colour[3] + backdrop[at] * (1 - colour[3]) for at in range(3))
    return red, green, blue, 1


def _parsed(value: str) -> Colour | None:
    from tinycss2.color4 import Color, parse_color  # 10 ms, which most pages need not wait for

    try:
        colour = parse_color(value)
        if not isinstance(colour, Color) or colour.space.startswith(_NOT_RGB):
            return None
        # The wide RGB spaces are taken for sRGB, with which they share white and black.
        channels = (colour.to("srgb") if colour.space[0] == "h" else colour).coordinates
        red, green, blue = (255 * min(1.0, max(0.0, channel or 0.0)) for channel in channels)
    except (ArithmeticError, NotImplementedError, TypeError, ValueError):
        return None
    return red, green, blue, colour.alpha


def read_declarations(css: str) -> Iterator[tuple[str, Any]]:
    """Each property and its value, the weakest first. `css` is emptied."""
    pieces = css.lower().split(";")
    if "!" in css:
        pieces.sort(key=lambda piece: "!" in piece)
    if len(css) > _MAX_DECLARATION < max(map(len, pieces)):
        pieces = [" ".join(piece.split())[:_MAX_DECLARATION] for piece in pieces]
    return itertools.chain.from_iterable(map(_declaration, pieces))


def relevant(css: str) -> str:
    """Empty for the many rules that set only fonts, borders and the like. No value is read."""
    names = (piece.partition(":")[0].strip() for piece in css.lower().split(";"))
    return css if "--" in css or "\\" in css or not _READERS.keys().isdisjoint(names) else ""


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
    if not (read := _READERS.get(name := name.strip())):
        return ()
    value, marked, priority = value.partition("!")
    value = " ".join(value.split())
    if not value or (marked and priority.strip() != "important"):
        return ()
    if value.startswith("calc(") and _LENGTH.fullmatch(value[5:-1].strip()):
        value = value[5:-1].strip()
    return read(name.removeprefix("-webkit-"), value)


def _colour(name: str, value: str) -> Pairs:
    if value in _AS_PARENT:
        return ((name, TRANSPARENT if name == "background-color" else INHERITED),)
    if value == "currentcolor":
        return ((name, INHERITED),)
    colour = css_colour(value)
    return ((name, colour),) if colour or "(" in value or value == "initial" else ()


def _background(_: str, value: str) -> Pairs:
    if "url(" in value or "gradient(" in value:
        return (("background-image", True),)
    words = [word for word in _VALUE.findall(value)[:8] if word != "none"]
    colours = (_colour("background-color", word) for word in words)
    colour = next(filter(None, colours), (("background-color", TRANSPARENT),))
    return (("background-image", False), *colour)


def _font_size(name: str, value: str) -> Pairs:
    """A size is a number of pixels, or a tuple that holds a multiple of the parent's size."""
    if found := _LENGTH.fullmatch(value):
        number, unit = float(found[1]), found[2]
        if number >= 0 and unit in _OF_FONT:
            return ((name, (number * _OF_FONT[unit],)),)
        return ((name, number * _PIXELS[unit]),) if number >= 0 and unit in _PIXELS else ()
    if value in _SIZE_FACTORS:
        return ((name, (_SIZE_FACTORS[value],)),)
    return ((name, FONT_PIXELS),) if _SIZE_NAME.fullmatch(value) else ()


def _font(_: str, value: str) -> Pairs:
    if _LENGTH.fullmatch(value):  # it lacks a family
        return ()
    # A bare number is the weight.
    words = (word for word in _VALUE.findall(value)[:8] if word == "0" or not word.isdigit())
    return next(filter(None, (_font_size("font-size", word) for word in words)), ())


def _opacity(name: str, value: str) -> Pairs:
    if not (found := _LENGTH.fullmatch(value)):
        return ((name, 1.0),) if "(" in value or value in (*_AS_PARENT, "initial") else ()
    if found[2] not in ("", "%"):
        return ()
    return ((name, min(1.0, max(0.0, float(found[1]) / (100 if found[2] else 1)))),)


def _visibility(name: str, value: str) -> Pairs:
    if value in ("hidden", "collapse", "visible", "initial"):
        return ((name, value in ("visible", "initial")),)
    return ((name, INHERITED),) if value in _AS_PARENT else ()


def _offsets(name: str, value: str) -> Pairs:
    """Of all the sides, only the top and the left can move a box out of view."""
    pairs: Pairs = ((name, value),)
    if name in ("inset", "margin"):
        sides, prefix = value.split(), "margin-" if name == "margin" else ""
        left = sides[3 if sides[3:] else len(sides) > 1]
        pairs = (f"{prefix}top", sides[0]), (f"{prefix}left", left)
    return (*pairs, (RARE, True)) if "-" in value else pairs


def _extent(name: str, value: str) -> Pairs:
    return () if value[0] == "-" and pixels(value) else ((name, value),)


def _overflow(_: str, value: str) -> Pairs:
    return ("overflow", value.split()[-1] in _CUTTING or value.startswith(_CUTTING)), (RARE, True)


_READERS: dict[str, Callable[[str, str], Pairs]] = {
    **dict.fromkeys(_RARE_NAMES.split(), lambda name, value: ((name, value), (RARE, True))),
    **dict.fromkeys(_BOX_NAMES.split(), lambda name, value: ((name, value),)),
    **dict.fromkeys(_EXTENTS, _extent),
    **dict.fromkeys(("inset", "margin", "margin-left", "margin-top"), _offsets),
    **dict.fromkeys(("overflow", "overflow-x", "overflow-y"), _overflow),
    "background": _background,
    "background-color": _colour,
    "background-image": lambda name, value: ((name, "(" in value),),
    "color": _colour,
    "display": lambda name, value: ((name, value),) if _DISPLAY.fullmatch(value) else (),
    "font": _font,
    "font-size": _font_size,
    "opacity": _opacity,
    "text-fill-color": lambda name, value: (*_colour(name, value), (RARE, True)),
    "visibility": _visibility,
}
_READERS |= {f"-webkit-{name}": _READERS[name] for name in _READERS if name.startswith(_PREFIXED)}
