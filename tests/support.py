"""Ways to reach the command, outside programs and the shared measuring material."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
MAILFILTER = str(Path(sys.executable).with_name("mailfilter"))
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def unpack_corpus(name, folder):
    if not (folder / name).exists():
        with tarfile.open(shared(f"corpora/{name}.tar.xz")) as archive:
            archive.extractall(folder, filter="data")
    return folder / name


def unavailable(reason):
    """Skip, except where CI has promised that every outside program is there."""
    if os.environ.get("MAILFILTER_REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of an outside program that the test needs."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or unavailable(f"{name} is not installed")


def run(*arguments, stdin=b"", check=True, **options):
    """Run the installed command."""
    result = subprocess.run(
        [MAILFILTER, *map(str, arguments)], input=stdin, capture_output=True, timeout=300, **options
    )
    if check:
        assert result.returncode == 0, result.stderr.decode()
    return result


def letter(body="Shall we meet at noon?", subject="Lunch", sender="ada@example.com", extra=""):
    return (
        f"From: {sender}\nTo: ben@example.org\nDate: Tue, 03 Mar 2026 10:00:00 +0000\n"
        f"{extra}Subject: {subject}\n\n{body}\n"
    ).encode()


def wanted(extra=""):
    """A letter whose verdict is clearly ham, for tests that need one."""
    body = "Ben wrote:\n> Does the patch build for you?\n\nYes, thanks. I think it fixes the bug."
    thread = "Message-ID: <2@example.com>\nIn-Reply-To: <1@example.org>\n"
    return letter(body, "Re: the patch", extra=thread + extra)
