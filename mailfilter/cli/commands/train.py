"""Add mail to the ledger and retrain every model from all that it holds. With no mail known,
retrain the classic classifiers from Spambase."""

import argparse
import os
from pathlib import Path

from mailfilter.cli.given_mail import add_label_options, given_mail
from mailfilter.cli.importing import import_mail
from mailfilter.cli.options import (
    add_mail_options,
    add_state_options,
    add_user_option,
    add_workers_option,
    config_from,
)
from mailfilter.cli.output.progress import stage
from mailfilter.cli.output.train import print_outcome
from mailfilter.errors import UsageError
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.opening import open_ledger
from mailfilter.state.folder import State, owner_of
from mailfilter.state.upgrade import wait_for_rebuild
from mailfilter.training import trainer
from mailfilter.training.classics.table import bundled_table, read_table
from mailfilter.training.store import Store

_LOWEST_BUDGET, _HIGHEST_BUDGET = 0.001, 10  # percent


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_mail_options(parser)
    parser.add_argument(
        "--maildir",
        metavar="DIR",
        action="extend",
        nargs="+",
        default=[],
        help="whole Maildirs, mail programs' trees or archives, sorted by their folders' names",
    )
    parser.add_argument(
        "--sent",
        metavar="PATH",
        action="extend",
        nargs="+",
        default=[],
        help="your own sent mail: it teaches whom you write to, and is neither ham nor spam",
    )
    add_label_options(parser)
    parser.add_argument(
        "--budget",
        metavar="PERCENT",
        type=_percentage,
        help="the share of wanted mail that may be flagged (default: 0.1%%)",
    )
    parser.add_argument("--force", action="store_true", help="overrule a rollback or a refusal")
    parser.add_argument(
        "--classics", action="store_true", help="also print the classic classifiers' errors"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--reset", action="store_true", help="first discard all learned mail")
    mode.add_argument("--rollback", action="store_true", help="return to the previous models")
    mode.add_argument(
        "--spambase",
        metavar="CSV",
        nargs="?",
        const="",
        help="retrain only the classic classifiers, on Spambase or a CSV like it",
    )
    add_user_option(parser)
    add_workers_option(parser)
    add_state_options(parser)


def run(arguments: argparse.Namespace) -> int:
    names_mail = arguments.ham or arguments.spam or arguments.maildir or arguments.sent
    if (names_mail or arguments.user) and (arguments.rollback or arguments.spambase is not None):
        raise UsageError("--rollback and --spambase take no mail and no --user")
    config = config_from(arguments)
    owner = owner_of(arguments.user, config.aliases)
    given = given_mail(arguments, config, arguments.sent, arguments.maildir)
    table = read_table(Path(arguments.spambase)) if arguments.spambase else None

    with open_ledger(config) as ledger:
        store = Store(State(config.state_folder), ledger)
        is_only_sent = given.sent and not (given.mailboxes or arguments.reset)
        if owner or is_only_sent:  # the site's models are left as they are
            import_mail(store, config, owner, given, arguments.workers, reset=arguments.reset)
            if not is_only_sent:
                store.refresh([owner])
                refresh_copies(ledger, store.state)
                ham, spam = ledger.counts(owner)
                print(f"Personal model updated: {ham:,} wanted and {spam:,} spam.")
            return os.EX_OK
        wait_for_rebuild(store.state)
        with store.training():
            if arguments.rollback:
                held = "Returned to the previous models. They stay in use until `train --force`."
                print(held if trainer.roll_back(store) else "The rollback is undone.")
                return os.EX_OK
            if arguments.spambase is None:
                import_mail(store, config, owner, given, arguments.workers, reset=arguments.reset)
                budget = (arguments.budget or config.learning.false_positive_percent) / 100
                outcome = trainer.train_on_ledger(
                    store,
                    budget,
                    arguments.workers,
                    stage,
                    force=arguments.force,
                    is_reset=arguments.reset,
                    compare=arguments.classics,
                )
                refresh_copies(ledger, store.state)  # also where no new models are switched on
            else:
                source = arguments.spambase or "Spambase"
                outcome = trainer.train_on_table(store, table or bundled_table(), source, stage)
        print_outcome(outcome, ledger)
    return os.EX_OK


def _percentage(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = 0
    if not _LOWEST_BUDGET <= percent <= _HIGHEST_BUDGET:
        limits = f"from {_LOWEST_BUDGET} to {_HIGHEST_BUDGET}"
        raise argparse.ArgumentTypeError(f"give a percentage {limits}, such as 0.1%")
    return percent
