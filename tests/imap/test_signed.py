"""`imap` with a resolver, on messages that are longer than it downloads."""

from mailfilter.imap.job import MAX_MESSAGE_BYTES
from tests.lookups.conftest import STRANGER, key, signed
from tests.peers.dns import ScriptedDns

FORWARDED = f"Return-Path: <a@bank.example>\nReceived: from x (x [{STRANGER}]) by mx.example.org\n"
FILE = b"Content-Type: image/png\nContent-Transfer-Encoding: base64\n"


def long_message(subject):
    header = f"From: ada@bank.example\nSubject: {subject}\n".encode()
    return header + FILE + b"\n" + (b"A" * 900 + b"\n") * (MAX_MESSAGE_BYTES // 800)


def test_a_long_signed_message_stays_and_a_long_forgery_goes(user, sorter):
    with ScriptedDns() as dns:
        dns.publish({"bank.example": "v=spf1 -all", "_dmarc.bank.example": "v=DMARC1; p=reject"})
        dns.publish({"s._domainkey.bank.example": key().record})
        sorter.other_tables = f'[dns]\nresolver = "{dns.address}"\n'
        sorter.set()
        genuine = user.receive(FORWARDED.encode() + signed(long_message("The plans")))
        forged = user.receive(FORWARDED.encode() + long_message("The drawings"))
        log = sorter.once()
    assert (user.holds("INBOX") == [genuine], user.holds("Junk") == [forged]) == (True, True), log
