"""DKIM (RFC 6376, RFC 8463) and ARC (RFC 8617), verified by dkimpy with keys fetched beforehand.

A sender chooses the signatures and keys, so each is bounded before dkimpy sees it. One that is
past a limit, or malformed, is a permerror: it proves nothing, and excuses nothing. A good signature
on a message of which we have only the start is a temperror: neither proven nor forged.
"""

import base64
import contextlib
import functools
import hashlib
import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import dkim
import nacl.signing
from dkim.util import InvalidTagValueList, parse_tag_value

from mailfilter.config.senders import SenderSettings
from mailfilter.featurize.mime.structure import Bytes, header_end, header_start
from mailfilter.featurize.sender.domains import ascii_domain, registered_domain
from mailfilter.lookups.auth.authentication import conclude
from mailfilter.lookups.auth.field import read_results
from mailfilter.lookups.dns.wire import Records
from mailfilter.lookups.results import Result

_MAX_SIGNATURES, _MAX_SEALS = 5, 8
_MAX_HEADER_BYTES, _MAX_FIELDS = 1 << 19, 1_000
_MAX_SIGNATURE_BYTES, _MAX_SIGNED_FIELDS = 8_192, 200
_MAX_KEY_CHARACTERS, _MAX_EXPONENT_BITS = 2_048, 64  # enough for RSA of 8,192 bits
_LONG_SPACE = re.compile(rb"\s{100}")
FIELD = re.compile(rb"^([!-9;-~]++[ \t]*+):(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)
_SPACES, _BLOCK = re.compile(rb"  +"), 1 << 18
_SILENT = logging.Logger("dkimpy", logging.CRITICAL)

Keys = Mapping[str, Records | None]
Tags = dict[bytes, bytes]


class _Signature(NamedTuple):
    field: tuple[bytes, bytes]
    tags: Tags  # empty if it is unreadable

    @property
    def domain(self) -> str:
        return _domain(self.tags.get(b"d", b""))

    @property
    def key_name(self) -> str:
        return _domain(self.tags.get(b"s", b"") + b"._domainkey." + self.tags.get(b"d", b""))

    def may_use(self, key: Tags) -> bool:
        """By the key record's own terms (RFC 6376 3.6.1), and never with SHA-1 (RFC 8301)."""
        _, has_identity, identity = self.tags.get(b"i", b"").rpartition(b"@")
        is_subdomain = has_identity and _domain(identity) != self.domain
        return (
            bool(key.get(b"p"))
            and key.get(b"v", b"DKIM1") == b"DKIM1"
            and self.tags[b"a"] == key.get(b"k", b"rsa") + b"-sha256"
            and b"sha256" in _items(key.get(b"h", b"sha256"))
            and not {b"*", b"email"}.isdisjoint(_items(key.get(b"s", b"*")))
            and not (is_subdomain and b"s" in _items(key.get(b"t", b"")))
        )


class Signatures:
    """Those of one message. ARC is looked at only if a trusted sealer is in the chain."""

    def __init__(
        self, raw: Bytes, authors: Sequence[str], settings: SenderSettings, may_be_cut: bool
    ) -> None:
        self._authors, self._settings = authors, settings
        self.may_be_cut, self.lacks_body = may_be_cut, False
        start = header_start(raw)
        end = header_end(raw, start)
        body_start = end + (2 if raw[end : end + 1] == b"\r" else 1)
        header = raw[start : min(end, start + _MAX_HEADER_BYTES)].replace(b"\r\n", b"\n")
        found = list(itertools.islice(FIELD.finditer(header), _MAX_FIELDS + 1))
        # Signatures cover a header from the bottom, so a part of one proves nothing.
        self._is_whole = len(found) <= _MAX_FIELDS and end - start <= _MAX_HEADER_BYTES
        self.fields = [(f[1], f[2].replace(b"\n", b"\r\n") + b"\r\n") for f in found]
        self.body_hash = functools.cache(functools.partial(body_hash, raw, body_start))

        organisations = set(map(registered_domain, authors))
        readable = [one for one in self._named(b"dkim-signature") if one.domain]
        readable.sort(key=lambda one: registered_domain(one.domain) not in organisations)
        self._signatures = readable[:_MAX_SIGNATURES]
        self._chain: list[_Signature] = []
        seals = self._named(b"arc-seal") if settings.trusted_sealers else []
        if any(settings.trusts_sealer(seal.domain) for seal in seals):
            chain = seals + self._named(b"arc-message-signature")
            if len(chain) <= 2 * _MAX_SEALS and all(one.tags for one in chain):
                self._chain = chain
        self.domains = [one.domain for one in self._signatures]
        self.key_names = [one.key_name for one in self._signatures + self._chain]

    def verify(self, keys: Keys) -> list[Result]:
        results = [Result("dkim", self._outcome(one, keys), one.domain) for one in self._signatures]
        return results + self._arc_results(keys) if self._chain and self._is_whole else results

    def _named(self, name: bytes) -> list[_Signature]:
        return [_Signature(f, _tags(f[1])) for f in self.fields if f[0].lower() == name]

    def _outcome(self, signature: _Signature, keys: Keys) -> str:
        if keys[signature.key_name] is None:
            return "temperror"
        if not (self._is_whole and keys[signature.key_name]):
            return "permerror"
        tags, verifier = signature.tags, _Verifier(self, keys)
        try:
            dkim.validate_signature_fields(tags)
            is_valid = verifier.verify_sig(tags, _items(tags[b"h"]), signature.field, None)
        except Exception:  # dkimpy lets many kinds out on malformed tags and keys
            return "permerror"
        self.lacks_body |= is_valid and verifier.skipped_body
        return "fail" if not is_valid else "temperror" if verifier.skipped_body else "pass"

    def _arc_results(self, keys: Keys) -> list[Result]:
        if any(keys[one.key_name] is None for one in self._chain):
            # Anyone can add a seal whose key never comes. Only a trusted one leaves us in doubt.
            silent = [one.domain for one in self._chain if keys[one.key_name] is None]
            in_doubt = all(map(self._settings.trusts_sealer, silent))
            return [Result("arc", "temperror" if in_doubt else "fail")]
        verifier, status = _Verifier(self, keys), dkim.CV_Fail
        with contextlib.suppress(Exception):
            status, instances, _ = verifier.verify()
        if status != dkim.CV_Pass:
            return [Result("arc", "fail")]
        only_trusted_since = True
        for instance in instances:  # the newest first
            sealer = _domain(instance["as-domain"])
            if not self._settings.trusts_sealer(sealer):
                only_trusted_since = False
            elif only_trusted_since or instance["ams-valid"]:
                seen = read_results(instance["aar-value"].decode("latin-1"), "")
                if conclude(seen, self._authors).passed:
                    self.lacks_body |= verifier.skipped_body
                    return [Result("arc", "temperror" if verifier.skipped_body else "pass", sealer)]
        return [Result("arc", "pass")]


def library_works() -> bool:
    """Whether dkimpy's methods still do what `_Verifier` needs of them."""
    key, raw = nacl.signing.SigningKey(bytes(32)), b"From: a@a.invalid\r\n\r\n"
    secret, public = base64.b64encode(bytes(key)), base64.b64encode(bytes(key.verify_key)).decode()
    raw = dkim.sign(raw, b"s", b"a.invalid", secret, signature_algorithm=b"ed25519-sha256") + raw
    keys = {"s._domainkey.a.invalid": (f"k=ed25519; p={public}",)}
    return Signatures(raw, [], SenderSettings(), False).verify(keys)[0].outcome == "pass"


class _Verifier(dkim.ARC):  # type: ignore[misc]
    """dkimpy's ARC verifier can verify plain signatures too."""

    def __init__(self, message: Signatures, keys: Keys) -> None:
        super().__init__(logger=_SILENT)
        self.headers, self._message, self._keys = message.fields, message, keys
        self.skipped_body = False

    def verify_sig(self, tags: Tags, signed: list[bytes], field: Any, _: object) -> bool:
        signature = _Signature(field, tags)
        records = [text.encode("latin-1") for text in self._keys[signature.key_name] or ()]
        keys = [_tags(record) for record in records if len(record) <= _MAX_KEY_CHARACTERS]
        if not (key := next(filter(signature.may_use, keys), None)):
            raise dkim.KeyFormatError("no suitable key")
        plain = b"k=%b;p=%b" % (key.get(b"k", b"rsa"), key[b"p"])  # dkimpy misreads other tags
        self.pk, self.keysize, self.ktag, _ = dkim.evaluate_pk("", plain)
        if self.ktag == b"rsa" and self.pk["publicExponent"].bit_length() > _MAX_EXPONENT_BITS:
            raise dkim.KeyFormatError("the exponent is too large")
        if b"bh" in tags:
            if b"from" not in signed:
                raise dkim.ValidationError("From is not signed")  # RFC 6376 6.1.1
            # With l=, anyone could add text below what was signed (RFC 6376 8.2).
            body = self._message.body_hash(relaxed=tags.get(b"c", b"").endswith(b"/relaxed"))
            stated = base64.b64decode(tags[b"bh"]), int(tags.get(b"l", body[1]))
            if body != stated and not self._message.may_be_cut:
                return False
            self.skipped_body |= body != stated
        unhashed = {tag: value for tag, value in tags.items() if tag != b"bh"}
        names = {b"from", *signed}  # for speed: dkimpy canonicalises every field that it has
        self.headers = [one for one in self._message.fields if one[0].lower().rstrip() in names]
        try:
            return bool(self.verify_sig_process(unhashed, signed, field, None))
        finally:
            self.headers = self._message.fields


def body_hash(raw: Bytes, start: int, *, relaxed: bool) -> tuple[bytes, int]:
    """The digest and length of the canonical body (RFC 6376 3.4), in linear time and one block.

    dkimpy's own copies the body for each signature, and is quadratic on a long run of spaces.
    """
    hasher, length, held_lines = hashlib.sha256(), 0, 0
    for block in _blocks(raw, start, relaxed):
        text = block.rstrip(b"\n")
        if text:  # empty lines count only once something follows them
            for done in range(0, held_lines, _BLOCK):
                hasher.update(b"\r\n" * min(_BLOCK, held_lines - done))
            hasher.update(text.replace(b"\n", b"\r\n"))
            length += 2 * held_lines + len(text) + text.count(b"\n")
            held_lines = 0
        held_lines += len(block) - len(text)
    if length or not relaxed:
        hasher.update(b"\r\n")
        length += 2
    return hasher.digest(), length


def _blocks(raw: Bytes, start: int, relaxed: bool) -> Iterator[bytes]:
    """With LF line ends and, if relaxed, white space reduced."""
    carried = b""
    for place in range(start, len(raw), _BLOCK):
        block = (carried + raw[place : place + _BLOCK]).replace(b"\r\n", b"\n")
        if relaxed:
            block = _SPACES.sub(b" ", block.replace(b"\t", b" ")).replace(b" \n", b"\n")
        # What these become depends on the next block.
        kept = block.removesuffix(b"\r").removesuffix(b" " if relaxed else b"")
        carried = block[len(kept) :]
        yield kept
    yield b"" if carried == b" " else carried


def _tags(value: bytes) -> Tags:
    if len(value) > _MAX_SIGNATURE_BYTES or _LONG_SPACE.search(value):
        return {}
    try:
        tags: Tags = parse_tag_value(value)
    except InvalidTagValueList:
        return {}
    return tags if tags.get(b"h", b"").count(b":") < _MAX_SIGNED_FIELDS else {}


def _items(value: bytes) -> list[bytes]:
    return [item.strip().lower() for item in value.split(b":")]


def _domain(name: bytes) -> str:
    return ascii_domain(name.decode(errors="replace"))
