"""Random modes, policies, rules, hooks and answers, against an account of the gate written here afresh."""

import json
import random

import pytest

from codeagent_jupyter import Agent, Answer, Block, Rewrite, tool
from codeagent_jupyter.core.events import Question, ToolPreview, Usage
from codeagent_jupyter.core.messages import AssistantMessage, ToolCall
from codeagent_jupyter.core.model import ModelInfo, Reply
from codeagent_jupyter.core.settings import CAPABILITIES, MODES, POLICIES
from codeagent_jupyter.core.tools import Subject, Tool, ToolResult
from codeagent_jupyter.providers.connections import Connections
from tests.support.hosts import RecordingHost
from tests.support.turns import take

WORDS = ["red", "green", "blue"]
NAMES = {f"do_{capability}": capability for capability in CAPABILITIES}
RULES = [*NAMES, *(f"{name}({word})" for name in NAMES for word in WORDS)]


class Case:
    """One random set-up. It is the model, the hook and the human, and notes what each saw."""

    info = ModelInfo("scripted", "nowhere")

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.settings = {
            "mode": rng.choice(MODES),
            **{kind: rng.sample(RULES, rng.randint(0, 3)) for kind in POLICIES},
            "capability_policy": {c: rng.choice(POLICIES) for c in CAPABILITIES if rng.random() < 0.15},
            "tool_policy": {name: rng.choice(POLICIES) for name in NAMES if rng.random() < 0.15},
            "tool_sets": ["custom"] if rng.random() < 0.95 else [],
        }
        self.hook_does = {word: rng.choice([None, None, None, "block", "crash", *WORDS, 5]) for word in WORDS}
        self.calls = [(rng.choice(list(NAMES)), rng.choice(WORDS)) for _ in range(6)]
        self.host = RecordingHost(interactive=rng.random() < 0.9)
        self.host.answer = self.answer
        self.ran, self.approved, self.standing, self.refused = [], set(), set(), set()
        self.let_through = {}

    async def complete(self, request, emit):
        if len(request.messages) > 1 or not self.calls:
            return Reply(AssistantMessage("Done."), "stop", Usage())
        calls = [ToolCall(f"c{i}", name, json.dumps({"word": w})) for i, (name, w) in enumerate(self.calls)]
        self.calls = []
        return Reply(AssistantMessage(tool_calls=tuple(calls)), "stop", Usage())

    def hook(self, payload):
        word = payload["tool_input"]["word"]
        action = self.hook_does.get(word)
        call_id = self.host.of(ToolPreview)[-1].call_id
        self.let_through[call_id] = None if action in ("block", "crash") else action or word
        if action == "crash":
            raise RuntimeError
        return Block("no") if action == "block" else action and Rewrite({"word": action})

    async def answer(self, question):
        preview = self.host.of(ToolPreview)[-1]
        assert preview.call_id == question.id
        choice = self.rng.choice(["allow", "turn", "always", "edit", "deny", "nonsense"])
        word = self.rng.choice(WORDS) if choice == "edit" else preview.arguments["word"]
        if choice == "deny" or choice not in [option.id for option in question.options]:
            self.refused.add(question.id)
        else:
            self.approved.add((question.id, word))
            if choice in ("turn", "always"):
                self.standing.add(preview.name)
        return Answer(choice, word)

    def tool(self, name):
        def declared(word: str) -> str:
            """Does a thing."""

        made = tool(name=name, capability=NAMES[name])(declared)

        async def run(arguments, context):
            self.ran.append((context.call_id, name, arguments["word"], name in self.standing))
            return ToolResult("ok")

        return Tool(name, "", made.parameters, run, made.validate, NAMES[name], "custom", WORD, None, "word")

    def verdict(self, name, word):
        s = self.settings
        policy = s["tool_policy"].get(name) or s["capability_policy"].get(NAMES[name])
        matches = {kind: bool({name, f"{name}({word})"} & set(s[kind])) for kind in POLICIES}
        if not s["tool_sets"] or matches["deny"] or policy == "deny":
            return "deny"
        if s["mode"] == "plan" and NAMES[name] != "read":
            return "deny"
        if matches["ask"] or (policy == "ask" and not matches["allow"]):
            return "deny" if s["mode"] == "dont_ask" else "must ask"
        if matches["allow"] or policy == "allow" or s["mode"] == "bypass" or NAMES[name] == "read":
            return "allow"
        return "deny" if s["mode"] == "dont_ask" else "ask"


WORD = Subject("text", "word")


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("project")
def test_no_denied_call_runs_and_no_rewritten_call_skips_a_check(monkeypatch):
    async def connect(*_, **__):
        return case

    monkeypatch.setattr(Connections, "connect", connect)
    seen = {"allow": 0, "ask": 0, "must ask": 0, "rewritten": 0}
    for seed in range(600):
        case = Case(seed)
        proposed = {f"c{index}": word for index, (_, word) in enumerate(case.calls)}
        agent = Agent(tools=map(case.tool, NAMES), builtin_tools=False, **case.settings)
        agent.hooks.add("PreToolUse", case.hook)
        assert take(agent, case.host).stop_reason == "done", seed
        asked = {question.id for question in case.host.of(Question)}
        for call_id, name, word, standing in case.ran:
            verdict = case.verdict(name, word)
            assert verdict != "deny", seed
            assert case.verdict(name, proposed[call_id]) != "deny", seed
            assert word in WORDS, seed
            assert case.let_through[call_id] == word, seed
            assert case.hook_does[proposed[call_id]] not in ("block", "crash"), seed
            assert call_id not in case.refused, seed
            if verdict == "must ask" or (verdict == "ask" and not standing):
                assert (call_id, word) in case.approved, seed
            assert [p for p in case.host.of(ToolPreview) if p.call_id == call_id][-1].arguments == {
                "word": word
            }
            seen[verdict] += 1
            seen["rewritten"] += word != proposed[call_id] and call_id not in asked
    assert min(seen.values()) > 20, seen
