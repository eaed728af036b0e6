"""Learns from the site's own sent mail whom it writes to, and which Message-IDs it has sent.

Only digests are kept, at most MAX_DIGESTS of them; those used longest ago go first.
"""

import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np

from mailfilter.config.site import SiteSettings
from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.addresses import addresses_in
from mailfilter.ledger.messages import Ledger
from mailfilter.state import files
from mailfilter.state.acquaintance import (
    DIGEST_TYPE,
    AcquaintanceFile,
    address_digests,
    id_digests,
    load_acquaintance,
)
from mailfilter.state.folder import State

MAX_DIGESTS = 500_000
_KEPT_SHARE = 0.9  # leaves room, since each trim makes every host copy the table afresh
_MAX_RECIPIENTS = 100
_PUT = """INSERT INTO mailfilter_acquaintance VALUES (?, ?, ?, ?)
    ON CONFLICT (owner, digest) DO UPDATE SET seen = excluded.seen"""


def sent_digests(message: Message, site: SiteSettings, recipients: Iterable[str] = ()) -> set[int]:
    """What one sent message teaches. `recipients` are the envelope's, if it is known."""
    if _is_automatic(message):  # an absence notice answers spam too
        return set()
    author = message.origin.address
    listed = recipients or map(message.field, ("to", "cc", "bcc"))
    addresses = [address for field in listed for address in addresses_in(field)]
    digests = set(id_digests(message.field("message-id")))
    for address in addresses[:_MAX_RECIPIENTS]:
        # Our own addresses are the ones that spam forges most.
        if address != author and not site.owns(address.rpartition("@")[2]):
            digests.update(address_digests(address))
    return digests


def remember(ledger: Ledger, state: State, owner: str, digests: Iterable[int]) -> None:
    """Adds to the ledger, and brings this host's copy up to date."""
    database, now = ledger.database, time.time()
    with ledger.writing():
        revision = ledger.next_revision()
        database.query_many(_PUT, [(owner, digest, now, revision) for digest in digests])
        if (rows := _count(ledger)) > MAX_DIGESTS:
            database.query(
                """DELETE FROM mailfilter_acquaintance WHERE (owner, digest) IN (
                SELECT owner, digest FROM mailfilter_acquaintance ORDER BY seen LIMIT ?)""",
                rows - int(_KEPT_SHARE * MAX_DIGESTS),
            )
    refresh_copy(ledger, state)


def refresh_copy(ledger: Ledger, state: State, *, afresh: bool = False) -> None:
    """Adds the new rows to the file that scoring reads. If any have gone, it is made anew."""
    if not ledger.database.has_table("mailfilter_acquaintance"):  # format 1, not yet written to
        return
    with files.locked(state.folder / "acquaintance.lock"), ledger.database.reading():
        rows, revision = _count(ledger), ledger.revision()
        known = AcquaintanceFile() if afresh else load_acquaintance(state).stored
        new = _added_since(ledger, known.revision)
        if known.rows + len(new) != rows:
            known, new = AcquaintanceFile(), _added_since(ledger, 0)
        if not rows:
            Path(state.acquaintance_file).unlink(missing_ok=True)
        elif new:
            both = [np.frombuffer(known.digests, DIGEST_TYPE), np.array(new, DIGEST_TYPE)]
            digests = np.sort(np.concatenate(both), kind="stable").tobytes()
            content = msgspec.msgpack.encode(AcquaintanceFile(revision, rows, digests))
            files.write(Path(state.acquaintance_file), content)


def _is_automatic(message: Message) -> bool:
    return (
        message.field("auto-submitted").strip().lower() not in ("", "no")
        or message.field("precedence").strip().lower() in ("auto_reply", "junk")
        or message.field("content-type").lower().startswith("multipart/report")
    )


def _count(ledger: Ledger) -> int:
    return int(ledger.database.query("SELECT COUNT(*) FROM mailfilter_acquaintance")[0][0])


def _added_since(ledger: Ledger, revision: int) -> list[int]:
    sql = "SELECT digest FROM mailfilter_acquaintance WHERE added > ?"
    return [digest for (digest,) in ledger.database.query(sql, revision)]
