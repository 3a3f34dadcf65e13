"""The kernel holds what the Shield withheld, for the user."""

from codeagent_jupyter.core.host import Answer
from codeagent_jupyter.shield import withheld
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.shield.withheld import WITHHELD_RESULTS

NAME = "Zebulon Quartermaine"


def test_it_outlasts_the_shield_and_goes_oldest_first_past_the_limit(shielded, monkeypatch):
    keys = []
    for _ in range(2):
        shielded.run("patients.head()")
        keys.append(shielded.finished.held)
    assert all(map(WITHHELD_RESULTS.get, keys))
    monkeypatch.setattr(withheld, "MOST_CHARACTERS", 1)
    shielded.run("patients.head()")
    KERNEL.turn_off()
    assert not any(map(WITHHELD_RESULTS.get, keys))
    assert NAME in WITHHELD_RESULTS.get(shielded.finished.held).whole.value


def test_letting_the_text_through_releases_no_picture(bench):
    bench.make(shield={"protect": ["patients"], "egress": "ask"})
    code = "from PIL import Image; print(patients.name[0]); Image.new('RGB', (9, 9))"
    assert NAME in bench.run(code, answers=[Answer("release")])
    assert bench.finished.withheld == "Withheld: 1 picture."
    assert [item["kind"] for item in bench.finished.artifacts] == ["text"]
    assert "image" in [item["kind"] for item in bench.finished.unsent]
