import json
import os
import re
from unittest import mock

import msgspec
import numpy as np
import pytest

from mailfilter.cli import main
from mailfilter.config.settings import MODEL_NAMES, Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError
from mailfilter.evaluate import mail_study, simulation
from mailfilter.evaluate.mail_study import (
    mark_of,
    read_mail,
    retraining_points,
    study_replay,
    study_split,
)
from mailfilter.mailboxes.items import Mailbox
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.training.text.public import public_mail
from tests.mail import HAM_WORDS, SPAM_WORDS, folder_of, invented, mailboxes
from tests.support import letter, run

FLAGGED = "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.1 required=5.0\n"
PASSED = "X-Spam-Status: No, score=0.3 required=5.0\n"
OURS = "X-Spam-Checker-Version: mailfilter 0.1.0\n"


def stream(count, extra=lambda number: ""):
    """Ham and spam in turn, an hour apart. Every seventh uses the other kind's words."""
    return [
        invented(
            number,
            is_spam := number % 2 == 1,
            words=(HAM_WORDS if is_spam else SPAM_WORDS) if number % 7 == 0 else None,
            sender="news@example.com" if number % 7 == 0 else None,
            extra=extra(number),
        )
        for number in range(count)
    ]


def filed(folder, ham, spam):
    return "--ham", folder_of(folder / "ham", ham), "--spam", folder_of(folder / "spam", spam)


def history_of(folder, ham, spam):
    _, ham_path, _, spam_path = filed(folder, ham, spam)
    sorter = Sorter([Mailbox(str(ham_path), "ham"), Mailbox(str(spam_path), "spam")])
    return read_mail(sorter, Config(), 1, lambda items, _: items)


def split_of(history, curve=False):
    return study_split(history, Config(), lambda _: None, curve=curve)


def replay_of(history):
    return study_replay(history, Config(), lambda _: None)


def wrapped(raw):
    """As SpamAssassin's report_safe delivers spam."""
    copied = "".join(re.findall(r"^(?:From|Subject): .*\n", raw.decode(), re.MULTILINE))
    return (
        f"{FLAGGED}{copied}Content-Type: multipart/mixed; boundary=B\n\n--B\n\n"
        "Spam detection software has identified this as spam.\n--B\n"
        f"Content-Type: message/rfc822; x-spam-type=original\n\n{raw.decode()}\n--B--\n"
    ).encode()


@pytest.mark.slow
def test_the_split_gives_the_scores_of_a_filter_trained_on_the_earlier_mail(tmp_path, state):
    mail = stream(80)
    mail[10], mail[11] = mail[11], mail[10]  # misfiled, which no model may learn
    study = split_of(history_of(tmp_path / "all", mail[::2], mail[1::2]))
    assert (
        b"misfiled" in run("train", *filed(tmp_path / "earlier", mail[:60:2], mail[1:60:2])).stdout
    )
    assert tuple(study.scores) == MODEL_NAMES
    for model in MODEL_NAMES:
        engine = Engine(Config(state=str(state), model=model))
        expected = [engine.assess(raw).verdict.score for raw in mail[60:]]
        assert study.scores[model] == pytest.approx(expected, abs=1e-4), model


@pytest.mark.slow
def test_the_replay_gives_the_scores_of_a_filter_in_use(tmp_path, state):
    mail, expected, corrections = stream(26), [], 0
    study = replay_of(history_of(tmp_path / "all", mail[::2], mail[1::2]))
    engine = Engine(Config(state=str(state)))
    for number, raw in enumerate(mail):
        if number == 20:
            run("train", *filed(tmp_path / "so far", mail[:20:2], mail[1:20:2]))
        verdict = engine.assess(raw).verdict
        expected.append(verdict.score)
        if verdict.is_spam != number % 2:
            run("learn", "--spam" if number % 2 else "--ham", stdin=raw)
            corrections += 1
    assert corrections
    assert study.scores["auto"] == pytest.approx(expected, abs=1e-3)
    mistakes = study.run.worst[False] + study.run.worst[True]
    assert mistakes
    for mistake in mistakes:
        assert mistake.score == pytest.approx(min(expected, key=lambda s: abs(s - mistake.score)))
        shown = mistake.break_down()  # by the model that made it, which has since been replaced
        assert shown.clues
        total = shown.base + sum(group.points for group in shown.groups)
        assert total == pytest.approx(mistake.score, abs=0.05)


def test_retraining_costs_a_constant_times_the_mail():
    for count in (100, 10_000, 1_000_000):
        assert count < sum(retraining_points(count)) < 3 * count


def test_copies_count_once_and_disputed_mail_not_at_all(tmp_path):
    mail = stream(40)
    later_copies = [b"Received: by a; 1 Jan 2025 00:00 +0000\n" + raw for raw in mail[:10:2]]
    history = history_of(tmp_path, mail[::2] + later_copies, [*mail[1::2], mail[12]])
    assert len({one.identity for one in history.letters}) == len(history.letters) == 39
    assert max(one.arrived for one in history.letters) == 1_700_000_000 + 39 * 3600
    assert history.notes == [
        "Left out 5: copies of an earlier message.",
        "Left out 1: filed as both wanted and spam.",
    ]


