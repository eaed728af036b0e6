"""Finds the addresses inside a link.

A link that Safe Links, Proofpoint or Google has wrapped stands for its target alone. Any other site
may send a reader anywhere, so its link counts beside what it carries.
Nothing is fetched, and nothing here raises.
"""

import itertools
import re
from urllib.parse import unquote

from mailfilter.featurize.mime.decoding import decode_text, decode_transfer
from mailfilter.featurize.patterns import lazy_pattern

_HOSTS = lazy_pattern(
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
_MAX_CARRIED = 4
MAX_READ = 8_000  # characters of a link


def carried_targets(url: str) -> list[str]:
    """The addresses in its query, plain, escaped or in base64, and in theirs in turn."""
    targets = [url[:MAX_READ]]
    for outer in targets:  # which grows
        for found in _CARRIED.finditer("=" + outer.partition("?")[2]):
            if len(targets) > _MAX_CARRIED:
                break
            target = unquote(found[1]) if found[1] else _from_base64(unquote(found[2]))
            targets.append(target if "//" in target[:8] else unquote(target))
    return targets[1:]


def wrapped_target(host: str, url: str) -> str:
    """Empty if this is no wrapper."""
    if not ("google." in host or "safelinks." in host or "urldefense." in host):
        return ""
    url = url[:MAX_READ]
    service = _HOSTS.match(host)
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
