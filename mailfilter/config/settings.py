"""The settings, and the one TOML file that they come from.

An unknown key, a wrong type or broken TOML raises ConfigError, naming the key or the line.
"""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import platformdirs
from msgspec import Meta

from mailfilter.config.actions import ActionSettings, QuarantineSettings
from mailfilter.config.dns import DnsSettings
from mailfilter.config.imap import ImapSettings
from mailfilter.config.model_names import MODEL_NAMES, ModelName
from mailfilter.config.outgoing import OutgoingSettings, SigningSettings
from mailfilter.config.rules import Rule, naming_the_rule
from mailfilter.config.section import Points, Section, in_plain_words, matching
from mailfilter.config.senders import SenderSettings
from mailfilter.config.servers import (
    MilterSettings,
    ProxySettings,
    ServerSettings,
    SpamdSettings,
    WebSettings,
)
from mailfilter.config.site import SiteSettings
from mailfilter.errors import ConfigError, describe

POSTGRESQL_SCHEMES = ("postgresql://", "postgres://")
MAX_FILE_BYTES = 1 << 20


class LearningSettings(Section, frozen=True):
    false_positive_percent: Annotated[float, Meta(gt=0, le=50)] = 0.1
    max_messages: Annotated[int, Meta(ge=1)] = 100_000
    automatic: bool = False
    automatic_per_day: Annotated[int, Meta(ge=1)] = 10_000
    spam_traps: tuple[Annotated[str, matching(r"[^@\s]+@[^@\s]+", "an address")], ...] = ()


class HistorySettings(Section, frozen=True):
    enabled: bool = True
    days: Annotated[float, Meta(gt=0, le=3660)] = 14
    max_megabytes: Annotated[int, Meta(ge=1)] = 1024


class Config(Section, frozen=True):
    version: Literal[1] = 1
    state: str | None = None
    ledger: str | None = None
    model: ModelName = "auto"
    report_header: bool = False
    site: SiteSettings = SiteSettings()
    rules: tuple[Rule, ...] = ()
    points: dict[str, Points] = msgspec.field(default_factory=dict)
    aliases: dict[str, str] = msgspec.field(default_factory=dict)
    actions: ActionSettings = ActionSettings()
    quarantine: QuarantineSettings = QuarantineSettings()
    senders: SenderSettings = SenderSettings()
    dns: DnsSettings = DnsSettings()
    learning: LearningSettings = LearningSettings()
    history: HistorySettings = HistorySettings()
    outgoing: OutgoingSettings = OutgoingSettings()
    signing: tuple[SigningSettings, ...] = ()
    server: ServerSettings = ServerSettings()
    proxy: ProxySettings = ProxySettings()
    spamd: SpamdSettings = SpamdSettings()
    milter: MilterSettings = MilterSettings()
    imap: ImapSettings = ImapSettings()
    web: WebSettings = WebSettings()

    def __post_init__(self) -> None:
        if self.actions.quarantine_score is not None and not self.quarantine.relay:
            raise ValueError("`quarantine_score` needs `quarantine.relay`, to release mail to")
        senders = self.senders
        has_preset = any(account.provider for account in (self.imap, *self.imap.accounts))
        can_tell = senders.trusted_servers or self.dns.resolver or has_preset
        if senders.allow_authenticated and not can_tell:
            raise ValueError("`allow_authenticated` needs `trusted_servers` or `dns.resolver`")

    @property
    def state_folder(self) -> Path:
        return Path(self.state or platformdirs.user_data_path("mailfilter")).expanduser()

    @property
    def has_shared_ledger(self) -> bool:
        return (self.ledger or "").startswith(POSTGRESQL_SCHEMES)


def load_config(
    path: str | os.PathLike[str] | None = None,
    *,
    state: str | os.PathLike[str] | None = None,
    model: str | None = None,
    ledger: str | None = None,
) -> Config:
    """Arguments outrank the environment, which outranks the file."""
    file = config_path(path)
    config = _read(file) if file else Config()
    state = state or os.environ.get("MAILFILTER_STATE") or config.state
    if model is not None and model not in MODEL_NAMES:
        raise ConfigError(f"unknown model {model!r}; choose from {', '.join(MODEL_NAMES)}")
    return msgspec.structs.replace(
        config,
        state=os.fspath(state) if state else None,
        model=model or config.model,
        ledger=ledger or os.environ.get("MAILFILTER_LEDGER") or config.ledger,
    )


def default_config_path() -> Path:
    return platformdirs.user_config_path("mailfilter") / "config.toml"


def config_path(named: str | os.PathLike[str] | None) -> Path | None:
    """The file in use, if any."""
    if named := named or os.environ.get("MAILFILTER_CONFIG"):
        return Path(named)
    # os.path.exists is False for an unreadable home folder, where Path.exists raises.
    return default if os.path.exists(default := default_config_path()) else None  # noqa: PTH110


def parse_config(content: bytes, source: object) -> Config:
    import tomllib

    document = {}
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        return msgspec.convert(document, Config)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}: line {line} is not UTF-8; save the file as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        cause = naming_the_rule(in_plain_words(error), document)
        raise ConfigError(f"{source}: {cause}") from error


def _read(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(describe(error)) from error
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than {MAX_FILE_BYTES:,} bytes")
    config = parse_config(content, path)
    # Paths start from the file's folder, since a delivery agent's working folder is not the user's.
    folder, replace = path.absolute().parent, msgspec.structs.replace
    paths = {
        key: str(folder / Path(value).expanduser())
        for key, value in (("state", config.state), ("ledger", config.ledger))
        if value and "://" not in value
    }
    keys = [
        replace(k, key_file=str(folder / Path(k.key_file).expanduser())) for k in config.signing
    ]
    aliases = {name.strip().lower(): user.strip().lower() for name, user in config.aliases.items()}
    return replace(config, aliases=aliases, signing=tuple(keys), **paths)
