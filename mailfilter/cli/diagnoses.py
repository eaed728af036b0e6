"""What `doctor` checks. A check that raises is a failure, and the others still run."""

import asyncio
import functools
import os
import re
import shlex
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mailfilter.config.imap import AccountSettings
from mailfilter.config.outgoing import SigningSettings
from mailfilter.config.settings import Config, config_path
from mailfilter.engine import Engine
from mailfilter.errors import MailfilterError, MissingInputError, describe, plural
from mailfilter.history.store import open_history
from mailfilter.imap.watcher import try_account
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.lookups.dns.lists import probe
from mailfilter.lookups.dns.resolver import Resolver
from mailfilter.outgoing.limits import usage
from mailfilter.outgoing.signing import Key
from mailfilter.quarantine.release import connected
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve.listening import Address
from mailfilter.serve.probing import is_caught
from mailfilter.state.folder import SITE
from mailfilter.state.upgrade import rebuild_status
from mailfilter.training.status import model_status

LEVELS = ("ok", "warning", "failed")  # in the order of a monitoring plug-in's exit codes

_DAY = 86_400
_STALE_DAYS, _STALE_CHANGES = 7, 50
_WEEKLY_DIGEST_DAYS = 8
_LITTLE_ROOM = 100 << 20


class Diagnosis(NamedTuple):
    level: str  # one of LEVELS
    subject: str
    detail: str
    advice: str = ""


# `diagnose` fills in the subject.
_ok, _warning, _failed = (functools.partial(Diagnosis, level, "") for level in LEVELS)


def diagnose(config: Config, named: str | None, listeners: dict[str, str]) -> list[Diagnosis]:
    """Raises if the settings themselves are at fault."""
    engine, path, results = Engine(config), config_path(named), list[Diagnosis]()

    def attempt(subject: str, check: Iterator[Diagnosis], advice: str = "") -> None:
        try:
            results.extend(one._replace(subject=one.subject or subject) for one in check)
        except Exception as error:
            results.append(Diagnosis("failed", subject, describe(error), advice))

    attempt("config", _config(config, path))
    access = "Run it as the servers' user, or as a member of the state folder's group."
    attempt("secrets", _secrets(config, path), "Create the file, or mend its path.")
    attempt("state", _state(config.state_folder), access)
    storage = "Check that the database is up and that this user may use it; see docs/state.md."
    attempt("ledger", _ledger(config), storage)
    if results[-1].level == "ok":  # the counts are in the ledger
        attempt("outgoing", _outgoing(config), storage)
        if config.quarantine.relay and has_ledger(config):
            attempt("quarantine", _quarantine(config), storage)
    if config.quarantine.relay:
        advice = "Start that server, or mend `relay` under [quarantine]. Held mail stays held."
        attempt("relay", _relay(config), advice)
    attempt("model", _model(engine), "Run `mailfilter train` to rebuild it.")
    attempt("history", _history(config), f"{storage} A damaged history can be deleted.")
    attempt("DNS", _dns(config), "Mend `resolver` under [dns].")
    for entry in config.signing:
        advice = "Run it as the servers' user, who must be able to read the key."
        attempt("signing", _signing(config, entry), advice)
    for account in config.imap.all_accounts():
        if account.username or account.host:
            advice = "Mend this account's settings or password; see docs/imap.md."
            attempt("IMAP", _account(config, account), advice)
    for name, address in listeners.items():
        advice = f"Start `mailfilter {name}` with this config, or read its log."
        attempt(name, _server(name, address, config), advice)
    return results


def _config(config: Config, path: Path | None) -> Iterator[Diagnosis]:
    advice = "Name it with --config or $MAILFILTER_CONFIG, or write one with `mailfilter init`."
    yield _ok(str(path)) if path else _warning("none was found, so the defaults apply", advice)
    for name in config.senders.trusted_servers:
        if re.search(r"[,\s]", name.strip()):
            detail = f"{name!r} in `trusted_servers` is no one server's name"
            yield _warning(detail, "Put each in quotes of its own.")


