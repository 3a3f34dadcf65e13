"""Keys that expire: from the user's function or command, or from a cloud's own credential chain."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import logging
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from types import ModuleType
from typing import Any, TypeAlias

from ..core.errors import ProviderError
from ..core.host import as_install
from ..system.processes import kill_group, start_shell, until
from .table import Provider

COMMAND_KEY_SECONDS = 300.0
COMMAND_TIMEOUT = 60.0
_LONGEST_KEY = 16_384
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"

Note: TypeAlias = Callable[..., None]
Fetch: TypeAlias = Callable[[], object]

_unlogged = ContextVar("codeagent_unlogged", default=False)
# At DEBUG, these write out signed headers and what a token service answers.
for _name in ("botocore.auth", "botocore.endpoint", "botocore.parsers"):
    logging.getLogger(_name).addFilter(lambda _: not _unlogged.get())


@contextmanager
def unlogged() -> Iterator[None]:
    """Keep our own use of botocore out of the log. The user's is left alone."""
    token = _unlogged.set(True)
    try:
        yield
    finally:
        _unlogged.reset(token)


@dataclass(frozen=True)
class AwsKeys:
    """What SigV4 signs with."""

    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    token: str | None = field(repr=False)


@dataclass(eq=False)
class TokenSource:
    """Gives the key for each request, and tells `note` of it, so that it can be scrubbed.

    `start` makes the function that fetches one. Whatever that function caches is dropped by `expire`.
    """

    source: str
    advice: str
    start: Callable[[], Fetch] = field(repr=False)
    note: Note = field(repr=False)
    setting: tuple[str, Any] | None = field(default=None, repr=False)
    """The name and value of the setting that this was made from."""
    _fetch: Fetch | None = field(default=None, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    async def __call__(self) -> str | AwsKeys:
        try:
            token = await asyncio.to_thread(self._blocking)
            if inspect.isawaitable(token):
                token = await token
        except asyncio.CancelledError:
            # A thread cannot be stopped, and the next turn must not wait behind one that hangs.
            self._lock, self._fetch = threading.Lock(), None
            raise
        except ProviderError:
            raise
        except Exception as error:
            self.expire()
            # Later lines and arguments can hold a request's body.
            said = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
            cause = said.partition("\n")[0][:200].rstrip(".") or type(error).__name__
            raise ProviderError(f"No key came from {self.source}: {cause}. {self.advice}") from None
        if isinstance(token, AwsKeys):
            self.note(token.access_key, token.secret_key, token.token or "")
        elif isinstance(token, str) and re.fullmatch(f"[!-~]{{1,{_LONGEST_KEY}}}", token := token.strip()):
            self.note(token)
        else:
            self.expire()
            raise ProviderError(f"What came from {self.source} is not a key alone on one line. {self.advice}")
        return token

    def expire(self) -> None:
        self._fetch = None

    def _blocking(self) -> object:
        # Subagents ask at once, and one sign-in serves them all.
        with self._lock, unlogged():
            fetch = self._fetch = self._fetch or self.start()
            return fetch()


def of_function(function: Fetch, name: str, source: str, note: Note) -> TokenSource:
    return TokenSource(
        f"the function in {source}", f"Check {name}.", lambda: function, note, (name, function)
    )


def of_command(command: str, name: str, source: str, note: Note) -> TokenSource:
    def start() -> Fetch:
        key, ends, one_at_a_time = "", 0.0, asyncio.Lock()

        async def fetch() -> str:
            nonlocal key, ends
            async with one_at_a_time:
                # By the calendar, since a key also ages while a laptop sleeps.
                if time.time() >= ends:
                    key, ends = await _output_of(command), time.time() + COMMAND_KEY_SECONDS
            return key

        return fetch

    advice = f"Try {name} in a terminal."
    return TokenSource(f"the command in {source}", advice, start, note, (name, command))


async def _output_of(command: str) -> str:
    """Nothing that it prints is shown. It starts at home, so that no name in it means a project's file."""
    null = subprocess.DEVNULL
    with TemporaryFile() as output:
        process = start_shell(command, "bash", stdin=null, stdout=output, stderr=null, cwd=Path.home())
        try:
            if not await until(lambda: process.poll() is not None, COMMAND_TIMEOUT):
                raise RuntimeError(f"it did not end in {COMMAND_TIMEOUT:g} s")
        finally:
            if process.poll() is None:
                kill_group(process)
                process.wait()
        if process.returncode:
            raise RuntimeError(f"it ended with status {process.returncode}")
        output.seek(0)
        return output.read(2 * _LONGEST_KEY).decode("utf-8-sig", "replace")


def of_cloud(provider: Provider, scope: str, note: Note) -> TokenSource:
    cloud, extra = provider.cloud, provider.name.partition("-")[0]
    if cloud == "aws":
        advice = "Run `aws sso login` or `aws configure`, and check AWS_PROFILE."
        return TokenSource("your AWS sign-in", advice, _aws, note)
    if cloud == "google":
        advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        return TokenSource("your Google Cloud sign-in", advice, lambda: _google(note), note)
    advice = "Run `az login`, and check your role on the resource."
    return TokenSource("your Entra ID sign-in", advice, lambda: _entra_id(scope, extra, note), note)


def from_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ProviderError(
            f"This provider needs `{module}`. Install it with `{as_install(extra=extra)}`."
        ) from None


def _aws() -> Fetch:
    credentials = from_extra("boto3", "bedrock").Session().get_credentials()
    if credentials is None:
        raise LookupError("no credentials were found")

    def fetch() -> AwsKeys:
        keys = credentials.get_frozen_credentials()  # It renews those that are about to expire.
        return AwsKeys(keys.access_key, keys.secret_key, keys.token)

    return fetch


def _google(note: Note) -> Fetch:
    request = from_extra("google.auth.transport.requests", "vertex").Request
    credentials, _ = from_extra("google.auth", "vertex").default(scopes=[_GOOGLE_SCOPE])
    note(*(getattr(credentials, name, None) or "" for name in ("refresh_token", "client_secret")))

    def fetch() -> object:
        if not credentials.valid:
            credentials.refresh(request())
        return credentials.token

    return fetch


def _entra_id(scope: str, extra: str, note: Note) -> Fetch:
    note(os.environ.get("IDENTITY_HEADER", ""))  # With it, any process gets a managed identity's tokens.
    identity = from_extra("azure.identity", extra)
    fetch: Fetch = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), scope)
    return fetch
