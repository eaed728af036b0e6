"""The arguments of MAIL, RCPT and XFORWARD, and the replies to them.

A path is kept exactly as it was sent; judging it is the next hop's job. Bad syntax raises
Refusal. No control character gets through, so a client cannot add a command of its own.
"""

import re
from typing import NamedTuple

Extensions = dict[str, str]  # upper-case EHLO keyword: its arguments
# Those that we can offer a client only if the next hop offers them to us.
END_TO_END: Extensions = dict.fromkeys(("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES"), "")
XFORWARD_NAMES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
_MAX_XFORWARD_LENGTH = 3 * 255  # Postfix allows 255 characters, and xtext takes up to 3 for each

_CONTROL = re.compile(r"[\x00-\x08\n-\x1f\x7f]")
_PATH = re.compile(
    r'\s*+(?:<((?:"(?:[^"\\]|\\.)*+"|[^<>"])*+)>|([^\s<>"]++))(?:\s++(.*))?', re.ASCII
)
_PARAMETER = re.compile(r"([A-Za-z0-9-]++)(?:=(\S++))?", re.ASCII)
_XTEXT_BYTE = re.compile(r"\+([0-9A-F]{2})")
_WORD = re.compile(r"\S+", re.ASCII)

# Each parameter that we know: the extension that defines it, and the form of its value.
_PARAMETERS = {
    "FROM": {
        "SIZE": ("SIZE", "[0-9]{1,20}"),
        "BODY": ("8BITMIME", "(?i)7BIT|8BITMIME"),
        "SMTPUTF8": ("SMTPUTF8", ""),
        "RET": ("DSN", ".+"),
        "ENVID": ("DSN", ".+"),
        "AUTH": ("AUTH", ".+"),
    },
    "TO": {"NOTIFY": ("DSN", ".+"), "ORCPT": ("DSN", ".+")},
}
_EXTENSION_OF = {name: rule[0] for rules in _PARAMETERS.values() for name, rule in rules.items()}


class Reply(NamedTuple):
    """`text` is printable ASCII, with LF between the lines of a long reply."""

    code: int
    text: str

    @property
    def ok(self) -> bool:
        return 200 <= self.code < 300

    def __str__(self) -> str:
        *first, last = self.text.split("\n")
        return "".join(f"{self.code}-{line}\r\n" for line in first) + f"{self.code} {last}"


class Refusal(Exception):
    """Ends a command with this reply."""

    def __init__(self, code: int, text: str) -> None:
        self.reply = Reply(code, text)


class HopError(Exception):
    """The next hop has failed without a reply to repeat. The text is for the log alone."""


class Path(NamedTuple):
    """`address` has no angle brackets, and is empty for the null sender."""

    address: str
    parameters: dict[str, str]  # upper-case name: value, which may be empty

    @property
    def extensions(self) -> set[str]:
        return {_EXTENSION_OF[name] for name in self.parameters}

    def for_server(self, extensions: Extensions) -> str:
        """The path, and those of its parameters that a server with `extensions` understands."""
        words = [f"<{self.address}>"]
        for name, value in self.parameters.items():
            if _EXTENSION_OF[name] in extensions:
                words.append(f"{name}={value}" if value else name)
        return " ".join(words)


def parse_path(keyword: str, argument: str | None) -> Path:
    """Read `FROM:<address> PARAMETER...`, or the same with the keyword TO."""
    given, _, rest = (argument or "").partition(":")
    match = _PATH.fullmatch(rest)
    if given.upper() != keyword or not match or _CONTROL.search(rest):
        raise Refusal(501, f"5.5.4 Expected {keyword}:<address>")
    address = match[1] or match[2] or ""
    if keyword == "TO" and not address:
        raise Refusal(501, "5.1.3 The recipient is empty")
    parameters = _parse_parameters(match[3] or "")
    for name, value in parameters.items():
        if name not in _PARAMETERS[keyword]:
            raise Refusal(555, f"5.5.4 Unknown parameter {name[:40]}")
        if not re.fullmatch(_PARAMETERS[keyword][name][1], value, re.ASCII):
            raise Refusal(501, f"5.5.4 Bad value for {name}")
    return Path(address, parameters)


def parse_xforward(argument: str | None) -> dict[str, str]:
    """Values stay in xtext, and `[UNAVAILABLE]` stays as it is, ready to be passed on."""
    attributes = _parse_parameters(argument or "")
    if not attributes or not all(
        name in XFORWARD_NAMES and 0 < len(value) <= _MAX_XFORWARD_LENGTH
        for name, value in attributes.items()
    ):
        raise Refusal(501, "5.5.4 Expected XFORWARD attribute=value...")
    return attributes


def xforward_value(attributes: dict[str, str], name: str) -> str | None:
    """Decoded from xtext (RFC 3461 4), or None if the client did not know it."""
    value = attributes.get(name)
    if value is None or value.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]"):
        return None
    return _XTEXT_BYTE.sub(lambda escape: chr(int(escape[1], 16)), value)


def _parse_parameters(text: str) -> dict[str, str]:
    parameters = {}
    for word in _WORD.findall(text):
        match = _PARAMETER.fullmatch(word)
        if not match or _CONTROL.search(text):
            raise Refusal(501, "5.5.4 Bad parameter syntax")
        parameters[match[1].upper()] = match[2] or ""
    return parameters
