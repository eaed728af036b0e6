"""HTML as it renders: the text that shows, the text that is hidden, the tags and the links.

Inline tags do not split words; blocks and cells do. Only inline styles are followed, not style
sheets. The caller bounds the number of tags. Nothing here raises.
"""

import functools
import re
from typing import Literal, NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

_BLOCK_NAMES = (
    "address article aside blockquote body br button caption center dd details dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li listing main "
    "menu nav ol option p plaintext pre section summary table td textarea th tr ul xmp"
)
_BLOCKS = frozenset(_BLOCK_NAMES.split())
_NOT_TEXT = frozenset(("iframe", "noembed", "noframes", "script", "style", "template", "title"))
_LINK_ATTRIBUTES = {"a": "href", "area": "href", "form": "action", "img": "src"}
_META_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?(?!utf-16)([\w:.-]+)""", re.IGNORECASE)

_HIDING_STYLE = re.compile(
    r"(?:^|;)\s*+(?:display\s*+:\s*+none|visibility\s*+:\s*+hidden|opacity\s*+:\s*+0(?!\.\d*[1-9]))"
)
_FONT_SIZE = re.compile(r"(?:^|;)\s*+font(?:-size)?\s*+:\s*+(0(?!\.\d*[1-9])|[01](?:\.\d+)?px)?")
_BLOCK_STYLE = re.compile(r"(?:^|;)\s*+display\s*+:\s*+(?:block|flex|grid|list-item|table)")

# Tree building is quadratic in a tag's attributes, and in open formatting tags times blocks
# (14 KB took 390 MB). So in large documents long tags are cut, and those tags are renamed.
_SMALL_LENGTH = 24_000
_SMALL_TAG_COUNT = 500
_LONG_TAG = re.compile(r"(<[a-zA-Z][^>]{2000})[^>]++")
_COSTLY_TAG = re.compile(
    r"<(?=/?(?:a|b|big|body|code|em|font|html|i|nobr|s|small|strike|strong|tt|u)[\s/>])(/?)",
    re.IGNORECASE,
)
_RENAMED = "x-"

# Descendants can undo a tiny font, which layouts use to close gaps, but not `display: none`.
_Visibility = Literal["shown", "tiny", "hidden"]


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
    root = LexborHTMLParser(_tamed(html), options=LexborDocumentOptions.WO_EVENTS).root
    shown: list[str] = []
    hidden: list[str] = []
    tags: set[str] = set()
    links: list[str] = []
    # For each open element: the node after it, the visibility there, and whether it is a block.
    open_elements: list[tuple[LexborNode | None, _Visibility, bool]] = []
    visibility: _Visibility = "shown"
    node = root
    while node is not None or open_elements:
        if node is None:
            node, visibility, is_block = open_elements.pop()
            if is_block:
                shown.append("\0")
            continue
        tag = (node.tag or "-").removeprefix(_RENAMED)
        if tag == "-text":
            (shown if visibility == "shown" else hidden).append(node.text_content or "")
        elif tag in _NOT_TEXT:
            tags.add(tag)
        elif not tag.startswith("-"):
            tags.add(tag)
            attributes = node.attributes
            if tag in _LINK_ATTRIBUTES and (link := attributes.get(_LINK_ATTRIBUTES[tag])):
                links.append(link)
            styled, styled_as_block = _read_style((attributes.get("style") or "")[:1000])
            outer = visibility
            if visibility != "hidden":
                visibility = "hidden" if "hidden" in attributes else styled or visibility
            is_block = visibility != "hidden" and (styled_as_block or tag in _BLOCKS)
            if is_block:
                shown.append("\0")
            open_elements.append((node.next, outer, is_block))
            node = node.first_child
            continue
        node = node.next
    lines = (" ".join(line.split()) for line in "".join(shown).split("\0"))
    return Rendered("\n".join(filter(None, lines)), " ".join(" ".join(hidden).split()), tags, links)


def _tamed(html: str) -> str:
    if len(html) > _SMALL_LENGTH:
        html = _LONG_TAG.sub("\\1x\"'", html)  # closes whichever quote the cut left open
    if len(html) > _SMALL_LENGTH or html.count("<") > _SMALL_TAG_COUNT:
        html = _COSTLY_TAG.sub(rf"<\1{_RENAMED}", html)
    return html


@functools.lru_cache(maxsize=1024)
def _read_style(style: str) -> tuple[_Visibility | None, bool]:
    """The visibility that a style sets, if any, and whether it makes a block."""
    style = style.lower()
    if _HIDING_STYLE.search(style):
        return "hidden", False
    is_block = _BLOCK_STYLE.search(style) is not None
    if size := _FONT_SIZE.search(style):
        return "tiny" if size[1] else "shown", is_block
    return None, is_block
