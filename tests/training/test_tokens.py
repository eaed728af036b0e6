import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.envelope import Envelope, as_delivered
from mailfilter.featurize import Message, read_message
from mailfilter.featurize.tokens.groups import as_posted, route_lines
from mailfilter.featurize.tokens.hashing import hashed_features
from tests.support import letter

EARLIER = "Received: from desk ([198.51.100.4]) by out.example.com; 3 Mar 2026\n"
LOCAL = "Received: from localhost (localhost [127.0.0.1]) by mx.example.org with LMTP; 3 Mar\n"


def buckets(raw):
    return hashed_features(read_message(raw)).buckets.tolist()


@pytest.mark.parametrize(
    "client",
    [
        "from out.example.com (reverse.example.net [192.0.2.7]) by mx.example.org with ESMTPS id 1",
        "from reverse.example.net ([192.0.2.7] helo=out.example.com) by mx.example.org with esmtp",
        "from [192.0.2.7] (helo=out.example.com) by mx.example.org with esmtp",
        "from unknown (HELO out.example.com) (192.0.2.7) by mx.example.org with SMTP",
    ],
)
def test_mail_reads_the_same_in_transit_and_after_delivery(client):
    envelope = Envelope("192.0.2.7", "out.example.com", "ada@example.com")
    in_transit = hashed_features(as_delivered(read_message(letter(extra=EARLIER)), envelope))
    added = f"Return-Path: <ada@example.com>\n{LOCAL}Received: {client}; 3 Mar 2026\n"
    assert buckets(letter(extra=added + EARLIER)) == in_transit.buckets.tolist()
    assert buckets(letter(extra=EARLIER)) != in_transit.buckets.tolist()


@pytest.mark.parametrize(
    "claim",
    [
        "Authentication-Results: mx.example.org; spf=pass; dkim=pass; dmarc=pass",
        "Received-SPF: pass",
        "Auto-Submitted: auto-generated",
        "Precedence: bulk",
        "List-Unsubscribe: <mailto:leave@example.com>",
    ],
)
def test_what_a_sender_claims_is_no_feature(claim):
    assert buckets(letter(extra=f"{claim}\n")) == buckets(letter())


def test_a_host_named_spam_counts_and_a_filters_trace_does_not():
    hop = "from antispam.example.com ([192.0.2.7]) by mx"
    hops = (hop, "by a with SpamAssassin", "by b (qmail-scanner SA:1(9/5))")
    assert route_lines(read_message(letter(extra="".join(f"Received: {h}\n" for h in hops)))) == [
        "received:from antispam.example.com [192.0.2.7]"
    ]


def test_hidden_text_is_no_feature():
    pages = (f'<p>Our news</p><p style="display:none">{text}</p>' for text in ("", "Hi! " * 99))
    first, second = (buckets(letter(page, extra="Content-Type: text/html\n")) for page in pages)
    assert first == second


def test_a_lists_tag_and_footer_go_but_a_false_footer_hides_nothing():
    footer = (
        f"{'_' * 40}\nPlots mailing list\nplots@example.org\nhttps://example.org/listinfo/plots"
    )
    named = "List-Id: <plots.example.org>\n"
    posted = as_posted(read_message(letter(f"Noon?\n{footer}", "[Plots] Lunch", extra=named)))
    assert (posted.subject, posted.body, posted.links) == ("Lunch", "Noon?", [])
    false = as_posted(read_message(letter(f"{footer}\nBuy my pills", "[Urgent] Hi", extra=named)))
    assert (false.subject, false.body.strip()) == ("[Urgent] Hi", "Buy my pills")


NAMES = st.sampled_from(
    ["from", "to", "received", "reply-to", "return-path", "list-id", "x-mailer"]
)
VALUES = st.lists(st.sampled_from([*'@<>[]()"\xe9 .:;', "from ", " by ", "1.2.3.4", "a"])).map(
    "".join
)


@given(st.text(), st.text(), st.lists(st.tuples(NAMES, VALUES)))
def test_any_message_has_features(subject, body, fields):
    features = hashed_features(Message(subject, body, fields))
    assert len(features.buckets) == features.sizes.sum() > 0
