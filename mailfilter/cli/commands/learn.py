"""Mark messages as spam or as wanted, or take that back. It takes effect at once, in running
servers too."""

import argparse
import collections
import functools
import os
from collections.abc import Iterable

from mailfilter.cli import options
from mailfilter.cli.learn_queued import learn_queued
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, UsageError, plural
from mailfilter.history.store import open_history
from mailfilter.ledger.intake import entry_in
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.attached import attached_to, doubt_about_report
from mailfilter.mailboxes.items import Item, Jobs, Mailbox
from mailfilter.mailboxes.paths import STDIN, find_messages, require_paths
from mailfilter.mailboxes.tally import Tally
from mailfilter.training.labels import forget, teach

_PHRASES = {
    "new": "Learned {} as {}.",
    "relabelled": "Relabelled {} as {}.",
    "confirmed": "Confirmed {} as {}.",
    "known": "Already knew {} as {}; nothing changed.",
    "forgotten": "Forgot {}.",
    "absorbed": "Forgot {} that `train` had absorbed; gone from the model after the next `train`.",
    "uncovered": "Took back the correction of {}. The imported label applies again, at the "
    "latest after the next `train`. Forget once more to drop that label too.",
    "unknown": "Did not know {}; nothing changed.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group(required=True)
    options.add_switch(action, "--spam", "these are spam")
    options.add_switch(action, "--ham", "these are wanted")
    options.add_switch(action, "--forget", "unlearn these")
    options.add_switch(action, "--queued", "learn what the mail server has left in the queue")
    parser.add_argument("paths", metavar="PATH", nargs="*", help="messages (default: stdin)")
    source = parser.add_mutually_exclusive_group()
    about = "these are users' reports: take the messages attached to them"
    options.add_switch(source, "--attached", about)
    about = "a message in the history, in place of PATH (repeatable)"
    options.add_value(source, "--id ID", about, type=int, action="append")
    options.add_user_option(parser)
    options.add_envelope_options(parser)
    options.add_state_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.id and arguments.paths:
        raise UsageError("give either --id or a PATH")
    if not arguments.queued:
        learn = _from_history if arguments.id else _from_paths
        return learn(options.config_from(arguments), arguments)
    if arguments.paths or arguments.id or arguments.attached or arguments.user:
        raise UsageError("--queued takes its messages and users from the queue")
    learned, failed = learn_queued(options.config_from(arguments))
    print(f"Learned {plural(learned, 'queued message')}.")
    return os.EX_DATAERR if failed else os.EX_OK


def _from_paths(config: Config, arguments: argparse.Namespace) -> int:
    require_paths(arguments.paths)
    envelope, user = options.envelope_from(arguments), arguments.user
    examine = functools.partial(Engine(config).examine, envelope=envelope)
    tally = Tally(takes_deleted=arguments.forget)

    def jobs() -> Jobs:
        """Not sorted, since a correction may well contradict Gmail, or a folder's name."""
        for path in arguments.paths or [STDIN]:
            box = Mailbox(path, "spam" if arguments.spam else "ham")
            for item in map(Item.loaded, find_messages(path)):
                is_report = arguments.attached and (arguments.forget or not item.why_gone)
                yield from ((box, one) for one in (attached_to(item) if is_report else [item]))

    def read(box: Mailbox, item: Item) -> Entry:
        entry = entry_in(examine, box, item)
        may_be_report = not (arguments.attached or arguments.forget)
        if may_be_report and (doubt := doubt_about_report(item.read(), entry.is_spam)):
            tally.doubts.append(f"{item.source}: {doubt}")
        return entry

    entries = tally.read_all(read, jobs())
    identities = (entry.identity for entry in entries)
    results = forget(config, identities, user) if arguments.forget else teach(config, entries, user)
    _print(results.items(), arguments.spam)
    tally.report()
    if not (results or tally.skipped or tally.unreadable):
        raise DataError("found no message in those paths")
    return os.EX_DATAERR if tally.unreadable else os.EX_OK


def _from_history(config: Config, arguments: argparse.Namespace) -> int:
    with open_history(config) as history:  # a mistyped ID stops it before any work
        scans = [history.get(scan) for scan in dict.fromkeys(arguments.id)]
    entries = [scan.entry(arguments.spam) for scan in scans]
    results: collections.Counter[str] = collections.Counter()
    for (record, _), entry in zip(scans, entries, strict=True):
        if arguments.forget:  # for the user named, or else for whoever corrected it last
            owner = arguments.user or next(reversed(record.corrections), None)
            results.update(forget(config, [record.identity], owner) or ["unknown"])
        else:
            results.update(teach(config, [entry], arguments.user))
    _print(results.items(), arguments.spam)
    return os.EX_OK


def _print(results: Iterable[tuple[str, int]], is_spam: bool) -> None:
    for result, count in results:
        print(_PHRASES[result].format(plural(count, "message"), "spam" if is_spam else "ham"))
