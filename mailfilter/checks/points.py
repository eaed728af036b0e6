"""Every built-in finding: what it means, and what it adds to a score unless `[points]` differs.

Spam starts at 5. Wanted wording scores 0 to 2, and up to 4.5 in a receipt or a password reset, so
whatever genuine mail often shows must add nothing by itself. `combinations.py` says what findings
mean together. Points were set from `benchmarks.findings` and the invented mail in tests/checks/.
"""

from mailfilter.config.settings import Config
from mailfilter.errors import ConfigError
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.verdict import Finding

# With None for points, they depend on the sign or are worked out for each message.
FINDINGS: dict[str, tuple[float | None, str]] = {
    "GTUBE": (1000, "It holds the test string that every filter calls spam"),
    "BLOCKED": (100, "The sender is on a block list"),
    "ALLOWED": (-100, "The sender is on an allow list"),
    "RELEASED": (-100, "It was released from quarantine to this recipient"),
    "DIGEST": (-100, "It is the site's own summary of held and junked mail"),
    "LEARNED": (None, "Someone marked this very message as spam or as wanted"),
    "LEARNED_TEXT": (None, "It resembles mail that someone marked as spam or as wanted"),
    "LEARNED_SENDER": (None, "Someone marked this sender's mail as spam or as wanted"),
    "SPF_PASS": (0, "It came from a server that the sending domain names"),
    "SPF_FAIL": (1, "It came from a server that the sending domain disowns"),
    "SPF_SOFTFAIL": (0.3, "It came from a server that the sending domain doubts"),
    "DKIM_PASS": (0, "It bears a valid signature"),
    "DKIM_FAIL": (0.3, "Its signature is broken"),
    "DMARC_PASS": (0, "It really comes from the domain in its From address"),
    "DMARC_FAIL": (0.7, "It could not prove that it comes from the domain in its From address"),
    "ARC_PASS": (0, "A trusted forwarder vouches for its sender"),
    "DNS_TIMEOUT": (0, "A DNS look-up went unanswered"),
    "PARTLY_READ": (2, "It was too much work to read in full"),
    "MIXED_SCRIPTS": (1.5, "Some words mix alphabets, such as Latin and Cyrillic"),
    "KNOWN_CORRESPONDENT": (-2, "The site has written to this sender"),
    "REPLY_TO_SENT": (-3, "It answers mail that the site sent"),
    "PROVEN_SENDER": (-1.5, "It really comes from the site or from a known brand"),
    "GOOD_RECORD": (0, "It really comes from a sender whom the site writes to or keeps mail from"),
    "BACKSCATTER": (6, "It is a bounce of mail that someone else sent in the site's name"),
    "FAKE_DIGEST": (7, "It poses as the site's own summary of held and junked mail"),
    "OWN_DOMAIN_SPOOF": (None, "It uses the site's domain, but came from outside without proof"),
    "NAME_SPOOF": (None, "The sender's name belongs to someone else"),
    "SECOND_SENDER": (None, "Its From field holds more than one address"),
    "LOOKALIKE_DOMAIN": (None, "A domain resembles the site's, a brand's or a correspondent's"),
    "LINK_MISMATCH": (None, "A link shows one site and leads to another"),
    "REPLY_TO_FREEMAIL": (None, "Replies would go to a free mailbox other than the sender's"),
    "DANGEROUS_ATTACHMENT": (None, "An attached file can run, or asks for a password"),
    "LINK_IN_FILE": (None, "A stranger's link is tucked into a QR code or an attached file"),
    "ACCOUNT_LURE": (None, "A stranger warns about an account or a parcel, and gives a link"),
    "CALLBACK_LURE": (None, "A stranger's bill offers only a telephone number to cancel it"),
    "PAYMENT_LURE": (None, "A stranger asks for gift cards, new bank details or an odd payment"),
    "COLD_PITCH": (None, "A stranger offers marketing, contact lists, outsourcing or a loan"),
    "ASKS_TO_SIGN_IN": (0, "It asks the reader to sign in or to confirm an account"),
    "ASKS_FOR_MONEY": (0, "It asks for an unusual payment, or gives new bank details"),
    # Of combinations.py
    "SIGN_AND_REQUEST": (4, "It shows a sign of deceit, and asks for a password or money"),
    "SIGN_AND_FAILURE": (2.5, "It shows a strong sign of deceit, and its sender is not proven"),
    "SEVERAL_SIGNS": (2.5, "It shows a strong sign of deceit, and another besides"),
    "TRUSTED_SENDER": (None, "The sender has a good record, so its wording does not count"),
    "NO_DISCOUNT": (None, "Nothing is taken off for a forgery, a dangerous file or a blocklist"),
}

