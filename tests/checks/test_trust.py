"""A sender's record, on invented mail. The text finding is fixed at 8, whatever the model."""

import pytest

from mailfilter.checks.combinations import is_borrowed
from mailfilter.config.actions import ActionSettings
from mailfilter.ledger.intake import entry_of
from mailfilter.policy import decide
from mailfilter.training.labels import forget, teach
from mailfilter.verdict import Finding, Verdict
from tests.checks.impersonation.forged import OWN, TO_GMAIL
from tests.checks.impersonation.mail import SITE, TRUST, engine_for, mail
from tests.support import run

BANK, COLLEAGUE = "advice@dalebank.example", "statements@mail.dalebank.example"
NOTES = "Hi Tom, here are my notes from Tuesday. I moved the review to Friday, as Ann is away."
WORDING = "".join(f"TEXT_{percent:02} = 8\n" for percent in range(100))


class Site:
    def __init__(self, folder, settings=""):
        self.folder, self.count = folder, 0
        self.engine = engine_for(folder, f"{SITE}{TRUST}{settings}[points]\n{WORDING}")

    def write_to(self, address):
        (self.folder / "sent.eml").write_bytes(mail(f"jose@{OWN}", fields={"To": address}))
        flags = ["--config", self.folder / "config.toml", "--state", self.folder / "state"]
        run("train", *flags, "--sent", self.folder / "sent.eml")

    def label(self, sender, is_spam, kind="correction", user=None, text=NOTES, **parts):
        self.count += 1
        raw = mail(sender, f"{text} {self.count}", **parts)
        entry = entry_of("test", raw, is_spam, self.engine.examine)
        teach(self.engine.config, [entry], user, kind)
        return entry.identity

    def judge(self, sender, user=None, text="Your statement is ready.", **parts):
        return self.engine.assess(mail(sender, text, **parts), user=user).verdict

    def trusts(self, sender, user=None, **parts):
        verdict = self.judge(sender, user, **parts)
        assert "GOOD_RECORD" not in verdict.tests or verdict.score < 3
        return "GOOD_RECORD" in verdict.tests


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_proven_correspondent_and_their_colleagues_are_not_junked_for_wording(site):
    assert site.judge(BANK).is_spam
    site.write_to(f"{BANK}, tom@gmail.com, tom@dale.onmicrosoft.com")
    assert all(map(site.trusts, [BANK, COLLEAGUE, "tom@gmail.com"]))
    assert not any(map(site.trusts, ["eve@gmail.com", "eve@q7.onmicrosoft.com"]))
    for auth in ("fail", "none", None):
        assert site.judge(BANK, auth=auth).is_spam
    claimed = {"Authentication-Results": "mx.q7.example; dmarc=pass header.from=dalebank.example"}
    assert not site.trusts(BANK, fields=claimed)
    assert not site.trusts(f"<{BANK}> <x@dalebank.example>")


@pytest.mark.parametrize(
    "parts",
    [
        {"sender": BANK, "auth": "fail"},
        {"sender": "a@fernhi11ceramics.example"},
        {"sender": f"jose@{OWN}", "auth": "none"},
        {"sender": f"{BANK}, x@q7host.example"},
    ],
    ids=["failed", "look-alike that someone answered", "own domain", "two authors"],
)
def test_a_spoof_keeps_no_correspondents_discount(site, parts):
    site.write_to(f"{BANK}, a@fernhi11ceramics.example")
    reply = {"In-Reply-To": "<20260303100000.4471@out.example>"}
    discounts = {"KNOWN_CORRESPONDENT", "REPLY_TO_SENT", "GOOD_RECORD"}
    assert discounts <= set(site.judge(BANK, fields=reply).tests)
    assert discounts.isdisjoint(site.judge(**parts, fields=reply).tests)


def test_a_dangerous_file_and_a_diverted_payment_count_in_full(site):
    site.write_to(BANK)
    site.label(BANK, False)
    assert site.judge(BANK, files=[("Scan.pdf.exe", b"MZ")]).score == pytest.approx(6)
    diverted = site.judge(BANK, text="Our bank details have changed.", fields=TO_GMAIL)
    assert diverted.score == pytest.approx(4)


def test_discounts_take_nothing_off_a_dangerous_file(tmp_path):
    site = Site(tmp_path)
    site.write_to(BANK)
    engine = engine_for(tmp_path, f"{SITE}{TRUST}[points]\n{WORDING.replace('= 8', '= 0.1')}")
    reply = {"In-Reply-To": "<20260303100000.4471@out.example>"}
    raw = mail(BANK, auth="none", files=[("Scan.pdf.exe", b"MZ")], fields=reply)
    findings = {one.name: one.points for one in engine.assess(raw).findings}
    assert (findings["DANGEROUS_ATTACHMENT"], findings["REPLY_TO_SENT"]) == (6, -3)
    assert sum(findings.values()) == pytest.approx(6)


