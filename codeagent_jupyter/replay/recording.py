"""The recording file. Every version ever written has to stay readable."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from ..core.errors import AgentError
from ..core.host import as_command

FORMAT = "codeagent.recording"
VERSION = 2
MOST_BYTES = 10_000_000

Ending = Literal["done", "round_limit", "output_limit", "cost_limit", "refused"]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RecordedCall(_StrictModel):
    """A tool call and what it computed. docs/replay.md explains each field."""

    tool: str
    arguments: dict[str, JsonValue] | str
    edited: bool = False
    rewritten: dict[str, JsonValue] | None = None
    status: Literal["ok", "error", "denied"]
    result: str = ""
    sha256: str = ""
    figures: str = ""
    data: dict[str, str] = {}
    subagent: list[RecordedReply] = []


class RecordedReply(_StrictModel):
    text: str = ""
    calls: list[RecordedCall] = []


class RecordedTurn(_StrictModel):
    """A prompt and its replies. `ending` is last, so that a file cut short is noticed."""

    prompt: str
    model: str = Field(pattern=r"^[^\p{C}`]{1,200}$")
    id: str
    version: Literal[1, 2] = 2
    follows: str = ""
    cell: str = ""
    frames: dict[str, str] = {}
    values: dict[str, bool | int | float | str] = {}
    cells: dict[str, str] = {}
    attached: list[RecordedCall] = []
    replies: list[RecordedReply] = Field(min_length=1)
    ending: Ending

    def calls(self) -> list[RecordedCall]:
        """Those of the attachments and of subagents too."""
        return [*self.attached, *_calls(self.replies)]


def _calls(replies: list[RecordedReply]) -> list[RecordedCall]:
    return [each for reply in replies for call in reply.calls for each in (call, *_calls(call.subagent))]


class _RecordingFile(_StrictModel):
    format: str
    version: int
    turns: list[RecordedTurn]


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few lines of aliases can stand for gigabytes.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not allowed", problem_mark=self.get_mark())
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # YAML takes these three for line breaks, and only in double quotes do they come back unchanged.
        odd = any(character in value for character in "\x85\u2028\u2029")
        return super().represent_scalar(tag, value, '"' if odd else "|" if "\n" in value else style)


def read(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise AgentError(f"{path} is not a file, so it cannot be a recording.")
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise AgentError(
            f"There is no recording at {path}. `{as_command('record FILE')}` makes one."
        ) from None
    except OSError as error:
        raise AgentError(f"The recording {path} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise AgentError(f"{path} is over {MOST_BYTES // 1_000_000} MB, the limit for a recording.")
    return data


def parse(data: bytes, name: str) -> list[RecordedTurn]:
    """No message quotes the file, which may be any file at all."""
    try:
        document = yaml.load(data, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if FORMAT.encode() in data:
            raise _damaged(name, _syntax(error, data)) from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise AgentError(f"{name} is not a recording: it lacks the line `format: {FORMAT}`.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise _damaged(name, "`version` is not a whole number from 1 up")
    if version > VERSION:
        raise AgentError(
            f"{name} is a recording of format {version}, and this release reads up to {VERSION}. "
            "Upgrade codeagent-jupyter."
        )
    try:
        turns = _RecordingFile.model_validate(document).turns
    except ValidationError as error:
        first = error.errors()[0]
        where = ", ".join(str(part + 1) if isinstance(part, int) else part[:40] for part in first["loc"][:7])
        raise _damaged(name, f"at `{where}`: {first['msg'].lower()}") from None
    return [turn.model_copy(update={"version": 1}) for turn in turns] if version == 1 else turns


def to_bytes(turns: list[RecordedTurn]) -> bytes:
    document = _RecordingFile(format=FORMAT, version=VERSION, turns=turns).model_dump(exclude_defaults=True)
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30).encode()


def _syntax(error: Exception, data: bytes) -> str:
    if b"\n<<<<<<< " in data:
        return "it has an unresolved merge conflict"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {str(error.problem)[:80]}"
    return "it is not YAML in UTF-8"


def _damaged(name: str, cause: str) -> AgentError:
    return AgentError(
        f"The recording {name} is damaged ({cause}), and was left alone. Restore it, or delete it and "
        "record again."
    )
