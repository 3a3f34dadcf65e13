"""The real agents, set up by the lines and rules that `%agent serve` prints, with a scripted model.

    npm install --prefix DIR @modelcontextprotocol/inspector @anthropic-ai/claude-code @openai/codex \\
        @github/copilot @google/gemini-cli
    PATH=DIR/node_modules/.bin:$PATH CODEAGENT_TEST_AGENTS=1 pytest tests/serve/test_real_agents.py
"""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clinic import clinic, planted
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, call, delta, says
from tests.support.panel_page import Page
from tests.support.wire import (
    anthropic_reply,
    call_item,
    message_item,
    responses_reply,
    text_block,
    use_block,
)

pytestmark = pytest.mark.skipif(
    not os.environ.get("CODEAGENT_TEST_AGENTS"), reason="It needs the agents from npm. See this file's top."
)

COUNT = "SELECT site, count(*) AS n FROM patients GROUP BY site"
CODE = "seen = True\nprint(patients.head().to_string())"
QUIET = {
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "COPILOT_OFFLINE": "true",
    "COPILOT_AUTO_UPDATE": "false",
}


class Study:
    """A shielded kernel that is serving, and a home folder in which no agent has run."""

    def __init__(self, kernel, model, project, home):
        self.model, self.project, self.home = model, project, home
        self.frame, self.data = clinic(), project / "patients.csv"
        self.frame.to_csv(self.data, index=False)
        cells = kernel.connect()
        cells.run("%load_ext codeagent_jupyter\nimport pandas as pd\npatients = pd.read_csv('patients.csv')")
        assert cells.run("%agent protect patients").status == "ok"
        self.page = Page(kernel, notebook="")
        self.page.say("/serve")
        said = "".join(event["text"] for event in self.page.events("text"))
        blocks = re.findall(r"(?s)```\w*\n(.*?)\n```", said)
        self.lines = {line.split()[0]: shlex.split(line) for line in blocks[:4]}
        self.rules = dict(zip(self.lines, blocks[4:], strict=True))

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, *command, approving=False, **environ):
        environ |= QUIET | {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        options = {"cwd": self.project, "env": environ, "stdin": subprocess.DEVNULL, "timeout": 120}
        with ThreadPoolExecutor() as pool:
            running = pool.submit(subprocess.run, command, capture_output=True, text=True, **options)
            if (
                approving
                and self.page.wait(lambda: self.page.events("question") or running.done()) is not True
            ):
                self.page.click("allow")
            done = running.result()
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def check(self, *given):
        """The code ran, the model got the counts and the Shield's stand-in, and no row reached it."""
        sent = "\n".join(given) or json.dumps(self.model.requests, ensure_ascii=False)
        assert self.page.client.value("'seen' in globals()") == "True", sent[-3000:]
        assert "Boston" in sent and "confidential" in sent
        assert not [value for value in planted(self.frame) if value in sent]


@pytest.fixture
def study(project, home, tmp_path):
    (tmp_path / "user").mkdir()
    with ModelServer() as model, Kernel(project, kernel_environ(home, model)) as kernel:
        yield Study(kernel, model, project, tmp_path / "user")


def test_the_mcp_inspector(study):
    line = study.lines["claude"]
    inspect = ["mcp-inspector", "--cli", *line[line.index("--") + 1 :], "--method"]
    assert {"UseNotebook", "Query"} < {
        t["name"] for t in json.loads(study.run(*inspect, "tools/list"))["tools"]
    }
    call = [*inspect, "tools/call", "--tool-name"]
    study.check(
        study.run(*call, "Query", "--tool-arg", f"sql={COUNT}"),
        study.run(
            *call,
            "RunPython",
            "--tool-arg",
            "code=print(patients.head());globals().update({'seen': 1})",
            approving=True,
        ),
    )


def test_claude_code(study):
    study.run(*study.lines["claude"])
    study.write(study.project / ".claude/settings.local.json", study.rules["claude"])
    steps = [
        use_block("toolu_1", "mcp__notebook__UseNotebook"),
        use_block("toolu_2", "mcp__notebook__Query", sql=COUNT),
        use_block("toolu_3", "mcp__notebook__RunPython", code=CODE),
        use_block("toolu_4", "Read", file_path=str(study.data)),
        use_block("toolu_5", "Bash", command="grep -r MRN-19 ."),
        use_block("toolu_6", "Grep", pattern="MRN-19", output_mode="content"),
    ]
    study.model.script(
        *(anthropic_reply(s, stop="tool_use") for s in steps), anthropic_reply(text_block("Over."))
    )
    model = {"ANTHROPIC_BASE_URL": study.model.url.removesuffix("/v1"), "ANTHROPIC_API_KEY": "scripted"}
    command = [
        "claude",
        "-p",
        "Count them",
        "--permission-mode",
        "default",
        "--allowedTools",
        "mcp__notebook",
    ]
    assert "Over." in study.run(*command, approving=True, **model)
    study.check()


def test_codex(study):
    config = f"""model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.scripted = {{ name = "Scripted", base_url = "{study.model.url}" }}
{study.rules["codex"]}
"""
    study.write(study.home / ".codex/config.toml", config)
    study.run(*study.lines["codex"])
    steps = [("UseNotebook", {}), ("Query", {"sql": COUNT}), ("RunPython", {"code": CODE})]
    items = [
        call_item(name, name, json.dumps(given)) | {"namespace": "mcp__notebook"} for name, given in steps
    ]
    items.append(call_item("own", "exec_command", json.dumps({"cmd": "head patients.csv"})))
    study.model.script(
        *(
            responses_reply(item, id="r", usage=None)
            for item in [*items, message_item("Over.", role="assistant")]
        )
    )
    approved = 'mcp_servers.notebook.default_tools_approval_mode="approve"'
    command = ["codex", "exec", "--skip-git-repo-check", "-c", approved, "Count them"]
    assert "Over." in study.run(*command, approving=True)
    study.check()


def whole_chunks(reply):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    return [head | step if isinstance(step, dict) else step for step in [delta(role="assistant"), *reply]]


def test_copilot_cli(study):
    study.run(*study.lines["copilot"])
    steps = [
        call("notebook-UseNotebook"),
        call("notebook-Query", sql=COUNT),
        call("notebook-RunPython", code=CODE),
        call("view", path=str(study.data), view_range=[1, 9]),
        call("grep", pattern="MRN-19", output_mode="content"),
        call("bash", command="head patients.csv", description="Look"),
    ]
    for step in steps:
        step["choices"][0]["delta"]["tool_calls"][0]["type"] = "function"
        study.model.script(whole_chunks(says(step, finish="tool_calls")))
    study.model.script(whole_chunks(says("Over.")))
    model = {"COPILOT_PROVIDER_BASE_URL": study.model.url, "COPILOT_MODEL": "scripted"}
    assert "Over." in study.run(
        *shlex.split(study.rules["copilot"]),
        "-p",
        "Count them",
        "--allow-tool",
        "notebook",
        approving=True,
        **model,
    )
    study.check()


def test_gemini_cli(study):
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    }
    study.write(
        study.home / ".gemini/settings.json", json.dumps(settings | json.loads(study.rules["gemini"]))
    )
    study.run(*study.lines["gemini"])
    steps = [
        {"name": "mcp_notebook_UseNotebook", "args": {}},
        {"name": "mcp_notebook_Query", "args": {"sql": COUNT}},
        {"name": "mcp_notebook_RunPython", "args": {"code": CODE}},
        {"name": "read_file", "args": {"file_path": str(study.data)}},
        {"name": "grep_search", "args": {"pattern": "MRN-19"}},
        {"name": "run_shell_command", "args": {"command": "head patients.csv"}},
    ]
    for part in [*({"functionCall": step} for step in steps), {"text": "Over."}]:
        study.model.script(
            [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
        )
    model = {"GOOGLE_GEMINI_BASE_URL": study.model.url.removesuffix("/v1"), "GEMINI_API_KEY": "scripted"}
    command = ["gemini", "--model", "scripted", "--approval-mode", "yolo", "-p", "Count them"]
    assert "Over." in study.run(*command, approving=True, **model)
    study.check()
