"""Gets an account's password, from a command, a file or the environment, and the CAs it trusts.

Any failure raises ConfigError, whose text holds nothing of the command or of what it printed.
"""

import contextlib
import os
import ssl
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from mailfilter.config.imap import PASSWORD_VARIABLE, AccountSettings
from mailfilter.errors import ConfigError, describe

MAX_SECRET_BYTES = 1 << 16
_COMMAND_SECONDS = 120


def require_source(settings: AccountSettings) -> None:
    if not (settings.password_command or settings.password_file or PASSWORD_VARIABLE in os.environ):
        raise ConfigError(
            f"no password: set `password_command` or `password_file` for the account, "
            f"or ${PASSWORD_VARIABLE}"
        )


def read_secret(settings: AccountSettings, check: Callable[[], None] = lambda: None) -> str:
    """`check` is called while a command runs, and may raise to end it."""
    if settings.password_command:
        source, content = "imap.password_command", _output_of(settings.password_command, check)
    elif settings.password_file:
        source, content = settings.password_file, _start_of(settings.password_file)
    else:
        source, content = f"${PASSWORD_VARIABLE}", os.environb.get(PASSWORD_VARIABLE.encode(), b"")
    line = content.partition(b"\n")[0].removesuffix(b"\r")
    if len(line) > MAX_SECRET_BYTES:
        raise ConfigError(f"{source}: the first line is longer than {MAX_SECRET_BYTES:,} bytes")
    try:
        secret = line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{source}: the password is not UTF-8") from None
    if not secret:
        raise ConfigError(f"{source}: the first line, which should be the password, is empty")
    if any(character < " " and character != "\t" for character in secret):
        raise ConfigError(f"{source}: the password holds a control character; is it UTF-8?")
    return secret


def _output_of(command: str, check: Callable[[], None]) -> bytes:
    deadline, output = time.monotonic() + _COMMAND_SECONDS, None
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # our stderr is the log, and a trace may show the secret
    ) as process:
        try:
            while output is None:
                check()
                if time.monotonic() > deadline:
                    raise ConfigError(f"imap.password_command took more than {_COMMAND_SECONDS} s")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=0.1)[0]
        finally:
            process.kill()
    if process.returncode:
        raise ConfigError(
            f"imap.password_command ended with status {process.returncode}; run it to see why"
        )
    return output


def _start_of(path: str) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise ConfigError(describe(error)) from error


def tls_context(settings: AccountSettings) -> ssl.SSLContext:
    ca_file = Path(settings.ca_file).expanduser() if settings.ca_file else None
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError as error:
        raise ConfigError(f"imap.ca_file: {ca_file} holds no PEM certificate") from error
    except OSError as error:
        raise ConfigError(f"imap.ca_file: {ca_file}: {error.strerror}") from error


def untrusted(server: str, error: ssl.SSLCertVerificationError) -> ConfigError:
    return ConfigError(
        f"{server}: the certificate is not trusted ({error.verify_message}); "
        "for a private CA, set imap.ca_file"
    )
