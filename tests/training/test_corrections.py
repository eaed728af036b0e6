import pytest

from mailfilter import Filter
from mailfilter.featurize.identity import message_identity
from tests.mail import SPAM_WORDS, command, folder_of, invented, scored
from tests.support import letter, unpack_corpus

PROBES = [invented(number, number % 2 == 0) for number in range(500, 520)]
TOPICS = [
    "violin sonata rehearsal tempo quartet",
    "glacier summit crampon ridge bivouac",
    "pastry oven dough almond glaze",
    "telescope nebula orbit eclipse comet",
    "harbour mooring keel tide regatta",
    "loom shuttle warp indigo tapestry",
]


def scores(user=None):
    checker = Filter()
    return [checker.check(probe, user=user).score for probe in PROBES]


def near_copy(message):
    header, body = message.split(b"\n\n", 1)
    words = body.split()
    words[::12] = [b"changed"] * len(words[::12])
    return header.replace(b"Message-ID: <", b"Message-ID: <2") + b"\n\n" + b" ".join(words)


@pytest.mark.parametrize("is_trained", [False, True])
@pytest.mark.parametrize("is_spam", [False, True])
def test_a_correction_decides_the_message_and_near_copies_at_once(is_trained, is_spam, request):
    if is_trained:
        request.getfixturevalue("trained")
    running = Filter()
    message = invented(900, not is_spam)
    assert running.check(near_copy(message)).is_spam != is_spam
    command("learn", "--spam" if is_spam else "--ham", stdin=message)
    for copy in (message, near_copy(message)):
        assert running.check(copy).verdict == ("spam" if is_spam else "ham")


def test_a_correction_leaves_unrelated_mail_alone(trained):
    before = scores()
    command("learn", "--spam", stdin=invented(900, False, words=TOPICS[0], sender="x@example.net"))
    assert scores() == pytest.approx(before, abs=0.5)


def test_other_copies_of_a_learned_message_change_nothing(trained):
    message = letter("One line.\nFrom here on, another.")
    command("learn", "--spam", stdin=message)
    before = scores()
    for copy in (
        Filter().tag(message),
        b"Received: by a\nStatus: RO\n" + message.replace(b"\n", b"\r\n"),
        b"From a Tue Mar  3 10:00:00 2026\n" + message.replace(b"\nFrom here", b"\n>From here"),
        message.replace(b"Subject: ", b"Subject: [SPAM] ") + b"\n",
    ):
        assert b"Already knew" in command("learn", "--spam", stdin=copy).stdout
    assert scores() == before


def test_a_forged_message_id_is_another_message():
    forged = [letter(body, extra="Message-ID: <1@example.com>\n") for body in ("a", "b")]
    assert message_identity(forged[0]) != message_identity(forged[1])


def test_relabelling_replaces_and_forgetting_restores_exactly(trained):
    first, second = invented(900, False, words=TOPICS[0]), near_copy(PROBES[1])
    original = scores()
    command("learn", "--spam", stdin=second)
    only_second = scores()
    assert only_second != original

    command("learn", "--forget", stdin=second)
    assert scores() == original
    command("learn", "--spam", stdin=first)
    command("learn", "--spam", stdin=second)
    assert b"Relabelled" in command("learn", "--ham", stdin=first).stdout
    assert [Filter().check(message).is_spam for message in (first, second)] == [False, True]
    assert command("learn", "--forget", stdin=first).stdout == b"Forgot 1 message.\n"
    assert scores() == only_second


@pytest.mark.parametrize("user", [[], ["--user", "ann"]])
def test_forgetting_a_correction_uncovers_the_import(user, location, tmp_path):
    folder = folder_of(tmp_path / "ham", [invented(number, False) for number in (499, 501, 503)])
    command("train", *user, "--ham", folder)
    before = scores("ann")
    command("learn", "--spam", *user, folder / "0001.eml")
    assert scores("ann") != before
    assert b"Took back" in command("learn", "--forget", *user, folder / "0001.eml").stdout
    assert scores("ann") == before
    assert b"3 already known" in command("train", *user, "--ham", folder).stdout
    assert b"Forgot 1 message" in command("learn", "--forget", *user, folder / "0001.eml").stdout


@pytest.mark.parametrize("verb", ["learn", "train"])
def test_spam_learned_without_ham_does_not_spread_to_wanted_mail(verb, tmp_path):
    corpus = unpack_corpus("modern", tmp_path) / "train"

    def flagged(kind):
        return sum(result["verdict"] == "spam" for result in scored(corpus / kind))

    before = flagged("ham")
    command(verb, "--spam", corpus / "spam")
    assert flagged("ham") <= before + 2


def enquiry(number, sender, replies):
    boilerplate = (
        f"This message was sent through the contact form of Quillfeather. {TOPICS[4]}\n" * 9
    )
    visitor = f"visitor{number}@gmail.com"
    words = SPAM_WORDS if number < 3 else "Could you quote for ten oak chairs by March?"
    extra = f"Reply-To: {visitor}\n" if replies else ""
    return letter(f"From: {visitor}\n{words}\n{boilerplate}", "Website enquiry", sender, extra)


