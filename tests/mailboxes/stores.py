"""Mail as programs store and pack it, and the command run in this process."""

import base64
import bz2
import functools
import gzip
import io
import lzma
import plistlib
import sys
import tarfile
import zipfile
from typing import NamedTuple

from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.intake import entry_in
from mailfilter.ledger.opening import open_ledger
from mailfilter.mailboxes.items import Mailbox
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.mailboxes.tally import Tally
from mailfilter.state.folder import SITE
from tests.support import letter

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ENVELOPE = b"From ada@example.com Tue Mar  3 10:00:00 2026\n"
TAKEOUT = b"From 1234@xxx Tue Mar 03 10:00:00 +0000 2026\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]
OUTLOOK_MSG = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
PDF = b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\nendobj\n"


class Ended(NamedTuple):
    status: int
    out: str
    err: str


def about(subject, **options):
    return letter(f"All about {subject}.", subject, **options)


def mbox_of(*messages, envelope=ENVELOPE):
    return b"".join(envelope + message + b"\n" for message in messages)


def takeout_of(labels, encode=False):
    """`labels` gives each subject its X-Gmail-Labels."""

    def field(text):
        return f"=?UTF-8?B?{base64.b64encode(text.encode()).decode()}?=" if encode else text

    messages = (
        f"X-GM-THRID: 1\nX-Gmail-Labels: {field(text)}\n".encode() + about(subject)
        for subject, text in labels.items()
    )
    return mbox_of(*messages, envelope=TAKEOUT).replace(b"\n", b"\r\n")


def emlx_of(message, flags=1):
    return b"%-10d\n%b%b" % (len(message), message, plistlib.dumps({"flags": flags}))


def folder_with(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def taken_in(**paths):
    """The entries that `train` would make of these paths, by kind, and its tally."""
    sorter, tally = Sorter([Mailbox(str(path), kind) for kind, path in paths.items()]), Tally()
    read = functools.partial(entry_in, Engine(load_config()).examine)
    return list(tally.read_all(read, sorter.messages(sorter.mailboxes))), tally


def learned(owner=SITE):
    """Each subject in the ledger, and whether it is spam."""
    with open_ledger(load_config()) as ledger:
        rows = ledger.extracts(ledger.rows(owner))
        return {unpack(extract).message.subject: row.is_spam for row, extract in rows}
