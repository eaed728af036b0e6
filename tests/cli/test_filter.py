import base64
import email
import mailbox
import os
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mailfilter import Filter
from mailfilter.config.model_names import MODEL_NAMES
from tests.hostile import HOSTILE
from tests.mail import without_spam_fields
from tests.support import GTUBE, MAILFILTER, ROOT, letter, program, run

NOT_SPAM = ("ham", "unsure")


def verdict_of(output):
    return email.message_from_bytes(output)["X-Spam-Verdict"]


def test_exit_code_is_0_unless_asked_for():
    spam = letter(GTUBE)
    assert verdict_of(run("filter", stdin=spam).stdout) == "spam"
    assert verdict_of(run("filter", "--exit-code", stdin=letter()).stdout) in NOT_SPAM
    result = run("filter", "--exit-code", stdin=spam, check=False)
    assert (result.returncode, without_spam_fields(result.stdout)) == (1, spam)


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_every_model_scores_and_flags_gtube(model):
    checker = Filter(model=model)
    verdict = checker.check(letter())
    assert 0 < verdict.probability < 1
    assert "yes" not in " ".join(verdict.tests).lower()
    encoded = letter(
        base64.b64encode(GTUBE.encode()).decode(), extra="Content-Transfer-Encoding: base64\n"
    )
    assert checker.check(encoded).is_spam


@pytest.mark.parametrize("fault", ["flag", "model name", "config", "missing config", "state"])
def test_the_message_comes_out_whatever_is_broken(fault, state):
    state.mkdir()
    (state / "active.json").write_text(
        "{" if fault == "state" else '{"current":{},"previous":null}'
    )
    (state / "config.toml").write_text("modle = 1")
    arguments = {
        "flag": ["--no-such-flag"],
        "model name": ["--model", "oracle"],
        "config": ["--config", state / "config.toml"],
        "missing config": ["--config", state / "none.toml"],
        "state": [],
    }[fault]
    result = run("filter", "--exit-code", *arguments, stdin=letter(extra="X-Spam-Flag: YES\n"))
    assert verdict_of(result.stdout) == "unscanned"
    assert b"X-Spam-Flag" not in result.stdout
    assert without_spam_fields(result.stdout) == letter()
    assert result.stderr.count(b"\n") == 1


def test_a_flag_before_the_command_does_not_hold_up_the_message(state):
    result = run("--state", state, "filter", stdin=letter())
    assert verdict_of(result.stdout) == "unscanned"
    assert without_spam_fields(result.stdout) == letter()


@pytest.mark.parametrize("fault", [["--no-such-flag"], ["--model", "oracle"], ["--user"]])
def test_a_mistyped_flag_leaves_another_filters_fields_alone(fault, tmp_path):
    (config := tmp_path / "config.toml").write_text('actions.header_prefix = "X-Ours"')
    message = letter(extra="X-Spam-Flag: YES\n")
    output = run("filter", "--config", config, *fault, stdin=message).stdout
    assert email.message_from_bytes(output)["X-Ours-Verdict"] == "unscanned"
    assert output.endswith(message)


def test_a_failed_write_asks_for_a_retry():
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run([MAILFILTER, "filter"], input=letter(), stdout=full, stderr=-1)
    assert result.returncode == 75
    assert result.stderr.count(b"\n") == 1


