"""Write and Edit: work out a change, show it, and write exactly that."""

import json
import os
import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ...core.artifacts import Artifact, artifact
from ...core.errors import ToolError
from ...core.tools import Arguments, Subject, Tool, ToolContext, ToolResult
from ...system.files import write_atomically
from ...system.loop import uninterrupted
from ..decorator import tool
from .diffs import unified_diff
from .disk import MAX_EDIT_BYTES, Deadline, decode, explained, off_loop, read_whole
from .notebooks import is_notebook
from .versions import SeenFiles, fingerprint

BOM = "\ufeff"
MAX_PENDING = 256
_LINE_END = re.compile(r"(\r\n|\r(?!\n)|(?<!\r)\n)")

# Two agents in one process must not both check a file and then both replace it.
_WRITING = threading.Lock()

Rewrite = Callable[[str | None], str]


@dataclass(frozen=True)
class FileChange:
    name: str
    path: Path
    old: bytes | None
    new: bytes

    @property
    def identity(self) -> object:
        return self.path, fingerprint(self.old), fingerprint(self.new)

    def view(self) -> Artifact:
        diff = unified_diff(None if self.old is None else self.old.decode(), self.new.decode(), self.name)
        return artifact("diff", {"path": self.name, "diff": diff}, title=self.name)


class FileEditor:
    def __init__(self, seen: SeenFiles) -> None:
        self._seen = seen
        self._shown: dict[str, object] = {}

    def show(self, name: str, rewrite: Rewrite, context: ToolContext) -> Artifact:
        with explained(name):
            change = self._plan(name, rewrite, context)
        self._shown[context.call_id] = change.identity
        for refused in list(self._shown)[:-MAX_PENDING]:
            self._shown.pop(refused, None)
        return change.view()

    async def apply(self, name: str, rewrite: Rewrite, context: ToolContext) -> ToolResult:
        def work(deadline: Deadline) -> ToolResult:
            with _WRITING:
                change = self._plan(name, rewrite, context)
                if self._shown.pop(context.call_id, change.identity) != change.identity:
                    raise ToolError(f"{name} has changed since the diff was shown. Read it again.")
                if change.new == change.old:
                    return ToolResult(f"{name} already has this content.")
                deadline.left()
                write_atomically(change.path, change.new)
                self._seen.note(change.path, change.new)
            done = "Created" if change.old is None else "Updated"
            return ToolResult(f"{done} {name}.", artifacts=(change.view(),))

        return await uninterrupted(off_loop(name, work))

    def _plan(self, name: str, rewrite: Rewrite, context: ToolContext) -> FileChange:
        path = context.access.resolve(name)
        old = read_whole(path, MAX_EDIT_BYTES) if path.exists() else None
        # First, since a preview comes before any approval, and other errors tell of the content.
        if old:
            self._seen.require(path, old, name)
        before = None if old is None else decode(old, name)
        if old is not None and not os.access(path, os.W_OK):
            raise ToolError(f"{name} is read-only. Ask the user whether it should be changed.")
        after = rewrite(before and before.removeprefix(BOM))
        if before and before.startswith(BOM):
            after = BOM + after.removeprefix(BOM)
        if is_notebook(path):
            _require_notebook(after, name)
        try:
            return FileChange(name, path, old, after.encode())
        except UnicodeEncodeError:
            raise ToolError(
                "The new text has half of a surrogate pair. Write the character itself."
            ) from None


def _require_notebook(text: str, name: str) -> None:
    """Read shows a notebook as cells, and writing that back would destroy it."""
    try:
        json.loads(text.removeprefix(BOM))["cells"]
    except (ValueError, LookupError, TypeError):
        raise ToolError(f"{name} would not be valid notebook JSON. Use nbformat in Python.") from None


def change_tools(seen: SeenFiles) -> list[Tool]:
    changes = FileEditor(seen)
    subject = Subject("path", "file_path")

    def show_write(given: Arguments, context: ToolContext) -> Artifact:
        return changes.show(given["file_path"], partial(_overwritten, given["content"]), context)

    def show_edit(given: Arguments, context: ToolContext) -> Artifact:
        rewrite = partial(_edited, given["old_string"], given["new_string"], given.get("replace_all", False))
        return changes.show(given["file_path"], rewrite, context)

    @tool(name="Write", capability="write", group="files", subject=subject, view=show_write)
    async def write(context: ToolContext, file_path: str, content: str) -> ToolResult:
        """Create a text file, or replace one that you have Read."""
        return await changes.apply(file_path, partial(_overwritten, content), context)

    @tool(name="Edit", capability="write", group="files", subject=subject, view=show_edit)
    async def edit(
        context: ToolContext, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> ToolResult:
        """Replace exact text in a file that you have Read. old_string must be unique, unless replace_all."""
        return await changes.apply(file_path, partial(_edited, old_string, new_string, replace_all), context)

    return [write, edit]


def _overwritten(content: str, before: str | None) -> str:
    return _with_line_ends(content, before or "", None)


def _edited(old: str, new: str, everywhere: bool, before: str | None) -> str:
    """Replace `old`, whichever line ends the file has. All other text stays as it is."""
    if before is None:
        raise ToolError("The file does not exist. Write creates one.")
    if not old or old == new:
        raise ToolError("old_string must be some text of the file, and differ from new_string.")
    line_end = _LINE_END.pattern if "\r" in before else "\n"  # Plain text is far quicker to find.
    pattern = re.compile(line_end.join(map(re.escape, _LINE_END.split(old)[::2])))
    first = pattern.search(before)
    if not first:
        raise ToolError(
            "old_string is not in the file. Copy it exactly, with its indentation and without line numbers. "
            "In a notebook, it must match the raw JSON."
        )
    repeats = bool(pattern.search(before, first.start() + 1))
    count = sum(1 for _ in pattern.finditer(before)) if repeats else 1
    if repeats and not everywhere:
        raise ToolError(
            f"old_string is in {max(count, 2)} places. Add the text around one, or set replace_all."
        )
    if count * len(new) > MAX_EDIT_BYTES:
        raise ToolError(f"This would write over {MAX_EDIT_BYTES // 1_000_000} MB. Use Python for it.")
    usual = _usual_line_end(before)
    replacement = cache(lambda replaced: _with_line_ends(new, replaced, usual))
    return pattern.sub(lambda match: replacement(match[0]), before, count)


def _usual_line_end(text: str) -> str | None:
    both = text.count("\r\n")
    counts = {"\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _with_line_ends(text: str, replaced: str, fallback: str | None) -> str:
    """A line that stays keeps its own end, since a file can mix them. A new line gets the usual one."""
    usual = _usual_line_end(replaced) or fallback
    kept: defaultdict[str, deque[str]] = defaultdict(deque)
    if "\r" in replaced:
        wanted, old = set(_LINE_END.split(text)), _LINE_END.split(replaced)
        for line, end in zip(old[::2], old[1::2], strict=False):
            if line in wanted:
                kept[line].append(end)
    parts = _LINE_END.split(text)
    for n in range(1, len(parts), 2):
        ends = kept.get(parts[n - 1])
        parts[n] = ends.popleft() if ends else usual or parts[n]
    return "".join(parts)
