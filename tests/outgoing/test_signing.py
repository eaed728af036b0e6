"""Keys as other programs make them, and signatures as other programs check them."""

import base64
import re
import subprocess
import tomllib

import dkim
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.outgoing import SigningSettings
from mailfilter.errors import ConfigError
from mailfilter.outgoing.signing import Key, new_key_file, signatures
from tests.mail import command
from tests.peers import opendkim
from tests.peers.dns import ScriptedDns
from tests.peers.smtp import crlf
from tests.support import letter, program

NAME = "s1._domainkey.example.org"
MESSAGE = crlf(letter(sender="ada@example.org"))


def key_in(folder, content):
    (folder / "key").write_bytes(content)
    return Key(SigningSettings("example.org", "s1", str(folder / "key")))


def signed(key, message=MESSAGE):
    (value,) = signatures([key], message.partition(b"\r\n\r\n")[0], message)
    return crlf(b"DKIM-Signature: " + value) + message


def output(name, *arguments, stdin=b""):
    words = [program(name), *map(str, arguments)]
    return subprocess.run(words, input=stdin, capture_output=True, check=True).stdout


def joined(zone_text):
    return "".join(re.findall(r'"([^"]*)"', zone_text))


def test_opendkims_key_works_however_it_was_saved(tmp_path):
    output("opendkim-genkey", "-d", "example.org", "-s", "s1", "-D", tmp_path)
    pem, record = (tmp_path / "s1.private").read_bytes(), joined((tmp_path / "s1.txt").read_text())
    der = output("openssl", "pkey", "-outform", "DER", stdin=pem)
    older = output("openssl", "rsa", "-traditional", stdin=pem)
    for content in (pem, older, b"\xef\xbb\xbf" + crlf(pem), der, base64.encodebytes(der)):
        key = key_in(tmp_path, content)
        assert key.matches(record)
    assert opendkim.verifies(signed(key), NAME, record)


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
def test_rspamds_key_works(kind, tmp_path):
    flags = "-d", "example.org", "-s", "s1", "-t", kind, "-k", tmp_path / "theirs"
    record = joined(output("rspamadm", "dkim_keygen", *flags).decode())
    key = key_in(tmp_path, (tmp_path / "theirs").read_bytes())
    assert key.matches(record)
    assert opendkim.verifies(signed(key), NAME, record)


def test_a_key_that_cannot_be_used_is_refused_by_name(tmp_path):
    pem = new_key_file("rsa")
    for content in (
        b"",
        pem[:200],
        output("openssl", "pkey", "-pubout", stdin=pem),
        output("openssl", "pkey", "-aes128", "-passout", "pass:secret", stdin=pem),
        output("openssl", "genpkey", "-algorithm", "ed448"),
        opendkim.Key(bits=512).pem,
    ):
        with pytest.raises(ConfigError, match=f"{tmp_path}/key: .*RSA"):
            key_in(tmp_path, content)


def test_a_second_from_or_a_changed_body_breaks_the_signature(tmp_path):
    key = key_in(tmp_path, new_key_file("rsa"))
    message, record = signed(key), key.record.encode()
    forged = b"From: eve@example.org\r\n" + message, message.replace(b"noon", b"one")
    results = [dkim.verify(one, dnsfunc=lambda *_, **__: record) for one in (message, *forged)]
    assert results == [True, False, False]
    assert re.search(rb"h=from:[^;]*from;", message)


TEXT = st.lists(st.sampled_from([b"a", b"b=", b" ", b"\t", b"\xfc", b";", b"\r\n "])).map(b"".join)


@pytest.fixture(scope="module")
def quick_key(tmp_path_factory):
    return key_in(tmp_path_factory.mktemp("key"), new_key_file("ed25519"))


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.sampled_from([b"To", b"SUBJECT", b"X-Other"]), TEXT), max_size=14),
    st.lists(TEXT, max_size=4),
)
def test_dkimpy_verifies_any_folding_and_white_space(quick_key, fields, lines):
    header = b"".join(b"%b:%b\r\n" % field for field in [*fields, (b"From", b" a@example.org")])
    message = signed(quick_key, header + b"\r\n" + b"".join(line + b"\r\n" for line in lines))
    assert dkim.verify(message, dnsfunc=lambda *_, **__: quick_key.record.encode())


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
def test_signing_key_prints_settings_and_a_record_that_doctor_compares(kind, tmp_path):
    flags = "signing-key", "Bücher.example", "--algorithm", kind, "--config", tmp_path / "c.toml"
    printed = command(*flags).stdout.decode()
    name, strings = re.search(r"# (\S+)\. IN TXT (.*)", printed).groups()
    assert name == "s1._domainkey.xn--bcher-kva.example"
    assert max(map(len, strings.split('"'))) <= 255
    path = tmp_path / tomllib.loads(printed)["signing"][0]["key_file"]
    before = path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600
    assert (command(*flags, check=False).returncode, path.read_bytes()) == (64, before)

    with ScriptedDns() as resolver:
        relative = printed.replace(f"{tmp_path}/", "")
        (tmp_path / "c.toml").write_text(f'dns.resolver = "{resolver.address}"\n{relative}')
        for records, status, said in (
            ({}, 2, b"is not in DNS"),
            ({name: opendkim.Key(kind).record}, 2, b"does not match"),
            ({name: joined(strings)}, 0, b"matches the key"),
        ):
            resolver.publish(records)
            result = command("doctor", "--config", tmp_path / "c.toml", check=False)
            assert (result.returncode, said in result.stdout) == (status, True), result.stdout
