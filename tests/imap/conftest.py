import contextlib
import os

import pytest

from mailfilter.engine import Engine
from mailfilter.imap import watcher
from mailfilter.imap.client import connection
from tests.imap.accounts import Filter, User, imap_server
from tests.peers.imap_relay import Relay


@pytest.fixture(scope="package")
def server():
    with imap_server(accounts=1000) as instance:
        yield instance


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """For passes in this process. No test here cuts the power, and models load on demand."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(Engine, "load", lambda _: None)
    monkeypatch.setattr(connection, "FIRST_DELAY_SECONDS", 0.001)
    monkeypatch.setattr(watcher, "MIN_GAP_SECONDS", 0)


@pytest.fixture
def open_account(tmp_path, capfd):
    """Gives a new user of a server, and a filter that has not yet run for them."""
    with contextlib.ExitStack() as stack:

        def opened(server, folders=("Junk", "Trash", "Archive")):
            user = stack.enter_context(contextlib.closing(User(server, folders)))
            return user, Filter(user, tmp_path / user.name, capfd)

        yield opened


@pytest.fixture
def account(open_account, server):
    return open_account(server)


@pytest.fixture
def user(account):
    return account[0]


@pytest.fixture
def unstarted(account):
    return account[1]


@pytest.fixture
def sorter(unstarted):
    """A filter that has had its first run, on an empty account."""
    unstarted.once()
    return unstarted


@pytest.fixture
def relay(server, unstarted):
    """The filter goes through it, and the user does not."""
    with Relay(server.imap_port) as instance:
        unstarted.go_through(instance)
        yield instance


@pytest.fixture
def untrained(monkeypatch):
    """For tests that look at the ledger alone, since training takes longer than all the rest."""
    monkeypatch.setattr("mailfilter.imap.sync.retraining._train", lambda *_: None)


@pytest.fixture
def uncorrected(monkeypatch):
    """Likewise: a correction reaches the ledger, and changes no score."""
    monkeypatch.setattr("mailfilter.training.store.Store.refresh", lambda *_: None)
