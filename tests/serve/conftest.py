import pytest

from tests.peers.server import Server
from tests.peers.smtp import EXTENSIONS, Client, NextHop


@pytest.fixture
def start(enter):
    """Starts a proxy in front of a URL."""
    return lambda url, *flags, **options: enter(Server("proxy", "--relay", url, *flags, **options))


@pytest.fixture(scope="module")
def shared_pair():
    with NextHop() as hop, Server("proxy", "--relay", hop.url) as proxy:
        yield hop, proxy


@pytest.fixture
def hop(shared_pair):
    """The next hop of `proxy`, with no script, no mail and no open connection."""
    hop = shared_pair[0]
    hop.drop_connections()
    hop.script, hop.extensions, hop.commands, hop.mail = {}, EXTENSIONS, [], []
    hop.connections = 0
    return hop


@pytest.fixture
def proxy(shared_pair, hop):
    """A proxy with default settings, shared by a module's tests."""
    return shared_pair[1]


@pytest.fixture
def client(proxy, enter):
    return enter(Client(proxy.port))
