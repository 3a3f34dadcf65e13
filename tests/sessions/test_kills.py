import functools
import json
import os
import random
import subprocess
import sys

import pytest

from codeagent_jupyter.core.messages import AssistantMessage, ToolMessage, UserMessage
from codeagent_jupyter.sessions.reading import NO_RESULT
from codeagent_jupyter.turn.requests import request_reply
from codeagent_jupyter.wiring import build_turn
from tests.sessions import doomed
from tests.support.hosts import RecordingHost
from tests.support.kernel import importing_from_the_clone
from tests.support.model_server import ModelServer
from tests.support.window import Window, is_summary

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Forks a process that has threads.")


def carry_on(agent):
    """Send the next request: of the turn that was cut short, or else of the next one."""
    messages, host = agent.messages, RecordingHost()
    asked = [index for index, message in enumerate(messages) if isinstance(message, UserMessage)]

    async def next_request(reporter):
        await request_reply(await build_turn(agent, reporter), asked[-1])

    if isinstance(messages[-1], AssistantMessage):
        return agent.start([*doomed.PROMPTS, "More"][len(asked)], host).wait()
    return agent._start(next_request, host).wait()


@pytest.mark.timeout(600)
def test_after_any_kill_the_next_request_is_that_of_an_unbroken_run(server, home, project, tmp_path):
    model = Window(server, doomed.WINDOW, doomed.decide)

    @functools.cache
    def unbroken(lost):
        """Its requests, by the length of the history, and the size of its file."""
        agent, requests = doomed.make(lost), {}

        def decide(request):
            if not is_summary(request):
                requests[len(agent.messages)] = request
            return doomed.decide(request)

        model.decide = decide
        doomed.talk(agent, RecordingHost())
        size = max(home.glob("sessions/*/*.jsonl"), key=os.path.getmtime).stat().st_size
        agent.run("More")
        return requests, size

    whole = unbroken(())[1]
    assert len(model.summaries) >= 2
    chance, witness, points = random.Random(6), tmp_path / "started", set()
    resumed = doomed.make()
    with ModelServer() as theirs:
        Window(theirs, doomed.WINDOW, doomed.decide)
        environ = os.environ | theirs.environ | importing_from_the_clone()
        command = [sys.executable, doomed.__file__, str(witness)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environ, text=True, **pipes) as killer:
            for _ in range(50):
                point = [chance.randrange(1, int(whole * 0.98)), chance.random() * 0.002]
                print(json.dumps(point), file=killer.stdin, flush=True)
                assert "copy" not in resumed.command(f"resume {killer.stdout.readline().strip() or '?'}")

                messages = resumed.messages
                results = {m.call_id: m.text for m in messages if isinstance(m, ToolMessage)}
                started = witness.read_text().split()
                assert set(started) <= results.keys()
                assert NO_RESULT not in [results[call] for call in started[:-1]]

                lost = tuple(int(call[4:]) for call, text in results.items() if text == NO_RESULT)
                requests = unbroken(lost)[0]
                model.decide, sent = (
                    lambda r: doomed.decide(r) if is_summary(r) else "Fine.",
                    len(model.turns),
                )
                assert carry_on(resumed).error is None
                new_turn = isinstance(messages[-1], AssistantMessage)
                assert model.turns[sent:] == [requests[len(messages) + new_turn]]
                points.add((len(messages), lost))
    assert len(points) > 10
