"""Calls RunPython on this thread, in a test or inside a kernel, and gives the outcome as JSON."""

import dataclasses
import os
import signal
import threading

from codeagent_jupyter.core.tools import ToolContext
from codeagent_jupyter.tools.python.tools import python_tools

STOP = "<stop>"
_tools = {}


def run_python(workspace, code):
    """Printing STOP presses Stop. `live` holds the output that was streamed, and `seen` is set by it."""
    live, seen = [], threading.Event()

    def output(text):
        live.append(text)
        seen.set()
        if STOP in text:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    workspace.namespace["_seen"] = seen
    environ = {name: value for name, value in os.environ.items() if name != "WITHHELD"}
    context = ToolContext("call", None, None, output, environ, may_tell=lambda *_: True)
    call = _tools.setdefault(workspace, python_tools(workspace))[0].run({"code": code}, context)
    try:
        # Outside a turn the call never suspends, so it needs no event loop.
        call.send(None)
    except StopIteration as done:
        return {**dataclasses.asdict(done.value), "live": "".join(live), "stopped": False}
    except KeyboardInterrupt:
        return {"live": "".join(live), "stopped": True}
