"""Sends the sample messages through the real proxy, and shows where each one lands.

Everything stays on loopback and in a temporary folder; your own settings are not read.
"""

import email
import os
import smtplib
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).with_name("messages")
MAILFILTER = Path(sys.executable).with_name("mailfilter")
ROW = "{:<20}{:<11}{:>7}  {}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        maildir = Path(folder, "Maildir")
        command = [str(MAILFILTER), "proxy", "--listen", "127.0.0.1:0"]
        command += ["--relay", f"maildir:{maildir}", "--state", f"{folder}/state"]
        command += ["--config", os.devnull]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                send_samples(wait_for_port(proxy), maildir)
            finally:
                proxy.terminate()
    print("\nThe filter is untrained here, so it is cautious. Teach it with `mailfilter train`.")


def wait_for_port(proxy: "subprocess.Popen[str]") -> int:
    line = ""
    for line in proxy.stderr or ():
        if "listening on" in line:
            return int(line.rpartition(":")[2])
    sys.exit(f"The proxy did not start: {line.strip()}")


def send_samples(port: int, maildir: Path) -> None:
    print(f"Sending over SMTP to the proxy on 127.0.0.1:{port}\n")
    print(ROW.format("Message", "Verdict", "Score", "Folder"))
    seen: set[Path] = set()
    with smtplib.SMTP("127.0.0.1", port, "localhost", timeout=60) as client:
        for sample in sorted(SAMPLES.glob("*.eml")):
            content = sample.read_bytes().replace(b"\n", b"\r\n")
            client.sendmail("demo@example.com", "ben@example.org", content)
            (stored,) = set(maildir.glob("**/new/*")) - seen
            seen.add(stored)
            tags = email.message_from_bytes(stored.read_bytes())
            folder = "Junk" if stored.parent.parent.name == ".Junk" else "Inbox"
            print(ROW.format(sample.name, tags["X-Spam-Verdict"], tags["X-Spam-Score"], folder))


if __name__ == "__main__":
    main()
