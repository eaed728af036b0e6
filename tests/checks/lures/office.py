"""Reads `lures.txt` and `wanted.txt`: model-written mail of an invented company.

A message starts with "== sender | subject", and for a lure " | the finding expected". In its text,
a line such as "@pdf words | link | QR code" attaches a file, and "\\n" there starts a new line.
"""

from email.message import EmailMessage
from pathlib import Path

from tests.featurize.documents import files

SITE = """
[site]
domains = ["fernhill.example"]
protected_names = { "Miriam Okafor" = ["miriam@fernhill.example", "m.okafor.home@gmail.com"] }
"""
_FILES = {
    "pdf": files.pdf,
    "docx": files.docx,
    "png": lambda text: files.qr(text),
    "svg": lambda text, link: f'<svg><a href="{link}"><text>{text}</text></a></svg>'.encode(),
    "html": lambda text, link="": f'<html><p>{text}</p><a href="{link}">OK</a></html>'.encode(),
    "eml": lambda text, link="": f"From: a@b.example\nSubject: Notice\n\n{text}\n{link}".encode(),
}


def messages(name):
    """By subject: the message, and the finding that it should get."""
    entries = Path(__file__).with_name(name).read_text().split("== ")[1:]
    return dict(map(_built, entries))


def _built(entry):
    heading, *lines = entry.strip().splitlines()
    sender, subject, expected, *_ = [*heading.split(" | "), ""]
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, "tom@fernhill.example", subject
    message["Date"], message["Message-ID"] = "Tue, 03 Mar 2026 10:00:00 +0000", "<1@out.example>"
    message.set_content("\n".join(line for line in lines if not line.startswith("@")))
    for kind, _, rest in [line[1:].partition(" ") for line in lines if line.startswith("@")]:
        if kind in _FILES:
            content = _FILES[kind](*[one.strip().replace("\\n", "\n") for one in rest.split("|")])
            message.add_attachment(content, "application", "octet-stream", filename=f"a.{kind}")
        else:
            message[kind] = rest
    return subject, (message.as_bytes(), expected)
