"""DKIM keys and signatures (RFC 6376, RFC 8463), always relaxed/relaxed.

dkimpy chooses and canonicalises the fields. The private key's own step is left to `cryptography`,
since dkimpy's RSA is plain Python: slow, and not safe from timing attacks.
"""

import base64
import collections
import hashlib
import textwrap
import time
from pathlib import Path

import dkim
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from dkim.canonicalization import Relaxed
from dkim.util import InvalidTagValueList, parse_tag_value

from mailfilter.config.outgoing import SigningSettings
from mailfilter.errors import ConfigError
from mailfilter.featurize.mime.structure import Bytes, header_end, header_start
from mailfilter.lookups.auth.signatures import FIELD, body_hash

_LEAST_RSA_BITS, _NEW_RSA_BITS = 1024, 2048  # RFC 8301 3.2
_MAX_KEY_BYTES = 1 << 16
_SIGNED = (*dkim.DKIM.SHOULD, b"list-unsubscribe-post")  # RFC 8058 4
_MAX_OF_ONE_NAME = 10  # keeps the signature short, whatever the header repeats

_Private = rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey


class Key:
    """Raises ConfigError if the file holds no usable key."""

    def __init__(self, settings: SigningSettings) -> None:
        self.settings = settings
        try:
            with Path(settings.key_file).open("rb") as file:
                self._private = _parse(file.read(_MAX_KEY_BYTES))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ConfigError(f"`key_file` {settings.key_file}: {cause}") from error
        public = self._private.public_key()
        if isinstance(public, rsa.RSAPublicKey):
            forms = PublicFormat.SubjectPublicKeyInfo, PublicFormat.PKCS1  # verifiers take both
            self.kind, raws = "rsa", [public.public_bytes(Encoding.DER, form) for form in forms]
        else:
            self.kind, raws = "ed25519", [public.public_bytes_raw()]
        self._public = [base64.b64encode(raw) for raw in raws]

    @property
    def record(self) -> str:
        return f"v=DKIM1; k={self.kind}; p={self._public[0].decode()}"

    def matches(self, record: str) -> bool:
        """Whether this TXT record lets others verify our signatures."""
        try:
            tags = parse_tag_value(record.encode("latin-1"))
        except InvalidTagValueList:
            return False
        public = b"".join(tags.get(b"p", b"").split())
        return public in self._public and tags.get(b"k", b"rsa") == self.kind.encode()

    def sign(self, data: bytes) -> bytes:
        if isinstance(self._private, rsa.RSAPrivateKey):
            return self._private.sign(data, padding.PKCS1v15(), hashes.SHA256())
        return self._private.sign(hashlib.sha256(data).digest())  # RFC 8463 3


def new_key_file(kind: str) -> bytes:
    key: _Private = ed25519.Ed25519PrivateKey.generate()
    if kind == "rsa":
        key = rsa.generate_private_key(65537, _NEW_RSA_BITS)
    form, in_clear = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(Encoding.PEM, form, in_clear)


def signatures(keys: list[Key], header: bytes, message: Bytes) -> list[bytes]:
    """A DKIM-Signature value for each key, folded with LF.

    `header` is the header as it leaves us, and `message` gives the body.
    """
    fields = [(name.rstrip().lower(), value) for name, value in FIELD.findall(header)]
    present = collections.Counter(name for name, _ in fields)
    names = [name for name in _SIGNED for _ in range(min(present[name], _MAX_OF_ONE_NAME))]
    names.append(b"from")  # once more than there are, so that none can be added (RFC 6376 8.15)
    covered = dkim.select_headers(fields, names)
    blank_line = header_end(message, header_start(message))
    body = message.find(b"\n", blank_line) + 1 or len(message)
    digest = base64.b64encode(body_hash(message, body, relaxed=True)[0]).decode()

    def signature(key: Key) -> bytes:
        listed = textwrap.wrap(b": ".join(names).decode(), 76, break_on_hyphens=False)
        lines = [
            f"v=1; a={key.kind}-sha256; c=relaxed/relaxed; t={int(time.time())};",
            f"d={key.settings.domain}; s={key.settings.selector};",
            "h=" + "\n\t".join(listed).replace(" ", "") + ";",
            f"bh={digest};",
            "b=",
        ]
        unsigned = "\n\t".join(lines).encode()
        signed = _canonical([*covered, (b"dkim-signature", unsigned)]).removesuffix(b"\r\n")
        return unsigned + base64.encodebytes(key.sign(signed)).strip().replace(b"\n", b"\n\t")

    return list(map(signature, keys))


def _canonical(fields: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b:%b" % field for field in Relaxed.canonicalize_headers(fields))


def _parse(content: bytes) -> _Private:
    """PEM; DER, which OpenDKIM also reads; or rspamd's Ed25519. The last two may be in base64."""
    try:
        if b"-----BEGIN" in content:
            key = serialization.load_pem_private_key(content, None)
        elif len(raw := base64.b64decode(content) if content.isascii() else content) in (32, 64):
            key = ed25519.Ed25519PrivateKey.from_private_bytes(raw[:32])  # the public half follows
        else:
            key = serialization.load_der_private_key(raw, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, _Private):
        raise ValueError("not an RSA or Ed25519 private key without a passphrase")
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size < _LEAST_RSA_BITS:
        raise ValueError(f"receivers refuse RSA keys of under {_LEAST_RSA_BITS:,} bits")
    return key
