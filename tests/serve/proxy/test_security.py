"""Who may relay, and TLS and AUTH on either side."""

import ipaddress
import ssl

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from mailfilter.config.servers import ProxySettings
from mailfilter.errors import ConfigError
from mailfilter.serve.access import Access, Networks
from mailfilter.serve.listening import Address
from tests.peers.base import make_certificate, reserved_port, wait_for
from tests.peers.smtp import Client
from tests.support import letter

STRANGER = "127.0.0.2"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_listening_beyond_loopback_needs_a_list(host):
    with pytest.raises(ConfigError, match="open relay"):
        Access(Address(host, 25), (), ())
    access = Access(Address(host, 25), ("192.0.2.0/24",), ())
    forwarders = Networks("xforward_clients", ProxySettings().xforward_clients)
    for client, is_trusted in (("192.0.2.9", True), ("2001:db8::1", False)):
        assert access.trusts(ipaddress.ip_address(client)) == is_trusted
        assert ipaddress.ip_address(client) not in forwarders
    assert not access.is_ours("postmaster")


def test_strangers_may_write_only_to_our_domains(start, hop):
    port = start(hop.url, "--accept-domains", "Example.org", "--accept-clients", "127.0.0.1").port
    foreign = [
        "a@x",
        "a@sub.example.org",
        "a@example.org.x",
        "a",
        "example.org",
        "@example.org:a@x",
    ]
    routed = ["a%x@example.org", "x!a@example.org", '"a@x"@example.org', "@x:a@example.org"]
    with Client(port, source=STRANGER) as client:
        client.ask("MAIL FROM:<>")
        for address in foreign + routed:
            assert client.ask(f"RCPT TO:<{address}>").startswith("550 5.7.1"), address
        assert not any(command.startswith(b"RCPT") for command in hop.commands)
        for address in ("a@EXAMPLE.org", "Postmaster"):
            assert client.ask(f"RCPT TO:<{address}>").startswith("250")
    with Client(port) as client:
        assert client.send(letter(), "a@x").startswith("250")


def test_a_strangers_claims_are_not_believed(start, hop):
    hop.extensions = ("AUTH PLAIN", "XFORWARD ADDR")
    with Client(start(hop.url, "--accept-domains", "x").port, source=STRANGER) as client:
        assert "XFORWARD" not in client.offers
        assert client.ask("XFORWARD ADDR=192.0.2.1").startswith("550")
        client.ask("MAIL FROM:<> AUTH=boss@x")
    assert hop.commands[1:3] == [b"XFORWARD ADDR=127.0.0.2", b"MAIL FROM:<> AUTH=<>"]


def test_a_strange_helo_stays_out_of_the_received_line(proxy, hop):
    with Client(proxy.port, "EHLO a)\rX-Spam-Flag: NO") as client:
        client.send(letter())
    assert hop.mail[0].content.startswith(b"Received: from unknown ([127.0.0.1])\r\n")


@pytest.fixture
def certificate(tmp_path):
    return make_certificate(tmp_path)


def test_starttls_forgets_everything_said_before_it(start, hop, certificate):
    proxy = start(hop.url, "--tls-certificate", certificate[0], "--tls-key", certificate[1])
    with Client(proxy.port) as client:
        assert "STARTTLS" in client.offers
        client.ask("MAIL FROM:<>")
        assert client.ask("STARTTLS\r\nEHLO injected").startswith("220")
        client.secure(ssl.create_default_context(cafile=certificate[0]))
        assert client.ask("RCPT TO:<a@x>").startswith("503")
        assert client.ask("MAIL FROM:<>").startswith("503")
        assert "STARTTLS" not in client.ask("EHLO client.example")
        assert client.ask("STARTTLS").startswith("503")
        assert client.send(letter("x\n" * 500_000)).startswith("250")
        assert client.ask("QUIT").startswith("221")
    assert b"with ESMTPS id" in hop.mail[0].content
    assert "internal error" not in proxy.log


