"""The inside of test_walkthrough: prepares the private machine, follows the page, and uses it."""

import imaplib
import json
import os
import re
import smtplib
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

from tests.peers.base import wait_for
from tests.peers.dns import ScriptedDns
from tests.support import ROOT, letter

ADA, PASSWORD, CONSOLE_PASSWORD = "ada@example.org", "choose a password", "twelve grey herons"
CONSOLE = "http://127.0.0.1:10028"

# Starts what the units say, as their user and with their environment, but without their sandbox.
SYSTEMCTL = r"""
for unit; do case $unit in
    postfix) postfix start ;;
    dovecot) dovecot </dev/null >/var/log/start.mail 2>&1 ;;
    *.timer) test -f "/etc/systemd/system/$unit" ;;
    mailfilter-*)
        cd /etc/systemd/system
        value() { sed -n "s/^$1=//p" "$unit.service" mailfilter-.service.d/common.conf; }
        [ "$1" != reload ] || exec kill -HUP "$(cat "/run/$unit.pid")"
        run="setpriv --reuid $(value User) --regid $(value User) --clear-groups"
        run="$run env -i -C / $(value Environment) $(value ExecStart)"
        umask "$(value UMask)"
        [ "$(value Type)" != oneshot ] || exec $run
        $run </dev/null >"/var/log/$unit" 2>&1 &
        echo $! >"/run/$unit.pid"
        until grep -q 'listening on' "/var/log/$unit"; do kill -0 $!; sleep 0.1; done ;;
esac; done
"""


def shell(commands, typed=""):
    command = ["bash", "-euc", commands]
    result = subprocess.run(command, input=typed, capture_output=True, text=True)
    print(f"$ {commands}{result.stdout}{result.stderr}")
    assert result.returncode == 0, logs()
    return result.stdout


def logs():
    return subprocess.getoutput("tail -n 30 /var/log/mailfilter-* /var/log/*.mail")


def prepare(scratch, mailfilter):
    assert os.getpid() == 1, "this would change the real machine"
    shell(f"""ip link set lo up; mount -t tmpfs none {scratch}; mount -t tmpfs none /run
        for folder in /etc /opt /usr/local /var; do
            mkdir -p {scratch}/upper$folder {scratch}/work$folder
            layers=lowerdir=$folder,upperdir={scratch}/upper$folder,workdir={scratch}/work$folder
            mount -t overlay -o $layers none $folder
        done
        rm -f /etc/resolv.conf; echo nameserver 127.0.0.1 >/etc/resolv.conf
        postconf -e maillog_file=/var/log/postfix.mail inet_protocols=ipv4 smtpd_peername_lookup=no
        printf 'log_path = /var/log/dovecot.mail\\nlisten = 127.0.0.1\\n' >/etc/dovecot/local.conf
        """)
    program = scratch / "installed"
    for path, script in {
        program: f'exec {mailfilter} "$@"',
        scratch / "apt-get": "true",
        scratch / "pipx": f'cp {program} "$PIPX_BIN_DIR/mailfilter"',
        scratch / "systemctl": SYSTEMCTL,
    }.items():
        path.write_text(f"#!/bin/sh\nset -e\n{script}\n")
        path.chmod(0o755)
    os.environ.clear()
    os.environ.update(HOME=str(scratch), PATH=f"{scratch}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin")
    (scratch / ".profile").touch()


def follow_the_page(dns):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.DOTALL)
    for block in blocks:
        if "doveadm fetch" in block:
            wait_for(lambda: len(list(Path("/var/vmail").glob("**/new/*"))) == 2, logs)
            wait_for(lambda: len(history()) == 2, logs)
            assert re.search(r"Junk\nhdr.x-spam-status: Yes", shell(block.splitlines()[0]))
        said = shell(f". ~/.profile\n{block}", CONSOLE_PASSWORD)
        for name, strings in re.findall(r"# (\S+)\. IN TXT (.*)", said):
            dns.publish({name: "".join(strings.split('"')[1::2])})


