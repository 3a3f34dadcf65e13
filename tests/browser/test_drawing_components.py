"""The built widget on a blank page, fed events that are hard to provoke through a kernel."""

import re
from importlib import resources

import pytest
from playwright.sync_api import expect

from codeagent_jupyter.core import events as e
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.render.saved import bundle

MOUNT = """async (source) => {
  const { render } = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  window.sent = [];
  const on = (name, listener) => name === "msg:custom" && (window.deliver = listener);
  const model = { send: (message) => sent.push(message), get: () => "codeagent-turn-0", on, off() {} };
  window.closeView = render({ model, el: document.querySelector("main") });
  deliver({ type: "state", seq: 0, events: [] });
}"""
OUTLINE = """(root) => [...root.querySelectorAll("*")]
  .filter((element) => !element.closest("code *, .ca-math *, .ca-diff span, .ca-activity"))
  .filter((element) => !element.matches(".ca-bottom"))
  .map((element) => `${element.localName}.${element.classList[0] ?? ""}`)"""
WORDS = """(root) => {
  const copy = root.cloneNode(true);
  for (const math of copy.querySelectorAll(".ca-math")) math.replaceWith("MATH");
  return copy.textContent.split(/\\s+/).join(" ").trim();
}"""
APPROVAL = (
    e.Option("allow", "Allow"),
    e.Option("always", "Always", "Allows `RunPython` in this conversation"),
    e.Option("edit", "Edit", input="code", initial="x = 1"),
    e.Option("deny", "Deny", input="line", placeholder="Reason for the model (optional)"),
)
MARKDOWN = r"""# Title

It costs $5 and $10, US$5 or 10$, revenue ($) and profit ($), \[1\], but $x_1 * y$ and \(z\) are math.

1. one

2. two
   - nested `code`

$$
a
- b
$$

```python
def f():

    return "<b>"
```

| a | b |
|---|--:|
| [site](https://example.org) | ![plot](plot.png) |

> quoted

**注意。**花费$5、$10。公式$、中**“文”**字。
"""


class View:
    def __init__(self, page):
        self.page, self.seq = page, 0
        page.set_content('<main style="width: 280px"></main><aside></aside>')
        page.evaluate(MOUNT, (resources.files("codeagent_jupyter") / "static/widget.js").read_text("utf-8"))
        self.turn = page.locator(".ca-turn")

    def emit(self, *events, kind="events"):
        self.seq += 1
        message = {"type": kind, "seq": self.seq, "events": [e.to_json(event) for event in events]}
        self.page.evaluate("(message) => deliver(message)", message)

    def stream(self, text, size):
        pieces = [text[i : i + size] for i in range(0, len(text), size)]
        script = """async ([pieces, seq]) => {
          for (const text of pieces)
            await deliver({ type: "events", seq: ++seq, events: [{ type: "text", text }] });
        }"""
        self.page.evaluate(script, [pieces, self.seq])
        self.seq += len(pieces)

    def ask(self, code="x = 1"):
        self.emit(preview(code), e.Question("Allow RunPython?", APPROVAL, "The mode asks.", True, "c", "t"))

    def button(self, name):
        return self.turn.get_by_role("button", name=name, exact=True)

    @property
    def answers(self):
        return [(m["choice"], m["text"]) for m in self.page.evaluate("sent") if m["type"] == "answer"]

    def matches_saved(self, *events):
        self.page.locator("aside").evaluate(
            "(el, html) => el.innerHTML = html", bundle(events)[0]["text/html"]
        )
        saved = self.page.locator(".ca-saved")
        assert self.turn.evaluate(OUTLINE) == saved.evaluate(OUTLINE)
        assert self.turn.evaluate(WORDS).replace(" ", "") == saved.evaluate(WORDS).replace(" ", "")


def preview(code):
    view = artifact("code", {"code": code, "language": "python"})
    return e.ToolPreview("c", "RunPython", {"code": code}, "summary", view)


def table(*cells, numeric=True):
    columns = [{"name": "n", "type": "number", "numeric": numeric, "index": False}]
    rows = [[cell] for cell in cells]
    return artifact("table", {"columns": columns, "rows": rows, "total_rows": 1000, "total_columns": 3})


@pytest.fixture(scope="module")
def blank_page(running_lab):
    with running_lab.new_page() as page:
        yield page


@pytest.fixture
def view(lab, blank_page):
    blank_page.reload()
    return View(blank_page)


