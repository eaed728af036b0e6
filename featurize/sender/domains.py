"""Domain names in one canonical form, the part that somebody registered, and free-mail providers.

Any text is accepted, and nothing here raises: a label that has no other form stays as it is.
"""

import functools
from pathlib import Path

from mailfilter.featurize.lazy import lazy_pattern

MAX_DOMAIN = 253  # RFC 1035 2.3.4. Longer names keep their end, which says whose they are

_PUNYCODE = "xn--"
_MAX_LABEL = 63
_MAX_WRITTEN = 4 * MAX_DOMAIN
_ADDRESS = lazy_pattern(r"[\d.]++|.*:.*")

# The providers at which anyone can have an address. Model-written, from general knowledge. Here and
# in the table of brands, "name.*" stands for name.com and for the name under each country's suffix.
_PROVIDERS = """
    gmail.com googlemail.com outlook.* hotmail.* live.* msn.com yahoo.* ymail.com rocketmail.com
    aol.* aim.com icloud.com me.com mac.com proton.me protonmail.com protonmail.ch pm.me tuta.com
    tuta.io tutanota.com tutamail.com gmx.* gmx.net gmx.us web.de t-online.de freenet.de mail.com
    email.com usa.com consultant.com accountant.com financier.com post.com dr.com europe.com
    execs.com zoho.com zohomail.* fastmail.com mailfence.com yandex.* yandex.ru ya.ru mail.ru bk.ru
    inbox.ru list.ru rambler.ru inbox.lv ukr.net qq.com foxmail.com 163.com 126.com yeah.net
    sina.com aliyun.com naver.com daum.net hanmail.net rediffmail.com libero.it virgilio.it
    laposte.net orange.fr free.fr wp.pl o2.pl onet.pl interia.pl seznam.cz uol.com.br bol.com.br
    comcast.net att.net verizon.net btinternet.com sbcglobal.net bellsouth.net cox.net charter.net
    earthlink.net sky.com virginmedia.com talktalk.net wanadoo.fr sfr.fr bluewin.ch arcor.de
    posteo.de mailbox.org hey.com duck.com fastmail.fm hushmail.com tiscali.it alice.it ziggo.nl
    telenet.be skynet.be bigpond.com shaw.ca rogers.com sapo.pt terra.com.br centrum.cz abv.bg
    freemail.hu op.pl sohu.com sina.cn 139.com nate.com kakao.com docomo.ne.jp ezweb.ne.jp
"""
# Every co.XX and com.XX counts too. Left out are suffixes that are sold worldwide or as
# misspellings of .com: co, cm, io, me, tk...
_COUNTRY_SUFFIXES = """
    ae at be bg ca ch cl cn cz de dk ee eg es eu fi fr gr hk hr hu ie in it jp kr lt lu lv mx nl no
    pe ph pl pt ro sa se sg si sk tw
"""
_FREE_MAIL, _COUNTRIES = frozenset(_PROVIDERS.split()), frozenset(_COUNTRY_SUFFIXES.split())


def ascii_domain(domain: str) -> str:
    """As DNS has it: mapped as browsers do (UTS 46), with xn-- labels and no final dot."""
    if domain.isascii():
        return domain.lower().rstrip(".")[-MAX_DOMAIN:]
    labels = _mapped(domain[-_MAX_WRITTEN:]).rstrip(".")[-MAX_DOMAIN:].split(".")
    return ".".join(map(_ascii_label, labels))[-MAX_DOMAIN:]


def unicode_domain(domain: str) -> str:
    """As a reader sees it: `ascii_domain` with its xn-- labels decoded."""
    domain = ascii_domain(domain)
    return ".".join(map(_unicode_label, domain.split("."))) if _PUNYCODE in domain else domain


def registered_domain(host: str) -> str:
    """The public suffix and one more label, in ASCII form: example.co.uk, or someone.github.io.

    An unknown top-level domain takes two labels. An IP address or a bare suffix is given whole.
    """
    return _registered(host[-_MAX_WRITTEN:])  # the cache must not keep a sender's megabytes


@functools.lru_cache(maxsize=4096)
def _registered(host: str) -> str:
    host = ascii_domain(host)
    if host.count(".") < 2 or _ADDRESS.fullmatch(host):
        return host
    return ".".join(host.split(".")[-_suffix_length(unicode_domain(host)) - 1 :])


def is_top_level_domain(label: str) -> bool:
    """Whether the list has this label, such as "com" or "рф", at the top."""
    label, rules = unicode_domain(label), _rules()
    return bool(label) and (label in rules or f"*.{label}" in rules or f"co.{label}" in rules)


def _suffix_length(domain: str) -> int:
    """The labels that the longest matching rule covers (publicsuffix.org/list)."""
    rules, length = _rules(), domain.count(".") + 1
    while length > 1:
        parent = domain.partition(".")[2]
        if f"!{domain}" in rules:
            return length - 1
        if domain in rules or f"*.{parent}" in rules:
            break
        domain, length = parent, length - 1
    return length


@functools.cache
def _rules() -> frozenset[str]:
    """The library's copy of the list, a rule a line. Its own parser takes 83 ms."""
    from publicsuffixlist import PSLFILE

    return frozenset(Path(PSLFILE).read_text("utf-8").split("\n"))


def _mapped(domain: str) -> str:
    import idna

    try:
        return idna.uts46_remap(domain, std3_rules=False)
    except idna.IDNAError:
        return domain.lower().encode(errors="replace").decode()


def _ascii_label(label: str) -> str:
    return label if label.isascii() else _PUNYCODE + label[:_MAX_LABEL].encode("punycode").decode()


def _unicode_label(label: str) -> str:
    if not label.startswith(_PUNYCODE):
        return label
    try:
        decoded = label.removeprefix(_PUNYCODE).encode().decode("punycode")
    except UnicodeError:
        return label
    # "xn--paypal-" would else pass for "paypal".
    return decoded if decoded.isprintable() and not decoded.isascii() else label


@functools.lru_cache(maxsize=4096)
def is_free_mail(host: str) -> bool:
    return not _FREE_MAIL.isdisjoint(listed_forms(registered_domain(host)))


def is_country(suffix: str) -> bool:
    return suffix in _COUNTRIES or suffix[:-2] in ("co.", "com.")


def listed_forms(domain: str) -> tuple[str, str]:
    """The two ways in which a table may list a registered domain."""
    label, _, suffix = domain.partition(".")
    return domain, f"{label}.*" if suffix == "com" or is_country(suffix) else domain
