import email
import email.policy
import math
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mailfilter.config.actions import ActionSettings
from mailfilter.featurize.identity import message_identity
from mailfilter.headers import fields, tagged, without_subject_tag
from mailfilter.policy import decide
from mailfilter.verdict import Clue, Unscanned, Verdict
from tests.mail import without_spam_fields

SPAM, HAM = Verdict(7.39, 0.99, ("TEXT_99",)), Verdict(-1.0, 0.1, ("TEXT_10",))
OURS = b"X-Spam-Checker-Version: mailfilter"


def test_spam_gets_spamassassins_forms():
    assert tagged(b"Subject: a\n\nb\n", SPAM) == (
        b"X-Spam-Checker-Version: mailfilter 0.2.0\n"
        b"X-Spam-Flag: YES\n"
        b"X-Spam-Level: *******\n"
        b"X-Spam-Score: 7.3\n"
        b"X-Spam-Status: Yes, score=7.3 required=5.0 tests=TEXT_99 version=0.2.0\n"
        b"X-Spam-Verdict: spam\n"
        b"Subject: a\n\nb\n"
    )


@pytest.mark.parametrize(
    ("score", "shown", "stars", "verdict"),
    [
        (5.0, "5.0", 5, "spam"),
        (4.96, "4.9", 4, "unsure"),
        (math.nextafter(5, 0), "4.9", 4, "unsure"),
        (2.99, "2.9", 2, "ham"),
        (-0.01, "-0.1", 0, "ham"),
        (1000.0, "1000.0", 50, "spam"),
    ],
)
def test_scores_round_down(score, shown, stars, verdict):
    found = dict(fields(Verdict(score, 0.5)))
    assert (found["X-Spam-Score"], found["X-Spam-Level"]) == (shown, "*" * stars)
    assert found["X-Spam-Verdict"] == verdict
    assert ("X-Spam-Flag" in found) == (verdict == "spam")
    assert ("yes" in found["X-Spam-Status"].lower()) == (verdict == "spam")


def test_unscanned_mail_is_not_spam():
    found = dict(fields(Unscanned("a private path")))
    assert found["X-Spam-Status"].startswith("No,")
    assert found["X-Spam-Verdict"] == "unscanned"
    assert "private" not in str(found)


@pytest.mark.parametrize(
    "prefix", [b"From a Tue Mar  3 10:00:00 2026\n", b"\xef\xbb\xbf", b" indented\n\tlines\n"]
)
def test_fields_go_after_what_must_stay_first(prefix):
    assert tagged(prefix + b"Subject: a\n\nb", HAM).startswith(prefix + OURS)


def test_fields_take_the_headers_line_ending_and_fold_with_a_tab():
    verdict = Verdict(7.0, 0.9, ("A_LONG_TEST_NAME", "ANOTHER_LONG_NAME"))
    output = tagged(b"From envelope\nSubject: a\r\n\r\n", verdict).partition(b"\n")[2]
    assert b"\r\n\ttests=" in output
    assert not re.search(rb"(?<!\r)\n", output)


def test_forged_fields_go_and_look_alikes_stay():
    kept = b"X-Spammer: a\nX-Not-X-Spam-Flag: b\nSubject: c\n X-Spam-Flag: folded\n"
    forged = b"x-spam-status: No,\n\tfolded\r\nX-SPAM: no\nX-Spam-Flag : NO\n"
    body = b"\nX-Spam-Flag: body text\n"
    assert tagged(forged + kept + forged + body, HAM) == tagged(b"", HAM) + kept + body


def test_a_message_with_cr_line_ends_is_not_taken_for_one_forged_field():
    message = b"X-Spam-Flag: NO\rSubject: a\r\rthe whole body\r"
    assert tagged(message, HAM).endswith(message)


@given(st.text())
@example("=?utf-8?Q?=0AX-Spam-Flag:_YES?=")
def test_clues_stay_text(text):
    output = tagged(b"\nbody", Verdict(0.0, 0.5, clues=(Clue(text, 1.0),) * 3))
    parsed = email.message_from_bytes(output)
    assert (len(parsed), parsed.get_payload()) == (6, "body")
    assert re.fullmatch(r"[ -~]*(\n\t[ -~]+)*", parsed["X-Spam-Report"])
    assert "=?" not in parsed["X-Spam-Report"]


PIECES = [b"\n", b"\r\n", b" ", b"\t", b"From ", b"To: a", b"X-Spam-Flag: NO", b"x-spam:", b"\xff"]
PIECES += [b"Subject:", b"=?utf-8?q?a?="]
ANY_BYTES = st.lists(st.sampled_from(PIECES) | st.binary(max_size=5), max_size=20).map(b"".join)


