"""The conversation follows the notebook: its cells' order, its name, and its kernel's restarts."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import Notice
from codeagent_jupyter.core.host import Origin, Outline
from codeagent_jupyter.sessions import reading
from tests.support.clinic import clinic, planted
from tests.support.hosts import RecordingHost
from tests.support.model_server import Fails, calls, says
from tests.support.turns import assert_paired, take

RELEASED = Path(__file__).parents[1] / "released/141f16a/session-plain.jsonl"
EXCLUDE = "wards.remove('Renal')"


class Notebook:
    """A page with its kernel. Cell `a` asks "Ask a", and a cell of "" is the panel."""

    def __init__(self, server, path, cells):
        self.server, self.path, self.cells, self.prompts = server, path, list(cells), None
        self.session, self.agent = os.urandom(4).hex(), None
        if not path.exists():
            self.save()
        self.restart()

    def save(self):
        cells = [{"id": cell, "source": f"%%agent\nAsk {cell}"} for cell in self.cells]
        self.path.write_text(json.dumps({"cells": cells}))

    def restart(self):
        if self.agent:
            self.agent.close()
        self.agent = Agent(namespace={"wards": ["Renal", "Cardiac"]}, mode="bypass")

    def rename(self, path):
        self.path = self.path.rename(path)

    def origin(self, cell=""):
        return Origin(str(self.path), cell, outline=Outline(tuple(self.cells), self.session, self.prompts))

    def run(self, cell, code=None, name=None):
        """The turns that the model was sent, by name."""
        name, first = name or cell, len(self.server.requests)
        self.server.script(*([calls("RunPython", code=code)] if code else []), says(f"Did {name}"))
        self.host = RecordingHost()
        assert not take(self.agent, self.host, f"Ask {name}", origin=self.origin(cell)).error
        assert_paired(request := self.server.requests[first])
        self.sent, self.told = json.dumps(request["messages"]), request["messages"][-1]["content"]
        said = [str(each["content"]) for each in request["messages"] if each["role"] == "assistant"]
        return "".join(text.removeprefix("Did ") for text in said if text.startswith("Did "))

    def run_all(self):
        return [self.run(cell) for cell in self.cells]

    def ask(self, name="?"):
        return self.run("", name=name)

    def command(self, line):
        result = self.agent.start_command(line, RecordingHost(), self.origin()).wait()
        assert not result.error
        return result.text

    @property
    def notices(self):
        return " ".join(each.text for each in self.host.of(Notice))


@pytest.fixture
def opened(server, project):
    return lambda cells, name="Untitled.ipynb": Notebook(server, project / name, cells)


def test_a_deleted_cell_leaves_and_what_it_changed_is_still_told(opened):
    notebook = opened("abc")
    notebook.run("a"), notebook.run("b", EXCLUDE), notebook.run("c", "n = len(wards)")
    notebook.cells.remove("b")
    assert notebook.ask() == "ac"
    assert "Ask b" not in notebook.sent
    assert f"`wards`, by `{EXCLUDE}`. Still in effect" in notebook.told
    assert notebook.ask("!") == "ac?"
    assert "wards.remove" not in notebook.told, "once is enough"

    notebook.restart()
    notebook.command("resume")
    assert notebook.run_all() == ["", "a?!"]
    assert "Ask b" not in notebook.sent
    assert "kernel has restarted" in notebook.told


def test_what_a_deleted_turn_was_told_is_told_again(opened):
    notebook = opened("abc")
    notebook.run("a"), notebook.run("b", EXCLUDE), notebook.run("b"), notebook.run("c")
    notebook.cells.remove("b")
    notebook.ask()
    assert "Still in effect" in notebook.told

    notebook.restart()
    notebook.command("resume")
    notebook.cells += "de"
    notebook.run("d")
    notebook.cells.remove("d")
    notebook.run("e")
    assert "kernel has restarted" in notebook.told
    assert "wards: " in notebook.told


def test_the_order_is_the_pages(opened):
    notebook = opened("acd")
    assert [notebook.run(cell) for cell in "adcd"] == ["", "a", "a", "ac"]
    notebook.cells = list("abcd")
    assert notebook.run("b") == "a"
    assert notebook.ask("p") == "abcd", "a new cell sets nothing aside"
    notebook.cells = list("dabc")
    assert notebook.ask() == "dpabc", "a message from the panel stays under the cell that it followed"
    assert notebook.run("a") == "dp"
    assert "2 later turns were set aside" in notebook.notices
    assert notebook.ask("!") == "dpa?"


def test_a_cell_that_is_put_back_is_known_until_a_turn_has_gone_without_it(opened):
    notebook = opened("ab")
    notebook.run_all()
    notebook.cells = ["a"]
    notebook.command("status")
    notebook.cells = ["a", "b"]
    assert notebook.ask() == "ab"
    notebook.cells = ["a"]
    notebook.ask("!")
    notebook.cells = ["a", "b"]
    assert notebook.ask() == "a?!"


def test_undo_and_a_failure_bring_back_the_order_from_before(opened):
    notebook = opened("abc")
    notebook.run("a"), notebook.run("c"), notebook.run("b", EXCLUDE)
    assert "`wards`" in notebook.command("undo")
    notebook.server.script(Fails(400, "No."))
    assert take(notebook.agent, RecordingHost(), "Again", origin=notebook.origin("a")).error
    assert notebook.ask() == "ac"

    notebook.run("b")
    notebook.restart()
    notebook.command("resume")
    assert "Ask b" in notebook.command("undo")
    assert notebook.ask("!") == "ac?"


@pytest.mark.parametrize("restart", [False, True])
def test_a_summary_goes_with_a_turn_that_it_covers(opened, restart):
    notebook = opened("abcd")
    notebook.run("a"), notebook.run("b"), notebook.run("c")
    notebook.server.script(says("Leave out the Renal ward."))
    notebook.command("compact")
    notebook.run("d")
    notebook.cells.remove("d")
    assert notebook.ask("p") == ""
    assert "Leave out" in notebook.sent, "it does not cover that one"

    notebook.cells.remove("b")
    if restart:
        notebook.restart()
        notebook.command("resume")
    assert notebook.ask("q") == "acp"
    assert "Leave out" not in notebook.sent

    notebook.cells.remove("a")
    notebook.server.script(says("Only c."))
    notebook.command("compact")
    assert "Ask a" not in json.dumps(notebook.server.requests[-1])
    if restart:
        notebook.restart()
        notebook.command("resume")
    assert notebook.ask() == ""
    assert "Only c." in notebook.sent


def test_the_turn_of_a_deleted_cell_can_be_undone_also_after_compacting(opened):
    notebook = opened("ab")
    notebook.run("a"), notebook.run("b", EXCLUDE)
    notebook.cells.remove("b")
    notebook.server.script(says("Notes."))
    notebook.command("compact")
    assert "Ask b" in notebook.command("undo")
    assert notebook.agent.workspace.namespace["wards"] == ["Renal", "Cardiac"]


def test_a_redone_cell_is_not_told_to_ignore_any_prompt(opened):
    notebook = opened("ab")
    notebook.run("a", EXCLUDE), notebook.run("b")
    notebook.run_all()
    assert (notebook.sent.count("Ask a"), notebook.sent.count("Ask b")) == (1, 1)
    assert "do not act" not in notebook.sent


def test_any_edits_leave_the_cells_above_and_a_file_that_reads_back_the_same(opened):
    chance, names, known = random.Random(16), iter("efghijklmnopqrstuvwxyz"), set()
    notebook = opened("abcd")
    for _ in range(25):
        cells, cell = notebook.cells, chance.choice(notebook.cells)
        match chance.choice(["insert", "delete", "move", "run", "run"]):
            case "insert":
                cells.insert(chance.randrange(len(cells)), cell := next(names))
            case "delete" if len(cells) > 2:
                cells.remove(cell)
                cell = chance.choice(cells)
            case "move":
                chance.shuffle(cells)
        above = cells[: cells.index(cell)]
        assert notebook.run(cell, chance.choice([None, "x = 1"])) == "".join(c for c in above if c in known)
        known = (known & set(above) if cell in known else known) | {cell}
        session = notebook.agent.conversation.session
        stored = reading.read(session.path).tree
        assert [n.id for n in stored.order.turns] == [n.id for n in session.tree.order.turns]
        assert stored.messages == session.tree.messages


def test_two_notebooks_on_one_kernel_do_not_delete_each_others_turns(opened):
    first, second = opened("ab", "first.ipynb"), opened("xy", "second.ipynb")
    second.agent = first.agent
    assert [first.run("a"), second.run("x"), first.run("b"), second.run("y")] == ["", "a", "ax", "axb"]


def test_cells_are_known_by_their_prompts_where_the_file_stores_no_ids(opened):
    notebook = opened("abc")
    notebook.run_all()
    notebook.agent.close()
    again = opened("xz")
    again.prompts = {"x": "Ask a\n", "z": "Ask c"}
    again.command("resume")
    assert again.ask() == "ac"
    assert again.run("z", name="c") == "a"


def test_a_rename_keeps_the_conversation_and_the_next_untitled_gets_none(opened, project):
    notebook = opened("ab")
    notebook.run_all()
    notebook.agent.close()
    notebook.rename(project / "wards.ipynb")

    untitled = opened("x")
    assert "wards.ipynb" in untitled.command("sessions")
    assert "no earlier session" in untitled.command("resume")
    assert (untitled.run("x"), untitled.notices) == ("", "")

    renamed = opened("a", "wards.ipynb")
    assert "Resumed" in renamed.command("resume")
    assert renamed.ask() == "a", "a cell from under its old name can be deleted too"


@pytest.mark.parametrize("move", [os.rename, lambda old, new: (shutil.copy(old, new), old.unlink())])
def test_a_move_to_another_project_keeps_it(opened, project, tmp_path_factory, monkeypatch, move):
    notebook = opened("a")
    notebook.ask("p")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / ".codeagent").mkdir()
    move(notebook.path, elsewhere / "moved.ipynb")
    monkeypatch.chdir(elsewhere)
    notebook.path, folder = elsewhere / "moved.ipynb", notebook.agent.sessions_folder
    notebook.restart()
    assert notebook.agent.sessions_folder != folder
    notebook.command("resume")
    assert notebook.ask() == "p"


@pytest.mark.parametrize("original_is_renamed", [False, True])
def test_a_copy_goes_its_own_way(opened, project, original_is_renamed):
    original = opened("ab")
    original.run("a")
    session = original.agent.conversation.id
    original.restart()
    shutil.copy(original.path, project / "copy.ipynb")
    if original_is_renamed:
        original.rename(project / "wards.ipynb")

    copy = opened("ab", "copy.ipynb")
    assert "no earlier session" in copy.command("resume")
    assert "goes on in a copy" in copy.command(f"resume {session}")
    assert copy.ask("p") == "a"
    copy.restart()
    original.command("resume"), copy.command("resume")
    assert (original.ask(), copy.ask()) == ("a", "ap")


def test_with_no_page_yet_the_saved_file_tells_whose_it_is(opened, project):
    """As for `%load_ext` and `%agent resume` in one cell."""
    notebook = opened("ab")
    notebook.run("a")
    notebook.restart()
    notebook.rename(project / "wards.ipynb")
    untitled = opened("x")
    for each, said in [(untitled, "no earlier session"), (notebook, "Resumed")]:
        assert said in each.agent.start_command("resume", RecordingHost(), Origin(str(each.path))).wait().text


def test_a_turn_after_a_restart_says_what_it_lacks_and_resume_joins_the_two(opened):
    notebook = opened("abcd")
    notebook.run("a"), notebook.run("b")
    notebook.restart()
    assert notebook.run("c", "print('long ' * 20_000)") == ""
    assert "2 earlier turns" in notebook.notices
    assert "`%agent resume`" in notebook.notices
    notebook.restart()
    notebook.ask("p")
    assert "3 earlier turns" in notebook.notices
    assert notebook.ask("q") == "p"
    assert notebook.notices == ""

    assert "5 turns" in notebook.command("resume")
    assert notebook.run("d") == "abcpq"
    assert "kernel has restarted" in notebook.told
    notebook.restart()
    notebook.command("resume")
    notebook.server.script(calls("ReadResult", id="r1"), says("Read."))
    notebook.agent.run("Read on")
    assert "long long" in notebook.server.tool_results()[-1]
    assert notebook.ask() == "abcpqd"


def test_the_short_conversation_does_not_take_the_place_of_the_long_one(opened):
    notebook = opened("abc")
    notebook.run_all()
    notebook.restart()
    notebook.run("c", name="C")
    notebook.restart()
    notebook.command("resume")
    assert notebook.ask() == "abC"


def test_run_all_after_a_restart_misses_only_what_the_panel_was_asked(opened):
    notebook = opened("ab")
    notebook.run_all()
    notebook.restart()
    assert (notebook.run("a", name="A"), notebook.notices) == ("", "")
    notebook.run("b", name="B")
    notebook.restart()
    notebook.command("resume")
    assert notebook.ask("p") == "AB"

    notebook.restart()
    notebook.run("a")
    assert "1 earlier turn." in notebook.notices
    notebook.run("b")
    notebook.restart()
    notebook.command("resume")
    assert sorted(notebook.ask()) == list("abp")


def test_new_is_a_choice_so_nothing_is_offered_or_joined(opened):
    notebook = opened("a")
    notebook.ask("p")
    notebook.restart()
    notebook.command("new")
    assert (notebook.ask("q"), notebook.notices) == ("", "")
    notebook.restart()
    notebook.command("resume")
    assert notebook.ask() == "q"


def test_joining_stores_no_more_than_was_allowed(opened, home):
    notebook = opened("a")
    notebook.ask("p")
    notebook.restart()
    (home / "settings.json").write_text('{"sessionStorage": "none"}')
    notebook.ask("unstored")
    (home / "settings.json").unlink()
    notebook.command("resume")
    assert notebook.ask() == "punstored"
    assert not any(b"unstored" in path.read_bytes() for path in home.glob("sessions/*/*.jsonl"))


def test_joining_a_shielded_conversation_turns_the_shield_on_for_both(opened):
    notebook, frame = opened("a"), clinic()
    notebook.agent.workspace.namespace["patients"] = frame
    notebook.run("", "print(patients.head(3).to_csv())", name="p")
    notebook.restart()
    notebook.agent.workspace.namespace["patients"] = frame
    notebook.command("protect patients")
    notebook.ask("q")
    notebook.restart()
    notebook.agent.workspace.namespace["patients"] = frame
    assert "the Shield is on" in notebook.command("resume")
    assert notebook.ask() == "pq"
    assert [value for value in planted(frame) if value in notebook.sent] == []


def released(notebook, cells):
    """The session of 141f16a, as it would be had its turns run in these cells."""
    records, cells = [json.loads(line) for line in RELEASED.read_bytes().splitlines()], iter(cells)
    for record in records:
        if record.get("type") == "turn":
            record |= {"cell": next(cells, ""), "notebook": str(notebook.path)}
    path = notebook.agent.sessions_folder / f"{records[0]['id']}.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return path, [record["prompt"] for record in records if record.get("type") == "turn"]


@pytest.mark.parametrize(("cells", "name"), [("", "Untitled"), ("ab", "Untitled"), ("ab", "renamed")])
def test_a_released_session_is_found_for_its_notebook(opened, project, cells, name):
    notebook = opened("ab")
    _, prompts = released(notebook, cells)
    notebook.rename(project / f"{name}.ipynb")
    notebook.command("resume")
    notebook.ask()
    assert all(json.dumps(prompt)[1:-1] in notebook.sent for prompt in prompts)


@pytest.mark.parametrize("cells", ["", "ab"])
def test_a_new_notebook_does_not_get_a_released_session(opened, cells):
    notebook = opened("")
    released(notebook, cells)
    notebook.cells = ["x"]
    assert "no earlier session" in notebook.command("resume")


def test_a_released_session_becomes_version_2_only_once_it_has_to(opened):
    notebook = opened("ab")
    path, prompts = released(notebook, "ab")
    before = reading.read(path)
    notebook.command("resume")
    notebook.ask("p")
    assert reading.read(path).header["version"] == 1
    notebook.cells.remove("a")
    notebook.ask("q")
    after = reading.read(path)
    assert after.header == before.header | {"version": 2}
    assert all(after.tree.nodes[n].messages == node.messages for n, node in before.tree.nodes.items())
    assert [node.prompt for node in after.tree.branch] == [*prompts[1:], "Ask p", "Ask q"]


def exported(notebook):
    """The Markdown of an export, and what its code leaves in `seen` when it runs."""
    notebook.command("export out.ipynb --no-run --replace")
    cells, names = json.loads(Path("out.ipynb").read_text())["cells"], {"wards": ["Renal", "Cardiac"]}
    exec("\n".join(cell["source"] for cell in cells if cell["cell_type"] == "code"), names)
    return " ".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown"), names["seen"]


def test_an_export_gives_the_same_results_after_cells_were_deleted_and_moved(opened):
    notebook = opened("abc")
    notebook.run("a", "seen = [len(wards)]"), notebook.run("b", EXCLUDE)
    notebook.run("c", "seen.append(len(wards))")
    notebook.cells = list("ca")
    text, seen = exported(notebook)
    assert seen == [2, 1]
    assert "Ask a" in text and "Ask c" in text and "Ask b" not in text and "Did b" not in text


def test_an_export_gives_the_same_results_after_a_rerun_and_after_undoing_it(opened):
    notebook = opened("a")
    notebook.run("a", "seen = [len(wards)]"), notebook.run("", "seen.append(7)\nprint(seen)", name="p")
    notebook.run("a", "seen = [len(wards)]")
    assert exported(notebook)[1] == [2]
    notebook.command("undo")
    assert exported(notebook) == ("> Ask a Did a > Ask p Did p", [2, 7])
