"""What servers learn from passing mail: correspondents, and labels of their own."""

import msgspec
import pytest

from mailfilter import Envelope
from mailfilter.cli import main
from mailfilter.config.learning import LearningSettings
from mailfilter.config.settings import Config
from mailfilter.config.site import SiteSettings
from mailfilter.engine import Engine
from mailfilter.ledger import acquaintance
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import open_ledger
from mailfilter.ledger.quotas import PER_ADDRESS, PER_DOMAIN
from mailfilter.state.acquaintance import load_acquaintance
from mailfilter.state.folder import State
from mailfilter.training import apprentice
from mailfilter.training.apprentice import Apprentice, Label, learn
from mailfilter.training.follower import Follower
from mailfilter.training.store import Store
from tests.support import GTUBE, letter

DAY = 86_400
SENT_ID = "Message-ID: <quote.1@example.org>\n"
ACQUAINTED = {"KNOWN_CORRESPONDENT", "REPLY_TO_SENT"}


@pytest.fixture
def config(state, location):
    site, learning = SiteSettings(domains=("example.org",)), LearningSettings(automatic=True)
    return Config(state=str(state), ledger=location, site=site, learning=learning)


def passes(config, raw, envelope):
    complaints = []
    learner = Apprentice(lambda *_, cause: complaints.append(cause))
    learner.observe(Engine(config).assess(raw, envelope))
    learner.flush(60)
    return complaints


def sends(config, *recipients, extra=SENT_ID, body="Our quote", sender="dana@example.org"):
    raw = letter(body, sender="dana@example.org", extra=extra)
    assert not passes(config, raw, Envelope("203.0.113.9", "laptop", sender, recipients, "dana"))


def discounts(config, **fields):
    return ACQUAINTED.intersection(Engine(config).assess(letter(**fields)).verdict.tests)


def label(number, sender="a@example.net", day=0, is_spam=True):
    return Label(sender, Entry(number.to_bytes(16), is_spam, day * DAY, "automatic", b""))


def test_recipients_and_replies_are_known_and_only_digests_are_kept(config, state):
    sends(config, "Ada@Example.com")
    assert discounts(config) == {"KNOWN_CORRESPONDENT"}
    assert discounts(config, sender="eve@example.com") == set()
    reply = "References: <other@example.net> <quote.1@example.org>\n"
    assert discounts(config, sender="eve@example.net", extra=reply) == {"REPLY_TO_SENT"}
    assert discounts(config, extra="From: eve@example.net\n") == set()
    assert discounts(config, sender="<ada@example.com> <eve@example.net>") == set()
    sends(config, "cy@bücher.example")
    assert discounts(config, sender="cy@xn--bcher-kva.example") == {"KNOWN_CORRESPONDENT"}
    stored = b"".join(path.read_bytes() for path in state.iterdir() if path.is_file())
    assert b"example.com" not in stored.lower()


def test_a_sender_that_failed_authentication_earns_nothing(config):
    sends(config, "ada@example.com")
    senders = msgspec.structs.replace(config.senders, trusted_servers=("mx.example.org",))
    config = msgspec.structs.replace(config, senders=senders)
    fields = "In-Reply-To: <quote.1@example.org>\nAuthentication-Results: mx.example.org; "
    assert discounts(config, extra=f"{fields}dmarc=pass header.from=example.com\n") == ACQUAINTED
    assert discounts(config, extra=f"{fields}dmarc=fail header.from=example.com\n") == set()


def test_notices_bounces_spam_and_colleagues_teach_no_correspondent(config):
    sends(config, "ada@example.com", extra="Auto-Submitted: auto-replied\n")
    sends(config, "ada@example.com", sender="")
    sends(config, "ada@example.com", body=GTUBE)
    sends(config, "ben@example.org")
    assert discounts(config) == discounts(config, sender="ben@example.org") == set()


def test_domains_that_resemble_a_correspondents(config, state):
    sends(config, "ada@mail.millworks.example")
    resembled = load_acquaintance(State(state)).resembled_domain
    assert resembled("rnillw0rks.example") == "skeleton"
    assert resembled("millwroks.example") == resembled("millworkss.example") == "typo"
    assert resembled("www.millworks.example") is resembled("woodworks.example") is None


