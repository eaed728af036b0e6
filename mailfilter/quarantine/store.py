"""Held mail, in the ledger's database: each message once, and a row for each of its recipients.

A message's id begins with its time of arrival, so ids sort by age. A released copy keeps its row
until it expires, so that releasing it again is known to be a repeat. The link to a user's page
holds a random token, of which only a digest is stored.
"""

import contextlib
import hashlib
import itertools
import re
import secrets
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_borrowed
from mailfilter.config.settings import Config
from mailfilter.errors import MissingInputError, TryAgainError, one_line
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.history.query import fold
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.opening import database_at, ledger_location, open_ledger
from mailfilter.ledger.tables import Tables
from mailfilter.state import files
from mailfilter.state.folder import owner_of

LINK_PATH = "/my"
_ID = re.compile("[0-9]{20}")
_ROW_BYTES = 1_000  # what a recipient's row counts towards the cap
_BATCH = 200  # messages that expire in one transaction
_MAX_WORDS = 20
_MAX_SEARCHED = 640  # characters: PostgreSQL's index takes 2,704 bytes a row
_FORMAT_1 = (
    """CREATE TABLE mailfilter_held (id TEXT NOT NULL, recipient TEXT NOT NULL, owner TEXT NOT NULL,
        state TEXT NOT NULL, score DOUBLE PRECISION NOT NULL, may_be_forged INTEGER NOT NULL,
        mail_from TEXT NOT NULL, sender TEXT NOT NULL, sender_name TEXT NOT NULL,
        subject TEXT NOT NULL, opening TEXT NOT NULL, searched TEXT NOT NULL,
        PRIMARY KEY (id, recipient))""",
    "CREATE INDEX mailfilter_held_by_owner ON mailfilter_held (owner, id)",
    "CREATE INDEX mailfilter_held_searched ON mailfilter_held (id, state, searched)",
    """CREATE TABLE mailfilter_held_mail (id TEXT PRIMARY KEY, size BIGINT NOT NULL,
        content BYTEA NOT NULL)""",
    "CREATE TABLE mailfilter_held_total (one INTEGER PRIMARY KEY, size BIGINT NOT NULL)",
    """CREATE TABLE mailfilter_links (digest BYTEA PRIMARY KEY, owner TEXT NOT NULL,
        expires DOUBLE PRECISION NOT NULL)""",
    "CREATE TABLE mailfilter_digests (owner TEXT PRIMARY KEY, latest DOUBLE PRECISION NOT NULL)",
)
_AWAITED_BY_NOBODY = """NOT EXISTS (SELECT 1 FROM mailfilter_held AS held
    WHERE held.id = mailfilter_held_mail.id AND state <> 'released')"""
_THEIR_MAIL = "id IN (SELECT id FROM mailfilter_held WHERE owner = ?)"
_RECOUNT = """UPDATE mailfilter_held_total
    SET size = (SELECT COALESCE(SUM(size), 0) FROM mailfilter_held_mail)"""
QUARANTINE_TABLES = Tables(
    "quarantine",
    [_FORMAT_1],
    dict.fromkeys(("mailfilter_held", "mailfilter_links", "mailfilter_digests"), "owner = ?")
    | dict.fromkeys(("mailfilter_held_mail", "mailfilter_held_total")),
    after_erase=(f"DELETE FROM mailfilter_held_mail WHERE {_AWAITED_BY_NOBODY}", _RECOUNT),
    also_exported={"mailfilter_held_mail": _THEIR_MAIL},
)


class Held(NamedTuple):
    """One recipient's copy. Its texts are short and printable, but a sender wrote them."""

    id: str
    recipient: str
    owner: str
    state: Literal["new", "announced", "released"]  # a digest announces it
    score: float
    may_be_forged: int  # 1 or 0
    mail_from: str
    sender: str
    sender_name: str
    subject: str
    opening: str

    @property
    def time(self) -> float:
        return int(self.id[:13]) / 1000


def is_local(config: Config, address: str) -> bool:
    """Whether it is one of the site's people, as far as the settings tell."""
    site, owner = config.site, owner_of(address, config.aliases)
    is_owned = not site.domains or site.owns(domain_of(address)) or site.owns(domain_of(owner))
    return bool(owner) and address.isprintable() and is_owned


