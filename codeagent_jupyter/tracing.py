"""OpenTelemetry spans by the GenAI conventions. It is imported only once the host program has a tracer.

A span holds names, counts and fixed words. It never holds what a user, a model, a tool or an error said.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from .core.events import Emit, Usage
from .core.model import Model, ModelInfo, Reply, Request
from .core.tools import ApprovedCall, FinishedCall, TurnObserver
from .turn.reporter import Reporter

# Ours, where the conventions have another name.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "foundry": "azure.ai.inference",
    "foundry-openai": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
}


def _start(operation: str, subject: str, attributes: Mapping[str, Any], **options: Any) -> Span:
    kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
    given = {name: value for name, value in attributes.items() if value is not None}
    return trace.get_tracer("codeagent_jupyter").start_span(
        f"{operation} {subject}",
        kind=kind,
        attributes={"gen_ai.operation.name": operation, **given},
        **options,
    )


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


@contextmanager
def _current(span: Span) -> Iterator[Span]:
    # Left to itself, the SDK would record the exception's message and traceback.
    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield span
        except BaseException as error:
            _fail(span, type(error).__name__ if isinstance(error, Exception) else "interrupted")
            raise


def _count(span: Span, usage: Usage) -> None:
    span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
    span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
    span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)


@contextmanager
def turn_span(reporter: Reporter, conversation: str) -> Iterator[None]:
    attributes = {"gen_ai.agent.name": "codeagent", "gen_ai.conversation.id": conversation}
    with _current(_start("invoke_agent", "codeagent", attributes)) as span:
        yield
        _count(span, reporter.usage)
        span.set_attribute("gen_ai.response.finish_reasons", [reporter.stop_reason])
        if reporter.stop_reason in ("error", "interrupted"):
            _fail(span, reporter.stop_reason)


def worker_spans() -> Callable[[str, float, Usage], None]:
    """A worker's process has no tracer, so each task gets one span here, once it has ended."""
    parent = context.get_current()

    def add(status: str, seconds: float, usage: Usage) -> None:
        began, attributes = time.time_ns() - int(seconds * 1e9), {"gen_ai.agent.name": "worker"}
        span = _start("invoke_agent", "worker", attributes, context=parent, start_time=began)
        _count(span, usage)
        if status != "done":
            _fail(span, {"stopped": "interrupted", "denied": "denied"}.get(status, "error"))
        span.end()

    return add


@dataclass(frozen=True)
class TracedModel:
    """A span for each request. `provider` is our name for it, and `name` the model's name there."""

    model: Model
    provider: str
    name: str

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    async def complete(self, request: Request, emit: Emit) -> Reply:
        # A local model, or one in vLLM, may be named by its path.
        is_path = self.name.startswith((".", "~")) or os.path.isabs(self.name)
        name, url = os.path.basename(self.name) if is_path else self.name, urlsplit(self.info.endpoint)
        attributes = {
            "gen_ai.provider.name": _PROVIDERS.get(self.provider, self.provider or "openai"),
            "gen_ai.request.model": name,
            "gen_ai.request.max_tokens": request.max_output_tokens,
            "gen_ai.request.stream": True,
            "server.address": url.hostname,
            "server.port": url.port or (443 if url.scheme == "https" else 80),
        }
        with _current(_start("chat", name, attributes)) as span:
            reply = await self.model.complete(request, emit)
            _count(span, reply.usage)
            span.set_attribute("gen_ai.response.finish_reasons", [reply.finish])
            return reply


class CallSpans(TurnObserver):
    """A span for each tool call, from when it is allowed. One that never ran gets a span of no length."""

    def __init__(self) -> None:
        self._open: dict[str, list[Span]] = {}

    async def before_call(self, call: ApprovedCall) -> None:
        self._enter(call.id, _tool_span(call.tool.name))

    def for_subagent(self, call_id: str) -> TurnObserver:
        self._enter(call_id, _start("invoke_agent", "subagent", {"gen_ai.agent.name": "subagent"}))
        return CallSpans()

    def after_call(self, call: FinishedCall) -> None:
        # The name of a tool that does not exist is the model's own text.
        spans = self._open.pop(call.call.id, None) or [_tool_span(call.tool.name if call.tool else "unknown")]
        for span in reversed(spans):
            if call.status != "ok":
                _fail(span, call.status)
            span.end()

    def _enter(self, call_id: str, span: Span) -> None:
        self._open.setdefault(call_id, []).append(span)
        # Each call has a task of its own, and this context ends with it.
        context.attach(trace.set_span_in_context(span))


def _tool_span(name: str) -> Span:
    return _start("execute_tool", name, {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"})
