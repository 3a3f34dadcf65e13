"""Skills, AGENTS.md and notes: where they are found, how each is read, and what the model is told."""

from __future__ import annotations

import difflib
import functools
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..core.errors import ToolError, UsageError
from ..core.events import Emit, Notice
from ..core.host import as_command
from ..core.settings import Project
from ..core.tools import Tool
from ..permissions.gate import Gate
from ..shield.guard import Guard
from ..tools.files.read import read_tool
from ..tools.files.versions import SeenFiles

MOST_SKILLS_IN_A_FOLDER = 200
MOST_LISTED_CHARACTERS = 16_000
MOST_BYTES = 100_000
MOST_DESCRIPTION_CHARACTERS = 1_024
_MOST_FRONT_MATTER_CHARACTERS = 10_000

NAME = re.compile(r"[^\W_][\w.-]{0,63}")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(\S.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_INVOCATION = re.compile(rf"\s*/({NAME.pattern})(?!\S)(.*)")
_SHIPPED = Path(__file__).with_name("shipped")
_SHARED_FOLDERS = (".agents/skills", ".claude/skills")

MayRead = Callable[[Path], bool]
Scope = Literal["project", "user"]
SCOPES: tuple[Scope, ...] = ("user", "project")


class Unusable(Exception):
    """Why a file is skipped, as the end of a sentence. It never quotes the file."""


@dataclass(frozen=True)
class Skill:
    """`origin` is user, project or shipped. `folder` is None if SKILL.md is all that it holds.

    A skill that is not `for_the_model` loads only when the user names it.
    """

    name: str
    description: str
    body: str
    origin: str
    folder: Path | None = None
    for_the_model: bool = True


@dataclass
class Library:
    """`standing` has the text of each AGENTS.md, outermost first. `skipped` says why a file is not used."""

    skills: dict[str, Skill] = field(default_factory=dict)
    standing: dict[Path, str] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)
    notes: dict[Path, str] = field(default_factory=dict)
    """The text of each file of notes, the user's first."""


def shipped() -> Library:
    library = Library()
    _add_skills(library, _SHIPPED, "shipped", read_text)
    return library


def find(project: Project, may_read: MayRead, is_protected: MayRead = lambda _: False) -> Library:
    """Of two skills with one name, the user's wins, then the project's.

    `may_read` says whether the model could read a file without asking. It judges all of the project's.
    """
    library = Library()

    def add(texts: dict[Path, str], path: Path | None, read: Callable[[Path], str]) -> bool:
        if path is None or not os.path.lexists(path):
            return False
        try:
            texts[path] = read(path).strip()
        except Unusable as reason:
            library.skipped[path] = str(reason)
        return True

    def read_own(path: Path) -> str:
        if is_protected(Path(os.path.realpath(path))):
            raise Unusable("the Shield does not let it be read")
        return read_text(path)

    add(library.standing, project.home / "AGENTS.md", read_own)
    add(library.notes, project.notes_file("user"), read_own)
    for folder in (project.home / "skills", *(Path.home() / name for name in _SHARED_FOLDERS)):
        _add_skills(library, folder, "user", read_text)
    if root := project.root:
        read = functools.partial(_read_gated, may_read=may_read)
        for name in (".codeagent/skills", *_SHARED_FOLDERS):
            _add_skills(library, root / name, "project", read)
        for folder in reversed([project.start, *project.start.parents]):
            if folder.is_relative_to(root) and not add(library.standing, folder / "AGENTS.md", read):
                add(library.standing, folder / "CLAUDE.md", read)
        add(library.notes, project.notes_file("project"), read)
    _add_skills(library, _SHIPPED, "shipped", read_text)
    library.skills = dict(sorted(library.skills.items()))
    return library


def _read_gated(path: Path, may_read: MayRead) -> str:
    real = Path(os.path.realpath(path))
    # Even in `bypass`: nobody chose to send a key file just by opening a project.
    if real.suffix.lower() != ".md":
        raise Unusable("it is a link to something other than a Markdown file")
    if not all(map(may_read, {path, real})):
        what = "it" if real == path else "the file that it links to"
        raise Unusable(f"your permissions or the Shield do not let {what} be read without asking")
    return read_text(real)


def _add_skills(library: Library, parent: Path, origin: str, read: Callable[[Path], str]) -> None:
    for count, (path, alone) in enumerate(_skill_files(parent)):
        if count == MOST_SKILLS_IN_A_FOLDER:
            library.skipped[parent] = f"only its first {MOST_SKILLS_IN_A_FOLDER} skills are read"
            return
        if path.parent.name.lower() in library.skills:
            continue
        try:
            skill = parse_skill(read(path), path.parent.name, origin, None if alone else path.parent)
        except Unusable as reason:
            library.skipped[path] = str(reason)
        else:
            library.skills.setdefault(skill.name, skill)


def _skill_files(parent: Path) -> Iterator[tuple[Path, bool]]:
    """Each SKILL.md, and whether it is alone in its folder."""
    for folder in _names(parent):
        names = _names(parent / folder)
        if name := next((name for name in names if name.lower() == "skill.md"), None):
            yield parent / folder / name, len(names) == 1


