import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import office_mail
from mailfilter.checks.lures import KINDS, topics
from mailfilter.checks.lures.topics import topics_in
from mailfilter.checks.points import GRADES, SIGNS
from mailfilter.config.settings import Config
from mailfilter.config.site import SiteSettings
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.verdict import SPAM_SCORE
from tests.checks.impersonation.mail import engine_for, mail
from tests.checks.lures.office import SITE, messages
from tests.featurize.documents.files import attached, carrying, pdf, qr
from tests.support import letter

LURES, WANTED = messages("lures.txt"), messages("wanted.txt")
TABLE = Path(topics.__file__).with_name("phrases.txt").read_text()


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return engine_for(tmp_path_factory.mktemp("site"), SITE)


def points(engine, raw, *envelope):
    return {one.name: one.points for one in engine.assess(raw, *envelope).facts if one.points}


@pytest.mark.parametrize("subject", LURES)
def test_lures(engine, subject):
    raw, expected = LURES[subject]
    assert points(engine, raw).get(expected, 0) >= GRADES["possible lure"]


@pytest.mark.parametrize("subject", WANTED)
def test_wanted_mail_that_resembles_a_lure_gets_no_points(engine, subject):
    assert not points(engine, WANTED[subject][0])


def test_a_link_in_a_code_is_checked_like_any_other(engine):
    raw = carrying(attached("a.png", qr("https://fernhi11.example/")))
    assert "LOOKALIKE_DOMAIN" in points(engine, raw)


@pytest.mark.parametrize("carried", ["fernhill.example", "www.microsoft.com"])
def test_a_lure_cannot_hide_behind_the_address_that_it_carries(engine, carried):
    link = f"https://portal.elsewhere.example/login?next=https://{carried}/"
    raw = carrying(attached("a.pdf", pdf("Sign in to view the document", link)))
    assert points(engine, raw)["LINK_IN_FILE"] == GRADES["likely lure"]


@pytest.mark.parametrize("reader", ["#tom@fernhill.example", "?i=dG9tQGZlcm5oaWxsLmV4YW1wbGU="])
def test_a_code_that_hides_the_readers_address_needs_no_known_words(engine, reader):
    text = "Uusi pysäköintijärjestys alkaa tammikuussa, ja jokaisen pitää varata paikkansa itse."
    file = attached("a.pdf", pdf(text, qr=f"https://paikat.example/{reader}"))
    raw = b"To: tom@fernhill.example\n" + carrying(file)
    assert points(engine, raw)["LINK_IN_FILE"] == GRADES["likely lure"]


@pytest.mark.parametrize(
    ("address", "is_lure"),
    [
        ("a.pages.dev/", True),
        ("a.net/login", True),
        ("a.co.uk/", False),
        ("b.a.net/", False),
        ("example.portals.net/login", False),  # under the sender's name
        ("example.pages.dev/", True),  # where anyone can take that name
    ],
)
def test_a_files_only_link_needs_a_telling_address(engine, address, is_lure):
    raw = carrying(attached("a.pdf", pdf("Avaa", f"https://{address}")))
    assert points(engine, raw) == ({"LINK_IN_FILE": GRADES["likely lure"]} if is_lure else {})


def test_a_link_in_the_signature_does_not_excuse_a_file(engine):
    file = attached("a.pdf", pdf("Avaa", "https://a.net/login"))
    raw = carrying(file, text="Ada, https://www.example.com/")
    assert points(engine, raw) == {"LINK_IN_FILE": GRADES["likely lure"]}


def test_a_long_report_may_link_to_a_sign_in_page(engine):
    report = pdf("The gutters on the north side need clearing.\n" * 60, "https://a.net/login")
    assert not points(engine, carrying(attached("a.pdf", report)))


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """The points of the benchmark's message with this subject, after some replacements."""
    engine = engine_for(tmp_path_factory.mktemp("office"), office_mail.SITE)
    letters = {(x.subject, x.is_spam): x for x in office_mail.letters() if not x.is_held_out}

    def judged(subject, is_spam, old="", new=""):
        letter = letters[subject, is_spam]
        assert old in letter.entry
        return points(engine, letter._replace(entry=letter.entry.replace(old, new)).raw)

    return judged


@pytest.mark.parametrize(
    ("subject", "finding", "mark", "harmless"),
    [
        ("Zeiterfassung ab April", "LINK_IN_FILE", "Alderbrook Personalabteilung", "Uta Kern"),
        ("Organisation chart from April", "ACCOUNT_LURE", "Human Resources <", "Ann Lee <"),
        ("Ett dokument har delats med dig", "ACCOUNT_LURE", "{b64}", "81"),
        ("Votre note de frais a été renvoyée", "ACCOUNT_LURE", "//alderbrook.", "//app."),
        ("Debtors list", "PAYMENT_LURE", "Helen Varga", "Ann Lee"),
        ("Debtors list", "PAYMENT_LURE", "\nHelen Varga", "\n> Helen Varga"),
        ("Debtors list", "PAYMENT_LURE", "@Reply-To h.varga@postbox", "@To helen@alderbrook"),
        ("Re: factuur 2026-114", "PAYMENT_LURE", "@Reply-To", "@Cc"),
        ("About your company's files", "PAYMENT_LURE", "bc1q", "bc1 q"),
    ],
)
def test_a_mildly_worded_lure_is_known_by_its_make_up(office, subject, finding, mark, harmless):
    assert finding in office(subject, True)
    assert finding not in office(subject, True, mark, harmless)


