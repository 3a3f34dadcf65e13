"""An SDK client for a server, over stdio or streamable HTTP."""

import asyncio
import logging
import os
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from ...system.network import is_loopback, tls_context
from ...system.processes import supervised
from ..shell.output import Output
from .config import ServerConfig

LAST_WORDS_CHARS = 400

# With no handler, the SDK's tracebacks would be printed into whichever cell ran last.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


@asynccontextmanager
async def connect(
    config: ServerConfig, environ: Mapping[str, str], cwd: Path, clues: list[str]
) -> AsyncIterator[Client]:
    """On leaving, `clues` has what the server last said that may explain a failure."""
    opened = _over_http(config, clues) if config.url else _over_stdio(config, environ, cwd, clues)
    async with opened as client:
        yield client


@asynccontextmanager
async def _over_http(config: ServerConfig, clues: list[str]) -> AsyncIterator[Client]:
    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            clues[:] = [f"HTTP {response.status_code} {response.reason_phrase}"] * response.is_error

    url = httpx2.URL(config.url)
    http = httpx2.AsyncClient(
        headers=config.headers,
        timeout=httpx2.Timeout(30, read=None),
        event_hooks={"response": [note]},
        verify=tls_context(url.scheme),
        trust_env=not is_loopback(url.host),
    )
    async with http, Client(streamable_http_client(config.url, http_client=http), cache=None) as client:
        yield client


@asynccontextmanager
async def _over_stdio(
    config: ServerConfig, environ: Mapping[str, str], cwd: Path, clues: list[str]
) -> AsyncIterator[Client]:
    parameters = _parameters(config, environ, cwd)
    reading, writing = os.pipe()
    stderr = Output(open(reading, "rb"))  # noqa: SIM115 - Output closes it
    try:
        with open(writing, "w") as errors:
            async with Client(stdio_client(parameters, errors), cache=None) as client:
                yield client
    finally:
        await asyncio.to_thread(stderr.ended.wait, 0.5)
        stderr.abandon()
        # Whole lines, since half of a secret would not be recognized.
        clues += [line.strip() for line in stderr.text().splitlines()[-3:] if len(line) <= LAST_WORDS_CHARS]


def _parameters(config: ServerConfig, environ: Mapping[str, str], cwd: Path) -> StdioServerParameters:
    env = {**environ, **config.env}
    folder = cwd / os.path.expanduser(config.cwd)
    given = os.path.expanduser(config.command)
    program = shutil.which(str(folder / given) if os.path.dirname(given) else given, path=env.get("PATH"))
    if not program:
        raise FileNotFoundError(f"the command `{config.command}` was not found")
    # The SDK starts it in a new session, and on Windows in a job object, which ends with this process.
    command = supervised([program, *config.args])
    return StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=folder)
