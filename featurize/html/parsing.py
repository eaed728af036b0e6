"""Has turbohtml build a page's tree, and counts that work against the budget.

A parse cannot be stopped, so its cost is bounded beforehand. turbohtml nests no deeper than 512,
which makes it linear in the number of tags, except for formatting such as <b> and <font>: the HTML
Standard has each one that is left open searched for, and copied into every later block.
"""

import re
from collections import Counter

import turbohtml

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.lazy import lazy_pattern

TAG_STEPS = 2  # to parse a tag and to visit its element
_SEARCHES_A_STEP, _COPIED_CHARACTERS_A_STEP = 200, 200
_KEPT_ALIKE = 3  # the parser keeps no more open of one name and the same attributes

_NAMES = "b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"  # and <a>, which closes the last
_FORMATTING = ["a", *_NAMES.split("|")]
# To mail programs these are unknown tags. A browser drops the body for the first, and copies an
# <option> into the second.
_UNKNOWN_IN_MAIL = lazy_pattern(r"<(?=[fFsS](?i:rameset|electedcontent))")
# turbohtml mends no deeper than 512 elements, and reopens only 16 of formatting. So the tree may
# differ from a browser's where these depths, and 1 for any other element, add up to the limit.
MAX_DEPTH, DEPTHS = 510, dict.fromkeys(_FORMATTING, 32)
_FORMATTING_NAME = lazy_pattern(rf"<(/?)(?:a|{_NAMES})(?=[\s/>])", re.IGNORECASE)
# Gives the whole tag if it is plainly written, and else "".
_FORMATTING_TAG = lazy_pattern(
    rf"<(?=(?:{_NAMES})[\s/>])"
    r"""(\w++(?: *+[\w:-]++(?:=(?:"[^"<]*+"|'[^'<]*+'|[\w#%+.,-]++))?)*+ *+>)?""",
    re.IGNORECASE | re.ASCII,
)


def parse(html: str, tags: int, budget: Budget) -> turbohtml.Document:
    """Formatting that would cost more than the budget is parsed as <span>, which is not copied."""
    html = _UNKNOWN_IN_MAIL.sub("<x-", html)
    if budget.spend(_searching_steps(html, tags, budget), "HTML nesting"):
        document = _parse(html)
        if _pay_for_copies(list(document.iter_elements(_FORMATTING)), len(html), budget):
            return document
    return _parse(_FORMATTING_NAME.sub(r"<\1span", html))


def _parse(html: str) -> turbohtml.Document:
    document = turbohtml.parse(html, positions=False, allow_declarative_shadow_roots=False)
    # Nothing in a template shows or applies.
    return document.remove("template") if any(document.iter_elements("template")) else document


def _pay_for_copies(formatting: list[turbohtml.Element], longest: int, budget: Budget) -> bool:
    """Copies share their attributes in the tree, but each costs us as much as the first."""
    at_worst = len(formatting) * (1 + longest // _COPIED_CHARACTERS_A_STEP)
    if at_worst <= budget.left // 4:  # which spares measuring them
        return budget.spend(at_worst, "HTML nesting")
    sizes = (len(str(element.attrs.copy())) for element in formatting)
    return all(budget.spend(1 + n // _COPIED_CHARACTERS_A_STEP, "HTML nesting") for n in sizes)


def _searching_steps(html: str, tags: int, budget: Budget) -> int:
    """At worst, each tag searches all the formatting that can be open at once."""
    if (at_worst := tags * tags // 4 // _SEARCHES_A_STEP) <= budget.left // 8:
        return at_worst  # which spares counting
    counts = Counter(_FORMATTING_TAG.findall(html))
    most_open = counts.pop("", 0) + sum(min(count, _KEPT_ALIKE) for count in counts.values())
    return tags * most_open // _SEARCHES_A_STEP
