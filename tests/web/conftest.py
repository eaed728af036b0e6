import pytest

from mailfilter.config.settings import load_config
from mailfilter.web.logins import Password
from tests.peers.chromium import Chromium
from tests.web.visitor import PASSWORD, Visitor


@pytest.fixture(scope="session")
def password_file(tmp_path_factory):
    """Hashing is slow on purpose, so it is done once."""
    password = Password(tmp_path_factory.mktemp("password"))
    password.set(PASSWORD)
    return password.path


@pytest.fixture
def with_password(state, password_file):
    state.mkdir(exist_ok=True)
    (state / password_file.name).write_bytes(password_file.read_bytes())


@pytest.fixture
def stranger(with_password):
    return Visitor(load_config())


@pytest.fixture
def admin(stranger):
    return stranger.let_in()


@pytest.fixture(scope="package")
def chromium():
    with Chromium() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    chromium.be_screen(1200, 900)
    chromium.get_log("browser")
    return chromium
