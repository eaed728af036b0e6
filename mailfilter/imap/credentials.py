"""Gets an account's password, from a command, a file or the environment, and the CAs it trusts.

Any failure raises ConfigError, whose text holds nothing of the command or of what it printed.
"""

import contextlib
import os
import ssl
import subprocess
import time
from collections.abc import Callable

from mailfilter.config.imap import PASSWORD_VARIABLE, AccountSettings
from mailfilter.errors import ConfigError
from mailfilter.serve.credentials import client_tls, password_in, password_in_file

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
        return password_in(_output_of(settings.password_command, check), "imap.password_command")
    if settings.password_file:
        return password_in_file(settings.password_file)
    return password_in(os.environb.get(PASSWORD_VARIABLE.encode(), b""), f"${PASSWORD_VARIABLE}")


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


def tls_context(settings: AccountSettings) -> ssl.SSLContext:
    return client_tls("imap.ca_file", settings.ca_file)


def untrusted(server: str, error: ssl.SSLCertVerificationError) -> ConfigError:
    return ConfigError(
        f"{server}: the certificate is not trusted ({error.verify_message}); "
        "for a private CA, set imap.ca_file"
    )
