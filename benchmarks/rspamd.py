"""Runs Debian's rspamd with its local rules alone, as a peer to measure against.

Its network checks and downloads are off, its resolver is on loopback, and it has a network
namespace to itself. Bayes needs Redis, so that is off too.
"""

import contextlib
import re
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.processes import program, serving, tree_cpu

_NETWORK_MODULES = "arc asn dkim dkim_signing dmarc fuzzy_check hfilter rbl rspamd_update spf surbl"
_DOWNLOAD = re.compile(r'(?<=[";+])https?://[^"]*')
_CONFIG = """
.include "$CONFDIR/common.conf"
options {
  .include "$CONFDIR/options.inc"
  .include(priority=10) "$CONFDIR/offline.inc"
}
logging { type = "file"; filename = "$DBDIR/log"; level = "info"; }
worker "normal" { bind_socket = "$DBDIR/scan"; count = 1; mime = true; }
"""
_OFFLINE = 'filters = "chartable,regexp"; dns { nameserver = ["127.0.0.1:9"]; retransmits = 1; }'
# Without a host name, it would look one up.
_REQUEST = b"POST /checkv2 HTTP/1.0\r\nHostname: a.example\r\nContent-Length: %d\r\n\r\n%b"
_COMPILING_SECONDS = 240


@contextlib.contextmanager
def rspamd(folder: Path) -> Iterator[Callable[[list[Path]], float]]:
    """Gives a function from messages to the CPU seconds that scanning them takes."""
    config = shutil.copytree("/etc/rspamd", folder / "config", ignore=_without_local_settings)
    (empty := folder / "empty.map").touch()
    for path in (config / "modules.d").iterdir():
        path.write_text(_DOWNLOAD.sub(f"file://{empty}", path.read_text()))
    for name in _NETWORK_MODULES.split():
        (config / "override.d" / f"{name}.conf").write_text("enabled = false;\n")
    (config / "override.d/phishing.conf").write_text("phishtank_enabled = false;\n")
    (config / "statistic.conf").write_text("# none\n")
    (config / "offline.inc").write_text(_OFFLINE)
    (config / "rspamd.conf").write_text(_CONFIG)
    places = {"CONFDIR": config, "LOCAL_CONFDIR": config, "DBDIR": folder, "RUNDIR": folder}
    command = [
        program("unshare"),
        "-rn",
        program("rspamd"),
        "-f",
        "-i",
        "-c",
        config / "rspamd.conf",
    ]
    command += [f"--var={name}={path}" for name, path in places.items()]

    def scan(mail: list[Path]) -> float:
        _wait_for_patterns(folder / "log")
        before = tree_cpu(pid)
        for path in mail:
            raw = path.read_bytes()
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(str(folder / "scan"))
                link.sendall(_REQUEST % (len(raw), raw))
                if b'"action"' not in link.makefile("rb").read():
                    sys.exit(f"rspamd gave no verdict on {path}")
        return tree_cpu(pid) - before

    with serving(command, folder / "scan") as pid:
        yield scan


def _without_local_settings(folder: str, names: list[str]) -> list[str]:
    is_local = folder.endswith(("local.d", "override.d"))
    return [name for name in names if is_local or name.startswith("rspamd.conf.")]


def _wait_for_patterns(log: Path) -> None:
    """It is much slower until Hyperscan has compiled its patterns, which is not counted."""
    deadline = time.monotonic() + _COMPILING_SECONDS
    while not re.search(r"\(normal\).*hyperscan database of \d+ regexps has been", log.read_text()):
        if time.monotonic() > deadline:
            sys.exit("rspamd did not compile its patterns")
        time.sleep(0.5)
