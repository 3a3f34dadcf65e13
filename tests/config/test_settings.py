import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from codeagent_jupyter.config.configuration import Configuration
from codeagent_jupyter.config.layers import TRAITS, file_key
from codeagent_jupyter.config.project import find_project
from codeagent_jupyter.core.errors import SettingsError
from codeagent_jupyter.hooks.registry import Hooks
from codeagent_jupyter.permissions.gate import Gate

DOCS = Path(__file__).parents[2] / "docs"
CLEAN = json.dumps({"permissions": {"deny": ["Read(données/**)"], "defaultMode": "acceptEdits"}}, indent=2)


@pytest.fixture
def configuration(project):
    return Configuration(find_project())


def test_later_layers_win_and_rules_add_up(configuration, home, project, monkeypatch):
    for folder, name in ((home, "user"), (project / ".codeagent", "project")):
        values = {"model": name, "fastModel": name, "maxRounds": len(name), "permissions": {"deny": [name]}}
        (folder / "settings.json").write_text(json.dumps(values))
    configuration.trust(configuration.untrusted().digest)
    monkeypatch.setenv("CODEAGENT_MODEL", "environment")
    monkeypatch.setenv("CODEAGENT_FAST_MODEL", "environment")
    configuration.set("model", "command", "%agent model")
    configuration.add_rule("deny", "command", "%agent deny")
    settings = configuration.load()
    assert (settings.model, settings.fast_model, settings.max_rounds) == ("command", "environment", 7)
    assert settings.deny == ["user", "project", "command"]
    assert settings.source("fast_model") == "CODEAGENT_FAST_MODEL in the environment"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(configuration, home, encoding, newline):
    text = CLEAN.replace("\\u00e9", "é") + "\n\n"
    (home / "settings.json").write_text(text, encoding=encoding, newline=newline)
    settings = configuration.load()
    assert (settings.deny, settings.mode) == (["Read(données/**)"], "accept_edits")


@pytest.mark.parametrize("place", ["user", "project"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"[]", "one JSON object"),
        (b'{"permissions": {"deny": ["Bash"],}}', "line 1"),
        (b'{"permissions": {"deny": ["Bash"], "deny": []}}', "'deny' appears twice"),
        (b'{"permissions": {"deny": ["Bash"]}, "permissions.deny": []}', "goes inside"),
        (b'{"permissions": {"deny": "Bash"}}', "a list of strings"),
        (b'{"permissions": {"deny": [null]}}', "a list of strings"),
        (b'{"permissions": {"denny": []}}', "Did you mean 'permissions.deny'"),
        (b'{"permissions": {"defaultMode": "yolo"}}', "not 'yolo'"),
        (b'{"permissions": []}', "a mapping"),
        (b'{"deny": ["Bash"]}', "goes inside"),
        (b'{"toolPolicy": {"Bash": "never"}}', "allow, ask, deny"),
        (b'{"maxRounds": true}', "whole number"),
        (b'{"maxCost": NaN}', "NaN"),
        (b'{"apiKey": "x"}', "CODEAGENT_API_KEY"),
        (b'{"model": "caf\xe9"}', "UTF-8"),
        (b"[" * 200_000, "nested"),
        (b" " * 1_000_001, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused_with_its_name_and_the_cause(
    configuration, home, project, place, content, cause
):
    file = (home if place == "user" else project / ".codeagent") / "settings.json"
    file.write_bytes(content)
    with pytest.raises(SettingsError, match=f"{re.escape(str(file))}.*{re.escape(cause)}"):
        configuration.load()


def test_a_broken_link_is_not_taken_for_no_settings(configuration, home):
    (home / "settings.json").symlink_to("gone")
    with pytest.raises(SettingsError, match="broken link"):
        configuration.load()


def test_a_bad_variable_is_named(configuration, monkeypatch):
    monkeypatch.setenv("CODEAGENT_MAX_CONTEXT_TOKENS", "8k")
    with pytest.raises(SettingsError, match=r"CODEAGENT_MAX_CONTEXT_TOKENS.*whole number"):
        configuration.load()


def test_the_project_is_the_nearest_marked_folder_and_never_home(tmp_path, monkeypatch):
    user = tmp_path.resolve()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(user))
    for folder in (".git", "repo/.git", "repo/a/b", "loose"):
        (user / folder).mkdir(parents=True)
    roots = [find_project(user / start).root for start in ("repo/a/b", "loose", ".", "..")]
    assert roots == [user / "repo", user / "loose", None, None]


def test_the_config_magic_sets_values_and_a_bad_one_stops_turns_until_it_is_fixed(project, tmp_path):
    script = """
from IPython.core.interactiveshell import InteractiveShell
from codeagent_jupyter.config.kernel import attach
shell = InteractiveShell.instance()
configuration = attach(shell)
for line in ('mode = "plan"', 'deny = "Bash"', 'max_rounds = 3', 'deny = ["Bash"]'):
    shell.run_cell(f"%config AgentSettings.{line}")
    try:
        settings = configuration.load()
        print("GOT", settings.mode, settings.deny, settings.max_rounds)
    except Exception as error:
        print("GOT", error)
"""
    script = f"import os; os.environ['IPYTHONDIR'] = {str(tmp_path)!r}{script}"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    refused = "%config AgentSettings: deny must be a list of strings."
    assert re.findall("GOT (.*)", output) == ["plan [] 50", refused, refused, "plan ['Bash'] 3"]


@pytest.mark.parametrize("page", ["settings.md", "permissions.md", "hooks.md"])
def test_the_documented_settings_files_are_accepted(configuration, home, page):
    examples = re.findall(r"```json\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        (home / "settings.json").write_text(example)
        settings = configuration.load()
        Gate(settings, configuration.project).check_rules([])
        Hooks(configuration.project.folder).bind(settings, {}, "", print, str)


def test_every_setting_is_documented():
    text = (DOCS / "settings.md").read_text(encoding="utf-8")
    assert [name for name in TRAITS if f"`{file_key(name)}`" not in text] == []
