import io

import pytest

from mailfilter.cli import main
from mailfilter.config.settings import load_config


@pytest.fixture
def init(tmp_path, monkeypatch, capfd):
    path = tmp_path / "new folder/config.toml"

    def run(*flags, typed="", status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert main(["init", *flags, "--config", str(path)]) == status
        return "".join(capfd.readouterr()), load_config(path) if path.exists() else None

    run.path = path
    return run


def test_a_postfix_site_from_flags(init):
    flags = ["--domain", "example.org", "bücher.example", "--network", "192.0.2.0/24"]
    said, config = init("postfix", *flags, "--resolver", "127.0.0.1:5353", "--beside")
    assert config.site.domains == ("example.org", "bücher.example")
    assert (config.site.networks, config.dns.resolver) == (("192.0.2.0/24",), "127.0.0.1:5353")
    assert (config.learning.automatic, config.actions.header_prefix) == (True, "X-Mailfilter")
    assert config.outgoing.recipients_per_hour == 200
    assert "smtpd_milters = inet:127.0.0.1:10027" in said
    assert f"mailfilter doctor --config '{init.path}'" in said


def test_the_same_from_answers_and_no_resolver_unless_one_is_named(init):
    said, config = init(typed="postfix\nexample.org, example.net\n\n\nn\n")
    assert (config.site.domains, config.dns.resolver) == (("example.org", "example.net"), None)
    assert config.actions.header_prefix == "X-Spam"
    assert "not checked until" in said


def test_every_example_in_the_comments_is_a_valid_setting(init):
    init("postfix", "--domain", "example.org")
    lines = init.path.read_text().splitlines()
    init.path.write_text("\n".join(s.removeprefix("# ") if " = " in s else s for s in lines))
    config = load_config(init.path)
    assert config.dns.lists
    assert config.site.protected_names
    assert config.actions.reject_score


def test_a_maildir(init, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("sys.argv", ["bin/mailfilter"])
    said, _ = init("maildir", "--maildir", "/home/ada/My Mail")
    assert f"| {tmp_path}/bin/mailfilter filter" in said
    assert "MAILDIR='/home/ada/My Mail'" in said
    assert "^X-Spam-Flag: YES" in said


def test_an_imap_account_can_be_tried_beside_another_filter(init):
    _, config = init("imap", "--address", "ada@gmail.com", "--beside")
    assert config.actions.runs_beside_another


def test_beside_another_filter_a_maildirs_mail_is_not_filed(init):
    said, config = init("maildir", "--beside")
    assert config.actions.runs_beside_another
    assert ":0fw" in said
    assert "Junk" not in said


@pytest.mark.parametrize(
    ("flags", "host", "step"),
    [
        (["ada@gmail.com"], "imap.gmail.com", "app password"),
        (["ada@outlook.com", "--client-id", "1"], "outlook.office365.com", "imap --login"),
        (['a"da@example.org', "--host", "imap.example.org"], "imap.example.org", "umask 077"),
    ],
)
def test_an_imap_account_takes_its_providers_preset(init, flags, host, step):
    said, config = init("imap", "--address", *flags)
    [account] = config.imap.all_accounts()
    assert (account.host, account.username) == (host, flags[0])
    assert step in said


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 64, "one of maildir, imap, postfix"),
        (["postfix"], 64, "--domain"),
        (["imap", "--address", "ada@example.org"], 64, "--host"),
        (["imap", "--address", "ada@hotmail.com"], 64, "--client-id"),
        (["postfix", "--domain", "ada@example.org"], 78, "not a domain"),
        (["maildir", "--resolver", "dns.example"], 78, "IP address"),
    ],
)
def test_a_missing_or_bad_answer_writes_nothing(init, flags, status, cause):
    said, config = init(*flags, status=status)
    assert cause in said
    assert config is None


def test_nothing_is_overwritten(init):
    init("maildir")
    before = init.path.read_bytes()
    assert "exists" in init("postfix", "--domain", "example.org", status=64)[0]
    assert init.path.read_bytes() == before
