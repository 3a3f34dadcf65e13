"""The examples of files, each put where it belongs and read by the real loader."""

import json
import tomllib

import jsonschema
import pytest
import yaml

from codeagent_jupyter import Agent
from codeagent_jupyter.config.configuration import Configuration
from codeagent_jupyter.config.policy import read_policy
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.hooks.registry import configured_hooks
from codeagent_jupyter.permissions.gate import Gate
from codeagent_jupyter.tools.mcp.config import check_servers
from codeagent_jupyter.tools.results import artifact_schema, is_artifact
from tests.docs.pages import blocks, label
from tests.support.model_server import says
from tests.support.turns import write_settings

ARTIFACTS = [block for block in blocks("json") if "codeagent.tool-artifact" in block.text]
POLICIES = [block for block in blocks("json") if block.page == "docs/administrators.md"]
SETTINGS = [block for block in blocks("json") if block not in ARTIFACTS + POLICIES]


@pytest.mark.parametrize("block", POLICIES, ids=label)
def test_policies_load(block, project, tmp_path):
    (path := tmp_path / "codeagent-policy.json").write_text(block.text, encoding="utf-8")
    policy = read_policy(path)
    assert len(policy.values) == len(json.loads(block.text))
    Gate(Agent().settings(policy), find_project()).check_rules([])


@pytest.mark.parametrize("block", SETTINGS, ids=label)
def test_settings_load(block, home, project):
    (home / "settings.json").write_text(block.text, encoding="utf-8")
    settings = Configuration(find_project()).load()
    hooks = list(configured_hooks(settings, project, {}))
    check_servers(settings.mcp_servers, block.page)
    Gate(settings, find_project())
    given = json.loads(block.text)
    assert bool(hooks) == ("hooks" in given)
    assert settings.mcp_servers.keys() == given.get("mcpServers", {}).keys()
    # The rules are checked against the real tools, apart from the servers and models, which are made up.
    write_settings(home, permissions=(permissions := given.get("permissions", {})))
    status = Agent().command("status")
    rules = [rule for kind in ("allow", "ask", "deny") for rule in permissions.get(kind, ())]
    assert [rule for rule in rules if f"`{rule}`" not in status] == []


@pytest.mark.parametrize("block", ARTIFACTS, ids=label)
def test_artifacts_fit_the_schema(block):
    jsonschema.validate(json.loads(block.text), artifact_schema())
    assert is_artifact(json.loads(block.text))


@pytest.mark.parametrize("block", blocks("yaml"), ids=label)
def test_recordings_replay(block, project):
    (project / "analysis.yaml").write_text(block.text, encoding="utf-8")
    agent = Agent(namespace={"numbers": [1, 2, 3]}, allow=["RunPython"])
    agent.command("replay analysis.yaml")
    for turn in yaml.safe_load(block.text)["turns"]:
        assert agent.run(turn["prompt"]).text == turn["replies"][-1]["text"]


@pytest.mark.parametrize("block", blocks("markdown"), ids=label)
def test_skills_load(block, project, server):
    _, front, body = block.text.split("---\n", 2)
    name = yaml.safe_load(front)["name"]
    (folder := project / ".agents/skills" / name).mkdir(parents=True)
    (folder / "SKILL.md").write_text(block.text, encoding="utf-8")
    server.script(says("Done."))
    Agent().run(f"/{name} March")
    assert body.replace("$ARGUMENTS", "March").strip() in server.requests[0]["messages"][-1]["content"]


PLUGIN = '''
from codeagent_jupyter import tool

@tool
def {name}() -> int:
    """Count the shelves."""
    return 3
'''


@pytest.mark.parametrize("block", blocks("toml"), ids=label)
def test_entry_points_add_tools(block, project, server, tmp_path, monkeypatch):
    [(group, entries)] = tomllib.loads(block.text)["project"]["entry-points"].items()
    [(name, target)] = entries.items()
    module, attribute = target.split(":")
    installed = {
        "example-1.dist-info/METADATA": "Name: example\nVersion: 1\n",
        "example-1.dist-info/entry_points.txt": f"[{group}]\n{name} = {target}\n",
        f"{module.replace('.', '/')}.py": PLUGIN.format(name=attribute),
    }
    for path, text in installed.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    server.script(says("Done."))
    Agent().run("Hello")
    assert attribute in [tool["function"]["name"] for tool in server.requests[0]["tools"]]
