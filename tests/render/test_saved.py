# ruff: noqa: RUF001
import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.core import events as e
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.core.transcript import Transcript
from codeagent_jupyter.render.characters import visible
from codeagent_jupyter.render.saved import MIME_TYPE, bundle, bundle_of

START = e.Started("some-model", "default")
END = e.End("done", Usage(1200, 34, 1000, 0.0123), 2.5)
HOSTILE = '"><img src=//x.invalid/a onerror=alert(1)></pre></style><script>alert(1)</script>'


class Page(HTMLParser):
    """The elements and the text of a saved turn, less its own style sheet and script."""

    def __init__(self, *events):
        super().__init__()
        self.data, self.metadata = bundle(events)
        self.html = self.data["text/html"].rpartition("<style>")[0]
        self.elements, self.text = [], ""
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    @property
    def math(self):
        return re.findall(r'class="ca-math[^>]*>\\[(\[](.*?) \\[)\]]<', self.html, re.DOTALL)


def call(*artifacts, value="the value", code="1 + 1", **fields):
    view = artifact("code", {"code": code, "language": "python"})
    return (
        e.ToolPreview("call_7", "RunPython", {"code": code}, "summary", view),
        e.ToolStarted("call_7", "You allowed it."),
        e.ToolFinished("call_7", "RunPython", "ok", value, artifacts, **fields),
    )


def table(rows, name="n", kind="float64", total=None):
    columns = [{"name": name, "type": kind, "numeric": True, "index": False}]
    payload = {"columns": columns, "rows": [[row] for row in rows], "total_rows": total, "total_columns": 1}
    return artifact("table", payload)


def test_a_turn_has_its_reply_code_result_and_cost():
    page = Page(START, e.Reasoning("Hmm."), *call(), e.Text("It is **"), e.Text("two**."), END)
    assert set(page.data) == {"text/html", "text/plain", MIME_TYPE}
    assert "<strong>two</strong>" in page.html
    for expected in ("Hmm.", "1 + 1", "You allowed it.", "the value"):
        assert expected in page.text
    assert page.text.endswith("some-model · 1,200 tokens in (1,000 cached), 34 out · $0.0123 · 2.5 s")


@pytest.mark.parametrize(
    ("cost", "shown"), [(None, "cost unknown"), (0.0, "$0.00"), (2e-6, "under $0.0001"), (1.5, "$1.50")]
)
def test_cost(cost, shown):
    assert f" · {shown} · " in Page(START, e.End("done", Usage(1, 1, 0, cost), 1)).text


def test_plain_text_is_the_same_whatever_the_time_and_tokens():
    slow = Page(START, *call(seconds=9.0), e.Text("Two."), e.End("done", Usage(5, 6), 70.0))
    quick = Page(START, e.Reasoning("Hmm."), *call(), e.Text("Two."), END)
    assert slow.data["text/plain"] == quick.data["text/plain"]
    assert quick.data["text/plain"] == "[RunPython: Done] summary\n    the value\n\nTwo."


def test_a_command_is_small_and_has_no_footer():
    page = Page(e.Text("Mode is `plan`."), END)
    assert page.text.strip() == "Mode is plan."
    assert len(page.data["text/html"]) < 3000
    assert "<script" not in page.data["text/html"]


def test_what_is_live_only_is_never_saved():
    rows = (artifact("text", {"text": "PRIVATE"}),)
    preview, started, finished = call(withheld="3 rows were withheld.", unsent=rows)
    options = (
        e.Option("key", "OpenAI", input="secret", initial="PRIVATE"),
        e.Option("own", "Own", input="line"),
    )
    page = Page(
        e.Started("m", "default", "strict"),
        e.Status("PRIVATE"),
        e.Question("Which model?", options, id="q", token="PRIVATE"),
        e.Answered("q", "key"),
        preview,
        started,
        e.ToolOutput("call_7", "PRIVATE"),
        finished,
        END,
    )
    assert "PRIVATE" not in json.dumps(page.data)
    assert "Which model?\nOpenAI" in page.text
    assert "3 rows were withheld. Not saved in the notebook. %agent show call_7" in page.text
    assert "the value" in page.text
    assert "Strict Shield" in page.text


