"""Add mail to the ledger and retrain every model from all that it holds. With no mail known,
retrain the classic classifiers from Spambase."""

import argparse
from pathlib import Path

from mailfilter.cli import options
from mailfilter.cli.given_mail import add_mail_options, given_mail, import_mail
from mailfilter.cli.output import stage
from mailfilter.errors import DataError, UsageError, one_line
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.ledger.opening import open_ledger
from mailfilter.state.folder import State, owner_of
from mailfilter.state.upgrade import wait_for_rebuild
from mailfilter.training import trainer
from mailfilter.training.classics.table import bundled_table, read_table
from mailfilter.training.status import HELD, judgement, model_summary, next_step
from mailfilter.training.store import Store

_LOWEST_BUDGET, _HIGHEST_BUDGET = 0.001, 10  # percent
_MAX_SHOWN = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_mail_options(parser)
    about = "whole Maildirs, mail programs' trees or archives, sorted by their folders' names"
    options.add_value(parser, "--maildir DIR...", about)
    about = "your own sent mail: it teaches whom you write to, and is neither ham nor spam"
    options.add_value(parser, "--sent PATH...", about)
    about = "the share of wanted mail that may be flagged (default: 0.1%%)"
    options.add_value(parser, "--budget PERCENT", about, type=_percentage)
    options.add_switch(parser, "--force", "overrule a rollback or a refusal")
    options.add_switch(parser, "--classics", "also print the classic classifiers' errors")
    mode = parser.add_mutually_exclusive_group()
    options.add_switch(mode, "--reset", "first discard all learned mail")
    options.add_switch(mode, "--rollback", "return to the previous models")
    about = "retrain only the classic classifiers, on Spambase or a CSV like it"
    options.add_value(mode, "--spambase CSV", about, nargs="?", const="")
    options.add_user_option(parser)
    options.add_workers_option(parser)
    options.add_state_options(parser)


def run(arguments: argparse.Namespace) -> None:
    names_mail = arguments.ham or arguments.spam or arguments.maildir or arguments.sent
    if (names_mail or arguments.user) and (arguments.rollback or arguments.spambase is not None):
        raise UsageError("--rollback and --spambase take no mail and no --user")
    config = options.config_from(arguments)
    owner = owner_of(arguments.user, config.aliases)
    given = given_mail(arguments, arguments.maildir, config.site.domains)
    table = read_table(Path(arguments.spambase)) if arguments.spambase else None

    with open_ledger(config) as ledger:
        store = Store(State(config.state_folder), ledger)
        kinds = {box.kind for box in given.sorter.mailboxes}
        is_only_sent = kinds == {"sent"} and not arguments.reset
        if owner or is_only_sent:  # the site's models are left as they are
            import_mail(store, config, owner, given, arguments.workers, reset=arguments.reset)
            if not is_only_sent:
                store.refresh([owner])
                refresh_copies(ledger, store.state)
                ham, spam = ledger.counts(owner)
                print(f"Personal model updated: {ham:,} wanted and {spam:,} spam.")
            return
        wait_for_rebuild(store.state)
        with store.training():
            if arguments.rollback:
                held = "Returned to the previous models. They stay in use until `train --force`."
                print(held if trainer.roll_back(store) else "The rollback is undone.")
                return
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
        _print_outcome(outcome, ledger)


def _print_outcome(outcome: trainer.Outcome, ledger: Ledger) -> None:
    """A refusal raises."""
    if outcome.result == "refused":
        raise DataError(f"not switched on: {outcome.cause}; otherwise pass --force")
    if outcome.result != "trained":
        is_held = outcome.result == "rolled back"
        print(HELD if is_held else "Nothing new to learn, so the models stay as they are.")
        return
    if outcome.classics:
        print(f"\n{'model':<12}{'held out':>10}{'error':>9}{'false positives':>17}{'missed':>8}")
        for one in outcome.classics:
            counts = f"{one.false_positives:>17}{one.missed_spam:>8}"
            print(f"{one.model:<12}{one.rows:>10,}{one.errors / one.rows:>9.2%}{counts}")
        print()
    if outcome.set_aside:
        _print_set_aside(outcome.set_aside, ledger)
    if text := outcome.text:
        print(f"Text model: {model_summary(text)}.", *judgement(text), sep="\n")
        print(f"The new models are in use.\nNext: {next_step(text)}")
    else:
        print(f"The classic classifiers were trained on {one_line(outcome.table)}, and are in use.")


def _print_set_aside(rows: list[Row], ledger: Ledger) -> None:
    print(f"Set aside as misfiled, and not learned ({len(rows):,}):")
    for row, extract in ledger.extracts(rows[:_MAX_SHOWN]):
        message = unpack(extract).message
        about = one_line(f"{message.origin.address}: {message.subject}", 70)
        print(f"  filed as {'spam  ' if row.is_spam else 'wanted'}  {row.source}  {about}")
    if len(rows) > _MAX_SHOWN:
        print(f"  and {len(rows) - _MAX_SHOWN:,} more")
    print()


def _percentage(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = 0
    if not _LOWEST_BUDGET <= percent <= _HIGHEST_BUDGET:
        limits = f"from {_LOWEST_BUDGET} to {_HIGHEST_BUDGET}"
        raise argparse.ArgumentTypeError(f"give a percentage {limits}, such as 0.1%")
    return percent