def test_a_failed_handshake_frees_its_connection(start, hop, certificate):
    files = ("--tls-certificate", certificate[0], "--tls-key", certificate[1])
    proxy = start(hop.url, *files, "--max-connections", 1, "--idle-seconds", 2)

    def admitted():
        client = Client(proxy.port, hello=None)
        return client if client.greeting.startswith("220") else client.close()

    for fault in ("plain text", "hang-up", "silence"):
        with wait_for(admitted) as client:
            client.ask("STARTTLS")
            if fault == "plain text":
                client.socket.sendall(b"this is not TLS\r\n")
            while fault != "hang-up" and client.socket.recv(1000):
                pass
    wait_for(admitted).close()
    assert "internal error" not in proxy.log


class Submission:
    """A next hop that wants TLS, and a password where it offers STARTTLS."""

    def __init__(self, port, certificate, implicit=False, without=()):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*certificate)
        self.url = f"smtp://127.0.0.1:{port}"
        self.logins = []
        tls = {"ssl_context": context} if implicit else {"tls_context": context}
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=port,
            server_hostname="next.example",
            ready_timeout=60,
            authenticator=self.check,
            auth_exclude_mechanism=without,
            auth_required=not implicit,
            **tls,
        )

    def check(self, server, session, envelope, mechanism, login):
        self.logins.append(mechanism)
        return AuthResult(success=tuple(login) == (b"ada", "sécret".encode()), handled=False)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


@pytest.fixture
def login(tmp_path):
    (tmp_path / "password").write_bytes("sécret\r\n".encode("utf-8-sig"))
    return "--relay-user", "ada", "--relay-password-file", tmp_path / "password"


@pytest.mark.parametrize(("without", "used"), [((), "PLAIN"), (("PLAIN",), "LOGIN")])
def test_starttls_and_auth_on_the_way_out(start, enter, certificate, login, without, used):
    hop = enter(Submission(enter(reserved_port()), certificate, without=without))
    proxy = start(hop.url, "--relay-tls", "starttls", "--relay-ca-file", certificate[0], *login)
    assert enter(Client(proxy.port)).send(letter("x\n" * 100_000)).startswith("250")
    assert set(hop.logins) == {used}

    login[-1].write_text("wrong")
    proxy.reload()
    assert enter(Client(proxy.port)).send(letter()).startswith("451")
    assert "refused AUTH: 535" in proxy.log


def test_implicit_tls_on_the_way_out(start, enter, certificate):
    hop = enter(Submission(enter(reserved_port()), certificate, implicit=True))
    proxy = start(hop.url, "--relay-tls", "implicit", "--relay-ca-file", certificate[0])
    assert enter(Client(proxy.port)).send(letter()).startswith("250")


@pytest.mark.parametrize("fault", ["unknown issuer", "wrong name"])
def test_an_unverified_next_hop_gets_no_password(start, enter, tmp_path, login, fault):
    theirs = make_certificate(
        tmp_path, "DNS:a.example" if fault == "wrong name" else "IP:127.0.0.1"
    )
    trusted = theirs if fault == "wrong name" else make_certificate(tmp_path / "other")
    hop = enter(Submission(enter(reserved_port()), theirs))
    proxy = start(hop.url, "--relay-tls", "starttls", "--relay-ca-file", trusted[0], *login)
    assert enter(Client(proxy.port)).send(letter()).startswith("451")
    assert hop.logins == []
    assert "certificate verify failed" in proxy.log


def test_tls_is_never_skipped(start, hop, enter, login):
    proxy = start(hop.url, "--relay-tls", "starttls", *login)
    assert enter(Client(proxy.port)).send(letter()).startswith("451")
    hop.extensions, hop.script = ("STARTTLS",), {"STARTTLS": "220 Go\r\n250 Injected"}
    assert enter(Client(proxy.port)).send(letter()).startswith("451")
    assert {command.split()[0] for command in hop.commands} == {b"EHLO", b"STARTTLS"}
    assert "plain text after" in proxy.log


def test_tls_is_not_tried_unasked(proxy, hop):
    hop.extensions = ("STARTTLS",)
    with Client(proxy.port) as client:
        assert client.send(letter()).startswith("250")
    assert b"STARTTLS" not in hop.commands
