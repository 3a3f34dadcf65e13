import json
from dataclasses import asdict

from codeagent_jupyter.core import events as ev
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from scripts import event_types


def test_json_has_the_type_and_every_nested_field():
    for event in (ev.Question("Go?", (ev.Option("yes", "Yes"),)), ev.End("done", Usage(1, 2), 0.5)):
        assert json.dumps(ev.to_json(event)) == json.dumps({"type": event.type, **asdict(event)})


def test_a_host_can_rewrite_its_json_without_changing_the_event():
    picture = artifact("image", {"data": "AAAA"})
    fields = ev.to_json(ev.ToolFinished("1", "RunPython", "ok", "", (picture,), ({"data": {}},)))
    fields["artifacts"][0]["payload"]["data"] = 0
    assert picture["payload"]["data"] == "AAAA" and "displays" not in fields


def test_the_typescript_types_are_up_to_date():
    assert event_types.TARGET.read_text("utf-8") == event_types.source(), "Run scripts/event_types.py."
