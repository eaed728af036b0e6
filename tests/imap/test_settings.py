"""Presets, and several accounts in one file. Nothing here connects."""

import pytest

from mailfilter.config.imap import AccountSettings, ImapSettings
from mailfilter.config.providers import preset_for
from mailfilter.config.settings import Config, load_config
from mailfilter.errors import ConfigError
from mailfilter.imap.job import Job


@pytest.fixture
def accounts(tmp_path):
    def read(text):
        (tmp_path / "config.toml").write_text(text)
        return load_config(tmp_path / "config.toml").imap.all_accounts()

    return read


@pytest.mark.parametrize(
    ("address", "name"),
    [
        (" Ada@GMail.com\n", "gmail"),
        ("ada@hotmail.co.uk", "microsoft"),
        ("ada@contoso.onmicrosoft.com", "microsoft"),
        ("ada@yahoo.fr", "yahoo"),
        ("ada@me.com", "icloud"),
        ("ada@fastmail.fm", "fastmail"),
        ("ada@yahoo.co.jp", None),
        ("ada@gmail.com.example.org", None),
        ("gmail.com@example.org", None),
        ("ada@notgmail.com", None),
    ],
)
def test_the_preset_of_an_address(address, name):
    assert getattr(preset_for(address), "name", None) == name


def test_a_preset_fills_in_only_what_is_left_out(accounts):
    [account] = accounts('[imap]\nprovider = "microsoft"\ntenant = "t.example"\ntrusted_servers=[]')
    assert (account.host, account.trusted_servers) == ("outlook.office365.com", ())
    assert account.device_url.endswith(".com/t.example/oauth2/v2.0/devicecode")


def test_a_providers_host_brings_its_preset(accounts):
    [account] = accounts('[imap]\nhost = "IMAP.gmail.com"')
    assert (account.trusted_servers, account.import_megabytes_per_day) == (("mx.google.com",), 1250)


def test_a_token_server_of_ones_own_is_not_mixed_with_the_providers(accounts):
    [account] = accounts('[imap]\nprovider = "gmail"\ntoken_url = "https://sso.example.org/t"')
    assert account.authorize_url is None


def test_accounts_take_nothing_from_each_other(accounts):
    first, second = accounts(
        '[imap]\nhost = "a.example"\nusername = "ada"\npassword_file = "p"\n'
        '[[imap.accounts]]\nhost = "b.example"\nusername = "ben"'
    )
    assert (first.name, second.name) == ("ada at a.example", "ben at b.example")
    assert second.password_file is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[imap]\npoll_seconds = 5\n[[imap.accounts]]\nusername = "a"', "do not carry over"),
        ('[[imap.accounts]]\nusername = "a"\nhost = "h"\n' * 2, "a at h is given twice"),
        ('[[imap.accounts]]\nusrname = "a"', r"unknown key `usrname`.*imap.accounts\[0\]"),
        ('[imap]\nusername = "a"\n[[imap.accounts]]\nusername = "b"', "only one can use"),
        ('[imap]\nprovider = "aol"', "imap.provider"),
        ('[imap]\ntoken_url = "http://example.org/token"', "imap.token_url"),
        ('[imap]\ntoken_url = "http://127.0.0.1@example.org/"', "imap.token_url"),
        ('[imap]\nclient_id = "c"\npassword_file = "p"', "not both"),
    ],
)
def test_bad_accounts(accounts, text, cause):
    with pytest.raises(ConfigError, match=cause):
        accounts(text)


@pytest.mark.parametrize(
    ("names", "owner"),
    [
        ("ada@firm.example bo@firm.example", "ada@firm.example"),
        ("ada@firm.example ada@club.example", ""),
        ("ada@gmail.com ada.lists@gmail.com", ""),
        ("ada bo", "ada"),
        ("ada", ""),
    ],
)
def test_colleagues_accounts_are_their_own(names, owner):
    accounts = [
        AccountSettings(host="imap.example", username=name, password_file="p")
        for name in names.split()
    ]
    config = Config(imap=ImapSettings(accounts=tuple(accounts)))
    assert Job(config, accounts[0], None, dry_run=True).owner == owner
