"""Shorthands for the common shapes of flag, and the flags that several subcommands share.

Imports are inside functions, since `filter --server` declares these flags and loads no settings.
"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mailfilter.config.model_names import MODEL_NAMES
from mailfilter.errors import UsageError

if TYPE_CHECKING:
    from mailfilter.config.settings import Config
    from mailfilter.envelope import Envelope

MAX_USER_LENGTH = 320
MAX_WORKERS = 256


def add_switch(group: argparse._ActionsContainer, flag: str, about: str) -> None:
    group.add_argument(flag, action="store_true", help=about)


def add_value(group: argparse._ActionsContainer, usage: str, about: str, **more: Any) -> None:
    """`usage` is as --help shows it: "--state DIR", or "--ham PATH..." for several values."""
    *flags, metavar = usage.removesuffix("...").split()
    if usage.endswith("..."):
        more |= {"action": "extend", "nargs": "+", "default": []}
    group.add_argument(*flags, metavar=metavar, help=about, **more)


def number_up_to(most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a number from 1 to {most:,}")
        return int(text)

    return number


def add_state_options(parser: argparse.ArgumentParser) -> None:
    about = "where learned state lives (default: $MAILFILTER_STATE, else your data folder)"
    add_value(parser, "--state DIR", about)
    usual = "$MAILFILTER_CONFIG, else mailfilter/config.toml in your config folder"
    add_value(parser, "--config FILE", f"TOML settings (default: {usual})")
    usual = "$MAILFILTER_LEDGER, else SQLite in the state folder"
    add_value(parser, "--ledger URL", f"a PostgreSQL database that hosts share (default: {usual})")


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add_state_options(parser)
    parser.add_argument("--model", choices=MODEL_NAMES, help="the classifier (default: auto)")
    add_switch(parser, "--report-header", "when tagging, add the strongest clues as X-Spam-Report")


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


def add_envelope_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the envelope (default: read from Received and Return-Path)")
    add_value(group, "--ip ADDRESS", "the client that sent it")
    add_value(group, "--helo NAME", "the name that the client gave")
    add_value(group, "--mail-from ADDRESS", "the sender; '' for a bounce")
    add_value(group, "--rcpt ADDRESS", "a recipient (repeatable)", action="append", default=[])
    add_value(group, "--auth-user NAME", "who logged in to send it")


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
    about = "one user of the site, such as an address"
    add_value(parser, "--user NAME", about, type=_user_name, required=required)


def _user_name(name: str) -> str:
    # An unset shell variable must not turn one user's correction into the whole site's.
    if not 0 < len(name.strip()) <= MAX_USER_LENGTH:
        raise argparse.ArgumentTypeError(f"a name has 1 to {MAX_USER_LENGTH} characters")
    return name


def add_workers_option(parser: argparse.ArgumentParser) -> None:
    from mailfilter.mailboxes.parallel import default_workers

    count = number_up_to(MAX_WORKERS)
    about = "processes that read mail (default: one a core, up to 8)"
    add_value(parser, "--workers N", about, type=count, default=default_workers())
