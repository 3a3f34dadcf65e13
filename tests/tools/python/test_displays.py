"""What RunPython draws: tables and plots as artifacts, and the rest as Jupyter's own outputs."""

import pytest

PLT = "import matplotlib.pyplot as plt\n"


def kinds(result):
    return [artifact["kind"] for artifact in result.artifacts]


def test_tables_and_text_keep_their_order(run):
    result = run("import pandas as pd\nd = pd.DataFrame({'a': [1]})\nprint(1); display(d); print(2); d.a")
    assert kinds(result) == ["text", "table", "text", "table"]
    assert result.value.startswith("1\nDataFrame, 1 row x 1 column\na\n1\n2\nSeries")


@pytest.mark.parametrize(
    "code",
    [
        "plt.plot([1, 2])",
        "plt.plot([1, 2]); plt.show()",
        "plt.hist([1, 2])",
        "plt.pie([1, 2])",
        "plt.boxplot([1, 2])",
        "plt.plot([1]); plt.xticks(rotation=45)",
        "plt.bar('a', 1); plt.title('')",
        "fig, ax = plt.subplots(); ax.plot([1]); fig",
        "fig, ax = plt.subplots(); ax.plot([1]); fig.show()",
        "fig, ax = plt.subplots(); ax.plot([1]); display(fig)",
        "plt.figure(); import pandas; pandas.DataFrame({'a': [1]}).plot()",
    ],
)
def test_a_plot_is_shown_once_and_closed(run, code):
    result = run(PLT + code)
    assert (result.value, kinds(result), len(result.images)) == ("[Plot shown to the user]", ["image"], 1)
    assert run("plt.get_fignums()").value == "[]"


def test_data_that_is_returned_beside_a_plot_is_still_shown(run):
    result = run(PLT + "fig, ax = plt.subplots()\n{'figure': fig, 'mean': 4271}")
    assert "4271" in result.value and kinds(result) == ["text", "image"]


def test_a_plot_comes_where_it_was_shown(run):
    assert kinds(run(PLT + "plt.plot([1]); plt.show(); print('after')")) == ["image", "text"]


def test_a_failed_plot_does_not_haunt_the_next_call(run):
    assert kinds(run(PLT + "plt.plot([1]); 1 / 0")) == ["error"]
    assert kinds(run(PLT + "plt.title('$\\\\nonesuch$');")) == ["error"]
    assert kinds(run("1")) == ["text"]


def test_the_users_inline_plots_survive_a_change_of_backend(new_notebook):
    for _ in ("before the user's first plot", "after it"):
        code = "import matplotlib; matplotlib.use('Agg')\n" + PLT + "plt.plot([1]); plt.show()"
        assert "image" in kinds(new_notebook(code))
        new_notebook.cell("plt.plot([1]);")
        assert ["image/png" in output["data"] for output in new_notebook.outputs] == [True]


@pytest.mark.parametrize(
    ("library", "code", "mime", "name"),
    [
        ("IPython", "IPython.display.HTML('<b>a</b>')", "text/html", "HTML"),
        ("IPython", "IPython.display.Markdown('**a**')", "text/markdown", "Markdown"),
        ("pandas", "pandas.DataFrame({'a': [1]}).style", "text/html", "Table"),
        ("altair", "altair.Chart().mark_point()", "text/html", "Altair"),
        ("plotly.graph_objects", "plotly.graph_objects.Figure()", "application/vnd.plotly.v1+json", "Plotly"),
        ("plotly.express", "plotly.express.bar(y=[1]).show()", "application/vnd.plotly.v1+json", "Plotly"),
        ("ipywidgets", "ipywidgets.IntSlider()", "application/vnd.jupyter.widget-view+json", "Widget"),
    ],
)
def test_other_outputs_are_passed_to_jupyter(run, library, code, mime, name):
    pytest.importorskip(library)
    result = run(f"import {library}\n{code}")
    assert mime in result.displays[-1]["data"]
    assert f"[{name}" in result.value and len(result.value) < 200
    assert result.artifacts == []


def test_the_model_is_told_whether_the_user_saw_it(script, notebook):
    code = "from IPython.display import HTML\nHTML('a')"
    assert notebook(code).value == "[HTML shown to the user]"
    assert script(code).value == "[HTML not shown to the user]"


def test_an_updated_display_is_kept_once(run):
    result = run("handle = display('a', display_id=True)\nhandle.update('b')")
    assert (result.value, kinds(result)) == ("'b'", ["text"])


def test_a_flood_of_displays_is_counted(run):
    result = run("from IPython.display import HTML\nfor _n in range(60): display(HTML('a'))")
    assert len(result.displays) == 50
    assert "10 more outputs left out" in result.value
