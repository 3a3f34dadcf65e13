"""Running a command hook: JSON on stdin, and an exit code or JSON in reply. An approval in it is ignored."""

from __future__ import annotations

import asyncio
import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from ..system.processes import kill_group, start_shell
from .outcomes import HookFailure, HookResult

MAX_OUTPUT_BYTES = 1_000_000

# The second is the name that existing hook scripts use.
_PROJECT_VARIABLES = ("CODEAGENT_PROJECT_DIR", "CLAUDE_PROJECT_DIR")
_PATH_ARGUMENTS = {
    "Read": "file_path",
    "Write": "file_path",
    "Edit": "file_path",
    "Glob": "path",
    "Grep": "path",
}


async def run_command(
    command: str, folder: Path, environ: Mapping[str, str], payload: dict[str, Any]
) -> HookResult:
    # Files, not pipes: nothing blocks on a hook that ignores its input or leaves a child running.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        text = json.dumps(_with_real_path(payload), default=str, ensure_ascii=False)
        stdin.write(text.encode(errors="backslashreplace"))
        stdin.seek(0)
        process = start_shell(
            for_cmd(command) if os.name == "nt" else command,
            "bash",
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=folder,
            env={**environ, **dict.fromkeys(_PROJECT_VARIABLES, str(folder))},
        )
        try:
            code = await _exit_code(process, stdout, stderr)
        except BaseException:
            kill_group(process)
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.5)
            raise
        return _read_reply(payload["hook_event_name"], code, _text(stdout), _text(stderr))


def for_cmd(command: str) -> str:
    """On Windows a hook runs in cmd, which spells the project's variables another way."""
    names = "|".join(_PROJECT_VARIABLES)
    return re.sub(rf"\$(?:({names})\b|\{{({names})\}})", r"%\1\2%", command)


def _with_real_path(payload: dict[str, Any]) -> dict[str, Any]:
    """A command runs in the project's folder, where a path relative to the notebook names another file."""
    arguments, key = payload.get("tool_input", {}), _PATH_ARGUMENTS.get(payload.get("tool_name", ""))
    if not isinstance(path := arguments.get(key), str):
        return payload
    real = os.path.realpath(os.path.join(payload["cwd"], os.path.expanduser(path)))
    return payload | {"tool_input": {**arguments, key: real}}


async def _exit_code(process: subprocess.Popen[bytes], *outputs: IO[bytes]) -> int:
    while True:
        code = process.poll()
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > MAX_OUTPUT_BYTES:
            raise HookFailure(f"printed more than {MAX_OUTPUT_BYTES:,} bytes")
        if code is not None:
            return code
        await asyncio.sleep(0.005)


def _text(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read(MAX_OUTPUT_BYTES).decode("utf-8-sig", errors="replace").strip()


T = TypeVar("T")
D = TypeVar("D")

_PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")


def _read_reply(event: str, code: int, stdout: str, stderr: str) -> HookResult:
    if code == 2:
        return HookResult(blocked=stderr or stdout)
    if code != 0:
        raise HookFailure(f"exited with code {code}" + (f": {stderr[-500:]}" if stderr else ""))
    if event in _PRINTS_CONTEXT and not stdout.startswith("{"):
        return HookResult(context=stdout)
    # A stray line printed before the answer must not turn a refusal into silence.
    start = re.search(r"^\s*\{", stdout, re.MULTILINE)
    if start is None:
        return HookResult()
    try:
        return _from_json(json.loads(stdout[start.end() - 1 :]))
    except ValueError as error:
        raise HookFailure(f"printed malformed JSON ({error})") from None


def _from_json(reply: dict[str, Any]) -> HookResult:
    fields = reply | _field(reply, "hookSpecificOutput", dict, {})
    nested = fields["decision"] if isinstance(fields.get("decision"), dict) else {}
    said = (
        reply.get("decision"),
        fields.get("decision"),
        fields.get("permissionDecision"),
        nested.get("behavior"),
    )
    decisions = [decision for decision in said if decision is not None and decision is not nested]
    for decision in decisions:
        if decision not in ("allow", "approve", "ask", "deny", "block"):
            raise HookFailure(f"gave the unknown decision {decision!r}")
    ends_turn = not _field(reply, "continue", bool, True)
    refused = "deny" in decisions or "block" in decisions or ends_turn
    reasons = [fields.get(key) for key in ("permissionDecisionReason", "reason")]
    reasons.insert(0 if ends_turn else 2, fields.get("stopReason"))
    message = _field(fields, "systemMessage", str, "")
    return HookResult(
        blocked=str(next(filter(None, reasons), nested.get("message", ""))) if refused else None,
        arguments=_field(fields, "updatedInput", dict, None),
        ask="ask" in decisions,
        ends_turn=ends_turn,
        context=_field(fields, "additionalContext", str, ""),
        warnings=(message,) if message else (),
    )


def _field(fields: Mapping[str, Any], key: str, kind: type[T], default: D) -> T | D:
    value = fields.get(key)
    if value is None:
        return default
    if not isinstance(value, kind):
        raise HookFailure(f"gave {key} as {type(value).__name__}, not {kind.__name__}")
    return value
