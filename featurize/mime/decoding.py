"""Transfer encodings, charsets and encoded words, as leniently as mail readers take them.

binascii and the codecs do the decoding. Nothing here raises, and text is always valid Unicode: what
cannot be decoded becomes U+FFFD.
"""

import binascii
import codecs
import encodings
import functools
import re
import string
import unicodedata
from encodings.aliases import aliases
from importlib.machinery import PathFinder

import webencodings

from mailfilter.featurize.lazy import lazy_pattern

_NOT_BASE64 = bytes(set(range(256)) - set(f"{string.ascii_letters}{string.digits}+/=".encode()))
# Mailing lists append a plain footer to base64 bodies: after a rule, or after a blank line.
_BASE64_FOOTER = lazy_pattern(rb"\n(?:--|__|\r?\n[^\s:]*+(?::|[ \t]++\S))")
_PADDED_SOFT_BREAK = lazy_pattern(rb"=[ \t]++(?=\r?\n)")  # RFC 2045 6.7, rule 3
# A line that ends in a blank. That is rare, and quicker to look for than the pattern above.
_PADDED_LINE = lazy_pattern(rb"\n(?<=[ \t\r]\n)(?<![^ \t]\r\n)")
_ENCODED_WORD = lazy_pattern(r"=\?([^?\s]*+)\?([bBqQ])\?((?:[^?]++|(?<!=)\?(?!=))*+)\?=")
_INVISIBLE = lazy_pattern(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\ud800-\udfff\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# Normalising sorts each run of combining marks in quadratic time. Marks are not \w.
_LONG_MARK_RUN = lazy_pattern(r"([^\w\x00-\xff]{100})[^\w\x00-\xff]++")
_USUAL = string.printable.encode()
_ASCII_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x20), 0x7F])
# Python's codecs of these names lack characters that the Encoding Standard's decoders have.
_SUPERSETS = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
_USUAL_CHARSETS = frozenset(("", "iso-8859-1", "us-ascii", "utf-8", "windows-1252"))
_NOT_CHARSETS = ("charmap", "idna", "punycode", "raw-unicode-escape", "unicode-escape")
_SURROGATE = lazy_pattern("[\ud800-\udfff]")
_MAX_BASE64_RUNS = 64  # of separately padded pieces, plus one for each 64 bytes
_META_CHARSET = lazy_pattern(
    rb"""<meta[^>]+charset\s*=\s*["']?(?!utf-16)([\w:.-]+)""", re.IGNORECASE
)


def declared_charset(content: bytes) -> str:
    """What a <meta> tag declares, which counts where the MIME part names no charset."""
    declaration = _META_CHARSET.search(content, 0, 2048)
    return declaration[1].decode() if declaration else ""


