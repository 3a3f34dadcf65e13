"""The tools as the model reaches them: through a real Agent and its permission gate."""

import os
import sys

import pytest

from codeagent_jupyter import Agent, tool
from codeagent_jupyter.core.events import Question, ToolFinished, ToolPreview
from codeagent_jupyter.core.tools import Subject
from codeagent_jupyter.tools.mcp import servers
from tests.support import mcp_server, small_mcp_server
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.tool_calls import ends


@pytest.fixture
def turn(project, server):
    agents = []

    def turn(*replies, host=None, **settings):
        server.script(*replies, says("Done."))
        agents.append(Agent(**settings))
        host = host or RecordingHost(interactive=False)
        result = agents[-1].start("Go", host).wait()
        assert result.stop_reason == "done", result.error
        agents[-1].close()
        return host.of(ToolFinished)

    return turn


def test_an_mcp_tool_runs_when_a_rule_allows_it_and_not_when_one_denies_it(turn, project, monkeypatch):
    monkeypatch.setattr(servers, "START_WAIT_SECONDS", 120)
    config = {"command": sys.executable, "args": [mcp_server.__file__]}
    added, pid, touched, unruled = turn(
        calls("mcp__sums__add", a=2, b=3),
        calls("mcp__sums__pid"),
        calls("mcp__sums__touch", path="touched"),
        calls("mcp__other__pid"),
        mcp_servers={"sums": config, "other": {**config, "args": [small_mcp_server.__file__]}},
        allow=["mcp__sums__*"],
        deny=["mcp__sums__touch"],
    )
    assert (added.status, added.value) == ("ok", "5")
    assert touched.status == unruled.status == "denied"
    assert not (project / "touched").exists()
    assert ends(int(pid.value))


def test_a_read_deny_binds_grep_and_glob(turn, project):
    (project / "secrets").mkdir()
    (project / "secrets/payroll.txt").write_text("salary 99123")
    (project / ".env").write_text("salary=99123")
    (project / "open.txt").write_text("salary bands")
    os.symlink("secrets/payroll.txt", project / "alias.txt")
    found, listed, direct = turn(
        calls("Grep", pattern="salary"),
        calls("Glob", pattern="**/*.txt"),
        calls("Grep", pattern="salary", path="alias.txt"),
        deny=["Read(secrets/**)"],
    )
    assert found.value.startswith("open.txt:1:salary bands\n[") and "99123" not in found.value
    assert listed.value == "open.txt\t12 B\n[2 left out by permission rules.]"
    assert direct.status == "denied"


def test_a_file_that_changes_during_the_approval_is_left_alone(turn, project):
    file = project / "a.py"
    file.write_text("x = 1\n")

    class EditsMeanwhile(RecordingHost):
        async def answer(self, question):
            file.write_text("x = 1\ny = 2\n")
            return await super().answer(question)

    host = EditsMeanwhile("allow")
    edit = calls("Edit", file_path="a.py", old_string="1", new_string="3")
    _, edited = turn(calls("Read", file_path="a.py"), edit, host=host)
    assert host.of(ToolPreview)[-1].view["payload"]["diff"].endswith("-x = 1\n+x = 3\n")
    assert len(host.of(Question)) == 1
    assert edited.status == "error" and file.read_text() == "x = 1\ny = 2\n"


def test_bash_does_not_get_the_provider_key(turn):
    [result] = turn(calls("Bash", command='echo "${CODEAGENT_API_KEY:-absent}"'), mode="bypass")
    assert result.value == "absent"


def test_a_rule_keeps_describe_data_from_one_variable(turn):
    hidden, shown = turn(
        calls("DescribeData", name="salaries"),
        calls("DescribeData", name="bands"),
        namespace={"salaries": [99123], "bands": [1, 2]},
        deny=["DescribeData(salaries)"],
    )
    assert (hidden.status, shown.value) == ("denied", "bands: list, 2 items\n[1, 2]")


def test_rules_and_tools_take_chinese_paths(turn, project):
    for name in ("数据/销售 表.csv", "机密/工资.csv"):
        (project / name).parent.mkdir()
        (project / name).write_text("地区\r\n华东\r\n", encoding="utf-8-sig", newline="")
    results = turn(
        calls("Read", file_path="数据/销售 表.csv"),
        calls("Edit", file_path="数据/销售 表.csv", old_string="华东\n", new_string="华南\n"),
        calls("Bash", command="tail -1 '数据/销售 表.csv'"),
        calls("Read", file_path="机密/工资.csv"),
        calls("Bash", command="tail 机密/工*"),
        calls("Write", file_path="其他/新.csv", content="华北"),
        allow=["Edit(数据/*.csv)", "Bash(tail *)"],
        deny=["Read(机密/**)"],
    )
    assert [result.status for result in results] == ["ok"] * 3 + ["denied"] * 3
    assert (results[0].value, results[2].value) == ("1\t地区\n2\t华东", "华南")
    assert (project / "数据/销售 表.csv").read_bytes() == "\ufeff地区\r\n华南\r\n".encode()


def test_a_rule_finds_chinese_in_an_argument_that_is_a_list(turn):
    @tool(capability="read", subject=Subject("text", "tables"))
    def load(tables: list[str]) -> str:
        """Load tables."""
        return "Loaded."

    replies = [calls("load", tables=["销售", "工资"]), calls("load", tables=["销售"])]
    results = turn(*replies, tools=[load], deny=["load(*工资*)"])
    assert [result.status for result in results] == ["denied", "ok"]
