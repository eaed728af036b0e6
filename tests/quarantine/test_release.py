import base64
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from mailfilter.errors import MissingInputError, TryAgainError
from mailfilter.featurize.identity import message_identity
from mailfilter.ledger.messages import Ledger
from mailfilter.quarantine.release import release
from mailfilter.quarantine.store import open_quarantine
from mailfilter.training.labels import corrections_of
from tests.peers.base import wait_for
from tests.peers.smtp import HANG_UP, SILENCE, NextHop
from tests.quarantine.site import ADA, BEN, SELLER, spam, unsealed
from tests.support import GTUBE, MAILFILTER, run


def test_release_delivers_once_and_teaches_only_that_recipient(site, location):
    site.configure()
    held = site.hold(spam(), ADA, BEN)
    assert site.run("quarantine", "release", held, "--user", ADA) == f"Released to {ADA}.\n"
    assert site.relay.mail[0].sender.startswith(f"MAIL FROM:<{SELLER}>".encode())
    assert {to: unsealed(raw) for to, raw in site.delivered().items()} == {ADA: spam()}
    [lesson] = corrections_of(site.config)[message_identity(spam())]
    assert (lesson.owner, lesson.is_spam) == (ADA, False)
    assert "already" in site.run("quarantine", "release", held, "--user", ADA)
    assert site.held()[0]["recipients"] == [BEN]
    site.run("quarantine", "release", held)
    assert "already" in site.run("quarantine", "release", held)
    assert site.delivered().keys() == {BEN} and site.held() == []
    with open_quarantine(site.config) as quarantine:
        assert quarantine.size() == 0
    for unknown in ("1" * 20, "'; --", "\0"):
        with pytest.raises(MissingInputError):
            site.run("quarantine", "release", unknown)


def test_unusual_addresses_reach_an_lmtp_socket_as_they_came(site, enter, tmp_path):
    site.relay = enter(NextHop(lmtp=True, address=str(tmp_path / "lmtp")))
    site.configure()
    recipients = {'"a b"@example.org', "jörg@example.org"}
    site.run("quarantine", "release", site.hold(spam(), *recipients, mail_from=""))
    assert b"MAIL FROM:<> BODY=8BITMIME SMTPUTF8" in site.relay.commands
    assert site.delivered().keys() == recipients
    site.hold(spam(), *recipients)
    assert site.run("quarantine", "digest") == "Sent 2 digests.\n"


@pytest.mark.parametrize(
    "script",
    [
        {"": "421 Busy"},
        {"MAIL": "550 No"},
        {"DATA": "451 No"},
        {"DATA": "250 Out of turn"},
        {".": "552 No"},
        {".": HANG_UP},
    ],
)
def test_a_failed_release_leaves_it_held(site, script):
    held, site.relay.script = site.hold(spam(), ADA), script
    with pytest.raises(TryAgainError, match="the relay"):
        site.run("quarantine", "release", held)
    assert [one["id"] for one in site.held()] == [held]


def test_one_refused_recipient_does_not_stop_the_other(site):
    held, site.relay.script = site.hold(spam(), ADA, BEN), {"RCPT TO:<ada": "452 Over quota"}
    with pytest.raises(TryAgainError, match=f"Over quota.*released to {BEN}"):
        site.run("quarantine", "release", held)
    assert site.delivered().keys() == {BEN}
    site.relay.script = {}
    site.run("quarantine", "release", held)
    assert site.delivered().keys() == {ADA}


def test_nothing_is_sent_if_it_could_not_be_noted(site, monkeypatch):
    def full(_):
        raise TryAgainError("the disk is full")

    site.run("quarantine", "release", held := site.hold(spam(), ADA, BEN), "--user", ADA)
    monkeypatch.setattr(Ledger, "next_revision", full)
    with pytest.raises(TryAgainError):
        site.run("quarantine", "release", held)
    assert site.delivered().keys() == {ADA}


def test_a_killed_release_can_be_repeated_at_once(site, location):
    site.configure()
    held, site.relay.script = site.hold(spam(), ADA), {"DATA": SILENCE}
    command = [MAILFILTER, "quarantine", "release", held, "--config", site.file]
    with subprocess.Popen(command) as process:
        wait_for(lambda: b"DATA" in site.relay.commands)
        process.kill()
    site.relay.script = {}
    site.run("quarantine", "release", held)
    assert unsealed(site.delivered()[ADA]) == spam()


def test_two_hosts_releasing_at_once_deliver_once(site, location, tmp_path):
    site.configure()
    held, both = site.hold(spam(), ADA, BEN), threading.Barrier(2)

    def on_host(name):
        config = msgspec.structs.replace(site.config, state=str(tmp_path / name), ledger=location)
        with open_quarantine(config) as quarantine:
            both.wait()
            return release(quarantine, held)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(on_host, "ab")) == [[], [ADA, BEN]]
    assert site.delivered().keys() == {ADA, BEN}


def test_released_mail_passes_the_filter_again_for_that_user_alone(site, monkeypatch):
    site.run("block", SELLER)
    site.run("quarantine", "release", site.hold(spam(body=GTUBE), ADA))
    released = site.delivered()[ADA]
    completed = b"Received: by mx\r\nMessage-ID: <added@mx>\r\n" + released
    assert site.tests(completed, ADA) == ("RELEASED",)
    assert site.tests(released, BEN) == site.tests(released) == ("GTUBE",)
    for altered in (
        released + b"more\r\n",
        released.replace(b"Offer", b"Other"),
        released.replace(b"offers@", b"others@"),
        b"Reply-To: x@evil.example\r\n" + released,
        released.replace(b"\r\n\r\n", b"\r\nSubject: A second\r\n\r\n", 1),
    ):
        assert site.tests(altered, ADA) == ("GTUBE",)
    monkeypatch.setattr("time.time", lambda: 1e11)
    assert site.tests(released, ADA) == ("GTUBE",)


def test_export_erase_and_copy_cover_held_mail(site, location, tmp_path):
    site.configure()
    site.hold(spam("Shared"), ADA, BEN)
    site.hold(spam("Own"), ADA)
    exported = run("ledger", "export", "--user", BEN).stdout
    rows = [json.loads(line)["row"] for line in exported.splitlines()]
    assert [base64.b64decode(row["content"]) for row in rows if "content" in row] == [
        spam("Shared")
    ]
    assert ADA.encode() not in exported
    site.run("ledger", "erase", "--user", ADA)
    site.run("ledger", "copy", "--to", str(tmp_path / "copy"))
    with open_quarantine(
        msgspec.structs.replace(site.config, ledger=str(tmp_path / "copy"))
    ) as copy:
        [[held]] = copy.search()
        assert (held.recipient, copy.content(held)) == (BEN, spam("Shared"))
        assert copy.query("SELECT size FROM mailfilter_held_mail") == [(copy.size(),)]
