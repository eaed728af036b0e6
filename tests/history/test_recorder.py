import sqlite3
import time

import msgspec
import pytest

from mailfilter.config.settings import HistorySettings, load_config
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError
from mailfilter.history import recorder as module
from mailfilter.history.recorder import Recorder
from mailfilter.history.store import HISTORY_FILE, open_history
from tests.history.scans import scanned
from tests.peers.base import wait_for
from tests.support import letter


def recording(config):
    lines = []
    return Recorder(lambda: config, lambda event, **fields: lines.append((event, fields))), lines


def records(config):
    with open_history(config) as history:
        return list(history.records())


def test_closing_writes_what_is_waiting_even_of_failed_scans_and_odd_envelopes(location):
    config, envelope = load_config(), Envelope("192.0.2.1", "h\0\n", "\udcff@x", ("b\x1b@y",))
    recorder, lines = recording(config)
    recorder.record(Engine(config).scan(letter(), envelope), "proxy", queue_id="Q1", action="defer")
    recorder.record(Engine(config).unscanned("broken"), "spamd", envelope=envelope)
    recorder.close()
    failed, first = records(config)
    assert (first.front_end, first.queue_id, first.action) == ("proxy", "Q1", "defer")
    assert (failed.verdict, failed.cause, lines) == ("unscanned", "broken", [])
    assert first.envelope == failed.envelope == Envelope("192.0.2.1", "h  ", " @x", ("b @y",))
    with open_history(config) as history, pytest.raises(DataError, match="not kept"):
        history.get(failed.id).entry(True)


def test_scans_wait_for_a_locked_store_up_to_a_limit(state, monkeypatch):
    monkeypatch.setattr(module, "_MAX_WAITING_BYTES", 10_000)
    config = load_config()
    scanned(config, letter())
    (recorder, lines), scan = recording(config), Engine(config).scan(letter())
    lock = sqlite3.connect(state / HISTORY_FILE, isolation_level=None)
    lock.execute("BEGIN IMMEDIATE")
    for _ in range(20):
        recorder.record(scan, "proxy")
    time.sleep(0.05)
    assert len(records(config)) == 1
    lock.close()
    recorder.close()
    [(_, fields)] = lines
    assert 0 < fields["dropped"] == 21 - len(records(config)) < 20


def test_a_state_folder_that_cannot_be_made_is_logged_once(tmp_path):
    scan = Engine(load_config()).scan(letter())
    (tmp_path / "file").touch()
    recorder, lines = recording(load_config(state=tmp_path / "file" / "state"))
    recorder.record(scan, "proxy")
    recorder.close()
    assert [event.split()[0] for event, _ in lines] == ["cannot", "scans"]


def test_a_scan_that_cannot_be_stored_does_not_hold_up_later_ones():
    config = load_config()
    (recorder, lines), scan = recording(config), Engine(config).scan(letter())
    recorder.record(scan, "\udcff")
    wait_for(lambda: lines)
    recorder.record(scan, "proxy")
    recorder.close()
    assert ([r.front_end for r in records(config)], lines[-1][1]) == (["proxy"], {"dropped": 1})


def test_it_can_be_turned_off(state):
    config = msgspec.structs.replace(load_config(), history=HistorySettings(enabled=False))
    recorder, _ = recording(config)
    recorder.start()
    recorder.record(Engine(config).scan(letter()), "proxy")
    recorder.close()
    assert not state.exists()
