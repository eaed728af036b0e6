"""HTML as it renders: the text that shows, the text that is hidden, the tags and the links.

Inline tags do not split words; blocks and cells do. The document is read in one pass, and all of
the work is counted against a budget, which a parser that builds the tree in one call cannot offer.
Nothing here raises.
"""

import itertools
import re
from typing import NamedTuple

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.html.cascade import Cascade
from mailfilter.featurize.html.effects import Effects, RuledEffects
from mailfilter.featurize.html.elements import KINDS, NO_KIND, Kind, kind_of
from mailfilter.featurize.html.nesting import NONE, Tree
from mailfilter.featurize.html.sheets import read_sheet
from mailfilter.featurize.html.tags import read_target, read_text, split_tags
from mailfilter.featurize.mime.decoding import visible
from mailfilter.featurize.patterns import lazy_pattern

_ROOTS = ("html", "head", "body")  # every document has these, whatever its tags say
_IGNORED = frozenset((*_ROOTS, "colgroup", "frameset"))
_TARGETS = {  # the attribute that holds a link, and the link's kind
    "a": ("href", "anchor"),
    "area": ("href", "anchor"),
    "base": ("href", "base"),
    "button": ("formaction", "form"),
    "form": ("action", "form"),
    "image": ("src", "image"),
    "img": ("src", "image"),
    "input": ("formaction", "form"),
}
_USUAL_TAGS = {name: kind for name, kind in KINDS.items() if name not in _IGNORED}
_USUAL_TAGS |= {f"/{name}": kind.end for name, kind in _USUAL_TAGS.items() if kind.end}
_LINKING = frozenset(KINDS[name] for name in _TARGETS)
# Without such a doctype, a browser is in quirks mode.
_DOCTYPE = lazy_pattern(
    r'(?:\s++|<\?[^>]*+>)*+<!doctype html(?! public "-//w3c//dtd html [234][^>"]*+"\s*+>)',
    re.IGNORECASE,
)
_MAX_ROOT_TAGS = 8
_BREAK = "\f"  # in the source it is only white space


class Rendered(NamedTuple):
    text: str
    hidden: str
    unlinked: str  # the text that shows outside links
    tags: set[str]
    links: list[tuple[str, str, str]]  # target, text, kind
    base: str  # what relative targets are relative to


def render(html: str, budget: Budget) -> Rendered:
    names, sources, texts, raw_elements = split_tags(html.replace(_BREAK, " "), budget)
    sheets, tags = [], set(_ROOTS)
    for at, name, source, content in raw_elements:
        tags.add(name)
        if name == "style":
            sheets.append((at, source, content))
        elif name in ("textarea", "xmp"):  # these show, so they are ordinary elements
            names[at], sources[at], texts[at] = name, source, content + texts[at]
    kinds, roots = _kinds(names, sources, tags)
    tree = Tree(list(map(kinds.__getitem__, names)), sources, budget)
    tree.build(roots["html"], roots["body"], texts)
    targets = _targets(tree, budget.half())  # before the styles, which may use all that is left
    share, blocks = budget.half(), []
    for at, source, content in sheets:
        if not tree.is_in_template(at):
            blocks += read_sheet(source, content, share)
    effects = RuledEffects(tree, budget, blocks, share) if blocks else Effects(tree, budget)
    cascade = Cascade(tree, effects, is_quirky=not _DOCTYPE.match(html))
    flow = _Flow(tree, cascade, texts, budget)
    lines = [" ".join(line.split()) for line in visible("".join(flow.shown)).split(_BREAK)]
    text, hidden = "\n".join(filter(None, lines)), " ".join(" ".join(flow.hidden).split())
    unlinked = visible("".join(flow.unlinked)) if flow.anchors else text
    return Rendered(text, hidden, unlinked, tags, *_links(targets, flow.anchors, cascade))


def _kinds(
    names: list[str], sources: list[str], tags: set[str]
) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kind of each name as it is written, and the attributes of <html> and <body>."""
    kinds, roots = dict.fromkeys(names, NO_KIND), {"html": "", "body": ""}
    for written in filter(None, kinds):
        if written in _USUAL_TAGS:
            kind = kinds[written] = _USUAL_TAGS[written]
            if kind.end:
                tags.add(kind.name)
        elif (name := written.lower())[0] == "/":
            if name[1:] not in _IGNORED:
                kinds[written] = kind_of(name[1:]).end or NO_KIND
        elif name not in _IGNORED:
            kinds[written] = kind_of(name)
            tags.add(name)
        elif name in roots:  # a second <body> adds its attributes to the first
            at = 0
            for _ in range(min(names.count(written), _MAX_ROOT_TAGS)):
                at = names.index(written, at + 1)
                roots[name] += f" {sources[at]}" if sources[at] else ""
    if "tr" in tags:
        tags.add("tbody")
    return kinds, roots


def _targets(tree: Tree, budget: Budget) -> list[tuple[int, str, str]]:
    """Each linking element, its target and its kind."""
    targets = []
    is_linking = map(_LINKING.__contains__, tree.kinds)
    for element in itertools.compress(range(len(tree.holders)), is_linking):
        attribute, kind = _TARGETS[tree.kinds[element].name]
        if (source := tree.sources[element]) and (target := read_target(source, attribute, budget)):
            targets.append((element, target, kind))
    return targets


def _links(
    targets: list[tuple[int, str, str]], anchors: dict[int, list[str]], cascade: Cascade
) -> tuple[list[tuple[str, str, str]], str]:
    """An anchor is left out if it has text, and neither that nor the anchor is displayed."""
    links, base = [], ""
    for element, target, kind in targets:
        texts = anchors.get(element)
        if kind == "base":
            base = base or target
        elif texts != [] or not cascade.place(element)[0].is_gone:
            links.append((target, "".join(texts) if texts else "", kind))
    return links, base


class _Flow:
    """The texts in order. Few tags have any, and only those need their elements' looks."""

    def __init__(self, tree: Tree, cascade: Cascade, texts: list[str], budget: Budget) -> None:
        self.shown: list[str] = []
        self.hidden: list[str] = []
        self.unlinked: list[str] = []
        self.anchors: dict[int, list[str]] = {}
        self._tree, self._cascade, self._texts = tree, cascade, texts
        last, last_block = 0, NONE
        for at in itertools.compress(range(len(texts)), map(str.strip, texts)):
            text = texts[at]
            if "&" in text and (text := read_text(text, budget)).isspace():
                texts[at] = " "
                continue
            look, block, anchor = cascade.place(tree.outside_rows(tree.holders[at]))
            if not look.is_seen:
                self.hidden.append(text)
                text = " " if look.takes_room else ""
            if text:
                text = (self._gap(last, at) if block == last_block else _BREAK) + text
                last, last_block = at, block
                self.shown.append(text)
                self.unlinked.append(text if anchor == NONE else " ")
            if anchor != NONE:
                pieces = self.anchors.setdefault(tree.originals.get(anchor, anchor), [])
                if not look.is_gone:
                    pieces.append(text)

    def _gap(self, last: int, following: int) -> str:
        """What parts two texts of one block."""
        tree, place, gap = self._tree, self._cascade.place, ""
        for at in range(last + 1, following + 1):
            if tree.parents[at] != NONE and place(at)[1] == at:
                return _BREAK
            if not gap and self._texts[at].isspace() and place(tree.holders[at])[0].takes_room:
                gap = " "
        return gap
