"""Every browser test fails if our JavaScript throws, and none fails for Lab's own errors."""

import threading
import time

import pytest
from playwright.sync_api import expect

from tests.support.lab import TIMEOUT_MS
from tests.support.model_server import says
from tests.support.sidebar import Sidebar

BREAK = "(body) => { body.append = () => { throw new Error('sabotaged') } }"


def wait_for_error(lab, *parts):
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not any(all(part in stack for part in parts) for stack in lab.page_errors):
        assert time.monotonic() < deadline
        lab.page.wait_for_timeout(20)


def test_errors_in_a_cell_and_the_panel_fail_a_test_with_their_stacks(lab):
    notebook, sidebar = lab.open("%%agent\nGo"), Sidebar(lab.page)
    for start, turn in [
        (lambda: notebook.run(0), notebook.live()),
        (lambda: sidebar.open().send("Go"), sidebar.last.filter(has_text="Stop")),
    ]:
        lab.page_errors.clear()
        broken, seen = threading.Event(), threading.Event()
        lab.model.script(says(broken, "Text", seen))
        start()
        expect(turn.locator(".ca-footer")).to_be_visible()
        turn.locator(".ca-body").evaluate(BREAK)
        broken.set()
        wait_for_error(lab, "sabotaged", "codeagent-jupyter/static/")
        seen.set()
    with pytest.raises(AssertionError, match=r"(?s)sabotaged.*codeagent-jupyter/static/"):
        lab.reset()


def test_an_error_of_labs_own_fails_no_test(lab):
    lab.page.evaluate("() => { setTimeout(() => jupyterapp.shell.add(null)) }")
    wait_for_error(lab, "jlab_core")
    assert lab.our_errors() == []
