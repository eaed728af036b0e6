import json
import os
import random
import re
import resource
import shutil
import stat

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from mailfilter import Filter
from mailfilter.featurize import read_message
from mailfilter.featurize.identity import untagged
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.models.linear import Row, Rows, fit_svm, untrained
from tests.mail import command, folder_of, invented, mailboxes, scored
from tests.support import ROOT, letter, run

HAM, SPAM = invented(999, False), invented(999, True)


def verdicts(**options):
    checker = Filter(**options)
    return [checker.check(message).verdict for message in (HAM, SPAM)]


def buckets(raw):
    return hashed_features(read_message(raw)).buckets.tolist()


def test_the_machine_agrees_with_liblinear():
    generator = np.random.default_rng(0)
    matrix = generator.random((80, 40)) * (generator.random((80, 40)) < 0.3)
    matrix[7] = 0
    labels = matrix[:, :20].sum(axis=1) + generator.normal(0, 0.5, 80) > matrix[:, 20:].sum(axis=1)
    rows = Rows.of(Row(line.nonzero()[0].astype(np.int32), line[line > 0]) for line in matrix)
    targets, costs = np.where(labels, 1.0, -1.0), 1.0 * matrix.any(axis=1)
    weights, _ = fit_svm(rows, labels, targets, costs, untrained(80, 40))
    oracle = LinearSVC(loss="hinge", fit_intercept=False, max_iter=100_000).fit(matrix, labels)
    assert rows.times(weights) == pytest.approx(oracle.decision_function(matrix), abs=0.15)


@pytest.mark.parametrize("model", ["auto", "text", "bayes", "knn"])
def test_training_teaches_every_model(trained, model):
    assert verdicts(model=model) == ["ham", "spam"]


def test_status_before_and_after_training(state, request):
    fresh = command("status").stdout.decode()
    assert "starter" in fresh
    assert "train --maildir" in fresh
    assert not state.exists()
    request.getfixturevalue("trained")
    report = command("status").stdout.decode()
    assert "80 wanted and 80 spam" in report
    assert "too little imported wanted mail" in report
    assert "%" not in report
    assert "Next: More " in report


def test_labels_cannot_leak_through_other_filters_or_the_mailbox():
    leaks = (
        "X-Spam-Flag: YES\nX-Bogosity: Spam\nX-Rspamd-Action: reject\nStatus: RO\n"
        "X-Keywords: Junk\n"
        "X-Gmail-Labels: Spam\nX-Mozilla-Status: 0001\nX-Unheard-Of-Filter: bad\n"
        "Received: from localhost by a with SpamAssassin\n"
    )
    assert buckets(letter(extra=leaks)) == buckets(letter())


@pytest.mark.parametrize(
    "tag",
    [
        *("[SPAM]", "***SPAM***", "{Spam?}", "[Suspected spam: 7.3]", "SPAM:", "[JUNK]"),
        *("***SPAM(7.1)***", "[SPAM:####]", "[SPAM - High]", "SPAM-HIGH:", "[!! SPAM]"),
        *("[Norton AntiSpam]", "[***SPAM***]", "*** Spam ***", "(Possible Spam)"),
        *("*****SPAM***** (7.1)", "[SPAM] Junk: SPAM:"),
    ],
)
def test_labels_cannot_leak_through_a_subject_tag(tag):
    assert buckets(letter(subject=f"{tag} Lunch")) == buckets(letter())


@pytest.mark.parametrize("words", ["Spam", "Junk mail:", "[spam-talk]", "(junk food)", "***"])
def test_a_subjects_own_words_stay(words):
    assert untagged(f"{words} Lunch") == f"{words} Lunch"


def test_the_year_is_no_feature():
    message = letter("(c) 2026", extra="Received: by a; 3 Mar 2026\nMessage-ID: <2026.1@a>\n")
    assert buckets(message) == buckets(message.replace(b"2026", b"1999"))


def unspaced(number, is_spam):
    words = "免费 中奖 发票 优惠 贷款 赌场" if is_spam else "会议 报告 项目 明天 同事 午饭"
    text = "".join(random.Random(number).choices([*words.split(), "我们", "的"], k=20))
    return letter(text, subject="你好")


