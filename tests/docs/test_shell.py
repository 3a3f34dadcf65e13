"""The manual's shell lines, run by bash against the real `codeagent`."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from codeagent_jupyter.config.layers import environment_layers
from codeagent_jupyter.providers.table import PROVIDERS
from tests.docs.pages import blocks, shell_lines
from tests.docs.unrun import is_excused
from tests.support.model_server import calls, says
from tests.support.terminal import COMMAND, Terminal

LINES = sorted(
    {line for block in blocks("sh", "bash") for line in shell_lines(block) if not is_excused(line)}
)
EXPORTS = [line for line in LINES if line.startswith("export ")]
ANSWER = "There is one."


@pytest.mark.parametrize("line", EXPORTS)
def test_an_exported_variable_is_one_that_is_read(line):
    name, value = shlex.split(line)[1].split("=", 1)
    of_providers = {each for row in PROVIDERS.values() for each in (*row.key_variables, row.url_variable)}
    assert name in of_providers or any(
        value in layer.values.values() for layer in environment_layers({name: value})
    )


@pytest.mark.parametrize("line", [line for line in LINES if line not in EXPORTS])
def test_a_command_runs(line, project, server):
    assert re.search(r"\bcodeagent\b", line), "Make this line run here, or give a reason in unrun.py."
    (project / "sales.csv").write_text("region,revenue\nnorth,10\n")
    server.script(calls("Glob", pattern="*.csv"), says(ANSWER))
    if line == "codeagent":
        with Terminal() as terminal:
            assert terminal.enter("Hello").shows(ANSWER).ready().press("\x04").exit_code() == 0
        return
    script = [f'codeagent() {{ {shlex.join(COMMAND)} "$@"; }}', "set -eo pipefail"]
    if "git " in line:
        script.append("git init --quiet; git add --intent-to-add sales.csv")
    if "| jq" in line and not shutil.which("jq"):
        line = line.partition("| jq")[0]
    done = subprocess.run(
        ["bash", "-c", "\n".join([*script, line])], input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert ("sales.csv" if "--json" in line else ANSWER) in done.stdout
    assert ("north,10" in json.dumps(server.requests[0])) == ("git diff" in line or "@sales.csv" in line)
