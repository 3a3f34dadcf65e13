import os
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from tests.support.lab import Lab

from . import latency, long_reply, many_cells
from .figure import Figure
from .views import CellView, PanelView

PROBES = Path(__file__).with_name("probes.js")


def figures(lab: Lab) -> Iterator[Figure]:
    probes = PROBES.read_text(encoding="utf-8")
    with lab.without_extension():
        lab.page.evaluate(probes)
        yield from many_cells.measure(lab)
    lab.page.evaluate(probes)
    for kind in (CellView, PanelView):
        lab.reset()
        view = kind(lab)
        yield from latency.measure(view)
        yield from long_reply.measure(view)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        print("| Work | Figure | Target | Result |\n| --- | --- | --- | --- |")
        for figure in figures(lab):
            print(figure, flush=True)
        lab.reset()
        print(
            f"\nJupyterLab {version('jupyterlab')}, ipykernel {version('ipykernel')}, "
            f"headless Chromium {lab.browser.version}, {os.cpu_count()} cores."
        )


if __name__ == "__main__":
    main()