def test_undated_mail_is_not_ordered_by_its_label(tmp_path):
    mail = [re.sub(rb"Date: .*\n", b"", raw) for raw in stream(40)]
    history = history_of(tmp_path, mail[::2], mail[1::2])
    assert np.count_nonzero(np.diff(history.examples.labels)) > 5
    assert history.notes == ["With no usable date, and so put last: 40."]


def test_a_junk_folder_that_keeps_only_recent_spam(tmp_path):
    ham, spam = [invented(n, False) for n in range(60)], [invented(n, True) for n in range(60, 72)]
    study = split_of(history_of(tmp_path, ham, spam))
    assert study.labels.tolist() == [False] * 15 + [True] * 3
    assert "split at its own date" in study.notes[0]


def test_mail_that_the_starter_was_fitted_on_brings_a_warning(tmp_path):
    mail = stream(40)
    history = history_of(tmp_path, mail[::2], mail[1::2])
    known = public_mail().about["identity"].max().tobytes() * 2
    history.letters[0] = msgspec.structs.replace(history.letters[0], identity=known)
    assert "flatters auto and text" in split_of(history).notes[0]


@pytest.mark.parametrize(
    ("raw", "mark"),
    [
        (letter(extra=FLAGGED), "spam"),
        (letter(extra="x-spam-status:\n\tNo, tests=BAYES_00\n" + FLAGGED), "ham"),
        (letter(extra="X-Spam: Yes\n").replace(b"\n", b"\r\n"), "spam"),
        (letter(extra="X-Spam: Not detected\n"), "none"),
        (letter(FLAGGED), "none"),
        (letter(extra=OURS + FLAGGED), "ours"),
        (letter(extra="X-Other: 1\n" * 60 + PASSED), "ham"),
        (wrapped(letter()), "spam"),
    ],
)
def test_earlier_verdicts(raw, mark):
    assert mark_of(raw) == mark


def test_the_earlier_filter_is_compared_on_the_mail_that_it_judged(tmp_path):
    marks = {60: FLAGGED, 61: PASSED, 63: PASSED, 64: OURS + FLAGGED, 66: ""}
    mail = stream(80, lambda number: marks.get(number, "" if number % 2 else PASSED))
    spam = [raw if raw.startswith(b"X-Spam") else wrapped(raw) for raw in mail[1::2]]
    theirs, ours = split_of(history_of(tmp_path, mail[::2], spam)).fields["comparison"]
    assert (theirs.false_positives.count, theirs.false_positives.total) == (1, 8)
    assert (theirs.missed_spam.count, theirs.missed_spam.total) == (2, 10)
    assert (ours.model, ours.error.total) == ("auto", 18)


@pytest.mark.parametrize(
    ("extra", "missed"),
    [
        (lambda number: "X-Spam: Yes\n" if number % 2 and number != 39 else "", [1]),
        (lambda number: "X-Spam: Yes\n" if number == 39 else "", []),
        (lambda number: OURS + (FLAGGED if number % 2 else PASSED), []),
    ],
    ids=["marks only spam", "a stray field", "our own tags"],
)
def test_what_counts_as_an_earlier_filter(extra, missed, tmp_path):
    mail = stream(40, extra)
    comparison = split_of(history_of(tmp_path, mail[::2], mail[1::2])).fields["comparison"]
    assert [row.missed_spam.count for row in comparison[:1]] == missed


def test_a_message_whose_mark_cannot_be_read_is_named_and_left_out(tmp_path, capfd):
    mail, marks = stream(20), [RuntimeError("a fault of ours"), *["none"] * 19]
    with mock.patch.object(mail_study, "mark_of", side_effect=marks):
        assert history_of(tmp_path, mail[::2], mail[1::2]).notes == ["Left out 1: unreadable."]
    assert "0000.eml: RuntimeError: a fault of ours" in capfd.readouterr().err


def test_too_little_mail_is_a_clear_error(tmp_path):
    result = run("evaluate", *mailboxes(tmp_path, 7), check=False)
    assert (result.returncode, result.stdout) == (os.EX_DATAERR, b"")
    assert b"found 7 wanted messages and 7 spam; evaluating needs at least 8" in result.stderr
    with pytest.raises(DataError, match="20: filed as both wanted and spam"):
        history_of(tmp_path, stream(20), stream(20))


def test_the_least_mail_is_enough_and_makes_no_state(tmp_path, state):
    output = run("evaluate", "--replay", *mailboxes(tmp_path, 8)).stdout.decode()
    assert all(re.search(rf"^{model} +\d", output, re.MULTILINE) for model in MODEL_NAMES)
    assert not state.exists()


def test_the_state_is_neither_read_nor_changed(tmp_path, state):
    state.mkdir()
    (state / "active.json").write_text("damaged")
    fields = json.loads(run("evaluate", "--json", *mailboxes(tmp_path, 20)).stdout)
    assert (fields["ham"], fields["spam"]) == (5, 5)
    assert tuple(row["model"] for row in fields["models"]) == MODEL_NAMES
    assert [(path.name, path.read_text()) for path in state.iterdir()] == [
        ("active.json", "damaged")
    ]


def test_the_configured_budget_reaches_training(tmp_path):
    (config := tmp_path / "config.toml").write_text("[learning]\nfalse_positive_percent = 2\n")
    with mock.patch.object(simulation, "fit_text", wraps=simulation.fit_text) as fit_text:
        assert main(["evaluate", *map(str, mailboxes(tmp_path, 8)), "--config", str(config)]) == 0
    assert fit_text.call_args.args[1] == 0.02
