"""Limits, and failures of our own."""

import re
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mailfilter.state.folder import State
from tests.peers.base import wait_for
from tests.peers.smtp import Client, NextHop, crlf, stuffed, untagged
from tests.support import letter


def patched(code):
    """A launcher for the command, with a fault planted in it."""
    return sys.executable, "-c", f"{code}\nfrom mailfilter.cli import main\nexit(main())"


def test_the_size_limit_is_offered_and_held(start, hop):
    message = crlf(letter("x" * 300_000))
    with Client(start(hop.url, "--max-message-bytes", len(message)).port) as client:
        assert f"SIZE {len(message)}\r" in client.offers
        assert client.ask(f"MAIL FROM:<> SIZE={len(message) + 1}").startswith("552")
        assert client.send(b"x" + message).startswith("552")
        assert client.send(message).startswith("250")
    assert len(hop.mail) == 1


def test_a_header_over_a_megabyte_is_refused(client):
    assert "SIZE 67108864" in client.offers
    assert client.send(b"A: b\n" * 200_000).startswith("552")


def test_recipients_past_the_limit_are_deferred(start, hop):
    with Client(start(hop.url, "--max-recipients", 2).port) as client:
        assert client.begin("a@x", "b@x", "c@x").startswith("452")
        client.ask("DATA")
        assert client.ask("Hi\r\n.").startswith("250")
    assert len(hop.mail[0].recipients) == 2


def test_connections_past_the_limit_are_deferred(start, hop):
    port = start(hop.url, "--max-connections", 2).port

    def greeting():
        with Client(port, hello=None) as client:
            return client.greeting[:3]

    with Client(port) as first, Client(port):
        assert [greeting(), greeting()] == ["421", "421"]
        assert first.send(letter()).startswith("250")
    wait_for(lambda: greeting() == "220")


def test_only_a_clients_silence_is_idleness(start, hop, enter):
    port = start(hop.url, "--idle-seconds", 1.5).port
    release = threading.Event()
    hop.script = {".": lambda: release.wait() and "250 OK"}
    waiting, trickling, stalled = (enter(Client(port)) for _ in range(3))
    for client in (waiting, trickling, stalled):
        client.begin()
    waiting.socket.sendall(b"Hi\r\n.\r\n")
    silent = enter(Client(port))
    with ThreadPoolExecutor() as pool:
        last_words = pool.submit(lambda: [stalled.reply(), silent.reply(), silent.reply()])
        wait_for(lambda: trickling.socket.sendall(b"x") or last_words.done())
    assert [reply[:3] for reply in last_words.result()] == ["421", "421", ""]
    release.set()
    assert trickling.ask("\r\n.").startswith("250")
    assert waiting.reply().startswith("250")


def test_the_next_hop_is_kept_awake_during_a_slow_message(start, hop):
    eager = patched("import mailfilter.serve.proxy.relay as relay\nrelay._KEEP_ALIVE_SECONDS = 0")
    with Client(start(hop.url, launcher=eager).port) as client:
        client.begin()
        client.socket.sendall(b"Hi\r\n")
        wait_for(lambda: b"NOOP" in hop.commands)
        assert client.ask(".").startswith("250")


def test_a_full_disk_is_a_temporary_failure(start, hop):
    proxy = start(hop.url)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    with Client(proxy.port) as client:
        assert client.send(letter("x" * 500_000)).startswith("452 4.3.1")
        assert client.send(letter()).startswith("250")
    assert len(hop.mail) == 1
    assert 'problem="File too large"' in proxy.log


def test_memory_is_bounded_under_many_large_messages(start, enter):
    hop = enter(NextHop())
    hop.keep_content = False
    proxy = start(hop.url)

    def peak_megabytes():
        status = Path(f"/proc/{proxy.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    before = peak_megabytes()
    message = b"Subject: big\r\n\r\n" + b"\r\n" * 100_000 + (b"x" * 9998 + b"\r\n") * 1000
    clients = [enter(Client(proxy.port)) for _ in range(20)]
    for client in clients:
        client.begin()
        client.socket.sendall(message)
    for client in clients:
        client.socket.sendall(b".\r\n")
    assert {client.reply()[:3] for client in clients} == {"250"}
    assert peak_megabytes() - before < 70  # of the 200 that were sent


@pytest.mark.parametrize("padding", [0, 500_000])
def test_a_slow_scan_does_not_stall_other_connections(start, hop, enter, tmp_path, padding):
    slow = patched(
        "import os, time\nfrom mailfilter.engine import Engine\nscan = Engine.scan_async\n"
        "from mailfilter.serve import service\nservice._CAUTION_SECONDS = 600\n"
        "async def slow(self, raw, envelope, user, run):\n"
        "    await run(lambda: wait(user))\n"
        "    return await scan(self, raw, envelope, user, run)\n"
        "def wait(user):\n"
        "    time.sleep(0.2 if user == 'warning@x' else 0)\n"
        "    while user == 'slow@x' and not os.path.exists('go'):\n"
        "        open('scanning', 'w').close(), time.sleep(0.01)\n"
        "Engine.scan_async = slow"
    )
    port = start(hop.url, launcher=slow, cwd=tmp_path).port
    waiting = enter(Client(port))
    if not padding:  # short messages go to threads only once one of them has been slow
        waiting.send(letter(), "warning@x")
    waiting.begin("slow@x")
    waiting.socket.sendall(stuffed(letter("x" * padding)) + b".\r\n")
    wait_for((tmp_path / "scanning").exists)
    other = enter(Client(port))
    assert other.send(letter("x" * padding), "slow@x", "so-not-personal@x").startswith("250")
    (tmp_path / "go").touch()
    assert waiting.reply().startswith("250")


def test_a_scoring_failure_delivers_the_message_unscanned(start, hop, state):
    proxy = start(hop.url, "--reject-score", 5)
    state.mkdir(exist_ok=True)
    Path(State(state).active_file).write_text("broken")
    with Client(proxy.port) as client:
        assert client.send(letter()).startswith("250")
    assert b"X-Spam-Verdict: unscanned\r\n" in hop.mail[0].content
    assert untagged(hop.mail[0].content) == crlf(letter())
    assert "verdict=unscanned cause=" in proxy.log


@pytest.mark.parametrize("victim", ["session.parse_path", "delivery.stamp"])
def test_a_bug_is_a_temporary_failure_that_tells_the_client_nothing(start, hop, victim):
    buggy = patched(
        "from mailfilter.serve.proxy import delivery, session\n" + victim + " = lambda *_: 1 / 0"
    )
    proxy = start(hop.url, launcher=buggy)
    with Client(proxy.port) as client:
        assert client.send(letter()) == "451 4.3.0 Local error; try again later"
        assert client.ask("NOOP").startswith("250")
    assert "ZeroDivisionError" in proxy.log


def test_after_a_bug_in_data_the_message_is_not_read_as_commands(start, hop):
    buggy = patched("from mailfilter.serve.spool import Spool\nSpool.write = lambda *_: 1 / 0")
    with Client(start(hop.url, launcher=buggy).port) as client:
        client.begin()
        assert [client.ask("Subject: a line")[:3], client.reply()] == ["421", ""]


def test_a_client_that_speaks_another_protocol_is_dropped(client):
    assert [client.ask("GET /")[:3] for _ in range(5)] == ["500"] * 4 + ["502"]
    assert client.reply() == ""
