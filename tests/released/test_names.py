"""Every name in the manual of release 141f16a still works. One goes only with a note in the changelog."""

import dataclasses
import inspect
import re
import subprocess
import sys
import typing
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest

import codeagent_jupyter
from codeagent_jupyter import Agent, AgentError, Subject, Task, Team, ToolContext, tool
from codeagent_jupyter.core import events
from codeagent_jupyter.providers import table as providers
from tests.support.hosts import RecordingHost
from tests.support.model_server import says
from tests.support.teams import Desk
from tests.support.terminal import COMMAND

IMPORTS = {
    "codeagent_jupyter": "Agent AgentError Answer Block Context Rewrite Subject Task Team ToolContext "
    "ToolError TurnResult current_agent load_ipython_extension tool tool_result",
    "codeagent_jupyter.core.events": "Question ToolPreview to_json",
    "codeagent_jupyter.tools.results": "ArtifactError artifact_schema code_of diff_of error_of image_of "
    "is_artifact normalize table_of text_of",
}
# Those before a `*` may be given by position.
PARAMETERS = {
    "Agent": "model * tools builtin_tools namespace instructions on_question",
    "Agent.run": "self prompt * mode model",
    "Agent.stream": "self prompt * mode model",
    "Agent.start": "self prompt host *",
    "Agent.start_command": "self line host *",
    "Agent.command": "self line *",
    "Agent.add_tool": "self tool *",
    "Agent.attach": "self name text *",
    "Agent.stop": "self *",
    "Agent.close": "self *",
    "Answer": "choice text *",
    "Block": "reason *",
    "Rewrite": "arguments *",
    "Context": "text *",
    "Subject": "kind argument *",
    "Task": "name prompt after variables *",
    "Team": "variables * workers executor max_cost worktrees agent",
    "Team.run": "self tasks * background",
    "Team.lead": "self goal * rounds background",
    "Team.resume": "self run_id * background",
    "tool_result": "value * show title artifact display is_error",
}
EVENTS = (
    "started text reasoning cited retracted status notice tool_preview question answered tool_started "
    "tool_output tool_result delegated usage stopping end"
)
COMMANDS = (
    "help status model mode allow ask deny trust protect audit show skills mcp compact undo keep record "
    "replay new sessions resume"
)
PROTECT = "--identifier a --quasi-identifier b --measure c --open d --raw e --reason public --k 10 --images"
OPTIONS = "-p --json --stdin --mode --model --allow --resume demo"
SETTINGS = (
    "model fast_model base_url api_key azure_token_provider allowed_endpoints reasoning_effort "
    "max_context_tokens max_output_tokens full_summary session_storage stall_seconds max_rounds max_cost "
    "mode allow ask deny citations tool_sets capability_policy tool_policy expected_tools lean hooks "
    "mcp_servers shield"
)
MODES = "default accept_edits plan bypass auto dont_ask bubble"
TOOL_SETS = "python files notebook shell web ask skills agents custom mcp"
SHIELD = {
    "protect": ["*"],
    "strict": False,
    "k": 10,
    "images": False,
    "columns": {"patients": {"ward": "identifier"}},
    "raw": {"patients": {"icd10": "a public code list"}},
    **dict.fromkeys(["input", "ingress", "egress", "output"], "block"),
    "tools": {"Bash": "deny", "one": "exempt", "other": "scan"},
    "patterns": {"case number": r"C-\d{6}"},
    "scanners": [lambda text: []],
    "reviewer": "scripted",
}
HOOKS = (
    "SessionStart UserPromptSubmit PreToolUse PermissionRequest PermissionDenied PostToolUse "
    "PostToolUseFailure PreCompact PostCompact SubagentStart SubagentStop Usage Stop SessionEnd"
)
TOOLS = {
    "RunPython": "code",
    "DescribeData": "name",
    "Read": "file_path offset limit",
    "Write": "file_path content",
    "Edit": "file_path old_string new_string replace_all",
    "Glob": "pattern path include_ignored",
    "Grep": "pattern path glob ignore_case files_only include_ignored",
    "Bash": "command timeout",
    "WebFetch": "url offset",
    "AskUser": "question options",
    "ReadResult": "id offset",
    "Skill": "name",
    "Agent": "prompt tools",
}
PROVIDERS = "local openai azure anthropic openrouter groq mistral deepseek vllm gemini ollama lmstudio"
SETTING_VARIABLES = {
    "CODEAGENT_MODEL": "the-model",
    "CODEAGENT_FAST_MODEL": "the-fast-model",
    "CODEAGENT_MAX_CONTEXT_TOKENS": "16000",
}
# Each takes a browser, a worker, a provider or a package to see at work, which their own tests have.
IN_THE_SOURCE = (
    "ReadNotebook EditNotebook RunCell SendMessage RunTasks codeagent_jupyter.tools CODEAGENT_HOME "
    "CODEAGENT_REPLAY CODEAGENT_PROJECT_DIR CLAUDE_PROJECT_DIR OPENAI_API_KEY OPENAI_BASE_URL "
    "AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN AZURE_OPENAI_ENDPOINT ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN "
    "ANTHROPIC_BASE_URL OPENROUTER_API_KEY OPENROUTER_BASE_URL GROQ_API_KEY GROQ_BASE_URL MISTRAL_API_KEY "
    "MISTRAL_BASE_URL DEEPSEEK_API_KEY DEEPSEEK_BASE_URL VLLM_API_KEY VLLM_BASE_URL GEMINI_API_KEY "
    "GOOGLE_API_KEY GEMINI_BASE_URL OLLAMA_HOST LMSTUDIO_API_KEY LM_API_TOKEN LMSTUDIO_BASE_URL "
    "REQUESTS_CA_BUNDLE CURL_CA_BUNDLE"
)


