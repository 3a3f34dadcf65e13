"""A kernel client that plays the page of the side panel."""

import secrets

from codeagent_jupyter.notebook.comms import COMM_ID
from tests.support.kernel import Cell

RUN = "__import__('importlib').import_module('codeagent_jupyter.notebook.sidebar.running').run()"


class Page:
    """`cells` is its notebook, as sources by id. `override` answers a request in its place.

    `runs` has the output messages that each cell was sent. A reloaded page has the same `tab`.
    With `notebook=""` it has no document, and turns get no notebook tools.
    """

    def __init__(self, kernel, cells=(), notebook=None, tab=None):
        self.client = kernel.connect(widgets=True)
        self.cells, self.outputs, self.notebook = (
            dict(cells),
            {},
            secrets.token_hex(4) if notebook is None else notebook,
        )
        self.tab, self.runs, self.counts = tab or secrets.token_hex(4), {}, {}
        self.override = lambda request: None
        self._served = self._asked = 0
        self.tell(type="hello", notebook=self.notebook, tab=self.tab, watch=True)

    def tell(self, **data):
        self.client.send("comm_msg", {"comm_id": COMM_ID, "data": data})

    def received(self, kind):
        ours = [each["data"] for each in self.client.comm_messages if each["comm_id"] == COMM_ID]
        return [data for data in ours if data["type"] == kind]

    def events(self, kind):
        found = [event for live in self.received("live") for event in live["batch"]["events"]]
        return [event for event in found if event["type"] == kind]

    def start(self, prompt, files=()):
        content = {"code": RUN, "silent": True, "allow_stdin": False, "stop_on_error": False}
        request = self.client.send(
            "execute_request", content, {"codeagent": {"prompt": prompt, "files": files}}
        )
        self.client.cells[request] = self.running = Cell(self.client)

    def wait(self, condition):
        return self.client.wait(lambda: self._serve() or condition())

    def finish(self):
        self.wait(lambda: self.running.reply)
        assert self.running.finish().status == "ok", self.running.reply
        self._serve()

    def say(self, prompt, files=()):
        self.start(prompt, files)
        self.finish()

    def question(self):
        self._asked += 1
        return self.wait(lambda: self.events("question")[self._asked - 1 :])[0]

    def click(self, choice, question=None, text=""):
        question = question or self.question()
        self.tell(type="answer", id=question["id"], token=question["token"], choice=choice, text=text)

    def _serve(self):
        requests = self.received("request")
        for request in requests[self._served :]:
            if request["tab"] != self.tab:
                continue
            if request["action"] == "outputs":
                earlier = self.runs.get(request["cell"], []) if request["version"] > 1 else []
                self.runs[request["cell"]] = earlier + request["messages"]
                self.counts[request["cell"]] = None if request["running"] else request["count"]
            else:
                self.tell(type="reply", id=request["id"], **(self.override(request) or self._do(request)))
        self._served = len(requests)

    def _do(self, request):
        if request["action"] == "read":
            cells = [
                {"number": n, "id": id, "name": id, "type": "code", "source": source}
                | {"outputs": self.outputs.get(id, [])}
                for n, (id, source) in enumerate(self.cells.items(), 1)
                if n > request["start"] and request["cell"] in ("", id)
            ]
            return {"result": {"total": len(self.cells), "active": 1, "shielded": False, "cells": cells}}
        if request["action"] in ("clock", "has", "restore"):
            return {"result": {"now": 0}}
        if request["action"] == "insert":
            cells, new = list(self.cells.items()), request["cell"]
            cells.insert(self._number(request["after"]), (new["id"], new["source"]))
            self.cells = dict(cells)
            return {"result": {}}
        if request["expected"] not in (None, self.cells.get(request["cell"])):
            return {"error": "changed"}
        if request["action"] == "locate":
            return {"result": {"notebook": "study.ipynb", "number": self._number(request["cell"])}}
        if request["action"] == "delete":
            del self.cells[request["cell"]]
        if request["action"] == "replace":
            self.cells[request["cell"]] = request["source"]
        return {"result": {}}

    def _number(self, cell):
        return len(self.cells) if cell is None else ["", *self.cells].index(cell)
