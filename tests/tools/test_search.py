import json
import os
from pathlib import Path

import pytest

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.tools.files import disk, search
from tests.support.tool_calls import Calls


@pytest.fixture
def call(project):
    return Calls()


def create(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*", ".codeagent/ a.py b.csv src/"),
        ("*.py", "a.py"),
        ("**/*.py", "a.py src/c.py src/deep/d.py"),
        ("**/**/?.{csv,md}", "b.csv"),
        ("./src/*/[a-d].py", "src/deep/d.py"),
        ("src/**", "src/c.py src/deep/ src/deep/d.py"),
    ],
)
def test_glob_patterns(call, project, pattern, found):
    create(dict.fromkeys(["a.py", "b.csv", "src/c.py", "src/deep/d.py", ".git/e.py"], ""))
    assert call("Glob", pattern=pattern).replace("\t0 B", "").split() == found.split()
    assert call("Glob", pattern=f"{project}/{pattern}").replace("\t0 B", "").split() == found.split()


@pytest.mark.parametrize(
    "pattern", ["^b", "b$", r"\Ab", r"b\Z", r"b(?!\s)", r"(?<!\s)b", r"b\s*+$", "(?i)^B$", "^a", "^c$"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_pattern_sees_each_line_by_itself(call, pattern, end):
    create({"a.py": end.join(["\ufeffa", "b", "c", "d"])})
    number, line = {"^a": (1, "a"), "^c$": (3, "c")}.get(pattern, (2, "b"))
    assert call("Grep", pattern=pattern) == f"a.py:{number}:{line}"
    assert call("Grep", pattern=r"a\s+b") == "No matches."


def test_gitignore_is_honoured_at_every_level(call):
    create({".gitignore": "\ufeff*.log\r\n!\r\ndata/\r\n", "src/.gitignore": "!keep.log\n/local.py\n"})
    create({".git/info/exclude": "mine.py"})
    names = ["a.log", "data/a.csv", "mine.py", "src/b.log", "src/keep.log", "src/local.py", "src/x/local.py"]
    create(dict.fromkeys(names, "hit"))

    def hits(**arguments):
        return call("Grep", pattern="hit", files_only=True, **arguments).splitlines()

    *found, note = hits()
    assert found == hits(path="src")[:-1] == ["src/keep.log", "src/x/local.py"]
    assert note.startswith("[5 left out by .gitignore")
    assert hits(path="data") == ["data/a.csv"]
    assert hits(include_ignored=True) == names


def test_links_do_not_lead_out(call, project):
    create({"../outside/a.txt": "hit outside", "b.txt": "hit inside"})
    os.symlink("../outside", "folder")
    os.symlink("../outside/a.txt", "file.txt")
    os.symlink(".", "loop")
    for result in (call("Grep", pattern="hit", glob="*.txt"), call("Glob", pattern="**/*.txt")):
        assert result.startswith("b.txt") and "a.txt" not in result and "file.txt" not in result
        assert "1 left out by permission rules" in result and "2 left out as links" in result


@pytest.mark.parametrize("pattern", ["../*", "**/../../*", "{a,..}/*", "{root}/../*", "{root}-other/*"])
def test_patterns_do_not_lead_out(call, project, pattern):
    pattern = pattern.replace("{root}", str(project))
    with pytest.raises(ToolError, match="as `path`"):
        call("Glob", pattern=pattern)
    with pytest.raises(ToolError, match="as `path`"):
        call("Grep", pattern="a", glob=pattern)


def test_grep_gives_the_line_numbers_of_read(call):
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": "x\nTotal"}]})
    create({"a.txt": "\ufeffTotal\r\nno\r\ntotal\r\n", "b.ipynb": notebook})
    assert call("Grep", pattern="^Total$") == "a.txt:1:Total\nb.ipynb:3:Total"
    assert call("Grep", pattern="^total$", path="a.txt", ignore_case=True) == "a.txt:1:Total\na.txt:3:total"
    assert call("Grep", pattern="absent") == "No matches."


def test_grep_says_what_it_could_not_search(call):
    create({"binary": "hit\0", "long": "x" * 5000 + "hit" + "x" * 2_000_000})
    os.mkfifo("pipe")
    hit, *notes = call("Grep", pattern="hit").splitlines()
    assert hit.startswith("long:1:…x") and "hit" in hit and len(hit) < 400
    for reason, note in zip(["binary", "in part", "unreadable"], notes, strict=True):
        assert reason in note


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "not a valid regex"), (r"(a|aa)+\1$", "too slow"), ("((a{999}){999}){999}", "too large")],
)
def test_a_pattern_cannot_hang_the_kernel(call, monkeypatch, pattern, message):
    monkeypatch.setattr(search, "SECONDS_PER_LINE", 0.05)
    create({"a": "a" * 200 + "!"})
    with pytest.raises(ToolError, match=message):
        call("Grep", pattern=pattern)


def test_a_gitignore_cannot_hang_the_kernel(call):
    create({".gitignore": "*a" * 12 + "*b", "a" * 200: ""})
    assert call("Glob", pattern="a*") == "a" * 200 + "\t0 B"


def test_a_partial_result_says_so(call, monkeypatch):
    create({"a": "hit\n" * 1000})
    assert call("Grep", pattern="hit").splitlines()[200].startswith("[There are more")
    monkeypatch.setattr(disk, "SECONDS", 0)
    assert call("Glob", pattern="*").startswith("[The search ran out of time")


def test_chinese_names_and_text_are_found_and_another_encoding_is_named(call):
    create({"数据/销售.csv": "地区\n华东\n", "数据/临时.csv": "华东", ".gitignore": "临时*"})
    Path("数据/旧表.csv").write_bytes("地区\n华东\n".encode("gbk"))
    assert call("Glob", pattern="数据/销?.csv") == "数据/销售.csv\t14 B"
    hit, *notes = call("Grep", pattern="华东", path="数据").splitlines()
    assert hit == "数据/销售.csv:2:华东"
    assert [note.split(" (")[0] for note in notes] == [
        "[1 left out by .gitignore",
        "[1 left out in part, as files that are not UTF-8",
    ]
    assert call("Grep", pattern="x", path="数据/旧表.csv") == "No matches."
