"""What a call shows keeps its place through nbconvert."""

import nbformat
import pytest
from nbconvert import HTMLExporter, LatexExporter

from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, calls, says

SHOW = """
import altair as alt, matplotlib.pyplot as plt, pandas as pd, plotly.graph_objects as go
def plot():
    plt.figure(figsize=(1, 1)); plt.plot([1, 2]); plt.show()
print("1st\\0".upper()); plot()
print("2nd".upper()); go.Figure(go.Bar(y=[1, 3]), {"title": "By plotly".upper()}).show()
print("3rd".upper()); display(alt.Chart(pd.DataFrame({"a": [1]}), title="By altair".upper()).mark_bar())
display(pd.DataFrame({"4th".upper(): [1]})); plot()
"""


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    (folder / "home").mkdir()
    with ModelServer() as model, Kernel(folder, kernel_environ(folder / "home", model)) as kernel:
        long = calls("Query", sql="select 'row ' || range from range(200)")
        model.script(calls("RunPython", code=SHOW), long, says("THE ANSWER \a"))
        client = kernel.connect()
        client.run("%load_ext codeagent_jupyter")
        cell = client.run("%%agent --mode bypass\nDraw", allow_stdin=False)
    shown = [each for each in cell.messages if each["msg_type"] == "display_data"]
    outputs = list(map(nbformat.v4.output_from_msg, shown))
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("", outputs=outputs)])


def assert_in_order(text, picture):
    for part in (
        "RunPython",
        "1ST",
        picture,
        "2ND",
        "BY PLOTLY",
        "3RD",
        "BY ALTAIR",
        "4TH",
        picture,
        "THE ANSWER",
    ):
        assert part in text
        text = text.partition(part)[2]


def test_html_has_each_plot_and_chart_with_its_call(notebook):
    body = HTMLExporter().from_notebook_node(notebook)[0].partition("<body")[2]
    assert_in_order(body, 'src="data:image/png')
    assert "Plotly.newPlot" in body and "vegaEmbed" in body and "shown to the user" not in body


def test_latex_has_each_plot_and_names_each_chart(notebook):
    text, resources = LatexExporter().from_notebook_node(notebook)
    assert_in_order(text.partition("\\begin{document}")[2], "\\adjustimage")
    assert len(resources["outputs"]) == 2 and "shown to the user" not in text
    assert not {"\0", "\a"} & set(text), "TeX stops at a control character"
    assert "row 199" in text and "row 100" not in text
