"""Requests for a password or for money, which give support to a sign of impersonation.

Genuine mail makes them too, so alone they count for nothing.
"""

import functools
import re
from collections.abc import Iterator

from mailfilter.checks.points import found
from mailfilter.featurize.message import Message
from mailfilter.verdict import Finding

_REACH = 3_000  # characters of the body

_SECRETS = "account identity password mailbox credentials wallet sign-in login"
_SECRET = f"(?:{_SECRETS.replace(' ', '|')})"
_BANK = r"(?:bank(?:ing)?|payment|remittance|wire|deposit) (?:details|account|info|instructions)"
# Each phrase's possible first words, how many others may follow, and its end.
_TO_CLICK = (
    ("verify validate confirm unlock reactivate restore", 3, f"{_SECRET}|access"),
    ("update confirm verify re-enter", 0, r"your (?:\w+ )?(?:payment|billing|card|details|info)"),
    (_SECRETS, 4, "suspended|locked|limited|disabled|deactivated|expire|on hold"),
    ("unusual suspicious unauthorized unauthorised", 1, "activity|sign|log|access|transaction"),
    ("sign log", 0, r"in (?:\w+ ){0,5}to (?:view|keep|release|avoid|review|read|listen|open)"),
    ("your", 1, r"(?:mailbox|storage) (?:\w+ ){0,2}(?:full|quota)"),
    ("messages emails", 2, "held|withheld"),
    ("customs redelivery", 0, "fee|charge"),
    ("payment", 2, "declined|failed"),
    ("recovery seed", 0, "phrase"),
    ("claim", 2, "refund"),
    ("keep retain", 2, "password"),
    ("re-enter re-authenticate revalidate re-validate enter", 2, "password|credentials|mailbox"),
    ("pay", 4, "(?:customs|delivery|redelivery|shipping) (?:fee|charge|dut)"),
    ("bestätigen verifizieren aktualisieren", 3, "konto|identität|zahlungs|zugangsdaten"),
    ("vérifiez confirmez vérifier confirmer", 2, "compte|identité|coordonnées"),
    ("verifique confirme verifica verificar", 2, "cuenta|conta|identidad|account"),
    ("konto compte cuenta", 3, "gesperrt|eingeschränkt|suspendu|bloqué|suspendida|bloqueada"),
)
_TO_PAY = (
    ("new update updated change changed different revised", 3, f"{_BANK}|iban|direct deposit"),
    ("bank banking iban remittance", 4, "changed|updated"),
    ("changed switched", 1, r"banks?\b"),
    ("pay payment payments remit transfer send use", 6, "(?:our|the|my) new account"),
    ("buy purchase get pick need", 4, "gift ?cards"),
    ("send transfer pay", 8, r"bitcoin|btc\b"),
    ("urgent", 1, "wire|transfer|payment"),
    ("wire transfer", 4, "urgently"),
    ("please kindly you need", 4, r"(?:wire|transfer) (?:\w+ ){0,4}today"),
    ("are", 0, "you (?:at your desk|available right now)"),
    ("keep", 0, "this (?:confidential|between us)"),
    ("neue geänderte", 0, "bankverbindung"),
    ("nouveau nouvelles nueva", 0, r"rib\b|coordonnées bancaires|cuenta bancaria"),
)


@functools.cache
def _patterns(name: str) -> dict[str, str]:
    """By first word. A pattern that starts with plain text is found much sooner."""
    endings: dict[str, list[str]] = {}
    for first, gap, end in _TO_PAY if name == "ASKS_FOR_MONEY" else _TO_CLICK:
        for word in first.split():
            endings.setdefault(word, []).append(rf"(?:\w+ ){{0,{gap}}}(?:{end})")
    return {word: rf" {word} (?:{'|'.join(ends)})\w*" for word, ends in endings.items()}


def requests_in(message: Message) -> Iterator[Finding]:
    """Only phrases whose first word is there are compiled and sought."""
    words = f"{message.subject} . {message.body[:_REACH]}".lower().replace("$", "").split()
    text = " ".join(["", *words])
    for name in ("ASKS_TO_SIGN_IN", "ASKS_FOR_MONEY"):
        patterns = _patterns(name)
        phrases = (re.search(patterns[word], text) for word in sorted(patterns.keys() & words))
        if phrase := next(filter(None, phrases), None):
            yield found(name, f'it says "{phrase[0].strip()}"')
