"""A page's style rules, as they apply on a desktop screen in its light colours.

A rule is filed under the last name in its selector, and read only when an element has that name.
turbohtml matches every selector that is more than that name. Nothing is fetched, so @import and
<link> are ignored. Rules past the budget are left out; nothing here raises.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

from turbohtml import Document, Element
from turbohtml.convert import css_specificity

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.html.declarations import (
    OPAQUE,
    SCREEN_PIXELS,
    emptied,
    pixels,
    relevant,
    unescaped,
)
from mailfilter.featurize.patterns import lazy_pattern

# Under each name, its rules as written: order, selector, the whole list of selectors, declarations.
Sheet = dict[str, list[tuple[int, str, str, str]]]
Names = tuple[str, Any, Any]  # an element's name, and its class and id if it has any
_Rule = tuple[tuple[int, ...], int, str]  # specificity, order and declarations: the highest wins

_MAX_SELECTOR, _MAX_REMEMBERED = 500, 50_000  # characters
_ANY = "*"
_SPACES = " \t\r\n"  # to HTML and CSS, a no-break space is part of a name
_CLASS = lazy_pattern(f"[^{_SPACES}]++")
_CONDITION = lazy_pattern(r"\(\s*+([\w-]++)\s*+(?:(:|[<>]=?)\s*+([^)\s]*+)\s*+)?\)|([\w-]++)")
_TRUE_OF_SCREEN = ("all", "and", "only", "screen", "color", "light", "landscape", "hover", "fine")
_SELECTOR = lazy_pattern(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_BRACKETS = lazy_pattern(r"\([^()]*+\)|\[[^\[\]]*+\]")
_LAST_NAME = lazy_pattern(r"(?:.*[\s>+~]|)(?:\w++(?=[.#]))?([.#]?[\w-]++)[\w.#:-]*+", re.DOTALL)
_PIECE = lazy_pattern(r"[\w-]++|\*")
_PSEUDO_ELEMENT = lazy_pattern(r"::(?!-m)[\w-]++|:(?:before|after|first-l(?:ine|etter))\b")
_LINK = lazy_pattern(r":(?:any-)?link\b")


def read_sheet(document: Document, is_quirky: bool, budget: Budget) -> Sheet:
    """All of a page's <style> elements together."""
    sources = []
    for style in document.iter_elements("style"):
        css, media = style.text, (style.attr("media") or "").lower()[:_MAX_SELECTOR]
        steps = 10 + len(media) + len(css) // 8 + 2 * (css.count("{") + css.count(","))
        is_css = (style.attr("type") or "text/css").lower() == "text/css"
        if is_css and budget.spend(steps, "style rules") and _is_for_screen(media):
            sources.append(css)
    is_short = sum(map(len, sources)) <= _MAX_REMEMBERED
    return (_remembered if is_short else _filed)(tuple(sources), is_quirky)


def _filed(sources: tuple[str, ...], is_quirky: bool) -> Sheet:
    sheet: Sheet = {}
    blocks = (block for css in sources for block in _blocks(css))
    for order, (selectors, block) in enumerate(blocks):
        is_nested = "(" in selectors or "[" in selectors
        for selector in _SELECTOR.findall(selectors) if is_nested else selectors.split(","):
            if len(selector := selector.strip(_SPACES)) <= _MAX_SELECTOR:
                name = _last_name(selector)
                # Letter case counts in a class or an id, except in quirks mode.
                name = name if name[0] in ".#" and not is_quirky else name.lower()
                sheet.setdefault(name, []).append((order, selector, selectors, block))
    return sheet


_remembered = functools.lru_cache(maxsize=128)(_filed)  # mail is made from templates


