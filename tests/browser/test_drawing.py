"""What a turn looks like in real JupyterLab: live, finished, reopened and exported."""

import threading

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from codeagent_jupyter.render.saved import MIME_TYPE
from tests.support.model_server import call, calls, says

SHOW_EVERY_KIND = """
import base64, io
import pandas as pd
from PIL import Image
from codeagent_jupyter import tool
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.tools import ToolResult

@tool(capability="read")
def Kinds():
    "Every kind but the table."
    Image.new("RGB", (40, 30)).save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    return ToolResult("for the model", artifacts=(
        artifact("text", {"text": "plain words"}),
        artifact("code", {"code": "SELECT 'a\\u200b' FROM t  -- why", "language": "sql"}),
        artifact("diff", {"path": "a.txt", "diff": "@@ -1,1 +1,1 @@\\n-before\\n+after\\n"}),
        artifact("error", {"name": "KeyError", "message": "'mass'", "traceback": "line 3"}),
        artifact("image", {"media_type": "image/png", "data": data, "alt": "A black box"}),
    ))

@tool(capability="read")
def Frame():
    "A table."
    return pd.DataFrame({"bird": ["b", "c", "a"], "mass": [10.5, None, 9.0]})

@tool(capability="read")
def Later():
    "From a later release."
    return ToolResult("the fallback", artifacts=(artifact("text", {"text": "unread"}) | {"version": 2},))
"""
HOSTILE = r"""<img src="{url}1" onerror="window.ran = 1"><script>window.ran = 1</script>

<iframe src="{url}2"></iframe> <style>@import "{url}3";</style>

![picture]({url}4) [script](javascript:window.ran=1) <javascript:window.ran=1> [relative](/api/5)

$\href{{javascript:window.ran=1}}{{x}}$ $\style{{background:url({url}6)}}{{x}}$ $\includegraphics{{{url}7}}$

`$\href{{javascript:window.ran=1}}{{x}}$`
\begin{{equation}}\style{{background:url({url}8)}}{{x}}\end{{equation}}

It costs $5 and $10, and $x^2$ is math.
"""
# The least contrast of any text with what is behind it, as WCAG defines it.
LEAST_CONTRAST = """(root) => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const paint = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return [...root.querySelectorAll("*")]
    .filter((element) => [...element.childNodes].some((node) => node.data?.trim()))
    .map((element) => {
      const behind = [];
      for (let at = element; at; at = at.parentElement) behind.unshift(getComputedStyle(at).backgroundColor);
      const ratio = paint(["white", ...behind]) / paint([getComputedStyle(element).color]);
      return [Math.max(ratio, 1 / ratio), element.outerHTML.slice(0, 100)];
    })
    .sort((a, b) => a[0] - b[0])[0];
}"""


def reopen_untrusted(lab, document):
    """As a colleague with no extension would get it: unsigned, and on a page that has drawn no turn."""
    for output in document.cells[0].outputs:
        output.data.pop(MIME_TYPE, None)
    lab.reload_empty()
    document.metadata["changed"] = True
    nbformat.write(document, lab.folder / "untrusted.ipynb")
    notebook = lab.open_file("untrusted.ipynb", kernel=False)
    expect(notebook.finished().first).to_be_visible()
    expect(notebook.output(0).locator("style, script")).to_have_count(0)
    return notebook


def assert_every_kind(turn):
    for text in ("plain words", "SELECT", "+after", "KeyError: 'mass'", "the fallback"):
        expect(turn.get_by_text(text)).to_be_visible()
    expect(turn.get_by_text("3 rows \N{MULTIPLICATION SIGN} 2 columns")).to_be_visible()
    expect(turn.locator("thead")).to_contain_text("float64")
    expect(turn.locator("img[src^='data:image/png']")).to_have_js_property("naturalWidth", 40)
    expect(turn).not_to_contain_text("unread")
    expect(turn).not_to_contain_text("for the model")


def assert_sorts(turn):
    birds = turn.locator("tbody td.ca-left")
    mass = turn.get_by_role("button", name="mass")
    mass.click()
    expect(birds).to_have_text(["a", "b", "c"])
    mass.press("Enter")
    expect(birds).to_have_text(["b", "a", "c"])


def assert_legible(lab, turn):
    for theme in ("Dark", "Light"):
        lab.set_theme(theme)
        ratio, element = turn.evaluate(LEAST_CONTRAST)
        assert ratio >= 4.5, (theme, element)


UNDER_GBK = """%agent mode bypass
import contextlib, locale, os, subprocess
with contextlib.suppress(OSError, locale.Error):
    subprocess.run("localedef -c -i C -f GBK ./zh_CN.GBK".split(), capture_output=True)
    os.environ.update(LOCPATH=os.getcwd(), LC_ALL="zh_CN.GBK")
    locale.setlocale(locale.LC_ALL, "")
print(locale.getencoding())"""


