"""Turns, and the items that each folds to. Both `Transcript` and the browser's `Turn` are held to them.

An item is ["text" | "reasoning", words, numbers of its notes], ["notice", text], ["question", text, chosen]
or ["call", title, ending, whether its result was withheld, the calls of its subagent].
"""

from codeagent_jupyter.core import events as e
from codeagent_jupyter.core.artifacts import artifact
from codeagent_jupyter.core.notes import Note

REPLIED = e.UsageUpdate(e.Usage(1, 1))
OPTIONS = (e.Option("allow", "Allow"), e.Option("other", "Other", input="line"))
NOTE = Note(1, "a", "RunPython", "len(df)")


def propose(call_id, name="RunPython", parent=""):
    return e.ToolPreview(call_id, name, {}, "", artifact("text", {"text": "x"}), parent)


def finish(call_id, status="ok", name="RunPython", **fields):
    return e.ToolFinished(call_id, name, status, "value", **fields)


def text(words, notes=()):
    return ["text", words, list(notes)]


def call(title="RunPython", ending="Done", withheld=False, children=()):
    return ["call", title, ending, withheld, list(children)]


FOLDS = {
    "pieces join until the kind changes": (
        [
            e.Reasoning("Le"),
            e.Reasoning("t me"),
            e.Text("One"),
            e.Text(" "),
            e.Text("two"),
            e.Reasoning("More"),
        ],
        [["reasoning", "Let me", []], text("One two"), ["reasoning", "More", []]],
    ),
    "white space starts nothing": (
        [e.Text("\n"), e.Reasoning("Thin"), e.Text(" "), e.Reasoning("king"), REPLIED, e.Text(" ")],
        [["reasoning", "Thinking", []]],
    ),
    "a status does not part text, and a notice or a reply's end does": (
        [e.Text("a"), e.Status("Busy"), e.Text("b"), e.Notice("Note"), e.Text("c"), REPLIED, e.Text("d")],
        [text("ab"), ["notice", "Note"], text("c"), text("d")],
    ),
    "a retraction drops only the reply in progress": (
        [
            *(e.Text("Kept"), REPLIED, e.Reasoning("Lost"), e.Text("Lost"), e.Notice("Retrying")),
            *(e.Text("Lost"), e.Retracted(), e.Text("Lost again"), e.Retracted(), e.Text("New")),
        ],
        [text("Kept"), ["notice", "Retrying"], text("New")],
    ),
    "notes go with the reply before them": (
        [e.Text("First"), REPLIED, propose("a"), finish("a"), e.Text("Rows ⟦1⟧"), e.Cited((NOTE,)), REPLIED],
        [text("First"), call(), text("Rows 1", [1])],
    ),
    "notes with no reply are dropped": (
        [e.Text("First"), REPLIED, e.Text(" "), e.Cited((NOTE,))],
        [text("First")],
    ),
    "a checked reply can be retracted": (
        [e.Text("Rows ⟦1⟧"), e.Cited((NOTE,)), e.Retracted(), e.Text("New")],
        [text("New")],
    ),
    "calls keep their places, however they end": (
        [
            *(propose("a"), propose("b", "Read"), propose("a"), e.ToolStarted("b", "A rule allows it")),
            *(e.ToolOutput("b", "live"), finish("b", "error", "Read"), finish("a", "denied")),
            finish("c", "error", "NoSuchTool"),
        ],
        [call(ending="Denied"), call("Read", "Failed"), call("NoSuchTool", "Failed")],
    ),
    "news of an unknown call or question is dropped": (
        [
            e.ToolStarted("x", ""),
            e.Delegated("x", "Agent 1"),
            e.ToolOutput("x", "y"),
            e.Answered("x", "allow"),
        ],
        [],
    ),
    "a subagent's calls nest in its own": (
        [
            *(propose("a", "Agent"), e.Delegated("a", "Agent 1"), propose("b", "Skill")),
            *(e.Delegated("b", "Agent 2"), propose("b1", "Grep", "b"), propose("a1", "Read", "a")),
            *(
                finish("a1", name="Read"),
                finish("a", name="Agent"),
                propose("c", parent="unknown"),
                finish("c"),
            ),
        ],
        [
            call("Agent 1", children=[call("Read")]),
            call("Skill", "Not finished", children=[call("Grep", "Not finished")]),
            call(),
        ],
    ),
    "a question stays with its answer, and an approval does not": (
        [
            *(propose("a"), e.Question("Allow?", OPTIONS, approval=True, id="a"), e.Answered("a", "allow")),
            *(finish("a"), e.Question("Which?", OPTIONS, "Pick one", id="q"), e.Answered("q", "other")),
            *(e.Question("Again?", OPTIONS, id="r"), e.Answered("r", None)),
        ],
        [call(), ["question", "Which? Pick one", "You typed an answer"], ["question", "Again?", "No answer"]],
    ),
    "stop leaves text, and closes what was open": (
        [
            *(e.Text("Half"), propose("a"), propose("b"), e.Question("Which?", OPTIONS, id="q")),
            *(e.Question("Allow?", OPTIONS, approval=True, id="b"), e.Stopping(), finish("a", "interrupted")),
        ],
        [
            text("Half"),
            call(ending="Stopped"),
            call(ending="Not finished"),
            ["question", "Which?", "No answer"],
        ],
    ),
    "a withheld result is marked, in a subagent too": (
        [
            *(propose("a", "Agent"), propose("b", parent="a"), e.ToolOutput("b", "private")),
            finish("b", withheld="Rows.", unsent=(artifact("text", {"text": "private"}),), held="key"),
            finish("a", name="Agent"),
        ],
        [call("Agent", children=[call(withheld=True)])],
    ),
}


def whole_turn(events):
    return [e.Started("model", "default", "on"), *events, e.End("done", e.Usage(), 0.0)]
