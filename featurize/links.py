"""A link's real target and its visible text. Nothing is fetched, and nothing here raises.

A host is found as a browser finds it (the URL Standard), and in text as a mail program does.
"""

import ipaddress
import re
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain, is_top_level_domain
from mailfilter.featurize.wrappers import MAX_READ, carried_targets, wrapped_target

MAX_URL = 200  # characters that are kept of a link or its text
_MAX_WRAPPERS = 5
_PUNYCODE_STEPS = 8  # for each character of a host

# Most links: a plain name that ends in a letter, or a scheme that has no host.
_USUAL = lazy_pattern(
    r"https?://([a-zA-Z0-9.-]{1,200}+)(?<=[a-zA-Z])(?::[0-9]*+)?+(?:[/?#]|\Z)"
    r"|(?:mailto|cid|tel):\w"
)
_AUTHORITY = lazy_pattern(
    r"(?:(?:https?|ftp):[/\\]*+|(?:[a-z][a-z0-9+.-]*+)?://|[/\\]{2,}+|(?P<bare>))([^/\\?#]*+)(.?)",
    re.IGNORECASE,
)
_HOST = lazy_pattern(r"\[([0-9a-fA-F:.]{2,45})\]|([^:]*+)(?::\d*+)?\Z")
_NAME = lazy_pattern(r"[a-z0-9_.-]++")
_NUMBER = lazy_pattern(r"0x([0-9a-f]*+)|0([0-7]*+)|([1-9][0-9]*+)")
_DOTTED_QUAD = lazy_pattern(r"\.".join([r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"] * 4))
_BLANKS = "".join(map(chr, range(0x21)))

_HINT = lazy_pattern(r"""\.(?:\w[\w/]|//)[^\s<>"，。、；！？（）「」“”‘’«»…]*+""")
_WORD_START = lazy_pattern(r"""[^\s<>"]*+""")
_WRITTEN = lazy_pattern(
    r"(?i:https?|ftp)://.++|(?<![\w@.=/\\+-])(?:(?<!:)//)?"
    r"[\w-]++(?:\.[\w-]++)++(?![@+])(?::\d++)?(?:[/?].*+)?"
)
# Thai, Japanese, Chinese and Korean put no space between an address and the words around it.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]"
_AMID_WORDS = lazy_pattern(
    rf"(?:[^./]*{_UNSPACED}(?=[a-zA-Z0-9]))?(.*?\.[a-zA-Z]{{2,}}+(?={_UNSPACED}[^.]*+\Z)|.*+)"
)
# A name with neither "www." nor a path needs one of these: "setup.py" and "user.name" are no links.
_USUAL_ENDINGS = (
    "at au be biz br ca ch click club cn co com cz de dk edu es eu fi fr gov icu info io jp kr me "
    "mx net nl nz online org ru se shop site store su tk top tr tv tw ua uk us vip xyz za xn--p1ai"
)
_USUAL_TOP_LEVELS = frozenset(_USUAL_ENDINGS.split())


class Link(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    url: str  # as written
    host: str = ""  # of the real target, as `ascii_domain` gives it; empty if there is none
    text: str = ""  # what a reader sees of an anchor
    # Or "form", "image", "qr", "plain" (written in the text) or "carried" (in a link's query).
    kind: str = "anchor"
    unwrapped: str = ""  # the real target, where `url` is a known wrapper around it
    source: str = ""  # the name of the document that holds it; empty for the body
    carries: str = ""  # the host of the first address in its query

    @property
    def target(self) -> str:
        return self.unwrapped or self.url


def read_links(
    url: str, text: str, kind: str, base: str, source: str, budget: Budget
) -> list[Link]:
    """The link, and then those that its query carries: it may lead to any of them."""
    link = read_link(url, text, kind, base, source, budget)
    if not (link.host and "?" in url and (targets := carried_targets(url))):
        return [link]
    kind = kind if kind == "image" else "carried"
    inner = (read_link(target, "", kind, "", source, budget) for target in targets)
    carried = [one for one in inner if one.host not in ("", link.host)]
    return [msgspec.structs.replace(link, carries=carried[0].host), *carried] if carried else [link]


def read_link(
    url: str,
    text: str = "",
    kind: str = "anchor",
    base: str = "",
    source: str = "",
    budget: Budget | None = None,
) -> Link:
    """`base` is the host that a relative link leads to."""
    url, unwrapped = url.strip(_BLANKS), ""
    host = _host(url, base, budget)
    for _ in range(_MAX_WRAPPERS):
        inner = wrapped_target(host, unwrapped or url)
        if not inner or not (inner_host := _host(inner, "", budget)):
            break
        unwrapped, host = inner, inner_host
    return Link(url[:MAX_URL], host, text[:MAX_URL], kind, unwrapped[:MAX_URL], source)


def written_links(text: str, budget: Budget) -> Iterator[str]:
    """The addresses in plain text that a mail program would make links of."""
    end = 0
    # A pattern that starts with one fixed character is searched for several times faster.
    for hint in _HINT.finditer(text.replace("://", ".//")):
        earliest, (middle, end) = end, hint.span()
        if not budget.spend(6 + (end - middle) // 4, "links"):
            return
        before = _WORD_START.match(text[max(earliest, middle - 80) : middle][::-1])
        assert before is not None
        for found in _WRITTEN.findall(text[middle - before.end() : end]):
            url = found.rstrip(".,;:!?'*").removeprefix("//")  # which may only start a comment
            if not url.isascii() and (amid := _AMID_WORDS.match(url)):
                url = amid[1]
            if ")" in url and "(" not in url:
                url = url.partition(")")[0]
            if "]" in url and "[" not in url:
                url = url.partition("]")[0]
            yield url


def _host(url: str, base: str, budget: Budget | None) -> str:
    if usual := _USUAL.match(url):
        host = (usual[1] or "").lower()
        if "0x" not in host and "xn--" not in host:
            return host
    found = _AUTHORITY.match(url.replace("\t", "").replace("\n", "").replace("\r", ""))
    assert found is not None
    is_bare, authority = found["bare"] is not None, found[2]
    if is_bare and base and ":" not in authority:
        return base
    place = _HOST.match(authority if is_bare else authority.rpartition("@")[2])
    if place is None:
        return ""
    if place[1]:
        return _ipv6(place[1])
    if is_bare and "." not in authority.strip("."):
        return ""
    host = ascii_domain(name := unquote(place[2][-MAX_READ:]))
    if budget and ("xn--" in host or not name.isascii()):
        budget.charge(_PUNYCODE_STEPS * len(host), "links")
    if not _NAME.fullmatch(host):
        return ""
    if is_bare:
        return host if _passes_for_host(host, authority, bool(found[3])) else ""
    return _ipv4(host) or host


def _passes_for_host(host: str, written: str, has_path: bool) -> bool:
    ending = host.rpartition(".")[2]
    if host.startswith("www.") and host.count(".") > 1:
        return True
    if has_path:
        return is_top_level_domain(ending) or _ipv4(host) == host
    # "the end.It was" lacks a space.
    return ending in _USUAL_TOP_LEVELS and not (
        len(ending) == 2 and written.rpartition(".")[2].istitle()
    )


def _ipv4(host: str) -> str:
    """Up to four numbers in any of three bases, of which the last fills the bytes that remain."""
    if _DOTTED_QUAD.fullmatch(host):
        return host
    numbers = []
    for label in host.split(".", 4):
        if not (found := _NUMBER.fullmatch(label)):
            return ""
        form = found.lastindex or 1
        numbers.append(int(found[form] or "0", (16, 8, 10)[form - 1]))
    *leading, last = numbers
    if len(leading) > 3 or max(leading, default=0) > 255 or last >> 8 * (4 - len(leading)):
        return ""
    return ".".join(map(str, [*leading, *last.to_bytes(4 - len(leading))]))


def _ipv6(address: str) -> str:
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return ""
    return str(parsed.ipv4_mapped or parsed)
