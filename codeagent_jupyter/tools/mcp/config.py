"""One entry of the usual `mcpServers` JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, ValidationError

from ...core.errors import SettingsError

MIN_SECRET_CHARS = 8

# With no `__` inside or `_` at an end, the rule `mcp__a__*` can only mean the server `a`.
_NAME = re.compile(r"(?=.{1,40}\Z)[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|cookie|signature|(?<![a-z])pat$", re.I)
_NOT_SECRET_NAME = re.compile(r"(url|uri|path|file|dir|mode|type|method|author)$", re.I)
_FLAG = re.compile(r"-[\w-]+")
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{24,}")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Other clients' own grants and tuning. Passing them over permits nothing.
_FOREIGN_KEYS = ("autoApprove", "alwaysAllow", "trust", "timeout")


class _ServerEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False
    description: str = ""


@dataclass(frozen=True, repr=False)
class ServerConfig:
    """With its variables filled in. `unusable` says why it cannot be started, if so."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    unusable: str = ""

    def secrets(self) -> set[str]:
        return {value for value in self._credentials() if len(value) >= MIN_SECRET_CHARS}

    def _credentials(self) -> Iterator[str]:
        flags = [
            (flag, value) for flag, value in pairwise(self.args) if _FLAG.fullmatch(flag) and value[:1] != "-"
        ]
        joined = [(part[0], part[2].strip()) for arg in self.args for part in map(arg.partition, "=:")]
        query = parse_qsl(self.url.partition("?")[2])
        named = [*self.env.items(), *self.headers.items(), *self.variables.items(), *flags, *joined, *query]
        for name, value in named:
            if _SECRET_NAME.search(name) and not _NOT_SECRET_NAME.search(name):
                yield value
                yield re.sub(r"(?i)^(bearer|basic|token) +", "", value)
        yield from filter(
            _TOKEN.fullmatch, (*self.env.values(), *self.headers.values(), *self.variables.values())
        )
        for text in (self.url, *self.args, *self.env.values()):
            yield from _URL_PASSWORD.findall(text)


def parse(name: str, given: object, variables: Mapping[str, str]) -> ServerConfig | None:
    """None for a disabled server. No message quotes a value, since it may be a credential."""
    entry = _checked(name, given)
    if entry.disabled:
        return None
    used: dict[str, str] = {}
    unset: set[str] = set()

    def value(match: re.Match[str]) -> str:
        variable, default = match.groups()
        if variables.get(variable):
            return used.setdefault(variable, variables[variable])
        if default is None and variable not in variables:
            unset.add(variable)
        return default or ""

    def filled(text: str) -> str:
        return _VARIABLE.sub(value, text)

    config = ServerConfig(
        command=filled(entry.command),
        args=tuple(map(filled, entry.args)),
        env={key: filled(text) for key, text in entry.env.items()},
        cwd=filled(entry.cwd),
        url=filled(entry.url),
        headers={key: filled(text).strip() for key, text in entry.headers.items()},
        variables=used,
        unusable=_unusable(entry, unset),
    )
    if entry.url and not unset and not _is_http(config.url):
        raise _malformed(name, "`url` must be a whole http:// or https:// URL")
    return config


def check_servers(servers: Mapping[str, object], source: str) -> None:
    """Raise SettingsError, naming `source`, for a malformed entry."""
    for name, given in servers.items():
        try:
            _checked(name, given)
        except SettingsError as error:
            raise SettingsError(f"{source}: {error}") from None


def _unusable(entry: _ServerEntry, unset: set[str]) -> str:
    if entry.type == "sse":
        return "the older SSE transport is not supported, so give the server's streamable HTTP URL"
    return f"the environment does not set {', '.join(sorted(unset))}" if unset else ""


def _checked(name: str, given: object) -> _ServerEntry:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise _malformed(name, "its name must be up to 40 letters, digits, `-` and single inner `_`")
    if not isinstance(given, Mapping):
        raise _malformed(name, "it must be an object with a `command` or a `url`")
    try:
        entry = _ServerEntry.model_validate({k: v for k, v in given.items() if k not in _FOREIGN_KEYS})
    except ValidationError as error:
        first = error.errors()[0]
        unknown = f"no such key (there are: {', '.join(_ServerEntry.model_fields)})"
        problem = unknown if first["type"] == "extra_forbidden" else first["msg"]
        raise _malformed(name, f"`{'.'.join(map(str, first['loc']))}`: {problem}") from None
    if bool(entry.command) == bool(entry.url):
        raise _malformed(name, "it needs either a `command` or a `url`")
    if entry.type and (entry.type == "stdio") != bool(entry.command):
        raise _malformed(
            name, f"the type {entry.type} does not go with a `{'url' if entry.url else 'command'}`"
        )
    return entry


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)


def _malformed(name: str, problem: str) -> SettingsError:
    return SettingsError(
        f"The MCP server `{name}`: {problem}. Correct it under `mcpServers` in your settings."
    )