def test_a_short_write_asks_for_a_retry(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    command = ["sh", "-c", 'ulimit -f 8; "$0" filter >"$1"', MAILFILTER, tmp_path / "out"]
    assert subprocess.run(command, input=letter("word " * 20_000)).returncode == 75


def test_a_closed_stderr_changes_nothing():
    command = ["sh", "-c", '"$0" filter --bad 2>&-', MAILFILTER]
    result = subprocess.run(command, input=letter(), capture_output=True, check=True)
    assert without_spam_fields(result.stdout) == letter()


@pytest.mark.parametrize("trained", [False, True])
def test_the_default_path_imports_nothing_heavy(trained, request):
    if trained:
        request.getfixturevalue("trained")
        run("learn", "--spam", stdin=letter("something else"))
    command = [sys.executable, "-X", "importtime", MAILFILTER, "filter"]
    result = subprocess.run(command, input=letter(), capture_output=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert verdict_of(result.stdout) != "unscanned"
    assert "numpy" in imported
    assert not imported & {"scipy", "nltk", "aiosmtpd", "matplotlib", "jinja2", "sqlite3"}


def test_the_parent_leaves_the_libraries_to_the_child():
    script = "import sys; from mailfilter.cli import main; main(); sys.exit(' '.join(sys.modules))"
    command = [sys.executable, "-c", script, "filter"]
    result = subprocess.run(command, input=letter(), capture_output=True)
    assert verdict_of(result.stdout) in NOT_SPAM
    assert not {b"msgspec", b"numpy"} & set(result.stderr.split())


# A child's peak starts from its parent's size, so a small parent has to start the filter.
PEAK_KB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"""


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_mail_passes_tagged_and_intact_in_bounded_memory(name):
    message = HOSTILE[name]()
    command = [sys.executable, "-c", PEAK_KB, MAILFILTER, "filter"]
    forged = b"X-Spam-Status: No, forged\n"
    result = subprocess.run(command, input=forged + message, capture_output=True, check=True)
    ours = result.stdout[: -len(message)]
    assert result.stdout.endswith(message)
    assert without_spam_fields(ours) == b""
    assert verdict_of(ours) in ("ham", "unsure", "spam")
    assert b"forged" not in ours
    assert int(result.stderr) < 300_000


@pytest.mark.slow
def test_the_whole_corpus_is_tagged_once_and_otherwise_unchanged(corpus):
    checker, paths = Filter(), list(corpus("spamassassin").glob("*/*/*.eml"))
    assert len(paths) == 6046
    for path in paths:
        raw = path.read_bytes()
        output = checker.tag(raw)
        assert without_spam_fields(output) == without_spam_fields(raw), path
        verdicts = email.parser.BytesHeaderParser().parsebytes(output).get_all("X-Spam-Verdict")
        assert verdicts in (["ham"], ["unsure"], ["spam"]), path


@pytest.mark.parametrize("agent", ["procmail", "maildrop"])
def test_delivery_agents_file_spam_with_the_example_recipe(agent, tmp_path):
    inbox = mailbox.Maildir(tmp_path / "Maildir")
    junk = inbox.add_folder("Junk")
    (tmp_path / ".local/bin").mkdir(parents=True)
    (tmp_path / ".local/bin/mailfilter").symlink_to(MAILFILTER)
    # Both agents take HOME from the password file and clear the environment.
    settings = f'HOME="{tmp_path}"\nMAILFILTER_STATE="{tmp_path}/state"\n'
    recipe = tmp_path / "recipe"
    recipe.write_text(settings + (ROOT / f"examples/{agent}rc").read_text())
    recipe.chmod(0o600)
    command = [program(agent), *(["-m"] if agent == "procmail" else []), recipe]
    wanted, spam = (
        letter("From here on,\n.\nall is well.", extra="X-Spam-Flag: YES\n"),
        letter(GTUBE),
    )
    for message in (wanted, spam):
        subprocess.run(command, input=message, check=True, env={"PATH": os.defpath})
    for folder, message, verdicts in ((inbox, wanted, NOT_SPAM), (junk, spam, ["spam"])):
        [delivered] = [folder.get_bytes(key) for key in folder.iterkeys()]
        assert verdict_of(delivered) in verdicts
        assert without_spam_fields(delivered).rstrip(b"\n") == without_spam_fields(message).rstrip(
            b"\n"
        )


def test_a_pause_in_a_non_blocking_pipe_is_not_the_end():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    os.write(writing, b"Subject: a\n\nfirst half\n")
    with subprocess.Popen([MAILFILTER, "filter"], stdin=reading, stdout=subprocess.PIPE) as process:
        while select.select([reading], [], [], 0)[0]:  # until it has taken the first half
            time.sleep(0.05)
        time.sleep(0.2)
        os.write(writing, b"second half\n")
        os.close(writing)
        os.close(reading)
        assert process.communicate(timeout=60)[0].endswith(b"first half\nsecond half\n")
