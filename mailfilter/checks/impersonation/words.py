"""The words of a display name, and those that sound official."""

import functools

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.lookalikes import skeleton, unaccented

MAX_NAME = 300

_WORD = lazy_pattern(r"[^\W_]+")
_HUMP = lazy_pattern(r"(?<=[a-z])(?=[A-Z][a-z])")
# What follows a brand in the name of its own departments and notices.
_OFFICIAL = """
    access account accounting accounts admin administrator alert alerts and app assistance auth
    authentication bank banking billing business buyer cancellation card cards care center centre
    claims client cloud co com compliance confirm confirmation corp corporation courier customer
    customers customs delivery department dept desk dispatch do doc docs document documents drive
    email envelope esign exchange express file files finance for fraud from gift global group help
    helpdesk hr human id inc info international invoice invoices invoicing it limited llc login
    logistics logon ltd mail mailbox manager member members membership message messages my no
    noreply not notice notices notification notifications office official on online order orders
    package parcel parcels password pay payment payments payroll plc policy portal postmaster
    premium prevention prime privacy protection recovery redelivery refund refunds renewal reply
    resolution resources review reward rewards safety secure security server service services share
    shared shipment shipping sign signature signin sso staff storage store subscription support
    survey system tax team teams tech technical the track tracking transfer unlock update updates
    verification verify voicemail wallet web webmail workspace www your au ca de eu fr uk us usa
    administration completed digest electronic esignature licensing marketplace quarantine report
    kundenservice kundendienst konto sicherheit paket versand sendung colis livraison compte
    securite clients soporte seguridad cuenta servicio cliente envio servizio clienti assistenza
    suporte klantenservice
"""


def words_of(name: str) -> list[str]:
    """The skeleton of each: "PayPa1 Support" gives pay, pal and support."""
    if not name.isalpha() or not name.istitle():
        name = " ".join(_WORD.findall(unaccented(_HUMP.sub(" ", name[:MAX_NAME]))))
    return skeleton(name).split()


def is_official(look: str) -> bool:
    """Whether this skeleton is nothing but official words run together."""
    official, reached = _official(), {0}
    for start in range(len(look)):
        if start in reached:
            ends = range(start + 2, min(start + 15, len(look)) + 1)
            reached.update(end for end in ends if look[start:end] in official)
    return len(look) in reached


@functools.cache
def _official() -> frozenset[str]:
    return frozenset(skeleton(f"{_OFFICIAL} 365 24").split())
