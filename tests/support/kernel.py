"""A real kernel, driven through jupyter_client the way a front end drives it.

page = kernel.connect(widgets=True)
cell = page.start("%%agent\\nCount the rows")
cell.click("allow")
assert cell.finish().status == "ok"
"""

import os
import queue
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import zmq
from jupyter_client import KernelManager
from jupyter_client.session import Session

from tests.conftest import NO_AMBIENT_CREDENTIALS, PROVIDER_PREFIXES

TIMEOUT = 60
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def kernel_environ(home, model):
    """The environment for a process that runs kernels: the scripted model and none of the developer's."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(PROVIDER_PREFIXES) and not name.endswith("_API_KEY")
    }
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    own = {"CODEAGENT_HOME": str(home), "IPYTHONDIR": str(home / "ipython"), "PATH": path}
    return kept | NO_AMBIENT_CREDENTIALS | own | model.environ


def importing_from_the_clone():
    """The variable that lets another interpreter import `tests` and `benchmarks`."""
    return {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), os.environ["PYTHONPATH"]])}


class Kernel:
    def __init__(self, folder, environ, prefix=()):
        """`prefix` is a command that runs the kernel's, as to make it another user's."""
        self.manager = KernelManager()
        if prefix:
            self.manager.kernel_spec.argv = [*prefix, sys.executable, *self.manager.kernel_spec.argv[1:]]
        self.manager.start_kernel(cwd=str(folder), env=environ)
        self.clients = []
        try:
            self._wait_until_ready()
        except RuntimeError:
            # Jupyter picks the ports before the kernel binds them, and another test may take one meanwhile.
            self.manager.restart_kernel(now=True, newports=True)
            self._wait_until_ready()

    def _wait_until_ready(self):
        first = self.manager.client()
        first.start_channels()
        try:
            first.wait_for_ready(TIMEOUT)
        finally:
            first.stop_channels()

    def connect(self, widgets=False, notebook=None):
        """A new client. With `widgets`, it says hello to each widget that it is shown."""
        self.clients.append(Client(self.manager, widgets, widgets if notebook is None else notebook))
        return self.clients[-1]

    def interrupt(self):
        self.manager.interrupt_kernel()

    def disconnect_all(self):
        while self.clients:
            self.clients.pop().channels.stop_channels()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.disconnect_all()
        self.manager.shutdown_kernel(now=True)


class Client:
    def __init__(self, manager, widgets, notebook):
        self.widgets, self.notebook = widgets, notebook
        self.channels = manager.client(session=Session(key=manager.session.key))
        self.channels.start_channels(hb=False)
        self.cells = {}
        self.comm_messages = []
        # On the control channel, which answers while a cell is running.
        deadline = time.monotonic() + TIMEOUT
        while not self.channels.iopub_channel.socket.poll(100):
            assert time.monotonic() < deadline, "The kernel did not answer."
            self.channels.control_channel.send(self.channels.session.msg("kernel_info_request"))

    def send(self, kind, content, metadata=None):
        message = self.channels.session.msg(kind, content, metadata=metadata)
        self.channels.shell_channel.send(message)
        return message["header"]["msg_id"]

    def start(self, code, allow_stdin=True, cell_id=None):
        content = {"code": code, "silent": False, "allow_stdin": allow_stdin, "stop_on_error": True}
        metadata = {"cellId": cell_id or uuid.uuid4().hex} if self.notebook else None
        request = self.send("execute_request", content, metadata)
        self.cells[request] = Cell(self)
        return self.cells[request]

    def run(self, code, allow_stdin=True):
        cell = self.start(code, allow_stdin).finish()
        if cell.status == "error":
            # The kernel aborts what arrives just after an error.
            while self.start("pass").finish().status == "aborted":
                pass
        return cell

    def value(self, expression):
        """The repr of an expression."""
        while (cell := self.run(f"print(repr(({expression})), end='')")).status == "aborted":
            pass
        assert cell.status == "ok", cell.errors
        return cell.printed

    def complete(self, code):
        request = self.send("complete_request", {"code": code, "cursor_pos": len(code)})
        self.cells[request] = Cell(self)
        return self.cells[request].finish().reply["matches"]

    def wait(self, condition):
        """Take in messages until `condition()` gives something, and return that."""
        channels = (self.channels.iopub_channel, self.channels.stdin_channel, self.channels.shell_channel)
        deadline = time.monotonic() + TIMEOUT
        while not (found := condition()):
            assert time.monotonic() < deadline, [vars(cell) for cell in self.cells.values()][-1:]
            zmq.select([channel.socket for channel in channels], [], [], 0.05)
            for channel in channels:
                with suppress(queue.Empty):
                    self._take(channel.get_msg(timeout=0))
        return found

    def _take(self, message):
        if message["msg_type"] == "comm_msg":
            self.comm_messages.append(message["content"])
        if cell := self.cells.get(message["parent_header"].get("msg_id")):
            cell.take(message)


class Cell:
    """`outputs` is what a notebook would hold, and `received` what the cell's widget was sent."""

    def __init__(self, client):
        self.client = client
        self.messages, self.outputs, self.received, self.prompts = [], [], [], []
        self.reply = self.widget = None
        self.idle = False
        self._asked = self._prompted = 0

    def take(self, message):
        self.messages.append(message)
        kind, content = message["msg_type"], message["content"]
        if kind in ("stream", "display_data", "execute_result", "error"):
            self.outputs.append({"output_type": kind, **content})
            if self.widget is None and WIDGET_VIEW in content.get("data", {}):
                self.widget = content["data"][WIDGET_VIEW]["model_id"]
                if self.client.widgets:
                    self.tell(type="hello")
        elif kind == "update_display_data":
            for output in self.outputs:
                if output.get("transient") == content["transient"]:
                    output.update(content)
        elif kind == "clear_output":
            self.outputs.clear()
        elif kind == "comm_msg" and content["comm_id"] == self.widget and "content" in content["data"]:
            self.received.append(content["data"]["content"])
        elif kind == "input_request":
            self.prompts.append(content)
        elif kind == "status":
            self.idle = content["execution_state"] == "idle"
        elif kind.endswith("_reply"):
            self.reply = content

    @property
    def status(self):
        return self.reply["status"]

    @property
    def printed(self):
        return "".join(output["text"] for output in self.outputs if output["output_type"] == "stream")

    @property
    def displays(self):
        """Less a turn's footer, where that is an output by itself."""
        found = [output["data"] for output in self.outputs if "data" in output]
        return [data for data in found if '<div class="ca-body"></div>' not in data.get("text/html", "")]

    @property
    def errors(self):
        return [output["traceback"] for output in self.outputs if output["output_type"] == "error"]

    def events(self, kind=None):
        """What a view would have drawn: the last state, and the batches since."""
        events = []
        for message in self.received:
            if message["type"] in ("state", "events"):
                events = (events if message["type"] == "events" else []) + message["events"]
        return [event for event in events if kind in (None, event["type"])]

    def wait(self, condition):
        return self.client.wait(condition)

    def finish(self):
        self.wait(lambda: self.reply and self.idle)
        return self

    def tell(self, **content):
        self.send_to_widget({"method": "custom", "content": content})

    def send_to_widget(self, data):
        self.wait(lambda: self.widget)
        self.client.send("comm_msg", {"comm_id": self.widget, "data": data})

    def question(self):
        """The next question in the widget."""
        self._asked += 1
        return self.wait(lambda: self.events("question")[self._asked - 1 :])[0]

    def click(self, choice, text="", question=None):
        question = question or self.question()
        self.tell(type="answer", id=question["id"], token=question["token"], choice=choice, text=text)

    def prompt(self):
        """The next request for input."""
        return self.wait(lambda: self.prompts[self._prompted :])[0]

    def type(self, *lines):
        for line in lines:
            self.prompt()
            self._prompted += 1
            self.client.channels.input(line)
        return self
