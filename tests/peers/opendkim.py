"""Keys, and a private OpenDKIM. It signs, or verifies with keys from a file, so it needs no DNS."""

import base64
import contextlib
import re
import socket
import struct
import subprocess

from tests.peers.base import accepts, open_folder, reserved_port, wait_for
from tests.support import program

_CONFIG = """\
Mode s
Background no
Socket inet:{port}@127.0.0.1
Nameservers 127.0.0.1
Domain {domain}
Selector {selector}
KeyFile {folder}/key
RequireSafeKeys no
SignatureAlgorithm {kind}-sha256
Canonicalization {canonicalization}
OversignHeaders From
"""
_OPTIONS = 0x10077F  # leading spaces are kept, and any step may be left out


class Key:
    """A new key, "rsa" or "ed25519": `pem` is its private half, and `record` is for DNS."""

    def __init__(self, kind="rsa", bits=2048):
        self.kind = kind
        options = ["-pkeyopt", f"rsa_keygen_bits:{bits}"] if kind == "rsa" else []
        self.pem = _openssl(b"", "genpkey", "-algorithm", kind, *options)
        public = _openssl(self.pem, "pkey", "-pubout", "-outform", "DER")
        public = public if kind == "rsa" else public[-32:]
        self.record = f"v=DKIM1; k={kind}; p={base64.b64encode(public).decode()}"


def _openssl(stdin, *arguments):
    command = [program("openssl"), *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


@contextlib.contextmanager
def opendkim(key, domain, selector, canonicalization="relaxed/relaxed"):
    """Gives a function that signs a message from `domain`. Lines end in LF."""
    with open_folder() as folder, reserved_port() as port:
        (folder / "key").write_bytes(key.pem)
        (folder / "config").write_text(_CONFIG.format(kind=key.kind, **locals()))
        process = subprocess.Popen([program("opendkim"), "-f", "-x", folder / "config"])
        try:
            wait_for(lambda: accepts(port), seconds=20)
            yield lambda message: _signature(port, message) + message
        finally:
            process.kill()  # asked nicely, it takes five seconds
            process.wait()


def _signature(port, message):
    with socket.create_connection(("127.0.0.1", port), 20) as link, link.makefile("rb") as up:

        def tell(code, data=b""):
            link.sendall(struct.pack("!I", len(data) + 1) + code + data)
            return up.read(int.from_bytes(up.read(4)))

        tell(b"O", struct.pack("!III", 6, 0x1FF, _OPTIONS))
        tell(b"C", b"localhost\x004\x00\x19127.0.0.1\0")
        tell(b"M", b"<sender@localhost>\0")
        tell(b"R", b"<recipient@localhost>\0")
        header, _, body = message.partition(b"\n\n")
        for field in re.split(rb"\n(?![ \t])", header):
            tell(b"L", field.replace(b":", b"\0", 1) + b"\0")
        tell(b"N")
        body = body.replace(b"\n", b"\r\n")
        for start in range(0, len(body), 65535):
            tell(b"B", body[start : start + 65535])
        inserted = tell(b"E")
    assert inserted.startswith(b"i"), inserted
    return inserted[5:-1].replace(b"\0", b":") + b"\n"


def verifies(message, name, record):
    """Whether OpenDKIM accepts the message's first signature, given the TXT record at `name`."""
    with open_folder() as folder:
        (folder / "keys").write_text(f"{name} {record}\n")
        (folder / "message").write_bytes(message)
        (folder / "config").write_text(
            f"Mode v\nNameservers 127.0.0.1\nTestPublicKeys {folder}/keys\nMaximumHeaders 0\n"
        )
        command = [program("opendkim"), "-x", folder / "config", "-t", folder / "message"]
        said = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "verification" in said.stdout, said
    return "succeeded" in said.stdout
