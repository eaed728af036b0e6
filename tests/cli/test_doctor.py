import os
import time
from pathlib import Path

import pytest

from mailfilter.cli import main
from mailfilter.config.settings import load_config
from mailfilter.history.store import open_history
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import open_ledger
from tests.peers.base import reserved_port
from tests.peers.dns import ScriptedDns
from tests.peers.server import Server
from tests.peers.smtp import NextHop


@pytest.fixture
def doctor(tmp_path, capfd):
    def run(config="", *flags):
        (tmp_path / "config.toml").write_text(config)
        status = main(["doctor", "--config", str(tmp_path / "config.toml"), *flags])
        return status, capfd.readouterr().out

    return run


def test_a_fresh_install_is_well_and_stays_untouched(doctor, state):
    status, said = doctor()
    assert (status, said.splitlines()[0]) == (0, "OK")
    assert not state.exists()


def test_finding_no_config_is_a_warning(capfd):
    assert main(["doctor"]) == 1
    assert "config: none was found" in capfd.readouterr().out


@pytest.mark.parametrize("config", ["[sight]", "[points]\nGTUB = 1"])
def test_bad_settings(doctor, config):
    status, said = doctor(config)
    assert (status, said.splitlines()[0]) == (2, "CRITICAL: config")


@pytest.mark.parametrize("name", ["proxy", "milter", "spamd"])
def test_a_listener_is_probed_and_nothing_is_delivered_or_recorded(doctor, name):
    with NextHop() as hop, Server(name, *(["--relay", hop.url] * (name == "proxy"))) as server:
        table = f'[{name}]\nlisten = "127.0.0.1:{server.port}"'
        for status, said in (doctor(table), doctor("", f"--{name}", str(server.port))):
            assert (status, "called the test message spam" in said) == (0, True), said
        if name == "proxy":
            hop.stop()
            assert "next hop is unavailable" in doctor(table)[1]
            hop.start()
        server.stop()
    with open_history(load_config()) as history:
        assert (history.search().records, hop.mail) == ([], [])


def test_a_listener_that_is_down(doctor):
    with reserved_port() as port:
        status, said = doctor(f'[milter]\nlisten = "{port}"')
    assert status == 2
    assert "Connection refused\n        Start `mailfilter milter`" in said


def test_the_resolver_and_each_list(doctor):
    with ScriptedDns() as dns:
        dns.records["2.0.0.127.good.example", "A"] = ["127.0.0.2"]
        dns.records["*.paid.example", "A"] = ["127.255.255.254"]
        lists = ", ".join(
            f'{{ name = "{name.upper()}", zone = "{name}.example", points = 1 }}'
            for name in ("good", "paid")
        )
        status, said = doctor(f'[dns]\nresolver = "{dns.address}"\nlists = [{lists}]')
    assert (status, said.splitlines()[0]) == (2, "CRITICAL: DNS list PAID")
    assert "ok      DNS list GOOD" in said


def test_damaged_files_are_each_named(doctor, trained, state):
    for path in (*state.glob("models/text-*/weights.npy"), state / "ledger.sqlite"):
        path.write_bytes(b"damaged" * 100)
    assert doctor()[1].splitlines()[0] == "CRITICAL: ledger, model"


def test_an_old_model_is_a_warning_once_there_is_more_to_learn(doctor, trained, monkeypatch):
    later = time.time() + 30 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert doctor()[0] == 0
    with open_ledger(load_config()) as ledger:
        ledger.add("", [Entry(bytes([n]) * 16, True, 0, "", b"") for n in range(60)], "import")
    status, said = doctor()
    assert (status, "trained 30 days ago" in said) == (1, True)


def test_permissions(doctor, trained, state, tmp_path):
    (tmp_path / "password").touch(0o644)
    status, said = doctor(f'[imap]\npassword_file = "{tmp_path}/password"')
    assert (status, "chmod o-r" in said) == (1, True)
    if os.geteuid() == 0:
        os.chown(state, 65534, 65534)
        status, said = doctor()
        assert (status, "chown -R 65534:65534" in said) == (2, True)


def test_a_file_that_goes_during_the_check_is_no_fault(doctor, state, monkeypatch):
    state.mkdir(0o700)
    (state / "ledger.sqlite-journal").touch()
    lstat = Path.lstat

    def too_late(path):
        if path.parent == state:
            path.unlink()
        return lstat(path)

    monkeypatch.setattr(Path, "lstat", too_late)
    assert doctor()[0] == 0
    assert not list(state.iterdir())


def test_two_trusted_servers_in_one_string(doctor):
    assert doctor('[senders]\ntrusted_servers = ["a.example", "b.example"]')[0] == 0
    status, said = doctor('[senders]\ntrusted_servers = ["a.example, b.example"]')
    assert (status, said.splitlines()[0]) == (1, "WARNING: config")
