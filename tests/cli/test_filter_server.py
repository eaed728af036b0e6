"""`filter --server`: the same bytes as alone, whatever the server does."""

import contextlib
import socket
import subprocess
import sys
import threading

import pytest

from mailfilter.cli import spamd_client
from tests.peers.base import open_folder
from tests.peers.server import Server
from tests.support import GTUBE, MAILFILTER, letter, run

SETTINGS = """
site.domains = ["example.org"]
actions.subject_tag = "[SPAM]"
senders.block = ["blocked.example"]
"""
WHOLE = b"SPAMD/1.1 0 EX_OK\r\nContent-length: 5\r\nOffset: 0\r\nSpam: False ; 0 / 5\r\n\r\nA: b\n"


@pytest.fixture(scope="module")
def spamd():
    with open_folder() as folder:
        (folder / "config.toml").write_text(SETTINGS)
        settings = ["--config", folder / "config.toml", "--state", folder / "state"]
        run("learn", "--spam", "--user", "Zoë", *settings, stdin=letter("Only Zoë hates this"))
        with Server("spamd", *settings, listen=f"unix:{folder}/socket") as server:
            server.address, server.settings = f"unix:{folder}/socket", settings
            yield server


@contextlib.contextmanager
def answering(answer):
    """A socket that reads one request and gives this answer, or none."""

    def serve():
        with listener.accept()[0] as connection:
            while connection.recv(1 << 16):
                pass
            connection.sendall(answer)

    with open_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        if answer is not None:
            threading.Thread(target=serve, daemon=True).start()
        yield f"unix:{folder}/socket"


@pytest.mark.parametrize(
    ("message", "flags", "status"),
    [
        (b"From ada Tue Mar  3 10:00:00 2026\n" + letter(GTUBE, extra="X-Spam-Flag: NO\n"), [], 1),
        (letter("\0Grüße\n" * 200_000).replace(b"\n", b"\r\n")[:-2], [], 0),
        (b"", [], 0),
        (letter("Only Zoë hates this"), ["--user", "Zoë"], 1),
        (letter("Only Zoë hates this"), ["--rcpt", "zoë", "--mail-from", ""], 1),
        (letter(), ["--ip", "[IPv6:2001:db8::1]", "--helo", "a\r\nUser: b"], 0),
        (letter(), ["--auth-user", "ada", "--rcpt", "a@b.example", "--rcpt", "c@d.example"], 0),
    ],
    ids=["spam", "large", "empty", "user", "recipient", "client", "login"],
)
def test_the_server_gives_the_same_bytes(spamd, message, flags, status):
    scans = spamd.log.count("command=FILTER")
    served, alone = (
        run("filter", "--exit-code", *flags, *way, stdin=message, check=False)
        for way in (["--server", spamd.address], spamd.settings)
    )
    assert (served.returncode, served.stdout, served.stderr) == (status, alone.stdout, b"")
    spamd.wait_for_log("command=FILTER", scans + 1)


def test_nothing_heavy_is_imported_and_the_variable_names_the_server(spamd, monkeypatch):
    monkeypatch.setenv("MAILFILTER_SERVER", spamd.address)
    command = [sys.executable, "-X", "importtime", MAILFILTER, "filter", "--ip", "192.0.2.1"]
    result = subprocess.run(command, input=letter(GTUBE), capture_output=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert b"Subject: [SPAM] Lunch" in result.stdout
    assert not imported & {"numpy", "msgspec", "mailfilter.config.settings", "mailfilter.featurize"}


def test_a_flag_that_the_server_would_ignore_is_obeyed_without_it(spamd):
    output = run("filter", "--server", spamd.address, "--model", "logistic", stdin=letter()).stdout
    assert b"tests=LOGISTIC_" in output


@pytest.mark.parametrize("server", ["unix:/nonexistent/socket", "unix:", "localhost:783"])
def test_without_its_server_it_scans_by_itself(server):
    result = run("filter", "--server", server, stdin=letter(GTUBE))
    assert b"X-Spam-Flag: YES" in result.stdout
    assert b"scanning without the server" in result.stderr


@pytest.mark.parametrize(
    "answer",
    [
        None,
        b"",
        b"SPAMD/1.0 76 Bad header line\r\n",
        WHOLE[:-1],
        WHOLE + b"more",
        WHOLE.replace(b"Offset: 0", b"Offset: 999"),
    ],
)
def test_only_a_whole_and_timely_answer_is_used(answer, monkeypatch):
    with answering(WHOLE) as server:
        assert spamd_client.ask_spamd(server, letter(), {}, None) == (b"A: b\n", 0, False)
    monkeypatch.setattr(spamd_client, "PATIENCE_SECONDS", 0.2)
    with answering(answer) as server, pytest.raises(OSError, match="answer"):
        spamd_client.ask_spamd(server, letter(), {}, None)


def test_the_server_refuses_a_bad_envelope(spamd):
    for envelope in ({"ip": "mail.example"}, {"recipients": "ada"}):
        with pytest.raises(OSError, match="envelope is not valid"):
            spamd_client.ask_spamd(spamd.address, letter(), envelope, None)
