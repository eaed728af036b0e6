"""The examples for Exim and Sendmail, in the real programs. Neither uses DNS or delivers.

Their Debian packages conflict with Postfix's, so they are unpacked into the folder that
$MAILFILTER_UNPACKED names. nss_wrapper supplies the user and the host name that Exim looks up.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.peers.base import PATIENCE, adapted, need_root, open_folder
from tests.peers.dns import ScriptedDns
from tests.peers.server import Server
from tests.peers.smtp import stuffed
from tests.support import GTUBE, ROOT, letter, program, unavailable, wanted

FORGERIES = "X-Spam-Flag: YES\nX-Spammer: stays\nx-spam-flag: NO\nX-SPAM-FLAG: yes\n"
EXIM_MAIN = """\
primary_hostname = mx.example.org
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
keep_environment =
host_lookup =
rfc1413_hosts =
tls_advertise_hosts =
queue_only
acl_smtp_rcpt = accept control = dkim_disable_verify
"""
SENDMAIL_MAIN = """\
include(`{cf}m4/cf.m4')
OSTYPE(`linux')
define(`QUEUE_DIR', `{folder}/spool')
define(`STATUS_FILE', `{folder}/statistics')
define(`confDOMAIN_NAME', `mx.example.org')
define(`ALIAS_FILE', `')
define(`confDELIVERY_MODE', `queueonly')
define(`confSERVICE_SWITCH_FILE', `{folder}/switch')
define(`confHOSTS_FILE', `{folder}/hosts')
define(`confDONT_PROBE_INTERFACES', `True')
define(`confTO_IDENT', `0')
define(`confLOG_LEVEL', `0')
define(`confQUEUE_LA', `1000')
define(`confREFUSE_LA', `1000')
FEATURE(`nocanonify')
FEATURE(`accept_unresolvable_domains')
{example}
MAILER(`smtp')
"""
# Sendmail resolves the host's name before it reads its settings. An address needs no DNS.
RENAME_HOST = (
    "import os, socket, sys; socket.sethostname('127.0.0.1'); os.execv(sys.argv[1], sys.argv[1:])"
)


class Unpacked:
    def __init__(self, root, folder):
        self.root, self.folder = root, folder
        for name, text in {
            "passwd": "root:x:0:0::/:/bin/sh\nDebian-exim:x:65534:65534::/:/bin/false\n",
            "group": "root:x:0:\nDebian-exim:x:65534:\n",
            "hosts": "127.0.0.1 mx.example.org localhost\n",
            "switch": "hosts files\naliases files\n",
        }.items():
            (folder / name).write_text(text)
        (wrapper,) = root.glob("usr/lib/*/libnss_wrapper.so")
        self._environment = {
            "PATH": os.defpath,
            "LD_LIBRARY_PATH": f"{root}/usr/lib:{wrapper.parent}",
            "LD_PRELOAD": str(wrapper),
            "NSS_WRAPPER_PASSWD": f"{folder}/passwd",
            "NSS_WRAPPER_GROUP": f"{folder}/group",
            "NSS_WRAPPER_HOSTS": f"{folder}/hosts",
            "NSS_WRAPPER_HOSTNAME": "mx.example.org",
        }

    def run(self, path, *arguments, turns=(), stdin=b"", launcher=()):
        """Return stdout and stderr. Each of `turns` is sent only after an SMTP reply."""
        if not (self.root / path).exists():
            unavailable(f"{path} is not unpacked in $MAILFILTER_UNPACKED")
        command = [program("timeout"), str(PATIENCE), *launcher, self.root / path, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        errors, output = self.folder / "stderr", b""
        with (
            errors.open("wb") as stderr,
            subprocess.Popen(command, env=self._environment, stderr=stderr, **pipes) as process,
        ):
            for turn in turns:
                for line in process.stdout:
                    output += line
                    if re.match(rb"\d{3} ", line):
                        break
                process.stdin.write(turn)
            output += process.communicate(stdin)[0]
        assert process.returncode == 0, errors.read_text()
        return output.decode(), errors.read_text()


@pytest.fixture
def unpacked(enter):
    root = os.environ.get("MAILFILTER_UNPACKED") or unavailable("$MAILFILTER_UNPACKED is not set")
    need_root("Exim and Sendmail")
    return Unpacked(Path(root).resolve(), enter(open_folder()))


def session(*messages, helo="client.example", sender="ada@example.com"):
    yield f"EHLO {helo}\r\n".encode()
    for message in messages:
        yield from (f"MAIL FROM:<{sender}>\r\n".encode(), b"RCPT TO:<ben@example.org>\r\n")
        yield from (b"DATA\r\n", stuffed(message) + b".\r\n")
    yield b"QUIT\r\n"


@pytest.fixture
def spamd(enter):
    return enter(Server("spamd"))


@pytest.fixture
def exim(unpacked, spamd):
    folder = unpacked.folder
    (folder / "spool").mkdir()
    os.chown(folder / "spool", 65534, 65534)
    example = adapted(ROOT / "examples/exim/spam.conf", {"783": spamd.port})
    (folder / "exim.conf").write_text(EXIM_MAIN.format(folder=folder) + example)
    command = ["usr/sbin/exim4", "-C", folder / "exim.conf"]
    return lambda *arguments, **options: unpacked.run(*command, *arguments, **options)


def test_exims_spam_condition(exim, spamd):
    def trace(message):
        replies, steps = exim("-bh", "127.0.0.9", turns=session(message))
        assert "250 OK id=" in replies, steps
        return steps

    spam, ham = trace(letter(GTUBE)), trace(wanted())
    assert "X-Spam-Score: 1000.0" in spam
    assert "the GTUBE test string" in spam
    assert "X-Spam-Flag: YES" in spam
    assert "X-Spam-Report: mailfilter: ham" in ham
    assert "X-Spam-Flag: YES" not in ham
    assert spamd.log.count("command=REPORT user=nobody") == 2
    spamd.kill()
    assert "all spamd servers failed" in trace(wanted())


class TestWithAResolver:
    """Exim passes the client in its Received field, and the sender in X-Envelope-From."""

    @pytest.fixture
    def spamd(self, enter, tmp_path):
        dns = enter(ScriptedDns())
        dns.publish({"bank.example": "v=spf1 ip4:127.0.0.9 -all", "evil.example": "v=spf1 +all"})
        dns.publish({"_dmarc.bank.example": "v=DMARC1; p=reject"})
        (tmp_path / "config.toml").write_text(f'[dns]\nresolver = "{dns.address}"\n')
        return enter(Server("spamd", "--config", tmp_path / "config.toml"))

    def test_a_forgery_is_flagged_and_the_real_sender_passes(self, exim, spamd):
        claims = "X-Envelope-From: <ada@bank.example>\nReturn-Path: <ada@bank.example>\n"
        for client, sender, fields, findings in [
            ("127.0.0.9", "ada@bank.example", "", {"SPF_PASS", "DMARC_PASS"}),
            ("127.0.0.9", "", "", {"SPF_PASS", "DMARC_PASS"}),
            ("127.0.0.9", "eve@evil.example", claims, {"SPF_PASS", "DMARC_FAIL"}),
            ("127.0.0.10", "ada@bank.example", "", {"SPF_FAIL", "DMARC_FAIL"}),
            ("127.0.0.10", "", "", {"SPF_FAIL", "DMARC_FAIL"}),
        ]:
            message = letter(sender="ada@bank.example", extra=fields)
            turns = session(message, helo="bank.example", sender=sender)
            _, steps = exim("-bh", client, turns=turns)
            logged = spamd.log.splitlines()[-1]
            assert set(re.findall(r"(?:SPF|DMARC)_[A-Z]+", logged)) == findings, logged
            assert ("X-Spam-Flag: YES" in steps) == ("DMARC_FAIL" in findings)


def test_exim_queues_our_verdict_and_no_forged_one(exim):
    replies, _ = exim("-bs", turns=session(wanted(extra=FORGERIES), letter(GTUBE, extra=FORGERIES)))
    ham, spam = (exim("-Mvc", name)[0] for name in re.findall(r"250 OK id=(\S+)", replies))
    assert re.findall("(?im)^x-spam-flag.*", ham) == []
    assert re.findall("(?im)^x-spam-flag.*", spam) == ["X-Spam-Flag: YES"]
    assert re.match(r"X-Spam-Report: mailfilter: ham .*\n( +\S.*\n)+X-Spam-Score: ", ham)


def test_sendmail_queues_our_verdict_and_no_forged_one(unpacked, enter):
    own_name = [program("unshare"), "--uts"]
    if subprocess.run([*own_name, "true"], capture_output=True).returncode:
        pytest.skip("this kernel gives no process a host name of its own")
    milter, folder = enter(Server("milter")), unpacked.folder
    (folder / "spool").mkdir(0o700)
    example = adapted(ROOT / "examples/milter/sendmail.mc", {"10027": milter.port})
    cf = f"{unpacked.root}/usr/share/sendmail/cf/"
    source = SENDMAIL_MAIN.format(cf=cf, folder=folder, example=example)
    config, _ = unpacked.run("usr/bin/m4", f"-D_CF_DIR_={cf}", stdin=source.encode())
    (folder / "sendmail.cf").write_text(config)
    messages = wanted(extra=FORGERIES), letter(GTUBE, extra=FORGERIES)
    command = ["usr/libexec/sendmail/sendmail", "-C", folder / "sendmail.cf", "-bs"]
    launcher = [*own_name, sys.executable, "-c", RENAME_HOST]
    replies, _ = unpacked.run(*command, turns=session(*messages), launcher=launcher)

    names = re.findall(r"250 2.0.0 (\w+) Message accepted", replies)
    assert re.findall(r"message id=(\w+)", milter.log) == names, replies
    for name, verdict, flags in zip(names, ("ham", "spam"), ([], ["YES"]), strict=True):
        fields = re.findall(r"(?m)^H\?.*?\?(.*)", (folder / f"spool/qf{name}").read_text("latin-1"))
        assert [field.split(":")[0] for field in fields[:2]] == [
            "Return-Path",
            "X-Spam-Checker-Version",
        ]
        assert {f"X-Spam-Verdict: {verdict}", "X-Spammer: stays"} <= set(fields)
        assert re.findall("(?im)^x-spam-flag: (.*)", "\n".join(fields)) == flags
