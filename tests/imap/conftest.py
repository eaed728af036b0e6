import contextlib

import pytest

from tests.imap.accounts import Filter, User, imap_server


@pytest.fixture(scope="module")
def server():
    with imap_server() as instance:
        yield instance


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
