"""A real MCP server: `mcp_server.py [http [PEM]]`. Over HTTP it prints its port."""

import io
import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

TOKEN = "Bearer token-for-the-tests"

server = MCPServer("sums", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool(name="env.get")
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def touch(path: str) -> str:
    Path(path).touch()
    return "touched"


@server.tool()
def picture() -> Image:
    import PIL.Image

    file = io.BytesIO()
    PIL.Image.new("RGB", (8, 8), "red").save(file, "PNG")
    return Image(data=file.getvalue(), format="png")


@server.tool()
def fail() -> str:
    raise ToolError("no such table")


@server.tool()
async def slow() -> str:
    await anyio.sleep(60)
    return "late"


def serve_http(certificate=None):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", TOKEN.encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error", ssl_certfile=certificate)).run([listener])


if __name__ == "__main__":
    if sys.argv[1:2] == ["http"]:
        serve_http(*sys.argv[2:])
    else:
        server.run()
