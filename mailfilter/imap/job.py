"""What the work on one account needs, and keeps from one connection to the next."""

import hashlib
from pathlib import Path

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.imap.client.allowance import Allowance
from mailfilter.imap.control import Control
from mailfilter.imap.sync.troubles import Troubles
from mailfilter.state.folder import owner_of


class Job:
    def __init__(
        self, config: Config, settings: AccountSettings, control: Control, *, dry_run: bool
    ) -> None:
        trusted = (*config.senders.trusted_servers, *(settings.trusted_servers or ()))
        senders = msgspec.structs.replace(config.senders, trusted_servers=trusted)
        self.config = msgspec.structs.replace(config, senders=senders)
        self.settings, self.control, self.dry_run = settings, control, dry_run
        self.owner = owner_of(settings.user, config.aliases)
        self.engine = Engine(self.config)
        self.troubles = Troubles()
        self.allowance = Allowance(
            self.file(".usage"), settings.import_megabytes_per_day, dry_run=dry_run
        )
        self.message_limit = 1 << 32  # the most that one command may touch (RFC 9738)
        self.has_advanced = False  # set by any step that need not be done again

    def file(self, suffix: str) -> Path:
        name = hashlib.sha256(self.settings.name.lower().encode()).hexdigest()[:32]
        return self.config.state_folder / "imap" / f"{name}{suffix}"
