"""What servers learn from passing mail: correspondents, and labels of their own."""

import json
import time

import msgspec
import pytest

from mailfilter import Envelope, Finding
from mailfilter.cli import main
from mailfilter.config.settings import Config, LearningSettings
from mailfilter.config.site import SiteSettings
from mailfilter.engine import Engine
from mailfilter.featurize.identity import message_identity
from mailfilter.history.records import kept_of
from mailfilter.history.store import open_history
from mailfilter.ledger import senders
from mailfilter.ledger.messages import AUTOMATIC_DAYS, PASSED, Entry
from mailfilter.ledger.opening import open_ledger
from mailfilter.lookups.results import Listing, Lookups
from mailfilter.state.folder import State
from mailfilter.state.senders import Acquaintance
from mailfilter.training import trainer
from mailfilter.training.automatic import (
    PER_ADDRESS,
    PER_DOMAIN,
    AutoLearner,
    Label,
    evidence_in,
    learn,
    lesson_of,
)
from mailfilter.training.examples import site_rows
from mailfilter.training.follower import Follower
from mailfilter.training.store import Store, last_refusal
from tests.mail import command, folder_of, invented
from tests.support import GTUBE, ROOT, letter
from tests.training.test_users import missed_spam

DAY = 86_400
SENT_ID = "Message-ID: <quote.1@example.org>\n"
REPLY = "In-Reply-To: <quote.1@example.org>\n"
SCAM = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
ANSWER = "Hi Dana, the second option looks right to me. I changed the dates in the draft."
ACQUAINTED = {"KNOWN_CORRESPONDENT", "REPLY_TO_SENT"}


@pytest.fixture
def config(state, location):
    site, learning = (
        SiteSettings(domains=("example.org",)),
        LearningSettings(automatic=True, spam_traps=("Old@example.org",)),
    )
    return Config(state=str(state), ledger=location, site=site, learning=learning)


def passes(config, raw, envelope):
    complaints = []
    learner = AutoLearner(lambda *_, cause: complaints.append(cause))
    learner.observe(Engine(config).assess(raw, envelope))
    learner.flush(60)
    return complaints


def sends(config, *recipients, extra=SENT_ID, body="Our quote", sender="dana@example.org"):
    raw = letter(body, sender="dana@example.org", extra=extra)
    assert not passes(config, raw, Envelope("203.0.113.9", "laptop", sender, recipients, "dana"))


def discounts(config, **fields):
    return ACQUAINTED.intersection(Engine(config).assess(letter(**fields)).verdict.tests)


def label(number, sender="a@example.net", day=0, is_spam=True, source="automatic"):
    return Label(sender, Entry(number.to_bytes(16), is_spam, time.time() + day * DAY, source, b""))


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
    for mark in (
        "Auto-Submitted: auto-replied",
        "Precedence: bulk",
        "X-Autoreply: yes",
        "Resent-From: dana@example.org",
    ):
        sends(config, "ada@example.com", extra=f"{SENT_ID}{mark}\n")
    sends(config, "ada@example.com", sender="")
    sends(config, "ada@example.com", body=GTUBE)
    sends(config, "ben@example.org")
    assert discounts(config) == discounts(config, sender="ben@example.org") == set()
    assert discounts(config, extra=REPLY) == set()


def test_domains_that_resemble_a_correspondents(config, state):
    sends(config, "ada@mail.millworks.example")
    resembled = Acquaintance.load(State(state)).resembled_domain
    assert resembled("rnillw0rks.example") == "skeleton"
    assert resembled("millwroks.example") == resembled("millworkss.example") == "typo"
    assert resembled("www.millworks.example") is resembled("woodworks.example") is None


def test_the_table_is_bounded_shared_copied_and_erased(config, state, tmp_path, monkeypatch):
    monkeypatch.setattr(senders, "MAX_DIGESTS", 100)
    other = State(tmp_path / "other host")
    with open_ledger(config) as ledger:
        follower = Follower(Store(other, ledger))
        for first in range(0, 200, 40):
            senders.remember(ledger, State(state), "dana", range(first, first + 40))
            follower.catch_up()
        known = Acquaintance.load(other).array().tolist()
        assert len(known) <= 100
        assert known[-80:] == list(range(120, 200))
        assert main(["ledger", "copy", "--to", str(tmp_path / "copy")]) == 0
        assert main(["ledger", "erase", "--user", "dana"]) == 0
        follower.catch_up()
        assert not Acquaintance.load(other)
        assert not Acquaintance.load(State(state))
        assert main(["ledger", "copy", "--replace", "--from", str(tmp_path / "copy")]) == 0
        follower.catch_up()
        assert Acquaintance.load(other).array().tolist() == known


def labels(config):
    with open_ledger(config) as ledger:
        return [(row.is_spam, row.source) for row in ledger.rows("")]