def test_kept_mail_builds_a_record_and_the_filters_own_verdict_does_not(site):
    site.label(BANK, False, "automatic")
    assert not site.trusts(BANK)
    site.label(BANK, False, "import")
    assert (site.trusts(BANK), site.trusts(COLLEAGUE)) == (True, False)
    site.label(BANK, False, "import")
    assert site.trusts(COLLEAGUE)


def test_one_spam_left_in_an_inbox_builds_no_record(site):
    prize = {
        "text": "Congratulations! You won a cash prize. Click here now to claim your free reward!",
        "fields": {"Subject": "YOU WON $1,000,000!!!"},
        "links": [("Claim now", "http://win.q7host.example/claim")],
    }
    site.label(BANK, False, "import", **prize)
    assert not site.trusts(BANK)
    site.label(BANK, False, "import", **prize)
    assert (site.trusts(BANK), site.trusts(COLLEAGUE)) == (True, False)


def test_junking_phishing_from_a_stolen_account_withdraws_its_record(site):
    site.write_to(BANK)
    site.label(BANK, True, links=[("Open", "https://login.micros0ft.example/")])
    assert not site.trusts(BANK)


def test_a_known_banks_secure_message_is_wanted(site):
    site.write_to(BANK)
    page = b'<html><form action="https://%b/"><input type="password"></form></html>'
    for host, is_spam in ((b"mail.dalebank.example", False), (b"q7host.example", True)):
        files = [("message.html", page % host)]
        assert site.judge(BANK, text="Sign in to view it.", files=files).is_spam == is_spam


def test_junking_withdraws_a_record_until_it_is_undone_or_corrected(site):
    site.write_to(BANK)
    site.label(BANK, True, auth="fail")
    assert site.trusts(BANK)
    junked = site.label(BANK, True)
    site.label(BANK, False, "import")
    assert not (site.trusts(BANK) or site.trusts(COLLEAGUE))
    assert "KNOWN_CORRESPONDENT" not in site.judge(BANK).tests
    forget(site.engine.config, [junked])
    assert site.trusts(BANK)
    site.label(BANK, True)
    site.label(BANK, False)
    assert site.trusts(BANK)


def test_a_correction_outlasts_any_number_of_imports(site):
    site.label(BANK, True)
    kept = [
        entry_of("test", mail(BANK, f"No. {n}"), False, site.engine.examine) for n in range(120)
    ]
    teach(site.engine.config, kept, None, "import")
    assert not site.trusts(BANK)


def test_one_persons_taste_changes_only_their_own_verdicts(site):
    site.label(BANK, False, user="ann")
    assert [site.trusts(BANK, user) for user in ("ann", "bob", None)] == [True, False, False]
    site.label(BANK, False, "import", user="cy")
    site.label(BANK, True, user="dee")
    assert [site.trusts(BANK, user) for user in ("bob", "dee", None)] == [True, False, True]


def test_an_impostor_left_in_an_inbox_earns_nothing_but_a_namesake_can_be_cleared(site):
    namesake = "Miriam Okafor <miriam@dalelegal.example>"
    site.label(namesake, False, "import")
    assert "NAME_SPOOF" in site.judge(namesake).tests
    site.label(namesake, False)
    assert site.trusts(namesake)


def test_a_damaged_record_trusts_nobody_and_is_rebuilt(site):
    site.label(BANK, False)
    (site.folder / "state" / "record").write_bytes(b"junk")
    assert not site.trusts(BANK)
    site.label("tom@gmail.com", False)
    assert site.trusts(BANK)


@pytest.mark.parametrize(
    ("findings", "borrowed"),
    [
        ({"DMARC_FAIL": 0.7}, True),
        ({"NAME_SPOOF": 5.5, "DMARC_PASS": 0}, True),
        ({"OWN_DOMAIN_SPOOF": 3}, True),
        ({"NAME_SPOOF": 0.5, "DMARC_PASS": 0}, False),
        ({"SPF_FAIL": 0, "DMARC_PASS": 0}, False),
        ({"DANGEROUS_ATTACHMENT": 5.5}, False),
    ],
)
def test_findings_that_an_earlier_release_stored_show_a_borrowed_sender(findings, borrowed):
    assert is_borrowed([Finding(*finding) for finding in findings.items()]) == borrowed


@pytest.mark.parametrize(("score", "action"), [(11.99, "deliver"), (12.0, "reject")])
def test_mail_is_rejected_from_exactly_the_reject_score(score, action):
    assert decide(Verdict(score, 1.0), ActionSettings(reject_score=12)).name == action
