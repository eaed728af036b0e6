"""Messages built to be slow or large. As a program, it writes them into a folder."""

import sys
from pathlib import Path


def nested(depth):
    opening = "".join(
        f"Content-Type: multipart/mixed; boundary={n}x\n\n--{n}x\n" for n in range(depth)
    )
    return f"{opening}\ntext\n".encode()


def html(markup):
    return f"Content-Type: text/html\n\n{markup}".encode()


MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"
FILE = b"--b\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"
HOSTILE = {
    "nested parts": lambda: nested(5_000),
    "nested messages": lambda: b"Content-Type: message/rfc822\n\n" * 5_000,
    "sibling parts": lambda: MIXED + b"--b\nContent-Type: text/html\n\n<p>x\n" * 50_000,
    "many fields": lambda: b"Received: from a by b\n" * 20_000 + b"\nx",
    "long subject": lambda: b"Subject: " + b"=?utf-8?Q?a?= " * 30_000 + b"\n\nx",
    "starred subject": lambda: b"Subject: spam " + b"*" * 400_000 + b"\n\nx",
    "open words": lambda: b"Subject: " + b"=?a?Q?x? " * 40_000 + b"\n\nx",
    "pasted images": lambda: html("<img src='data:;base64," + "A=\n" * 6_000_000),
    "semicolons": lambda: b"Content-Type: text/plain" + b";" * 400_000 + b"\n\nx",
    "nested tags": lambda: html("<div>" * 200_000),
    "open formatting": lambda: html(
        "<p>" + "".join(f"<b id={n}>" for n in range(4000)) + "<p>x" * 4000
    ),
    "attributes": lambda: html(f"<a {' '.join(f'a{n}' for n in range(200_000))}>"),
    "attachment": lambda: MIXED + FILE + (b"QUJD" * 19 + b"\n") * 550_000 + b"--b\n\nx\n--b--\n",
    "past the scanned part": lambda: b"Subject: a\n\n" + b"line\n" * 16_000_000,
}

if __name__ == "__main__":
    for name, build in HOSTILE.items():
        (Path(sys.argv[1]) / name).write_bytes(build())
