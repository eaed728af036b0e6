"""HTML as it renders: the text that shows, the text that is hidden, the tags and the links.

Inline tags do not split words; blocks and cells do. Only inline styles are followed, not style
sheets. The caller bounds the number of tags. Nothing here raises.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from mailfilter.featurize.styles import Style, read_style

_BLOCK_NAMES = (
    "address article aside blockquote body button caption center dd details dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header legend li listing main "
    "menu nav ol option p plaintext pre section summary table textarea ul xmp"
)
_BLOCKS = frozenset(_BLOCK_NAMES.split())
# These hold nothing, or are always followed by another block, so one break is enough.
_BREAKS = frozenset(("br", "hr", "td", "th"))
_NOT_TEXT = frozenset(("iframe", "noembed", "noframes", "script", "style", "template", "title"))
_LINK_ATTRIBUTES = {"a": "href", "area": "href", "img": "src", "x-a": "href"}
_BREAK = "\0"  # the parser leaves none in the text
_META_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?(?!utf-16)([\w:.-]+)""", re.IGNORECASE)

# Tree building is quadratic in a tag's attributes, and in open formatting tags times blocks
# (14 KB took 390 MB). So in large documents long tags are cut, and those tags are renamed.
_SMALL_LENGTH = 24_000
_SMALL_TAG_COUNT = 500
_LONG_TAG = re.compile(r"(<[a-zA-Z][^>]{2000})[^>]++")
_COSTLY = r"(?i:(?=(?:a|b|big|body|code|em|font|html|i|nobr|s|small|strike|strong|tt|u)[\s/>]))"
_COSTLY_START, _COSTLY_END = re.compile(f"<{_COSTLY}"), re.compile(f"</{_COSTLY}")
_RENAMED = "x-"


class Rendered(NamedTuple):
    text: str
    hidden: str
    tags: set[str]
    links: list[str]


def declared_charset(content: bytes) -> str:
    """What a <meta> tag declares, which counts where the MIME part names no charset."""
    declaration = _META_CHARSET.search(content, 0, 2048)
    return declaration[1].decode() if declaration else ""


def render(html: str) -> Rendered:
    tree = LexborHTMLParser(_tamed(html), options=LexborDocumentOptions.WO_EVENTS)
    root = tree.root
    assert root is not None  # the parser supplies <html> where the source has none
    hidden: list[str] = []
    # Innermost first, so that nested hidden elements are read once.
    for element in reversed(tree.css("[style],[hidden]")):
        _apply_style(element, hidden)
    tags, links, not_text = set(), [], []
    for element in root.traverse():
        tag = element.tag or ""
        tags.add(tag)
        if tag in _BREAKS:
            element.insert_before(_BREAK)
        elif tag in _BLOCKS:
            _set_apart(element)
        elif tag in _LINK_ATTRIBUTES:
            links.append(element.attrs.sget(_LINK_ATTRIBUTES[tag]))
        elif tag in _NOT_TEXT:
            not_text.append(element)
    for element in reversed(not_text):
        element.decompose()
    lines = [line.strip() for line in " ".join(root.text().split()).split(_BREAK)]
    return Rendered(
        "\n".join(filter(None, lines)),
        " ".join(" ".join(reversed(hidden)).replace(_BREAK, " ").split()),
        {tag.removeprefix(_RENAMED) for tag in tags if tag[:1].isalpha()},
        list(filter(None, links)),
    )


def _apply_style(element: LexborNode, hidden: list[str]) -> None:
    """Moves the text that the element's style hides out of the tree and into `hidden`."""
    style = _style_of(element)
    if element.tag == "html" or element.tag in _NOT_TEXT:
        return
    if style.is_gone or ("hidden" in element.attrs and not style.sets_display):
        hidden.append(element.text(separator=" "))
        element.decompose()
        return
    if style.is_tiny:
        _hide_text(element, hidden, unless=_sets_size)
    if style.is_invisible:
        _hide_text(element, hidden, unless=lambda child: _style_of(child).is_invisible is not None)
    if style.is_block:
        _set_apart(element)


def _hide_text(
    element: LexborNode, hidden: list[str], unless: Callable[[LexborNode], bool]
) -> None:
    pending = [element]
    while pending:
        for child in list(pending.pop().iter(include_text=True)):
            if child.is_text_node:
                text = child.text_content or ""
                if not text.isspace():
                    hidden.append(text)
                    child.decompose()
            elif child.is_element_node and not unless(child):
                pending.append(child)


def _sets_size(element: LexborNode) -> bool:
    is_font = element.tag in ("font", f"{_RENAMED}font")
    return _style_of(element).is_tiny is not None or (is_font and "size" in element.attrs)


def _set_apart(element: LexborNode) -> None:
    element.insert_before(_BREAK)
    element.insert_after(_BREAK)


def _style_of(element: LexborNode) -> Style:
    return read_style(element.attrs.sget("style")[:1000])


def _tamed(html: str) -> str:
    if len(html) > _SMALL_LENGTH:
        html = _LONG_TAG.sub("\\1x\"'", html)  # closes whichever quote the cut left open
    if len(html) > _SMALL_LENGTH or html.count("<") > _SMALL_TAG_COUNT:
        html = _COSTLY_END.sub(f"</{_RENAMED}", _COSTLY_START.sub(f"<{_RENAMED}", html))
    return html
