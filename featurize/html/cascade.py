"""Gives an element its look, from its attributes, rules and own style, and its ancestors'.

Past the budget an element has no style, so its text is still read. Nothing here raises.
"""

import functools
from typing import Any

from turbohtml import Document, Element, Node

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.html.colours import BLACK, attribute_colour
from mailfilter.featurize.html.declarations import (
    FONT_PIXELS,
    UNKNOWN,
    Declared,
    Pairs,
    emptied,
    read_declarations,
    without_sizes,
)
from mailfilter.featurize.html.parsing import DEPTHS, MAX_DEPTH
from mailfilter.featurize.html.sheets import Rules
from mailfilter.featurize.html.variables import Variables, resolved
from mailfilter.featurize.html.visibility import (
    PLAIN,
    Effect,
    Look,
    effect_of,
    in_quirky_table,
    styled,
)

# An element's look, the nearest block and the nearest <a> at or above it, its variables and depth.
Place = tuple[Look, Node | None, Node | None, Variables, int]
_Written = tuple[Any, ...]  # an element's name, then the attributes that bear on its look

_BLOCKS = (
    "address article aside blockquote body br button center dd details dialog dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li "
    "listing main marquee menu nav ol option p plaintext pre search section select summary "
    "textarea ul xmp"
)
_TABLE_PARTS = ("caption", "table", "tbody", "td", "tfoot", "th", "thead", "tr")
_DISPLAYS = dict.fromkeys(_BLOCKS.split(), "block") | dict.fromkeys(_TABLE_PARTS, "table")
_PAINTED = frozenset(("body", "marquee", *_TABLE_PARTS[1:]))
_CONTROLS = ("button", "mark", "select", "textarea")  # these bring their own colours
_LINK_BLUE = 0, 0, 238, 1
_STYLING = {  # besides class, id, style and hidden
    **dict.fromkeys(_PAINTED, ("bgcolor", "background")),
    "body": ("bgcolor", "background", "text"),
    "dialog": ("open",),
    "font": ("color", "size"),
}
_HAS_IMPLIED_STYLE = ",".join(
    ("[hidden],[bgcolor],[background],body,datalist,dialog,font", *_CONTROLS)
)
_MAX_REMEMBERED = 1000  # characters


class Cascade:
    def __init__(self, document: Document, rules: Rules, budget: Budget, is_quirky: bool) -> None:
        self._rules, self._budget, self._is_quirky = rules, budget, is_quirky
        self._places: dict[Node, Place] = {document: (PLAIN, None, None, {}, 0)}
        self._has_rules, self._body = bool(rules.sheet.written), PLAIN
        self._implied = set(document.select(_HAS_IMPLIED_STYLE))
        self._effects: dict[_Written, Effect] = {}
        self._resolved: dict[tuple[str, int], tuple[str, Variables]] = {}

    def place(self, element: Any) -> Place:
        places, pending = self._places, []
        while not (place := places.get(element)):
            pending.append(element)
            element = element.parent
        look, block, anchor, variables, depth = place
        effects, matched, implied = self._effects, self._rules.matched, self._implied
        has_rules, has_ids = self._has_rules, self._rules.sheet.has_ids
        for element in reversed(pending):
            if (name := element.tag) == "a":
                anchor = element
            depth += DEPTHS.get(name, 1)
            if not look.is_gone:
                get = element.attr
                classes, identifier = has_rules and get("class"), has_ids and get("id")
                written: _Written = name, classes, identifier, get("style")
                if element is anchor:  # links that differ in target look alike
                    written += get("hidden"), get("href") and "#"
                elif element in implied:
                    written += get("hidden"), *map(get, _STYLING.get(name, ()))
                if element in matched or not (effect := effects.get(written)):
                    effect, variables = self._effect(element, written, variables)
                if not look.is_seen and name == "table" and self._is_quirky:
                    look = in_quirky_table(look, self._body)
                if effect.is_felt:
                    look = styled(look, effect)
                    if name == "body":
                        self._body = look
                if effect.is_block:
                    block = element
            places[element] = place = look, block, anchor, variables, depth
        if depth >= MAX_DEPTH:
            self._budget.give_up("HTML nesting")
        return place

    def _effect(
        self, element: Element, written: _Written, inherited: Variables
    ) -> tuple[Effect, Variables]:
        name, classes, identifier, inline, *values = written
        display = _DISPLAYS.get(name, "inline")
        implied = _implied_style(name, *values) if values else ()
        css, names, variables = "", (name, classes, identifier), inherited
        if self._budget.unread:
            return _remembered_effect(display, implied, ""), inherited
        if inline and self._budget.spend(3 + len(inline) // 16, "styles"):
            css = (_remembered_brief if len(inline) <= _MAX_REMEMBERED else _brief)(inline)
        if self._has_rules:
            css = f"{self._rules.css(element, names, False)};{css}"
        has_variables = "--" in css
        if has_variables or (effect := self._read(display, implied, css)).needs_sizes:
            css = f"{self._rules.css(element, names, True)};{emptied(inline or '')}"
            if has_variables:
                if (key := (css, id(inherited))) not in self._resolved:
                    self._resolved[key] = resolved(css, inherited, self._budget)
                css, variables = self._resolved[key]
            effect = self._read(display, implied, css)
        if not has_variables and element not in self._rules.matched:
            self._effects[written] = effect
        return effect, variables

    def _read(self, display: str, implied: Pairs, css: str) -> Effect:
        """It costs the same steps when it is remembered. A rare colour notation takes longest."""
        rare = "(" in css and css.count("(") - css.count("rgb(") - css.count("url(")
        if not self._budget.spend(2 + len(css) // 16 + 15 * rare, "styles"):
            css = ""
        read = _remembered_effect if len(css) <= _MAX_REMEMBERED else _effect_of
        return read(display, implied, css)


def _brief(inline: str) -> str:
    return without_sizes(emptied(inline))


def _effect_of(display: str, implied: Pairs, css: str) -> Effect:
    return effect_of(dict(implied) | read_declarations(css), display)


# Mail is made from templates, and different templates have much the same colours and fonts.
_remembered_brief = functools.lru_cache(maxsize=4096)(_brief)
_remembered_effect = functools.lru_cache(maxsize=4096)(_effect_of)


def _implied_style(name: str, hidden: str | None, *values: Any) -> Pairs:
    """What the element and the values of its `_STYLING` attributes mean before any CSS."""
    style: Declared = {}
    if hidden is not None or name == "datalist" or (name == "dialog" and values[0] is None):
        style["display"] = "none"
    if name in _PAINTED:
        style["background-color"], style["background-image"] = (
            attribute_colour(values[0]),
            bool(values[1]),
        )
        style["color"] = name == "body" and attribute_colour(values[2])
    elif name == "a":
        style["color"] = values[0] is not None and _LINK_BLUE
    elif name == "font":
        style["color"] = attribute_colour(values[0])
        style["font-size"] = values[1] and (FONT_PIXELS, 0.0)  # even the smallest is legible
    elif name in _CONTROLS:
        style |= {"color": BLACK, "background-color": UNKNOWN}
        style["font-size"] = name != "mark" and (FONT_PIXELS, 0.0)
    return tuple([pair for pair in style.items() if pair[1]])
