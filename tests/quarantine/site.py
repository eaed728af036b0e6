"""A site with quarantine on, whose relay keeps what it is given."""

import contextlib
import email
import email.policy
import io
import json
import re

from mailfilter.cli import build_parser
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.quarantine.store import open_quarantine
from tests.peers.smtp import crlf
from tests.support import letter

ADA, BEN, CY = (f"{name}@example.org" for name in ("ada", "ben", "cy"))
SELLER = "offers@shop.example"
# A rule makes the spam, so that no test hangs on the text model's points.
CONFIG = """{top}
[[rules]]
name = "MARKED"
body = "zqxspam"
points = 30
[actions]
quarantine_score = 20
{actions}
[quarantine]
relay = "{relay}"
{quarantine}
"""


def spam(subject="Offer", sender=SELLER, body="", extra=""):
    return crlf(letter(f"zqxspam {body}", subject, sender, extra))


def unsealed(message):
    rest, count = re.subn(rb"\AX-Mailfilter-Seal: .*\n", b"", message)
    assert count == 1, message[:500]
    return rest


def parts_of(digest):
    """Its text and its HTML."""
    message = email.message_from_bytes(digest, policy=email.policy.default)
    return [message.get_body([kind]).get_content() for kind in ("plain", "html")]


def link_in(digest):
    [link] = re.findall(r"https?://\S+", parts_of(digest)[0])
    return link


class Site:
    def __init__(self, folder, relay):
        self.file, self.relay = folder / "config.toml", relay
        self.configure()

    def configure(self, top="", actions="", quarantine="", relay=None):
        relay = relay or self.relay.url
        self.file.write_text(
            CONFIG.format(top=top, actions=actions, quarantine=quarantine, relay=relay)
        )
        self.config = load_config(self.file)

    def run(self, *words):
        """A command in this process. Returns what it printed."""
        arguments = build_parser(words[0]).parse_args([*words, "--config", str(self.file)])
        with contextlib.redirect_stdout(io.StringIO()) as output:
            assert not arguments.run(arguments)
        return output.getvalue()

    def held(self, *flags):
        lines = self.run("quarantine", "list", "--json", *flags).splitlines()
        return [json.loads(line) for line in lines]

    def hold(self, raw, *recipients, mail_from=SELLER):
        case = Engine(self.config).assess(raw, Envelope(mail_from=mail_from, recipients=recipients))
        with open_quarantine(self.config) as quarantine:
            return quarantine.hold(raw, case, recipients)

    def tests(self, raw, user=None, **envelope):
        return Engine(self.config).scan(raw, Envelope(**envelope), user).outcome.tests

    def delivered(self):
        """What the relay got since the last call, by recipient."""
        got = {}
        while self.relay.mail:
            mail = self.relay.mail.pop(0)
            for line in mail.recipients:
                address = re.search(rb"<(.*)>", line)[1].decode()
                assert address not in got, "delivered twice"
                got[address] = mail.content
        return got
