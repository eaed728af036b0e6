"""Copy the learned mail, export or erase one user's, or fetch other hosts' changes."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from mailfilter.cli.learn_queued import erase_queued
from mailfilter.cli.options import add_state_options, add_switch, add_user_option, config_from
from mailfilter.config.settings import Config
from mailfilter.errors import DataError, MissingInputError, UsageError, plural, warn
from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.addresses import addresses_in
from mailfilter.history.records import Kept
from mailfilter.history.store import open_history
from mailfilter.ledger.backup import copy_ledger
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.ledger.opening import has_ledger, ledger_at, ledger_location, open_ledger
from mailfilter.ledger.tables import LIST_TABLES, Tables
from mailfilter.outgoing.limits import OUTGOING_TABLES
from mailfilter.quarantine.store import QUARANTINE_TABLES
from mailfilter.serve.log import log
from mailfilter.state.folder import SITE, State, owner_of
from mailfilter.training.follower import Follower, follow
from mailfilter.training.store import Store

# What other packages keep in the ledger's database, for `copy`, `export` and `erase`.
TABLES: list[Tables] = [LIST_TABLES, QUARANTINE_TABLES, OUTGOING_TABLES]
_RECIPIENT_FIELDS = ("delivered-to", "x-original-to", "envelope-to", "to", "cc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, about: str, action: object) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        subparser.set_defaults(action=action)
        add_state_options(subparser)
        return subparser

    copy = add("copy", "back up, restore, or move between SQLite and PostgreSQL", _copy)
    for flag, name in (("--from", "source"), ("--to", "target")):
        about = "a SQLite file or a PostgreSQL URL (default: the ledger in use)"
        copy.add_argument(flag, dest=name, metavar="LEDGER", help=about)
    add_switch(copy, "--replace", "discard what the target holds")
    export = add("export", "print all that is kept of a user's mail, as JSON lines", _export)
    erase = add("erase", "remove a user's learned mail, personal model and history", _erase)
    add_user_option(export, required=True)
    add_user_option(erase, required=True)
    add("discard-automatic", "remove the automatic labels and the sample", _discard_automatic)
    sync = add("sync", "fetch the models and corrections of other hosts", _sync)
    add_switch(sync, "--watch", "keep doing so, as the servers do")


def run(arguments: argparse.Namespace) -> None:
    arguments.action(config_from(arguments), arguments)


def _copy(config: Config, arguments: argparse.Namespace) -> None:
    in_use = ledger_location(config)
    source, target = arguments.source or in_use, arguments.target or in_use
    if os.path.realpath(source) == os.path.realpath(target):
        raise UsageError("give --from or --to, naming a ledger other than the one in use")
    with ledger_at(source, create=False) as reader, ledger_at(target) as writer:
        copied = copy_ledger(reader, writer, TABLES, replace=arguments.replace)
        print(f"Copied {plural(copied, 'message')} to {writer.database.name}.")
    print("To use that ledger, run `mailfilter train` on it.")


def _export(config: Config, arguments: argparse.Namespace) -> None:
    owner = owner_of(arguments.user, config.aliases)
    if not (has_ledger(config) or config.state_folder.exists()):
        raise MissingInputError(f"{config.state_folder}: there is no state folder")

    def write(**fields: object) -> None:
        sys.stdout.buffer.write(msgspec.json.encode({"format": 1, "user": owner} | fields) + b"\n")

    def write_message(read: Callable[[], Extract], identity: bytes, **fields: object) -> None:
        try:
            fields |= _exported(read(), owner, config.aliases)
        except DataError as error:
            warn(f"{fields['source']}: exported without its text, since {error}")
        write(identity=identity.hex(), **fields)

    rows = []
    if has_ledger(config):
        with open_ledger(config, create=False) as ledger:
            rows = ledger.rows(owner) + _site_rows_about(ledger, owner, config.aliases)
            for row, packed in ledger.extracts(rows):
                write_message(
                    partial(unpack, packed),
                    row.identity,
                    label=None if row.kind == "passed" else "spam" if row.is_spam else "ham",
                    explicit=row.explicit,
                    for_site=row.owner != owner,
                    arrived=row.arrived,
                    labelled=row.labelled,
                    source=row.source,
                )
            for tables in TABLES:
                for table, columns in tables.export(ledger.database, owner):
                    write(table=table, row=columns)
    learned = {row.identity for row in rows}
    with open_history(config) as history:
        for kept in history.scans_of(owner):
            if (scan := kept.record).identity not in learned:
                about = {"explicit": False, "arrived": scan.time, "source": f"history:{scan.id}"}
                write_message(partial(_extract_of, kept), scan.identity, label=None, **about)


def _extract_of(kept: Kept) -> Extract:
    headline = Message(kept.record.subject, "", [("from", kept.record.sender)])
    return kept.extract() or Extract(headline, kept.record.envelope)


def _exported(extract: Extract, owner: str, aliases: Mapping[str, str]) -> dict[str, object]:
    message, envelope = extract.message, extract.envelope
    # The other recipients may have had blind copies.
    theirs = tuple(one for one in envelope.recipients if owner_of(one, aliases) == owner)
    return {
        "extract": msgspec.structs.asdict(message) | {"links": [one.url for one in message.links]},
        "link_texts": [link.text for link in message.links],
        "envelope": msgspec.structs.replace(envelope, recipients=theirs),
        "findings": extract.findings,
    }


def _erase(config: Config, arguments: argparse.Namespace) -> None:
    owner = owner_of(arguments.user, config.aliases)
    queued = erase_queued(config, owner)  # first, or a learner could bring them back
    with open_history(config) as history:
        erased, scans = 0, history.erase(owner)
    if has_ledger(config) or not (scans or queued):
        with open_ledger(config, create=False) as ledger:
            for tables in TABLES:
                tables.erase(ledger.database, owner)
            erased = ledger.erase(owner, _site_rows_about(ledger, owner, config.aliases))
            refresh_copies(ledger, state := State(config.state_folder))
            Store(state, ledger).refresh([owner])
    print(f"Erased {plural(erased, 'message')} and the personal model.")
    if scans:
        print(f"Erased {plural(scans, 'scan')} from the history.")
    if queued:
        print(f"Erased {plural(queued, 'message')} from the queue.")
    if erased:
        print("Their small part in the site's model is gone after the next `train`.")


def _site_rows_about(ledger: Ledger, user: str, aliases: Mapping[str, str]) -> list[Row]:
    """The site's labels, automatic ones included, on mail to or from `user`. It reads them all."""
    found = []
    for row, packed in ledger.extracts(ledger.rows(SITE)):
        with contextlib.suppress(DataError):  # a damaged extract names nobody
            if user in {owner_of(name, aliases) for name in _people(unpack(packed), row.is_spam)}:
                found.append(row)
    return found


def _people(extract: Extract, is_spam: bool) -> list[str | None]:
    message, envelope = extract.message, extract.envelope
    named = (value for name, value in message.fields if name in _RECIPIENT_FIELDS)
    people = [*envelope.recipients, *(one for value in named for one in addresses_in(value))]
    author = None if is_spam else message.origin.address  # spam only claims to be from them
    return [*people, envelope.auth_user, author]


def _discard_automatic(config: Config, arguments: argparse.Namespace) -> None:
    with open_ledger(config, create=False) as ledger:
        discarded = plural(ledger.discard_automatic(), "message")
    print(f"Discarded {discarded}. Run `mailfilter train` to take them out of the model.")


def _sync(config: Config, arguments: argparse.Namespace) -> None:
    if arguments.watch:
        if not config.has_shared_ledger:
            raise UsageError("--watch needs a PostgreSQL ledger")
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(os.EX_OK))
        follow(lambda: config, log)
    with open_ledger(config) as ledger:
        Follower(Store(State(config.state_folder), ledger)).catch_up()
    print("In step with the ledger.")
