import contextlib
import io
import json
import os
import pty
import re
import subprocess
import sys

import pytest

from mailfilter.cli import main
from mailfilter.history.summary import clues_of_models
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS
from tests.mail import scored
from tests.support import GTUBE, MAILFILTER, ROOT, letter, run

SCAM = ROOT / "examples/messages/3-prize-scam.eml"
HOSTILE = letter(
    "hello", sender="=?utf-8?q?=1B]0;title=07=1B[2J=C2=9B=E2=80=AE_Zo=C3=AB?= <zoe@example.com>"
)


def explained(*arguments, **options):
    return json.loads(run("explain", "--json", *arguments, **options).stdout)


def on_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    command, output = [MAILFILTER, "explain", *arguments], b""
    with subprocess.Popen(command, stdout=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    assert process.returncode == 0
    return output.decode()


def test_json_adds_up_to_the_score_that_score_gives(state):
    fields = explained(SCAM)
    [verdict] = scored(SCAM)
    assert (fields["score"], fields["verdict"]) == (verdict["score"], "spam")
    assert len(fields["clues"]) == 10
    total = fields["base"] + sum(clue["points"] for clue in fields["clues"]) + fields["rest"]
    assert total == pytest.approx(fields["score"])
    assert not state.exists()


def test_each_classifier_speaks_in_its_own_terms():
    opinions = {opinion["model"]: opinion for opinion in explained(SCAM)["opinions"]}
    assert tuple(opinions) == CLASSIC_MODELS
    for model, opinion in opinions.items():
        assert opinion["score"] == pytest.approx(scored("--model", model, SCAM)[0]["score"])
    assert any('"money" = ' in term for term in opinions["logistic"]["reasons"])
    assert [bool(re.match(r"(spam|wanted) at \d", r)) for r in opinions["knn"]["reasons"]] == [
        True
    ] * 5
    first, *_, leaf = opinions["pruned-tree"]["reasons"]
    assert " > " in first
    assert leaf.startswith("a leaf of ")
    assert any(stem.endswith(" remov") for stem in opinions["bayes"]["reasons"])


def test_the_findings_lead_and_the_printed_points_add_up():
    _, top, findings, clues = run("explain", stdin=SCAM.read_bytes()).stdout.decode().split("\n\n")

    def points(text):
        found = re.findall(r"^ {1,4}([+-]\d+\.\d\d)  (\S+)", text, re.MULTILINE)
        return [(name, float(number)) for number, name in found]

    score = float(re.match(r"spam, score ([\d.]+)", top)[1])
    by_name = dict(points(findings))
    assert sum(by_name.values()) == pytest.approx(score + 0.05, abs=0.08)
    explained_name = re.match(r"Clues behind (TEXT_\d\d)\n", clues)[1]
    assert {"Wording", "Sender", "(starting"} <= dict(points(clues)).keys()
    assert len(re.findall(r"^ {9,}[+-]\d", clues, re.MULTILINE)) == 10
    assert sum(n for _, n in points(clues)) == pytest.approx(by_name[explained_name], abs=0.07)


def test_opinions_are_printed_on_request():
    output = run("explain", "--opinions", SCAM).stdout.decode()
    assert all(f"\n  {model}: " in output for model in CLASSIC_MODELS)


def test_a_ruling_has_no_clues_or_opinions():
    output = run("explain", "--opinions", stdin=letter(GTUBE)).stdout.decode()
    assert re.fullmatch(r"Findings\n\+1000.00  GTUBE .*\n.*\n", output.split("\n\n", 2)[2])


def test_a_users_correction_shows_for_that_user_alone():
    run("learn", "--spam", "--user", "ben", stdin=letter())
    assert (
        b"because someone marked this very"
        in run("explain", "--user", "ben", stdin=letter()).stdout
    )
    assert b"learned" not in run("explain", stdin=letter()).stdout


def test_colour_is_for_terminals_that_want_it():
    assert "\x1b[31mspam\x1b[0m" in on_terminal(SCAM)
    assert "\x1b" not in on_terminal(SCAM, NO_COLOR="1")
    assert b"\x1b" not in run("explain", SCAM).stdout


def test_control_characters_never_reach_the_terminal(tmp_path, monkeypatch):
    (path := tmp_path / "hostile.eml").write_bytes(HOSTILE)
    monkeypatch.setattr(clues_of_models, "__defaults__", (1000,))  # its sender is among these

    def printed(encoding):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
        assert main(["explain", str(path)]) == 0
        return sys.stdout.buffer.getvalue().decode().replace("\n", "")

    output = printed("utf-8")
    assert "Zoë <zoe@example.com>" in output
    assert output.isprintable()
    assert r"Zo\xeb" in printed("ascii")


def test_bad_input_gets_one_line(tmp_path):
    (mbox := tmp_path / "two").write_bytes(2 * (b"From a Tue Mar  3 10:00:00 2026\n" + letter()))
    for path, code in ((mbox, os.EX_DATAERR), (tmp_path / "absent", os.EX_NOINPUT)):
        result = run("explain", path, check=False)
        assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (code, b"", 1)
