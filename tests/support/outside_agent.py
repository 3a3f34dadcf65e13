"""An MCP client that speaks to a real `codeagent mcp` line by line, so that it can cancel and hang up."""

import itertools
import json
import queue
import shutil
import subprocess
import sysconfig
import threading
import time
from contextlib import suppress

from tests.support.kernel import TIMEOUT

CODEAGENT = shutil.which("codeagent", path=sysconfig.get_path("scripts"))


def text_of(result):
    return "\n".join(block.get("text", "") for block in result["content"])


class OutsideAgent:
    """`received` has every message from the server."""

    def __init__(self, home, folder, *options, name="Tester"):
        command = [CODEAGENT, "mcp", "--home", str(home), *options]
        self.process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.received, self._lines, self._ids = [], queue.SimpleQueue(), itertools.count(1)
        self._reader = threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)])
        self._reader.start()
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name}}
        self.result(self.request("initialize", **hello))
        self.send(method="notifications/initialized")

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def request(self, method, **params):
        self.send(id=(key := next(self._ids)), method=method, params=params)
        return key

    def start(self, tool, /, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments, _meta={"progressToken": tool})

    def cancel(self, key):
        self.send(method="notifications/cancelled", params={"requestId": key})

    def wait(self, matches):
        deadline = time.monotonic() + TIMEOUT
        while not (found := [*filter(matches, self.received)]):
            assert time.monotonic() < deadline, self.received[-3:]
            with suppress(queue.Empty):
                self.received.append(json.loads(self._lines.get(timeout=1)))
        return found[0]

    def wait_for_progress(self, words):
        self.received.remove(self.wait(lambda each: words in each.get("params", {}).get("message", "")))

    def result(self, key):
        return self.wait(lambda message: message.get("id") == key)["result"]

    def call(self, tool, /, **arguments):
        return self.result(self.start(tool, **arguments))

    def says(self, tool, /, **arguments):
        return text_of(self.call(tool, **arguments))

    def tools(self):
        return {tool["name"]: tool for tool in self.result(self.request("tools/list"))["tools"]}

    def hang_up(self):
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT) == 0
        self._reader.join()
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
