"""An MCP server that starts at once, for tests that start many."""

import json
import os
import sys


def result(method, params):
    if method == "initialize":
        about = {"name": "small", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
            "instructions": os.environ.get("INSTRUCTIONS"),
        }
    if method == "tools/list":
        schema = json.loads(os.environ.get("SCHEMA", '{"type": "object"}'))
        return {"tools": [{"name": name, "inputSchema": schema} for name in ("pid", "die")]}
    if method != "tools/call":
        return None
    if params["name"] == "die":
        os._exit(1)
    own = {"content": [{"type": "text", "text": str(os.getpid())}]}
    return params.get("arguments", {}).get("result") or own


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            found = result(request["method"], request.get("params"))
            body = {"result": found} if found else {"error": {"code": -32601, "message": "No such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
