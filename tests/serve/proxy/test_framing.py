import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.policy import DELIVER
from mailfilter.serve.copies import stamp
from mailfilter.serve.proxy.commands import Refusal, parse_path, parse_xforward
from mailfilter.serve.proxy.framing import DataDecoder, encode_data, with_crlf
from mailfilter.serve.spool import CHUNK_BYTES, MEMORY_BYTES, Spool, TooLargeError
from mailfilter.verdict import Verdict
from tests.peers.smtp import crlf, stuffed


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=3), max_size=30).map(b"".join)


streams = made_of(b"\r", b"\n", b".", b"\r\n", b"\r\n.", b"\n.\n", b"a")
cuts = st.lists(st.integers(0, 80))


def cut(data, places):
    edges = [0, *sorted(places), max([len(data), *places])]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def decode(chunks):
    decoder, message, chunks = DataDecoder(), b"", iter(chunks)
    while decoder.rest is None:
        message += decoder.feed(next(chunks))
    return message, decoder.rest + b"".join(chunks)


def decode_by_lines(stream):
    lines = stream.split(b"\r\n")
    end = lines.index(b".")
    message = b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end])
    return crlf(message), b"\r\n".join(lines[end + 1 :])


@settings(max_examples=1000)
@given(streams, streams, cuts)
def test_any_cutting_of_a_stream_gives_the_same_message(before, after, places):
    stream = before + b"\r\n.\r\n" + after
    expected = decode_by_lines(stream)
    assert decode(cut(stream, places)) == expected
    assert decode(cut(stream, range(len(stream)))) == expected


@settings(max_examples=500)
@given(streams.map(crlf), cuts)
def test_encoding_does_not_depend_on_the_cuts_and_decodes_back(message, places):
    encoded = b"".join(encode_data(cut(message, places)))
    assert encoded == stuffed(message) + b".\r\n"
    assert decode([encoded]) == (message, b"")


@given(made_of(b" x", b"\tX-Spam-A: b", b"\n", b"From a", b"\xef\xbb\xbf", b"To: b").map(crlf))
def test_our_lines_absorb_no_input(message):
    head, offset = stamp(message, Verdict(1.0, 0.1), b"Received: by us\r\n", DELIVER)
    ours = rb"Received: by us\r\n(?:X-Spam-.*\r\n(?:[ \t].*\r\n)*)+"
    assert re.sub(ours, b"", with_crlf(head) + message[offset:], count=1) == message


@given(made_of(b"<", b">", b'"', b"\\", b" ", b"\r", b"a@b", b" SIZE=1", b" ENVID="))
def test_an_argument_is_refused_or_relayed_as_one_line(raw):
    text = raw.decode(errors="surrogateescape")
    try:
        relayed = parse_path("FROM", "FROM:" + text).for_server({"SIZE": "", "DSN": ""})
    except Refusal as refusal:
        assert refusal.reply.code in (501, 555)
    else:
        assert not re.search("[\r\n\0]", relayed)
        assert parse_path("FROM", "FROM:" + relayed).address in text


@pytest.mark.parametrize("argument", [None, "ADDR", "COLOUR=red", "NAME=a\rb", "NAME=" + "a" * 800])
def test_bad_xforward_is_refused(argument):
    with pytest.raises(Refusal):
        parse_xforward(argument)


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, MEMORY_BYTES, MEMORY_BYTES + 1, 500_000])
def test_a_spool_gives_back_what_it_took(size):
    data = bytes(range(251)) * 2000
    with Spool(size) as spool:
        for piece in cut(data[:size], range(0, size, 7001)):
            spool.write(piece)
        assert spool.content()[:] == data[:size]
        assert b"".join(spool.chunks(3)) == data[3:size]
        assert b"".join(spool.with_head(data[size:], 3)) == data[size:] + data[3:size]
        spool.write(b"x")
        with pytest.raises(TooLargeError):
            spool.content()
