"""Unpacks the measuring corpora, and formats tables of results."""

import argparse
import sys
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path

MAILFILTER = str(Path(sys.executable).with_name("mailfilter"))
TRAINABLE = ("spamassassin", "trec06", "modern")

Labelled = list[tuple[Path, bool]]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--corpora",
        type=Path,
        default=Path("../shared/corpora"),
        help="the folder of NAME.tar.xz files (default: %(default)s)",
    )
    return parser


def unpack(corpora: Path, name: str, scratch: Path) -> Path:
    packed = corpora / f"{name}.tar.xz"
    if not packed.exists():
        sys.exit(f"{packed} is missing; name the corpora's folder with --corpora")
    if not (scratch / name).exists():
        with tarfile.open(packed) as archive:
            archive.extractall(scratch, filter="data")
    return scratch / name


def messages(corpus: Path, part: str) -> Labelled:
    """The files of train/ or test/, in order of arrival, each with whether it is spam."""
    rows = (line.split("\t") for line in (corpus / "index.tsv").read_text().splitlines())
    return [(corpus / path, label == "spam") for label, path in rows if path.startswith(part)]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
