"""Each host spells its own commands."""

import ast
import shlex
import tomllib
from pathlib import Path

import codeagent_jupyter
from codeagent_jupyter import Agent
from codeagent_jupyter.core.host import Wording, as_command, as_install, worded

# Their messages are only ever about cells.
FOR_CELLS = ("notebook/", "render/", "serve/", "commands/serve.py", "terminal/cli.py", "teams/worker.py")


def test_a_command_is_spelled_as_its_host_takes_it():
    assert (as_command("mode plan"), as_install("x")) == ("%agent mode plan", "%pip install x")
    with worded(Wording("/", flags=("allow",), in_kernel=False)):
        assert [as_command("mode plan"), as_command("allow Bash(ls *)")] == [
            "/mode plan",
            "--allow 'Bash(ls *)'",
        ]
        assert as_install("x") == "pip install x"


def test_an_extra_is_installed_by_the_names_of_its_libraries():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    for extra, needs in project["project"]["optional-dependencies"].items():
        if extra not in ("demo", "dev"):
            assert shlex.split(as_install(extra=extra)) == ["%pip", "install", *needs]


def test_what_a_message_quotes_is_left_as_it_is(project):
    with worded(Wording("/")):
        assert "%agent" not in Agent().command("help")
        assert "Bash(echo %agent x)" in Agent().command("allow Bash(echo %agent x)")


def test_no_shared_message_spells_a_command_itself():
    root, found = Path(codeagent_jupyter.__file__).parent, []
    for path in root.rglob("*.py"):
        text, name = path.read_text(encoding="utf-8"), path.relative_to(root).as_posix()
        if "`%agent " in text and not name.startswith(FOR_CELLS):
            nodes = list(ast.walk(ast.parse(text)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            found += [f"{name}:{node.lineno}" for node in texts if "`%agent " in str(node.value)]
    assert not found, "Use as_command, from core/host.py"