def _secrets(config: Config, path: Path | None) -> Iterator[Diagnosis]:
    named = [account.password_file for account in config.imap.all_accounts()]
    files = [Path(name).expanduser() for name in (*named, config.proxy.relay_password_file) if name]
    files += [Path(entry.key_file) for entry in config.signing]
    has_password = ":" in (config.ledger or "").partition("//")[2].rpartition("@")[0]
    if path and has_password and (config.ledger or "").encode() in path.read_bytes():
        files.append(path)
    for file in files:
        file.open("rb").close()
        if file.stat().st_mode & stat.S_IROTH:
            advice = f"Run `chmod o-r {shlex.quote(str(file))}`."
            yield _warning(f"anyone can read the secret in {file}", advice)


def _state(folder: Path) -> Iterator[Diagnosis]:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    name, faults = shlex.quote(str(folder)), []
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        advice = "Run as the servers' user or its group (docs/state.md), or name another `state`."
        can_score = existing.is_dir() and os.access(existing, os.R_OK | os.X_OK)
        detail = f"cannot write in {existing}, so nothing can be learned or recorded"
        faults.append((_warning if can_score else _failed)(detail, advice))
    elif existing == folder:
        own, entries = folder.stat(), dict(_entries(folder))
        if foreign := [path for path, entry in entries.items() if not _is_usable(entry, own)]:
            advice = f"Run `chown -R {own.st_uid}:{own.st_gid} {name}`."
            detail = f"the folder's owner cannot use {foreign[0]}"
            faults.append(_failed(detail, advice))
        exposed = [p for p, entry in entries.items() if entry.st_mode & stat.S_IROTH]
        if own.st_mode & stat.S_IXOTH and any(path.suffix == ".sqlite" for path in exposed):
            advice = f"Run `chmod -R o= {name}`."
            faults.append(_warning("anyone can read the stored mail", advice))
    if (room := shutil.disk_usage(existing).free) < _LITTLE_ROOM:
        detail = f"only {room >> 20} MB are free in {existing}"
        faults.append(_warning(detail, "Make room on that disk."))
    yield from faults or [_ok(f"{folder} can be written")]


