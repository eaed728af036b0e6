"""One message to each user, about their newly held and junked mail.

Mail counts as announced only once the relay has taken its digest, so a failed one comes next time.
"""

import email.policy
import email.utils
import re
import socket
import time
from collections.abc import Iterator
from email.message import EmailMessage

import jinja2

from mailfilter.checks.seal import DIGEST_SUBJECT
from mailfilter.config.settings import Config
from mailfilter.history.query import Query
from mailfilter.history.records import Record
from mailfilter.history.store import open_history
from mailfilter.quarantine.release import RefusedError, send
from mailfilter.quarantine.store import Held, Quarantine, is_local
from mailfilter.state.folder import SITE

_UNDELIVERED = ("quarantine", "reject", "defer", "bounce")
_JUNK_DAYS = 8  # enough for a weekly timer
# Where a mail program would see a link: a scheme's colon, and a dot in a host's name.
_LINK_MARK = re.compile(r":(?=/)|(?<=\w)[.。．](?=[^\W\d]{2})")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mailfilter.quarantine"),
    autoescape=jinja2.select_autoescape(),
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["unlinked"] = lambda text: _LINK_MARK.sub(r"[\g<0>]", text)
_TEMPLATES.filters["day"] = lambda seconds: time.strftime("%-d %b", time.localtime(seconds))


def send_digests(quarantine: Quarantine) -> Iterator[str | RefusedError]:
    """Gives each address that got one, or why it did not."""
    config = quarantine.config
    with quarantine.taking_turns("digest"):
        junked = _newly_junked(quarantine)
        sql = "SELECT DISTINCT owner FROM mailfilter_held WHERE state = 'new'"
        owners = {owner for (owner,) in quarantine.query(sql)} | junked.keys()
        for owner in sorted(owners if quarantine.owner is None else owners & {quarantine.owner}):
            held, junk = quarantine.select("owner=? AND state='new'", owner), junked.get(owner, [])
            if not (held or junk):  # released meanwhile
                continue
            address = owner if "@" in owner else held[0].recipient  # an alias may name a login
            content = _written(config, address, quarantine.new_link(owner), held, junk)
            try:
                send(quarantine, "", address, content, SITE)
            except RefusedError as error:
                yield error
                continue
            quarantine.mark(held, "announced")
            if junk:
                sql = """INSERT INTO mailfilter_digests VALUES (?, ?)
                    ON CONFLICT (owner) DO UPDATE SET latest = excluded.latest"""
                quarantine.query(sql, owner, max(record.time for record in junk))
            yield address


def _newly_junked(quarantine: Quarantine) -> dict[str, list[Record]]:
    config, junked = quarantine.config, dict[str, list[Record]]()
    if config.actions.runs_beside_another:  # a trial junks nothing
        return junked
    latest = dict(quarantine.query("SELECT owner, latest FROM mailfilter_digests"))
    query = Query(verdict="spam", direction="incoming", since=time.time() - _JUNK_DAYS * 86_400)
    with open_history(config) as history:
        for record in history.records(query):
            for owner in record.people if record.action not in _UNDELIVERED else ():
                is_new = record.time > latest.get(owner, 0) and owner not in record.corrections
                if is_new and "@" in owner and is_local(config, owner):
                    junked.setdefault(owner, []).append(record)
    return junked


def _written(config: Config, to: str, link: str, held: list[Held], junked: list[Record]) -> bytes:
    domain = to.rpartition("@")[2] if "@" in to else socket.gethostname()
    counts = [
        f"{len(mail):,} {fate}" for mail, fate in ((held, "held"), (junked, "junked")) if mail
    ]
    # Addresses are set raw and never refolded: the parser raises on some that a mail server takes.
    message = EmailMessage(email.policy.SMTP.clone(utf8=not to.isascii(), refold_source="none"))
    author = config.quarantine.digest_from or f"postmaster@{domain}"
    message.set_raw("From", f"Spam filter <{author}>")
    message.set_raw("To", to)
    message.set_raw("Message-ID", email.utils.make_msgid(domain=socket.gethostname()))
    message["Subject"] = DIGEST_SUBJECT + ", ".join(counts)
    message["Date"] = email.utils.formatdate(localtime=True)
    message["Auto-Submitted"] = "auto-generated"  # so that no absence notice answers (RFC 3834)
    facts = {"to": to, "link": link, "held": held, "junked": junked, "settings": config.quarantine}
    text, html = (_TEMPLATES.get_template(f"digest.{end}").render(facts) for end in ("txt", "html"))
    message.set_content(text, cte="quoted-printable")
    message.add_alternative(html, "html", cte="quoted-printable")
    return message.as_bytes()
