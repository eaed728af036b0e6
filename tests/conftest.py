import contextlib
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests import mail, support
from tests.peers.postgresql import Postgresql

# Before numpy loads: with tests running side by side, more threads only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_real_settings(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ.pop("MAILFILTER_CONFIG", None)
    os.environ.pop("MAILFILTER_LEDGER", None)
    os.environ.pop("MAILFILTER_SERVER", None)
    os.environ["XDG_CONFIG_HOME"] = str(home / "config")
    os.environ["MAILFILTER_STATE"] = str(home / "state")


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """Every test has a state folder of its own, which does not exist yet."""
    monkeypatch.setenv("MAILFILTER_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def enter():
    """Enters a context manager until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Gives the folder of a named corpus, unpacked once."""
    folder = tmp_path_factory.mktemp("corpora")
    return lambda name: support.unpack_corpus(name, folder)


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    support.run("train", "--state", folder / "state", *mail.mailboxes(folder))
    return folder


@pytest.fixture
def trained(trained_once, state):
    """Fills this test's state from invented mail. Gives the folder that holds ham0/ and spam0/."""
    shutil.copytree(trained_once / "state", state, dirs_exist_ok=True)
    return trained_once


@pytest.fixture(scope="session")
def postgresql():
    with Postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, state, monkeypatch):
    """Runs the test once on each kind of ledger, which commands then use too."""
    if request.param == "sqlite":
        return str(state / "ledger.sqlite")
    url = request.getfixturevalue("postgresql").new_database()
    monkeypatch.setenv("MAILFILTER_LEDGER", url)
    return url
