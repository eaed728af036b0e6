"""What reading a typical attachment costs, and what all decoding adds to `score`. Linux only.

python -m benchmarks.documents [FOLDER...]
"""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from PIL import Image

from benchmarks.corpora import print_table
from mailfilter.featurize import read_message
from mailfilter.featurize.documents import decoder
from tests.featurize.documents import files
from tests.support import MAILFILTER

REPEATS = 20
_ROWS = "\n".join(f"{row}  Oak shelf, 80 cm, oiled    4    39.50    158.00" for row in range(45))
FILES = {
    "Logo, 240 × 60 PNG": lambda: files.saved(files.photo((240, 60))),
    "Logo, 300 × 200 JPEG": lambda: files.saved(files.photo((300, 200)), "JPEG"),
    "Invoice, PDF of 2 pages with a QR code": lambda: files.pdf(_ROWS, qr="INV-1", pages=2),
    "Word file of 2 pages": lambda: files.docx(_ROWS * 2),
    "Photo, 12 megapixel JPEG": lambda: files.saved(files.photo(), "JPEG", quality=85),
    "Screenshot, 1920 × 1080 PNG": lambda: files.saved(
        files.photo((96, 54)).resize((1920, 1080), Image.Resampling.NEAREST)
    ),
}


def cpu_seconds(work):
    """Of this process and its children."""

    def used():
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(one.ru_utime + one.ru_stime for one in both)

    start = used()
    work()
    decoder.end_idle_processes()
    return used() - start


def file_cost(content):
    raw = files.carrying(files.attached("file", content))

    def read():
        decoder._blank.clear()
        read_message(raw)

    first = min(cpu_seconds(read) for _ in range(3))
    many = cpu_seconds(lambda: [read() for _ in range(REPEATS + 1)])
    return len(content) // 1000, f"{1000 * first:.0f}", f"{1000 * (many - first) / REPEATS:.1f}"


def score_cost(folder, state):
    """The calls to the decoder are replayed alone: two runs of `score` differ by more."""
    with mock.patch.object(decoder, "decode", return_value=[]) as decode:
        for path in filter(Path.is_file, sorted(folder.rglob("*"))):
            read_message(path.read_bytes())

    def replay():
        decoder._blank.clear()
        for call in decode.call_args_list:
            decoder.decode(*call.args)

    def score():
        subprocess.run(
            [MAILFILTER, "score", "--state", state, folder], capture_output=True, check=True
        )

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # one worker, whose decoder is counted
    whole, part = (min(cpu_seconds(work) for _ in range(2)) for work in (score, replay))
    return decode.call_count, f"{whole:.2f}", f"{part:.2f}", f"{part / (whole - part):+.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="mail to score")
    folders = parser.parse_args().folders
    rows = ([name, *file_cost(build())] for name, build in FILES.items())
    print_table("CPU ms", ["File", "KB", "With the decoder's start", "Later"], rows)
    with tempfile.TemporaryDirectory() as state:
        rows = ([folder.name, *score_cost(folder, state)] for folder in folders)
        print_table(
            "CPU seconds of `score`", ["Mail", "Files", "In all", "Decoding", "Added"], rows
        )


if __name__ == "__main__":
    main()
