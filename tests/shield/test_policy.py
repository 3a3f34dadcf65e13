"""Commands and settings: nothing may leave the Shield looser than it looks."""

import subprocess
import sys

import pytest

from codeagent_jupyter import AgentError
from codeagent_jupyter.core.events import Notice
from codeagent_jupyter.core.shield_policy import ShieldPolicy, merged, tightening_part
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import NAMES, RARE_DIAGNOSIS
from tests.support.model_server import says
from tests.support.turns import write_settings

LOOSE = {
    "k": 2,
    "columns": {"patients": {"name": "open"}},
    "raw": {"patients": {"mrn": "no harm"}},
    "egress": "ask",
    "images": True,
    "tools": {"WebFetch": "exempt", "lookup": "scan"},
    "reviewer": "elsewhere:model",
}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("protect patinets", "Did you mean `patients`"),
        ("protect patients --stirct", "not understood"),
        ("protect patients --identifier sight", "has no column `sight`"),
        ("protect patients --raw zip", "needs its reason"),
        ("protect patients --raw zip --reason ' '", "needs its reason"),
        ("protect patients --k 1", "at least 2"),
        ("protect patients --strict --images", "never sends pictures"),
        ("protect --open zip", "Name the one table"),
        ("protect number", "not a dataframe"),
        ("protect small --open who", "no column of `small` protected"),
    ],
)
def test_a_failed_command_sends_nothing_until_it_is_put_right(bench, line, message):
    bench.variables |= {"number": 3, "small": bench.variables["patients"][["name"]].set_axis(["who"], axis=1)}
    with pytest.raises(AgentError, match=message):
        bench.command(line)
    assert "Nothing is sent" in str(bench.turn(says("Hello.")).error)
    assert "nothing is sent" in bench.command("status")
    assert bench.server.requests == []
    bench.command("protect patients")
    assert bench.turn(says("Hello.")).text == "Hello."


def test_a_correction_and_an_exemption_take_effect_and_can_be_taken_back(shielded):
    shielded.run("copy = patients.copy(); patients.loc[9, 'sbp'] = 100; copy = None")
    report = shielded.command('protect patients --raw diagnosis --reason "a public code list"')
    assert "exempt: `diagnosis`" in report
    assert "a public code list" in shielded.command("status")
    assert shielded.scanned(RARE_DIAGNOSIS) == RARE_DIAGNOSIS
    assert "withheld" in shielded.run("print(patients.name[0])")
    shielded.command("protect patients --identifier diagnosis")
    assert "withheld" in shielded.scanned(RARE_DIAGNOSIS)


def test_only_a_person_turns_it_off(shielded):
    with pytest.raises(AgentError, match="Only a person"):
        shielded.command("protect --off")
    assert shielded.command("protect --off", "keep") == "The Shield stays on."
    assert "withheld" in shielded.run("print(patients.name[0])")
    assert shielded.command("protect --off", "off") == "The Shield is off."
    assert shielded.run("print(patients.name[0])") == NAMES[0]
    assert "turned off" in shielded.command("audit")


def test_an_untrusted_project_turns_it_on_but_loosens_nothing(bench, project):
    write_settings(project / ".codeagent", shield={"protect": ["patients"], "input": "block", **LOOSE})
    assert "withheld" in bench.run("print(patients.name[0])")
    assert KERNEL.shield.policy == ShieldPolicy(protect=("patients",), input="block")
    bench.command("trust", "trust")
    bench.command("status")
    assert (KERNEL.shield.policy.images, KERNEL.shield.policy.raw) == (True, LOOSE["raw"])


def test_a_misspelt_tool_policy_is_pointed_out(bench):
    bench.make(shield={"protect": ["*"], "tools": {"Bsah": "deny"}}).turn(says("Hello."))
    assert "`Bsah`, but there is no tool" in bench.host.of(Notice)[0].text


def test_protection_outlasts_its_settings_file_but_an_exemption_does_not(bench, home):
    write_settings(home, shield={"protect": ["patients"], "raw": {"patients": {"mrn": "no harm"}}})
    mrn = bench.variables["patients"].mrn[0]
    assert bench.scanned(mrn) == mrn
    assert "stays on" in bench.command("protect --off", "off")
    write_settings(home)
    assert "withheld" in bench.scanned(mrn)


def test_a_command_says_so_when_a_setting_overrules_it(bench, home):
    write_settings(home, shield={"columns": {"patients": {"site": "identifier"}}, "k": 10})
    for line in ["protect patients --open site", "protect patients --raw site --reason why", "protect --k 3"]:
        with pytest.raises(AgentError, match=r"settings\.json sets a tighter"):
            bench.command(line)


@pytest.mark.parametrize("order", [1, -1])
def test_the_tighter_layer_wins_in_any_order(order):
    tight = {
        "protect": ["visits"],
        "k": 9,
        "columns": {"patients": {"name": "identifier", "mrn": "identifier"}},
        "egress": "block",
        "images": False,
        "tools": {"WebFetch": "deny"},
    }
    policy = merged([tight, LOOSE | {"protect": [], "strict": False}][::order])
    assert (policy.k, policy.egress, policy.images, policy.tools["WebFetch"]) == (9, "block", False, "deny")
    assert (policy.columns["patients"]["name"], policy.raw["patients"]) == ("identifier", {})
    assert set(policy.protect) == {"visits", "patients"}
    assert merged([tightening_part(LOOSE)]) == ShieldPolicy()


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"protec": ["patients"]}, "Did you mean 'protect'"),
        ({"protect": "patients"}, "must be a list"),
        ({"protect": ["*"], "egress": "off"}, "one of ask, redact, block"),
        ({"protect": ["*"], "tools": {"RunPython": "exempt"}}, "cannot be exempt"),
        ({"protect": ["*"], "patterns": {"case": "("}}, "malformed"),
        ({"columns": {"patients": {"nmae": "identifier"}}}, "Did you mean `name`"),
    ],
)
def test_a_malformed_block_stops_the_turn(bench, project, block, message):
    write_settings(project / ".codeagent", shield=block)
    for _ in range(2):
        assert message in str(bench.turn(says("Hello.")).error)
    assert bench.server.requests == []


def test_strict_alone_in_the_settings_covers_every_frame(bench):
    bench.make(shield={"strict": True})
    assert "Boston | 143" in bench.call("Aggregate", name="patients", by=["site"])
    assert bench.run("print(len(patients))").startswith("It ran without error")


def test_with_the_shield_off_a_turn_loads_none_of_it(server, project):
    server.script(says("Hello."))
    code = """
import sys
from codeagent_jupyter import Agent
Agent().run("Hi")
print(*sorted(m.split(".")[2] for m in sys.modules if m.startswith("codeagent_jupyter.shield.")))
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert loaded.split() == ["audit", "guard", "kernel"]
    assert "Aggregate" not in str(server.requests)
