import asyncio
from dataclasses import replace

import pytest

from codeagent_jupyter.context.counting import Counter
from codeagent_jupyter.context.estimate import estimate
from codeagent_jupyter.context.models import KnownModels
from codeagent_jupyter.context.summaries import Summarizer
from codeagent_jupyter.context.transcript import MOST_PAGES
from codeagent_jupyter.core.errors import PromptTooLong, ProviderError
from codeagent_jupyter.core.events import Usage
from codeagent_jupyter.core.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from codeagent_jupyter.core.model import ModelInfo, Reply


class Fast:
    def __init__(self, stated, real=None, says=None):
        self.info, self.real, self.says = ModelInfo("fast", "", stated), real or stated, says
        self.prompts, self.spent = [], []

    async def complete(self, request, emit):
        if Counter("", estimate).request(request) + request.max_output_tokens > self.real:
            assert self.info.window is None, "a known window is never overrun"
            raise PromptTooLong("Too long.", limit=self.real)
        self.prompts.append(request.messages[0].text)
        text = f"Notes {len(self.prompts)}." if self.says is None else self.says
        return Reply(AssistantMessage(text), "stop", Usage(7, 1))

    def summarize(self, messages, earlier="", screen=list):
        async def connect():
            return self

        summarizer = Summarizer(connect, screen, self.spent.append, KnownModels())
        return asyncio.run(summarizer.summarize(earlier, messages, 4000, "the units"))


def history(turns, rounds):
    messages = []
    for turn in range(turns):
        messages.append(UserMessage(f"Request {turn}."))
        for step in range(rounds):
            messages.append(AssistantMessage(tool_calls=(ToolCall("c", "Run", f"step({turn}, {step})"),)))
            messages.append(ToolMessage("c", "Run", "row of words\n" * 500))
    return messages


def test_results_are_cut_before_a_second_request_is_spent():
    fast = Fast(8192)
    assert fast.summarize(history(2, 5), "Old notes.") == "Notes 1."
    assert all(part in fast.prompts[0] for part in ("Old notes.", "Request 0.", "step(1, 4)", "the units"))


@pytest.mark.parametrize("stated", [4096, None])
def test_a_long_history_goes_through_a_small_window_page_by_page(stated):
    fast = Fast(stated, 4096)
    assert fast.summarize(history(30, 40), "word " * 5000) == f"Notes {len(fast.prompts)}."
    assert 2 < len(fast.prompts) <= MOST_PAGES + 1
    assert "Notes 1." in fast.prompts[1]
    assert all(f"Request {turn}." in "".join(fast.prompts) for turn in range(30))
    assert "step(29, 39)" in fast.prompts[-1]
    assert fast.spent == [Usage(7, 1)] * len(fast.prompts)


def test_messages_are_screened_whole_before_they_are_cut():
    def screen(messages):
        return [replace(m, text="withheld") if len(m.text) == 6500 else m for m in messages]

    fast = Fast(4096)
    fast.summarize(history(1, 3), screen=screen)
    assert "row of words" not in fast.prompts[0]


def test_an_empty_summary_is_a_failure_that_is_still_paid_for():
    fast = Fast(8192, says=" ")
    with pytest.raises(ProviderError, match="no summary"):
        fast.summarize(history(1, 1))
    assert fast.spent
