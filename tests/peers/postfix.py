"""A private Postfix. It uses no DNS, and can deliver only to the transport that it is given."""

import contextlib
import shutil
import subprocess

from tests.peers.base import PATIENCE, accepts, need_root, open_folder, reserved_port, wait_for
from tests.support import program

DOMAIN = "example.org"

_MAIN = """\
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.org
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
mydestination =
alias_maps =
alias_database =
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_peername_lookup = no
default_transport = error:no other destination
relay_transport = error:no other destination
local_transport = error:no other destination
virtual_mailbox_domains = {domain}
virtual_mailbox_maps = inline:{{ {mailboxes} }}
virtual_transport = {transport}
local_header_rewrite_clients =
in_flow_delay = 0
"""
_SERVICES = """\
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n - 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
smtp unix - - n - - smtp
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    def __init__(self, folder, port):
        self.folder = folder
        self.port = port

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def wait_for_log(self, text, count=1):
        wait_for(lambda: self.log.count(text) >= count, lambda: self.log)

    def command(self, name, *arguments):
        """Run one of Postfix's commands, such as postqueue, on this instance."""
        command = [program(name), "-c", self.folder / "config", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr + self.log
        return result.stdout


@contextlib.contextmanager
def postfix(transport, *, users=("ada", "ben"), main="", master="smtp inet n - n - - smtpd\n"):
    """Take mail for `users` at DOMAIN, and hand it to a transport such as lmtp:inet:HOST:PORT.

    `main` and `master` are added to main.cf and master.cf. The `smtp inet` service of `master`
    is moved from port 25 to `.port`.
    """
    program("postfix")
    need_root("Postfix")
    with open_folder() as folder, reserved_port() as port:
        for name in ("config", "queue", "data"):
            (folder / name).mkdir()
        shutil.chown(folder / "data", "postfix")
        mailboxes = ", ".join(f"{user}@{DOMAIN}=yes" for user in users)
        (folder / "config/main.cf").write_text(
            _MAIN.format(folder=folder, domain=DOMAIN, mailboxes=mailboxes, transport=transport)
            + main
        )
        services = f"\n{master}".replace("\nsmtp inet", f"\n127.0.0.1:{port} inet")
        (folder / "config/master.cf").write_text(_SERVICES + services)
        instance = Postfix(folder, port)
        instance.command("postfix", "start")
        try:
            wait_for(lambda: accepts(port), lambda: instance.log)
            yield instance
        finally:
            instance.command("postfix", "abort")
