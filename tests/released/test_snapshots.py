import json
import tarfile
from pathlib import Path

import pytest

from tests.released.snapshot import scores
from tests.support import run


@pytest.mark.parametrize("name", ["format-1"])
def test_stored_state_opens_whole(name, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    recorded = json.loads((tmp_path / "scores.json").read_text())
    assert scores(tmp_path) == pytest.approx(recorded, abs=1e-3)
    relearned = run("learn", "--spam", "--state", "state", "probes/0001.eml", cwd=tmp_path)
    assert b"Already knew" in relearned.stdout
    assert b"59 ham and 61 spam" in run("train", "--state", "state", cwd=tmp_path).stdout