def decode_transfer(content: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        footer = _BASE64_FOOTER.search(content)
        return _decode_base64(content[: footer.start()] if footer else content)
    if encoding == "quoted-printable":
        if _PADDED_LINE.search(content):
            content = _PADDED_SOFT_BREAK.sub(b"=", content)
        return binascii.a2b_qp(content)
    return content


def decode_end(content: bytes, encoding: str, mark: bytes) -> bytes:
    """Decodes a file's last bytes. Of the four ways to align base64, one shows `mark`."""
    if encoding != "base64":
        return decode_transfer(content, encoding)
    letters = content.translate(None, _NOT_BASE64).rstrip(b"=")
    guesses = (_decode_base64(letters[shift:]) for shift in range(4))
    return next((guess for guess in guesses if mark in guess), b"")


def decode_text(content: bytes, charset: str) -> str:
    if content.isascii() and charset.lower() in _USUAL_CHARSETS:
        return content.decode("ascii")
    try:
        text, used = webencodings.decode(content, _encoding(charset[:40]))
    except (RuntimeError, ValueError):  # some codecs fail whatever they are told to do with errors
        return content.decode(errors="replace")
    return _SURROGATE.sub("\ufffd", text) if used.name == "utf-7" else str(text)


def decode_field(value: str) -> str:
    """A field's text: raw UTF-8 (RFC 6532) and encoded words (RFC 2047)."""
    if value.isascii():
        if "=?" not in value:
            return value
    elif max(value) > "\xff":  # decoded already; a raw field has one character a byte
        value = value.encode(errors="replace").decode("latin-1")
    runs: list[tuple[str | None, bytearray]] = []
    pieces = _ENCODED_WORD.split(value)
    for index in range(0, len(pieces) - 1, 4):
        between, charset, kind, encoded = pieces[index : index + 4]
        if between.strip(" \t") or not runs:
            runs.append((None, bytearray(between, "latin-1")))
        charset = charset.partition("*")[0].lower()  # RFC 2231 5 adds a language
        if runs[-1][0] != charset:  # mailers may split one character between two words
            runs.append((charset, bytearray()))
        data = encoded.encode("latin-1")
        runs[-1][1].extend(_decode_base64(data) if kind in "bB" else binascii.a2b_qp(data, True))
    runs.append((None, bytearray(pieces[-1], "latin-1")))
    return "".join(decode_text(bytes(data), charset or "") for charset, data in runs)


def recoded(value: str, charset: str) -> str:
    """A field's value from `charset` into UTF-8, unless it is that already."""
    raw = value.encode("latin-1")
    # ISO 2022 is ASCII too, but has escapes.
    is_utf_8 = b"\x1b" not in raw and raw.decode(errors="ignore").encode() == raw
    if is_utf_8 or decode_text(b"a+b", charset) != "a+b":  # no header is in UTF-16 or UTF-7
        return value
    return decode_text(raw, charset).encode().decode("latin-1")


def visible(text: str) -> str:
    """Without the characters that take no space, which spam puts inside words."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if text.isascii():
        return text.encode().translate(None, _ASCII_CONTROLS).decode()
    if _INVISIBLE.search(unusual_characters(text)):
        text = _INVISIBLE.sub("", text)
    # Undecodable text is full of U+FFFD, which is slow to normalise, so NUL stands in for it.
    masked = text.replace("\ufffd", "\0")
    if unicodedata.is_normalized("NFC", masked):
        return text
    return unicodedata.normalize("NFC", _LONG_MARK_RUN.sub(r"\1", masked)).replace("\0", "\ufffd")


def unusual_characters(text: str) -> str:
    """All but printable ASCII. Searching these few first is quicker than searching the text."""
    return (
        text.encode(errors="surrogatepass").translate(None, _USUAL).decode(errors="surrogatepass")
    )


def _decode_base64(content: bytes) -> bytes:
    # Padding may be missing, or stand in the middle where pieces were encoded one by one.
    letters = content.translate(None, _NOT_BASE64)
    *runs, rest = letters.split(b"=", _MAX_BASE64_RUNS + len(letters) // 64)
    return b"".join(
        binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==")
        for run in filter(None, (*runs, rest.replace(b"=", b"")))
    )


@functools.lru_cache(maxsize=256)
def _encoding(label: str) -> webencodings.Encoding:
    """The web's meaning of a label; Python's for those that only mail uses, such as UTF-7."""
    web = webencodings.lookup(label)
    if web and web.name != "replacement":
        wider = _SUPERSETS.get(web.codec_info.name)
        return webencodings.Encoding(wider, codecs.lookup(wider)) if wider else web
    label = label.strip().removeprefix("unicode-1-1-")  # RFC 1642's name, in Exchange's bounces
    name = encodings.normalize_encoding(label.lower())
    # Python would remember every unknown name that it is asked for.
    if name not in aliases and not PathFinder.find_spec(name.replace(".", "_"), encodings.__path__):
        return webencodings.UTF8
    try:
        b"-".decode(name, "replace")  # refuses codecs that do not give text
        codec = codecs.lookup(name)
    except (LookupError, ValueError):
        return webencodings.UTF8
    if codec.name in _NOT_CHARSETS:
        return webencodings.UTF8
    return webencodings.Encoding(codec.name, codec)
