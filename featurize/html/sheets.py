"""A page's style rules, as they apply on a desktop screen in its light colours.

turbohtml matches the selectors, but is asked only about those whose last name the page uses.
Nothing is fetched, so @import and <link> are ignored. Rules past the budget are left out; nothing
here raises.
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
    relevant,
    unescaped,
)
from mailfilter.featurize.lazy import lazy_pattern

Rule = tuple[str, str, str, str]  # a selector's last name, the selector, its whole list, its block
Matches = dict[Element, list[str]]  # the declarations of each one's rules, the weakest first

_MAX_SELECTOR, _MAX_REMEMBERED = 500, 50_000  # characters
_SAMPLED, _ANCESTORS_A_STEP = 32, 600
_CLIMBS = lazy_pattern(r"[\s:]")  # such a selector may look at all that lies above or below
_ANY = "*"
_SPACES = " \t\r\n"  # to HTML and CSS, a no-break space is part of a name
_CONDITION = lazy_pattern(r"\(\s*+([\w-]++)\s*+(?:(:|[<>]=?)\s*+([^)\s]*+)\s*+)?\)|([\w-]++)")
_TRUE_OF_SCREEN = ("all", "and", "only", "screen", "color", "light", "landscape", "hover", "fine")
_SELECTOR = lazy_pattern(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_BRACKETS = lazy_pattern(r"\([^()]*+\)|\[[^\[\]]*+\]")
_LAST_NAME = lazy_pattern(r"(?:.*[\s>+~]|)(?:\w++(?=[.#]))?([.#]?[\w-]++)[\w.#:-]*+", re.DOTALL)
_PIECE = lazy_pattern(r"[\w-]++|\*")
_PSEUDO_ELEMENT = lazy_pattern(r"::(?!-m)[\w-]++|:(?:before|after|first-l(?:ine|etter))\b")
_LINK = lazy_pattern(r":(?:any-)?link\b")


def read_sheet(document: Document, budget: Budget) -> list[Rule]:
    """All of a page's <style> elements together."""
    sheet = []
    for style in document.iter_elements("style"):
        css, media = style.text, (style.attr("media") or "").lower()[:_MAX_SELECTOR]
        steps = 10 + len(media) + len(css) // 8 + 2 * (css.count("{") + css.count(","))
        is_css = (style.attr("type") or "text/css").lower() == "text/css"
        if is_css and budget.spend(steps, "style rules") and _is_for_screen(media):
            sheet += (_remembered_sheet if len(css) <= _MAX_REMEMBERED else _sheet)(css)
    return sheet


def matching_rules(
    sheet: list[Rule], document: Document, tags: set[str], size: int, budget: Budget
) -> Matches:
    """The page has these `tags`, and took `size` steps to parse."""
    matched: Matches = {}
    rules = sorted(_rules_for(sheet, document, tags))
    climbing = _climbing_steps(document) if any(_CLIMBS.search(rule[2]) for rule in rules) else 0
    for _, _, selector, css in rules:
        steps = 1 + size // 128 + (climbing if _CLIMBS.search(selector) else 0)
        if not budget.spend(steps * max(len(_PIECE.findall(selector)), 2), "style rules"):
            break
        with contextlib.suppress(ValueError, RecursionError):
            elements = document.select(selector)
            for element in elements if budget.spend(len(elements) // 4, "style rules") else ():
                matched.setdefault(element, []).append(css)
    return matched


def _climbing_steps(document: Document) -> int:
    """To look at every ancestor of every element. Depth grows by one at a time, so a few tell."""
    sample = document.select("*")[::_SAMPLED]
    return sum(len(list(element.ancestors)) for element in sample) * _SAMPLED // _ANCESTORS_A_STEP


def _rules_for(
    sheet: list[Rule], document: Document, tags: set[str]
) -> Iterator[tuple[tuple[int, ...], int, str, str]]:
    """The specificity, order, selector and declarations of each rule that may match."""
    names = {_ANY, *map(str.lower, tags)}
    for mark, attribute in ((".", "class"), ("#", "id")):
        if any(rule[0][0] == mark for rule in sheet):
            values = {
                element.attr(attribute) or "" for element in document.select(f"[{attribute}]")
            }
            names.update(mark + name for name in " ".join(values).lower().split())
    declared: dict[tuple[str, str], str] = {}
    for order, (name, written, selectors, block) in enumerate(sheet):
        if name in names:
            if (selectors, block) not in declared:  # one invalid selector voids its whole list
                is_valid = "," not in selectors or _weighed(selectors)[1]
                declared[selectors, block] = relevant(emptied(block)) if is_valid else ""
            selector, weight = _remembered_weight(written)
            if weight and (css := declared[selectors, block]):
                yield weight, order, selector, css


def _sheet(css: str) -> list[Rule]:
    return [
        (_last_name(selector), selector, selectors, block)
        for selectors, block in _blocks(css)
        for written in _SELECTOR.findall(selectors)
        if len(selector := written.strip(_SPACES)) <= _MAX_SELECTOR
    ]


def _weighed(selector: str) -> tuple[str, tuple[int, ...]]:
    """As turbohtml takes it, and its specificity, which is empty if it is invalid."""
    # It refuses pseudo-elements, which hold none of the text, and knows no links.
    if ":" in selector:
        selector = _LINK.sub("[href]", _PSEUDO_ELEMENT.sub(":hover", selector))
    try:
        return selector, css_specificity(selector)[0]
    except (ValueError, RecursionError):
        return selector, ()


# Mail is made from templates.
_remembered_sheet = functools.lru_cache(maxsize=128)(_sheet)
_remembered_weight = functools.lru_cache(maxsize=2048)(_weighed)


@functools.lru_cache(maxsize=2048)
def _last_name(selector: str) -> str:
    """A name, .class or #id that an element must have to match, in lower case."""
    last = _LAST_NAME.fullmatch(_BRACKETS.sub(":", selector))
    return last[1].lower() if last and "\\" not in selector else _ANY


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
