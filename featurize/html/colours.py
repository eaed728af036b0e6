"""Colours in the notations of CSS and of HTML's old attributes. Nothing here raises."""

import functools
import re

from mailfilter.featurize.patterns import lazy_pattern

Colour = tuple[float, float, float, float]  # red, green and blue to 255, and opacity to 1

WHITE: Colour = (255, 255, 255, 1)
BLACK: Colour = (0, 0, 0, 1)
TRANSPARENT: Colour = (0, 0, 0, 0)

_COMMON = {"white": WHITE, "black": BLACK, "transparent": TRANSPARENT}
_HEX = lazy_pattern(r"#[0-9a-f]{3}|#?[0-9a-f]{6}")
_RGB = lazy_pattern(r"rgb\( ?(\d{1,3}), ?(\d{1,3}), ?(\d{1,3}) ?\)", re.ASCII)
_NOTATION = lazy_pattern(r"#[0-9a-f]++|[a-z]{3,20}|[a-z]{3,5}\([^()]{1,80}\)?")
_NOT_HEX = lazy_pattern(r"[^0-9a-f]")
_NEARLY_GREY = 8  # on Lab's axes of hue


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
        if not isinstance(colour := parse_color(value), Color):
            return None
        if colour.space.startswith(("lab", "lch", "ok", "xyz")):  # of these, only the greys
            lightness, *hue = colour.to("lab").coordinates
            if colour.alpha and max(map(abs, hue)) > _NEARLY_GREY:
                return None
            channels = [lightness / 100] * 3
        else:  # the wide RGB spaces are taken for sRGB, with which they share white and black
            channels = (colour.to("srgb") if colour.space[0] == "h" else colour).coordinates
        red, green, blue = (255 * min(1.0, max(0.0, channel or 0.0)) for channel in channels)
    except (ArithmeticError, NotImplementedError, TypeError, ValueError):
        return None
    return red, green, blue, colour.alpha
