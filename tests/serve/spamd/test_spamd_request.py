"""The request parser gives one result, however the stream is cut."""

import asyncio
import itertools
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.serve.spamd.protocol import MAX_HEAD_BYTES, Refusal, RequestReader
from mailfilter.serve.spool import Spool, TooLargeError
from tests.serve.filters import request

LIMIT = 300
cuts = st.lists(st.integers(1, 40), min_size=1, max_size=8)
verbs = st.sampled_from(["CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS"])
fragments = st.sampled_from(
    [
        *(b"\r\n", b"\n", b"\r", b"\0", b"\xff", b": ", b"3", b"-1", b"abc", b"x" * LIMIT),
        *(b"User: ada\r\n", b"Content-length: ", b"Content-length: 3\r\n", b"Compress: zlib\r\n"),
        *(b"Content-length: 11\r\n", zlib.compress(b"abc"), zlib.compress(b"a" * 2 * LIMIT)),
    ]
)


def pieces(data, sizes):
    start = 0
    for size in itertools.cycle(sizes):
        yield data[start : start + size]
        start += size


def parse(stream, limit=LIMIT):
    """The verb, the user and the message; or the code of the refusal."""

    async def read(seconds=None):
        return next(stream)

    async def whole():
        reader = RequestReader(read)
        try:
            head = await reader.head()
            with Spool(limit) as message:
                await reader.message(head, message)
                return head.verb, head.user, message.content()[:]
        except (Refusal, TooLargeError) as error:
            return Refusal.of(error).code

    return asyncio.run(whole())


@given(verbs, st.binary(max_size=LIMIT - 20), st.booleans(), st.booleans(), cuts)
def test_a_message_comes_through_unchanged(verb, message, is_compressed, has_length, sizes):
    fields = ["X-Future: ignored", "user:  Zoë "] + ["Compress: zlib"] * is_compressed
    body = zlib.compress(message) if is_compressed else message
    data = request(verb, body, *fields, has_length=has_length)
    assert parse(pieces(data, sizes)) == (verb, "Zoë", message)


@given(st.lists(fragments, max_size=4), st.lists(fragments | st.binary(), max_size=4), cuts)
def test_any_bytes_give_one_message_or_a_refusal(head, body, sizes):
    data = b"CHECK SPAMC/1.5\r\n" + b"".join([*head, b"\r\n", *body])
    whole, cut = parse(pieces(data, [len(data)])), parse(pieces(data, sizes))
    assert whole == cut
    assert whole in (65, 76) or len(whole[2]) <= LIMIT


@given(st.binary(min_size=1, max_size=50), st.booleans(), st.data())
def test_a_request_cut_short_is_never_taken_for_whole(message, is_compressed, data):
    if is_compressed:
        whole = request("PROCESS", zlib.compress(message), "Compress: zlib", has_length=False)
    else:
        whole = request("PROCESS", message)
    short = whole[: data.draw(st.integers(1, len(whole) - 1))]
    assert parse(pieces(short, data.draw(cuts))) in (65, 76)


@pytest.mark.parametrize("has_length", [True, False])
def test_the_limit_is_exact(has_length):
    def sent(size):
        return pieces(request("CHECK", b"x" * size, has_length=has_length), [7])

    assert parse(sent(LIMIT))[2] == b"x" * LIMIT
    assert parse(sent(LIMIT + 1)) == 65


@pytest.mark.parametrize(
    ("start", "filler", "code"),
    [
        (b"CHECK", b" ", 76),
        (b"CHECK SPAMC/1.5\r\n", b"A: b\r\n", 76),
        (b"CHECK SPAMC/1.5\r\n\r\n", b"x", 65),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\nx\x9c", b"\0\0\0\xff\xff", 65),  # empty blocks
    ],
)
def test_an_endless_request_is_refused_early(start, filler, code):
    assert parse(iter([start, *[filler] * MAX_HEAD_BYTES])) == code


def test_no_more_than_the_limit_is_inflated():
    data = request("CHECK", zlib.compress(bytes(30 << 20)), "Compress: zlib")
    tracemalloc.start()
    try:
        assert parse(pieces(data, [len(data)]), limit=100_000) == 65
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


def test_a_large_message_is_inflated_whole():
    message = b"Subject: x\n\n" + b"again and " * 100_000
    data = request("CHECK", zlib.compress(message), "Compress: zlib")
    assert parse(pieces(data, [500]), limit=len(message))[2] == message
