"""What `train` prints."""

from mailfilter.errors import DataError, one_line
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.training.status import HELD, judgement, model_summary, next_step
from mailfilter.training.trainer import Outcome

_MAX_SHOWN = 200


def print_outcome(outcome: Outcome, ledger: Ledger) -> None:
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