@pytest.fixture
def own_view(lab):
    """For a test that changes the page for good."""
    with lab.new_page() as page:
        yield View(page)


def test_the_saved_turn_has_the_markup_and_words_of_the_live_one(view):
    artifacts = (
        table(1.5, 2, 1e-9, None, "NaN"),
        artifact("text", {"text": "printed"}, title="Title"),
        artifact("text", {"text": "more"}, title="Orders", icon="📦"),
        artifact("diff", {"path": "a", "diff": "--- a\n+++ a\n@@ -1,1 +1,1 @@\n-x\n+y\n"}),
        artifact("error", {"name": "KeyError", "message": "'x'", "traceback": "line 1"}),
        artifact("image", {"media_type": "image/png", "data": "", "alt": "plot"}),
    )
    events = (
        e.Started("model", "plan", "on"),
        e.Reasoning("Hmm."),
        e.Text(MARKDOWN),
        e.UsageUpdate(Usage()),
        e.Text("broken"),
        e.Retracted(),
        e.Notice("A `notice`.", "warning"),
        e.Question("Which?", (e.Option("a", "This"),), "Pick one.", id="q"),
        e.Answered("q", "a"),
        preview("x = '\u202e'"),
        e.ToolStarted("c", "You allowed it."),
        e.ToolFinished("c", "RunPython", "error", "value", artifacts, seconds=61.2),
        e.ToolFinished("d", "Read", "ok", "line\n" * 40),
        e.End("output_limit", Usage(12345, 67, 1000, None), 3.21, "It was cut short."),
    )
    view.emit(*events)
    view.matches_saved(*events)
    assert view.turn.locator("math").count() == 3
    assert view.turn.evaluate("(turn) => turn.scrollWidth") == 280


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (MARKDOWN, 1),
        ("".join(f"{n}. item **{n}**\n   - inner\n" for n in range(1, 400)), 97),
        ("Rows:\n\n| a | b |\n|---|---|\n" + "| one | two |\n" * 700 + "\nAfter.", 97),
        ("```\n" + "x = 1\n\n# y\n" * 800 + "```\nAfter.", 97),
        ("One **more** sentence. " * 500, 97),
    ],
    ids=["mixed", "list", "table", "code", "paragraph"],
)
def test_streaming_ends_as_if_the_text_had_come_at_once(view, text, size):
    view.stream(text, size)
    end = e.End("done", Usage(), 1)
    view.emit(e.Started("m", "default"), end)
    view.matches_saved(e.Started("m", "default"), e.Text(text), end)
    if "x = 1" in text:
        assert view.turn.locator("code").text_content() == "x = 1\n\n# y\n" * 800


def test_bold_holds_next_to_chinese_punctuation(view):
    text = "**结论。**华东最高。见**“华东”**地区、**《年报》**和**5%**的增长"
    started, end = e.Started("m", "default"), e.End("done", Usage(), 1)
    view.stream(text, 1)
    view.emit(started, end)
    view.matches_saved(started, e.Text(text), end)
    expect(view.turn.locator("strong")).to_have_text(["结论。", "“华东”", "《年报》", "5%"])


def test_a_view_that_is_closed_lets_go_of_what_it_drew(view):
    view.emit(e.Text("Words"), e.End("done", Usage(), 1))
    view.page.evaluate("() => closeView()")
    expect(view.page.locator("main > *")).to_have_count(0)


def test_a_finished_block_is_not_drawn_again(view):
    view.stream("First.\n\nSecond.\n", 4)
    first = view.turn.get_by_text("First.").element_handle()
    view.stream("More.\n\nThird.", 4)
    assert first.evaluate("(paragraph) => paragraph.isConnected")


def test_an_approval_shows_all_and_ignores_stray_keys(view):
    view.ask("x = 1  # \u202e\n" + "long_" * 100 + "\n" * 60 + "last()")
    for expected in ("⟨U+202E⟩", "The mode asks.", "Always: Allows RunPython in this conversation"):
        expect(view.turn.get_by_text(expected)).to_be_visible()
    view.turn.locator("summary").click()
    code = view.turn.locator("pre")
    expect(code).to_be_visible()
    assert code.evaluate(
        "(pre) => pre.scrollWidth <= pre.clientWidth && pre.scrollHeight <= pre.clientHeight"
    )
    view.page.keyboard.press("Enter")
    view.button("Allow").press("Shift+Enter")
    view.button("Allow").dispatch_event("click", {"detail": 2})
    assert view.answers == []
    view.button("Allow").press("Enter")
    view.emit(e.Answered("c", "allow"))
    view.ask()
    view.page.keyboard.press("Enter")
    assert view.page.evaluate("sent")[1:] == [
        {"type": "answer", "id": "c", "token": "t", "choice": "allow", "text": ""}
    ]