def test_a_retraction_drops_only_the_broken_reply():
    events = [e.Text("kept"), e.UsageUpdate(Usage()), e.Reasoning("lost"), e.Text("lost"), e.Notice("note")]
    page = Page(*events, e.Retracted(), e.Text("again"))
    assert page.text.split() == ["kept", "noteagain"]


def test_the_code_that_ran_replaces_the_code_first_proposed():
    page = Page(call(code="first()")[0], *call(code="edited()"))
    assert "edited()" in page.text
    assert "first()" not in page.text


def test_an_ending_other_than_done_says_so():
    page = Page(START, call()[0], e.End("round_limit", Usage(), 1, "It reached `max_rounds`."))
    assert "It reached max_rounds." in page.text
    assert "Not finished" in page.text
    assert page.data["text/plain"].endswith("It reached `max_rounds`.")


def test_an_image_is_stored_once():
    image = artifact("image", {"media_type": "image/png", "data": "QUJD" * 9, "alt": "A plot"})
    assert json.dumps(Page(*call(image)).data).count("QUJD" * 9) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"kind": "map"},
        {"payload": {}},
        {"kind": "image", "payload": {"media_type": "image/svg+xml", "data": "", "alt": ""}},
    ],
)
def test_an_artifact_that_cannot_be_drawn_shows_the_value(change):
    known = artifact("text", {"text": "drawn"})
    page = Page(*call(known, known | change))
    assert "the value" in page.text
    assert "drawn" not in page.text


@pytest.mark.parametrize(("icon", "drawn"), [("", "≡"), ("table", "▦"), ("📦", "📦"), ("<b>box", "≡")])
def test_an_icon_is_drawn_beside_the_title(icon, drawn):
    assert f"{drawn} Orders" in Page(*call(artifact("text", {"text": "x"}, title="Orders", icon=icon))).text


def test_bold_needs_no_space_after_it_in_chinese():
    html = Page(e.Text("**注意：**数据有**“缺失”**值，乘以 ** 2")).html
    assert "<strong>注意：</strong>数据有<strong>“缺失”</strong>值，乘以 ** 2" in html


def test_a_table_gives_types_aligned_numbers_and_its_true_size():
    page = Page(*call(table([1.5, 2, 0.25, 1e-9, None, "inf", str(2**70)], total=10_000_000)))
    cells = re.findall(r"<td[^>]*>(.*?)</td>", page.html)
    assert cells == ["1.50", "2.00", "0.25", "1.0000e-9", "null", "inf", str(2**70)]
    assert "float64" in page.text
    assert "first 7 of 10,000,000 rows \N{MULTIPLICATION SIGN} 1 column" in page.text


def test_a_diff_keeps_a_removed_line_that_looks_like_a_header():
    diff = "--- q.sql\n+++ q.sql\n@@ -1,1 +1,1 @@\n--- old\n+++ new\n"
    assert "--- old\n+++ new\n" in Page(*call(artifact("diff", {"path": "q.sql", "diff": diff}))).text


def test_no_field_becomes_markup():
    x = HOSTILE
    artifacts = (
        artifact("text", {"text": x}, title=x),
        artifact("code", {"code": x, "language": x}),
        artifact("diff", {"path": x, "diff": x}),
        artifact("error", {"name": x, "message": x, "traceback": x}),
        artifact("image", {"media_type": "image/png", "data": "", "alt": x}),
        table([x], x, x),
    )
    page = Page(
        e.Started(x, x),
        e.Text(f'{x}\n\n`{x}` ${x}$ [{x}](<https://a.invalid/"x=y>) ![{x}](y)\n\n```{x}\n{x}\n```'),
        e.Reasoning(x),
        e.Notice(f"{x} `{x}`"),
        e.Question(x, (e.Option("a", x),), x, id="q"),
        e.Answered("q", "a"),
        e.ToolPreview(x, x, {x: x}, x, {}),
        e.ToolStarted(x, x),
        e.ToolFinished(x, x, "ok", x, artifacts, withheld=x),
        e.End("error", Usage(), 1, x),
    )
    assert [image["src"] for image in page.all("img")] == ["data:image/png;base64,"]
    assert not page.all("script")
    assert not [
        name for _, attributes in page.elements for name in attributes if name.startswith(("on", "x"))
    ]


