from email.utils import formataddr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.featurize import read_message
from mailfilter.featurize.sender.domains import is_free_mail
from mailfilter.featurize.sender.other_filter import other_verdict


def origin_of(value):
    return read_message(f"From: {value}\n\n".encode()).origin


def test_a_sender_and_a_signer_are_known_by_their_registered_domain():
    origin = read_message(b"From: a@www.dhl.de\nDKIM-Signature: d=mail.dhl.de\n\n").origin
    assert (origin.organisation, origin.signers) == ("dhl.de", {"dhl.de"})


@pytest.mark.parametrize(
    ("value", "name", "addresses"),
    [
        ("Ada <Ada@A.example>", "Ada", "ada@a.example"),
        ("ada@a.example (Ada Byron)", "Ada Byron", "ada@a.example"),
        ("Byron, Ada <ada@a.example>", "Byron, Ada", "ada@a.example"),
        ('"Ada <b@b.example>" <ada@a.example>', "Ada <b@b.example>", "ada@a.example"),
        ("b@b.example <ada@a.example>", "b@b.example", "ada@a.example"),
        ("Ada :-( <ada@a.example>", "Ada :-(", "ada@a.example"),
        ('"Ada <ada@a.example>', '"Ada', "ada@a.example"),
        ("Ada < ada@a.example >", "Ada", "ada@a.example"),
        ("Zoë <zoë@bücher.example>", "Zoë", "zoë@xn--bcher-kva.example"),
        ("Ada <àda@a.example>", "Ada", "àda@a.example"),
        ("Ada <ada@a.example> <ada@a.example>", "Ada", "ada@a.example"),
        ("Ada <ada@a.example> <b@b.example>", "Ada", "ada@a.example b@b.example"),
        ("Ada <ada@a.example> b@b.example", "Ada", "ada@a.example b@b.example"),
        ("ada@a.example, b@b.example", "", "ada@a.example b@b.example"),
        ("<ada@a.example@b.example>", "", "ada@a.example ada@b.example"),
        ('"ada@a.example"@b.example', "", "ada@a.example ada@b.example"),
        ("ada@a.example\nFrom: Bank <ada@a.example>", "Bank", "ada@a.example ada@a.example"),
        ("Only a name", "Only a name", ""),
        pytest.param(
            f"{'x ' * 20_000}<a@a.example>", ("x " * 500).strip(), "a@a.example", id="long"
        ),
    ],
)
def test_every_address_that_a_reader_may_be_shown(value, name, addresses):
    origin = origin_of(value)
    assert (origin.name, origin.addresses) == (name, addresses.split(" "))


@given(st.text('ab @<>(),;:"\\.é', max_size=20))
def test_no_well_formed_name_changes_the_address(name):
    assert origin_of(formataddr((name, "ada@a.example"))).addresses == ["ada@a.example"]


@given(st.text('ab @<>(),;:"\\.é', max_size=30))
def test_any_from_field_gives_a_few_addresses(value):
    assert 1 <= len(origin_of(value).addresses) <= 4


def test_free_mail_is_known_by_its_whole_domain():
    assert all(map(is_free_mail, ["gmail.com", "yahoo.co.jp", "vip.qq.com", "web.de"]))
    assert not any(map(is_free_mail, ["gmail.example", "mail.example.org", "web.dev", ""]))


def test_the_last_filter_to_judge_is_the_one_that_counts():
    assert other_verdict([("x-spam-status", "No, score=1"), ("x-spam-flag", "YES")]) == "ham"
    assert other_verdict([("x-spamd-result", "default: False"), ("x-spam", "Yes")]) == "spam"
    assert other_verdict([("x-spam", "yesterday")]) is None