def test_editing_puts_away_the_button_that_would_run_the_original(view):
    view.ask()
    view.button("Edit").click()
    expect(view.button("Allow")).to_have_count(0)
    view.page.keyboard.press("Escape")
    view.button("Edit").click()
    view.turn.get_by_label("Code").fill("x = 2")
    view.button("Allow edited code").click()
    assert view.answers == [("edit", "x = 2")]


def test_deny_takes_the_reason_beside_it(view):
    view.ask()
    view.turn.get_by_label("Reason for the model (optional)").fill("Too slow")
    view.button("Deny").click()
    assert view.answers == [("deny", "Too slow")]


def test_a_secret_is_masked_and_leaves_no_trace(view):
    view.emit(e.Question("Choose a model", (e.Option("hosted", "Hosted", "Needs a key", "secret"),), id="q"))
    view.button("Hosted").click()
    view.turn.locator("input[type=password]").fill("hunter2")
    view.button("Send").click()
    view.emit(e.Answered("q", "hosted"))
    assert view.answers == [("hosted", "hunter2")]
    expect(view.turn.locator(".ca-body")).to_have_text("Choose a model You typed an answer")
    expect(view.turn.locator("input")).to_have_count(0)


def test_status_progress_countdown_and_stopping(own_view):
    view = own_view
    view.emit(e.Status("Downloading", fraction=0.42))
    expect(view.turn).to_contain_text("Downloading (42%)")
    expect(view.turn.get_by_role("progressbar")).to_be_visible()
    view.page.clock.install()
    view.emit(e.Status("Retrying", countdown=600))
    view.page.clock.fast_forward(100_000)
    expect(view.turn).to_contain_text(re.compile(r"Retrying \((500|4\d\d) s\)"))
    expect(view.turn.get_by_role("progressbar")).to_be_hidden()
    view.button("Stop").click()
    view.emit(e.Stopping(), e.Text("late"))
    assert view.page.evaluate("sent.at(-1)") == {"type": "stop"}
    expect(view.turn.get_by_role("status")).to_contain_text("has not given way")
    view.emit(e.End("interrupted", Usage(), 1, "Stopped."))
    expect(view.turn).to_have_text("late Stopped.")


def test_what_the_shield_withholds_is_marked_as_not_sent(view):
    view.emit(e.Started("m", "default", "on"), preview("df"), e.ToolOutput("c", "10%\r\x1b[1mAda\n"))
    expect(view.turn.locator(".ca-result")).to_have_text(re.compile(r"^Not sent to the model\.[^%]*\.Ada$"))
    expect(view.turn.get_by_text("Shield on")).to_be_visible()
    rows = (table("Ada", numeric=False),)
    view.emit(e.ToolFinished("c", "RunPython", "ok", "[rows withheld]", withheld="1 row.", unsent=rows))
    expect(view.turn.get_by_text("Not sent to the model. 1 row.")).to_be_visible()
    expect(view.turn.get_by_role("cell", name="Ada")).to_be_visible()
    view.turn.get_by_text("What the model received").click()
    expect(view.turn.get_by_text("[rows withheld]", exact=True)).to_be_visible()


def test_numbers_sort_by_value_with_missing_ones_last(view):
    big = 2**70
    cells = [10, None, "inf", str(big + 1), -2, str(big), "NaN", 9, "-inf", str(-big), str(-big - 1)]
    view.emit(e.ToolFinished("c", "RunPython", "ok", "", (table(*cells),)))
    shown = view.turn.locator("td")
    original = shown.all_text_contents()
    rising = [str(cell) for cell in ("-inf", -big - 1, -big, -2, 9, 10, big, big + 1, "inf")]
    for expected in ([*rising, "null", "NaN"], [*rising[::-1], "null", "NaN"], original):
        view.button("n number").press("Enter")
        expect(shown).to_have_text(expected)


def test_a_view_that_missed_a_batch_asks_for_the_whole_state(view):
    view.emit(e.Text("one "))
    view.seq += 1
    view.emit(e.Text("three"))
    assert view.page.evaluate("sent") == [{"type": "hello"}, {"type": "sync"}]
    view.emit(e.Text("one two three"), kind="state")
    expect(view.turn.locator(".ca-body")).to_have_text("one two three")
