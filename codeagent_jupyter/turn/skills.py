"""Skills and AGENTS.md in a turn: the Skill tool, `/NAME`, and their part of the system prompt."""

from __future__ import annotations

import difflib
import functools
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import AgentError, ToolError, UsageError
from ..core.events import Emit, Notice
from ..core.settings import Project
from ..core.tools import Subject, Tool, ToolResult
from ..permissions.gate import Gate
from ..shield.kernel import KERNEL
from ..shield.screen import Screen
from ..skills.library import Library, find, invocation, listing, loaded, shipped, shortened, standing
from ..tools.decorator import tool
from ..tools.files.read import read_tool
from ..tools.files.versions import SeenFiles
from .attachments import fetching
from .pipeline import Pipeline


@functools.cache
def _read() -> Tool:
    """Read's rules and policy apply to these files, also where the model is given no file tools."""
    return replace(read_tool(SeenFiles()), group="skills")


class Shelf:
    """What an agent remembers of skills from turn to turn."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._latest: Library | None = None
        self._mentioned: set[str] = set()
        self._admitted: dict[str, tuple[int, str, str]] = {}

    def library(self, gate: Gate) -> Library:
        """The files as they are now. The gate judges each of the project's as it would a Read call."""
        shield = KERNEL.shield
        if shield and shield.code_ran_at is not None:
            # Under Strict, the model's code could have put rows into any of these files or their names.
            return self._latest or shipped()

        def may_read(path: Path) -> bool:
            if shield:
                from ..shield.calls import is_protected

                if is_protected(path, shield):
                    return False
            return gate.judge(_read(), {"file_path": str(path)}).decision == "allow"

        self._latest = find(self.project, may_read)
        return self._latest

    def name(self, path: Path) -> str:
        return shortened(path, self.project.root)

    def skip(self, path: Path, reason: str, emit: Emit) -> None:
        """Each problem is mentioned once. `%agent skills` lists them all."""
        if (text := f"`{self.name(path)}` was skipped: {reason}.") not in self._mentioned:
            self._mentioned.add(text)
            emit(Notice(text, "warning"))

    async def admitted(self, what: str, text: str, screen: Screen) -> str:
        """Through the input gate once, so that nobody is asked each turn and the prompt stays the same."""
        if self._admitted.get(what, ())[:2] != (screen.revision, text):
            self._admitted[what] = (screen.revision, text, await screen.instructions(text, what))
        return self._admitted[what][2]


@dataclass
class Skills:
    """One turn's skills. `window` is the model's, in tokens."""

    shelf: Shelf
    library: Library
    window: int | None
    _invoked: dict[str, str] = field(default_factory=dict)

    def tool(self) -> Tool:
        @tool(name="Skill", capability="read", group="skills", subject=Subject("text", "name"))
        async def load(name: str) -> ToolResult:
            """Load a skill's instructions."""
            skill = self.library.skills.get(name)
            if skill is None or not (skill.for_the_model or name in self._invoked):
                raise ToolError(f"There is no skill {name!r:.100}. Give a name from the list, exactly.")
            # At about four characters to a token, that is half of the window.
            if self.window and len(skill.body) > self.window * 2:
                raise ToolError(
                    f"The skill has {len(skill.body):,} characters, and this model has room for "
                    f"{self.window * 2:,}. Shorten it, or use a model with a larger window."
                )
            return ToolResult(loaded(skill, self._invoked.get(name, "")))

        return load

    async def listing(self, gate: Gate, screen: Screen) -> str:
        """For the system prompt of a model that is offered the Skill tool."""
        load = self.tool()
        text = listing(
            skill
            for skill in self.library.skills.values()
            if skill.for_the_model and gate.judge(load, {"name": skill.name}).decision != "deny"
        )
        return await self.shelf.admitted("list of skills", text, screen)

    async def standing(self, screen: Screen, emit: Emit) -> str:
        """Each AGENTS.md, for the system prompt."""
        for path, reason in self.library.skipped.items():
            self.shelf.skip(path, reason, emit)
        parts, room = [], self.window
        for path, text in self.library.standing.items():
            name = self.shelf.name(path)
            if room is not None and len(text) > room:
                reason = f"it has {len(text):,} characters, and this model has room for {room:,}"
                self.shelf.skip(path, reason, emit)
            elif admitted := await self.shelf.admitted(f"project's {name}", text, screen):
                parts.append(standing(name, admitted))
                room = room and room - len(text)
        return "\n\n".join(parts)

    async def expanded(self, prompt: str, pipeline: Pipeline) -> str:
        """The prompt, after the skill that its first line names. Loading that is a call like any other."""
        typed, arguments = invocation(prompt) or ("", "")
        name = typed.lower()
        if not name or (name not in self.library.skills and os.path.exists(f"/{typed}")):
            return prompt
        if name not in self.library.skills:
            raise UsageError(self._missing(name))
        self._invoked[name] = arguments
        [result] = await pipeline.fetch([fetching("Skill", name=name)])
        if result.is_error:
            raise AgentError(f"The skill `{name}` was not loaded. {result.text}")
        return f"{result.text}\n\nFollow the skill above for this request:\n{prompt}"

    def _missing(self, name: str) -> str:
        for path, reason in self.library.skipped.items():
            if path.parent.name.lower() == name:
                return f"The skill `{self.shelf.name(path)}` cannot be used: {reason}."
        close = difflib.get_close_matches(name, self.library.skills, 1)
        guess = "".join(f" Did you mean `/{each}`?" for each in close)
        return (
            f"There is no skill `{name}`.{guess} `%agent skills` lists them, and `%agent help` the commands."
        )
