"""Delivers held mail, and learns it as wanted.

A copy is marked as released only after the relay has taken it. So a crash loses nothing, and at
worst, between those two steps, lets the next release deliver it again.
"""

import contextlib
from functools import partial

from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError, TryAgainError, warn
from mailfilter.ledger.intake import entry_of
from mailfilter.quarantine.relay import RefusedError, send
from mailfilter.quarantine.store import Held, Quarantine
from mailfilter.training.labels import teach


def release(quarantine: Quarantine, held_id: str) -> list[str]:
    """Returns who got it now: nobody, if it is a repeat. One refusal does not stop the others."""
    delivered, refusals = [], []
    with quarantine.taking_turns("release"):
        for held in quarantine.copies(held_id):
            try:
                if held.state != "released":
                    _deliver(quarantine, held)
                    delivered.append(held.recipient)
            except RefusedError as error:
                refusals.append(str(error))
    with contextlib.suppress(TryAgainError):  # on a full disk, it goes when it expires
        quarantine.free(held_id)
    if refusals:
        others = f"; released to {', '.join(delivered)}" if delivered else ""
        raise RefusedError(f"{'; '.join(refusals)}; that copy is still held{others}")
    return delivered


def _deliver(quarantine: Quarantine, held: Held) -> None:
    config, content = quarantine.config, quarantine.content(held)
    with quarantine.ledger.writing():  # on a full disk, fail now, and not after each delivery
        quarantine.ledger.next_revision()
    engine, envelope = Engine(config, offline=True), Envelope(mail_from=held.mail_from)
    examine = partial(engine.examine, envelope=envelope)
    try:
        teach(config, [entry_of(f"quarantine:{held.id}", content, False, examine)], held.owner)
    except DataError as error:
        warn(f"releasing it without learning it: {error}")
    send(quarantine, held.mail_from, held.recipient, content, held.owner)
    quarantine.mark([held], "released")
