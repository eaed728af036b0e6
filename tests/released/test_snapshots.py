import json
import shutil
import tarfile
from pathlib import Path

import pytest

from mailfilter import Filter
from mailfilter.featurize.tokens.hashing import FEATURE_VERSION
from mailfilter.scoring.corrections.overlay import load_overlay
from tests.mail import command
from tests.released.snapshot import scores


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "state"


def versions(state):
    """Of the text model in use and of its overlays."""
    text = json.loads((state / "active.json").read_text())["current"]["text"]
    manifest = json.loads((state / "models" / text / "manifest.json").read_text())
    overlays = [load_overlay(str(path)) for path in (state / "corrections" / text).iterdir()]
    return [manifest["features"], *(overlay.stored.features for overlay in overlays)]


def contents(state):
    return {path: path.is_file() and path.read_bytes() for path in state.rglob("*")}


def test_a_released_state_scores_as_before_and_moves_on_with_train(state, tmp_path):
    assert unpacked("format-1", tmp_path) == state
    assert versions(state) == [1, 1, 1] != [FEATURE_VERSION] * 3
    recorded, untouched = json.loads((tmp_path / "scores.json").read_text()), contents(state)
    assert scores(tmp_path) == pytest.approx(recorded, abs=1e-3)
    assert contents(state) == untouched
    assert b"Already knew" in command("learn", "--spam", tmp_path / "probes/0001.eml").stdout

    shutil.rmtree(state / "models")  # the ledger alone is enough
    assert b"59 ham and 61 spam" in command("train").stdout
    assert versions(state) == [FEATURE_VERSION] * 3
    sides = [[score >= 5 for score in found[:10]] for found in (scores(tmp_path), recorded)]
    assert sides[0] == sides[1]


def test_corrections_to_the_released_starter_hold_on_todays(state, tmp_path):
    """The release ran `learn --spam spam.eml` and `learn --ham --user ann ham.eml`, and no more."""
    unpacked("format-1-untrained", tmp_path)
    spam, ham = ((tmp_path / f"{name}.eml").read_bytes() for name in ("spam", "ham"))
    copy = spam.replace(b"Message-ID: <", b"Message-ID: <2")
    fresh, untouched = Filter(state=tmp_path / "none"), contents(state)
    assert (fresh.check(copy).is_spam, fresh.check(ham).is_spam) == (False, True)
    for _ in ("as released", "after train"):
        assert Filter().check(spam).is_spam
        assert Filter().check(copy).is_spam
        assert Filter().check(ham, user="ann").verdict == "ham"
        assert not untouched or contents(state) == untouched
        untouched = None
        command("train")
