"""The providers at which anyone can have an address. Model-written, from general knowledge.

In this list and in the table of brands, "name.*" stands for name.com and for that name under each
country's suffix.
"""

import functools

from mailfilter.featurize.sender.domains import registered_domain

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


@functools.lru_cache(maxsize=4096)
def is_free_mail(host: str) -> bool:
    return not _FREE_MAIL.isdisjoint(listed_forms(registered_domain(host)))


def is_country(suffix: str) -> bool:
    return suffix in _COUNTRIES or suffix[:-2] in ("co.", "com.")


def listed_forms(domain: str) -> tuple[str, str]:
    """The two ways in which a table may list a registered domain."""
    label, _, suffix = domain.partition(".")
    return domain, f"{label}.*" if suffix == "com" or is_country(suffix) else domain
