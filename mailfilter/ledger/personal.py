"""Finds all that the ledger holds of one user's mail, for export and erasing."""

import contextlib
from collections.abc import Mapping

from mailfilter.errors import DataError
from mailfilter.featurize.sender.addresses import addresses_in
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.state.folder import SITE, owner_of

_RECIPIENT_FIELDS = ("delivered-to", "x-original-to", "envelope-to", "to", "cc")


def site_rows_about(ledger: Ledger, user: str, aliases: Mapping[str, str]) -> list[Row]:
    """The site's labels, automatic ones included, on mail to or from `user`. It reads them all."""
    found = []
    for row, packed in ledger.extracts(ledger.rows(SITE)):
        with contextlib.suppress(DataError):  # a damaged extract names nobody
            if user in {owner_of(name, aliases) for name in _people(unpack(packed), row.is_spam)}:
                found.append(row)
    return found


def _people(extract: Extract, is_spam: bool) -> list[str | None]:
    message, envelope = extract.message, extract.envelope
    named = (value for name, value in message.fields if name in _RECIPIENT_FIELDS)
    people = [*envelope.recipients, *(one for value in named for one in addresses_in(value))]
    author = None if is_spam else message.origin.address  # spam only claims to be from them
    return [*people, envelope.auth_user, author]
