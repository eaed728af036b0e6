"""A page's style rules, as they apply on a desktop screen in its light colours.

A rule is filed under the last name in its selector, and read only when an element has that name.
turbohtml matches every selector that is more than that name. Nothing is fetched, so @import and
<link> are ignored. Rules past the budget are left out; nothing here raises.
"""

import contextlib
import functools
import re
from collections.abc import Iterator

from turbohtml import Document, Element
from turbohtml.convert import css_specificity

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.html.declarations import (
    OPAQUE,
    SCREEN_PIXELS,
    emptied,
    pixels,
    unescaped,
    without_sizes,
)
from mailfilter.featurize.patterns import lazy_pattern

Names = tuple[str, ...]  # an element's name, class and id
_Rule = tuple[tuple[int, ...], int, str]  # specificity, order and declarations: the highest wins
_Named = tuple[list[_Rule], str, list[tuple[str, bool]]]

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


class Sheet:
    """All of a page's <style> elements together."""

    def __init__(self, sources: tuple[str, ...], is_quirky: bool) -> None:
        self._is_quirky = is_quirky
        self.written: dict[str, list[tuple[int, str, str, str]]] = {}
        blocks = (block for css in sources for block in _blocks(css))
        for order, (selectors, block) in enumerate(blocks):
            is_nested = "(" in selectors or "[" in selectors
            for selector in _SELECTOR.findall(selectors) if is_nested else selectors.split(","):
                if len(selector := selector.strip(_SPACES)) <= _MAX_SELECTOR:
                    rule = order, selector, selectors, block
                    self.written.setdefault(self._key(_last_name(selector)), []).append(rule)
        self.has_ids = any(key[0] == "#" for key in self.written)
        self._read: dict[tuple[str, bool], tuple[list[_Rule], list[tuple[str, _Rule]]]] = {}
        self._declared: dict[int, tuple[str, str]] = {}  # without and with sizes
        self._named: dict[tuple[Names, bool], _Named] = {}
        self._room = _MAX_REMEMBERED  # for that, since the sheet outlives its page

    def named(self, names: Names, with_sizes: bool) -> _Named:
        """What these names get by themselves, and the keys under which more must be tested."""
        if known := self._named.get((names, with_sizes)):
            return known
        name, classes, identifier = names
        keys = [_ANY, name.lower(), identifier and self._key(f"#{identifier}")]
        if classes:
            each = _CLASS.findall(classes.lower() if self._is_quirky else classes)
            keys += dict.fromkeys(map(".".__add__, each))
        rules, untested = [], []
        for key in filter(self.written.__contains__, keys):
            named, others = self.rules(key, with_sizes)
            rules += named
            if others:
                untested.append((key, with_sizes))
        known = rules, _joined(rules), untested
        size = len(known[1]) + sum(map(len, filter(None, names))) + 100
        if size <= self._room:
            self._named[names, with_sizes], self._room = known, self._room - size
        return known

    def rules(self, key: str, with_sizes: bool) -> tuple[list[_Rule], list[tuple[str, _Rule]]]:
        """Those whose selector is just this name, and the others, each after its selector."""
        if read := self._read.get((key, with_sizes)):
            return read
        read = [], []
        for order, written, selectors, block in self.written[key]:
            if order not in self._declared:  # one invalid selector voids its whole list
                css = emptied(block) if _specificity(_at_rest(selectors)) else ""
                self._declared[order] = without_sizes(css), css
            css = self._declared[order][with_sizes]
            if css and (specificity := _specificity(selector := _at_rest(written))):
                if self._key(written) == key:
                    read[0].append((specificity, order, css))
                else:
                    read[1].append((selector, (specificity, order, css)))
        self._read[key, with_sizes] = read
        return read

    def _key(self, name: str) -> str:
        """Letter case counts in a class or an id, except in quirks mode."""
        return name if name.startswith((".", "#")) and not self._is_quirky else name.lower()


_remembered_sheet = functools.lru_cache(maxsize=128)(Sheet)  # mail is made from templates


def read_sheet(document: Document, is_quirky: bool, budget: Budget) -> Sheet:
    sources = []
    for style in document.iter_elements("style"):
        css, media = style.text, (style.attr("media") or "").lower()[:_MAX_SELECTOR]
        steps = 10 + len(media) + len(css) // 8 + 2 * (css.count("{") + css.count(","))
        is_css = (style.attr("type") or "text/css").lower() == "text/css"
        if is_css and budget.spend(steps, "style rules") and _is_for_screen(media):
            sources.append(css)
    is_short = sum(map(len, sources)) <= _MAX_REMEMBERED
    return (_remembered_sheet if is_short else Sheet)(tuple(sources), is_quirky)


class Rules:
    """A sheet as it applies to one document, which took `size` steps to parse."""

    def __init__(self, sheet: Sheet, document: Document, size: int, budget: Budget) -> None:
        self.sheet, self._document, self._size, self._budget = sheet, document, size, budget
        # What selectors that are more than a name have matched, without and with sizes.
        self.matched: dict[Element, tuple[list[_Rule], list[_Rule]]] = {}
        self._tested: set[tuple[str, bool]] = set()

    def css(self, element: Element, names: Names, with_sizes: bool) -> str:
        """The declarations of the rules that match, the weakest first."""
        rules, css, untested = self.sheet.named(names, with_sizes)
        for key in untested:
            if key not in self._tested:
                self._tested.add(key)
                for selector, rule in self.sheet.rules(*key)[1]:
                    for found in self._select(selector):
                        self.matched.setdefault(found, ([], []))[with_sizes].append(rule)
        if more := self.matched.get(element):
            css = _joined(rules := rules + more[with_sizes])
        steps = len(rules) + len(untested) // 8 + len(css) // 256
        return css if not steps or self._budget.spend(steps, "style rules") else ""

    def _select(self, selector: str) -> list[Element]:
        steps = max(len(_PIECE.findall(selector)), 2) * (1 + self._size // 128)
        with contextlib.suppress(ValueError, RecursionError):
            if self._budget.spend(steps, "style rules"):
                elements = self._document.select(selector)
                return elements if self._budget.spend(len(elements) // 4, "style rules") else []
        return []


def _joined(rules: list[_Rule]) -> str:
    """A rule that matches under several names counts once, at its highest specificity."""
    by_order = {order: css for _, order, css in sorted(rules, reverse=True)}
    return ";".join(reversed(by_order.values()))


def _specificity(selector: str) -> tuple[int, ...]:
    """Empty if it is invalid."""
    try:
        return css_specificity(selector)[0]
    except (ValueError, RecursionError):
        return ()


@functools.lru_cache(maxsize=2048)
def _last_name(selector: str) -> str:
    """A name, .class or #id that an element must have to match."""
    last = _LAST_NAME.fullmatch(_BRACKETS.sub(":", selector))
    return last[1] if last and "\\" not in selector else _ANY


def _at_rest(selector: str) -> str:
    """turbohtml refuses pseudo-elements, which hold none of the text, and knows no links."""
    if ":" not in selector:
        return selector
    return _LINK.sub("[href]", _PSEUDO_ELEMENT.sub(":hover", selector))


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
