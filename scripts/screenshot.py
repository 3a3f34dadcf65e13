"""Take the README's picture in real JupyterLab: python -m scripts.screenshot [--theme Dark] [--out FILE]

The model's replies are scripted, as the caption says. The tools, the gate and the Shield are the real ones,
and the patients are synthetic.
"""

import argparse
import json
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.clinic import RARE_DIAGNOSIS, clinic
from tests.support.lab import Lab
from tests.support.model_server import adds, calls, says
from tests.support.sidebar import Sidebar

PICTURE = Path(__file__).parents[1] / "docs/images/panel.png"
SETUP = """%load_ext codeagent_jupyter
import pandas as pd

patients = pd.read_csv("patients.csv")
%agent protect patients"""
SQL = "SELECT diagnosis, count(*) AS n, avg(sbp) AS mean_sbp FROM patients GROUP BY 1 ORDER BY n DESC"
SCATTER = 'patients.plot.scatter("age", "sbp", figsize=(6, 2.4));'
BOXES = 'patients.boxplot("sbp", by="diagnosis", rot=20);'


def take(lab: Lab, theme: str, out: Path) -> None:
    columns = ["patient_id", "name", "diagnosis", "age", "sbp"]
    clinic()[columns].to_csv(lab.folder / "patients.csv", index=False)
    lab.page.set_viewport_size({"width": 1280, "height": 1120})
    lab.set_theme(theme)
    notebook, sidebar = lab.open(SETUP, load=False), Sidebar(lab.page)
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("patient_id")
    sidebar.open()
    edge = lab.page.locator("#jp-main-split-panel > .lm-SplitPanel-handle:not(.lm-mod-hidden)").last
    edge.hover()
    lab.page.mouse.down()
    lab.page.mouse.move(690, 400)
    lab.page.mouse.up()

    lab.model.script(adds(SCATTER), says("The plot is in your notebook."))
    sidebar.send("Plot blood pressure against age.")
    sidebar.button("Allow").click()
    sidebar.wait_for("The plot is")
    lab.model.script(calls("Query", sql=SQL), adds("# By diagnosis", BOXES))
    sidebar.send("Does blood pressure differ by diagnosis? Plot it.")
    expect(sidebar.button("Allow")).to_be_in_viewport()
    expect(sidebar.last).to_contain_text(RARE_DIAGNOSIS)
    if RARE_DIAGNOSIS in json.dumps(lab.model.requests):
        raise SystemExit("The model was sent the row that the picture shows as held back.")
    lab.page.mouse.move(0, 0)
    lab.page.screenshot(path=out, animations="disabled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--theme", choices=["Light", "Dark"], default="Light")
    parser.add_argument("--out", type=Path, default=PICTURE)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        take(lab, options.theme, options.out)


if __name__ == "__main__":
    main()
