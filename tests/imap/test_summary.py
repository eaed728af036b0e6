import hashlib

from hypothesis import given
from hypothesis import strategies as st

from mailfilter.imap.client.summary import summary_of

HEADER = b"Received: by mx.example.org\r\n id 1\r\nFrom: ada@example.com\r\nSubject: Lunch\r\n\r\n"


def summary(header, text=b"At noon?\r\n", **more):
    fetched = {b"BODY[HEADER.FIELDS (FROM)]<0>": header, b"BODY[TEXT]<0>": text}
    return summary_of(fetched | {name.encode(): value for name, value in more.items()})


def test_the_definition_of_a_key_never_changes():
    content = b"from:ada@example.com\0received:bymx.example.orgid1\0subject:Lunch\0Atnoon?"
    assert summary(HEADER).key == hashlib.sha256(content).digest()[:16]


@given(st.binary(), st.none() | st.binary(), st.lists(st.binary() | st.integers()))
def test_any_answer_gives_a_key_that_flags_do_not_change(header, text, flags):
    assert summary(header, text, FLAGS=flags).key == summary(header, text).key


def test_a_filters_tag_is_read_and_is_no_part_of_the_key():
    tagged = summary(b"X-Spam-Status: Yes, score=7\r\n" + HEADER)
    assert tagged.tagged_spam and tagged.key == summary(HEADER).key
    assert not summary(b"X-Spam-Status: No, tests=BAYES_00\r\n" + HEADER).tagged_spam


def test_an_expunged_message_has_no_summary():
    assert summary(None, None) is None
