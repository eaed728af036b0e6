"""What `train` prints."""

from mailfilter.cli.output.phrases import expectation
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Ledger
from mailfilter.scoring.text.tuning import ENOUGH_HAM
from mailfilter.training.status import model_summary
from mailfilter.training.trainer import Outcome

_MAX_MISFILED_SHOWN = 200


def print_outcome(outcome: Outcome, ledger: Ledger) -> None:
    validation = outcome.text.validation if outcome.text else None
    rows = [(r.model, r.rows, r.false_positives, r.missed_spam) for r in outcome.classics]
    if validation and (total := validation.ham + validation.spam):
        rows.insert(0, ("text", total, validation.false_positives, validation.missed))
    if rows:
        print(f"\n{'model':<12}{'held out':>10}{'error':>9}{'false positives':>17}{'missed':>8}")
        for name, total, flagged, missed in rows:
            print(
                f"{name:<12}{total:>10,}{(flagged + missed) / total:>9.2%}{flagged:>17}{missed:>8}"
            )
        print()
    if outcome.misfiled:
        _print_misfiled(outcome, ledger)
    if outcome.text and validation:
        print(f"Text model: {model_summary(outcome.text)}.")
        print(*expectation(validation), sep="\n")
        if outcome.text.ham < min(outcome.text.spam, ENOUGH_HAM):
            print(f"Spam is best learned beside wanted mail: add at least {ENOUGH_HAM} with --ham.")


def conclude(outcome: Outcome, *, force: bool) -> None:
    """Says whether the new models were switched on. A refusal raises."""
    if outcome.is_rolled_back:
        print(
            "Kept the models that you rolled back to. `train` goes on with --force, or once you "
            "have relabelled or forgotten any mail that the newer ones added."
        )
    elif outcome.regression and not force:
        raise DataError(
            f"not switched on: the new model is clearly worse ({outcome.regression}). "
            "If labels are wrong, import that mail again with the right ones; else pass --force"
        )
    else:
        print("The new models are in use.")


def _print_misfiled(outcome: Outcome, ledger: Ledger) -> None:
    print(f"Looks misfiled ({len(outcome.misfiled):,}); settle each with `mailfilter learn`:")
    for row, extract in ledger.extracts(outcome.misfiled[:_MAX_MISFILED_SHOWN]):
        message = unpack(extract).message
        about = one_line(f"{address_in(message.field('from'))}: {message.subject}", 70)
        print(f"  filed as {'spam' if row.is_spam else 'ham '}  {row.source}  {about}")
    if len(outcome.misfiled) > _MAX_MISFILED_SHOWN:
        print(f"  and {len(outcome.misfiled) - _MAX_MISFILED_SHOWN:,} more")
    print()
