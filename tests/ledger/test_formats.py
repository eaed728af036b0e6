"""What the ledger runs on, and the formats that it opens."""

import contextlib
import sqlite3
import tarfile
import time

import pytest

from mailfilter.errors import ConfigError, DataError
from mailfilter.featurize.message import read_message
from mailfilter.ledger.backup import copy_ledger
from mailfilter.ledger.extract import Extract, pack, unpack
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import ledger_at
from mailfilter.ledger.tables import FORMAT, format_of
from tests.peers.pgbouncer import pooled
from tests.support import ROOT


def entry(number):
    return Entry(number.to_bytes(16), True, number, "", b"")


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_released_ledger_is_read_as_it_is_and_upgraded_by_a_write(tmp_path, release, location):
    with tarfile.open(ROOT / f"tests/released/{release}.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    path = tmp_path / "old/state/ledger.sqlite"
    before = path.read_bytes()
    with ledger_at(str(path)) as ledger, ledger_at(location) as copy:
        rows = ledger.rows("")
        assert len(rows) == 120
        assert all(unpack(packed).message.body for _, packed in ledger.extracts(rows))
        copy_ledger(ledger, copy, [], replace=False)
        assert (copy.rows(""), path.read_bytes()) == (rows, before)
        ledger.add("", [entry(1)], "correction")
        assert (format_of(ledger.database), ledger.rows("")[:-1]) == (FORMAT, rows)
        assert [row.owner for row in ledger.corrections(None)] == ["", "ann", ""]
        assert ledger.rows("")[-1].labelled == pytest.approx(time.time(), abs=60)


def test_a_damaged_extract_never_passes_for_another():
    packed = pack(Extract(read_message((ROOT / "examples/messages/2-minutes.eml").read_bytes())))
    for place, byte in enumerate(packed):
        with contextlib.suppress(DataError):
            damaged = packed[:place] + bytes([byte ^ 4]) + packed[place + 1 :]
            assert pack(unpack(damaged)) == packed
        with pytest.raises(DataError):
            unpack(packed[:place])


def test_a_later_format_is_refused(location):
    with ledger_at(location) as ledger:
        ledger.database.query("UPDATE mailfilter_meta SET format = ?", FORMAT + 1)
    with pytest.raises(DataError, match=f"format {FORMAT + 1}"):
        ledger_at(location)


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ConfigError, match=r"3\.35"):
        ledger_at(str(tmp_path / "ledger.sqlite"))


def test_clients_can_share_a_session_behind_pgbouncer(postgresql):
    with pooled(postgresql) as url, ledger_at(url) as one, ledger_at(url) as other:
        for number in range(0, 40, 4):  # the driver would prepare a statement at its fifth use
            one.add("", [entry(number), entry(number + 1)], "correction")
            other.add("", [entry(number + 2), entry(number + 3)], "correction")
        assert one.counts("") == other.counts("") == (0, 40)
