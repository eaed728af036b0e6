"""Gives an element its look, from its attributes, rules and own style, and its ancestors'.

Past the budget an element has no style, so its text is still read. Nothing here raises.
"""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any

from turbohtml import Document, Element, Node

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.html.declarations import (
    BLACK,
    FONT_PIXELS,
    Pairs,
    Style,
    attribute_colour,
    emptied,
    read_declarations,
)
from mailfilter.featurize.html.parsing import DEPTHS, MAX_DEPTH
from mailfilter.featurize.html.sheets import Matches
from mailfilter.featurize.html.visibility import (
    GONE,
    PLAIN,
    Effect,
    Look,
    effect_of,
    in_quirky_table,
    is_seen,
    styled,
)
from mailfilter.featurize.lazy import lazy_pattern

Variables = dict[str, str]  # CSS's custom properties, such as --ink
# An element's look, the nearest block and the nearest <a> at or above it, and its depth.
Place = tuple[Look, Node | None, Node | None, int]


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
_HAS_IMPLIED_STYLE = "[hidden],[bgcolor],[background],body,datalist,dialog,font," + ",".join(
    _CONTROLS
)
_MAX_REMEMBERED = 1000  # characters
_USE = lazy_pattern(r"var\(\s*+(--[\w-]++)\s*+(?:,((?:[^()]|\([^()]*+\))*+))?\)", re.IGNORECASE)
_MAX_VALUE, _MAX_INDIRECTIONS = 400, 8  # of a variable
_INVALID = "?"  # for every property


class Cascade:
    def __init__(self, document: Document, rules: Matches, budget: Budget, is_quirky: bool) -> None:
        self._rules, self._budget, self._is_quirky = rules, budget, is_quirky
        self._places: dict[Node, Place] = {document: (PLAIN, None, None, 0)}
        self._effects: dict[tuple[object, ...], Effect] = {}  # of elements that are written alike
        self._implied, self._body = set(document.select(_HAS_IMPLIED_STYLE)), PLAIN

    def place(self, element: Any) -> Place:
        places, pending = self._places, []
        while not (place := places.get(element)):
            pending.append(element)
            element = element.parent
        look, block, anchor, depth = place
        for element in reversed(pending):
            if (name := element.tag) == "a":
                anchor = element
            depth += DEPTHS.get(name, 1)
            if look is not GONE:
                is_special = element is anchor or element in self._implied
                implied = _implied_style(element) if is_special else ()
                inline, rules = element.attr("style"), self._rules.get(element, ())
                key = name, implied, inline, id(look["variables"]), *rules
                if not (effect := self._effects.get(key)):
                    css = self._paid_for(rules, inline)
                    effect = self._effects[key] = self._effect(name, implied, css, look)
                if name == "table" and self._is_quirky and not is_seen(look):
                    look = in_quirky_table(look, self._body)
                style, is_block = effect
                if style:
                    look = styled(look, style)
                if is_block:
                    block = element
                if name == "body":
                    self._body = look
            places[element] = place = look, block, anchor, depth
        if depth >= MAX_DEPTH:
            self._budget.give_up("HTML nesting")
        return place

    def _paid_for(self, rules: Sequence[str], inline: str | None) -> str:
        """A rule that matches under several selectors counts once, at its highest specificity."""
        if self._budget.unread or not (rules or inline):
            return ""
        css = ";".join([*reversed(dict.fromkeys(reversed(rules))), ""])
        return css + emptied(inline or "") if self._can_pay_for(css + (inline or "")) else ""

    def _effect(self, name: str, implied: Pairs, css: str, parent: Look) -> Effect:
        variables = None
        if "--" in css:
            css, variables = _resolved(css, parent["variables"], self._budget)
            css = css if self._can_pay_for(css) else ""
        read = _remembered_effect if len(css) <= _MAX_REMEMBERED else _effect_of
        style, is_block = read(_DISPLAYS.get(name, "inline"), implied, css)
        if variables is not None and style is not GONE:
            style = style | {"variables": variables}
        return style, is_block

    def _can_pay_for(self, css: str) -> bool:
        """It costs the same steps when it is remembered. A rare colour notation takes longest."""
        rare = "(" in css and css.count("(") - css.count("rgb(") - css.count("url(")
        steps = 3 + len(css) // 12 + 15 * rare
        return not self._budget.unread and self._budget.spend(steps, "styles")


def _effect_of(display: str, implied: Pairs, css: str) -> Effect:
    return effect_of(dict(itertools.chain(implied, read_declarations(css))), display)


_remembered_effect = functools.lru_cache(maxsize=4096)(_effect_of)  # mail is made from templates


def _implied_style(element: Element) -> Pairs:
    """What the element and its attributes mean before any CSS."""
    name, get = element.tag, element.attr
    style: Style = {}
    if name == "a":
        style["color"] = get("href") is not None and _LINK_BLUE
    elif name == "font":
        style["color"] = attribute_colour(get("color"))
        style["font-size"] = get("size") and FONT_PIXELS  # even the smallest is legible
    elif name in _PAINTED:
        style["background-color"] = attribute_colour(get("bgcolor"))
        style["background-image"] = bool(get("background"))
        style["color"] = name == "body" and attribute_colour(get("text"))
    elif name in _CONTROLS:
        style = {"color": BLACK, "font-size": name != "mark" and FONT_PIXELS}
    if (
        get("hidden") is not None
        or name == "datalist"
        or (name == "dialog" and get("open") is None)
    ):
        style["display"] = "none"
    pairs = tuple([pair for pair in style.items() if pair[1]])
    return (*pairs, ("background-color", None)) if name in _CONTROLS else pairs


def _resolved(css: str, inherited: Variables, budget: Budget) -> tuple[str, Variables]:
    """The declarations with each var() replaced, and the variables that children inherit."""
    if not budget.spend(len(inherited) // 8 + css.count(";"), "styles"):
        return "", inherited
    own, others = {}, []
    for declaration in sorted(css.split(";"), key=lambda declaration: "!" in declaration):
        name, _, value = declaration.partition(":")
        if (name := name.strip()).startswith("--"):
            own[name] = value.partition("!")[0].strip()[:_MAX_VALUE]
        else:
            if "--" in value:  # then even an invalid value overrides the earlier ones
                others.append((name, "unset!important" if "!" in value else "unset"))
            others.append((name, value))
    variables = inherited | own
    variables |= {name: _replaced(value, variables, budget) for name, value in own.items()}
    css = ";".join(f"{name}:{_replaced(value, variables, budget)}" for name, value in others)
    return css, inherited if variables == inherited else variables


def _replaced(value: str, variables: Variables, budget: Budget) -> str:
    def replace(use: re.Match[str]) -> str:
        known = variables.get(use[1])
        return known if known and known != _INVALID else use[2] or _INVALID

    for _ in range(_MAX_INDIRECTIONS):
        if "--" not in value:
            return value
        if not budget.spend(2 + len(value) // 16, "styles"):
            break
        value = _USE.sub(replace, value[:_MAX_VALUE])
    return _INVALID