def _entries(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Journals, queued mail and old models come and go meanwhile."""
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            with suppress(FileNotFoundError):
                yield path, path.lstat()


def _is_usable(entry: os.stat_result, folder: os.stat_result) -> bool:
    """By the folder's owner. Training as root, say, leaves files that the servers cannot read."""
    is_shared = entry.st_gid == folder.st_gid and entry.st_mode & stat.S_IWGRP
    return bool(is_shared) or folder.st_uid in (0, entry.st_uid)


def _ledger(config: Config) -> Iterator[Diagnosis]:
    try:
        with open_ledger(config, create=False) as ledger:
            ham, spam = ledger.counts(SITE)
        yield _ok(f"{ledger.database.name}: {ham:,} ham and {spam:,} spam")
    except MissingInputError:
        yield _ok("none yet; the first lesson creates it")


def _model(engine: Engine) -> Iterator[Diagnosis]:
    now, models, waiting = model_status(engine.config), engine.models(), 0
    # The ledger's own check reports a fault in it.
    with suppress(MailfilterError, OSError), open_ledger(engine.config, create=False) as ledger:
        waiting = ledger.count_since(SITE, models.text.manifest.revision)
    days = (time.time() - now.trained_at) / _DAY
    detail = f"trained {days:.0f} days ago" if models.selection.text else "the starter"
    detail += f", with {plural(waiting, 'change')} to the ledger since" if waiting else ""
    if models.is_outdated():
        detail = f"an earlier release wrote it, and {rebuild_status(engine.state)}"
        advice = "The starter judges meanwhile. Run `mailfilter train` as the servers' user."
        yield _warning(detail, advice)
    elif now.is_rolled_back or now.refusal:
        yield _warning("training is held up", now.advice)
    elif waiting >= _STALE_CHANGES and days > _STALE_DAYS:
        yield _warning(detail, "Run `mailfilter train`, best each night.")
    else:
        yield _ok(detail)


def _history(config: Config) -> Iterator[Diagnosis]:
    with open_history(config) as history:
        latest = history.search(limit=1).records
    detail = "no scan yet" if config.history.enabled else "switched off"
    if latest:
        detail = time.strftime("the latest scan is of %F %R", time.localtime(latest[0].time))
    yield _ok(detail)


def _dns(config: Config) -> Iterator[Diagnosis]:
    if config.dns.resolver:
        advice = "Start that resolver, or name another as `resolver` under [dns]."
        for subject, works, detail in (probes := probe(config.dns)):
            yield Diagnosis("ok" if works else "failed", subject, detail, "" if works else advice)
            if probes[0].works:  # the resolver, which comes before the lists
                advice = "Mend or remove its entry in `lists`; docs/senders.md has the presets."
    elif config.dns.lists:
        yield _warning("without a resolver no list is asked", "Set `resolver` under [dns].")
    else:
        yield _ok("no resolver is set, so nothing is looked up")


def _outgoing(config: Config) -> Iterator[Diagnosis]:
    stopped = [one for one in usage(config, time.time()) if one.state != "near"]
    for one in stopped:
        is_held = one.state == "held"
        remedy = "correct the verdicts, or use `never_hold`" if is_held else "use `exceptions`"
        advice = f"Change the password if it was stolen. If the mail is wanted, {remedy}. "
        advice += f"Then run `mailfilter outgoing release {shlex.quote(one.name)}`."
        yield (_failed if is_held else _warning)(str(one), advice)
    if not stopped:
        yield _ok("nobody is held, or at a limit")


def _quarantine(config: Config) -> Iterator[Diagnosis]:
    settings = config.quarantine
    days = min(_WEEKLY_DIGEST_DAYS, settings.days / 2)
    with open_quarantine(config) as quarantine:
        used, is_unseen = quarantine.size(), quarantine.has_unannounced(days)
    share = used / (settings.max_megabytes * (1 << 20))
    detail = f"{share:.0%} of {settings.max_megabytes:g} MB is used"
    advice = "Spam that does not fit is delivered. Raise `max_megabytes`, or lower `days`."
    yield _ok(detail) if share <= 0.95 else _warning(detail, advice)
    if is_unseen:
        detail = f"mail has been held for over {days:g} days, and no digest has listed it"
        yield _warning(detail, "Run `mailfilter quarantine digest` daily.")


def _relay(config: Config) -> Iterator[Diagnosis]:
    with connected(config, patience_seconds=10):
        yield _ok(f"{config.quarantine.relay} answers")


def _signing(config: Config, entry: SigningSettings) -> Iterator[Diagnosis]:
    async def look_up() -> tuple[str, ...] | None:
        return await Resolver(config.dns).ask((entry.record_name, "TXT"))

    key, name = Key(entry), entry.record_name
    if not config.dns.resolver:
        yield _ok(f"{name}: usable; with no resolver, not compared with DNS")
    elif (records := asyncio.run(look_up())) is None:
        yield _warning(f"{name}: DNS gives no answer", "Try again later.")
    elif records and all(map(key.matches, records)):  # a receiver may pick any of them
        yield _ok(f"{name} in DNS matches the key")
    else:
        detail = f"{name} {'does not match the key' if records else 'is not in DNS'}"
        yield _failed(detail, f"Publish this TXT record: {key.record}")


def _account(config: Config, account: AccountSettings) -> Iterator[Diagnosis]:
    folders = try_account(config, account)
    named = {"Junk": [folders.junk], "sent": folders.sent, "skipped as doubtful": folders.doubtful}
    listed = [f"{role}: {', '.join(names)}" for role, names in named.items() if names]
    yield _ok("; ".join([f"logged in as {account.name}", *listed]))


def _server(name: str, listen: str, config: Config) -> Iterator[Diagnosis]:
    try:
        caught = is_caught(name, Address.parse(listen), config)
    except OSError as error:
        raise MailfilterError(f"{listen}: {error.strerror or 'no answer in time'}") from error
    if not caught:
        raise MailfilterError(f"{listen} did not call the test message spam")
    yield _ok(f"{listen} called the test message spam, and delivered nothing")
