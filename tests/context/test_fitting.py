import asyncio
import itertools
import random
from dataclasses import dataclass, field

import pytest

from codeagent_jupyter.context.compaction import Compaction, stubbed_result
from codeagent_jupyter.context.counting import Counter, Measure
from codeagent_jupyter.context.estimate import estimate
from codeagent_jupyter.context.fitting import Experience, Fitter
from codeagent_jupyter.core.errors import AgentError, PromptTooLong, ProviderError
from codeagent_jupyter.core.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolMessage,
    UserMessage,
    is_paired,
)
from codeagent_jupyter.core.model import ModelInfo, Request, ToolSchema
from codeagent_jupyter.core.text import cut_middle

FRAME = Request("Be careful. " * 30, (), (ToolSchema("Run", "Runs code. " * 10, {"type": "object"}),))
_ids = itertools.count()


def words(count):
    return "word " * count


def size(request):
    return Counter("", estimate).request(request)


@dataclass
class Talk:
    """A history, its watcher and its summarizer."""

    window: int | None
    full_summary: bool = True
    messages: list = field(default_factory=list)
    compaction: Compaction = field(default_factory=Compaction)
    measure: Measure = field(default_factory=Measure)
    experience: Experience = field(default_factory=Experience)
    compactions: list = field(default_factory=list)
    summarized: list = field(default_factory=list)
    outcomes: object = field(default_factory=lambda: itertools.repeat("The notes."))

    def ask(self, text):
        model = ModelInfo("m", "http://127.0.0.1", self.window)
        self.fitter = Fitter(
            self, FRAME, model, self.experience, self.summarize, self, True, self.full_summary
        )
        message = UserMessage(text)
        self.fitter.spare(message)
        self.pending = len(self.messages)
        self.messages.append(message)

    def round(self, *results, code="x", images=()):
        calls = tuple(ToolCall(f"c{next(_ids) % 10}", "Run", code) for _ in results)
        self.messages.append(AssistantMessage(tool_calls=calls))
        self.messages += [ToolMessage(c.id, "Run", r, images) for c, r in zip(calls, results, strict=True)]

    def request(self):
        return run(self.fitter.request(self.pending))

    async def summarize(self, earlier, messages, tokens, focus):
        self.summarized.append((earlier, messages, focus))
        if isinstance(outcome := next(self.outcomes), BaseException):
            raise outcome
        return outcome

    async def before(self, trigger, focus):
        return focus

    def summarizing(self):
        pass

    async def after(self, compacted):
        self.compactions.append(compacted)


def run(coroutine):
    """Nothing here really waits."""
    with pytest.raises(StopIteration) as done:
        coroutine.send(None)
    return done.value.value


def until_compacted(talk, result, **how):
    done = len(talk.compactions)
    while len(talk.compactions) == done:
        talk.round(result, **how)
        request = talk.request()
    return request


def test_large_old_results_become_stubs_that_can_be_read_back():
    talk = Talk(8192)
    talk.ask("Go")
    request = until_compacted(talk, words(400))
    assert (
        request.messages[2].text == '[Old result of 2,000 characters removed. ReadResult(id="m2") reads it.]'
    )
    assert stubbed_result(talk.messages, "m2").text == request.messages[-1].text == words(400)
    assert [stubbed_result(talk.messages, name) for name in ("m1", "m99", "r2", "m-1")] == [None] * 4
    assert not talk.summarized


def test_small_results_are_snipped_only_as_far_as_needed():
    talk = Talk(32_000)
    talk.ask("Go")
    request = until_compacted(talk, words(180))
    stubs = [m.text.startswith("[Old") for m in request.messages if isinstance(m, ToolMessage)]
    assert stubs == sorted(stubs, reverse=True)
    assert 0.2 < sum(stubs) / len(stubs) < 0.4
    assert not talk.summarized


def test_a_long_turn_is_summarized_within_itself_and_incrementally():
    talk = Talk(4096, outcomes=iter(["First.", "Second."]))
    talk.ask("The request")
    until_compacted(talk, "ok", code=words(60))
    request = until_compacted(talk, "ok", code=words(60))
    assert request.messages[0].text == "The request"
    assert "<summary>\nSecond.\n</summary>" in request.messages[1].text
    (none, first, _), (earlier, second, _) = talk.summarized
    assert (none, earlier, second[0].text) == ("", "First.", "The request")
    assert [*first, *second[1:], *request.messages[2:]] == talk.messages


def test_summaries_stop_after_three_failures_in_a_row_until_asked_for():
    down = ProviderError("It is down.")
    talk = Talk(4096, outcomes=iter([down, down, "Notes.", down, down, down, "By hand."]))
    talk.ask("The request")
    for _ in range(9):
        request = until_compacted(talk, "ok", code=words(60))
    assert len(talk.summarized) == 6
    assert talk.summarized[2][1][:5] == talk.messages[:5], "a later summary covers what was dropped"
    assert [bool(each.problem) for each in talk.compactions] == [1, 1, 0, 1, 1, 1, 0, 0, 0]
    assert "Notes." in request.messages[1].text
    assert "not recorded here" in request.messages[1].text
    assert run(talk.fitter.compact("units")).summary == "By hand."
    assert talk.summarized[-1][2] == "units"