def image_only(number, is_spam):
    host = "pills.example.net/buy" if is_spam else "photos.example.org/album"
    body = f'<a href="http://{host}"><img src="http://{host}/{"x" * number}.gif"></a>'
    return letter(body, subject="", extra="Content-Type: text/html\n")


@pytest.mark.parametrize("write", [unspaced, image_only])
def test_mail_without_spaces_or_without_text_is_learned(write, tmp_path):
    ham, spam = (folder_of(tmp_path / str(s), (write(n, s) for n in range(60))) for s in (0, 1))
    command("train", "--ham", ham, "--spam", spam)
    assert [Filter().check(write(70, is_spam)).is_spam for is_spam in (0, 1)] == [False, True]


@pytest.mark.parametrize(("ham", "spam"), [(40, 0), (40, 2), (1, 0), (0, 8)])
def test_a_missing_or_scarce_class_keeps_the_starters_knowledge(ham, spam, tmp_path):
    inbox = folder_of(tmp_path / "ham", (invented(number, False) for number in range(ham)))
    junk = folder_of(tmp_path / "spam", (invented(number, True) for number in range(spam)))
    command("train", "--ham", inbox, "--spam", junk)
    assert verdicts() == ["ham", "spam"]


def test_misfiled_mail_is_listed_and_does_not_set_the_threshold(tmp_path):
    flags = mailboxes(tmp_path, 40)
    (tmp_path / "ham0/stray.eml").write_bytes(invented(500, True))
    output = command("train", *flags).stdout.decode()
    assert re.findall(r"filed as (\w+) +\S+/(\S+)", output) == [("wanted", "stray.eml")]
    assert json.loads(command("status", "--json").stdout)["validation"]["false_positives"] == 1
    assert verdicts() == ["ham", "spam"]


@pytest.mark.parametrize("flags", [[], ["--reset"]])
def test_swapped_classes_are_refused_the_first_time_too(flags, tmp_path):
    _, ham, _, spam = mailboxes(tmp_path, 20)
    refused = command("train", *flags, "--ham", spam, "--spam", ham, check=False)
    assert (refused.returncode, b"swapped" in refused.stderr) == (65, True)
    now = json.loads(command("status", "--json").stdout)
    assert (now["is_starter"], len(now["refusal"]["identities"]) > 10) == (True, True)
    command("train", "--ham", ham, "--spam", spam)
    now = json.loads(command("status", "--json").stdout)
    assert (now["is_starter"], now["refusal"]) == (False, None)


def test_a_refused_model_needs_force_and_can_be_rolled_back(trained):
    before = scored(stdin=SPAM)
    refused = command("train", "--ham", trained / "spam0", "--spam", trained / "ham0", check=False)
    assert (refused.returncode, b"--force" in refused.stderr) == (65, True)
    assert scored(stdin=SPAM) == before
    command("train", "--force")
    assert scored(stdin=SPAM) != before
    command("train", "--rollback")
    assert scored(stdin=SPAM) == before


def test_training_with_nothing_new_changes_nothing(trained, state, tmp_path):
    first = scored(stdin=SPAM)
    command("train", *mailboxes(tmp_path, 10, first=100))
    active = (state / "active.json").read_bytes()
    assert b"Nothing new" in command("train", "--ham", trained / "ham0").stdout
    assert (state / "active.json").read_bytes() == active
    command("train", "--force")  # the same model again must not push out the previous one
    command("train", "--rollback")
    assert scored(stdin=SPAM) == first
    assert command("train", "--rollback").stdout == b"The rollback is undone.\n"


def test_a_reset_with_the_same_mail_leaves_nothing_pending(trained):
    command("train", "--reset", "--ham", trained / "ham0", "--spam", trained / "spam0")
    assert json.loads(command("status", "--json").stdout)["pending"] == 0


def test_the_classics_errors_are_printed_only_on_request(trained, tmp_path):
    assert b"pruned-tree" not in command("train", *mailboxes(tmp_path, 5, first=100)).stdout
    assert re.search(rb"pruned-tree +42 ", command("train", "--classics").stdout)


def test_imports_accumulate_until_reset(trained, tmp_path):
    flags = mailboxes(tmp_path, 10, first=100)
    assert b"90 wanted messages and 90 spam" in command("train", *flags).stdout
    (tmp_path / "empty").mkdir()
    for path, code in ((tmp_path / "typo", 66), (tmp_path / "empty", 65)):
        assert command("train", "--reset", "--ham", path, check=False).returncode == code
    assert b"90 wanted and 90 spam" in command("status").stdout
    assert b"10 wanted messages and 10 spam" in command("train", "--reset", *flags).stdout


