"""Mark messages as spam or as wanted, or take that back. It takes effect at once, in running
servers too."""

import argparse
import collections
import functools
import os
from collections.abc import Iterable
from typing import Literal

from mailfilter.cli.learn_queued import learn_queued
from mailfilter.cli.options import (
    add_envelope_options,
    add_state_options,
    add_user_option,
    config_from,
    envelope_from,
)
from mailfilter.cli.output.phrases import plural
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, UsageError
from mailfilter.history.store import open_history
from mailfilter.ledger.intake import Corrections, Mailbox
from mailfilter.mailboxes.paths import STDIN, require_paths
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
    action.add_argument("--spam", action="store_true", help="these are spam")
    action.add_argument("--ham", action="store_true", help="these are wanted")
    action.add_argument("--forget", action="store_true", help="unlearn these")
    action.add_argument(
        "--queued", action="store_true", help="learn what the mail server has left in the queue"
    )
    parser.add_argument("paths", metavar="PATH", nargs="*", help="messages (default: stdin)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--attached",
        action="store_true",
        help="these are users' reports: take the messages attached to them",
    )
    source.add_argument(
        "--id",
        metavar="ID",
        type=_scan_id,
        action="append",
        help="a message in the history, in place of PATH (repeatable)",
    )
    add_user_option(parser)
    add_envelope_options(parser)
    add_state_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.id and arguments.paths:
        raise UsageError("give either --id or a PATH")
    if arguments.queued and any(
        (arguments.paths, arguments.id, arguments.attached, arguments.user)
    ):
        raise UsageError("--queued takes its messages and users from the queue")
    learn = _from_queue if arguments.queued else _from_history if arguments.id else _from_paths
    return learn(config_from(arguments), arguments)


def _from_paths(config: Config, arguments: argparse.Namespace) -> int:
    require_paths(arguments.paths)
    mailboxes = [Mailbox(path, arguments.spam) for path in arguments.paths or [STDIN]]
    examine = functools.partial(Engine(config).examine, envelope=envelope_from(arguments))
    intake = Corrections(mailboxes, examine, attached=arguments.attached, forgets=arguments.forget)
    identities, user = (entry.identity for entry in intake), arguments.user
    results = forget(config, identities, user) if arguments.forget else teach(config, intake, user)
    _print(results.items(), _side(arguments))
    intake.report()
    if not (results or intake.skipped or intake.unreadable):
        raise DataError("found no message in those paths")
    return os.EX_DATAERR if intake.unreadable else os.EX_OK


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
    _print(results.items(), _side(arguments))
    return os.EX_OK


def _from_queue(config: Config, _: argparse.Namespace) -> int:
    learned, failed = learn_queued(config)
    print(f"Learned {plural(learned, 'queued message')}.")
    return os.EX_DATAERR if failed else os.EX_OK


def _side(arguments: argparse.Namespace) -> Literal["spam", "ham"]:
    return "spam" if arguments.spam else "ham"


def _print(results: Iterable[tuple[str, int]], side: str) -> None:
    for result, count in results:
        print(_PHRASES[result].format(plural(count, "message"), side))


def _scan_id(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise argparse.ArgumentTypeError("give the number that `mailfilter history` shows")
    return int(text)
