"""Puts scans into a history, as a server would."""

import msgspec

from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.history.query import Query
from mailfilter.history.records import kept_of
from mailfilter.history.store import open_history
from mailfilter.training.labels import forget, teach


def scanned(config, raw, *recipients, at=None, queue_id=None, **changes):
    """Returns the scan's id. `changes` replace fields of its Record, such as `verdict`."""
    envelope = Envelope(recipients=recipients)
    scan = Engine(config).scan(raw, envelope)
    kept = kept_of(scan, config, "milter", queue_id, envelope=envelope, at=at)
    with open_history(config, create=True) as history:
        return history.add([kept._replace(record=msgspec.structs.replace(kept.record, **changes))])[
            0
        ]


def correct(config, number, side, user=None):
    with open_history(config) as history:
        entry = history.get(number).entry(side == "spam")
    return teach(config, [entry], user)


def undo(config, number):
    with open_history(config) as history:
        record = history.get(number).record
    return forget(config, [record.identity], list(record.corrections)[-1])


def found(config, **query):
    with open_history(config) as history:
        return [record.id for record in history.records(Query(**query))]
