import json
import os
import stat
import sys

import pytest

from codeagent_jupyter.core import events
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.core.messages import (
    AssistantMessage,
    Image,
    Opaque,
    ToolCall,
    ToolMessage,
    UserMessage,
    is_paired,
)
from codeagent_jupyter.core.transcript import Transcript
from codeagent_jupyter.sessions import catalog, reading
from codeagent_jupyter.sessions.reading import NO_RESULT, SessionError, read
from codeagent_jupyter.sessions.session import Session, folder_of, to_record
from codeagent_jupyter.sessions.tree import Order, branch_to
from codeagent_jupyter.workspace.secrets import Secrets

posix = pytest.mark.skipif(sys.platform == "win32", reason="Needs POSIX.")
KEY = "sk-live-0123456789abcdef"
ODD = 'é 数据 🙂 \ud83d \\\udc80 \x00 \u2028 \r\n"}\n{"type":"turn"'
SHIELD = {"policy": {"strict": True}, "code_ran_at": None}
PICTURE = Image("image/png", "AAAA")
CALLS = (ToolCall("a", "Run", '{"code": "1'), ToolCall("b", "Run", "{}"))
ROUND = [
    AssistantMessage(ODD, "Hmm", CALLS, Opaque("somewhere", {"layout": [{"signature": "x", "n": 1.5}]})),
    ToolMessage("a", "Run", ODD, (PICTURE,)),
    ToolMessage("b", "Run", "", is_error=True),
    AssistantMessage(),
]
scrub = Secrets(lambda: [KEY, "assistant"]).scrub_json


@pytest.fixture
def new(home, project):
    def make(storage="full"):
        session = Session(folder_of(home, project), project, scrub)
        session.store(storage)
        return session

    return make


def ask(session, prompt, *messages, parent="head", notebook=""):
    parent = session.tree.head if parent == "head" else parent
    opening = UserMessage(prompt, (PICTURE,))
    node = session.begin(prompt, opening, branch_to(parent), kernel="k", cell="c", notebook=notebook)
    for message in messages:
        session.add(message)
    return node


def resume(session):
    session.close()
    return reading.resume(session.path, session.path.parent, scrub)


def test_everything_comes_back_branches_included(new):
    session = new()
    session.set_shield(SHIELD)
    first = ask(session, ODD, *ROUND)
    session.set_state("compaction", {"start": 1})
    second = ask(session, "Second", *ROUND)
    session.set_state("compaction", {"start": 6})
    session.set_changed(second, ["df"])
    ask(session, "Second, edited", parent=first)
    result_id = session.keep_result({"text": ODD})

    back = resume(session)
    assert back.tree.messages == session.tree.messages
    assert [node.prompt for node in back.tree.branch] == [ODD, "Second, edited"]
    assert (back.tree.state, back.shield) == ({"compaction": {"start": 1}}, SHIELD)
    assert back.results == {result_id: {"text": ODD}}
    assert back.keep_result({"text": ""}) != result_id
    back.move(Order.after(back.tree.nodes[2]))
    again = resume(back).tree
    assert (again.head.changed, again.state["compaction"]) == (["df"], {"start": 6})
    assert again.messages[6:] == ROUND


def test_a_file_cut_anywhere_resumes_and_goes_on(new):
    session = new()
    ask(session, "é", *ROUND)
    session.close()
    whole = session.path.read_bytes()
    lengths = set()
    for end in [*range(whole.index(b"\n"), len(whole), 7), len(whole) - 1, len(whole)]:
        session.path.write_bytes(whole[:end])
        back = resume(session)
        kept = [message for message in back.tree.messages if message.text != NO_RESULT]
        assert kept == session.tree.messages[: len(kept)]
        assert is_paired(back.tree.messages)
        lengths.add(len(kept))
        ask(back, "Next")
        back.close()
        assert read(session.path).tree.messages == back.tree.messages
    assert lengths == set(range(6))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [*lines[:3], b"\0\0" + lines[3][2:], *lines[4:]], "line 4: it is not JSON"),
        (lambda lines: [*lines[:3], b"\xff" + lines[3], *lines[4:]], "line 4: it is not JSON"),
        (lambda lines: [*lines[:2], *lines[3:]], "line 3: a line before it was lost or added"),
        (lambda lines: [*lines[:3], b"[]\n"], "line 4: it is not a whole record"),
        (lambda lines: [line.replace(b'"Go"', b"5") for line in lines], "line 2: `prompt` is missing"),
        (lambda lines: [line.replace(b'"call_id":"a"', b'"call_id":"z"') for line in lines], "line 5"),
        (lambda lines: [b"a,b\n", *lines], "line 1"),
        (lambda lines: [lines[0].replace(b'"version":2', b'"version":3'), *lines[1:]], "format 3.*Upgrade"),
        (lambda lines: [*lines, b'{"type":"later","n":8}\n'], "`later` record at line 8.*Upgrade"),
    ],
)
def test_damage_is_named_and_the_file_is_left_alone(new, damage, message):
    session = new()
    ask(session, "Go", *ROUND)
    damaged = b"".join(damage(session.path.read_bytes().splitlines(keepends=True)))
    session.path.write_bytes(damaged)
    with pytest.raises(SessionError, match=f"{session.id}.*{message}"):
        resume(session)
    assert session.path.read_bytes() == damaged


def test_a_file_saved_by_a_windows_editor_and_optional_records_are_read(new):
    session = new()
    ask(session, "Go", *ROUND)
    text = session.path.read_bytes() + b'{"type":"later","optional":true,"n":8}'
    session.path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    back = resume(session)
    assert back.tree.messages == session.tree.messages
    ask(back, "Next")
    assert resume(back).tree.messages == back.tree.messages


