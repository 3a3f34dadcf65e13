"""A kernel client that plays our Lab extension, whose turns act as a `Cell`, in the panel too."""

from codeagent_jupyter.notebook.comms import COMM_ID, RUNNING_TYPE
from tests.support.kernel import Cell
from tests.support.panel_page import Page


class LabPage(Page):
    def __init__(self, kernel):
        super().__init__(kernel)
        self.tell(type="hello", notebook=self.notebook, tab=self.tab, watch=True, draws=True)

    def in_cell(self, code):
        self.client.start(code)
        return self._follow(_InCell(self))

    def in_panel(self, prompt):
        self.start(prompt)
        return self._follow(_InPanel(self))

    def forget(self):
        """Drop the messages so far, which a long run would otherwise search again and again."""
        self.client.comm_messages.clear()
        self.client.cells.clear()
        self._served = self._asked = 0

    def _follow(self, turn):
        self.client.cells[next(reversed(self.client.cells))] = turn
        return turn


class _Turn(Cell):
    def __init__(self, page):
        super().__init__(page.client)
        self.page, self._seen = page, len(page.client.comm_messages)

    def wait(self, condition):
        return self.page.wait(lambda: self._catch_up() or condition())

    def _catch_up(self):
        for content in self.client.comm_messages[self._seen :]:
            if content["comm_id"] == COMM_ID:
                self._receive(content["data"])
        self._seen = len(self.client.comm_messages)


class _InCell(_Turn):
    def take(self, message):
        super().take(message)
        if self.widget is None and RUNNING_TYPE in message["content"].get("data", {}):
            self.widget = message["content"]["data"][RUNNING_TYPE]["key"]
            self.tell(type="hello")

    def tell(self, **content):
        self.page.tell(type="work", key=self.widget, notebook=self.page.notebook, message=content)

    def _receive(self, data):
        if data["type"] == "work" and data["key"] == self.widget:
            self.received.append(data["message"])


class _InPanel(_Turn):
    @property
    def displays(self):
        """The panel has no outputs, so these are the words of its events."""
        words = (each.get("text") or each.get("value") or each.get("message") for each in self.events())
        return [{"text/plain": "".join(filter(None, words))}]

    def tell(self, **content):
        self.page.tell(**content)

    def _receive(self, data):
        if data["type"] == "live":
            self.widget = COMM_ID
            self.received.append(data["batch"])
