"""The decoder process: when it starts, what its failure costs, and servers under a fuzz."""

import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from mailfilter.featurize import contents, read_message
from mailfilter.featurize.documents import decoder
from mailfilter.mailboxes.parallel import map_batches
from tests.featurize.documents import files
from tests.featurize.documents.files import attached, carrying, pdf
from tests.featurize.documents.test_documents import CODES, DOCUMENTS, HOST, URL, WORDS
from tests.peers.base import wait_for
from tests.peers.server import Server
from tests.serve.filters import ask, request
from tests.support import letter, run

LURE = attached("a.pdf", pdf(WORDS, URL))
RULE = f'[[rules]]\nname = "IN_FILE"\npoints = 1\nlink = "{HOST}"\n'


@pytest.fixture(autouse=True)
def _no_process_left():
    decoder.end_idle_processes()
    yield
    decoder.end_idle_processes()


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "config.toml").write_text(RULE)
    return path


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for one in lists for child in one.read_text().split()]


def decoders():
    return [process._child.pid for process in decoder._idle]


def test_mail_with_only_a_small_logo_imports_and_starts_nothing():
    logo = attached("logo.png", files.saved(Image.new("RGB", (240, 60))), "image/png")
    script = (
        "import sys; from mailfilter.featurize import read_message;"
        "read_message(sys.stdin.buffer.read()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], input=carrying(logo)).split()
    assert not {decoder.__name__.encode(), b"PIL", b"pypdfium2", b"zxingcpp"} & set(loaded)


def test_one_limited_process_is_reused_and_replaced_when_it_dies(monkeypatch):
    monkeypatch.setenv("MAILFILTER_PASSWORD", "secret")
    read_message(carrying(LURE))
    (first,) = decoders()
    read_message(carrying(LURE))
    assert decoders() == [first]
    assert b"secret" not in Path(f"/proc/{first}/environ").read_bytes()
    assert str(768 << 20) in Path(f"/proc/{first}/limits").read_text()
    os.kill(first, signal.SIGSEGV)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    assert WORDS in read_message(carrying(LURE)).text


def test_a_file_that_never_ends_costs_only_its_own_reading():
    message = read_message(carrying(attached("x.pdf", files.endless_pdf()), LURE))
    assert "took too long" in message.documents[0].note
    assert message.documents[1].text == WORDS


def test_what_was_found_before_a_time_out_counts():
    message = read_message(carrying(attached("x.pdf", files.endless_pdf(WORDS, URL))))
    assert "took too long" in message.documents[0].note
    assert WORDS in message.text and message.links[0].host == HOST


def test_a_process_that_hangs_is_given_up_and_so_is_a_slow_message(monkeypatch):
    read_message(carrying(LURE))
    os.kill(decoders()[0], signal.SIGSTOP)
    monkeypatch.setattr(contents, "MAX_DECODING_SECONDS", 0.2)
    first, second = read_message(carrying(LURE, LURE)).documents
    assert "it took too long" in first.note and "files before it" in second.note
    assert not decoders()


def test_mail_is_still_read_where_no_process_can_start(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nonexistent")
    message = read_message(carrying(LURE))
    assert message.body == "See attached." and "no process" in message.documents[0].note


def test_threads_and_forked_workers_get_their_own_answers():
    def text_of(number):
        return read_message(carrying(attached("a.rtf", rf"{{\rtf1 {number}}}"))).documents[0].text

    numbers = list(map(str, range(600)))
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(text_of, numbers[:60])) == numbers[:60]
    assert list(map_batches(lambda batch: map(text_of, batch), numbers, 2)) == numbers


def test_filter_reads_documents(config):
    assert b"IN_FILE" in run("filter", "--config", config, stdin=carrying(LURE)).stdout


def test_a_server_answers_others_while_a_small_message_waits_for_the_decoder(config):
    with Server("spamd", "--config", config, "--workers", 1) as server:
        slow = request("SYMBOLS", carrying(attached("x.pdf", files.endless_pdf()), LURE))
        assert len(slow) < 100_000
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(ask, server, slow)
            pid = (server.workers or [server.process.pid])[0]
            (child,) = wait_for(lambda: children(pid))
            os.kill(child, signal.SIGSTOP)
            assert b"EX_OK" in ask(server, request("CHECK", letter()))
            assert not answer.done()
            os.kill(child, signal.SIGKILL)
            assert b"IN_FILE" in answer.result()


def damaged(seed, samples):
    generator = random.Random(seed)
    name, content = generator.choice(samples)
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(generator.choice((1, 3, 20))):
        at, length = generator.randrange(len(content) + 1), generator.choice((1, 4, 60))
        piece = bytes(content[at : at + length])
        content[at : at + length] = generator.choice(
            (generator.randbytes(length), b"\xff" * length, b"", b"9" * 12, piece * 300)
        )
    return attached(name, bytes(content))


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(3000), marks=pytest.mark.slow)])
def test_damaged_files_neither_stall_nor_kill_a_server(config, seeds):
    samples = [*DOCUMENTS.items(), *((name, build()) for name, build in CODES.items())]
    with Server("spamd", "--config", config, "--workers", 2) as server:
        for first in seeds[::5]:
            raw = carrying(*(damaged(seed, samples) for seed in range(first, first + 5)), LURE)
            assert b"IN_FILE" in ask(server, request("SYMBOLS", raw)), first
        assert "died" not in server.log and server.stop() == 0
