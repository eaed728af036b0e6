import ipaddress
import random

import pytest

from mailfilter.featurize.sender.networks import is_private, standard_ip

PRIVATE = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 "
    "::/127 fc00::/7 fe80::/10 2603:1086::/32 2603:10e6::/32"
)


@pytest.mark.parametrize("network", [*map(ipaddress.ip_network, PRIVATE.split())], ids=str)
def test_a_private_range_ends_where_it_should(network):
    first, last = network[0], network[-1]
    assert is_private(str(first))
    assert is_private(last.exploded.upper())
    assert not is_private(str(last + 1))
    assert not int(first) or not is_private(str(first - 1))


def test_the_standard_form_is_that_of_ipaddress():
    choose = random.Random(0).choice
    for _ in range(20_000):
        text = ":".join(choose(["", "0", "0a", "AB", *"123"]) for _ in range(choose(range(10))))
        try:
            expected = str(ipaddress.ip_address(text))
        except ValueError:
            expected = None
        assert standard_ip(text) == expected