def test_a_diff_is_approved_from_the_keyboard_and_a_shells_output_is_readable(lab):
    notes = lab.folder / "notes.txt"
    notes.write_text("one\ntwo\n")
    edit = calls("Edit", file_path="notes.txt", old_string="two", new_string="three")
    lab.model.script(calls("Read", file_path="notes.txt"), edit, says("Changed."))
    notebook = lab.open("%%agent\nChange it")
    notebook.run(0)
    expect(notebook.button("Allow")).to_be_visible()
    expect(notebook.live().locator(".ca-removed")).to_have_text("-two")
    expect(notebook.live().locator(".ca-added")).to_have_text("+three")
    expect(notebook.live().locator(":focus")).to_have_count(0)
    assert_legible(lab, notebook.live())
    assert notes.read_text() == "one\ntwo\n"

    notebook.live().locator("summary").last.focus()
    lab.page.keyboard.press("Tab")
    expect(notebook.button("Allow")).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(notebook.finished().get_by_text("+three")).to_be_visible()
    assert notes.read_text() == "one\nthree\n"

    # What a shell prints under a GBK locale is read as GBK.
    (lab.folder / "old.txt").write_text("华东最高\n", "gbk")
    if notebook.execute(UNDER_GBK).strip().lower() != "gbk":
        pytest.skip("The locale could not be built.")
    shells = call("Bash", command="cat old.txt"), call("RunPython", 1, code="!cat old.txt")
    lab.model.script(says(*shells, finish="tool_calls"), says("Read."))
    notebook.run(0)
    expect(notebook.finished().locator(".ca-result .ca-output")).to_contain_text(["华东最高"] * 2)


def test_every_kind_of_artifact_is_drawn_wherever_the_turn_is_read(lab):
    rest = threading.Event()
    lab.model.script(calls("Kinds"), calls("Frame"), calls("Later"), says("So far", rest, "."))
    notebook = lab.open("%%agent\nShow")
    notebook.execute(SHOW_EVERY_KIND)
    notebook.run(0)
    expect(notebook.live()).to_contain_text("So far")
    assert_every_kind(notebook.live())
    assert_sorts(notebook.live())
    assert_legible(lab, notebook.live())
    rest.set()

    expect(notebook.live()).to_have_count(0)
    assert_every_kind(notebook.output(0))
    assert_sorts(notebook.output(0))
    assert_legible(lab, notebook.output(0))
    assert lab.copy_with(notebook.button("Copy")) == "SELECT 'a\u200b' FROM t  -- why"

    notebook.wait_until_idle()
    document = notebook.save()
    untrusted = reopen_untrusted(lab, document).output(0)
    assert_every_kind(untrusted)
    expect(untrusted.get_by_text("Copy").locator("visible=true")).to_have_count(0)

    lab.close_all()
    trusted = lab.open_file(notebook.name, kernel=False).output(0)
    assert_every_kind(trusted)
    assert_sorts(trusted)

    with lab.new_page(offline=True) as page:
        page.set_content(HTMLExporter(mathjax_url="", require_js_url="").from_notebook_node(document)[0])
        assert_every_kind(page.locator(".jp-OutputArea"))
        assert_sorts(page.locator(".jp-OutputArea"))

        # The page on which VS Code draws outputs, in its default theme.
        html = "".join(output.data.get("text/html", "") for output in document.cells[0].outputs)
        page.set_content(
            f'<body data-vscode-theme-kind="vscode-dark" bgcolor="#1f1f1f" text="#cccccc">{html}'
        )
        ratio, element = page.locator("body").evaluate(LEAST_CONTRAST)
        assert ratio >= 4.5, element


def test_hostile_markdown_stays_text_and_money_stays_money(lab):
    url = f"{lab.url}planted/"
    requested = []

    def note(request):
        requested.append(request.url)

    def assert_inert(turn, math):
        expect(turn.locator(math)).to_have_count(1)
        expect(turn).to_contain_text("It costs $5 and $10, and")
        expect(turn).to_contain_text("<script>window.ran = 1</script>")
        expect(turn.locator("img, iframe, script, style, [style*=url]")).to_have_count(0)
        assert turn.locator("[href]").evaluate_all("links => links.map(link => link.href)") == [f"{url}4"]
        assert lab.page.evaluate("window.ran") is None

    rest = threading.Event()
    lab.model.script(says(HOSTILE.format(url=url), rest))
    notebook = lab.open("%%agent\nTalk")
    lab.page.on("request", note)
    notebook.run(0)
    assert_inert(notebook.live(), "math")
    rest.set()
    assert_inert(notebook.finished(), "math")
    notebook.wait_until_idle()
    assert_inert(reopen_untrusted(lab, notebook.save()).finished(), "mjx-container")
    lab.page.remove_listener("request", note)
    assert requested
    assert [address for address in requested if "planted" in address] == []