class Rules:
    """A sheet as it applies to one document, which took `size` steps to parse."""

    def __init__(
        self, sheet: Sheet, document: Document, size: int, budget: Budget, is_quirky: bool
    ) -> None:
        self.sheet, self._document, self._size, self._budget = sheet, document, size, budget
        self._is_quirky, kinds = is_quirky, {name[0] for name in sheet}
        self.has_classes, self.has_ids = "." in kinds, "#" in kinds
        self._declared: dict[int, str] = {}  # by a rule's order
        self._named: dict[str, list[_Rule]] = {}  # the rules whose selector is just this name
        self.matched: dict[Element, list[_Rule]] = {}  # by the other selectors
        self._known: dict[tuple[object, ...], tuple[list[_Rule], str]] = {}

    def css(self, element: Element, names: Names) -> str:
        """The declarations of the rules that match, the weakest first."""
        if not (known := self._known.get(names)):
            known = self._known[names] = self._joined(self._rules_named(*names))
        if more := self.matched.get(element):
            rules, key = known[0], (names, *more)
            if not (known := self._known.get(key)):
                known = self._known[key] = self._joined(rules + more)
        return known[1]

    def _rules_named(self, name: str, classes: str | None, identifier: str | None) -> list[_Rule]:
        names = _CLASS.findall(classes) if classes else []
        names = [*map(".".__add__, names), f"#{identifier or ''}"]
        if self._is_quirky:
            names = list(map(str.lower, names))
        rules = []
        for one in filter(self.sheet.__contains__, dict.fromkeys([_ANY, name.lower(), *names])):
            rules += self._named[one] if one in self._named else self._read(one)
        return rules

    def _read(self, name: str) -> list[_Rule]:
        named = self._named[name] = []
        for order, written, selectors, block in self.sheet[name]:
            selector, weight = _remembered_weight(written)
            if order not in self._declared:  # one invalid selector voids its whole list
                is_valid = "," not in selectors or _weighed(selectors)[1]
                self._declared[order] = relevant(emptied(block)) if is_valid else ""
            if weight and (css := self._declared[order]):
                if name in (written, written.lower()):
                    named.append((weight, order, css))
                else:
                    for element in self._select(selector):
                        self.matched.setdefault(element, []).append((weight, order, css))
        return named

    def _select(self, selector: str) -> list[Element]:
        steps = max(len(_PIECE.findall(selector)), 2) * (1 + self._size // 128)
        with contextlib.suppress(ValueError, RecursionError):
            if self._budget.spend(steps, "style rules"):
                elements = self._document.select(selector)
                return elements if self._budget.spend(len(elements) // 4, "style rules") else []
        return []

    def _joined(self, rules: list[_Rule]) -> tuple[list[_Rule], str]:
        """A rule that matches under several names counts once, at its highest specificity."""
        if not rules or not self._budget.spend(len(rules), "style rules"):
            return [], ""
        by_order = {order: css for _, order, css in sorted(rules, reverse=True)}
        css = ";".join(reversed(by_order.values()))
        return rules, css if self._budget.spend(len(css) // 256, "style rules") else ""


def _weighed(selector: str) -> tuple[str, tuple[int, ...]]:
    """As turbohtml takes it, and its specificity, which is empty if it is invalid."""
    # It refuses pseudo-elements, which hold none of the text, and knows no links.
    if ":" in selector:
        selector = _LINK.sub("[href]", _PSEUDO_ELEMENT.sub(":hover", selector))
    try:
        return selector, css_specificity(selector)[0]
    except (ValueError, RecursionError):
        return selector, ()


_remembered_weight = functools.lru_cache(maxsize=2048)(_weighed)


@functools.lru_cache(maxsize=2048)
def _last_name(selector: str) -> str:
    """A name, .class or #id that an element must have to match."""
    last = _LAST_NAME.fullmatch(_BRACKETS.sub(":", selector))
    return last[1] if last and "\\" not in selector else _ANY


def _blocks(css: str) -> Iterator[tuple[str, str]]:
    """The selectors and the declarations of each rule in force."""
    css = OPAQUE.sub(_without_structure, css.replace("<!--", " ").replace("-->", " "))
    skipped = 0  # the depth inside a group of rules that is not in force
    for closed in css.split("}"):
        *preludes, block = closed.split("{")
        if not preludes:
            skipped -= bool(skipped)
            continue
        for prelude in preludes[:-1]:
            skipped += bool(skipped) or not _is_in_force(prelude.rpartition(";")[2])
        if not skipped and "@" not in (selectors := preludes[-1].rpartition(";")[2]):
            yield selectors, block


def _without_structure(found: re.Match[str]) -> str:
    if found[0][0] != "/":
        return found[0].replace("{", r"\00007b").replace("}", r"\00007d").replace(";", r"\00003b")
    # A comment is no space in a selector, but neither does it join two halves of a word.
    start, end = found.span()
    return " " * (found.string[start - 1 : start] + found.string[end : end + 1]).isalnum()


def _is_in_force(prelude: str) -> bool:
    prelude = unescaped(prelude[-_MAX_SELECTOR:]).strip().lower()
    if prelude.startswith("@media"):
        return _is_for_screen(prelude.removeprefix("@media"))
    return prelude.startswith(("@layer", "@supports")) and " not" not in prelude


@functools.lru_cache(maxsize=256)
def _is_for_screen(queries: str) -> bool:
    for query in map(str.strip, queries.split(",")):
        conditions = _CONDITION.findall(query.removeprefix("not "))
        if all(_holds(*condition) for condition in conditions) != query.startswith("not "):
            return True
    return False


def _holds(feature: str, comparison: str, value: str, word: str) -> bool:
    if feature.endswith(("width", "height")) and (length := pixels(value)) is not None:
        is_upper_bound = feature.startswith("max-") or comparison.startswith("<")
        return length >= SCREEN_PIXELS if is_upper_bound else length <= SCREEN_PIXELS
    return (word or value or feature) in _TRUE_OF_SCREEN
