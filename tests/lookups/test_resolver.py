"""The cache, the deadline and the cap, and every way into the look-up step."""

import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailfilter import Envelope, Filter
from mailfilter.cli import main
from mailfilter.config.dns import DnsSettings
from mailfilter.lookups.dns import resolver
from mailfilter.lookups.dns.lists import probe
from tests.lookups.conftest import BANK, FROM_BANK, names, signed
from tests.peers.base import need_root, wait_for
from tests.peers.dns import ScriptedDns
from tests.peers.server import Server
from tests.serve.filters import ask, connect, request
from tests.support import letter, run

MAIL = letter(sender="ada@bank.example")
PASSED = {"SPF_PASS", "DMARC_PASS"}


def arrived(domain):
    trace = f"Return-Path: <a@{domain}>\nReceived: from out (out [{BANK}]) by mx.example.org\n"
    return trace.encode() + letter(sender=f"a@{domain}")


def test_a_messages_look_ups_run_side_by_side(dns, checker):
    dns.hold_until = 5  # SPF, DMARC, the key, and the list's entry and control
    check = checker('lists = [{ name = "A", zone = "bl.example", points = 1 }]').check
    assert names(check(signed(MAIL), envelope=FROM_BANK)) == {*PASSED, "DKIM_PASS"}


def test_answers_and_denials_are_kept_for_their_ttl(dns, checker):
    check, dns.ttl = checker().check, 1
    envelope = Envelope(BANK, "x", "a@nowhere.example")
    for _ in range(3):
        check(MAIL, envelope=envelope)
    assert sorted(dns.asked) == ["_dmarc.bank.example", "nowhere.example"]
    time.sleep(1.05)
    check(MAIL, envelope=envelope)
    assert len(dns.asked) == 4


def test_the_cache_is_bounded_and_keeps_no_failure(dns, checker):
    check = checker("cache_entries = 2").check
    dns.publish({f"_dmarc.{domain}.example": "v=DMARC1; p=none" for domain in "abc"})
    for domain in "abaca" + "b":
        check(letter(sender=f"x@{domain}.example"))
    assert [name[7] for name in dns.asked] == list("abcb")
    dns.records["_dmarc.d.example", "TXT"] = dns.FAILURE
    assert names(check(letter(sender="x@d.example"))) == {"DNS_TIMEOUT"}
    dns.records.clear()
    assert names(check(letter(sender="x@d.example"))) == set()


def test_look_ups_stop_at_the_cap(dns, checker):
    dns.publish({"bank.example": "v=spf1 " + " ".join(f"mx:{n}.example" for n in range(10))})
    for n in range(10):
        dns.records[f"{n}.example", "MX"] = [f"1 {m}.{n}.example." for m in range(10)]
    dns.records["*.example", "A"] = ["198.51.100.1"]
    assert names(checker("max_lookups = 20").check(MAIL, envelope=FROM_BANK)) == {"DNS_TIMEOUT"}
    assert len(dns.asked) <= 20


def test_threads_and_running_loops_can_check(checker):
    check = checker().check

    async def inside_a_loop():
        return check(MAIL, envelope=FROM_BANK)

    with ThreadPoolExecutor(8) as threads:
        verdicts = list(threads.map(lambda _: asyncio.run(inside_a_loop()), range(16)))
    assert all(names(verdict) == PASSED for verdict in verdicts)


def test_score_looks_up_side_by_side_and_in_forked_workers(dns, config, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    for number in range(400):
        (folder / f"{number}.eml").write_bytes(arrived(f"d{number % 20}.example"))
    dns.publish({"*.example": "v=spf1 +all"})
    dns.hold_until = 10
    lines = run("score", "--json", "--workers", 2, "--config", config(), folder).stdout.splitlines()
    assert [names_in(line) for line in lines] == [["SPF_PASS"]] * 400


def names_in(line):
    found = [finding["name"] for finding in json.loads(line)["findings"]]
    return [name for name in found if name.startswith(("SPF", "DNS"))]


def test_learn_looks_up_and_train_does_not(dns, config, tmp_path):
    for label in ("ham", "spam"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.eml").write_bytes(arrived(f"{label}.example") + label.encode())
    sources = ["--ham", tmp_path / "ham", "--spam", tmp_path / "spam"]
    assert main(["train", "--workers", "1", "--config", str(config()), *map(str, sources)]) == 0
    assert dns.asked == []
    (tmp_path / "new.eml").write_bytes(arrived("bank.example"))
    assert main(["learn", "--spam", "--config", str(config()), str(tmp_path / "new.eml")]) == 0
    assert "_dmarc.bank.example" in dns.asked


def test_waiting_for_dns_stalls_no_other_message(dns, config):
    dns.records["*.silent.example", "TXT"] = dns.SILENCE
    with Server("spamd", "--config", config("timeout_seconds = 60")) as server:
        waiting = [connect(server) for _ in range(12)]
        for number, connection in enumerate(waiting):
            verb = "REPORT" if number % 2 else "SYMBOLS"
            connection.sendall(request(verb, arrived(f"d{number}.silent.example")))
        wait_for(lambda: sum(name.startswith("d") for name in dns.asked) == 12, seconds=20)
        assert b"DMARC_PASS" in ask(server, request("SYMBOLS", arrived("bank.example")))
        for connection in waiting:
            with connection, pytest.raises(BlockingIOError):
                connection.setblocking(False)
                connection.recv(1)


def test_without_a_resolver_no_dns_library_is_loaded():
    script = (
        "import sys, mailfilter\n"
        "mailfilter.Filter().tag(sys.stdin.buffer.read())\n"
        "print(*{'dns', 'spf', 'dkim', 'dmarc', 'asyncio'} & set(sys.modules))"
    )
    message = signed(arrived("bank.example"))
    result = subprocess.run([sys.executable, "-c", script], input=message, capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"\n")


def test_the_system_resolver_is_the_one_in_resolv_conf(tmp_path, monkeypatch, caplog):
    need_root("a server on port 53")
    monkeypatch.setattr(resolver, "RESOLV_CONF", str(tmp_path / "resolv.conf"))
    (tmp_path / "config.toml").write_text('[dns]\nresolver = "system"')
    check = Filter(config=tmp_path / "config.toml").check
    assert names(check(MAIL, envelope=FROM_BANK)) == {"DNS_TIMEOUT"}
    assert "resolv.conf is unreadable" in caplog.text
    with ScriptedDns("127.77.53.1", 53) as dns:
        (tmp_path / "resolv.conf").write_text("search lan.example\nnameserver 127.77.53.1\n")
        dns.publish({"bank.example": "v=spf1 +all"})
        assert names(check(MAIL, envelope=FROM_BANK)) == {"SPF_PASS"}
        assert sorted(dns.asked) == ["_dmarc.bank.example", "_dmarc.example", "bank.example"]


def test_the_probe_reports_a_resolver_that_fails(dns):
    dns.records[".", "NS"] = dns.FAILURE
    assert [one.works for one in probe(DnsSettings(dns.address))] == [False]
    assert probe(DnsSettings()) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("127.0.0.1", ("127.0.0.1", 53)),
        ("127.0.0.1:5353", ("127.0.0.1", 5353)),
        ("::1", ("::1", 53)),
        ("[::1]:54", ("::1", 54)),
        ("localhost:53", None),
        ("127.0.0.1:70000", None),
        ("", None),
    ],
)
def test_the_resolvers_address(text, expected):
    if expected:
        assert DnsSettings(text).address() == expected
    else:
        with pytest.raises(ValueError, match="an IP address"):
            DnsSettings(text)
