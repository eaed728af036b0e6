"""examples/dovecot/2.4/, in Debian 13's Dovecot on top of Debian's own settings.

Its packages are unpacked in $MAILFILTER_UNPACKED, and laid over /usr in a mount namespace. The two
scripts that call mailfilter are the same under 2.3 and tested there; here they only leave a trace.
"""

import contextlib
import imaplib
import os
import shutil
import signal
import smtplib
import subprocess
from pathlib import Path

import pytest

from tests.peers.base import accepts, adapted, need_root, open_folder, reserved_port, wait_for
from tests.support import ROOT, letter, program, unavailable

EXAMPLES, USER = ROOT / "examples", "ada@example.org"
LOCAL = """\
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
hostname = mail.example.org
sendmail_path = /bin/false
ssl = no
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
}}
"""
STAND_INS = {
    "mailfilter-learn": 'cat >/dev/null; echo "$@" >>{folder}/mail/lessons',
    "mailfilter-filter": 'printf "X-Judged-For: %s\\r\\n" "$1"; cat',
}


def install(root, folder, port):
    """As the walkthrough does."""
    etc = shutil.copytree(root / "usr/share/dovecot", folder / "etc")
    (etc / "conf.d/10-ssl.conf").unlink()
    (etc / "conf.d/auth-system.conf.ext").write_text("")
    (etc / "local.conf").write_text(LOCAL.format(folder=folder, port=port))
    (etc / "users").write_text(f"{USER}:{{PLAIN}}secret\n")
    moved = {
        "mailboxes": {
            "/var/vmail": folder / "mail",
            "/var/spool/postfix/private": folder,
            "uid = vmail": "uid = nobody",
            "gid = vmail": "gid = nogroup",
            "user = postfix": "user = root",
        },
        "personal": {"user = vmail": "user = nobody", "user = mailfilter": "user = nobody"},
    }
    for example in (EXAMPLES / "dovecot/2.4").glob("*.conf"):
        (etc / f"conf.d/95-{example.name}").write_text(
            adapted(example, moved.get(example.stem, {}))
        )
    for made in (etc / "sieve", folder / "mail"):
        made.mkdir()
    shutil.chown(folder / "mail", "nobody")
    for script in EXAMPLES.glob("*/*.sieve"):
        shutil.copy(script, etc / "sieve")
    for name, text in STAND_INS.items():
        (etc / "sieve" / name).write_text(f"#!/bin/sh\n{text.format(folder=folder)}\n")
        (etc / "sieve" / name).chmod(0o755)


@pytest.fixture
def dovecot(enter):
    root = Path(os.environ.get("MAILFILTER_UNPACKED", ""), "dovecot-2.4").resolve()
    if not root.exists():
        unavailable("Dovecot 2.4 is not unpacked in $MAILFILTER_UNPACKED")
    need_root("Dovecot")
    folder, port = enter(open_folder()), enter(reserved_port())
    install(root, folder, port)
    mounts = f"mount -t overlay -o lowerdir={root}/usr:/usr none /usr"
    mounts += f" && mount --bind {root}/usr/lib/dovecot /usr/lib/dovecot"  # hides those of 2.3
    mounts += f" && mount --bind {folder}/etc /etc/dovecot"
    isolated = [program("unshare"), "--mount", "sh", "-ec"]
    if subprocess.run([*isolated, mounts], capture_output=True).returncode:
        pytest.skip("this kernel gives no process an overlay of its own")
    start = f"{mounts}; doveconf -n; sievec /etc/dovecot/sieve; exec dovecot -F"
    environment = {"DOVECOT_HOSTDOMAIN": "localhost", "PATH": "/usr/sbin:/usr/bin"}
    log = enter((folder / "log").open("ab"))
    options = {"stdout": log, "stderr": log, "env": environment, "start_new_session": True}
    with subprocess.Popen([*isolated, start], **options) as process:
        try:
            wait_for(lambda: process.poll() is not None or accepts(port))
            assert process.poll() is None, (folder / "log").read_text()
            yield folder, port
        finally:
            print((folder / "log").read_text())  # pytest shows it on a failure
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_examples_deliver_file_and_teach(dovecot):
    folder, port = dovecot
    with smtplib.LMTP(str(folder / "dovecot-lmtp"), local_hostname="localhost") as lmtp:
        for fields in ("X-Spam-Verdict: ham\n", "X-Spam-Verdict: spam\nX-Spam-Flag: YES\n"):
            lmtp.sendmail("a@example.com", USER, letter(extra=fields).replace(b"\n", b"\r\n"))
    log, lessons = (folder / "log").read_text, folder / "mail/lessons"
    assert "Dovecot v2.4" in log()
    [wanted] = (folder / "mail" / USER).glob("Maildir/new/*")
    assert f"X-Judged-For: {USER}" in wanted.read_text(), log()
    assert not lessons.exists()
    with imaplib.IMAP4("127.0.0.1", port, timeout=60) as client:
        client.login(USER, "secret")
        client.create("Trash")
        for source, target in (("Junk", "Trash"), ("INBOX", "Junk"), ("Junk", "INBOX")):
            assert client.select(source) == ("OK", [b"1"]), log()
            assert client.uid("MOVE", "1:*", target)[0] == "OK"
    moves = [f"--ham {USER} Trash", f"--spam {USER}", f"--ham {USER} INBOX"]
    assert lessons.read_text().splitlines() == moves, log()
    assert "Error" not in log()
