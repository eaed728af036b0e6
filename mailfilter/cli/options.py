"""Flags that several subcommands share.

Imports are inside functions, since `filter --server` declares these flags and loads no settings.
"""

import argparse
from typing import TYPE_CHECKING, Any

from mailfilter.config.model_names import MODEL_NAMES
from mailfilter.errors import UsageError

if TYPE_CHECKING:
    from mailfilter.config.settings import Config
    from mailfilter.envelope import Envelope

MAX_USER_LENGTH = 320
MAX_WORKERS = 256


def add_state_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--state",
        metavar="DIR",
        help="where learned state lives (default: $MAILFILTER_STATE, else your data folder)",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="TOML settings (default: $MAILFILTER_CONFIG, else mailfilter/config.toml in your "
        "config folder)",
    )
    parser.add_argument(
        "--ledger",
        metavar="URL",
        help="a PostgreSQL database that hosts share (default: $MAILFILTER_LEDGER, else SQLite "
        "in the state folder)",
    )


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add_state_options(parser)
    parser.add_argument("--model", choices=MODEL_NAMES, help="the classifier (default: auto)")
    parser.add_argument(
        "--report-header",
        action="store_true",
        help="when tagging, add the strongest clues as X-Spam-Report",
    )


def config_from(arguments: argparse.Namespace) -> "Config":
    import msgspec

    from mailfilter.config.settings import load_config

    model = getattr(arguments, "model", None)
    config = load_config(
        arguments.config, state=arguments.state, model=model, ledger=arguments.ledger
    )
    if config.rules or config.points or config.dns.lists:
        from mailfilter.checks.points import refuse_wrong_names

        refuse_wrong_names(config)
    if getattr(arguments, "report_header", False):
        config = msgspec.structs.replace(config, report_header=True)
    return config


def add_mail_options(parser: argparse.ArgumentParser) -> None:
    for flag, kind in (("--ham", "wanted mail"), ("--spam", "spam")):
        parser.add_argument(
            flag,
            metavar="PATH",
            action="extend",
            nargs="+",
            default=[],
            help=f"{kind}: a message, an mbox, a folder, a Maildir or an archive (repeatable)",
        )


def add_envelope_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the envelope (default: read from Received and Return-Path)")
    group.add_argument("--ip", metavar="ADDRESS", help="the client that sent it")
    group.add_argument("--helo", metavar="NAME", help="the name that the client gave")
    group.add_argument("--mail-from", metavar="ADDRESS", help="the sender; '' for a bounce")
    group.add_argument(
        "--rcpt", metavar="ADDRESS", action="append", default=[], help="a recipient (repeatable)"
    )
    group.add_argument("--auth-user", metavar="NAME", help="who logged in to send it")


def envelope_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    # Postfix's pipe gives an empty argument for whatever it does not know.
    known = {name: getattr(arguments, name) or None for name in ("ip", "helo", "auth_user")}
    return known | {"mail_from": arguments.mail_from, "recipients": arguments.rcpt}


def envelope_from(arguments: argparse.Namespace) -> "Envelope":
    from mailfilter.envelope import Envelope

    try:
        return Envelope(**envelope_fields(arguments))
    except ValueError as error:
        raise UsageError(f"argument --ip: {error}") from error


def add_user_option(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--user",
        metavar="NAME",
        type=_user_name,
        required=required,
        help="one user of the site, such as an address",
    )


def _user_name(name: str) -> str:
    # An unset shell variable must not turn one user's correction into the whole site's.
    if not 0 < len(name.strip()) <= MAX_USER_LENGTH:
        raise argparse.ArgumentTypeError(f"a name has 1 to {MAX_USER_LENGTH} characters")
    return name


def add_workers_option(parser: argparse.ArgumentParser) -> None:
    from mailfilter.mailboxes.parallel import default_workers

    parser.add_argument(
        "--workers",
        metavar="N",
        type=_worker_count,
        default=default_workers(),
        help="processes that read mail (default: one a core, up to 8)",
    )


def _worker_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_WORKERS):
        raise argparse.ArgumentTypeError(f"give a number from 1 to {MAX_WORKERS}")
    return int(text)
