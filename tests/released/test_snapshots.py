import json
import os
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import pytest

from mailfilter import Filter
from mailfilter.featurize.tokens.hashing import FEATURE_VERSION
from mailfilter.state import files
from mailfilter.state.folder import State
from mailfilter.state.upgrade import wait_for_rebuild
from tests.mail import command, scored
from tests.released.snapshot import scores


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "state"


def contents(state):
    return {path: path.is_file() and path.read_bytes() for path in state.rglob("*")}


def status():
    return json.loads(command("status", "--json").stdout)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_first_scan_has_an_earlier_releases_models_rebuilt(name, state, tmp_path):
    assert unpacked(name, tmp_path) == state
    recorded, probe = (
        json.loads((tmp_path / "scores.json").read_text()),
        tmp_path / "probes/0000.eml",
    )
    running = Filter(model="text")
    fresh = Filter(model="text", state=tmp_path / "none").check(probe.read_bytes())
    assert running.check(probe.read_bytes()) == fresh
    wait_for_rebuild(State(state))
    assert running.check(probe.read_bytes()) != fresh
    assert (status()["features"], status()["is_starter"]) == (FEATURE_VERSION, False)
    assert [folder.name for folder in (state / "corrections").iterdir()] == ["features-3"]
    found = scores(tmp_path)
    assert [score >= 5 for score in found[:10]] == [score >= 5 for score in recorded[:10]]
    assert found[10:] == pytest.approx(recorded[10:], abs=1e-3)  # the classic classifiers stay

    rebuilt = contents(state)
    scores(tmp_path)
    assert contents(state) == rebuilt
    assert b"Already knew" in command("learn", "--spam", tmp_path / "probes/0001.eml").stdout
    shutil.rmtree(state / "models")  # the ledger alone is enough
    assert b"59 wanted messages and 61 spam" in command("train").stdout


def test_corrections_to_the_released_starter_hold_on_todays(state, tmp_path):
    """The release ran `learn --spam spam.eml` and `learn --ham --user ann ham.eml`, and no more."""
    unpacked("format-1-untrained", tmp_path)
    spam, ham = ((tmp_path / f"{name}.eml").read_bytes() for name in ("spam", "ham"))
    copy = spam.replace(b"Message-ID: <", b"Message-ID: <2")
    assert (Filter().check(ham).is_spam, Filter(state=tmp_path / "none").check(copy).is_spam) == (
        True,
        False,
    )
    wait_for_rebuild(State(state))
    for _ in ("as rebuilt", "after train"):
        assert Filter().check(spam).is_spam
        assert Filter().check(copy).is_spam
        assert Filter().check(ham, user="ann").verdict == "ham"
        command("train")


def test_a_failed_rebuild_is_reported_and_not_started_again_at_once(state, tmp_path):
    unpacked("format-2", tmp_path)
    (state / "ledger.sqlite").write_bytes(b"damaged" * 1000)
    assert scored(tmp_path / "probes/0000.eml")[0]["verdict"] == "spam"
    wait_for_rebuild(State(state))
    tried = (state / "rebuild.lock").stat().st_mtime_ns
    assert b"it failed" in command("doctor", check=False).stdout
    assert (state / "rebuild.lock").stat().st_mtime_ns == tried


def test_doctor_says_where_it_cannot_rebuild(state, tmp_path, monkeypatch):
    unpacked("format-2", tmp_path)
    monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)  # root may write anywhere
    monkeypatch.setattr(files, "create", mock.Mock(side_effect=PermissionError))
    assert scored(tmp_path / "probes/0000.eml")[0]["verdict"] == "spam"
    assert b"cannot be rebuilt" in command("doctor", check=False).stdout
