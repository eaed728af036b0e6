import csv
import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier

from mailfilter.cli import main
from mailfilter.errors import DataError
from mailfilter.evaluate.results import Mistake, Run, figures
from mailfilter.evaluate.spambase_study import read_test_rows, study_spambase
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS
from mailfilter.training.classics.fit import Examples
from mailfilter.training.classics.table import bundled_table
from tests.support import run, shared

LABELS = np.arange(60) % 2 == 0
ROWS = range(1, 31)


@pytest.fixture(scope="module")
def published():
    return study_spambase(shared("spambase/test-rows.txt"), lambda _: None, curve=False)


def test_the_published_split_shows_the_log_transform_best(published):
    remarks = " ".join(table.remark for table in published.tables)
    assert "Best: the log transform, with 5.8% test error at λ = 8." in remarks


def test_the_sweep_matches_the_published_errors(published):
    with shared("spambase/logistic-errors.csv").open() as file:
        theirs = {float(row["regularization"]): row for row in csv.DictReader(file)}
    trials = published.fields["logistic"]
    compared = [t for t in trials if t.regularization and t.transform != "standard"]
    assert len(compared) == 120
    for trial in compared:
        row = theirs[trial.regularization]
        for ours, side in ((trial.training_error, "train"), (trial.test_error, "test")):
            assert ours == pytest.approx(float(row[f"{trial.transform}_{side}"]), abs=0.0015)


def test_the_knn_sweep_matches_scikit_learn(published):
    table = bundled_table()
    tested = read_test_rows(shared("spambase/test-rows.txt"), table.labels)
    features = np.log(table.features + 0.1)
    trials = [t for t in published.fields["knn"] if t["transform"] == "log"]
    trials = [t for t in trials if t["metric"] == "euclidean"]
    assert len(trials) == 6
    for trial in trials:
        model = KNeighborsClassifier(trial["k"]).fit(features[~tested], table.labels[~tested])
        error = 1 - model.score(features[tested], table.labels[tested])
        assert trial["test_error"] == pytest.approx(error, abs=0.002)  # equal distances aside


@pytest.mark.slow
def test_the_command_needs_no_arguments_and_no_state(state):
    result = run("evaluate", "--json")
    fields = json.loads(result.stdout)
    assert (fields["ham"], fields["spam"]) == (929, 604)
    assert tuple(row["model"] for row in fields["models"]) == CLASSIC_MODELS
    for row in fields["models"]:
        assert 0.03 < row["error"]["rate"] < 0.16
        assert row["size_bytes"] > 0
    assert len(fields["logistic"]) == 4 * 41
    whole, grown, pruned = fields["trees"]
    assert whole["nodes"] > grown["nodes"] > pruned["nodes"]
    assert b"logistic regression" in result.stderr
    assert not state.exists()


@pytest.mark.parametrize("decimals", [0, 6])
def test_figures_match_scikit_learn(decimals):
    random = np.random.default_rng(1)
    labels = random.random(6000) < 0.4
    scores = (random.normal(3, 1.5, 6000) + 4 * labels).round(decimals)
    ours = figures("text", labels, scores, (0, 0, 0))
    passed, flagged, missed, caught = metrics.confusion_matrix(labels, scores >= 5).ravel()
    assert ours.error.rate == pytest.approx(metrics.zero_one_loss(labels, scores >= 5))
    for rate, wrong, right in (
        (ours.false_positives, flagged, passed),
        (ours.missed_spam, missed, caught),
    ):
        assert (rate.count, rate.total) == (wrong, wrong + right)
        exact = binomtest(wrong, wrong + right).proportion_ci()
        assert (rate.low, rate.high) == pytest.approx(exact)
    area = ours.one_minus_auc
    assert area.low < area.rate == pytest.approx(1 - metrics.roc_auc_score(labels, scores))
    assert area.rate < area.high
    false, true, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    assert ours.missed_at_strict.rate == pytest.approx(1 - true[false <= 0.001].max())


def test_the_worst_mistakes_come_first():
    study = Run(Examples.of_table(bundled_table()))
    for score in (5, 9, 6, 12, 7, 8, 4, -2):
        study.note(Mistake(score < 5, score, None, ""))
    assert [one.score for one in study.worst[False]] == [12, 9, 8, 7, 6]
    assert [one.score for one in study.worst[True]] == [-2, 4]


@pytest.mark.parametrize(
    "content",
    [
        "\r\n".join(map(str, ROWS)).encode("utf-8-sig"),
        "\n".join(map(str, ROWS)).encode("utf-16"),
        ", ".join(map(str, ROWS)).encode(),
        b"# test rows\r" + "".join(f'"{row}.0"\r\r' for row in [*ROWS, 7]).encode(),
    ],
)
def test_row_files_as_people_save_them(content, tmp_path):
    (path := tmp_path / "rows").write_bytes(content)
    assert read_test_rows(path, LABELS).tolist() == [True] * 30 + [False] * 30


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1\n0\n", "line 2: '0' is not a row number from 1 to 60"),
        ("61", "'61' is not a row number"),
        ("row\n1", "line 1: 'row'"),
        ("1.000", "'1.000' is not a row number"),
        ("2\n1,024\n", "line 2: 1,024 could be one row or two"),
        ("", "0 wanted and 0 spam as test rows"),
        (" ".join(map(str, range(1, 59))), "1 wanted and 1 spam as training rows"),
        pytest.param("1\n" * 600_000, "larger than the limit", id="large"),
    ],
)
def test_bad_row_files_name_the_cause(content, cause, tmp_path):
    (path := tmp_path / "rows").write_text(content)
    with pytest.raises(DataError, match=cause):
        read_test_rows(path, LABELS)


@given(st.binary(max_size=19) | st.text('0129,.;"#\n ', max_size=19).map(str.encode))
def test_a_file_too_short_for_a_split_is_always_refused(tmp_path, content):
    (path := tmp_path / "rows").write_bytes(content)
    with pytest.raises(DataError):
        read_test_rows(path, LABELS)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--ham", "."], os.EX_USAGE),
        (["--replay"], os.EX_USAGE),
        (["--ham", ".", "--spam", ".", "--test-rows", "rows"], os.EX_USAGE),
        (["--report", "inbox"], os.EX_USAGE),
        (["--report", "absent/page.html"], os.EX_NOINPUT),
        (["--test-rows", "absent"], os.EX_NOINPUT),
        (["--ham", "absent", "--spam", "."], os.EX_NOINPUT),
    ],
)
def test_a_wrong_command_line_fails_before_any_work(arguments, code, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", *arguments]) == code
    printed, warned = capfd.readouterr()
    assert (printed, warned.count("\n")) == ("", 1)
