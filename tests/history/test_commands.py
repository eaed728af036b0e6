import contextlib
import datetime
import json
import sqlite3
import time

import msgspec
import pytest

from mailfilter import Finding
from mailfilter.checks.points import describe
from mailfilter.cli import main
from mailfilter.config.actions import ActionSettings
from mailfilter.config.settings import load_config
from mailfilter.envelope import Envelope
from mailfilter.history.store import open_history
from tests.history.scans import correct, scanned
from tests.support import GTUBE, letter

THEN = time.time() - 3 * 86_400
THAT_DAY = str(datetime.date.fromtimestamp(THEN))


@pytest.fixture
def say(capfd):
    def run(*words, status=0):
        assert main(words) == status
        return "".join(capfd.readouterr())

    return run


@pytest.fixture
def config():
    actions = ActionSettings(header_prefix="X-Mailfilter")
    config = msgspec.structs.replace(load_config(), actions=actions)
    spam = letter(GTUBE, "=?utf-8?q?Win=1B[2J?=", extra="Message-ID: <a@b>\nX-Spam-Flag: NO\n")
    scanned(config, spam, "ben@example.org", at=THEN, queue_id="Q1")
    scanned(config, letter(sender="eve@example.net"), "cy@example.org", verdict="unsure")
    return config


def test_an_empty_history_says_where_it_looked(say, state):
    assert str(state) in say("history")
    assert str(state) in say("stats")
    assert say("history", "--json") == ""
    assert json.loads(say("stats", "--json"))["total"]["scans"] == 0
    assert not state.exists()


def test_json_gives_a_line_a_scan(say, config):
    fields = json.loads(say("history", "--json", "--message-id", "<a@b>"))
    assert datetime.datetime.fromisoformat(fields["time"]).timestamp() == int(THEN)
    assert (
        fields.items()
        >= {
            "id": "1",
            "message_id": "<a@b>",
            "queue_id": "Q1",
            "from": "ada@example.com",
            "recipients": ["ben@example.org"],
            "score": 1000.0,
            "verdict": "spam",
            "action": "deliver",
            "findings": [
                {"name": "GTUBE", "points": 1000.0, "detail": "the GTUBE test string", "sign": ""}
            ],
            "other_verdict": "ham",
        }.items()
    )


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("", "21"),
        ("--limit 1", "2"),
        ("--sender eve@example.net", "2"),
        ("--recipient ben@example.org --verdict spam --finding GTUBE --disputed", "1"),
        ("--since 2d --review", "2"),
        (f"--since {THAT_DAY} --until {THAT_DAY}", "1"),
        ("--corrected", ""),
        ("--verdict wanted", ""),
        ("--text eve@example.net --direction incoming", "2"),
    ],
)
def test_conditions(say, config, flags, ids):
    lines = say("history", "--json", *flags.split()).splitlines()
    assert [json.loads(line)["id"] for line in lines] == list(ids)


def test_plain_output_is_printable_and_answers_why(say, config):
    listing, details = say("history"), say("history", "1")
    assert (listing + details).replace("\n", "").isprintable()
    assert "spam 1000.0, tagged as spam, the other filter said wanted\n" in listing
    assert "+1000.00  GTUBE  It holds the test string" in details
    assert details.startswith("This message was tagged as spam because it holds the test string")
    assert listing.endswith("\n2 scans match.\n")
    assert "2 scans match. These are the newest 1;" in say("history", "--limit", "1")
    assert "no scan 9" in say("history", "9", status=66)
    assert "is no time" in say("history", "--since", "Tuesday", status=64)


def test_stats_count_days_findings_corrections_and_disagreements(say, config):
    correct(config, 1, "ham")
    rows = [line.split() for line in say("stats").splitlines()]
    assert rows[:2] == [
        ["day", "scans", "wanted", "unsure", "spam", "disputed", "corrected"],
        [THAT_DAY, "1", "0", "0", "1", "1", "1"],
    ]
    assert ["GTUBE", "1", "50.0%", "It", "holds"] in [row[:5] for row in rows]
    assert ["TEXT_nn", "1", "50.0%", "How", "much"] in [row[:5] for row in rows]
    assert "0 to spam, 1 to wanted.\nThe other filter disagreed on 1 of 1" in say("stats")
    assert json.loads(say("stats", "--json", "--days", "2"))["total"]["scans"] == 1


def test_stats_keep_outgoing_mail_apart_and_list_who_sends_as_the_site(say, config):
    scanned(config, letter(), outgoing=True, verdict="ham")
    for _ in range(2):
        scanned(
            config,
            letter(sender="cron@example.org"),
            envelope=Envelope("192.0.2.9"),
            findings=(Finding("OWN_DOMAIN_SPOOF", 1),),
        )
    fields = json.loads(say("stats", "--json"))
    assert (fields["total"]["scans"], fields["total"]["outgoing"]) == (4, 1)
    assert fields["unauthenticated"] == [
        {"address": "cron@example.org", "client": "192.0.2.9", "scans": 2}
    ]
    assert ["cron@example.org", "192.0.2.9", "2"] in map(str.split, say("stats").splitlines())


def test_a_scan_shows_the_combination_that_applied(say, config):
    row = Finding("SEVERAL_SIGNS", 2.5, "NAME_SPOOF together with LINK_MISMATCH")
    details = say("history", str(scanned(config, letter(), findings=(row,))))
    assert f"SEVERAL_SIGNS  {describe(row.name)}" in details and row.detail in details


def test_forgetting_a_scan_takes_back_its_latest_correction():
    config = load_config()
    number = scanned(config, letter(), "dana@example.org")
    correct(config, number, "ham")
    correct(config, number, "spam", "dana@example.org")
    assert main(["learn", "--forget", "--id", str(number)]) == 0
    with open_history(config) as history:
        assert history.get(number).record.corrections == {"": "ham"}


def test_a_damaged_extract_does_not_end_an_export(capfd, state):
    config = load_config()
    for number in range(4):
        scan = scanned(config, letter(subject=f"Number {number}"), "dana@example.org")
        if number % 2:
            correct(config, scan, "ham", "dana@example.org")
    for file, table, which in (
        ("history.sqlite", "mailfilter_scans", "id = 3"),
        ("ledger.sqlite", "mailfilter_messages", "source = 'history:2'"),
    ):
        with contextlib.closing(sqlite3.connect(state / file, isolation_level=None)) as database:
            database.execute(f"UPDATE {table} SET extract = x'0300' WHERE {which}")
    assert main(["ledger", "export", "--user", "dana@example.org"]) == 0
    lines, warnings = capfd.readouterr()
    whole = {one["source"][-1]: "extract" in one for one in map(json.loads, lines.splitlines())}
    assert whole == {"1": True, "2": False, "3": False, "4": True}
    assert warnings.count("exported without its text") == 2
