"""The units in examples/systemd, checked without running systemd."""

import re
import shutil
import subprocess
import textwrap

import pytest

from mailfilter.cli import build_parser
from tests.peers.base import adapted
from tests.support import MAILFILTER, ROOT, program, run

EXAMPLES = ROOT / "examples/systemd"
SERVICES = [
    f"mailfilter-{name}.service"
    for name in ("proxy", "spamd", "milter", "imap", "train", "web", "digest")
]


@pytest.fixture
def units(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "units")
    for name in SERVICES:
        text = adapted(EXAMPLES / name, {"/usr/local/bin/mailfilter": MAILFILTER})
        (folder / name).write_text(text)
    return folder


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


def complaints(units):
    # A misspelt key is only a warning, so the exit status is not enough.
    result = analyze("verify", *units.glob("*.service"), *units.glob("*.timer"))
    return result.returncode, [line for line in result.stderr.splitlines() if "mailfilter" in line]


def test_the_units_pass_verify(units):
    assert complaints(units) == (0, [])
    with (units / "mailfilter-.service.d/common.conf").open("a") as file:
        file.write("ProtectSistem=strict\n")
    assert complaints(units)[1]


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_is_sandboxed_and_runs_a_real_command(units, name):
    result = analyze("security", "--offline=true", "--threshold=25", units / name)
    assert result.returncode == 0, result.stdout + result.stderr
    (command,) = re.findall(r"^ExecStart=\S+ (.*)", (units / name).read_text(), re.MULTILINE)
    assert build_parser().parse_args(command.split()).run


def test_the_user_is_made(tmp_path):
    (tmp_path / "etc").mkdir()
    command = [program("systemd-sysusers"), "--root", tmp_path, "--dry-run", "-"]
    text = (EXAMPLES / "sysusers.conf").read_text()
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert re.search("Creating user '?mailfilter", result.stderr)


def test_the_user_unit_passes_verify_as_shipped_and_as_init_prints_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    said = run("init", "maildir", "--config", tmp_path / "100% mine.toml").stdout.decode()
    printed = textwrap.dedent(re.search(r"(?s)    \[Service\].*default.target\n", said)[0])
    shipped = adapted(
        EXAMPLES / "user/mailfilter.service", {"%h/.local/bin/mailfilter": MAILFILTER}
    )
    assert "MAILFILTER_SERVER=unix:/run/user/" in said
    for text in (printed, shipped):
        assert "--listen unix:%t/mailfilter.sock" in text
        (unit := tmp_path / "mailfilter.service").write_text(text)
        result = analyze("--user", "verify", unit)
        assert (result.returncode, "mailfilter" in result.stderr) == (0, False), result.stderr
