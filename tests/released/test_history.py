"""A history in format 1, as its release wrote it on SQLite and on PostgreSQL (a pg_dump).

Its scans: 1 spam; 2 unsure, marked wanted for the site; 3 unsure, marked spam for cy@example.org;
4 unsure, dismissed; 5 unsure; 6 outgoing.
"""

import tarfile
from pathlib import Path

import psycopg
import pytest

from mailfilter.config.settings import load_config
from mailfilter.history import tables
from mailfilter.history.records import Counts
from mailfilter.history.store import open_history
from tests.history.scans import found, scanned
from tests.support import letter


def test_it_opens_whole_even_if_the_first_upgrade_is_cut_short(location, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("history-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    if location.startswith("postgresql"):
        with psycopg.connect(location) as connection:
            connection.execute((tmp_path / "postgresql.sql").read_text())
    config, index = load_config(), tables.index

    def failing(database, records, lengths):
        index(database, records, lengths)
        if records[0].id > 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tables, "_UPGRADED_AT_ONCE", 2)
        patch.setattr(tables, "index", failing)
        found(config)

    assert found(config) == [6, 5, 4, 3, 2, 1]
    assert found(config, text="zoe muller prevue parcels.example 4f2a") == [1]
    assert (found(config, review=True), found(config, corrected=True)) == ([5], [3, 2])
    with open_history(config) as history:
        assert history.get(3).record.corrections == {"cy@example.org": "spam"}
        assert history.get(4).record.is_dismissed
        assert "van comes" in history.get(1).extract().message.body
        stats = history.stats()
        corrections = {"corrected_to_spam": 1, "corrected_to_ham": 1}
        assert stats.total == Counts(unsure=4, spam=1, outgoing=1, **corrections)
        assert stats.findings["TEXT_nn"] == 5
        assert history.erase("cy@example.org") == 1
    assert scanned(config, letter()) == 7
