"""Settings, signals, workers and metrics."""

import contextlib
import http.client
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from mailfilter.config.servers import ProxySettings, ServerSettings
from mailfilter.state.folder import State
from tests.peers.base import PATIENCE, accepts, open_folder, wait_for
from tests.peers.server import Server
from tests.peers.smtp import HANG_UP, Client, stuffed
from tests.support import GTUBE, ROOT, letter, run, wanted


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@contextlib.contextmanager
def paused(pid):
    """Leaves new clients to the other worker."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--relay=", 64, "--relay URL"),
        ("--workers 0", 64, "--workers 0"),
        ("--idle-seconds nan", 64, "--idle-seconds"),
        ("--protocol imap", 64, "--protocol"),
        ("--reject-score 2", 64, "--reject-score"),
        ("--listen 127.0.0.1:99999", 78, "HOST:PORT"),
        ("--listen unix:missing/socket", 78, "No such file"),
        ("--listen unix:file", 78, "in use"),
        pytest.param(f"--listen unix:{'a' * 200}", 78, "path too long", id="long-socket-path"),
        ("--relay 127.0.0.1:1", 78, "is not one of"),
        ("--relay smtp://127.0.0.1:port", 78, "is not one of"),
        ("--relay smtp://ada:hunter2@127.0.0.1:1", 78, "relay_password_file"),
        ("--relay maildir:file/box", 78, "Maildir"),
        ("--relay-tls starttls", 78, "Maildir"),
        ("--relay smtp+unix:out --relay-user ada", 78, "needs `relay_tls`"),
        ("--accept-clients 0.0.0.0/0", 78, "whole internet"),
        ("--xforward-clients somewhere", 78, "xforward_clients"),
        ("--accept-domains *", 78, "accept_domains"),
        ("--tls-certificate file", 78, "not a PEM"),
        ("--spool-folder missing", 78, "spool_folder"),
        ("--config file", 78, "server.workers"),
    ],
)
def test_a_bad_setting_gets_one_line(tmp_path, flags, status, cause):
    (tmp_path / "file").write_text('[server]\nworkers = "two"\n')
    usual = ["--listen", "127.0.0.1:0", "--relay", "maildir:box"]
    result = run("proxy", *usual, *flags.split(), check=False, cwd=tmp_path)
    (line,) = result.stderr.decode().splitlines()
    assert (result.returncode, cause in line, "hunter2" in line) == (status, True, False), line


def test_broken_models_stop_it_from_starting(state, tmp_path):
    state.mkdir()
    Path(State(state).active_file).write_text("broken")
    result = run("proxy", "--listen", "0", "--relay", f"maildir:{tmp_path}/box", check=False)
    assert result.returncode != 0
    assert str(state) in result.stderr.decode()


def test_every_setting_is_a_flag_and_is_documented():
    flags = run("proxy", "--help").stdout.decode()
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("proxy", "operations"))
    for field in msgspec.structs.fields(ProxySettings) + msgspec.structs.fields(ServerSettings):
        assert f"--{field.name.replace('_', '-')} " in flags
        assert f"| `{field.name}` |" in manual


def test_a_unix_socket_is_taken_over_only_when_stale(start, hop, enter):
    path = enter(open_folder()) / "in"
    first = start(hop.url, listen=f"unix:{path}")
    second = run("proxy", "--relay", hop.url, "--listen", f"unix:{path}", check=False)
    assert b"in use" in second.stderr
    first.kill()
    first.start()
    assert enter(Client(path)).send(letter()).startswith("250")


def test_sighup_rereads_the_file_and_flags_still_win(hop, enter, tmp_path):
    config = tmp_path / "config.toml"
    settings = f'[proxy]\nlisten = "0"\nrelay = "{hop.url}"\nhostname = "file.example"\n'
    config.write_text(settings)
    proxy = enter(Server("proxy", "--config", config, "--hostname", "flag.example", listen=None))
    assert "listening on 127.0.0.1:" in proxy.log
    client = enter(Client(proxy.port))
    client.begin()
    config.write_text(settings + "reject_score = 20\n")
    proxy.reload()
    assert client.ask(stuffed(letter(GTUBE)) + b".").startswith("250")
    assert client.send(letter(GTUBE)).startswith("550")

    config.write_text(settings + "rejct_score = 20\n")
    proxy.reload()
    assert re.search("reload failed.*rejct_score", proxy.log)
    assert client.send(letter(GTUBE)).startswith("550")
    assert "flag.example" in enter(Client(proxy.port)).greeting


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_the_message_in_hand_finish(start, hop, enter, workers):
    proxy = start(hop.url, "--workers", workers)
    idle, busy = enter(Client(proxy.port)), enter(Client(proxy.port))
    busy.begin()
    proxy.process.terminate()
    proxy.wait_for_log("draining", workers)
    assert not accepts(proxy.port)
    assert idle.reply().startswith("421")
    assert busy.ask("Hi\r\n.\r\nMAIL FROM:<>").startswith("250")
    assert busy.reply().startswith("421")
    assert proxy.process.wait(PATIENCE) == 0
    assert len(hop.mail) == 1
    assert not any(map(is_running, proxy.workers))


def test_a_drain_has_an_end(start, hop, enter):
    proxy = start(hop.url, "--drain-seconds", 0.2)
    client = enter(Client(proxy.port))
    client.begin()
    assert proxy.stop() == 0
    assert client.reply().startswith("421")
    assert hop.mail == []


def test_workers_reload_are_replaced_and_die_with_their_parent(start, hop, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[server]\nworkers = 2\n")
    proxy = start(hop.url, "--config", config)
    proxy.wait_for_log("worker started", 2)
    config.write_text("[proxy]\nreject_score = 20\n")
    proxy.reload(processes=3)
    os.kill(proxy.workers[0], signal.SIGKILL)
    proxy.wait_for_log("worker started", 3)
    for other in proxy.workers[1:]:
        with paused(other), Client(proxy.port) as client:
            assert client.send(letter(GTUBE)).startswith("550")
    assert all(map(is_running, proxy.workers[1:]))
    proxy.kill()
    wait_for(lambda: not any(map(is_running, proxy.workers)))


def test_metrics_add_up_over_workers_and_outlive_them(start, hop):
    parser = pytest.importorskip("prometheus_client.parser")
    proxy = start(hop.url, "--workers", 2, "--metrics", 0)
    proxy.wait_for_log("worker started", 2)
    for other in proxy.workers:
        with paused(other), Client(proxy.port) as client:
            hop.script = {}
            client.send(wanted())
            hop.script = {"DATA": HANG_UP}
            client.send(letter(GTUBE))
    os.kill(proxy.workers[0], signal.SIGKILL)
    proxy.wait_for_log("worker started", 3)

    (port,) = proxy.wait_for_log(r"metrics on 127.0.0.1:(\d+)")
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", int(port), PATIENCE)
    ) as scraper:
        scraper.request("GET", "/metrics")
        text = scraper.getresponse().read().decode()
    values = {
        (sample.name.removeprefix("mailfilter_"), *sample.labels.values()): sample.value
        for family in parser.text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["messages_total", "ham"] == values["messages_total", "spam"] == 2
    assert values["relay_failures_total",] == 2
    assert values["message_seconds_count",] == values["message_seconds_bucket", "+Inf"] == 4
    assert values["message_seconds_sum",] > 0
    assert values["model_age_seconds",] != 0


def test_the_demo_shows_each_sample():
    demo = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    rows = {row[0]: row[1::2] for row in map(str.split, demo.stdout.splitlines()) if len(row) == 4}
    assert rows.keys() > {path.name for path in (ROOT / "examples/messages").iterdir()}
    assert rows["1-lunch.eml"] == ["ham", "Inbox"]
    assert rows["4-gtube.eml"] == ["spam", "Junk"]
