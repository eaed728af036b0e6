"""Learn from IMAP accounts, move their new spam to Junk, and learn from what you move in and out
of Junk. The accounts are [imap] and [[imap.accounts]] in the config file."""

import argparse

from mailfilter.cli.options import add_state_options, add_switch, add_value, config_from
from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.errors import UsageError
from mailfilter.imap.control import signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_switch(parser, "--once", "do one pass and exit")
    about = "log what would be done; change nothing on the server, and learn nothing"
    add_switch(parser, "--dry-run", about)
    add_switch(parser, "--login", "log in with OAuth2, store the tokens and exit")
    about = "only the account with this username, or USERNAME/HOST (default: all)"
    add_value(parser, "--account NAME", about)
    add_state_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.login:
        _log_in(arguments)
        return
    with signals() as received:  # before the slow import, so that an early signal is handled too
        from mailfilter.imap.watcher import Supervisor

        Supervisor(lambda: _chosen(arguments), received, arguments.once, arguments.dry_run).run()


def _log_in(arguments: argparse.Namespace) -> None:
    from mailfilter.imap.client.login import authorize

    if arguments.once or arguments.dry_run:
        raise UsageError("--login goes with neither --once nor --dry-run")
    config, accounts = _chosen(arguments)
    accounts = [account for account in accounts if account.client_id] or accounts[:1]
    if len(accounts) > 1:
        raise UsageError(f"say with --account which to log in to: {_names(accounts)}")
    authorize(config, accounts[0])


def _chosen(arguments: argparse.Namespace) -> tuple[Config, list[AccountSettings]]:
    config = config_from(arguments)
    accounts = config.imap.all_accounts()
    if arguments.account is None:
        return config, accounts
    name = arguments.account.lower()
    chosen = [a for a in accounts if name in (str(a.username).lower(), a.label.lower())]
    if not chosen:
        raise UsageError(f"no account is named {arguments.account}; there are: {_names(accounts)}")
    return config, chosen


def _names(accounts: list[AccountSettings]) -> str:
    return ", ".join(account.label for account in accounts if account.username) or "none"