@pytest.mark.parametrize(
    ("sender", "replies"),
    [
        ("www@example.org", True),
        ("www@example.org", False),
        ("noreply@forms.example.net", True),
        ("noreply@forms.example.net", False),
        ("quillfeather@gmail.com", True),
    ],
)
def test_a_contact_form_is_not_blamed_for_its_visitors(sender, replies, trained):
    genuine = enquiry(9, sender, replies)
    before = Filter().check(genuine).score
    for number in range(3):
        command("learn", "--spam", stdin=enquiry(number, sender, replies))
    assert Filter().check(genuine).score == before
    assert Filter().check(enquiry(0, sender, replies) + b"Sent again.").is_spam
    command("train")
    assert Filter().check(genuine).score == pytest.approx(before, abs=0.2)


def test_a_wanted_enquiry_does_not_excuse_the_forms_other_visitors():
    genuine, spam = (enquiry(number, "www@example.org", True) for number in (9, 0))
    genuine += b"From the boilerplate: " + SPAM_WORDS.encode()  # so that the two are near copies
    before = Filter().check(spam).score
    command("learn", "--ham", stdin=genuine)
    assert Filter().check(spam).score == before > 0


def test_spam_left_in_a_users_inbox_does_not_excuse_its_campaign(tmp_path):
    left, later = (invented(900, True, sender=f"{name}@example.net") for name in "ab")
    command("train", "--user", "ann", "--ham", folder_of(tmp_path / "inbox", [left]))
    assert not Filter().check(near_copy(left), user="ann").is_spam
    assert Filter().check(later, user="ann").is_spam


def test_a_copy_of_wanted_mail_is_excused_its_wording_and_nothing_new():
    original = invented(900, True, sender="news@example.com")
    command("learn", "--ham", stdin=original)
    assert Filter().check(near_copy(original)).verdict == "ham"
    phish = near_copy(original) + b"\nSign in: https://www.paypal.com@203.0.113.9/login\n"
    found = {one.name: one.points for one in Filter().check(phish).findings}
    new = found["LINK_MISMATCH"] + found.get("ACCOUNT_LURE", 0)
    assert sum(found.values()) == pytest.approx(new)


def test_a_short_spams_copy_with_random_words_follows_on_a_fresh_install():
    subject, body = "Your parcel is waiting", "Pay the fee at https://parcel-fee.example/track?id=a"
    command("learn", "--spam", stdin=letter(body, subject, "a@example.net"))
    assert Filter().check(letter(f"qzkvw xjplm {body}", subject, "b@example.net")).is_spam


def test_resuming_an_overlay_equals_rebuilding_it(trained):
    for number in (900, 901, 902):
        command("learn", "--spam", stdin=invented(number, False, sender="a@example.org"))
    resumed = scores()
    command("learn", "--spam", stdin=invented(903, False))
    command("learn", "--forget", stdin=invented(903, False))
    assert scores() == resumed


def test_corrections_outlast_a_rescan_and_absorbed_mail_goes_with_the_next_train(trained):
    corrected, forgotten = trained / "ham0/0001.eml", trained / "ham0/0002.eml"
    command("learn", "--spam", corrected)
    assert b"after the next `train`" in command("learn", "--forget", forgotten).stdout
    output = command("train", "--ham", trained / "ham0").stdout
    assert b"2 left as `learn` set them" in output
    assert b"78 wanted messages and 81 spam" in output
    assert scored(corrected)[0]["verdict"] == "spam"


@pytest.mark.parametrize("is_trained", [False, True])
@pytest.mark.slow
def test_two_users_get_their_own_verdicts_on_one_sender(is_trained, request, tmp_path):
    if is_trained:
        request.getfixturevalue("trained")
    letters = [invented(n, False, sender="news@example.com", words=w) for n, w in enumerate(TOPICS)]
    site_before = Filter().check(letters[5])
    for message in letters[:5]:
        command("learn", "--spam", "--user", "Ann+news@example.org", stdin=message)
        command("learn", "--ham", "--user", "bob@example.org", stdin=message)
    for _ in ("before the site retrains", "after"):
        checker = Filter()
        assert checker.check(letters[5], user="ann@EXAMPLE.org").is_spam
        assert checker.check(letters[5], user="bob@example.org").verdict == "ham"
        assert checker.check(letters[5], user="new@example.org") == checker.check(letters[5])
        assert checker.check(letters[5]).score == pytest.approx(site_before.score, abs=1)
        command("train")


def test_a_users_correction_outranks_the_sites(trained):
    message = invented(900, False, words=TOPICS[0])
    command("learn", "--ham", "--user", "ann", stdin=message)
    command("learn", "--spam", stdin=message)
    for copy in (message, near_copy(message)):
        assert Filter().check(copy).is_spam
        assert not Filter().check(copy, user="ann").is_spam


def test_one_user_cannot_swing_the_site(trained):
    before = scores()
    command("train", "--user", "mallory", "--spam", trained / "ham0", "--ham", trained / "spam0")
    assert scores() == before
    assert Filter().check(invented(601, False), user="mallory").is_spam
    command("train")
    assert scores() == pytest.approx(before, abs=1.5)
