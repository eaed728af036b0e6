import contextlib

import pytest

from tests.peers.smtp import NextHop
from tests.quarantine.site import Site
from tests.web.conftest import password_file, with_password  # noqa: F401


@pytest.fixture
def enter():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def site(tmp_path, enter):
    return Site(tmp_path, enter(NextHop()))
