from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.core.errors import AgentError
from codeagent_jupyter.replay import recording
from codeagent_jupyter.replay.recording import (
    RecordedCall,
    RecordedReply,
    RecordedTurn,
    parse,
    read,
    to_bytes,
)

STORED = (Path(__file__).parents[1] / "released/format-1/recording.yaml").read_bytes()

TEXT = (
    st.text()
    | st.text(" \n\r\t#:-'\"\\|a\x85\u2028\ufeff")
    | st.sampled_from(["no", "1e3", "~", "2024-01-02"])
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(TEXT, st.dictionaries(TEXT, JSON, max_size=2) | TEXT)
def test_any_text_comes_back_exactly_also_with_a_bom_and_crlf(text, arguments):
    call = RecordedCall(tool="T", arguments=arguments, status="ok", result=text)
    turns = [
        RecordedTurn(
            prompt=text, model="m", id="1", replies=[RecordedReply(text=text, calls=[call])], ending="done"
        )
    ]
    data = to_bytes(turns)
    assert parse(data, "r") == turns
    assert parse(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), "r") == turns


@pytest.mark.parametrize(
    "saved",
    [
        STORED.rstrip(),
        b"# A note.\n" + STORED + b"\n\n",
        STORED.decode().encode("utf-16"),
        STORED.replace(b"\n", b"\r"),
    ],
)
def test_other_ways_to_save_it(saved):
    assert parse(saved, "r") == parse(STORED, "r")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (STORED.replace(b"version: 1", b"version: 3\nnovel: 1"), "format 3, and this release reads up to 2"),
        (STORED.replace(b"version: 1", b"version: one"), "`version` is not a whole number"),
        (STORED[: STORED.index(b"  - text:")], "turns, 1, ending`: field required"),
        (STORED.replace(b"status: ok", b"status: fine"), "status`: input should be 'ok'"),
        (STORED.replace(b"  replies:", b"  mode: bypass\n  replies:"), "mode`: extra inputs"),
        (STORED.replace(b"  replies:", b"\treplies:"), r"line \d+: found character"),
        (STORED.replace(b"  replies:", b"<<<<<<< HEAD\n  replies:"), "merge conflict"),
        (STORED.replace(b"total", b"tot\xe1l"), "UTF-8"),
        (STORED.replace(b"a-test-script", b'"x`\\nLive"'), "model`: string should match"),
        (STORED + b"a: &a [1]\nb: *a\n", "aliases"),
        (STORED + b"a: !!python/name:os.getcwd\n", "constructor"),
        (STORED + b"a: " + b"[" * 600, "damaged"),
        (b"", "not a recording"),
        (b'{"cells": []}', "not a recording"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, cause):
    with pytest.raises(AgentError, match=cause):
        parse(data, "r.yaml")


def test_another_kind_of_file_is_never_quoted():
    with pytest.raises(AgentError) as raised:
        parse(b"password: *hunter2\n", "r.yaml")
    assert "hunter2" not in str(raised.value)


def test_a_missing_odd_or_huge_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_BYTES", 10)
    (tmp_path / "huge").write_bytes(STORED)
    for name, cause in (("nothing", "no recording"), (".", "not a file"), ("huge", "the limit")):
        with pytest.raises(AgentError, match=cause):
            read(tmp_path / name)
