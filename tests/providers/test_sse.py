"""Our reader of server-sent events, held against httpx2's."""

import httpx2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from codeagent_jupyter.providers.failures import Failure
from codeagent_jupyter.providers.transport import LARGEST_EVENT, EventParser

PIECES = [
    b"data:",
    b"data: ",
    b"data: {",
    b"data",
    b"event: ",
    b"id: 1",
    b":",
    b" ",
    b"x",
    b"\xff",
    "北\u2028".encode(),
]
ENDINGS = [b"\n", b"\r", b"\r\n", b"\n\n", b"\r\n\r\n"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES + ENDINGS), max_size=30).map(b"".join), st.integers(1, 40))
@example("event: error\r\ndata: 北\r\n: note\r\ndata:  b\r\n\r\ndata: c\r\rdata: cut\n".encode(), 1)
def test_events_are_the_same_wherever_the_chunks_are_cut(stream, size):
    request, headers = httpx2.Request("GET", "http://127.0.0.1"), {"content-type": "text/event-stream"}
    theirs = httpx2.EventSource(httpx2.Response(200, headers=headers, content=stream, request=request))
    parser = EventParser()
    ours = [each for start in range(0, len(stream), size) for each in parser.feed(stream[start:][:size])]
    assert [(name or "message", data) for name, data in ours] == [(e.event, e.data) for e in theirs if e.data]


@pytest.mark.parametrize(
    "before", [b"", b"event: e\n", b"data: a\n", b"data: a", b"data: a\r\r", b"data: a\r"]
)
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_chunk_that_looks_like_a_whole_event_may_be_part_of_one(before, ending):
    chunks, parser = [b": hello\n\n" + before, b"data: {}" + ending, b"\ndata: z\n\n"], EventParser()
    assert [each for chunk in chunks for each in parser.feed(chunk)] == EventParser().feed(b"".join(chunks))


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_an_endless_event_is_refused_and_a_long_stream_is_not(ending):
    parser, quarter = EventParser(), b"data: " + b"x" * (LARGEST_EVENT // 4)
    assert sum(len(parser.feed(quarter + b"\n\n")) for _ in range(5)) == 5
    with pytest.raises(Failure):
        for _ in range(4):
            parser.feed(quarter + ending)
