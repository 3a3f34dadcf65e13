"""A real kernel, with just enough of a front end to be sent what a widget is sent."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager

from .bench import check
from .processes import new_place
from .script import KEY, MODEL, PROMPT
from .server import release

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_TIMEOUT_SECONDS = 300


@dataclass
class Kernel:
    client: BlockingKernelClient
    url: str = ""

    def run(self, code: str) -> None:
        self._execute(code, output_hook=lambda _: None)

    def markdown(self, code: str) -> str:
        """Run a cell, and return the last Markdown that it displayed."""
        shown = [""]

        def take(message: dict[str, Any]) -> None:
            if text := message["content"].get("data", {}).get("text/markdown"):
                shown[0] = text

        self._execute(code, output_hook=take)
        return shown[0]

    def ask(self, on_text: Callable[[str], None] = lambda _: None) -> str:
        """Run an agent cell, and return the text that came in its widget's batches."""
        text: list[str] = []
        saved: list[str] = []

        def take(message: dict[str, Any]) -> None:
            match message["content"].get("data"):
                case {"content": {"type": "state"}}:
                    release(self.url)
                case {"content": {"type": "events", "events": list(events)}}:
                    text.append("".join(event["text"] for event in events if event["type"] == "text"))
                    on_text(text[-1])
                case dict(data) if _WIDGET_VIEW in data:
                    self._say_hello(data[_WIDGET_VIEW]["model_id"])
                case {"text/html": str(html)}:
                    saved.append(html)

        self._execute(f"%%agent\n{PROMPT}", output_hook=take, allow_stdin=True)
        check(any('class="ca-prose"' in html for html in saved), "The reply was not rendered for saving.")
        return "".join(text)

    def value(self, expression: str) -> str:
        reply = self._execute("", silent=True, user_expressions={"value": expression})
        return str(reply["user_expressions"]["value"]["data"]["text/plain"])

    def cpu_seconds(self) -> float:
        """What all of the kernel's threads have used so far."""
        return float(self.value("__import__('time').process_time()"))

    def use_model(self, url: str) -> None:
        """`url` is of a held script, since a reply that beat the widget's hello would skip the batches."""
        self.url = url
        self.run("%load_ext codeagent_jupyter")
        for name, value in (("model", MODEL), ("base_url", url), ("api_key", KEY)):
            self.run(f"%config AgentSettings.{name} = {value!r}")

    def _say_hello(self, widget: str) -> None:
        content = {"comm_id": widget, "data": {"method": "custom", "content": {"type": "hello"}}}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))

    def _execute(self, code: str, **options: Any) -> Any:
        reply = self.client.execute_interactive(code, timeout=_TIMEOUT_SECONDS, **options)["content"]
        if reply["status"] != "ok":
            raise RuntimeError(f"The cell {code!r} failed: {reply.get('evalue')}")
        return reply


@contextmanager
def new_kernel(python: str | Path = sys.executable) -> Iterator[Kernel]:
    with new_place() as place:
        manager = KernelManager()
        assert manager.kernel_spec
        manager.kernel_spec.argv = [str(python), *manager.kernel_spec.argv[1:], "--log-level=ERROR"]
        manager.start_kernel(cwd=str(place.project), env=place.environ)
        client = manager.blocking_client()
        try:
            client.start_channels()
            client.wait_for_ready(_TIMEOUT_SECONDS)
            yield Kernel(client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
