"""Gives an element its look, from its attributes, rules and own style, and its ancestors'.

Past the budget an element has no style, so its text is still read. Nothing here raises.
"""

import functools
import re
from typing import Any

from turbohtml import Document, Element, Node

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.html.colours import BLACK, attribute_colour
from mailfilter.featurize.html.declarations import (
    FONT_PIXELS,
    UNKNOWN,
    Declared,
    emptied,
    read_declarations,
    without_sizes,
)
from mailfilter.featurize.html.sheets import Rules
from mailfilter.featurize.html.visibility import (
    PLAIN,
    Effect,
    Look,
    effect_of,
    in_quirky_table,
    styled,
)

Variables = dict[str, str]  # CSS's custom properties
# An element's look, the nearest block and the nearest <a> at or above it, and its variables.
Place = tuple[Look, Node | None, Node | None, Variables]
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
_VARIABLE = re.compile(r"var\(\s*+(--[\w-]++)\s*+(?:,((?:[^()]|\([^()]*+\))*+))?\)", re.IGNORECASE)
_MAX_VALUE, _MAX_REMEMBERED = 200, 1000  # characters
_MAX_VARIABLE_DEPTH = 8


class Cascade:
    def __init__(self, document: Document, rules: Rules, budget: Budget, is_quirky: bool) -> None:
        self._rules, self._budget, self._is_quirky = rules, budget, is_quirky
        self._places: dict[Node, Place] = {document: (PLAIN, None, None, {})}
        self._has_rules, self._body = bool(rules.sheet.written), PLAIN
        self._effects: dict[_Written, Effect] = {}
        self._resolved: dict[tuple[str, int], tuple[str, Variables]] = {}

    def place(self, element: Any) -> Place:
        places, pending = self._places, []
        while not (place := places.get(element)):
            pending.append(element)
            element = element.parent
        look, block, anchor, variables = place
        effects, matched = self._effects, self._rules.matched
        has_rules, has_ids = self._has_rules, self._rules.sheet.has_ids
        for element in reversed(pending):
            if (name := element.tag) == "a":
                anchor = element
            if not look.is_gone:
                get = element.attr
                classes, identifier = has_rules and get("class"), has_ids and get("id")
                written: _Written = name, classes, identifier, get("style"), get("hidden")
                if name in _STYLING:
                    written += tuple(map(get, _STYLING[name]))
                elif name == "a":
                    written += (get("href") and "#",)  # links that differ in target look alike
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
            places[element] = place = look, block, anchor, variables
        return place

    def _effect(
        self, element: Element, written: _Written, inherited: Variables
    ) -> tuple[Effect, Variables]:
        name, budget, inline, values = written[0], self._budget, written[3] or "", written[4:]
        if budget.unread:
            return _read_effect(name, values, "", "")[0], inherited
        for with_sizes in (False, True):
            css, own, variables = "", inline, inherited
            if self._has_rules:
                css = self._rules.css(element, written[:3], with_sizes, budget)
            if has_variables := "--" in css or "--" in own:
                (css, variables), own = self._with_variables(f"{css};{own}", inherited), ""
            if len("".join(filter(None, (name, css, own, *values)))) > _MAX_REMEMBERED:
                is_paid = budget.spend(_steps(css + own), "styles")
                effect, _ = _read_effect(name, values, *((css, own) if is_paid else ("", "")))
            else:
                effect, steps = _remembered_effect(name, values, css, own)
                budget.charge(steps, "styles")
            if not (effect.needs_sizes and self._has_rules):
                break
        if not has_variables and element not in self._rules.matched:
            self._effects[written] = effect
        return effect, variables

    def _with_variables(self, css: str, inherited: Variables) -> tuple[str, Variables]:
        """The declarations with each var() replaced, and the variables that children inherit."""
        if known := self._resolved.get((css, id(inherited))):
            return known
        variables, others = dict(inherited), []
        if not self._budget.spend(len(inherited) // 8 + css.count(";"), "styles"):
            return "", inherited
        for declaration in sorted(
            emptied(css).split(";"), key=lambda declaration: "!" in declaration
        ):
            name, _, value = declaration.partition(":")
            if (name := name.strip()).startswith("--"):
                variables[name] = value.partition("!")[0].strip()[:_MAX_VALUE]
            elif "--" in value:
                # Unlike any other invalid value, this one overrides earlier declarations.
                others += [(name, "unset" + "".join(value.partition("!")[1:])), (name, value)]
            else:
                others.append((name, value))
        # A child inherits what a variable comes to here, whatever it redefines.
        variables |= (
            {
                name: self._replaced(value, variables)
                for name, value in variables.items() - inherited.items()
                if "--" in value
            }
            if "var(" in css.lower()
            else {}
        )
        resolved = ";".join(f"{name}:{self._replaced(value, variables)}" for name, value in others)
        result = resolved, inherited if variables == inherited else variables
        self._resolved[css, id(inherited)] = result
        return result

    def _replaced(self, value: str, variables: Variables) -> str:
        for _ in range(_MAX_VARIABLE_DEPTH):
            if "--" not in value:
                return value
            if not self._budget.spend(2 + len(value) // 16, "styles"):
                break
            value = _VARIABLE.sub(
                lambda found: variables.get(found[1]) or found[2] or "?", value[: 2 * _MAX_VALUE]
            )
        return "?"  # which is valid for no property


def _steps(css: str) -> int:
    """A colour in a rare notation takes longest."""
    rare = "(" in css and css.count("(") - css.count("rgb(") - css.count("url(")
    return 4 + len(css) // 16 + 15 * rare


def _read_effect(name: str, values: _Written, ruled: str, inline: str) -> tuple[Effect, int]:
    """With the steps that it took, which count even when it is remembered."""
    css = f"{ruled};{emptied(inline)}".lower()
    brief = without_sizes(css)
    is_short = len("".join(filter(None, (name, brief, *values)))) <= _MAX_REMEMBERED
    effect = (_remembered_brief if is_short else _effect_of)(name, values, brief)
    return _effect_of(name, values, css) if effect.needs_sizes else effect, _steps(css)


def _effect_of(name: str, values: _Written, css: str) -> Effect:
    style = _implied_style(name, *values) | read_declarations(css)
    return effect_of(style, _DISPLAYS.get(name, "inline"))


# Mail is made from templates, and different templates have much the same colours and fonts.
_remembered_effect = functools.lru_cache(maxsize=4096)(_read_effect)
_remembered_brief = functools.lru_cache(maxsize=4096)(_effect_of)


def _implied_style(name: str, hidden: str | None, *values: Any) -> Declared:
    """What the element and the values of its `_STYLING` attributes mean before any CSS."""
    style: Declared = {}
    if hidden is not None or name == "datalist" or (name == "dialog" and values[0] is None):
        style["display"] = "none"
    if name in _PAINTED:
        style["background-color"], style["background-image"] = (
            attribute_colour(values[0]),
            values[1],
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
    return {key: value for key, value in style.items() if value}
