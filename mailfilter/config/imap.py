"""Settings of the IMAP front end. No key holds a secret: each only says where to get one."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from mailfilter.config.section import Section

PASSWORD_VARIABLE = "MAILFILTER_IMAP_PASSWORD"

_HOST = r"([\w-]{1,63}(\.|\Z))+|([0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f.]{0,15}"

Text = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]+\Z")]


class ImapSettings(Section, frozen=True):
    """One account. With `auth = "xoauth2"`, the password is an OAuth2 access token."""

    host: Text | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    tls: Literal["implicit", "starttls", "none"] = "implicit"
    ca_file: Text | None = None
    username: Text | None = None
    auth: Literal["password", "xoauth2"] = "password"
    password_command: Text | None = None
    password_file: Text | None = None
    junk: Text | None = None
    trash: Text | None = None
    # RFC 2177 asks for IDLE to be renewed at least every 29 minutes.
    poll_seconds: Annotated[float, Meta(gt=0, le=29 * 60)] = 60
    train_messages: Annotated[int, Meta(ge=0)] = 5000
    retrain_after: Annotated[int, Meta(ge=1)] = 50

    def __post_init__(self) -> None:
        if self.host and not re.fullmatch(_HOST, self.host):
            raise ValueError("`host` is a name or an IP address, without a port or a scheme")
        if self.password_command and self.password_file:
            raise ValueError("give `password_command` or `password_file`, not both")