@pytest.mark.slow
def test_spambase_retraining_touches_no_learned_mail(trained):
    text, logistic = scored(stdin=SPAM), scored("--model", "logistic", stdin=SPAM)
    output = command("train", "--spambase", ROOT / "data/spambase.csv").stdout.decode()
    assert re.search(r"pruned-tree +1,53\d +\d+\.\d\d%", output)
    assert scored(stdin=SPAM) == text
    assert scored("--model", "logistic", stdin=SPAM) != logistic


def test_with_no_mail_training_rebuilds_the_shipped_classifiers():
    shipped = scored("--model", "vote", stdin=SPAM)[0]["score"]
    assert b"on Spambase" in command("train").stdout
    assert scored("--model", "vote", stdin=SPAM)[0]["score"] == pytest.approx(shipped, abs=1e-3)


def test_a_generous_budget_can_be_verified_and_lowers_the_threshold(trained):
    before = scored(stdin=SPAM)[0]["score"]
    assert b"within the budget of 5%" in command("train", "--budget", "5%").stdout
    assert scored(stdin=SPAM)[0]["score"] > before + 1


@pytest.mark.parametrize("budget", ["1e-320", "0", "nan", "inf", "50", "-1", "lots"])
def test_a_senseless_budget_is_refused_before_anything_changes(budget, state, tmp_path):
    result = command("train", f"--budget={budget}", *mailboxes(tmp_path, 1), check=False)
    assert (result.returncode, state.exists()) == (64, False)


def test_state_is_private_unless_its_folder_is_shared(trained, state, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o2770)
    for folder, modes in ((tmp_path / "own", {0o600, 0o700}), (shared, {0o660, 0o2770})):
        run("learn", "--spam", "--state", folder, stdin=HAM, umask=0)
        run("train", "--state", folder, umask=0o077)
        assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == modes


@pytest.mark.parametrize("limit", [1, 1 << 20])
def test_a_full_disk_leaves_the_last_good_state(trained, tmp_path, limit):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    before = scored(stdin=SPAM)
    result = run("train", *mailboxes(tmp_path, 5, first=100), check=False, preexec_fn=fill)
    assert result.returncode == 75
    assert scored(stdin=SPAM) == before
    assert b"Learned 1" in command("learn", "--spam", stdin=HAM).stdout


@pytest.mark.parametrize("name", ["active.json", "text-*/manifest.json", "weights.npy", "site"])
def test_damaged_files_are_named_and_training_mends_them(trained, state, name):
    command("learn", "--ham", stdin=HAM)
    [path] = state.rglob(name)
    os.truncate(path, path.stat().st_size // 2)
    result = command("score", stdin=HAM, check=False)
    assert (result.returncode, result.stderr.count(b"\n")) == (65, 1)
    assert str(path).encode() in result.stderr
    command("train")
    assert verdicts() == ["ham", "spam"]


def test_pickles_and_later_formats_are_refused(trained, state):
    [weights] = state.rglob("weights.npy")
    np.save(weights, np.array([{}]), allow_pickle=True)
    assert b"damaged" in command("score", stdin=HAM, check=False).stderr
    (state / "active.json").write_text('{"format": 2}')
    assert b"format 2" in command("train", check=False).stderr


def test_models_can_be_rebuilt_from_the_ledger_alone(trained, state):
    before = scored(stdin=SPAM)
    shutil.rmtree(state / "models")
    command("train")
    assert scored(stdin=SPAM) == before


def test_a_lost_ledger_does_not_take_the_model_with_it(trained, state):
    before = Filter().check(SPAM)
    (state / "ledger.sqlite").write_bytes(b"damaged" * 1000)
    assert b"move it aside" in command("train", "--reset", check=False).stderr
    (state / "ledger.sqlite").unlink()
    assert command("train", check=False).returncode == 65
    command("learn", "--spam", "--user", "ann", stdin=HAM)
    assert command("train", "--ham", trained / "ham0/0001.eml", check=False).returncode == 65
    assert Filter().check(SPAM) == before
    command("train", "--force")
    assert Filter().check(SPAM) != before
