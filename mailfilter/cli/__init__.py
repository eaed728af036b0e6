"""The `mailfilter` command.

Each subcommand is a module with `add_arguments(parser)` and `run(arguments)`, which may give an
exit code. Only the chosen one is imported, which keeps the start-up of `filter` short.
"""

import argparse
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from mailfilter.config.version import VERSION
from mailfilter.errors import MailfilterError, UsageError, describe, warn

COMMANDS = {
    "init": "write a config file for a Maildir, an IMAP account or a Postfix site",
    "doctor": "check the set-up, and say what to do about each fault",
    "filter": "tag one message, from stdin to stdout",
    "proxy": "tag mail on its way to an SMTP or LMTP server, or to a Maildir",
    "spamd": "answer spamc and Exim, as SpamAssassin's spamd does",
    "milter": "tag mail inside Postfix or Sendmail",
    "imap": "learn from an IMAP account and move its new spam to Junk",
    "web": "serve the console: statistics, history and corrections, in a browser",
    "train": "learn from mailboxes and rebuild the models",
    "learn": "correct the filter on single messages, at once",
    "allow": "let a sender through, for one user or for the site",
    "block": "treat a sender's mail as spam, for one user or for the site",
    "quarantine": "list, release or delete held mail, and send users their digests",
    "score": "print the verdict on messages",
    "explain": "show why a message got its verdict",
    "history": "search the scans that the servers and `imap` made",
    "stats": "count scans by day, with their findings and the corrections",
    "evaluate": "measure the models, on Spambase or on your mail",
    "features": "print what the filter reads in a message",
    "ledger": "copy the learned mail, export or erase a user's, or follow other hosts",
    "outgoing": "list who is held or near the limit on sending, or release them",
    "signing-key": "make a DKIM key, and print its DNS record and settings",
    "completion": "print a shell completion script",
    "status": "show the model in use, what it has learned and what to do next",
}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def build_parser(
    commands: Collection[str] = COMMANDS, listed: Collection[str] = COMMANDS
) -> argparse.ArgumentParser:
    """Only `commands` are imported for their flags."""
    parser = _Parser(prog="mailfilter", description="A spam filter that learns from your mail.")
    parser.add_argument("--version", action="version", version=f"mailfilter {VERSION}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in listed:
        # An abbreviation that works today would break when a later release adds a flag.
        subparser = subparsers.add_parser(name, help=COMMANDS[name], allow_abbrev=False)
        if name in commands:
            module = _module(name)
            module.add_arguments(subparser)
            subparser.description = module.__doc__
            subparser.set_defaults(run=module.run)
    return parser


def _module(command: str) -> Any:
    return importlib.import_module(f"{__name__}.commands.{command.replace('-', '_')}")


def main(argv: Sequence[str] | None = None) -> int:
    # Starting BLAS's thread pool doubles the cost of importing numpy, and our arrays are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and mail make few cycles, so the default pace of collection only costs time.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for stream in (0, 1):  # a pause in a non-blocking pipe would pass for the end of the mail
        with contextlib.suppress(OSError):
            os.set_blocking(stream, True)
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        status = _dispatch(words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's flush at exit would fail again
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("MAILFILTER_DEBUG"):
            raise
        warn(describe(error))
        return _exit_code(error, words)
    gc.freeze()  # spares the interpreter a full collection on its way out
    return status


def _dispatch(words: list[str]) -> int:
    named = [word for word in words if word in COMMANDS][:1]
    try:
        listed = named if named and named == words[:1] else COMMANDS  # all of them take 8 ms
        arguments = build_parser(named, listed).parse_args(words)
    except UsageError as error:
        if named != ["filter"] or sys.stdin.isatty():
            raise
        return int(_module("filter").pass_unscanned(error, words))
    gc.freeze()  # what was imported stays, so no collection need look at it
    return int(arguments.run(arguments) or os.EX_OK)


def _exit_code(error: Exception, words: list[str]) -> int:
    if words[:1] == ["filter"] and not isinstance(error, UsageError):
        return os.EX_TEMPFAIL  # nothing has come out, so the caller must keep the message
    if isinstance(error, MailfilterError):
        return error.exit_code
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return os.EX_NOINPUT
    return os.EX_TEMPFAIL if isinstance(error, OSError) else os.EX_SOFTWARE
