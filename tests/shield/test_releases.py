"""The user can give the model one withheld result, and nobody else can."""

import io
import re

import pytest
from rich.console import Console

from codeagent_jupyter.core.errors import AgentError, UsageError
from codeagent_jupyter.core.events import Question
from codeagent_jupyter.notebook import withheld as page
from codeagent_jupyter.render.saved import bundle
from codeagent_jupyter.shield.kernel import KERNEL
from codeagent_jupyter.terminal.display import Display
from codeagent_jupyter.tools.results import table_of
from tests.support.clinic import NAMES, RARE_DIAGNOSIS
from tests.support.model_server import Fails, says
from tests.support.turns import write_settings

FIRST, SECOND = NAMES[:2]


@pytest.fixture
def held(shielded, monkeypatch):
    """Two results were withheld. This is the first."""
    monkeypatch.setattr(page, "current_agent", lambda: shielded.agent)
    shielded.run("print(patients.name[0])")
    first = shielded.finished
    shielded.run("print(patients.name[1])")
    return first


def next_request(bench):
    bench.turn(says("Thanks."), prompt="And now?")
    return str(bench.server.requests[-1])


def test_the_command_sends_that_one_result_once_with_the_next_prompt(shielded, held):
    shielded.command(f"release {held.call_id}", "send")
    assert FIRST in str(shielded.finished.unsent) and FIRST not in str(shielded.host.of(Question))
    assert FIRST not in str(shielded.server.requests)
    for _ in range(2):
        request = next_request(shielded)
        assert request.count(FIRST) == 1 and SECOND not in request
    assert "released by you" in shielded.command("audit")
    assert FIRST not in shielded.run("print(patients.name[0])")


@pytest.mark.parametrize("undoing", [None, "release off", "new"])
def test_it_is_not_sent_when_declined_taken_back_or_left_behind(shielded, held, undoing):
    shielded.command("release", "send" if undoing else "keep")
    if undoing:
        shielded.command(undoing)
    assert SECOND not in next_request(shielded)


def test_it_waits_again_after_a_prompt_that_failed(shielded, held):
    shielded.command("release", "send")
    assert shielded.turn(Fails(400, "No.")).stop_reason == "error"
    assert next_request(shielded).count(SECOND) == 1


def test_the_command_needs_a_person_and_a_known_result(shielded, held):
    with pytest.raises(AgentError, match="nobody could be asked"):
        shielded.command("release")
    with pytest.raises(UsageError, match="nonsense"):
        shielded.command("release nonsense", "send")
    with KERNEL.shield.running(seals=True), pytest.raises(AgentError, match="tool call"):
        shielded.command("release", "send")
    assert SECOND not in next_request(shielded)


def click(key, token, send=True):
    return page.reply_to({"type": "release", "key": key, "token": token, "send": send})["result"]["release"]


def test_a_click_needs_the_token_of_that_result_which_is_good_once(shielded, held):
    token, other = (page.shown(each.held)["result"]["release"]["token"] for each in (held, shielded.finished))
    assert [click(held.held, wrong)["state"] for wrong in ("", "é", other)] == ["withheld"] * 3
    waiting = click(held.held, token)
    assert waiting["state"] == "waiting" and FIRST in waiting["text"]
    assert click(held.held, waiting["token"], send=False)["state"] == "withheld"
    fresh = click(held.held, token)
    assert fresh["state"] == "withheld"

    with KERNEL.shield.running(seals=True):
        refused = click(held.held, fresh["token"])
    assert refused["state"] == "withheld" and "tool call" in refused["problem"]
    assert FIRST not in next_request(shielded)

    click(held.held, refused["token"])
    assert FIRST in next_request(shielded)
    assert held.held in page.outdated_keys() and page.shown(held.held)["result"]["release"]["state"] == "sent"


def test_a_checked_table_is_whole_and_marked_for_the_user_in_every_host(shielded):
    told = shielded.call("Query", sql="SELECT diagnosis, count(*) AS n FROM patients GROUP BY 1 ORDER BY 2")
    event = shielded.finished
    table = table_of(event.unsent[0])
    assert table.rows[0] == [RARE_DIAGNOSIS, 1] and RARE_DIAGNOSIS not in told and shielded.leaks() == []
    assert [mark[:3] for mark in table.marks[:2]] == [(0, 0, "held"), (0, 1, "held")]

    screen = io.StringIO()
    Display(Console(file=screen, width=300)).draw(event)
    assert re.search(rf"{RARE_DIAGNOSIS} \(a\) +1 \(a\)", screen.getvalue())
    assert re.search(r"\(a\) Held back from the model: .*5 people", screen.getvalue())
    assert f"/release {event.call_id}" in screen.getvalue()

    assert RARE_DIAGNOSIS not in str(bundle(shielded.host.events))
    shielded.command(f"show {event.call_id} --keep")
    saved = bundle(shielded.host.events)[0]["text/html"]
    assert f'{RARE_DIAGNOSIS}<sup role="img" aria-label="Held back from the model' in saved


def test_a_checked_result_that_the_model_got_whole_is_not_withheld(shielded):
    shielded.call("Query", sql="SELECT site, avg(age) FROM patients GROUP BY 1")
    assert shielded.finished.artifacts and not (shielded.finished.held or shielded.finished.withheld)


def test_egress_block_forbids_it_even_for_a_result_that_is_waiting(shielded, held, home):
    shielded.command("release", "send")
    write_settings(home, shield={"egress": "block"})
    assert SECOND not in next_request(shielded)
    assert page.shown(held.held)["result"]["release"] is None
    with pytest.raises(UsageError, match="block"):
        shielded.command("release", "send")