def test_a_session_that_another_kernel_has_goes_on_in_a_copy(new, project):
    session = new()
    session.set_shield(SHIELD)
    ask(session, "First", *ROUND)
    other = reading.resume(session.path, project, scrub)
    ask(other, "Theirs")
    ask(session, "Mine")
    assert other.id != session.id
    assert [node.prompt for node in resume(session).tree.branch] == ["First", "Mine"]
    copy = resume(other)
    assert (copy.tree.messages, copy.shield) == (other.tree.messages, SHIELD)


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_neither_writes_nor_unlocks(new, project):
    session = new()
    ask(session, "First")
    if not (child := os.fork()):
        try:
            ask(session, "From the child")
            session.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert b"From the child" not in session.path.read_bytes()
    assert reading.resume(session.path, project, scrub).id != session.id


@posix
def test_files_are_private(new, home):
    ask(session := new(), "Go")
    modes = {stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*")}
    assert session.path.exists()
    assert modes == {0o600, 0o700}


@posix
def test_a_full_disk_is_reported_and_caught_up_with(new):
    import resource

    session = new()
    ask(session, "Go")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (session.path.stat().st_size + 30, limits[1]))
    try:
        for message in ROUND:
            session.add(message)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert session.unsaved
    assert len(read(session.path).tree.messages) == 1
    ask(session, "Next")
    assert not session.unsaved
    assert resume(session).tree.messages == session.tree.messages


def test_secrets_never_reach_the_disk(new):
    session, shown = new(), Transcript()
    call = ToolCall("a", "Run", json.dumps({"code": KEY}))
    node = ask(
        session,
        KEY,
        AssistantMessage("", "", (call,), Opaque("o", {"copy": KEY[::-1]})),
        ToolMessage("a", "Run", KEY),
        AssistantMessage(KEY, KEY),
        AssistantMessage("Fine", opaque=Opaque("o", {"thinking": KEY})),
    )
    session.keep_result({"text": KEY})
    session.set_state("compaction", {"summary": KEY})
    for event in [*map(events.Text, KEY), events.ToolPreview("a", "Run", {KEY: [KEY]}, KEY, {})]:
        for settled in shown.add(event):
            session.show(node, to_record(settled))
    text = session.path.read_text()
    assert KEY[:12] not in text
    assert "opaque" not in text
    assert len(resume(session).tree.messages) == 5


def test_storage_can_be_presentation_only_or_nothing_and_only_lessens(new, home):
    ask(nothing := new("none"), "Private", *ROUND)
    nothing.store("full")
    ask(nothing, "Still private")
    assert list(home.iterdir()) == []

    session = new()
    ask(session, "Kept")
    session.store("presentation")
    session.show(ask(session, "Shown", *ROUND), {"type": "text", "text": "Hello"})
    session.keep_result({"text": "Hmm"})
    session.store("none")
    ask(session, "Private")
    session.set_shield(SHIELD)
    assert "Hmm" not in session.path.read_text()
    back = resume(session)
    assert [(n.prompt, len(n.messages), len(n.events)) for n in back.tree.branch] == [
        ("Kept", 1, 0),
        ("Shown", 0, 1),
    ]
    assert back.shield == SHIELD


def test_what_was_shown_comes_back_less_what_is_never_saved(new):
    session, shown = new(), Transcript()
    later = {"schema": "codeagent.tool-artifact", "version": 9, "kind": "map", "extra": [{"a": None}]}
    question = events.Question("Run it?", (events.Option("allow", "Allow"),), token="TOKEN")
    charts = ({"data": {"text/html": "<b>a</b>"}, "after": 0},)
    finished = {"call_id": "a", "name": "Run", "status": "ok", "value": ODD, "artifacts": (later,)}
    end = events.End("done", Usage(1, 2, 0, None), 1.5)
    shown.add(events.Text("Hel"))
    node = ask(session, "Go")
    for event in [
        events.Status("STATUS"),
        events.Text("lo"),
        question,
        events.ToolOutput("a", "LIVE"),
        events.ToolFinished(**finished, displays=charts, unsent=({"rows": "UNSENT"},)),
        end,
    ]:
        for settled in shown.add(event):
            session.show(node, to_record(settled))
    session.show(node, {"type": "from_a_later_release"})
    assert not any(word in session.path.read_text() for word in ("TOKEN", "STATUS", "LIVE", "UNSENT"))
    text, asked, *rest = reading.events(resume(session).tree.head.events)
    assert (text, asked.options) == (events.Text("Hello"), question.options)
    assert rest == [events.ToolFinished(**finished, displays=charts), end]


def test_the_catalog_lists_the_newest_first_with_each_last_turn(new, home, project):
    old, recent, broken, empty = new(), new(), new(), new()
    ask(old, "One", notebook="a.ipynb")
    ask(old, ODD, AssistantMessage("long " * 100_000))
    for session in (recent, broken, empty):
        ask(session, "Two", notebook="b.ipynb")
    broken.path.write_text("rubbish\n")
    empty.path.write_text("")
    for age, session in enumerate([broken, old, recent]):
        os.utime(session.path, (age, age))
    found = catalog.entries(folder_of(home, project))
    assert [(e.id, e.prompt, e.notebook, bool(e.problem)) for e in found] == [
        (recent.id, "Two", "b.ipynb", False),
        (old.id, ODD, "a.ipynb", False),
        (broken.id, "", "", True),
    ]
    assert catalog.find(home, old.id[:8]) == old.path
    for wrong in ("*", "../x", ""):
        with pytest.raises(SessionError, match="No session has the id"):
            catalog.find(home, wrong)