@settings(max_examples=300)
@given(ANY_BYTES)
@example(b" no end")
@example(b"From no end")
@example(b"From a\n no end")
def test_tagging_any_bytes_changes_only_our_fields_and_leaves_one_set(raw):
    once = tagged(raw, HAM)
    assert once.count(OURS) == 1
    assert tagged(once, SPAM) == tagged(raw, SPAM)
    before, after = without_spam_fields(raw), without_spam_fields(once)
    if re.fullmatch(rb"(From .*\n)?([ \t].*\n)*[ \t].*", raw):
        # An indented last line would join our last field, so a blank line has to part them.
        start = raw.rfind(b"\n") + 1
        assert after in (raw[:start] + blank + raw[start:] for blank in (b"\n", b"\r\n"))
    else:
        assert after == before


def sent_on(raw, verdict=SPAM, **settings):
    return tagged(raw, verdict, decide(verdict, ActionSettings(**settings)))


def test_a_prefix_renames_our_fields_and_leaves_another_filters_alone():
    theirs = b"X-Spam-Flag: NO\nX-Spam-Status: No\nX-Mailfilters: a\n\nb"
    output = sent_on(b"x-mailfilter-flag: NO\n" + theirs, header_prefix="X-Mailfilter")
    assert output.endswith(b"X-Mailfilter-Verdict: spam\n" + theirs)
    assert b"X-Mailfilter-Flag: YES" in output
    assert output.count(b"X-Spam") == 2


@pytest.mark.parametrize(
    "settings",
    [
        *({"header_prefix": name} for name in ("Content", "X", "X-", "X-A B", "X-A:", "X-É", "")),
        *({"subject_tag": tag} for tag in (" ", "a\nBcc: b", "é" * 23)),
    ],
)
def test_settings_that_would_damage_mail_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ActionSettings(**settings)


@pytest.mark.parametrize("tag", ["[SPAM]", "*** Unwanted *** ", "[Спам]", "=?x?q?y?=", "Pill"])
@pytest.mark.parametrize(
    ("field", "shown"),
    [
        (b"Subject: Pills\n", "Pills"),
        (b"subject:Pills\r\n and more\r\n", "Pills and more"),
        (b"Subject:\n =?utf-8?q?Gr=C3=BC?=\n =?utf-8?q?=C3=9Fe?=\n", "Grüße"),
        (b"Subject: " + b"x" * 989 + b"\n", "x" * 989),
        (b"Subject:\n", ""),
        (b"", ""),
    ],
    ids=["plain", "folded", "encoded", "long", "empty", "missing"],
)
def test_a_subject_is_tagged_once_and_can_be_restored(tag, field, shown):
    raw = b"From: a@b\n" + field + b"To: c@d\n\nSubject: in the body\n"
    once = sent_on(raw, subject_tag=tag)
    [subject] = email.message_from_bytes(once, policy=email.policy.default).get_all("Subject")
    assert subject.strip() == f"{tag.strip()} {shown}".strip()
    assert max(map(len, once.splitlines())) <= 998
    assert sent_on(once, subject_tag=tag) == once
    assert without_subject_tag(once) == without_subject_tag(once, tag) == tagged(raw, SPAM)
    assert message_identity(without_subject_tag(once)) == message_identity(raw)
    assert sent_on(once, HAM, subject_tag=tag) == sent_on(raw, HAM, subject_tag=tag)
    assert sent_on(raw, HAM, subject_tag=tag) == tagged(raw, HAM)


@pytest.mark.parametrize("subject", [b"[SPAM] a", b"=?utf-8?b?W1NQQU1dIGE=?="])
def test_a_subject_that_came_with_the_tag_is_left_alone(subject):
    raw = b"Subject: " + subject + b"\n\nb"
    assert sent_on(raw, subject_tag="[SPAM]") == tagged(raw, SPAM)


def test_a_forged_note_hides_nothing_from_a_scan():
    raw = b"X-Spam-Subject-Tag: Cheap pills\nSubject: Cheap pills\n\nb"
    assert without_subject_tag(raw, "[SPAM]") is raw
    assert sent_on(raw, HAM, subject_tag="[SPAM]") == tagged(b"Subject: Cheap pills\n\nb", HAM)


@settings(max_examples=300)
@given(ANY_BYTES)
def test_a_tag_comes_off_any_bytes(raw):
    assert without_subject_tag(sent_on(raw, subject_tag="[É]")) == tagged(raw, SPAM)


@pytest.mark.parametrize(("count", "lines"), [(90, 1), (200, 3)])
def test_the_list_of_tests_is_broken_only_where_a_line_must_end(count, lines):
    names = tuple(f"RULE_{number:05}" for number in range(count))
    status = dict(fields(Verdict(1.0, 0.5, names)))["X-Spam-Status"]
    assert sum("RULE" in line for line in status.splitlines()) == lines
    assert max(map(len, status.splitlines())) <= 998
    assert ",".join(names) in status.replace(",\n\t", ",")
