"""Other packages' tables in the ledger's database."""

import json

import pytest

from mailfilter.cli.commands import ledger as ledger_command
from mailfilter.errors import DataError
from mailfilter.ledger.opening import ledger_at
from mailfilter.ledger.tables import Tables
from tests.mail import command

FIRST = Tables(
    "notes",
    [
        (
            "CREATE TABLE mailfilter_bodies (id BIGINT PRIMARY KEY, body BYTEA NOT NULL)",
            "CREATE TABLE mailfilter_notes (owner TEXT NOT NULL, id BIGINT NOT NULL)",
        )
    ],
    {"mailfilter_bodies": None, "mailfilter_notes": "owner = ?"},
    ["DELETE FROM mailfilter_bodies WHERE id NOT IN (SELECT id FROM mailfilter_notes)"],
)
SECOND = FIRST._replace(steps=[*FIRST.steps, ("ALTER TABLE mailfilter_notes ADD COLUMN x TEXT",)])


@pytest.fixture
def database(location, monkeypatch):
    monkeypatch.setattr(ledger_command, "TABLES", [SECOND])
    with ledger_at(location) as ledger:
        FIRST.prepare(ledger.database)
        bodies, notes = [(1, b"\0a"), (2, b"b")], [("ann", 1), ("ann", 2), ("bob", 2)]
        ledger.database.query_many("INSERT INTO mailfilter_bodies VALUES (?, ?)", bodies)
        ledger.database.query_many("INSERT INTO mailfilter_notes VALUES (?, ?)", notes)
        yield ledger.database


def test_tables_are_upgraded_and_a_later_format_is_refused(database):
    SECOND.prepare(database)
    assert database.query("SELECT * FROM mailfilter_notes")[0] == ("ann", 1, None)
    with pytest.raises(DataError, match="notes has format 2"):
        FIRST.prepare(database)


def test_they_are_exported_erased_and_restored(database, tmp_path, monkeypatch):
    backup = tmp_path / "backup.sqlite"
    assert command("ledger", "copy", "--to", backup).returncode == 0
    lines = command("ledger", "export", "--user", "Ann").stdout.splitlines()
    assert [json.loads(line)["row"]["id"] for line in lines] == [1, 2]
    command("ledger", "erase", "--user", "ann")
    assert database.query("SELECT * FROM mailfilter_bodies") == [(2, b"b")]
    assert b"--replace" in command("ledger", "copy", "--from", backup, check=False).stderr
    command("ledger", "copy", "--from", backup, "--replace")
    assert database.query("SELECT * FROM mailfilter_bodies") == [(1, b"\0a"), (2, b"b")]
    monkeypatch.setattr(ledger_command, "TABLES", [])
    refused = command("ledger", "copy", "--to", backup, "--replace", check=False)
    assert b"later release" in refused.stderr
