"""Reads a file of row numbers, from 1, that names the test rows of a table.

Numbers are set apart by white space, commas or semicolons; `#` starts a comment. Anything else
raises DataError with the line.
"""

import re
from pathlib import Path

import numpy as np
import webencodings

from mailfilter.errors import DataError, one_line
from mailfilter.models.base import Bools

MAX_BYTES = 1 << 20
MIN_OF_EACH_CLASS = 10

_CELL = re.compile(r'[^\s,;"]+')
_GROUPED = re.compile(r'"\d,\d{3}"|^\s*\d,\d{3}\s*$')
_ROW_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0{1,2})?")


def read_test_rows(path: Path, labels: Bools) -> Bools:
    """A mask over the table's rows."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise DataError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
    tested = np.zeros(len(labels), np.bool_)
    for number, line in enumerate(webencodings.decode(content, "utf-8")[0].splitlines(), 1):
        line = line.partition("#")[0]
        if grouped := _GROUPED.search(line):
            cause = "could be one row or two; save the numbers without a thousands separator"
            raise DataError(f"{path}: line {number}: {grouped[0].strip()} {cause}")
        for cell in _CELL.findall(line):
            row = _ROW_NUMBER.fullmatch(cell)
            if not row or not 1 <= int(row[1]) <= len(labels):
                cause = f"is not a row number from 1 to {len(labels)}"
                raise DataError(f"{path}: line {number}: {one_line(cell, 40)!r} {cause}")
            tested[int(row[1]) - 1] = True
    for side, rows in (("test", tested), ("training", ~tested)):
        spam = int(labels[rows].sum())
        if min(spam, ham := int(rows.sum()) - spam) < MIN_OF_EACH_CLASS:
            raise DataError(
                f"{path}: leaves {ham:,} wanted and {spam:,} spam as {side} rows; "
                f"each side needs at least {MIN_OF_EACH_CLASS} of each"
            )
    return tested
