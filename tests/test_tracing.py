"""OpenTelemetry spans, through the real SDK."""

import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from codeagent_jupyter import Agent, AgentError, Task, Team, tool
from tests.support.model_server import Fails, call, calls, says

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def spans(monkeypatch):
    """Gives the finished spans, in the order of their start."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # `set_tracer_provider` works once in a process, and would bind every later test.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return lambda: sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)


def tree(spans, parent=None):
    children = [span for span in spans if (span.parent and span.parent.span_id) == parent]
    return [(span.name, *tree(spans, span.context.span_id)) for span in children]


def test_a_turn_nests_under_the_host_with_its_requests_calls_and_subagents(server, spans):
    @tool(capability="read")
    def lookup() -> str:
        """Look it up."""
        with trace.get_tracer("host").start_as_current_span("database"):
            return "found"

    server.script(calls("Agent", prompt="Look"), calls("lookup"), says("Found."), says("Done."))
    with trace.get_tracer("host").start_as_current_span("request"):
        Agent(tools=[lookup]).run("Go")
    chat = ("chat scripted",)
    subagent = ("invoke_agent subagent", chat, ("execute_tool lookup", ("database",)), chat)
    assert tree(spans()) == [
        ("request", ("invoke_agent codeagent", chat, ("execute_tool Agent", subagent), chat))
    ]
    turn, request = spans()[1:3]
    assert (turn.kind, request.kind) == (trace.SpanKind.INTERNAL, trace.SpanKind.CLIENT)
    assert turn.attributes["gen_ai.usage.input_tokens"] == 400
    assert dict(request.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.stream": True,
        "server.address": "127.0.0.1",
        "server.port": server.port,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "gen_ai.response.finish_reasons": ("stop",),
    }
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}


def test_a_teams_tasks_have_a_span_each_under_the_hosts(server, spans, project):
    server.script(says("Found."))
    with trace.get_tracer("host").start_as_current_span("request"):
        Team(agent=Agent()).run([Task("private", "Go"), Task("unscripted", "Go", after=["private"])])
    assert tree(spans()) == [("request", ("invoke_agent worker",), ("invoke_agent worker",))]
    done, failed = (dict(span.attributes) for span in spans()[1:])
    assert (done["gen_ai.usage.input_tokens"], failed["error.type"]) == (100, "error")
    assert "error.type" not in done and "private" not in str(done)


def test_calls_that_run_together_are_siblings(server, spans, project):
    (project / "a.txt").write_text("a")
    both = says(call("Read", file_path="a.txt"), call("Glob", 1, pattern="*"), finish="tool_calls")
    server.script(both, says("Done."))
    Agent().run("Go")
    [(_, *children)] = tree(spans())
    assert children == [
        ("chat scripted",),
        ("execute_tool Read",),
        ("execute_tool Glob",),
        ("chat scripted",),
    ]


def test_the_reviewer_of_auto_mode_has_a_span(server, spans):
    server.script(calls("RunPython", code="1"), says("ASK"), says("Done."))
    Agent(mode="auto", fast_model="small").run("Go")
    assert [span.name for span in spans()].count("chat small") == 1


def test_failures_have_a_type_and_no_span_holds_content(server, spans, project):
    (project / "canary.txt").write_text("canary")
    server.script(
        calls("Read", file_path="canary.txt"),
        calls("RunPython", code="raise ValueError('canary')"),
        calls("Bash", command="echo canary"),
        calls("canary"),
        Fails(400, "canary"),
    )
    with pytest.raises(AgentError, match="canary"):
        Agent("/canary/weights.gguf", allow=["RunPython"], instructions="canary").run("canary")
    with pytest.raises(AgentError, match="canary"):
        Agent(deny=["canary"]).run("canary")
    failed = [(span.name, span.attributes["error.type"]) for span in spans() if not span.status.is_ok]
    assert failed == [
        ("invoke_agent codeagent", "error"),
        ("execute_tool RunPython", "error"),
        ("execute_tool Bash", "denied"),
        ("execute_tool unknown", "error"),
        ("chat weights.gguf", "ProviderError"),
        ("invoke_agent codeagent", "SettingsError"),
    ]
    exported = "".join(span.to_json() for span in spans())
    assert "canary" not in exported and str(project) not in exported


def test_stop_ends_every_span(server, spans):
    @tool(capability="read")
    async def halt() -> str:
        """Stop the turn."""

        agent.stop()
        return await asyncio.Future()

    server.script(calls("Agent", prompt="Halt"), calls("halt"))
    agent = Agent(tools=[halt])
    with pytest.raises(KeyboardInterrupt):
        agent.run("Go")
    stopped = [span.name for span in spans() if span.attributes.get("error.type") == "interrupted"]
    assert stopped == [
        "invoke_agent codeagent",
        "execute_tool Agent",
        "invoke_agent subagent",
        "execute_tool halt",
    ]


def test_nothing_is_imported_until_the_host_has_a_provider(server):
    server.script(says("One."), says("Two."), says("Three."))
    program = """
import sys
from codeagent_jupyter import Agent
Agent().run("Go")
assert "opentelemetry" not in sys.modules
from opentelemetry import trace
Agent().run("Go")
assert "codeagent_jupyter.tracing" not in sys.modules
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
Agent().run("Go")
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.count('"name": "invoke_agent codeagent"') == 1