def history():
    return list(map(json.loads, shell(". ~/.profile; mailfilter history --json").splitlines()))


def is_learned_as_spam(*flags):
    command = (
        f". ~/.profile; mailfilter score --json {' '.join(flags)} examples/messages/1-lunch.eml"
    )
    return "this message was learned as spam" in shell(command)


def move_to_junk():
    with imaplib.IMAP4("127.0.0.1") as client:
        client.login(ADA, PASSWORD)
        client.select()
        assert client.uid("MOVE", "1", "Junk")[0] == "OK"
    wait_for(lambda: is_learned_as_spam("--user", ADA), logs)
    assert not is_learned_as_spam()


def correct_in_the_console():
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())

    def visit(path, **form):
        data = urllib.parse.urlencode(form).encode() if form else None
        request = urllib.request.Request(CONSOLE + path, data, {"Origin": CONSOLE})
        return browser.open(request).read().decode()

    visit("/login", password=CONSOLE_PASSWORD)
    [scan] = re.findall(r'href="(/history/\d+)', visit("/history?verdict=ham"))
    [token, *_] = re.findall(r'name="token" value="([^"]+)"', visit(scan))
    visit(scan, token=token, label="spam")
    assert is_learned_as_spam()
    visit(scan, token=token, label="undo")
    assert not is_learned_as_spam("--user", ADA)


def share_a_message():
    """Ada has junked this message, and Bo has not. It comes to both, and through an alias."""
    shell("""echo "bo@example.org:$(doveadm pw -p other)" >>/etc/dovecot/users
        echo "bo@example.org yes" >>/etc/postfix/mailboxes
        echo "team@example.org ada@example.org,bo@example.org" >/etc/postfix/virtual
        postmap /etc/postfix/mailboxes /etc/postfix/virtual
        postconf -e virtual_alias_maps=hash:/etc/postfix/virtual; postfix reload""")
    lunch = (ROOT / "examples/messages/1-lunch.eml").read_text()

    def holds(folder):
        return [path.read_text() for path in Path("/var/vmail", folder).glob("[cn]??/*")]

    junk, inbox = f"{ADA}/Maildir/.Junk", "bo@example.org/Maildir"
    before = len(holds(junk))
    for recipients in ([ADA, "bo@example.org"], ["team@example.org"]):
        with smtplib.SMTP("127.0.0.1", 25, "localhost") as client:
            client.sendmail("ben@example.com", recipients, lunch)
    wait_for(lambda: (len(holds(junk)) - before, len(holds(inbox))) == (2, 2), logs)
    assert all(copy.endswith(lunch) and "X-Spam-Flag" not in copy for copy in holds(inbox))

    shell("chmod 0 /etc/mailfilter/config.toml")  # now only the running milter can judge
    with smtplib.SMTP("127.0.0.1", 25, "localhost") as client:
        client.sendmail("ben@example.com", ADA, lunch)
    wait_for(lambda: len(holds(junk)) - before == 3, logs)
    shell("chmod 644 /etc/mailfilter/config.toml")


def write_to_a_customer():
    with smtplib.SMTP("127.0.0.1", 587, "localhost") as client:
        client.starttls()
        client.login(ADA, PASSWORD)
        client.sendmail(ADA, "cy@example.net", letter(sender=ADA).decode())
    bounces = "doveadm fetch -u ada@example.org body from mailer-daemon"  # it quotes what left
    wait_for(lambda: "d=example.org; s=s1;" in subprocess.getoutput(bounces), logs)
    reply = letter(sender="cy@example.net").decode()
    command = ". ~/.profile; mailfilter score --json"
    wait_for(lambda: "KNOWN_CORRESPONDENT" in shell(command, reply), logs)


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), sys.argv[2])
    with ScriptedDns(port=53) as dns:
        follow_the_page(dns)
        correct_in_the_console()
        move_to_junk()
        share_a_message()
        write_to_a_customer()
        shell("systemctl start mailfilter-train; . ~/.profile; mailfilter doctor")
