"""Feature version 1, frozen: it serves models and overlays until `train` has rebuilt them.

Nothing new is fitted on it. It shares helpers with the current version, and the pinned features
in the tests fail if a change to those reaches it.
"""

import msgspec

from mailfilter.featurize.message import Message
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.origin import Origin, domain_in
from mailfilter.featurize.subject_tags import untagged
from mailfilter.featurize.tokens.groups import KNOWN_FIELDS, Tokens, part_tokens, spaced_words
from mailfilter.featurize.tokens.traits import agreement, form, length_token

GROUP_SHARES = (0.16, 0.18, 0.17, 0.06, 0.09, 0.18, 0.04, 0.05, 0.07)

_AUTHOR_NAMES = (
    "cc content-transfer-encoding content-type errors-to from in-reply-to list-id list-post "
    "list-unsubscribe message-id mime-version organization precedence references reply-to sender "
    "to user-agent x-mailer x-mimeole x-msmail-priority x-priority"
)
_ROUTE_NAMES = "received received-spf return-path x-authentication-warning x-originating-ip"
_AUTHOR_FIELDS, _ROUTE_FIELDS = frozenset(_AUTHOR_NAMES.split()), frozenset(_ROUTE_NAMES.split())
_AUTHENTICATION = lazy_pattern(r"\b((?:spf|dkim|dmarc)=\w++)([^;]*+)")
_SIGNER = lazy_pattern(r"(?:^|;)\s*+d=([\w.-]++)")
_LINK_HOST = lazy_pattern(r"://(?:[^/@\s]*+@)?([\w.-]++)")
_ROBOT = lazy_pattern(r"mailer-daemon|postmaster@|no[_.-]?(?:t[_.-]?)?reply")
_BULK_FIELDS = ("auto-submitted", "feedback-id", "list-unsubscribe")


def tokenize(message: Message, origin: Origin) -> Tokens:
    urls = _urls(message)
    origin = _roughly(origin, message, urls)
    known = [(name, value[:300]) for name, value in message.fields if name in KNOWN_FIELDS]
    first = dict(reversed(known))
    author = [f"{name}:{value}" for name, value in known if name in _AUTHOR_FIELDS]
    route = [
        f"{name}:{value.partition(';')[0]}"
        for name, value in known
        if name in _ROUTE_FIELDS and "spam" not in value.lower()
    ]
    checks = _AUTHENTICATION.findall(message.field("authentication-results")[:2000].lower())
    route += [f"authentication-results:{result}{rest[:80]}" for result, rest in checks]
    subject = untagged(message.subject)
    text = f"{subject} {message.body[:3000]}"
    words = spaced_words(text)
    domains = {name: domain_in(first.get(name, "")) for name in ("reply-to", "message-id", "to")}
    if bounce_address := first.get("return-path"):
        domains["return-path"] = domain_in(bounce_address)
    identity = [
        f"from {origin.address}",
        f"from host {origin.domain}",
        f"from domain {origin.organisation}",
        f"from .{origin.domain.rpartition('.')[2]}",
        *(
            f"{name} of {_organisation(domains[name])}"
            for name in ("return-path", "message-id")
            if name in domains
        ),
        *(f"signed by {signer}" for signer in origin.signers),
    ]
    structure = [f"has {name} field" for name in first if name not in ("received", "return-path")]
    structure += [f"link to {host}" for host in origin.link_hosts] + part_tokens(message)
    traits = [*agreement(origin, domains, words, _organisation), *dict(checks)]
    traits += form(message.body, len(urls), first)
    traits.append(length_token("hidden text", message.hidden, (0, 4, 32, 256, 2048)))
    if origin.organisation not in origin.signers:
        traits.append("signed by another domain" if origin.signers else "unsigned")
    return Tokens(
        "\n".join(author)[:4000].encode("latin-1"),
        "\n".join(route)[:4000].encode("latin-1"),
        text[:2000].encode(),
        f" {subject[:300]} \n{origin.name}<{origin.address}>".encode(),
        " ".join(url[:80] for url in urls[:15]).encode(),
        words,
        identity,
        structure,
        traits,
        routine=_is_routine(message, origin, bool(urls)),
    )


def _urls(message: Message) -> list[str]:
    """It knew no forms, and an address in plain text only from its "://" on."""
    urls = (
        "".join(link.url.partition("://")[1:]) if link.kind == "plain" else link.url
        for link in message.links
        if link.kind != "form"
    )
    return list(dict.fromkeys(filter(None, urls)))


def _roughly(origin: Origin, message: Message, urls: list[str]) -> Origin:
    signatures = [value[:1000] for name, value in message.fields if name == "dkim-signature"]
    return msgspec.structs.replace(
        origin,
        organisation=_organisation(origin.domain),
        signers={_organisation(d[1].lower()) for one in signatures if (d := _SIGNER.search(one))},
        link_hosts=set(_LINK_HOST.findall(" ".join(urls).lower())),
    )


def _organisation(domain: str) -> str:
    labels = domain.rsplit(".", 3)
    under_country = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3
    return ".".join(labels[-3:] if under_country else labels[-2:])


def _is_routine(message: Message, origin: Origin, has_links: bool) -> bool:
    return (
        (len(message.body) < 200 and not has_links and len(message.parts) == 1)
        or _ROBOT.search(origin.address) is not None
        or any(name in _BULK_FIELDS for name, _ in message.fields)
        or (bool(message.parts) and message.parts[0][0] == "multipart/report")
        or (
            origin.organisation in origin.signers
            and origin.organisation in map(_organisation, origin.link_hosts)
        )
    )