def test_compacting_by_hand_changes_nothing_if_the_summary_fails():
    talk = Talk(4096, outcomes=iter([ProviderError("It is down.")]))
    talk.ask("Go")
    with pytest.raises(AgentError, match=r"Nothing was compacted\. It is down\."):
        run(talk.fitter.compact(""))
    assert talk.compaction == Compaction()


def test_a_round_too_large_for_the_window_has_its_results_cut():
    talk = Talk(4096)
    talk.ask("Go")
    talk.round(*[f"start {words(400)}end"] * 12, "short")
    request = talk.request()
    assert 0.9 * talk.fitter.budget.prompt < size(request) <= talk.fitter.budget.prompt
    assert request.messages[2].text.startswith("start word")
    assert request.messages[2].text.endswith(
        'end\n[Cut from 2,009 characters. ReadResult(id="m2") reads it.]'
    )
    assert request.messages[-1].text == "short"


@pytest.mark.parametrize("enabled", [True, False])
def test_everything_is_summarized_only_as_a_last_resort_and_if_enabled(enabled):
    talk = Talk(4096, full_summary=enabled)
    talk.ask("Go")
    talk.round("written", code=words(4000))
    first, note = talk.request().messages
    assert (first.text, "The notes." in note.text, len(talk.summarized)) == ("Go", enabled, enabled)


def test_a_prompt_that_can_never_fit_is_refused_with_its_size_and_the_limit():
    with pytest.raises(PromptTooLong, match=r"about 5,\d\d\d tokens.*limit is 2,\d\d\d.*4,096-token"):
        Talk(4096).ask(words(4800))
    Talk(None).ask(words(4800))


@pytest.mark.parametrize("limit", [8192, None])
def test_a_refusal_drops_old_rounds_and_teaches_the_window(limit):
    talk = Talk(None)
    talk.ask("Go")
    for _ in range(60):
        talk.round("ok", code=words(100))
    refused = size(talk.request())
    assert run(talk.fitter.recover(PromptTooLong("", limit=limit), talk.pending))
    request = talk.request()
    assert size(request) < refused * 0.6
    assert is_paired(request.messages)
    assert (request.messages[0].text, request.messages[-1]) == ("Go", talk.messages[-1])
    assert (talk.fitter.window, talk.summarized) == (limit or refused, [])


def test_a_refusal_with_nothing_to_drop_is_not_retried():
    talk = Talk(None)
    talk.ask("Go")
    talk.request()
    assert not run(talk.fitter.recover(PromptTooLong(""), talk.pending))


def test_each_message_is_counted_once_however_long_the_history():
    talk, counted = Talk(1_000_000), []
    talk.ask("Go")
    talk.fitter._counter.text = lambda text: counted.append(text) or estimate(text)
    for number in range(300):
        talk.round(f"result {number}")
        talk.request()
    talk.ask("Again")
    talk.request()
    assert [text for text in counted if text.startswith("result")] == [f"result {n}" for n in range(300)]


def test_a_cut_leaves_no_half_number():
    assert cut_middle("123456 " * 100, 100).replace("123456", "").strip() == "[… 601 characters left out …]"


@pytest.mark.parametrize("seed", range(20))
def test_every_request_is_paired_within_budget_and_has_the_pending_turn_once(seed):
    chance = random.Random(seed)
    window = chance.choice([4096, 4096, 8192, 32_768, 1_000_000])
    outcomes = ["Notes.", "Notes.", words(9000), ProviderError("Down."), asyncio.CancelledError()]
    talk = Talk(window, chance.random() < 0.7, outcomes=iter(lambda: chance.choice(outcomes), None))

    def text():
        return chance.choice(["word ", "12.5 ", "数据", "\n"]) * int(
            chance.choice([5, 100, 3000]) * chance.random()
        )

    previous, number = (), 0
    for turn in range(12):
        try:
            talk.ask(f"Request {turn} {text()}")
            for _ in range(chance.choice([1, 3, 25])):
                request = talk.request()
                assert is_paired(request.messages)
                assert size(request) <= talk.fitter.budget.prompt
                assert request.messages.count(talk.messages[talk.pending]) == 1
                assert isinstance(request.messages[0], UserMessage)
                assert not isinstance(request.messages[-1], AssistantMessage)
                if talk.compaction.number == number:
                    assert request.messages[: len(previous)] == previous
                previous, number = request.messages, talk.compaction.number
                if chance.random() < 0.05:
                    run(talk.fitter.recover(PromptTooLong(""), talk.pending))
                    continue
                images = (Image("image/png", ""),) * (chance.random() < 0.05)
                talk.round(*(text() for _ in range(chance.choice([1, 1, 6]))), code=text(), images=images)
            talk.messages.append(AssistantMessage(text()))
        except (PromptTooLong, asyncio.CancelledError):
            pass
    assert previous