def test_the_table_is_bounded_shared_copied_and_erased(config, state, tmp_path, monkeypatch):
    monkeypatch.setattr(acquaintance, "MAX_DIGESTS", 100)
    other = State(tmp_path / "other host")
    with open_ledger(config) as ledger:
        follower = Follower(Store(other, ledger))
        for first in range(0, 200, 40):
            acquaintance.remember(ledger, State(state), "dana", range(first, first + 40))
            follower.catch_up()
        known = load_acquaintance(other).digests.tolist()
        assert len(known) <= 100
        assert known[-80:] == list(range(120, 200))
        assert main(["ledger", "copy", "--to", str(tmp_path / "copy")]) == 0
        assert main(["ledger", "erase", "--user", "dana"]) == 0
        follower.catch_up()
        assert not load_acquaintance(other)
        assert not load_acquaintance(State(state))
        assert main(["ledger", "copy", "--replace", "--from", str(tmp_path / "copy")]) == 0
        follower.catch_up()
        assert load_acquaintance(other).digests.tolist() == known


def test_sure_verdicts_are_learned_only_when_asked(config, monkeypatch):
    monkeypatch.setattr(apprentice, "label_of", lambda _: True)
    passes(msgspec.structs.replace(config, learning=LearningSettings()), letter("a"), Envelope())
    passes(config, letter(GTUBE), Envelope())
    passes(config, letter("b"), Envelope())
    with open_ledger(config) as ledger:
        assert [(row.automatic, row.explicit) for row in ledger.rows("")] == [(True, False)]


def test_labels_are_bounded_by_sender_domain_and_day(config):
    def learned(lessons):
        has_room = learn(config, lessons)
        with open_ledger(config) as ledger:
            return ledger.discard_automatic(), has_room

    assert learned([label(n) for n in range(50)]) == (PER_ADDRESS, True)
    assert learned([label(50)]) == (0, True)
    flood = [label(n, f"{n}@{n}.example.net", day=1) for n in range(300)]
    assert learned(flood) == (PER_DOMAIN, True)
    config = msgspec.structs.replace(config, learning=LearningSettings(automatic_per_day=7))
    assert learned([label(n, f"a@{n}.example", day=2) for n in range(9)]) == (7, False)


def test_a_label_yields_to_every_other_and_is_dropped_first(config):
    learn(config, [label(n) for n in range(5)])
    with open_ledger(config) as ledger:
        ledger.add("", [label(0, is_spam=False).entry], "import")
        ledger.add("", [label(1, is_spam=False).entry], "correction")
        ledger.add("ben", [label(2, is_spam=False).entry], "correction")
        ledger.forget("", label(3).entry.identity)
        assert not ledger.uncover_import("", label(1).entry.identity)
        learn(config, [label(0), label(1), label(3)])
        assert ledger.counts("") == (2, 1)
        assert ledger.trim("", 2) == 1
        assert ledger.counts("") == (2, 0)


def test_a_ledger_out_of_reach_is_logged_and_raises_nothing(tmp_path):
    (tmp_path / "file").touch()
    config = Config(state=str(tmp_path / "state"), ledger=str(tmp_path / "file/ledger"))
    [cause] = passes(config, letter(), Envelope(auth_user="dana"))
    assert "file" in cause


def test_one_users_correction_gives_the_site_no_label(state, tmp_path, monkeypatch):
    monkeypatch.setattr(apprentice, "label_of", lambda _case: False)
    (tmp_path / "offer.eml").write_bytes(letter())
    assert main(["learn", "--ham", "--user", "ben@example.org", str(tmp_path / "offer.eml")]) == 0
    engine = Engine(Config(state=str(state), learning=LearningSettings(automatic=True)))
    assert apprentice.lesson_of(engine.assess(letter(), user="ben@example.org"), 0) is None
    assert apprentice.lesson_of(engine.assess(letter(), user="cy@example.org"), 0)