def lacking(holder, names):
    return [name for name in names.split() if not hasattr(holder, name)]


def offered(request):
    functions = (each["function"] for each in request["tools"])
    return {each["name"]: set(each["parameters"]["properties"]) for each in functions}


@pytest.mark.parametrize("module", IMPORTS)
def test_imports(module):
    assert lacking(import_module(module), IMPORTS[module]) == []


@pytest.mark.parametrize("path", PARAMETERS)
def test_parameters(path):
    found = inspect.signature(attrgetter(path)(codeagent_jupyter)).parameters
    positional, keywords = (part.split() for part in PARAMETERS[path].split("*"))
    assert list(found)[: len(positional)] == positional
    assert set(keywords) <= found.keys()


def test_the_options_of_a_tool():
    options = {"name": "churn", "description": "Who left.", "editable": "region", "group": "custom"}
    options |= {"capability": "read", "subject": Subject("text", "region")}

    @tool(view=lambda arguments, context: None, **options)
    def function(region: str, context: ToolContext):
        context.output(region)

    assert {name: getattr(function, name) for name in options} == options


def test_events():
    assert set(EVENTS.split()) <= {each.type for each in typing.get_args(events.Event)}
    assert {"name", "arguments", "parent"} <= {each.name for each in dataclasses.fields(events.ToolPreview)}
    assert "approval" in {each.name for each in dataclasses.fields(events.Question)}


def test_a_turn_with_every_setting_hook_and_tool(project, server):
    agent = Agent(namespace={}, tool_sets=TOOL_SETS.split())
    for event in HOOKS.split():
        agent.hooks.add(event, lambda payload: None)
    server.script(says("Hello."))
    running = agent.start("Hello", RecordingHost())
    result = running.wait()
    assert lacking(running, "stop") + lacking(agent, "messages") == []
    assert lacking(result, "text artifacts usage notes stop_reason error") == []
    assert lacking(result.usage, "input_tokens output_tokens cached_tokens cost") == []
    tools = offered(server.requests[0])
    assert [name for name in TOOLS if not set(TOOLS[name].split()) <= tools.get(name, set())] == []
    for mode in MODES.split():
        Agent(mode=mode, shield=SHIELD)
    with pytest.raises(AgentError) as unknown:
        Agent(no_such_setting=1)
    assert set(SETTINGS.split()) <= set(re.findall(r"\w+", str(unknown.value)))


def test_commands_and_providers(project, server):
    frame = pd.DataFrame({name: range(30) for name in "abcde"})
    agent = Agent(namespace={"frame": frame}, on_question=lambda question, _: question.options[0].id)
    assert set(COMMANDS.split()) <= set(re.findall(r"%agent (\w+)", agent.command("help")))
    for line in [f"protect frame {PROTECT}", "protect --strict", "audit all", "trust revoke"]:
        agent.command(line)
    server.script(says("Hello."))
    agent.run("Hello")
    assert {"name", "column", "by"} <= offered(server.requests[0])["Aggregate"]
    agent.command("protect --off")
    assert set(PROVIDERS.split()) <= providers.PROVIDERS.keys()


def test_variables_that_are_settings(project, server, monkeypatch):
    for name, value in SETTING_VARIABLES.items():
        monkeypatch.setenv(name, value)
    server.script(says("Hello."), says("A summary."))
    agent = Agent(namespace={})
    agent.run("Hello")
    assert "Bash" not in offered(server.requests[0])  # Such a window gets the lean set.
    agent.command("compact")
    assert [request["model"] for request in server.requests] == ["the-model", "the-fast-model"]
    assert server.environ["CODEAGENT_API_KEY"] in server.headers[0]["Authorization"]


def test_magics(project, server):
    cell = "--mode plan --model other --out result\\nHello"
    code = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "lines = ['%load_ext codeagent_jupyter', '%config AgentSettings.max_rounds = 30', '%agent status', "
        f"'%%agent {cell}', 'assert result.text == \"Hello.\"']\n"
        "assert all(InteractiveShell.instance().run_cell(line).success for line in lines)"
    )
    server.script(says("Hello."))
    subprocess.run([sys.executable, "-c", code], check=True)
    assert server.requests[0]["model"] == "other"


def test_the_command_line():
    usage = subprocess.check_output([*COMMAND, "--help"], text=True)
    assert set(OPTIONS.split()) <= set(re.findall(r"[\w-]+", usage))


def test_a_team(project, server):
    run = Team(agent=Agent(namespace={}), executor=Desk()).run([Task("one", "Go")])
    assert lacking(run, "id results messages usage to_frame answer finished stop wait") == []
    assert lacking(run["one"], "status text error denied usage seconds worktree warnings") == []


def test_the_rest_is_in_the_source():
    files = Path(codeagent_jupyter.__file__).parent.rglob("*.py")
    words = {word for file in files for word in re.findall(r'"([\w.]+)"', file.read_text(encoding="utf-8"))}
    rows = {name for row in providers.PROVIDERS.values() for name in (*row.key_variables, row.url_variable)}
    assert set(IN_THE_SOURCE.split()) - words - rows == set()