def arrives(config, raw, *recipients):
    assert not passes(config, raw, Envelope("203.0.113.7", "mx", "a@example.net", recipients))


@pytest.mark.parametrize(
    ("reads_as_spam", "findings", "evidence"),
    [
        (True, {"TEXT_99": 12}, None),
        (False, {"TEXT_00": 0}, (False, "passed")),
        (True, {"TEXT_60": 4}, (False, "passed")),
        (False, {"TEXT_10": 1, "GOOD_RECORD": 0}, (False, "correspondent")),
        (True, {"TEXT_99": 9, "GOOD_RECORD": 0, "TRUSTED_SENDER": -7}, None),
        (True, {"TEXT_99": 12, "REPLY_TO_SENT": -3}, None),
    ],
)
def test_the_filters_own_verdict_is_told_apart_from_evidence(reads_as_spam, findings, evidence):
    case = Engine(Config()).assess(SCAM if reads_as_spam else letter("Lunch on Friday?"))
    case.findings = [Finding(*finding) for finding in findings.items()]
    assert evidence_in(case) == evidence


def to(recipients):
    return f"From: ada@example.com\nTo: {recipients}\nSubject: Hello\n\nHello\n".encode()


@pytest.mark.parametrize(("recipient", "is_spam"), [("Ann+Shop", True), ("ann", False)])
def test_a_trap_with_a_tag_is_not_its_owners_address(recipient, is_spam):
    config = Config(learning=LearningSettings(spam_traps=("ann+shop@example.org",)))
    address = f"{recipient}@example.org"
    case = Engine(config).assess(to(address), Envelope(recipients=(address,)))
    assert evidence_in(case) == ((True, "spam-trap") if is_spam else (False, "passed"))


def test_mail_for_a_trap_alone_is_spam_when_learning_is_on(config):
    off = msgspec.structs.replace(config.learning, automatic=False)
    arrives(msgspec.structs.replace(config, learning=off), to("old@example.org"), "old@example.org")
    arrives(config, to("list@example.net"), "old@example.org", "ben@example.org")
    arrives(config, to("old@example.org"), "old+x@example.org")
    arrives(config, to("Ben@example.org, old@example.org"), "old@example.org")
    sends(config, "ada@example.com")
    arrives(config, to("Old <old@example.org>"), "old@example.org")
    assert [one for one in labels(config) if one[1] != PASSED] == [(True, "automatic:spam-trap")]


@pytest.mark.parametrize(("names", "evidence"), [("AA", None), ("AB", (True, "blocklists"))])
def test_two_blocklists_must_agree(names, evidence):
    case = Engine(Config()).assess(letter())
    case.lookups = Lookups(listings=tuple(Listing(name, 2, "203.0.113.7", "ip") for name in names))
    assert evidence_in(case) == evidence


def test_a_reply_is_wanted_but_a_forward_is_not_learned(config):
    sends(config, "ada@example.com")
    arrives(config, letter(ANSWER, "Fwd: quote", extra=REPLY), "dana@example.org")
    arrives(config, letter(ANSWER, "Re: quote", extra=REPLY), "dana@example.org")
    assert labels(config) == [(False, "automatic:reply")]


def test_a_scam_that_a_colleague_forwarded_is_not_imported_as_wanted(tmp_path):
    (tmp_path / "site.toml").write_text('[site]\ndomains = ["example.org"]\n')
    forward = letter("Claim your prize", "FW: You won", sender="dana@example.org")
    inbox = folder_of(tmp_path / "inbox", [forward, letter(sender="dana@example.org")])
    output = command("train", "--user", "ben", "--ham", inbox, "--config", tmp_path / "site.toml")
    assert b"1 new, 1 left out as colleagues' forwards" in output.stdout


def test_automatic_labels_expire_and_no_others(config, monkeypatch):
    learn(config, [label(1), label(2, day=2)])
    with open_ledger(config) as ledger:
        ledger.add("", [label(3).entry], "import")
        later = time.time() + (AUTOMATIC_DAYS + 1) * DAY
        monkeypatch.setattr(time, "time", lambda: later)
        ledger.trim("", 100)
        assert [int.from_bytes(row.identity) for row in ledger.rows("")] == [3, 2]


def test_the_sites_labels_on_a_users_mail_are_exported_and_erased(config, state):
    sends(config, "ada@example.com")
    arrives(config, letter("For Ann", extra=REPLY), "Ann+x@example.org", "blind@example.org")
    arrives(config, letter("For Cy", extra=REPLY), "cy@example.org")
    command("learn", "--spam", stdin=letter("Junk", extra="Delivered-To: ann@example.org\n"))
    with open_history(config, create=True) as history:
        scan = Engine(config).scan(letter("Scanned"), Envelope(recipients=("ann@example.org",)))
        history.add([kept_of(scan, config, "milter")])
    exported = command("ledger", "export", "--user", "ann@example.org").stdout
    bodies = [json.loads(line)["extract"]["body"].strip() for line in exported.splitlines()]
    assert (bodies, b"blind@" in exported) == (["For Ann", "Junk", "Scanned"], False)
    assert b"Erased 2 messages" in command("ledger", "erase", "--user", "ann@example.org").stdout
    assert labels(config) == [(False, "automatic:reply")]
    assert not list(state.glob("corrections/*/*"))


