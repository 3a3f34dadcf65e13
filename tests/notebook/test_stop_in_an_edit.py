import time

import pytest

from tests.support.model_server import calls
from tests.support.panel_page import Page


@pytest.mark.parametrize("answers", [True, False])
def test_stop_waits_briefly_for_an_edit_that_the_page_already_has(kernel, model, answers):
    page = Page(kernel, {"a": "old"})

    def stop_first(request):
        if request["action"] == "replace":
            page.tell(type="stop")
            time.sleep(0.3)
            if not answers:
                page.client.send = lambda *_: None

    page.override = stop_first
    model.script(calls("ReadNotebook"), calls("EditNotebook", action="replace", cell_id="a", source="new"))
    page.start("Edit it")
    page.click("allow")
    page.finish()
    assert page.events("end")[-1]["stop_reason"] == "interrupted"
    assert page.events("tool_result")[-1]["status"] == ("ok" if answers else "interrupted")
    if answers:
        page.say("/undo")
        assert page.cells["a"] == "old"