# A finding that can arise in several ways takes the points of its strongest sign, by its grade.
GRADES = {
    "plain": 6.0,  # spam by itself
    "strong": 2.5,  # rare in genuine mail
    "moderate": 1.0,  # some genuine mail shows it
    "weak": 0.0,  # much genuine mail shows it, so it counts only in a combination
    # A lure's signs include its request, so a request does not support them again.
    "likely lure": 4.5,
    "possible lure": 2.5,
    "excused": 0.0,  # listed, and never counts
}
_LURES = ("LINK_IN_FILE", "ACCOUNT_LURE", "CALLBACK_LURE", "PAYMENT_LURE", "COLD_PITCH")
_MARKS = {"three marks": "possible lure", "four marks or more": "likely lure"}
SIGNS = {
    "DMARC_FAIL": {"the domain asks to refuse it": "plain", "a list broke it": "excused"},
    **{name: {"DMARC decides": "excused"} for name in ("SPF_FAIL", "SPF_SOFTFAIL", "DKIM_FAIL")},
    "OWN_DOMAIN_SPOOF": {
        "own domain beside another address": "plain",
        "own domain, with a protected name": "plain",
        "own domain, leading elsewhere": "strong",
        "own domain, not authenticated": "moderate",
        "own domain, from a program": "weak",
        "own domain, signature unchecked": "weak",
        "own domain, through a list or service": "weak",
    },
    "NAME_SPOOF": {
        "protected name": "plain",
        "site's address in the name": "plain",
        "site's name": "strong",
        "brand": "strong",
        "trusted address in the name": "strong",
        "nearly a protected name": "moderate",
        "brand, possibly genuine": "moderate",
        "brand's address, failed": "moderate",
        "other address in the name": "moderate",
        "name, through a service": "weak",
        "brand among other words": "weak",
    },
    "SECOND_SENDER": {"several addresses": "moderate"},
    "LOOKALIKE_DOMAIN": {
        "site's domain imitated": "plain",
        "domain imitated": "strong",
        "site's name in another domain": "strong",
        "brand's name in another domain": "moderate",
        "domain misspelt": "moderate",
        "domain that is near": "weak",
    },
    "LINK_MISMATCH": {
        "site before an @": "strong",
        "link shows a trusted site": "strong",
        "sign-in link, seemingly tracked": "moderate",
        "link shows another site": "weak",
        "link to a bare address": "weak",
        "tracked link": "excused",
    },
    "REPLY_TO_FREEMAIL": {"replies to free mail": "weak", "through a service": "excused"},
    "DANGEROUS_ATTACHMENT": {
        "disguised file": "plain",
        "program": "strong",
        "disk image": "strong",
        "login form": "strong",
        "two extensions": "strong",
        "page that redirects": "strong",
        "program among many files": "moderate",
        "JavaScript file": "moderate",
        "sender's own login form": "moderate",
        "secure message": "weak",
        "script or macros": "weak",
        "encrypted archive": "weak",
    },
    **dict.fromkeys(_LURES, _MARKS),
}

# A model's finding bears its percentage.
OF_MODEL = lazy_pattern(r"(TEXT|VOTE|LOGISTIC|KNN|(?:PRUNED_)?TREE|NB)_\d\d")
_OF_TEXT = "How much its wording and make-up resemble spam"
_OF_LEARNING = ("LEARNED", "LEARNED_TEXT", "LEARNED_SENDER", "TRUSTED_SENDER", "NO_DISCOUNT")


def found(name: str, detail: str = "", sign: str = "") -> Finding:
    points = GRADES[SIGNS[name][sign]] if sign else FINDINGS[name][0]
    assert points is not None
    return Finding(name, float(points), detail, sign)


def grade_of(finding: Finding) -> str:
    return SIGNS.get(finding.name, {}).get(finding.sign, "")


def describe(name: str) -> str:
    """One plain line, which also suits TEXT_nn. It is empty for a site's own rule or DNS list."""
    if model := OF_MODEL.fullmatch(name.replace("_nn", "_00")):
        return _OF_TEXT if model[1] == "TEXT" else "What the classic classifiers make of its words"
    return FINDINGS.get(name, (0, ""))[1]


def needs_model(name: str) -> bool:
    """Whether its points change with what the filter learns. The ledger keeps the others."""
    return name in _OF_LEARNING or bool(OF_MODEL.fullmatch(name))


def refuse_wrong_names(config: Config) -> None:
    """Raises ConfigError if two findings would share a name, or `[points]` names none."""
    names = set(FINDINGS)
    for source in config.dns.lists:
        if source.name in names or OF_MODEL.fullmatch(source.name):
            raise ConfigError(f"DNS list {source.name!r}: a built-in finding has this name")
    names.update(source.name for source in config.dns.lists)  # several lists may share one
    for rule in config.rules:
        if rule.name in names or OF_MODEL.fullmatch(rule.name):
            raise ConfigError(f"rule {rule.name!r}: another finding already has this name")
        names.add(rule.name)
    for name in config.points:
        if name not in names and not OF_MODEL.fullmatch(name):
            import difflib

            close = difflib.get_close_matches(name.upper(), names, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/checks.md lists them"
            raise ConfigError(f"[points]: no finding is named {name!r}; {hint}")
