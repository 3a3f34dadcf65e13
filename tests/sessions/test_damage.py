"""Whatever a session file holds, it opens or the damage is named, and its bytes stay as they are."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from codeagent_jupyter import Agent
from codeagent_jupyter.core.messages import is_paired
from codeagent_jupyter.sessions import catalog, reading
from codeagent_jupyter.sessions.reading import SessionError
from codeagent_jupyter.sessions.session import folder_of
from tests.support.model_server import says

WHOLE = (Path(__file__).parents[1] / "released/format-1/session.jsonl").read_bytes()
LINES = WHOLE.splitlines(keepends=True)
MEASURE = {"counter": "scripted/estimate", "after": 1, "counted": 10, "reported": 10, "scale": 1.0}
RECORDS = [json.loads(line) for line in LINES if line.endswith(b"\n")]
RECORDS.append({"type": "state", "turn": 5, "name": "measure", "value": MEASURE, "n": len(RECORDS) + 1})
GONE = object()

quick = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
scalars = st.sampled_from([None, True, 0, 1, 2, -1, 10**400, 0.5, float("nan"), float("inf"), "", "\ud83d"])
words = st.sampled_from(["turn", "head", "message", "state", "shield", "user", "tool", "text", "call_1"])
values = st.recursive(scalars | words, lambda v: st.lists(v, max_size=2) | st.dictionaries(words, v))


def places(value, *path):
    """The path to a JSON value, and to everything in it."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], *path, key)


def with_value(path, value):
    *way, last = path
    inner = records = json.loads(json.dumps(RECORDS))
    for key in way:
        inner = inner[key]
    if value is GONE:
        del inner[last]
    else:
        inner[last] = value
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def renumbered(records):
    return "".join(json.dumps(record | {"n": n}) + "\n" for n, record in enumerate(records, 1)).encode()


PLACES = list(places(RECORDS))[1:]
changed_values = st.builds(with_value, st.sampled_from(PLACES), values | st.just(GONE))
changed_bytes = st.builds(
    lambda at, lost, added: WHOLE[:at] + added + WHOLE[at + lost :],
    st.integers(0, len(WHOLE)),
    st.sampled_from([0, 1, 100, len(WHOLE)]),
    st.binary(max_size=8),
)
changed_order = st.lists(st.sampled_from(RECORDS), max_size=8).map(lambda r: renumbered(RECORDS[:3] + r))


@pytest.fixture
def path(home, project):
    (folder := folder_of(home, project)).mkdir(parents=True)
    return folder / "f1f1f1f1f1f1.jsonl"


@settings(quick, max_examples=300)
@given(st.binary() | st.binary().map(LINES[0].__add__) | changed_bytes | changed_values | changed_order)
@example(LINES[0] + b"[" * 100_000 + b"\n")
@example(LINES[0] + b'{"n":' + b"9" * 5_000 + b"}\n")
def test_the_reader_opens_a_file_or_names_it(path, content):
    path.write_bytes(content)
    assert all(str(path) in entry.problem for entry in catalog.entries(path.parent) if entry.problem)
    try:
        session = reading.resume(path, path.parent, lambda value: value)
    except SessionError as error:
        assert str(path) in str(error)
    else:
        session.close()
        assert is_paired(session.tree.messages)
        for node in session.tree.nodes.values():
            reading.events(node.events)
    assert path.read_bytes() == content


@settings(quick, max_examples=40)
@given(st.sampled_from([p for p in PLACES if RECORDS[p[0]].get("type") in ("state", "result")]), values)
@example((-1, "value", "scale"), float("nan"))
@example((-1, "value", "reported"), 10**400)
def test_a_session_that_resumes_can_go_on(path, server, place, value):
    path.write_bytes(with_value(place, value))
    agent = Agent(namespace={})
    try:
        agent.command("resume f1f1f1f1f1f1")
    except SessionError as error:
        assert str(path) in str(error)
    else:
        server.script(says("Fine."))
        assert agent.run("Next").text == "Fine."
    finally:
        agent.close()


@pytest.mark.parametrize(
    "damage", [{"policy": []}, {"code_ran_at": "x"}, {"code_ran_at": float("nan")}, {"indexed": [[]]}]
)
def test_a_damaged_shield_record_is_named(path, damage):
    shield = {"policy": {"strict": True}, "code_ran_at": None} | damage
    path.write_bytes(renumbered([*RECORDS, {"type": "shield", "shield": shield}]))
    with pytest.raises(SessionError, match=f"line {len(RECORDS) + 1}: `{next(iter(damage))}`"):
        reading.resume(path, path.parent, lambda value: value)
