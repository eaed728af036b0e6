"""Settings of the IMAP front end. No key holds a password or token: each says where to get one."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from mailfilter.config.providers import IMPORT_MEGABYTES_PER_DAY, PRESETS, Preset, ProviderName
from mailfilter.config.section import Section, matching

PASSWORD_VARIABLE = "MAILFILTER_IMAP_PASSWORD"

_HOST = r"([\w-]{1,63}(\.|\Z))+|([0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f.]{0,15}"
_URL = r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost|\[::1\]))(:\d{1,5})?(/[!-~]*)?"

Text = Annotated[str, matching(r"[^\x00-\x1f\x7f]+", "one line of text")]
Url = Annotated[str, matching(_URL, "an https:// address, or an http:// one on loopback")]
_UserName = Annotated[str, matching(r"\s*\S.*\s*", "a user's name"), Meta(max_length=320)]


class AccountSettings(Section, frozen=True):
    """With `auth = "xoauth2"`, the password is an OAuth2 access token. With a `client_id` there
    is no password, and we get the tokens ourselves."""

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
    provider: ProviderName | None = None
    user: _UserName | None = None
    sent: Text | None = None
    ham_folders: tuple[Text, ...] | None = None
    import_megabytes_per_day: Annotated[float, Meta(gt=0)] | None = None
    trusted_servers: tuple[Text, ...] | None = None
    client_id: Text | None = None
    client_secret: Text | None = None  # Google issues one to desktop programs, which all can read
    tenant: Annotated[str, matching(r"[\w.-]+", "a directory ID or a domain")] = "common"
    scope: Text | None = None
    token_url: Url | None = None
    device_url: Url | None = None
    authorize_url: Url | None = None

    def __post_init__(self) -> None:
        if self.host and not re.fullmatch(_HOST, self.host):
            raise ValueError("`host` is a name or an IP address, without a port or a scheme")
        if self.password_command and self.password_file:
            raise ValueError("give `password_command` or `password_file`, not both")
        if self.client_id and (self.password_command or self.password_file):
            raise ValueError("give `client_id` or a password, not both")

    @property
    def name(self) -> str:
        """Without the port, so that an account stays the same when its kind of TLS changes."""
        return f"{self.username} at {self.host}"

    @property
    def label(self) -> str:
        """For the log and for --account."""
        return f"{self.username}/{self.host}"

    @property
    def preset(self) -> Preset | None:
        named = (preset for preset in PRESETS if preset.name == self.provider)
        hosting = (preset for preset in PRESETS if preset.host == (self.host or "").lower())
        return next(named, None) or next(hosting, None)

    def completed(self) -> "AccountSettings":
        """With what the preset gives for each key that was left out."""
        if not (preset := self.preset):
            return self
        offered: dict[str, object] = {
            "host": preset.host,
            "trusted_servers": preset.trusted_servers,
            "import_megabytes_per_day": IMPORT_MEGABYTES_PER_DAY,
            "scope": preset.scope,
        }
        # One server's codes are of no use at another, so the addresses are taken all or none.
        if not (self.token_url or self.device_url or self.authorize_url):
            offered |= {key: url.format(tenant=self.tenant) for key, url in preset.urls.items()}
        missing = {key: value for key, value in offered.items() if getattr(self, key) is None}
        return msgspec.structs.replace(self, **missing)


class ImapSettings(AccountSettings, frozen=True):
    """[imap] is an account, and so is each [[imap.accounts]]. None takes a key from another,
    which could send a password to the wrong server."""

    accounts: tuple[AccountSettings, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.accounts and not self.username and self._own() != AccountSettings():
            raise ValueError("keys of [imap] do not carry over: put them in each [[imap.accounts]]")
        accounts = self.all_accounts()
        names = [account.name.lower() for account in accounts]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the account {twice} is given twice")
        if sum(not (a.password_command or a.password_file or a.client_id) for a in accounts) > 1:
            raise ValueError(
                "give each account a `password_file`, `password_command` or `client_id`; "
                f"only one can use ${PASSWORD_VARIABLE}"
            )

    def all_accounts(self) -> list[AccountSettings]:
        """Each completed by its preset. Never empty, though the one account may be blank."""
        own = [self._own()] if self.username or not self.accounts else []
        return [account.completed() for account in (*own, *self.accounts)]

    def _own(self) -> AccountSettings:
        keys = AccountSettings.__struct_fields__
        return AccountSettings(**{key: getattr(self, key) for key in keys})
