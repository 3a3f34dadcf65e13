"""The extension's renderer for saved turns, in notebooks that nobody has trusted."""

import base64
import io
import json

import nbformat
from PIL import Image
from playwright.sync_api import expect

from codeagent_jupyter.core import events as e
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.core.notes import Note
from codeagent_jupyter.render.saved import MIME_TYPE, bundle
from tests.support.sidebar import serious_faults

ATTACK = '"><img src="/planted" onerror="window.ran = 1">'


def picture(width):
    Image.new("RGB", (width, 30)).save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    return artifact("image", {"media_type": "image/png", "data": data, "alt": f"{width} wide"})


def open_untrusted(lab, *bundles):
    outputs = [nbformat.v4.new_output("display_data", data, metadata=metadata) for data, metadata in bundles]
    cells = [nbformat.v4.new_code_cell("%%agent\nShow", outputs=[output]) for output in outputs]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), lab.folder / "from-elsewhere.ipynb")
    return lab.open_file("from-elsewhere.ipynb", kernel=False)


def test_cards_work_with_no_kernel_and_no_trust_and_pictures_are_saved_once(lab):
    columns = [{"name": "mass", "type": "int64", "numeric": True}]
    table = artifact("table", {"columns": columns, "rows": [[10], [9]], "total_rows": 2, "total_columns": 1})
    pictures = (picture(40), picture(50))
    code = artifact("code", {"code": "import birds", "language": "python"})
    events = [
        e.Started("some-model", "default"),
        e.ToolPreview("outer", "Agent", {}, "Weigh them", artifact("text", {"text": "Weigh them"})),
        e.Delegated("outer", "Subagent 1"),
        e.ToolPreview("a", "RunPython", {"code": "import birds"}, "import birds", code, parent="outer"),
        e.ToolFinished("a", "RunPython", "ok", "text", (table, *pictures)),
        e.ToolFinished("outer", "Agent", "ok", "Weighed."),
        e.Text("So $x^2$ is 9 ⟦1⟧:\n\n```python\nimport math\n```"),
        e.Cited((Note(1, "a", "RunPython", "import birds"),)),
        e.End("done", Usage(), 1.0),
    ]
    turn = open_untrusted(lab, bundle(events)).finished()
    saved = (lab.folder / "from-elsewhere.ipynb").read_text()
    assert [saved.count(each["payload"]["data"]) for each in pictures] == [1, 1]

    for width in (40, 50):
        expect(turn.get_by_alt_text(f"{width} wide")).to_have_js_property("naturalWidth", width)
    expect(turn.locator("math")).to_have_count(1)
    turn.get_by_role("button", name="mass").click()
    expect(turn.locator("td")).to_have_text(["9", "10"])
    expect(turn.locator(".ca-prose .ca-keyword")).to_have_css("font-weight", "700")
    assert lab.copy_with(turn.locator(".ca-prose").get_by_role("button", name="Copy")) == "import math"
    turn.locator("sup.ca-note").click()
    expect(turn.locator(".ca-nest .ca-call .ca-code")).to_be_visible()
    assert serious_faults(lab.page, ".ca-saved") == []


def test_forged_data_stays_text_and_damaged_data_gives_way_to_the_sanitized_html(lab):
    def forged(events):
        data = {
            MIME_TYPE: {"version": 1},
            "text/html": f"<p>The static form</p>{ATTACK}".replace("src", "alt"),
        }
        return data, {MIME_TYPE: {"events": json.dumps(events)}}

    def result(kind, payload):
        shown = [artifact(kind, payload, title=ATTACK)]
        finished = e.to_json(e.ToolFinished(json.dumps(payload), ATTACK, "ok", ATTACK))
        return finished | {"artifacts": shown}

    secret = e.Option("send", "Send", input="secret")
    hostile = [
        e.to_json(e.Started(ATTACK, ATTACK)),
        e.to_json(e.Question("Your password?", (secret,))),
        {"type": "notice", "text": ATTACK, "level": "x jp-Dialog"},
        {"type": "text", "text": f"{ATTACK} [link](javascript:window.ran=1) ![a](/planted)"},
        {"type": "cited", "notes": [dict.fromkeys(("number", "call_id", "tool", "subject"), ATTACK)]},
        result("code", {"code": ATTACK, "language": ATTACK}),
        result("code", {"code": [ATTACK], "language": ""}),
        result("image", {"media_type": "image/svg+xml", "data": "PHN2Zy8+", "alt": ATTACK}),
        result("diff", {"path": ATTACK, "diff": ATTACK}),
    ]
    damaged = [{"type": "text", "text": {"length": 1}}]
    notebook = open_untrusted(lab, forged(hostile), forged(damaged), (forged([])[0], {}))
    turn = notebook.finished()
    expect(turn).to_contain_text(ATTACK)
    expect(turn.locator(".ca-card")).to_have_count(4)
    expect(turn.locator("img, input, button, [href], .jp-Dialog, .ca-activity")).to_have_count(0)
    for index in (1, 2):
        expect(notebook.output(index)).to_contain_text("The static form")
    expect(notebook.panel.locator("[onerror]")).to_have_count(0)
    assert lab.page.evaluate("window.ran") is None
