"""Talks to a scripted server through Connections, in any of the three wire formats."""

import asyncio
import json

from codeagent_jupyter.core.messages import ToolMessage, UserMessage
from codeagent_jupyter.core.model import Request, ToolSchema
from codeagent_jupyter.core.settings import AgentSettings, Layer
from codeagent_jupyter.providers.connections import Connections
from codeagent_jupyter.system.loop import worker_loop
from tests.support.hosts import RecordingHost

KEY = "wire-key-0123456789"
TOOLS = (ToolSchema("Run", "Runs code.", {"type": "object", "properties": {"code": {"type": "string"}}}),)
HELLO = UserMessage("Hello")


def run(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, worker_loop()).result(120)


class Client:
    def __init__(self, home, server, model="scripted", **values):
        values = {"model": model, "base_url": server.url, "api_key": KEY, **values}
        self.settings = AgentSettings.from_layers([Layer("the test", values)])
        self.connections = Connections(home)
        self.host = RecordingHost(interactive=False)
        self.connect()

    def connect(self):
        self.model = run(self.connections.connect(self.settings, self.host))

    def ask(self, *messages, cap=None):
        request = Request("Be brief.", messages or (HELLO,), TOOLS, cap)
        return run(self.model.complete(request, self.host.emit))


def answered(reply, text="42", images=()):
    """A reply, and a result for each of its calls."""
    calls = reply.message.tool_calls
    return reply.message, *(ToolMessage(call.id, call.name, text, images) for call in calls)


def named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


def responses_reply(*items, end="response.completed", **response):
    events = []
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        if item["type"] == "message":
            text = item["content"][0]["text"]
            events.append({"type": "response.output_text.delta", "output_index": index, "delta": text})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 400}}
    return named([*events, {"type": end, "response": {"usage": usage, **response}}])


def message_item(text, **fields):
    return {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}], **fields}


def call_item(call_id="call_1", name="Run", arguments='{"code": "1"}'):
    return {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": arguments}


def anthropic_reply(*blocks, stop="end_turn"):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 400, "cache_creation_input_tokens": 500}
    events = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if block["type"] == "text":
            start, deltas = block | {"text": ""}, [block | {"type": "text_delta"}]
        elif block["type"] == "thinking":
            start = {"type": "thinking", "thinking": ""}
            deltas = [block | {"type": "thinking_delta"}, block | {"type": "signature_delta"}]
        elif block["type"] == "tool_use":
            partial = json.dumps(block["input"]) if block["input"] else ""
            start, deltas = block | {"input": {}}, [{"type": "input_json_delta", "partial_json": partial}]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 100}})
    return named([*events, {"type": "message_stop"}])


def text_block(text):
    return {"type": "text", "text": text}


def use_block(call_id="toolu_1", name="Run", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
