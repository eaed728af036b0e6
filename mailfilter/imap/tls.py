"""Whom we trust, for the IMAP server and the token server alike."""

import ssl
from pathlib import Path

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError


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
