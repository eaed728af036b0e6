"""The sentences that explain a verdict, and whether their advice is true."""

import msgspec
import pytest

from mailfilter.config.actions import ActionSettings
from mailfilter.config.settings import Config, load_config
from mailfilter.engine import Engine
from mailfilter.history.records import Record, Refused
from mailfilter.history.store import open_history
from mailfilter.history.summary import clues_of, clues_of_models, summary_of, summary_of_case
from mailfilter.scoring.clues.names import heading_of
from mailfilter.verdict import Finding
from tests.history.scans import correct, scanned
from tests.support import ROOT


def said(verdict, action, front_end="proxy", **points):
    findings = tuple(Finding(name, value) for name, value in points.items())
    return summary_of(Record(0, verdict, action, front_end, findings=findings))


@pytest.mark.parametrize(
    ("summary", "phrases"),
    [
        (said("spam", "deliver", TEXT_99=9), ["was tagged as spam because it resembles spam. If"]),
        (said("spam", "junk", "imap", TEXT_99=9), ["was moved to Junk"]),
        (said("spam", "deliver", "imap", TEXT_99=9), ["judged spam and left where it was"]),
        (said("spam", "report", TEXT_99=9), ["reported to the mail server as spam"]),
        (said("spam", "reject", TEXT_99=19), ["rejected as spam", "send it again"]),
        (said("spam", "reject", BLOCKED=100), ["changes nothing", "come off the block list, and"]),
        (said("ham", "deliver", ALLOWED=-100), ["as wanted mail", "come off the allow list."]),
        (said("spam", "tag", TEXT_20=2, DMARC_FAIL=6), ["not be enough", "with SPF or DKIM"]),
        (said("spam", "tag", DANGEROUS_ATTACHMENT=6), ["attached file", "leave that file out"]),
        (said("spam", "tag", TEXT_20=1, OURS=6), ["the site's own check OURS", "allow list"]),
        (said("spam", "tag", NAME_SPOOF=6, DMARC_FAIL=0.7), ["SPF or DKIM, and be put on the"]),
        (said("spam", "tag", NAME_SPOOF=6, SPF_FAIL=0, DMARC_PASS=0), ["should be put on the"]),
        (said("spam", "tag", NAME_SPOOF=6, SECOND_SENDER=1), ["only one address in From"]),
        (said("spam", "tag", TEXT_99=9, LEARNED=0), ["this very message as spam. That holds"]),
        (said("ham", "deliver", TEXT_01=0.2), ["little in it resembles spam"]),
        (said("ham", "deliver", TEXT_99=7, TRUSTED_SENDER=-7), ["sender has a good record"]),
        (said("ham", "defer", TEXT_01=0.2), ["was judged wanted", "should try again"]),
        (said("spam", "bounce", TEXT_99=9), ["nobody received it"]),
    ],
)
def test_it_says_what_happened_why_and_what_would_change_it(summary, phrases):
    assert [phrase for phrase in phrases if phrase not in summary] == [], summary
    assert summary.count(". ") == 1
    assert not {"ham", "deliver", "TEXT_99"} & set(summary.split())


def test_a_models_verdict_is_put_down_to_words_of_the_message():
    raw = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
    case = Engine(load_config()).assess(raw)
    names, clues = clues_of_models(case, 1000)
    words = summary_of_case(case, clues).split('"')[1::2]
    assert words and all(word in case.message.text.lower() for word in words)
    total = sum(finding.points for finding in case.findings if finding.name in names)
    assert clues.base + sum(group.points for group in clues.groups) == pytest.approx(
        total, abs=0.02
    )
    listed = " ".join(clue.text for clue in clues.clues)
    assert not [one for one in (" part", "names in", "shaped", "charset ") if one in listed]


@pytest.mark.parametrize(
    ("clue", "heading"),
    [
        ('"link"', "Wording"),
        ("link to sender.example", "Links"),
        ("all links to sender's domain", "Links"),
        ("From: Link <a@b.example>", "Sender"),
        ("text never names sender's domain", "Sender"),
        ("addressed to nobody", "Addressing"),
        ("Received: via link.example", "Header and format"),
    ],
)
def test_headings(clue, heading):
    assert heading_of(clue) == heading


def test_mail_that_was_rejected_for_its_wording_gets_through_as_advised():
    raw = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
    config = msgspec.structs.replace(load_config(), actions=ActionSettings(reject_score=5))
    number = scanned(config, raw)
    with open_history(config) as history:
        assert "mark it so, and ask the sender" in summary_of(history.get(number).record)
    correct(config, number, "ham")
    again = raw.replace(b"Message-ID: <", b"Message-ID: <2").replace(b"03:12:00", b"09:30:00")
    assert Engine(config).scan(again).action.name == "deliver"


def test_mail_that_would_be_held_is_not_said_to_be_tagged():
    raw = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
    holding = {"actions": {"quarantine_score": 5}, "quarantine": {"relay": "smtp://127.0.0.1:9"}}
    config = msgspec.convert(holding | {"state": load_config().state}, Config)
    case = Engine(config).assess(raw)
    assert "would be held in quarantine" in summary_of_case(case, clues_of_models(case)[1])


def test_the_text_models_clues_are_not_given_as_another_models_reasons():
    raw = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
    for model, has_clues in (("text", True), ("knn", False)):
        config = msgspec.structs.replace(load_config(), model=model)
        number = scanned(config, raw)
        with open_history(config) as history:
            assert bool(clues_of(history.get(number), Engine(config))) == has_clues


def test_a_recipient_who_did_not_get_it_is_not_told_that_it_was_delivered():
    record = Record(0, "ham", "deliver", refusals=(Refused("cy@example.org", "452 Full"),))
    assert "did not reach cy@example.org" in summary_of(record)
