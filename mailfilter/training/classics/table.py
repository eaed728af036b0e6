"""Reads a CSV with Spambase's 57 features and a label, as spreadsheets and scripts save it.

A file may have up to 32 MB and 50,000 rows. One that is missing or unreadable raises
MissingInputError; anything wrong or ambiguous in it raises DataError with the cause and the line.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import webencodings

from mailfilter.errors import DataError, MissingInputError, describe, one_line
from mailfilter.featurize.spambase import CHARACTERS, FEATURE_NAMES, KERNLAB_NAMES, WORDS
from mailfilter.models.base import Bools, Floats
from mailfilter.state.folder import shipped

MAX_BYTES = 32 * 1024 * 1024
MAX_ROWS = 50_000

_COLUMNS = (*FEATURE_NAMES, "spam")
_PERCENTAGES = len(WORDS) + len(CHARACTERS)
_DELIMITERS = ",;\t| "
_MAX_TITLE_ROWS = 20
_MAX_TITLE_CELLS = 20
_MAX_LINE = 65_536
_LABELS = {
    **dict.fromkeys(("spam", "true", "yes"), True),
    **dict.fromkeys(("ham", "nonspam", "false", "no"), False),
}
_NUMBERED_HEADER = [str(column) for column in range(len(_COLUMNS))]  # pandas' default
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"\+?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")


@dataclass(frozen=True, eq=False)
class Table:
    """`features` is rows × 57, in the order of FEATURE_NAMES; `labels` is True for spam."""

    features: Floats
    labels: Bools


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Refusal(Exception):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {cause}" if line else cause)


def bundled_table() -> Table:
    return read_table(shipped("spambase.csv"))


def read_table(path: Path | str) -> Table:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MissingInputError(one_line(describe(error), 500)) from None
    try:
        if len(content) > MAX_BYTES:
            raise _Refusal(f"larger than the limit of {MAX_BYTES >> 20} MB")
        return _parse(webencodings.decode(content, "utf-8")[0])
    except _Refusal as refusal:
        raise DataError(one_line(f"{path}: {refusal}", 500)) from None


def _parse(text: str) -> Table:
    if "\0" in text:
        raise _Refusal("not a text file; save it as CSV in UTF-8")
    delimiter = max(_DELIMITERS, key=lambda delimiter: _known_cells(text, delimiter))
    # Two passes, so that the cells of the whole file are never in memory at once.
    decimal_mark = _decimal_mark(_data_rows(text, delimiter)) or ("." if delimiter == "," else None)
    features, labels = [], []
    for line, (*cells, label) in _data_rows(text, delimiter):
        values = [_value(cell, column, decimal_mark, line) for column, cell in enumerate(cells)]
        features.append(np.array(values))
        labels.append(_label(label, line))
    if not labels:
        raise _Refusal(f"no rows of data; expected {len(FEATURE_NAMES)} features and a label")
    if len(set(labels)) == 1:
        raise _Refusal(f"every row is {'spam' if labels[0] else 'ham'}; training needs both")
    return Table(np.array(features), np.array(labels))


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """The rows that are neither blank nor comments, without padding or empty cells at the end."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            while cells and not cells[-1]:
                cells.pop()
            # A long row is no comment: it starts with "#N/A", or is a header as numpy writes it.
            if len(cells) > _MAX_TITLE_CELLS or (cells and not cells[0].startswith("#")):
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise _Refusal("a quotation mark is misplaced or never closed", line) from None


def _lines(text: str) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if len(line) > _MAX_LINE:
            raise _Refusal(f"longer than the limit of {_MAX_LINE:,} characters", number)
        yield line


def _known_cells(text: str, delimiter: str) -> int:
    """How well `delimiter` fits: the most numbers or column names that it finds in an early row."""
    most = 0
    try:
        for row in islice(_rows(text[: 16 * _MAX_LINE], delimiter), _MAX_TITLE_ROWS + 1):
            most = max(most, _numbers(row) + _names(row))
    except _Refusal:
        pass  # reported by the real pass, if this delimiter is still the best
    return most


def _numbers(row: _Row) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.replace(",", "."))) for cell in row.cells)


def _names(row: _Row) -> int:
    return sum(_plain_name(cell) in _COLUMN_OF_NAME for cell in row.cells)


def _plain_name(name: str) -> str:
    # OpenML writes char_freq_; as char_freq_%3B.
    return re.sub(r"^#|[\s_-]", "", unquote(name)).lower()


