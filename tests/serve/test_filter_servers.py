"""What the scaffold gives spamd and the milter: limits, signals, workers, the log and metrics."""

import os
import re
import signal
import socket
import urllib.request

import msgspec
import pytest

from mailfilter.config.settings import Config
from tests.peers.base import PATIENCE, accepts, wait_for
from tests.peers.server import Server
from tests.serve.filters import MailServer, ask, connect, request, rest_of
from tests.serve.proxy.test_running import paused
from tests.support import GTUBE, ROOT, letter, run, wanted

both = pytest.mark.parametrize("kind", ["spamd", "milter"])
BLOCK_ADA = '[senders]\nblock = ["ada@example.com"]\n'


def verdict(kind, server, message, source="127.0.0.1"):
    """None if the client is turned away."""
    if kind == "spamd":
        reply = ask(server, request("PROCESS", message), source)
        found = re.search(rb"X-Spam-Verdict: (\w+)", reply)
        assert found or re.fullmatch(rb"SPAMD/1.0 7[57] .*\r\n", reply)
        return found and found[1].decode()
    with MailServer(server, source) as mta:
        return mta.options and mta.verdict(message)


def half_sent(kind, server, enter):
    """Starts a spam. Returns a function that ends it, and tells whether it was flagged."""
    if kind == "milter":
        mta = enter(MailServer(server))
        mta.begin(letter(GTUBE))
        return lambda: "X-Spam-Flag" in mta.end()[0]
    connection = enter(connect(server))
    # This returns only once the server is reading: the message is more than the buffers hold.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 18)
    connection.sendall(request("CHECK", letter(GTUBE + "\n" + "x" * (8 << 20)))[:-1])
    return lambda: connection.sendall(b"\n") or b"Spam: True" in rest_of(connection)


@both
def test_beyond_loopback_it_needs_a_list_of_clients(kind):
    for flags in ([], ["--accept-clients", "0.0.0.0/0"]):
        result = run(kind, "--listen", "0.0.0.0:0", *flags, check=False)
        assert (result.returncode, b"`accept_clients`" in result.stderr) == (78, True)


@both
def test_sighup_changes_the_clients_and_the_verdicts(kind, enter, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(f'[{kind}]\naccept_clients = ["127.0.0.8/31"]\n')
    server = enter(Server(kind, "--config", config))
    assert verdict(kind, server, wanted(), "127.0.0.9") == "ham"
    assert verdict(kind, server, letter()) is None
    assert re.search("connection refused client=127.0.0.1 .*accept_clients", server.log)
    config.write_text(BLOCK_ADA)
    server.reload()
    assert verdict(kind, server, letter()) == "spam"
    config.write_text(f'[{kind}]\naccept_clients = ["somewhere"]\n')
    server.reload()
    assert "reload failed" in server.log
    assert verdict(kind, server, letter()) == "spam"


@both
def test_clients_over_the_limit_are_turned_away(kind, enter):
    server = enter(Server(kind, "--max-connections", 1))
    with connect(server):
        assert verdict(kind, server, letter()) is None
    wait_for(lambda: verdict(kind, server, wanted()) == "ham")


def test_spamd_times_out_a_silent_client(enter):
    server = enter(Server("spamd", "--idle-seconds", 0.2))
    for data in (b"", request("CHECK", letter())[:-9]):
        connection = enter(connect(server))
        connection.sendall(data)
        assert rest_of(connection).startswith(b"SPAMD/1.0 79 Timeout")


def test_spamd_drops_a_client_that_does_not_read(enter):
    server = enter(Server("spamd", "--idle-seconds", 1, "--max-connections", 1))
    enter(connect(server)).sendall(request("PROCESS", letter("x" * (16 << 20))))
    wait_for(lambda: verdict("spamd", server, wanted()) == "ham")


def test_the_milter_waits_longer_for_a_sender_than_for_the_mail_server(enter):
    server = enter(Server("milter", "--idle-seconds", 1))
    uploading, stalled = enter(MailServer(server)), enter(MailServer(server))
    uploading.tell(b"M", b"<>\0")
    stalled.begin(letter())
    assert stalled.reply() == (b"", b"")
    uploading.tell(b"R", b"<ben@example.org>\0")
    impatient = enter(Server("milter", "--sender-seconds", 0.2))
    assert enter(MailServer(impatient)).reply() == (b"", b"")


@both
def test_sigterm_lets_the_message_in_hand_finish(kind, enter):
    server = enter(Server(kind))
    idle = enter(connect(server))
    finish = half_sent(kind, server, enter)
    server.process.terminate()
    server.wait_for_log("draining")
    assert not accepts(server.port)
    assert b"EX_OK" not in rest_of(idle)
    assert finish()
    assert server.process.wait(PATIENCE) == 0
    assert "out of time" not in server.log


@both
def test_a_drain_has_an_end(kind, enter):
    server = enter(Server(kind, "--drain-seconds", 0.2))
    half_sent(kind, server, enter)
    assert server.stop() == 0
    assert "out of time to drain connections=1" in server.log
    assert "internal error" not in server.log


@both
def test_workers_log_and_count_each_message_once(kind, enter):
    pytest.importorskip("prometheus_client")
    server = enter(Server(kind, "--workers", 2, "--metrics", 0))
    server.wait_for_log("worker started", 2)
    os.kill(server.workers[0], signal.SIGKILL)
    server.wait_for_log("worker started", 3)
    for other in server.workers[1:]:
        with paused(other):
            assert verdict(kind, server, letter(GTUBE, subject="Private")) == "spam"
    lines = re.findall(r"\[(\d+)\]: message .* size=\d+ verdict=spam score=1000.0 ms=", server.log)
    assert sorted(map(int, lines)) == sorted(server.workers[1:])
    assert "Private" not in server.log

    (address,) = server.wait_for_log(r"metrics on (\S+)")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = enter(opener.open(f"http://{address}/metrics", timeout=PATIENCE)).read().decode()
    assert 'mailfilter_messages_total{verdict="spam"} 2.0' in text
    assert "mailfilter_message_seconds_count 2.0" in text


@pytest.mark.parametrize(
    ("table", "page"), [("spamd", "spamd"), ("milter", "milter"), ("server", "operations")]
)
def test_every_setting_is_documented(table, page):
    manual = (ROOT / f"docs/{page}.md").read_text()
    for field in msgspec.structs.fields(getattr(Config(), table)):
        assert f"| `{field.name}` |" in manual
