import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.errors import DataError, MissingInputError
from mailfilter.featurize.spambase import FEATURE_NAMES, KERNLAB_NAMES
from mailfilter.training.classics import table
from mailfilter.training.classics.table import read_table

HEADER = [*FEATURE_NAMES, "spam"]
SPAM = ["0.64", *["0"] * 52, "12.5", "3.756", "61", "2259", "1"]
HAM = ["0", "1.5", *["0"] * 52, "1", "1", "7", "0"]
ROWS = [HEADER, SPAM, HAM]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


CLEAN = written(ROWS)
GERMAN = written(ROWS, delimiter=";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "rows.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


def assert_is_sample(result):
    expected = np.array([SPAM, HAM], dtype=float)
    assert np.array_equal(np.column_stack([result.features, result.labels]), expected)


SAME = {
    "title": "Spambase, 1999\n\n" + CLEAN,
    "excel's sep line": "sep=;\n" + GERMAN,
    "numpy header": "# " + CLEAN,
    "comments": CLEAN + "# the end\n",
    "padding": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "repeated header": written([HEADER, SPAM, HEADER, HAM]),
    "row numbers": written([["", *HEADER], ["1", *SPAM], ["2", *HAM]]),
    "notes": written([[*HEADER, "note"], [*SPAM, "two\nlines"], [*HAM, ""]]).encode("cp1252"),
    "upper case": CLEAN.upper(),
    "openml": CLEAN.replace("_;", "_%3B").replace(",spam", ",class"),
    "kernlab": written([[*KERNLAB_NAMES, "type"], [*SPAM[:-1], "spam"], [*HAM[:-1], "nonspam"]]),
    "scientific": written([[f"{float(cell):.18e}" for cell in row] for row in (SPAM, HAM)]),
    "thousands": CLEAN.replace("2259", '"2,259"'),
    "german thousands": GERMAN.replace("2259", "2.259"),
    "spaced thousands": GERMAN.replace("2259", "2\u202f259"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_spellings_give_the_same_table(read, content):
    assert_is_sample(read(content))


@given(
    order=st.none() | st.permutations(range(58)),
    delimiter=st.sampled_from(",;\t| "),
    mark=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    blank=st.integers(0, 3),
)
def test_any_mix_of_dialects(read, order, delimiter, mark, newline, quoting, encoding, blank):
    rows = [[row[column] for column in order] for row in ROWS] if order else [SPAM, HAM]
    rows.insert(blank, [])
    rows = [[cell.replace(".", mark) for cell in row] for row in rows]
    text = written(rows, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    assert_is_sample(read(text.encode(encoding)))


def test_repeated_rows_are_kept(read):
    assert read(written([SPAM, HAM, SPAM])).labels.tolist() == [True, False, True]


REFUSED = {
    "line 2: word_freq_make: '#N/A' is not a number": CLEAN.replace("0.64", "#N/A"),
    "no rows of data": written([HEADER]),
    "every row is spam": written([SPAM]),
    "not a text file": b"PK\x03\x04\0\0",
    "line 1: expected 58 columns, found 2": "a,b\n",
    "line 1: expected 58 values, found 3": written([SPAM[:3], SPAM, HAM]),
    "line 2: expected 58 values, found 57": written([SPAM, HAM[1:]]),
    "line 2: expected 58 values, found 60": written([HEADER, HAM]).replace("1.5", "1,5,0"),
    "line 1: unknown column names": written([[f"V{n}" for n in range(58)], SPAM, HAM]),
    "lacks the column 'word_freq_3d'": CLEAN.replace("_3d", "_4d"),
    "'spam' and 'label' mean the same": CLEAN.replace(",spam", ",spam,label"),
    "line 1: word_freq_make: '' is not a number": written([SPAM, HAM]).replace("0.64", ""),
    "line 4: word_freq_address: 'nan' is not a": "\n" + CLEAN.replace("1.5", "nan"),
    "line 2: word_freq_make: '-1' is not from 0 to 100": CLEAN.replace("0.64", "-1"),
    "'1e999' is not from 0": CLEAN.replace("2259", "1e999"),
    "line 3: word_freq_address: '1.5' does not use": GERMAN.replace("1,5", "1.5"),
    "could be a fraction or thousands": written([["0"] * 54 + SPAM[54:]], delimiter=";"),
    "line 2: the label '2' is neither": CLEAN.replace("2259,1", "2259,2"),
    "line 4: longer than the limit": CLEAN + "0" * 70_000,
    "line 2: a quotation mark": written([[*HEADER, "note"]])
    + written([SPAM, HAM]).replace("2259,1", '2259,1,"oops'),
}


@pytest.mark.parametrize(("cause", "content"), REFUSED.items(), ids=REFUSED)
def test_refusals_name_the_cause_and_line(read, cause, content):
    with pytest.raises(DataError, match=f"rows.csv: .*{cause}"):
        read(content)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(table, limit, 1)
    with pytest.raises(DataError, match="the limit"):
        read(CLEAN)


def test_missing_file(tmp_path):
    with pytest.raises(MissingInputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 300),
    st.binary(max_size=20) | st.text('019.,;"#e- \n', max_size=8).map(str.encode),
)
def test_damage_gives_a_sound_table_or_one_line(read, start, length, patch):
    clean = CLEAN.encode()
    try:
        result = read(clean[:start] + patch + clean[start + length :])
    except DataError as error:
        assert str(error).isprintable()
    else:
        assert result.features.shape == (len(result.labels), 57)
        assert np.isfinite(result.features).all()