@dataclass(frozen=True)
class Quarantine:
    """Given an `owner`, it finds and changes only that user's mail and links."""

    config: Config
    ledger: Ledger
    owner: str | None = None

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self.ledger.database.query(sql, *values)

    def hold(self, content: bytes, case: Case, recipients: Sequence[str]) -> str:
        """Returns the id once the message is on disk. If it raises, nothing is held."""
        message, mail_from = case.message, case.envelope.mail_from or ""
        opening = " ".join(message.body[:1000].split())
        texts = [message.origin.as_written, message.origin.name, message.subject, opening]
        texts = [one_line(text, 320) for text in texts]
        searched = " ".join([one_line(message.field("message-id")), *texts[:3], mail_from])
        about = case.score, int(is_borrowed(case.findings)), mail_from, *texts
        held_id, rows = _id_at(time.time(), secrets.randbelow(10**7)), []
        for recipient in dict.fromkeys(recipients):
            owner = owner_of(recipient, self.config.aliases)
            words = fold(f"{recipient} {owner} {searched}")[:_MAX_SEARCHED]
            rows.append((held_id, recipient, owner, "new", *about, words))
        size = len(content) + _ROW_BYTES * len(rows)
        with self.ledger.writing():
            if self._count(size) > self.config.quarantine.max_megabytes * (1 << 20):
                raise TryAgainError("the quarantine has reached `max_megabytes`")
            self.query("INSERT INTO mailfilter_held_mail VALUES (?, ?, ?)", held_id, size, content)
            sql = f"INSERT INTO mailfilter_held VALUES ({', '.join('?' * 12)})"
            self.ledger.database.query_many(sql, rows)
        return held_id

    def search(self, text: str = "", before: str = "", limit: int = 50) -> list[list[Held]]:
        """Messages that hold every word, newest first, each as its copies that are still held."""
        words = [f"%{word}%" for word in fold(text).split()[:_MAX_WORDS]]
        matching = "state <> 'released' AND id < ?" + " AND searched LIKE ?" * len(words)
        where, values = self._where(matching, before if _ID.fullmatch(before) else "9" * 20, *words)
        sql = f"SELECT DISTINCT id FROM mailfilter_held {where} ORDER BY id DESC LIMIT ?"
        ids = [held_id for (held_id,) in self.query(sql, *values, limit)]
        copies = self.select(f"state <> 'released' AND id IN (NULL{', ?' * len(ids)})", *ids)
        return [list(group) for _, group in itertools.groupby(copies, lambda held: held.id)]

    def copies(self, held_id: str) -> list[Held]:
        """Released ones too. Raises MissingInputError if there is none."""
        if _ID.fullmatch(held_id) and (found := self.select("id = ?", held_id)):
            return found
        raise MissingInputError("no such message is held; it may have expired or been deleted")

    def select(self, condition: str, *values: object) -> list[Held]:
        where, bound = self._where(condition, *values)
        sql = f"SELECT {', '.join(Held._fields)} FROM mailfilter_held {where}"
        return list(map(Held._make, self.query(f"{sql} ORDER BY id DESC, recipient", *bound)))

    def content(self, held: Held) -> bytes:
        sql = "SELECT content FROM mailfilter_held_mail WHERE id = ?"
        for (content,) in self.query(sql, held.id):
            return bytes(content)
        raise MissingInputError("that message is no longer held")

    def mark(self, copies: Sequence[Held], state: Literal["announced", "released"]) -> None:
        sql = """UPDATE mailfilter_held SET state = ?
            WHERE id = ? AND recipient = ? AND state <> 'released'"""
        with self.ledger.writing():
            self.ledger.database.query_many(sql, [(state, h.id, h.recipient) for h in copies])

    def delete(self, held_id: str) -> None:
        self.copies(held_id)  # raises if there is none
        where, values = self._where("id = ?", held_id)
        with self.ledger.writing():
            self.query(f"DELETE FROM mailfilter_held {where}", *values)
        self.free(held_id)

    def free(self, held_id: str) -> None:
        """Drops the message itself, if it is held for nobody."""
        with self.ledger.writing():
            self._drop(f"id = ? AND {_AWAITED_BY_NOBODY}", held_id)

    def expire(self) -> bool:
        """Removes some of what is older than `days`. Returns whether there was any."""
        cutoff = _id_at(time.time() - self.config.quarantine.days * 86_400)
        sql = "SELECT MIN(id) FROM mailfilter_held UNION SELECT MIN(id) FROM mailfilter_held_mail"
        if not any(first and first < cutoff for (first,) in self.query(sql)):
            return False
        old = f"SELECT id FROM mailfilter_held_mail WHERE id < ? ORDER BY id LIMIT {_BATCH}"
        with self.ledger.writing():
            self.query("DELETE FROM mailfilter_held WHERE id < ?", cutoff)
            self._drop(f"id IN ({old})", cutoff)
        return True

    def has_unannounced(self, days: float) -> bool:
        sql = "SELECT 1 FROM mailfilter_held WHERE state = 'new' AND id < ? LIMIT 1"
        return bool(self.query(sql, _id_at(time.time() - days * 86_400)))

    def size(self) -> int:
        return sum(size for (size,) in self.query("SELECT size FROM mailfilter_held_total"))

    def new_link(self, owner: str) -> str:
        web, token, now = self.config.web, secrets.token_hex(16), time.time()
        row = _digest(token), owner, now + self.config.quarantine.link_days * 86_400
        with self.ledger.writing():
            self.query("DELETE FROM mailfilter_links WHERE expires < ?", now)
            self.query("INSERT INTO mailfilter_links VALUES (?, ?, ?)", *row)
        return f"{(web.url or f'http://{web.listen}').rstrip('/')}{LINK_PATH}/{token}"

    def owner_of_link(self, token: str) -> str | None:
        sql = "SELECT owner FROM mailfilter_links WHERE digest = ? AND expires > ?"
        return next((owner for (owner,) in self.query(sql, _digest(token), time.time())), None)

    def revoke_links(self) -> int:
        where, values = self._where("TRUE")
        with self.ledger.writing():
            return len(self.query(f"DELETE FROM mailfilter_links {where} RETURNING 1", *values))

    @contextlib.contextmanager
    def taking_turns(self, job: str) -> Iterator[None]:
        """A lock across all hosts. It ends with its process, and does not hold up other writers."""
        location = ledger_location(self.config)
        if not self.config.has_shared_ledger:
            with files.locked(Path(f"{location}.{job}.lock")):
                yield
            return
        with contextlib.closing(database_at(location)) as database, database.reading():
            database.query("SELECT 1 FROM pg_advisory_xact_lock(?)", zlib.crc32(job.encode()))
            yield

    def _where(self, condition: str, *values: object) -> tuple[str, tuple[Any, ...]]:
        """Confines a statement to the owner's rows."""
        if self.owner is None:
            return f"WHERE {condition}", values
        return f"WHERE owner = ? AND ({condition})", (self.owner, *values)

    def _drop(self, condition: str, value: str) -> None:
        sql = f"DELETE FROM mailfilter_held_mail WHERE {condition} RETURNING size"
        self._count(-sum(size for (size,) in self.query(sql, value)))

    def _count(self, change: int) -> int:
        """A running total, so that holding a message takes no longer as the quarantine fills."""
        sql = """INSERT INTO mailfilter_held_total AS total VALUES (1, ?)
            ON CONFLICT (one) DO UPDATE SET size = total.size + excluded.size RETURNING size"""
        return int(self.query(sql, change)[0][0])


@contextlib.contextmanager
def open_quarantine(config: Config, owner: str | None = None) -> Iterator[Quarantine]:
    with open_ledger(config) as ledger:
        QUARANTINE_TABLES.prepare(ledger.database)
        if not config.has_shared_ledger:  # or a power cut could undo the last commit
            ledger.database.query("PRAGMA synchronous = EXTRA")
        yield Quarantine(config, ledger, owner)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _id_at(seconds: float, serial: int = 0) -> str:
    """Only digits, which every database's locale sorts alike."""
    return f"{int(seconds * 1000):013}{serial:07}"
