import json
import pickle

import pytest

from mailfilter import Envelope, Filter, Finding, Verdict
from mailfilter.cli import main
from mailfilter.config.settings import MODEL_NAMES, Config
from mailfilter.engine import Engine
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import open_ledger
from tests.mail import invented
from tests.support import GTUBE, letter, run


def configured(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return Filter(config=tmp_path / "config.toml")


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_the_findings_add_up_and_are_the_headers_tests(model, trained, tmp_path):
    (tmp_path / "a.eml").write_bytes(invented(700, False))
    assert main(["learn", "--spam", str(tmp_path / "a.eml")]) == 0
    for state in (None, tmp_path / "fresh"):
        spam_filter = Filter(model=model, state=state)
        for raw in (invented(700, False), invented(701, True), letter(GTUBE), b""):
            verdict = spam_filter.check(raw)
            assert sum(one.points for one in verdict.findings) == pytest.approx(verdict.score)
            names = ",".join(one.name for one in verdict.findings)
            assert f"tests={names}".encode() in spam_filter.tag(raw).split()


@pytest.mark.parametrize("command", ["score", "explain"])
def test_json_lists_the_findings(command, tmp_path, capsys):
    (tmp_path / "a.eml").write_bytes(letter(GTUBE))
    assert main([command, "--json", str(tmp_path / "a.eml")]) == 0
    expected = [{"name": "GTUBE", "points": 1000, "detail": "the GTUBE test string", "sign": ""}]
    assert json.loads(capsys.readouterr().out)["findings"] == expected


def test_a_ruling_can_be_changed_or_silenced(tmp_path):
    block = '[senders]\nblock = ["example.com"]\n[points]\n'
    assert configured(tmp_path, f"{block}BLOCKED = 7").check(letter()).score == 7
    silenced = configured(tmp_path, f"{block}BLOCKED = 0").check(letter())
    assert silenced.findings[0] == Finding("BLOCKED", 0, "sender on the block list")
    assert silenced.score == pytest.approx(Filter().check(letter()).score)


def test_a_verdict_is_plain_data():
    verdict = Filter().check(letter())
    assert pickle.loads(pickle.dumps(verdict)) == verdict == Filter().check(letter())
    assert Verdict(7.0, 0.9, ("TEXT_90",)).is_spam


def test_outgoing_mail_loses_forged_fields_and_gains_none(tmp_path):
    forged, envelope = b"X-Spam-Flag: NO\n" + letter(), Envelope(auth_user="ada")
    assert Filter().tag(forged, envelope=envelope) == letter()
    assert run("filter", "--auth-user", "ada", stdin=forged).stdout == letter()
    tagging = configured(tmp_path, "[actions]\ntag_outgoing = true")
    assert b"X-Spam-Status" in tagging.tag(forged, envelope=envelope)


def test_the_ledger_keeps_the_envelope(tmp_path, state):
    (tmp_path / "a.eml").write_bytes(letter())
    flags = ["--ip", "203.0.113.9", "--helo", "a\udcffb", "--mail-from", "<>", "--rcpt", "b@c"]
    assert main(["learn", "--ham", *flags, str(tmp_path / "a.eml")]) == 0
    with open_ledger(Config(state=str(state))) as ledger:
        [(_, packed)] = ledger.extracts(ledger.rows(""))
    assert unpack(packed).envelope == Envelope("203.0.113.9", "a b", "", ("b@c",))


def test_a_row_that_raises_is_named_and_stops_neither_learn_nor_train(trained, state, capfd):
    with open_ledger(Config(state=str(state))) as ledger:
        ledger.add("", [Entry(b"x" * 16, True, 0, "odd.eml", b"\x01junk")], "correction")
    assert main(["learn", "--spam", str(trained / "ham0/0000.eml")]) == 0
    assert Filter().check((trained / "ham0/0000.eml").read_bytes()).is_spam
    assert main(["train", "--workers", "1"]) == 0
    assert capfd.readouterr().err.count("skipped the learned message from odd.eml") >= 2


def test_models_that_are_cut_short_do_not_touch_a_running_engine(trained, state):
    engine = Engine(Config(state=str(state)))
    before = engine.assess(letter()).verdict
    for path in state.glob("models/*/*.npy"):
        path.write_bytes(b"")
    assert engine.assess(letter()).verdict == before
    assert "is damaged" in Engine(engine.config).scan(letter()).outcome.cause


def test_a_batch_is_judged_as_its_messages_are_alone(trained, state, tmp_path):
    (tmp_path / "a.eml").write_bytes(invented(700, False))
    engine = Engine(Config(state=str(state)))
    raws = [letter(GTUBE), invented(700, False), invented(701, True), b""]
    before = [case.verdict for case in engine.assess_all(raws, user="ada")]
    assert main(["learn", "--user", "ada", "--spam", str(tmp_path / "a.eml")]) == 0
    after = [case.verdict for case in engine.assess_all(raws, user="ada")]
    assert before != after == [engine.assess(raw, user="ada").verdict for raw in raws]