@pytest.mark.parametrize(
    "address",
    ["javascript:alert(1)", "JaVa&#115;cript:x", "data:text/html,x", "file:///x", "//a.invalid", "/api"],
)
def test_only_web_and_mail_links_are_links(address):
    page = Page(e.Text(f"[words]({address}) ![plot]({address}) [site](https://example.org/)"))
    assert [link["href"] for link in page.all("a") if link] == ["https://example.org/"]
    assert page.text.strip() == "words [plot] site"


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "$5-$10, or $5/$10",
        "**$5** then **$10**",
        "US$5 or 10$",
        "$5 for members and 10$ for others",
        "revenue ($) and profit ($)",
        "$HOME/$USER",
        "costs $5, see `df$x`",
        r"\$x\$ and \[1\]",
        "花费$5，单价$10/件。公式$",
        "rated $$ or\n\n$$",
    ],
)
def test_money_is_not_math(text):
    assert Page(e.Text(text)).math == []


@pytest.mark.parametrize(
    ("text", "tex"),
    [
        ("$x_1 * y_1 * z$ costs $5", "x_1 * y_1 * z"),
        ("$5 buys $2x$", "2x"),
        ("the $n$th", "n"),
        ("花费$10。公式$x^2$很好", "x^2"),
        (r"\( \bar{x} \)", r"\bar{x}"),
        ("So:\n$$\na\n=\n- b\n$$\nDone", "a\n=\n- b"),
        ("- item\n  \\[\n  \\begin{cases} a \\\\ b \\end{cases}\n  \\]", r"\begin{cases} a \\ b \end{cases}"),
    ],
)
def test_math_is_marked_for_mathjax(text, tex):
    assert Page(e.Text(text)).math == [tex]


@pytest.mark.parametrize(
    "tex",
    [
        r"\href{javascript:alert(1)}{x}",
        r"\style{background:url(//a.invalid)}{x}",
        r"\def\sum{1}",
        r"\require{html}",
        r"x \) \( y",
        r"\begin{unknown}x\end{unknown}",
    ],
)
def test_tex_that_could_do_more_than_typeset_is_shown_as_code(tex):
    page = Page(e.Text(f"$${tex}$$"))
    assert page.math == []
    assert page.text.strip() == tex


def test_unseen_characters_are_spelled_out():
    assert visible("a\u202eb\u200b\xa0\r\x1b\u3164\U000e0041") == (
        "a⟨U+202E⟩b⟨U+200B⟩⟨U+00A0⟩⟨U+000D⟩⟨U+001B⟩⟨U+3164⟩⟨U+E0041⟩"
    )
    assert visible("naïve 数据\n\tשמש") == "naïve 数据\n\tשמש"


def test_a_lone_surrogate_cannot_break_the_notebook_file():
    page = Page(e.Text("a\ud800"), *call(value="b\udc00"))
    for text in (page.data["text/html"], page.data["text/plain"], page.metadata[MIME_TYPE]["events"]):
        assert rb"a\ud800" in text.encode()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("ab1 '\"#<&\\\n\r\t\u202e\ufeff", max_size=30))
def test_highlighting_shows_every_character(code):
    assert visible(code) + "Copy" in Page(*call(code=code)).text


def test_a_growing_turn_is_saved_as_if_drawn_afresh_and_a_finished_call_is_drawn_once():
    events = [START, e.Text("First"), e.Text(" this."), e.Retracted(), e.Text("No, this.")]
    for name, data in (("a", "AAAA"), ("b", "BBBB")):
        picture = artifact("image", {"media_type": "image/png", "data": data, "alt": ""})
        events += [e.ToolPreview(name, "Plot", {}, name, {}), e.ToolStarted(name, "")]
        events += [e.ToolFinished(name, "Plot", "ok", "Drawn.", (picture,))]
    drawn, turn = {}, Transcript()
    for count, event in enumerate(events, 1):
        turn.add(event)
        assert bundle_of(turn.items, START, None, cites=False, drawn=drawn) == bundle(events[:count])
    before = [*drawn.values()]
    turn.add(e.Text("Done."))
    _, metadata = bundle_of(turn.items, START, END, cites=False, drawn=drawn)
    assert [old is new for old, new in zip(before, drawn.values(), strict=False)] == [True] * 3
    saved = json.loads(metadata[MIME_TYPE]["events"])
    assert [item["payload"]["data"] for each in saved for item in each.get("artifacts", ())] == [0, 1]
