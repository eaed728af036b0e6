"""The CAs and the password with which the proxy or `imap` logs in to another server.

Any failure raises ConfigError, whose text holds nothing of the password.
"""

import ssl
from pathlib import Path

from mailfilter.errors import ConfigError, describe

_MAX_SECRET_BYTES = 1 << 16


def client_tls(key: str, ca_file: str | None) -> ssl.SSLContext:
    """`key` is the setting that names the file."""
    try:
        return ssl.create_default_context(cafile=Path(ca_file).expanduser() if ca_file else None)
    except ssl.SSLError as error:
        raise ConfigError(f"{key}: {ca_file} holds no PEM certificate") from error
    except OSError as error:
        raise ConfigError(f"{key}: {ca_file}: {error.strerror}") from error


def password_in_file(path: str) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            return password_in(file.read(_MAX_SECRET_BYTES + 1), path)
    except OSError as error:
        raise ConfigError(describe(error)) from error


def password_in(content: bytes, source: str) -> str:
    line = content.partition(b"\n")[0].removesuffix(b"\r")
    if len(line) > _MAX_SECRET_BYTES:
        raise ConfigError(f"{source}: the first line is longer than {_MAX_SECRET_BYTES:,} bytes")
    try:
        secret = line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{source}: the password is not UTF-8") from None
    if not secret:
        raise ConfigError(f"{source}: the first line, which should be the password, is empty")
    if any(character < " " and character != "\t" for character in secret):
        raise ConfigError(f"{source}: the password holds a control character; is it UTF-8?")
    return secret