def test_labels_are_bounded_by_sender_domain_and_day(config):
    def learned(lessons):
        learn(config, lessons)
        with open_ledger(config) as ledger:
            return ledger.discard_automatic()

    assert learned([label(n) for n in range(50)]) == PER_ADDRESS
    assert learned([label(50)]) == 0
    flood = [label(n, f"{n}@{n}.example.net", day=1) for n in range(300)]
    assert learned(flood) == PER_DOMAIN
    config = msgspec.structs.replace(config, learning=LearningSettings(automatic_per_day=7))
    assert learned([label(n, f"a@{n}.example", day=2) for n in range(9)]) == 7


def test_mail_that_merely_passed_is_sampled_and_leaves_room_for_evidence(config):
    passed = [label(n, f"{n // 15}@example.net", 0, False, PASSED) for n in range(600)]
    learn(config, [*passed, label(600, "0@example.net")])
    kept = labels(config)
    assert (kept.count((False, PASSED)), kept.count((True, "automatic"))) == (200, 1)


def sample(config, numbers, user="ben@example.org"):
    engine = Engine(config)
    mail = (invented(n, False, sender=f"{n}@example.net") for n in numbers)
    cases = (engine.assess(raw, Envelope(recipients=(user,))) for raw in mail)
    learn(config, [lesson_of(case, time.time()) for case in cases])


def test_the_sample_is_counted_apart_and_trains_nothing_alone(config):
    def status():
        return json.loads(command("status", "--json").stdout)

    fresh = status()
    sample(config, range(60))
    assert status() == fresh | {"sampled": 60}
    assert b"Sampled:  60 messages" in command("status").stdout
    with open_ledger(config) as ledger:
        assert site_rows(ledger) == []
        assert ledger.count_since("", 0) == 0  # which `doctor` and `imap` go by
    command("learn", "--spam", stdin=SCAM)
    assert b"your 0 wanted messages and 1 spam.\n" in command("train").stdout
    assert "More wanted mail" in status()["advice"]
    with open_ledger(config) as ledger:
        assert (len(site_rows(ledger)), ledger.trim("", 11)) == (61, 50)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("owner", "kind"),
    [("", "correction"), ("", "import"), ("", "automatic"), ("bo", "correction"), ("bo", "import")],
)
def test_the_sample_yields_to_any_label_in_either_order(config, owner, kind, order):
    passed = label(1, is_spam=False, source=PASSED).entry
    with open_ledger(config) as ledger:
        for step in [(owner, [label(1).entry], kind), ("", [passed], "automatic")][::order]:
            ledger.add(*step)
        assert [(row.owner, row.kind) for row in ledger.rows_since(0)] == [(owner, kind)]


def test_a_sampled_message_is_its_users_even_if_nothing_in_it_names_them(config):
    case = Engine(config).scan(letter("For a list"), user="cy").case
    learn(config, [lesson_of(case, time.time())])
    exported = json.loads(command("ledger", "export", "--user", "cy").stdout)
    assert (exported["label"], exported["source"]) == (None, PASSED)
    command("ledger", "erase", "--user", "cy")
    assert labels(config) == []


def test_a_refusal_does_not_blame_the_sample(config, monkeypatch):
    monkeypatch.setattr(trainer, "_LEAST_KEPT", 2)
    sample(config, range(3))
    command("learn", "--ham", stdin=SCAM)
    assert command("train", check=False).returncode == 65
    assert last_refusal(State(config.state_folder)).identities == [message_identity(SCAM)]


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


def test_left_alone_it_keeps_catching_scams_and_learns_the_sites_own_spam(state):
    config = Config(
        state=str(state), learning=LearningSettings(automatic=True, spam_traps=("old@example.org",))
    )
    engine = Engine(config)

    def scores():
        probes = SCAM, missed_spam(999), invented(999, False)
        return [engine.assess(raw).score for raw in probes]

    before = scores()
    for first in (0, 20):
        for number in range(first, first + 20):
            envelope = Envelope(
                recipients=("old@example.org" if number % 2 else "ben@example.org",)
            )
            cases = [
                engine.assess(missed_spam(number).replace(b"To: ben@", b"To: old@"), envelope),
                engine.assess(invented(number, False)),
            ]
            learn(config, [lesson for case in cases if (lesson := lesson_of(case, time.time()))])
        command("train")
    scam, own_spam, wanted = scores()
    assert scam >= 0.95 * before[0]
    assert own_spam > before[1] + 0.5
    assert wanted < 5