_COLUMN_OF_NAME = {
    **{_plain_name(name): column for column, name in enumerate(_COLUMNS)},
    **{_plain_name(name): column for column, name in enumerate(KERNLAB_NAMES)},
    **dict.fromkeys(("class", "label", "type", "isspam", "target"), len(FEATURE_NAMES)),
}


def _data_rows(text: str, delimiter: str) -> Iterator[_Row]:
    """The rows of data, each cut down to Spambase's columns in Spambase's order."""
    rows = _rows(text, delimiter)
    first = _skip_titles(rows)
    if first is None:
        return
    if _names(first) > _numbers(first):
        positions, width = _positions(first), len(first.cells)
        rows = (row for row in rows if row.cells != first.cells)  # joined files repeat the header
    elif _numbers(first) > len(first.cells) / 2 and first.cells != _NUMBERED_HEADER:
        positions, width = list(range(len(_COLUMNS))), len(_COLUMNS)
        rows = chain([first], rows)
    else:
        raise _Refusal(
            "unknown column names; use Spambase's (word_freq_make ... spam), "
            "or remove the header and keep its order",
            first.line,
        )
    least = max(positions) + 1
    for count, (line, cells) in enumerate(rows, start=1):
        if count > MAX_ROWS:
            raise _Refusal(f"more than the limit of {MAX_ROWS:,} rows", line)
        if not least <= len(cells) <= width:
            raise _Refusal(f"expected {width} values, found {len(cells)}", line)
        yield _Row(line, [cells[position] for position in positions])


def _skip_titles(rows: Iterator[_Row]) -> _Row | None:
    """The header or the first row of data. A title above it is short, and is not just numbers."""
    titles = []
    for row in islice(rows, _MAX_TITLE_ROWS + 1):
        if len(row.cells) > _MAX_TITLE_CELLS or _numbers(row) == len(row.cells):
            return row
        titles.append(row)
    if titles:
        raise _Refusal(
            f"expected {len(_COLUMNS)} columns, found {len(titles[0].cells)}", titles[0].line
        )
    return None


def _positions(header: _Row) -> list[int]:
    """Where each of Spambase's columns stands. Other columns, such as row numbers, are ignored."""
    found: dict[int, int] = {}
    for position, name in enumerate(header.cells):
        column = _COLUMN_OF_NAME.get(_plain_name(name))
        if column is not None and found.setdefault(column, position) != position:
            other = header.cells[found[column]]
            raise _Refusal(f"the columns {other!r} and {name!r} mean the same", header.line)
    if missing := [name for column, name in enumerate(_COLUMNS) if column not in found]:
        others = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise _Refusal(f"the header lacks the column {missing[0]!r}{others}", header.line)
    return [found[column] for column in range(len(_COLUMNS))]


def _decimal_mark(rows: Iterator[_Row]) -> str | None:
    """The first mark in a percentage. Those end at 100, so it cannot be grouping thousands."""
    for row in rows:
        if mark := re.search("[.,]", "".join(row.cells[:_PERCENTAGES])):
            return mark[0]
    return None


def _value(cell: str, column: int, decimal_mark: str | None, line: int) -> float:
    if cell == "0":  # most are
        return 0.0
    number, fault = cell, None
    most = 100 if column < _PERCENTAGES else 10**9
    if column >= _PERCENTAGES and (grouped := _GROUPED.fullmatch(cell)):
        if decimal_mark is None and re.fullmatch(r"\+?\d+[.,]\d{3}", cell):
            fault = "could be a fraction or thousands; save it without grouping, or with 4 decimals"
        elif grouped[1] != decimal_mark:
            number = cell.replace(grouped[1], "")
    if decimal_mark and {".": ",", ",": "."}[decimal_mark] in number:
        fault = f"does not use the file's decimal mark {decimal_mark!r}"
    number = number.replace(",", ".")
    if not _NUMBER.fullmatch(number):
        fault = "is not a number"
    elif not 0 <= float(number) <= most:
        fault = fault or f"is not from 0 to {most:,}"
    if fault:
        raise _Refusal(f"{_COLUMNS[column]}: {one_line(cell, 40)!r} {fault}", line)
    return float(number)


def _label(cell: str, line: int) -> bool:
    number = cell.replace(",", ".")
    label = {0.0: False, 1.0: True}.get(float(number)) if _NUMBER.fullmatch(number) else None
    label = _LABELS.get(cell.lower(), label)
    if label is None:
        raise _Refusal(f"the label {one_line(cell, 40)!r} is neither 1 (spam) nor 0 (ham)", line)
    return label
