"""HTML as it renders: the text that shows, the text that is hidden, the tags and the links.

`render` is the only way in. Importing this module takes about 40 ms, so callers wait until they
have HTML. All work is counted against the budget, and nothing here raises.
"""

import re
from typing import Any, NamedTuple

from turbohtml import Comment, Document, Element, Node, Text, tokenize

from mailfilter.featurize.budget import LONG_TEXT, Budget
from mailfilter.featurize.html.cascade import Cascade
from mailfilter.featurize.html.parsing import TAG_STEPS, parse
from mailfilter.featurize.html.sheets import matching_rules, read_sheet
from mailfilter.featurize.html.visibility import GONE, is_seen, takes_room
from mailfilter.featurize.mime.decoding import visible

_VML_SHAPES = "arc curve group image line oval polyline rect roundrect shape"  # Outlook draws these
_ANCHORS = ("a", "area", *(f"v:{shape}" for shape in _VML_SHAPES.split()))
_TARGETS = {  # the attribute that holds a link, and the link's kind
    **dict.fromkeys(_ANCHORS, ("href", "anchor")),
    "base": ("href", "base"),
    "button": ("formaction", "form"),
    "form": ("action", "form"),
    "img": ("src", "image"),
    "input": ("formaction", "form"),
}
_NOT_TEXT = frozenset(("iframe", "noembed", "noframes", "script", "style", "title"))
# Without such a doctype, a browser is in quirks mode.
_DOCTYPE = re.compile(
    r'(?:\s++|<\?[^>]*+>)*+<!doctype html(?! public "-//w3c//dtd html [234][^>"]*+"\s*+>)',
    re.IGNORECASE,
)
_STYLES_ALL = re.compile(r"<(?:style|body|html)", re.IGNORECASE)  # even what stands before it
_BREAK = "\f"  # in the source it is only white space


class Rendered(NamedTuple):
    text: str
    hidden: str
    unlinked: str  # the text that shows outside links
    tags: set[str]
    links: list[tuple[str, str, str]]  # target, text, kind
    base: str  # what relative targets are relative to


def render(html: str, budget: Budget) -> Rendered:
    """Reading may stop early. The budget notes that only where it may conceal the message."""
    html, rest, steps = html.replace(_BREAK, " "), "", budget.left
    if (tags := html.count("<")) > (allowed := budget.left // 2 // TAG_STEPS):
        tags, rest = allowed, "<" + html.split("<", allowed + 1)[-1]
        html = html[: -len(rest)]
    budget.spend(tags * TAG_STEPS, "HTML tags")
    document = parse(html, tags, budget.half())
    size = steps - budget.left + len(html) // 100
    sheet = read_sheet(document, budget.half())
    styling = Budget(budget.left)
    nodes = list(document.descendants)
    names = {node.tag for node in nodes if type(node) is Element}
    rules = matching_rules(sheet, document, names, size, styling)
    page = _Page(document, nodes, Cascade(document, rules, styling, not _DOCTYPE.match(html)))
    is_unstyled = page.read_text(styling)
    text, hidden = page.text(), " ".join(" ".join(page.hidden).split())
    unlinked = visible("".join(page.unlinked)) if page.anchors else text
    links, base = page.links(names, has_conditions="<!--[if" in html)
    budget.settle(styling, 0 if is_unstyled else len(text))
    if rest:
        budget.give_up("HTML tags", 0 if _STYLES_ALL.search(rest) else len(text))
    return Rendered(text, hidden, unlinked, names, links, base)


class _Page:
    """Few elements hold any text, and only those need their styles."""

    def __init__(self, document: Document, nodes: list[Any], cascade: Cascade) -> None:
        self._document, self._nodes, self._place = document, nodes, cascade.place
        self._shown: list[str] = []
        self.hidden: list[str] = []
        self.unlinked: list[str] = []
        self.anchors: dict[Node, list[str]] = {}

    def read_text(self, styling: Budget) -> bool:
        """Whether it went on without styles, as it does if they run out before a long text."""
        last, last_block, is_unstyled = 0, None, False
        for at, node in enumerate(self._nodes):
            if type(node) is not Text or (text := node.data).isspace():
                continue
            parent: Any = node.parent
            if parent.tag in _NOT_TEXT:
                continue
            look, block, anchor, _ = self._place(parent)
            if styling.unread and not is_unstyled:
                if len(self.text()) >= LONG_TEXT:
                    return False
                is_unstyled = True
            if not is_seen(look):
                self.hidden.append(text)
                text = " " if takes_room(look) else ""
            if text:
                text = (self._gap(last, at) if block is last_block else _BREAK) + text
                last, last_block = at, block
                self._shown.append(text)
                self.unlinked.append(" " if anchor else text)
            if anchor:
                pieces = self.anchors.setdefault(anchor, [])
                if look is not GONE:
                    pieces.append(text)
        return is_unstyled

    def text(self) -> str:
        lines = filter(None, map(str.split, visible("".join(self._shown)).split(_BREAK)))
        return "\n".join(map(" ".join, lines))

    def links(self, tags: set[str], has_conditions: bool) -> tuple[list[tuple[str, str, str]], str]:
        """An anchor is left out if it has text, and neither that nor the anchor is displayed."""
        links, base = [], ""
        for element in self._document.iter_elements(tags.intersection(_TARGETS)):
            attribute, kind = _TARGETS[element.tag]
            if target := element.attr(attribute) or element.attr("xlink:href"):
                texts = self.anchors.get(element)
                if kind == "base":
                    base = base or target
                elif texts != [] or self._place(element)[0] is not GONE:
                    links.append((target, "".join(texts) if texts else "", kind))
        if has_conditions:
            known = {link[0] for link in links}
            links += [(url, "", "anchor") for url in self._outlook_targets() if url not in known]
        return links, base

    def _outlook_targets(self) -> list[str]:
        """Outlook shows what is in <!--[if mso]> … <![endif]-->: mostly buttons drawn in VML."""
        comments = [node.data for node in self._nodes if type(node) is Comment]
        return [
            target
            for comment in comments
            if comment.startswith("[if") and "href" in comment.lower()
            for token in tokenize(comment)
            if token.tag in _ANCHORS and (target := token.attr("href"))
        ]

    def _gap(self, last: int, following: int) -> str:
        """What parts two texts of one block."""
        gap = ""
        for node in self._nodes[last + 1 : following]:
            if type(node) is Element:
                if self._place(node)[1] is node:
                    return _BREAK
            elif type(node) is Text and not gap and node.data.isspace():
                gap = " " if takes_room(self._place(node.parent)[0]) else ""
        return gap
