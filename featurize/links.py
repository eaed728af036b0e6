"""A link's real target and its visible text. Nothing is fetched, and nothing here raises.

A host is found as a browser finds it (the URL Standard), and in text as a mail program does.
A link that Safe Links, Proofpoint or Google has wrapped stands for its target alone. Any other site
may send a reader anywhere, so its link counts beside what it carries.
"""

import itertools
import re
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import decode_text, decode_transfer
from mailfilter.featurize.sender.domains import ascii_domain, is_top_level_domain
from mailfilter.featurize.sender.networks import standard_ip

MAX_URL = 200  # characters that are kept of a link or its text
_MAX_READ = 8_000
_MAX_WRAPPERS, _MAX_CARRIED = 5, 4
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
_HOST = lazy_pattern(r"\[(?=\w*+:)([0-9a-fA-F:.]{2,45})\]|([^:]*+)(?::\d*+)?\Z")
_NAME = lazy_pattern(r"[a-z0-9_.-]++")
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

_WRAPPER = lazy_pattern(
    r"\A(?:(?P<microsoft>(?:[\w-]++\.)?safelinks\.protection\."
    r"(?:outlook\.(?:com|cn|de)|office365\.us|apps\.mil))"
    r"|(?P<proofpoint>urldefense(?:\.proofpoint)?\.(?:com|us))"
    r"|(?:(?:www|maps|images)\.)?google\.(?:com|(?:com?\.)?[a-z]{2}))\Z"
)
_PATH = lazy_pattern(r"[^/\\]*+[/\\]++[^/\\?#]*+(.*+)", re.DOTALL)
_PARAMETER = r"[^?#]*+\?(?:[^&#]*+&)*?(?:%s)=([^&#]++)"
_SAFE_LINK = lazy_pattern(_PARAMETER % "url", re.IGNORECASE)
_PROOFPOINT = lazy_pattern(r"/v([12])/" + _PARAMETER % "u")
_PROOFPOINT_3 = lazy_pattern(r"/v3/__(.+?)(?:__;([\w-]*+)|\Z)")
_GOOGLE = lazy_pattern(r"/url(?=\?)" + _PARAMETER % "url" + r"|/url(?=\?)" + _PARAMETER % "q")
_GOOGLE_AMP = lazy_pattern(r"/amp/(?:s/)?(.++)")
_REPLACED = lazy_pattern(r"\*(?:\*([\w-]))?", re.ASCII)
_RUN_LENGTHS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"  # from 2
_CARRIED = lazy_pattern(
    r"=(?:((?i:https?(?::|%3a|%253a))?(?i:/|%2f|%252f){2}[^&]++)|(?:a1)?(aHR0c[\w%+/-]++))"
)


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
    if not (link.host and "?" in url and (targets := _carried_targets(url))):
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
        inner = _wrapped_target(host, unwrapped or url)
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
        return standard_ip(place[1]) or ""
    if is_bare and "." not in authority.strip("."):
        return ""
    host = ascii_domain(name := unquote(place[2][-_MAX_READ:]))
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
    if not host[:1].isdigit():
        return ""
    import socket  # few links need it, and it would slow the start of `filter`

    try:
        return socket.inet_ntoa(socket.inet_aton(host.replace("0x", "0x0")))  # "0x" alone is 0
    except OSError:
        return ""


def _carried_targets(url: str) -> list[str]:
    """The addresses in its query, plain, escaped or in base64, and in theirs in turn."""
    targets = [url[:_MAX_READ]]
    for outer in targets:  # which grows
        for found in _CARRIED.finditer("=" + outer.partition("?")[2]):
            if len(targets) > _MAX_CARRIED:
                break
            target = unquote(found[1]) if found[1] else _from_base64(unquote(found[2]))
            targets.append(target if "//" in target[:8] else unquote(target))
    return targets[1:]


def _wrapped_target(host: str, url: str) -> str:
    """Empty if this is no wrapper."""
    if not ("google." in host or "safelinks." in host or "urldefense." in host):
        return ""
    url = url[:_MAX_READ]
    service = _WRAPPER.match(host)
    parted = _PATH.match(url if "//" in url[:8] else f"//{url}")
    if not service or not parted:
        return ""
    path = parted[1]
    if service["microsoft"]:
        return unquote(found[1]) if (found := _SAFE_LINK.match(path)) else ""
    if service["proofpoint"]:
        if found := _PROOFPOINT.match(path):
            version, target = found.groups()
            return unquote(target.replace("-", "%").replace("_", "/") if version == "2" else target)
        return _restored(found[1], found[2] or "") if (found := _PROOFPOINT_3.match(path)) else ""
    if found := _GOOGLE.match(path):
        return unquote(found[1] or found[2])
    return f"https://{unquote(found[1])}" if (found := _GOOGLE_AMP.match(path)) else ""


def _from_base64(encoded: str) -> str:
    encoded = encoded.replace("-", "+").replace("_", "/")
    return decode_text(decode_transfer(encoded.encode(), "base64"), "utf-8")


def _restored(url: str, encoded: str) -> str:
    """Version 3 puts "*" for a character and "**" and a length for a run, and lists them after."""
    characters = iter(_from_base64(encoded))

    def restore(mark: re.Match[str]) -> str:
        length = _RUN_LENGTHS.index(mark[1]) + 2 if mark[1] else 1
        return "".join(itertools.islice(characters, length))

    return _REPLACED.sub(restore, url)
