"""Skills and AGENTS.md in a turn: loading one, `/NAME`, and their part of the system prompt."""

from __future__ import annotations

import difflib
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import ToolError, UsageError
from ..core.events import Emit, Notice
from ..core.settings import Project
from ..core.tools import Tool
from ..permissions.gate import Gate
from ..shield.guard import Guard
from ..tools.files.read import read_tool
from ..tools.files.versions import SeenFiles
from .library import Library, find, invocation, listing, loaded, shipped, shortened, standing


@functools.cache
def _read() -> Tool:
    """Read's rules and policy apply to these files, also where the model is given no file tools."""
    return replace(read_tool(SeenFiles()), group="skills")


class SkillFiles:
    """What an agent remembers of skills from turn to turn."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._latest: Library | None = None
        self._mentioned: set[str] = set()
        self._admitted: dict[str, tuple[int, str, str]] = {}

    def library(self, gate: Gate, guard: Guard) -> Library:
        """The files as they are now. The gate judges each of the project's as it would a Read call."""
        if guard.is_sealed:
            return self._latest or shipped()

        def may_read(path: Path) -> bool:
            if guard.protects(path):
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

    async def admitted(self, what: str, text: str, guard: Guard) -> str:
        """Through the input gate once, so that nobody is asked each turn and the prompt stays the same."""
        if self._admitted.get(what, ())[:2] != (guard.revision, text):
            self._admitted[what] = (guard.revision, text, await guard.instructions(text, what))
        return self._admitted[what][2]


@dataclass
class Skills:
    """One turn's skills. `window` is the model's, in tokens."""

    files: SkillFiles
    library: Library
    window: int | None
    _invoked: dict[str, str] = field(default_factory=dict)

    def load(self, name: str) -> str:
        """A skill's instructions, for the Skill tool."""
        skill = self.library.skills.get(name)
        if skill is None or not (skill.for_the_model or name in self._invoked):
            raise ToolError(f"There is no skill {name!r:.100}. Give a name from the list, exactly.")
        # At about four characters to a token, that is half of the window.
        if self.window and len(skill.body) > self.window * 2:
            raise ToolError(
                f"The skill has {len(skill.body):,} characters, and this model has room for "
                f"{self.window * 2:,}. Shorten it, or use a model with a larger window."
            )
        return loaded(skill, self._invoked.get(name, ""))

    async def listing(self, may_load: Callable[[str], bool], guard: Guard) -> str:
        """For the system prompt of a model that is offered the Skill tool."""
        skills = (each for each in self.library.skills.values() if each.for_the_model and may_load(each.name))
        return await self.files.admitted("list of skills", listing(skills), guard)

    async def standing(self, guard: Guard, emit: Emit) -> str:
        """Each AGENTS.md, for the system prompt."""
        for path, reason in self.library.skipped.items():
            self.files.skip(path, reason, emit)
        parts, room = [], self.window
        for path, text in self.library.standing.items():
            name = self.files.name(path)
            if room is not None and len(text) > room:
                reason = f"it has {len(text):,} characters, and this model has room for {room:,}"
                self.files.skip(path, reason, emit)
            elif admitted := await self.files.admitted(f"project's {name}", text, guard):
                parts.append(standing(name, admitted))
                room = room and room - len(text)
        return "\n\n".join(parts)

    def invoke(self, prompt: str) -> str:
        """The skill that the prompt's first line names, if any, which may then be loaded."""
        typed, arguments = invocation(prompt) or ("", "")
        name = typed.lower()
        if not name or (name not in self.library.skills and os.path.exists(f"/{typed}")):
            return ""
        if name not in self.library.skills:
            raise UsageError(self._missing(name))
        self._invoked[name] = arguments
        return name

    def _missing(self, name: str) -> str:
        for path, reason in self.library.skipped.items():
            if path.parent.name.lower() == name:
                return f"The skill `{self.files.name(path)}` cannot be used: {reason}."
        close = difflib.get_close_matches(name, self.library.skills, 1)
        guess = "".join(f" Did you mean `/{each}`?" for each in close)
        return (
            f"There is no skill `{name}`.{guess} `%agent skills` lists them, and `%agent help` the commands."
        )
