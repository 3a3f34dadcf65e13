"""Whatever a page sends, to the widget or the side panel, nothing is approved and nothing breaks."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.notebook.comms import COMM_ID
from codeagent_jupyter.notebook.sidebar.uploads import FOLDER, Uploads
from tests.support.model_server import calls, says
from tests.support.panel_page import Page

SEEDED = settings(derandomize=True, max_examples=40, deadline=None, database=None)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=8)
    | st.sampled_from(["", "\0", "~\0/", "a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
# Every message but Stop, with its fields.
FIELDS = {
    "hello": ("notebook", "watch"),
    "answer": ("id", "token", "choice", "text"),
    "fetch": ("keys",),
    "mentions": ("prefix",),
    "upload": ("id", "data"),
    "reply": ("id", "result", "error"),
    **dict.fromkeys(("sync", "sessions", "bye", "need-bundle"), ()),
}
# A message that makes its handler raise is only logged.
NOTE_ERRORS = """
import logging
logged = logging.Handler(logging.ERROR)
logged.records, loggers = [], [get_ipython().kernel.log, *map(logging.getLogger, ["asyncio", "Comm"])]
logged.emit = lambda record: logged.records.append(logged.format(record))
for logger in loggers:
    logger.addHandler(logged)
"""


def messages(question):
    """With all that is right about an answer, except its token."""
    values = JSON | st.sampled_from([question["id"], "allow", question["token"][:-1]])
    known = [
        st.fixed_dictionaries({"type": st.just(kind)} | dict.fromkeys(names, values))
        for kind, names in FIELDS.items()
    ]
    almost = st.fixed_dictionaries({"token": values}).map(
        lambda token: {"type": "answer", "id": question["id"], "choice": "allow", **token}
    )
    return st.one_of(*known, almost, st.fixed_dictionaries({"type": JSON}), JSON)


@pytest.fixture
def asks(console, model):
    console.run(NOTE_ERRORS)
    model.script(calls("RunPython", code="ran = 1"), says("Done."))
    yield
    assert model.tool_results()[0].endswith("The user said no.")
    console.run("for logger in loggers: logger.removeHandler(logged)")
    assert console.value("'ran' in dir(), logged.records") == "(False, [])"


def test_any_messages_to_a_widget_leave_its_question_open(page, asks):
    cell = page.start("%%agent\nGo")
    question = cell.question()
    wrapped = messages(question).map(lambda content: {"method": "custom", "content": content})
    others = st.fixed_dictionaries({"method": st.sampled_from(["update", "request_state"]), "state": JSON})

    @SEEDED
    @given(st.lists(wrapped | others | JSON, max_size=5))
    def send(batch):
        for data in batch:
            cell.send_to_widget(data)
        cell.received.clear()
        cell.tell(type="hello")
        cell.wait(lambda: cell.events("question"))

    send()
    cell.click("deny", question=question)
    assert cell.finish().status == "ok"


def test_any_messages_to_the_panel_leave_its_question_open(kernel, asks):
    page = Page(kernel)
    page.start("Go")
    question = page.question()

    @SEEDED
    @given(st.lists(messages(question), max_size=5))
    def send(batch):
        for data in batch:
            page.client.send("comm_msg", {"comm_id": COMM_ID, "data": data})
        page.client.comm_messages.clear()
        page.tell(type="sync")
        page.wait(lambda: page.events("question"))

    send()
    page.click("deny", question)
    page.finish()
    # This also takes what was uploaded out of the shared kernel.
    page.say("/status")
    assert [end["stop_reason"] for end in page.events("end")] == ["done", "done"]


def test_any_notebook_from_the_page_is_read_or_refused_in_our_own_words(kernel, model):
    page = Page(kernel)
    output = {"kind": "text", "text": "1"}
    cell = {"number": 1, "id": "a", "name": "a", "type": "code", "source": "1", "outputs": [output]}
    window = {"total": 1, "active": 1, "cells": [cell]}

    def spoiled(whole):
        return st.tuples(st.sampled_from(list(whole)), JSON).map(lambda change: whole | dict([change]))

    cells = spoiled(cell) | spoiled(output).map(lambda each: cell | {"outputs": [each]})
    windows = spoiled(window) | cells.map(lambda each: window | {"cells": [each]})
    results = windows.map(lambda each: {"result": each | {"shielded": False}})

    @settings(SEEDED, max_examples=25)
    @given(results | st.dictionaries(st.sampled_from(["result", "error"]), JSON, min_size=1))
    def read(reply):
        page.override = lambda _: reply
        model.script(calls("ReadNotebook"), says("Read."))
        page.say("Read")
        assert model.tool_results()[-1].removeprefix("Error: ").startswith("The notebook")

    read()


@SEEDED
@given(st.text() | st.text("./\\ -a~:\0", max_size=80), st.binary(max_size=9))
def test_a_file_of_any_name_is_saved_in_the_attachments_folder(tmp_path_factory, name, data):
    project, uploads = tmp_path_factory.mktemp("project"), Uploads()
    uploads.add("1", base64.b64encode(data).decode())
    [mention] = uploads.save([("1", name)], project)
    [saved] = [path for path in project.rglob("*") if path.is_file()]
    assert (saved.parent, saved.read_bytes()) == (project / FOLDER, data)
    assert mention.strip('"').endswith(saved.name)
