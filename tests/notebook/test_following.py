"""What a real kernel makes of the outlines that a page sends."""

import json

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import says
from tests.support.panel_page import Page


def test_the_page_hears_what_is_known_and_a_new_file_inherits_no_turn(server, project, home):
    def outline(*cells, **more):
        before = len(page.received("known"))
        fields = {"notebook": page.notebook, "root": str(project), "path": "Untitled.ipynb", "ask": True}
        page.tell(type="outline", cells=cells, **fields | more)
        page.client.run("pass")
        page.wait(lambda: page.received("known")[before:])

    def known():
        page.client.run("pass")
        last = page.received("known")[-1]
        return last["cells"], sorted(set(last["left"]) - set(last["cells"]))

    def run(cell):
        server.script(says(f"Did {cell}"))
        assert page.client.start(f"%%agent\nAsk {cell}", cell_id=cell).finish().status == "ok"

    (project / "Untitled.ipynb").write_text(json.dumps({"cells": [{"id": "a", "source": "%%agent"}]}))
    with Kernel(project, kernel_environ(home, server)) as kernel:
        kernel.connect().run("%load_ext codeagent_jupyter")
        page = Page(kernel)
        outline("a", "b")
        server.script(says("Did o"))
        page.say("Ask o")
        run("a"), run("b")
        assert known() == (["a", "b"], [])
        page.tell(type="outline", cells="not a list")
        outline("a", "b", root=7, path=None, prompts=[1])
        outline("a", "b")
        run("a")
        assert known() == (["a"], ["b"])

        # Renamed while closed, so Jupyter gives its kernel to the next notebook of that name.
        (project / "Untitled.ipynb").rename(project / "wards.ipynb")
        (project / "Untitled.ipynb").write_text('{"cells": []}')
        server.script(says("Did p"))
        outline("x")
        page.say("Ask p")
        assert len(server.requests[-1]["messages"]) == 2
        assert "new conversation" not in json.dumps(page.events("notice"))