@pytest.mark.parametrize(
    ("ending", "is_signature"),
    [
        ("Thanks,\nHelen Varga", True),
        ("Helen Varga\nDirector, Alderbrook Ltd.\n\nSent from my phone", True),
        ("Helen Varga\nUnit 4, Mill Lane\n\nThanks,\nKim Lowe", False),
        ("Helen Varga, Director\n\nCould you quote for six desks?\nKim", False),
        ("Helen Varga\n\nThe shelves are ready.", False),
        ("The passes are for:\nBen Ash\nHelen Varga\n\nKim", False),
    ],
)
def test_a_protected_name_counts_only_as_the_signature(ending, is_signature):
    site = SiteSettings(protected_names={"Helen Varga": ("helen@example.org",)})

    def is_lure(extra=""):
        raw = letter(f"Good morning\n\n{ending}", extra=extra)
        return Engine(Config(site=site)).assess(raw).has("PAYMENT_LURE")

    assert is_lure() == is_signature
    assert not is_lure("Cc: cy@example.org, helen@example.org\n")


@pytest.mark.parametrize(
    "subject",
    [
        "Je reservering",
        "Lead times",
        "Authenticator guide",
        "Drawings for Unit 9",
        "Signed contract",
    ],
)
def test_ordinary_codes_and_links_in_files_get_no_points(office, subject):
    assert not office(subject, False)


def test_asking_about_an_attached_lure_is_no_lure(office):
    assert not office("Did you send this?", False)
    assert office("Betalingsadvis", True, "Du har modtaget", "Undgå phishing. Du har modtaget")


@pytest.mark.parametrize(("ip", "is_lure"), [("10.0.0.9", False), ("203.0.113.9", True)])
def test_the_sites_address_is_no_stranger_only_from_inside(engine, ip, is_lure):
    files = [("a.png", qr("https://id.vendor.example/login"))]
    raw = mail("it@fernhill.example", "Scan this to enrol.", auth=None, ip=ip, files=files)
    assert ("LINK_IN_FILE" in points(engine, raw)) == is_lure


def test_a_calendar_may_encode_the_readers_address(engine):
    link = "https://calendar.google.com/event?eid=dG9tQGZlcm5oaWxsLmV4YW1wbGU"
    raw = mail("ann@gmail.com", link, fields={"To": "tom@fernhill.example"})
    assert not points(engine, raw)


def test_a_statement_that_leads_to_its_senders_site_is_no_likely_lure(engine):
    file = pdf("Log in to view your account. Click here.", "https://my.example.com/login")
    assert points(engine, carrying(attached("a.pdf", file))) == {"LINK_IN_FILE": 2.5}


@pytest.mark.parametrize(("host", "grade"), [("a", "possible lure"), ("b", "likely lure")])
def test_nor_is_a_notice_that_leads_there(engine, host, grade):
    text = f"Your password expires today. Sign in to keep it: https://my.{host}.example/"
    assert points(engine, mail("it@a.example", text)) == {"ACCOUNT_LURE": GRADES[grade]}


def test_a_document_adds_to_the_text_models_points_and_never_takes_any_away(engine):
    def wording(body, attached_text):
        raw = carrying(attached("a.pdf", pdf(attached_text)), text=body)
        return next(one.points for one in engine.assess(raw).findings if one.name[:5] == "TEXT_")

    spam = "You have won $5,000,000! Claim your prize now, dear friend. Cheap pills, click here."
    minutes = "I think the patch is fine, but the test fails on my machine. Thanks for it.\n" * 30
    assert wording(spam, minutes) >= wording(spam, "")
    assert wording("See attached.", spam) > wording("See attached.", "")


def test_no_sign_reaches_the_threshold_alone():
    grades = {grade for finding, *_ in KINDS for grade in SIGNS[finding].values()}
    assert max(map(GRADES.get, grades)) < SPAM_SCORE


def test_the_sites_own_people_are_no_strangers(engine):
    assert not points(engine, LURES["Remittance advice"][0], Envelope(auth_user="tom"))


@pytest.mark.parametrize(
    "text",
    [
        "VERIFY, please, your\naccount",
        "Verifiez votre compte",
        "HESABINIZI doğrulayın",
        "请验证您的账户",
    ],
)
def test_phrases_are_found_whatever_their_case_accents_and_spacing(text):
    assert "sign in" in topics_in(text)


def test_the_halves_of_a_phrase_must_be_near_and_start_words():
    assert not topics_in(f"verify {'the sums and ' * 5} the account; unverify account")


def test_every_topic_has_the_main_languages_and_every_phrase_can_be_found():
    for topic, lines in re.findall(r"^\[(.+)\]\n((?:.+\n)+)", TABLE, re.MULTILINE):
        assert len(lines.splitlines()) >= 13
        for phrase in [one for line in lines.splitlines() for one in line[3:].split("; ")]:
            starts, _, endings = phrase.partition(" * ")
            for start in starts.split("|"):
                assert topic in topics_in(f"{start} {endings.partition('|')[0]}".replace(".", ""))


@settings(max_examples=50, derandomize=True)
@given(st.text())
def test_any_text_can_be_searched(text):
    assert "gift cards" in topics_in(f"{text} gift cards")