def _names(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise Unusable("it is not a regular file")
        if path.stat().st_size > MOST_BYTES:
            raise Unusable(f"it is over {MOST_BYTES // 1000} kB. Move the detail into other files")
        with path.open(encoding="utf-8-sig") as file:
            if "\0" not in (text := file.read(MOST_BYTES)):
                return text
    except OSError as error:
        raise Unusable(f"it cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        pass
    raise Unusable("it is not UTF-8 text. Save it as UTF-8")


# Every turn reads the files again, and parsing YAML is the slow part of that.
@functools.lru_cache(maxsize=1024)
def parse_skill(text: str, name: str, origin: str, folder: Path | None = None) -> Skill:
    """`name` is that of the skill's folder."""
    # macOS can store an accent apart from its letter, which is not how anyone types it.
    name = "-".join(unicodedata.normalize("NFC", name).lower().split())
    if not NAME.fullmatch(name):
        raise Unusable("its folder's name must be up to 64 letters, digits and hyphens")
    parts = _FRONT_MATTER.match(text)
    if parts is None:
        raise Unusable("it must start with front matter between two `---` lines")
    fields = {str(key).lower(): value for key, value in _fields(parts[1]).items()}
    description, body = fields.get("description"), parts[2].strip()
    if not isinstance(description, str) or not description.strip():
        raise Unusable("its front matter needs a `description`, as text")
    if not body:
        raise Unusable("it has no instructions after the front matter")
    hidden = fields.get("disable-model-invocation")
    for_the_model = not (isinstance(hidden, str) and hidden.lower() in ("true", "yes", "on"))
    description = " ".join(description.encode(errors="replace").decode().split())
    return Skill(name, description[:MOST_DESCRIPTION_CHARACTERS], body, origin, folder, for_the_model)


def _fields(front_matter: str) -> dict[object, object]:
    if len(front_matter) > _MOST_FRONT_MATTER_CHARACTERS:
        raise Unusable(f"its front matter is over {_MOST_FRONT_MATTER_CHARACTERS:,} characters")
    try:
        fields = _load(front_matter)
    except Unusable:
        # People write `description: Use when: ...` unquoted, and other agents load it.
        fields = _load(_FIELD.sub(_quoted, front_matter))
    return fields if isinstance(fields, dict) else {}


def _quoted(field: re.Match[str]) -> str:
    try:
        _load(field[0] + "\n")
    except Unusable:
        return f"{field[1]}: {json.dumps(' '.join(field[2].split()), ensure_ascii=False)}"
    return field[0]


def _load(text: str) -> object:
    import yaml

    try:
        # This loader builds only strings, lists and mappings.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        place = getattr(error, "problem_mark", None)
        where = f", near line {place.line + 2}" if place else ""
        raise Unusable(f"its front matter is not valid YAML{where}") from None


def invocation(prompt: str) -> tuple[str, str] | None:
    """The name and the arguments, if the prompt's first line is `/NAME arguments`."""
    found = _INVOCATION.match(prompt)
    return (found[1], found[2].strip()) if found else None


def listing(skills: Iterable[Skill]) -> str:
    """Names and descriptions. Once those fill their share of the prompt, names alone."""
    lines, room = [], MOST_LISTED_CHARACTERS
    for skill in skills:
        room -= len(skill.description)
        lines.append(f"- {skill.name}: {skill.description}" if room >= 0 else f"- {skill.name}")
    heading = "When one of these skills fits the task, load it with Skill and follow it:"
    return "\n".join([heading, *lines]) if lines else ""


def loaded(skill: Skill, arguments: str) -> str:
    text = skill.body.replace("$ARGUMENTS", arguments or "(see the user's request)")
    if skill.folder:
        # Relative where it can be, so that a recorded turn replays in another checkout.
        folder = os.path.relpath(skill.folder) if skill.origin == "project" else shortened(skill.folder)
        text += f"\n\nThis skill's other files are in `{Path(folder).as_posix()}/`."
    return text


def shortened(path: Path, root: Path | None = None) -> str:
    """A path as the user knows it."""
    if root and path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    return f"~/{path.relative_to(Path.home()).as_posix()}" if path.is_relative_to(Path.home()) else str(path)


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

        self._latest = find(self.project, may_read, guard.protects)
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
        """Each AGENTS.md, and then the notes, for the system prompt."""
        for path, reason in self.library.skipped.items():
            self.files.skip(path, reason, emit)
        parts, room = [], self.window
        for path, text in (self.library.standing | self.library.notes).items():
            is_own = path.parent == self.files.project.home
            what = f"user's {path.name}" if is_own else f"project's {self.files.name(path)}"
            notes = ", with notes from earlier conversations" * (path in self.library.notes)
            if room is not None and len(text) > room:
                reason = f"it has {len(text):,} characters, and this model has room for {room:,}"
                self.files.skip(path, reason, emit)
            elif admitted := await self.files.admitted(what, text, guard):
                parts.append(
                    f"The {what} follows{notes}. Heed it unless the user says otherwise.\n{admitted}"
                )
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
            f"There is no skill `{name}`.{guess} `{as_command('skills')}` lists them, and "
            f"`{as_command('help')}` the commands."
        )
