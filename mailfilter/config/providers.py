"""What is known of the large mail providers. docs/imap.md says which facts are confirmed.

A preset only fills in keys that an account leaves out. Choosing one looks nothing up, so an
address in a domain of the user's own has none.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

ProviderName = Literal["gmail", "microsoft", "yahoo", "icloud", "fastmail"]

# Half of Gmail's 2,500 MB, since the user's mail clients draw on the same limit.
IMPORT_MEGABYTES_PER_DAY = 1250


class Preset(NamedTuple):
    name: ProviderName
    host: str  # with implicit TLS, on port 993
    domains: str  # a pattern for those of its own addresses
    login: Literal["password", "oauth2"]  # the easier one, where both work
    advice: str  # how to get what the login needs
    trusted_servers: tuple[str, ...]
    junk: tuple[str, ...]  # for a server that marks no folder as \Junk
    not_mail: tuple[str, ...] = ()  # folders that hold no received mail, with those below them
    scope: str | None = None  # for OAuth2, as are the addresses
    urls: Mapping[str, str] = {}  # by the key that each fills in


_COUNTRY = r"(com?\.)?[a-z]{2}"
_MICROSOFT = "https://login.microsoftonline.com/{tenant}/oauth2/v2.0"

PRESETS = (
    Preset(
        "gmail",
        "imap.gmail.com",
        r"(gmail|googlemail)\.com",
        "password",
        "Make an app password in your Google Account, which needs 2-Step Verification.",
        trusted_servers=("mx.google.com",),
        junk=("[Gmail]/Spam", "[Google Mail]/Spam"),
        not_mail=("[Gmail]/Chats", "Notes"),
        scope="https://mail.google.com/",
        urls={
            "token_url": "https://oauth2.googleapis.com/token",
            "authorize_url": "https://accounts.google.com/o/oauth2/v2/auth",
        },
    ),
    Preset(
        "microsoft",
        "outlook.office365.com",
        rf"(outlook|hotmail|live)\.(com|{_COUNTRY})|msn\.com|[^.]+\.onmicrosoft\.com",
        "oauth2",
        "Register an application in Microsoft Entra, set `client_id` to its ID, and run "
        "`mailfilter imap --login`.",
        trusted_servers=("mx.microsoft.com",),
        junk=("Junk Email", "Junk"),
        not_mail=(
            *("Calendar", "Contacts", "Conversation History", "Journal", "Notes"),
            *("RSS Feeds", "RSS Subscriptions", "Sync Issues", "Tasks"),
        ),
        scope="https://outlook.office.com/IMAP.AccessAsUser.All offline_access",
        urls={
            "token_url": f"{_MICROSOFT}/token",
            "device_url": f"{_MICROSOFT}/devicecode",
            "authorize_url": f"{_MICROSOFT}/authorize",
        },
    ),
    Preset(
        "yahoo",
        "imap.mail.yahoo.com",
        rf"yahoo\.(?!co\.jp)(com|{_COUNTRY})|(ymail|rocketmail)\.com",  # Japan's is another firm
        "password",
        "Make an app password on Yahoo's Account Security page.",
        trusted_servers=("*.yahoo.com",),
        junk=("Bulk", "Bulk Mail"),
    ),
    Preset(
        "icloud",
        "imap.mail.me.com",
        r"(icloud|me|mac)\.com",
        "password",
        "Make an app-specific password in your Apple Account, under Sign-In and Security.",
        trusted_servers=("*.icloud.com",),
        junk=("Junk",),
        not_mail=("Notes",),
    ),
    Preset(
        "fastmail",
        "imap.fastmail.com",
        rf"fastmail\.(com|net|org|{_COUNTRY})",
        "password",
        "Make an app password in Fastmail's settings, under Privacy & Security.",
        trusted_servers=("*.messagingengine.com",),
        junk=("Spam", "Junk Mail"),
        not_mail=("Notes", "Memos", "Scheduled"),
    ),
)


def preset_for(address: str) -> Preset | None:
    domain = address.strip().rpartition("@")[2].lower()
    return next((preset for preset in PRESETS if re.fullmatch(preset.domains, domain)), None)
