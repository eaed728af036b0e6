"""A small company's mail, all of it model-written. Nothing may be trained on it.

In `unwanted.txt` and `wanted.txt` a message starts with "== kind | sender | subject". In its text,
"[words](address)" is a link, {to} is the reader's address and {b64} the same in base64. A line such
as "@pdf name | words | link | QR code" attaches a file, "@inside" says that a colleague sent it,
and any other "@Name value" is a header field.

The "-mild" files hold lures in ordinary business prose, and their genuine twins. They were written
by a model that had read the checks' phrases.
"""

import base64
import hashlib
import html
import re
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from pathlib import Path
from typing import NamedTuple

from tests.featurize.documents import files

SITE = """
[site]
domains = ["alderbrook.example"]
protected_names = { "Helen Varga" = ["helen@alderbrook.example", "helen.varga.home@gmail.com"] }
"""
READER = "sam@alderbrook.example"
_LINK = re.compile(r"\[([^]]+)\]\((\S+)\)")


class Letter(NamedTuple):
    wording: str
    kind: str
    subject: str
    is_spam: bool
    is_held_out: bool  # no check was designed on this half's spam
    entry: str

    @property
    def raw(self):
        return _built(self.entry)


def letters():
    for path in sorted(Path(__file__).parent.glob("*.txt")):
        label, _, wording = path.stem.partition("-")
        for entry in re.split(r"(?m)^== ", path.read_text("utf-8"))[1:]:
            kind, _, subject = entry.partition("\n")[0].split(" | ")
            is_spam, is_held_out = label == "unwanted", _digest(entry)[0] % 2 == 1
            yield Letter(wording or "usual", kind, subject, is_spam, is_held_out, entry)


def _digest(entry):
    return hashlib.sha256(entry.partition("\n")[0].encode()).digest()


def _built(entry):
    digest, encoded = _digest(entry), base64.b64encode(READER.encode()).decode()
    heading, *lines = entry.replace("{to}", READER).replace("{b64}", encoded).strip().splitlines()
    extras = [line[1:].partition(" ")[::2] for line in lines if line.startswith("@")]
    message = EmailMessage()
    for name, value in _fields(heading, dict(extras), digest).items():
        message[name] = value
    text = "\n\n".join(line for line in lines if not line.startswith("@"))
    message.set_content(_LINK.sub(r"\1: \2", text))
    if _LINK.search(text) or digest[1] % 2:
        page = _LINK.sub(r'<a href="\2">\1</a>', html.escape(text, quote=False))
        page = page.replace("\n\n", "</p><p>")
        page = f'<html><body style="font-family:Arial,sans-serif"><p>{page}</p></body></html>'
        message.add_alternative(page, subtype="html")
    for kind, rest in extras:
        if kind in _FILES:
            name, *parts = [one.strip().replace("\\n", "\n") for one in rest.split("|")]
            media_type, build = _FILES[kind]
            message.add_attachment(build(*parts), *media_type.split("/"), filename=name)
    for number, part in enumerate(one for one in message.walk() if one.is_multipart()):
        part.set_boundary(f"----=_Part_{number}_{digest[8:14].hex()}")
    return message.as_bytes()


def _fields(heading, extras, digest):
    _, sender, subject = heading.split(" | ")
    domain = parseaddr(sender)[1].partition("@")[2]
    date = formatdate(1_772_400_000 + int.from_bytes(digest[2:4]) * 20)
    client = "10.0.0" if "inside" in extras else "203.0.113"
    return {
        "Return-Path": f"<{parseaddr(sender)[1]}>",
        "Received": f"from mail.{domain} (mail.{domain} [{client}.{digest[4] % 250 + 1}]) by "
        f"mx.alderbrook.example (Postfix) with ESMTPS id {digest[5:10].hex().upper()} "
        f"for <{READER}>; {date}",
        "From": sender,
        "To": READER,
        "Subject": subject,
        "Date": date,
        "Message-ID": f"<{digest[10:22].hex()}@{domain}>",
    } | {name: value for name, value in extras.items() if name[0].isupper()}


def _page(text, link, trick=""):
    action = {
        "password": f'<form action="{link}"><input name="p" type="password"></form>',
        "redirect": f'<script>window.location.href = "{link}";</script>',
    }.get(trick, f'<a href="{link}">Open</a>')
    return f"<html><body><p>{text}</p>{action}</body></html>".encode()


def _drawing(text, link, trick=""):
    shown = f'<text x="20" y="40">{text}</text>'
    if trick:
        shown += f'<script>window.location.href = "{link}";</script>'
    elif link:
        shown = f'<a href="{link}">{shown}</a>'
    return f'<svg xmlns="http://www.w3.org/2000/svg">{shown}</svg>'.encode()


def _mail(sender, subject, text):
    fields = f"From: {sender}\nTo: {READER}\nSubject: {subject}\n"
    return f"{fields}Content-Type: text/plain; charset=utf-8\n\n{text}\n".encode()


def _invitation(summary, text):
    event = f"DTSTART:20260312T100000Z\nSUMMARY:{summary}\nDESCRIPTION:{text}"
    return f"BEGIN:VCALENDAR\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n".encode()


_WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_FILES = {
    "pdf": ("application/pdf", files.pdf),
    "docx": (_WORD, files.docx),
    "qr": ("image/png", files.qr),
    "html": ("text/html", _page),
    "svg": ("image/svg+xml", _drawing),
    "eml": ("application/octet-stream", _mail),
    "ics": ("text/calendar", _invitation),
}
