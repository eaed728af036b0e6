"""The counts, on both kinds of ledger and with a clock of the test's own."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.errors import ConfigError
from mailfilter.outgoing.limits import (
    DAY,
    HOUR,
    Sending,
    Stop,
    count,
    is_clear_spam,
    release,
    uncount,
    usage,
)
from mailfilter.verdict import Finding
from tests.mail import command
from tests.support import letter

LIMITED, HELD = Stop("limit", is_new=True), Stop("spam", is_new=True)


@pytest.fixture
def configured(tmp_path, monkeypatch):
    def write(text=""):
        (tmp_path / "config.toml").write_text(f"[outgoing]\n{text}")
        monkeypatch.setenv("MAILFILTER_CONFIG", str(tmp_path / "config.toml"))
        return load_config()

    return write


def send(config, at, recipients=1, spam=None, name="ada"):
    return count(config, Sending(name, name, at, recipients, spam))


def test_the_limit_is_each_logins_own_and_moves_with_the_hour(configured, location):
    config = configured('recipients_per_hour = 10\nexceptions = { "News" = 0, ben = 2 }')
    assert [send(config, 0, 6), send(config, 1, 5), send(config, 2, 4)] == [None, LIMITED, None]
    assert send(config, HOUR - 1) == Stop("limit", is_new=False)
    assert send(config, 3, 999, name="news") is None
    assert [send(config, 4, 2, name="ben"), send(config, 5, name="ben")] == [None, LIMITED]
    assert send(config, 6, 6, name="cy") is None
    states = [(one.name, one.state, one.recipients) for one in usage(config, 7)]
    assert states == [("ada", "limited", 10), ("ben", "limited", 2), ("cy", "near", 6)]
    assert [send(config, HOUR + 1, 7), send(config, HOUR + 1, 6)] == [("limit", False), None]
    assert usage(config, 3 * HOUR) == []
    assert send(config, 3 * HOUR, 11) == LIMITED


def test_workers_together_never_pass_the_limit(configured, location):
    config = configured("recipients_per_hour = 7")
    with ThreadPoolExecutor(4) as workers:
        stops = list(workers.map(lambda at: send(config, at), range(16)))
    assert (stops.count(None), stops.count(LIMITED)) == (7, 1)


def test_a_message_that_did_not_leave_is_taken_off(configured):
    config = configured("recipients_per_hour = 2")
    assert [send(config, 0), send(config, 1)] == [None, None]
    uncount(config, Sending("ada", "ada", 1, 1, None))
    assert [send(config, 2), send(config, 3)] == [None, LIMITED]


def test_a_run_of_spam_holds_all_mail_until_it_is_released(configured, location):
    config = configured()
    assert [send(config, n, spam=str(n)) for n in range(5)] == [None] * 4 + [HELD]
    assert send(config, 9 * DAY) == Stop("spam", is_new=False)
    assert send(config, 9 * DAY, name="ben") is None
    assert release(config, "ADA")
    assert send(config, 9 * DAY, spam="5") is None


def test_spam_that_waits_at_the_limit_leads_to_a_hold(configured):
    config = configured("recipients_per_hour = 1")
    assert [send(config, n, spam=str(n)) for n in range(5)][::4] == [None, HELD]


def test_retries_at_the_limit_without_a_message_id_hold_nobody(configured):
    config = configured("recipients_per_hour = 1")
    retries = [Sending("ada", "ada", n, 2, str(n), has_id=False) for n in range(9)]
    assert {count(config, retry).reason for retry in retries} == {"limit"}


@pytest.mark.parametrize(
    ("text", "others", "counts"),
    [
        ("Your invoice is attached.", [], False),
        ("Please find attached invoice 1002. Payment is due within 30 days.", [], False),
        ("Your invoice is at https://pay.example.org/1", [], False),
        ("Your invoice is at https://pay.example.net/1", [], True),
        ("Your invoice is attached.", [Finding("DANGEROUS_ATTACHMENT", 2.5)], True),
        ("Your invoice is attached. " * 6, [], True),
    ],
)
def test_a_few_words_alone_do_not_count_towards_a_hold(configured, text, others, counts):
    case = Engine(configured('[site]\ndomains = ["example.org"]')).assess(letter(text))
    case.findings[:] = [Finding("TEXT_99", 7.6), *others]
    vars(case).pop("verdict", None)
    assert is_clear_spam(case) == counts


@pytest.mark.parametrize(
    ("settings", "messages"),
    [
        ("", [(n, "the same") for n in range(30)]),
        ("", [(n, None if n % 5 else str(n)) for n in range(50)]),
        ("", [(n * DAY / 3, str(n)) for n in range(9)]),
        ("spam_to_hold = 0", [(n, str(n)) for n in range(6)]),
        ('never_hold = ["Ada"]', [(n, str(n)) for n in range(6)]),
        ('[actions]\nheader_prefix = "X-Trial"', [(n, str(n)) for n in range(6)]),
    ],
    ids=["one mistake", "one in five", "days apart", "off", "exempt", "on trial"],
)
def test_what_holds_nobody(configured, settings, messages):
    config = configured(settings)
    assert not any(send(config, at, spam=spam) for at, spam in messages)


def test_one_spam_cannot_be_set_to_hold(configured):
    with pytest.raises(ConfigError, match="spam_to_hold"):
        configured("spam_to_hold = 1")


def test_the_commands_show_release_and_erase(configured, state):
    config = configured("recipients_per_hour = 3\nspam_to_hold = 2")
    assert b"Nobody" in command("outgoing").stdout
    assert not state.exists()
    send(config, time.time(), 4, name="ben")
    assert command("doctor", check=False).returncode == 1
    send(config, time.time(), spam="1"), send(config, time.time(), spam="2")
    rows = map(json.loads, command("outgoing", "--json").stdout.splitlines())
    assert [(row["name"], row["state"]) for row in rows] == [("ada", "held"), ("ben", "limited")]
    doctor = command("doctor", check=False)
    assert (doctor.returncode, b"outgoing release ada" in doctor.stdout) == (2, True)
    assert command("outgoing", "release", "adda", check=False).returncode == 66
    command("outgoing", "release", "--state", state, "ada")
    command("ledger", "erase", "--user", "ben")
    assert command("doctor").returncode == 0
