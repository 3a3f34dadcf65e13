"""Glob and Grep."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import ToolError
from ...core.tools import Shown, Subject, ToolContext, ToolResult
from ..decorator import tool
from .delimited import under_headings
from .disk import Deadline, bounded_lines, is_binary, off_loop, open_regular, read_whole
from .notebooks import MAX_NOTEBOOK_BYTES, as_cells, is_notebook
from .read import LONGEST_LINE, MARGIN_CHARS, PAGE_CHARS, without_private_keys
from .walk import UNREADABLE, Walk

if TYPE_CHECKING:
    from regex import Pattern

MAX_RESULTS = 200
SHOWN_CHARS = 300
SECONDS_PER_LINE = 1.0
SIEVE_SECONDS = 0.02
MAX_REPEATS = 200_000
# What could see past a line's end, or not give it back: lookaround, flags, `\A`, `\Z`, `*+` and the like.
_BOUND_TO_ONE_LINE = re.compile(r"\((?:\?(?!:|i\))|\*)|\\[AGKRXZz]|[*+?}]\+")

BINARY = "as binary or UTF-16 files"
NOT_UTF8 = "in part, as files that are not UTF-8 (search them in Python with the right encoding)"
TOO_LONG = f"in part, as lines of over {LONGEST_LINE:,} characters"


@tool(name="Glob", capability="read", group="files", subject=Subject("path", "path"))
async def glob(
    context: ToolContext, pattern: str, path: str | None = None, include_ignored: bool = False
) -> ToolResult:
    """List files under the folder `path` that match a pattern such as **/*.{csv,py}, with their sizes.
    Honours .gitignore, where data often is."""

    def work(deadline: Deadline) -> ToolResult:
        # So that code made from these names works in another checkout too.
        upward = Path(path or ".").parts[:1] == ("..",)
        walk = Walk(context.access, path, include_ignored, deadline, upward=upward)
        if not walk.root.is_dir():
            raise ToolError(f"{path} is not a folder.")
        return _report((walk.name(p) + _ending(p) for p in walk.matches(pattern)), walk, names=True)

    return await off_loop(path or ".", work)


@tool(name="Grep", capability="read", group="files", subject=Subject("path", "path"))
async def grep(
    context: ToolContext,
    pattern: str,
    path: str | None = None,
    glob: str | None = None,
    ignore_case: bool = False,
    files_only: bool = False,
    include_ignored: bool = False,
) -> ToolResult:
    """Find lines that match a regex in the file or folder `path`. Honours .gitignore.

    Args:
        glob: Only these files, such as *.py
    """

    def hits(walk: Walk, deadline: Deadline) -> Iterator[str]:
        compiled = _compile(pattern, ignore_case)
        sieve = _sieve(compiled)
        wanted = glob or "*"
        for file in walk.matches(wanted if "/" in wanted else f"**/{wanted}"):
            if sieve and _has_no_match(file, sieve):
                continue
            for number, text in _search(file, compiled, walk, deadline, context):
                yield walk.name(file) if files_only else f"{walk.name(file)}:{number}:{text}"
                if files_only:
                    break

    def work(deadline: Deadline) -> ToolResult:
        walk = Walk(context.access, path, include_ignored, deadline)
        return _report(hits(walk, deadline), walk)

    return await off_loop(path or ".", work)


def _ending(path: Path) -> str:
    """What follows a tab is no part of what a recording compares."""
    try:
        size = float(path.stat().st_size)
    except OSError:
        return ""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return "/" if os.path.isdir(path) else f"\t{size:.3g} {unit}"


def _report(results: Iterable[str], walk: Walk, *, names: bool = False) -> ToolResult:
    lines: list[str] = []
    size = 0
    try:
        for result in results:
            size += len(result.partition("\t")[0] if names else result) + 1
            if len(lines) == MAX_RESULTS or size > PAGE_CHARS:
                lines.append("[There are more. Narrow the pattern or the path.]")
                break
            lines.append(result)
    except TimeoutError:
        lines.append("[The search ran out of time, so it is incomplete. Narrow the pattern or the path.]")
    return ToolResult("\n".join([*(lines or ["No matches."]), *walk.notes(names=names)]))


def _compile(pattern: str, ignore_case: bool) -> Pattern[str]:
    # Unlike `re`, this library takes a time-out and lets other threads run.
    import regex

    # It unrolls counted repeats as it compiles, and those that follow a group can multiply.
    counts = re.findall(r"([)}]?)\{0*(\d{1,12})", "".join(pattern.split()))
    nested = math.prod(int(count) or 1 for group, count in counts if group)
    if nested * max((int(count) or 1 for group, count in counts if not group), default=1) > MAX_REPEATS:
        raise ToolError("The pattern's repeat counts are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is not a valid regex: {error}. Escape literal text with \\.") from None


def _sieve(pattern: Pattern[str]) -> Pattern[str] | None:
    """A pattern that matches a whole text wherever this one matches a line of it, if there is one."""
    import regex

    if _BOUND_TO_ONE_LINE.search(pattern.pattern) or not pattern.pattern.isascii():
        return None
    return regex.compile(pattern.pattern, pattern.flags | regex.MULTILINE, cache_pattern=False)


def _has_no_match(file: Path, sieve: Pattern[str]) -> bool:
    """One search of a whole file costs a tenth of one for each line. In doubt, the lines are searched."""
    try:
        data = b"\0" if is_notebook(file) else read_whole(file, LONGEST_LINE)
        text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")
        return b"\0" not in data and not sieve.search(text, timeout=SIEVE_SECONDS, concurrent=True)
    except (OSError, ToolError, MemoryError):
        return False


def _search(
    file: Path, pattern: Pattern[str], walk: Walk, deadline: Deadline, context: ToolContext
) -> Iterator[tuple[int, str]]:
    # Only ASCII is spelled alike in GBK or Windows-1252, so any other pattern would miss in silence.
    watch_encoding = not pattern.pattern.isascii()
    lines = without_private_keys(_lines(file, walk, deadline, context.notebooks), context.redact)
    lines, as_row = under_headings(lines, file)
    for number, line in enumerate(lines, 1):
        deadline.left()
        if watch_encoding and re.search("[\udc80-\udcff]", line):
            walk.left_out[NOT_UTF8] += 1
            watch_encoding = False
        if len(line) > LONGEST_LINE:
            walk.left_out[TOO_LONG] += 1
        try:
            found = pattern.search(line, timeout=SECONDS_PER_LINE, concurrent=True)
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"The pattern is too slow on {walk.name(file)}:{number}. Simplify its nested repeats."
            ) from None
        if found:
            text = _around(as_row(line), found.start(), context.redact)
            yield number, text.encode(errors="surrogateescape").decode(errors="replace")


def _around(line: str, position: int, redact: Callable[[str], str]) -> str:
    """The part of a long line that holds `position`. Secrets go before the cut, which could split one."""
    if len(line) <= SHOWN_CHARS:
        return line
    first, last = max(0, position - MARGIN_CHARS), position + SHOWN_CHARS + MARGIN_CHARS
    clean = redact(line[first:last])
    position = position - first if clean == line[first:last] else len(redact(line[first:position]))
    start = max(0, position - SHOWN_CHARS // 3)
    end = start + SHOWN_CHARS
    return "…" * (first + start > 0) + clean[start:end] + "…" * (end < len(clean) or last < len(line))


def _lines(path: Path, walk: Walk, deadline: Deadline, shown: Shown) -> Iterator[str]:
    """The same lines as Read shows, so that the numbers agree."""
    if os.path.isdir(path):
        return
    try:
        cells = (
            as_cells(read_whole(path, MAX_NOTEBOOK_BYTES), path.name, shown) if is_notebook(path) else None
        )
        with cells or open_regular(path) as file:
            if is_binary(file):
                walk.left_out[BINARY] += 1
            else:
                yield from bounded_lines(file, LONGEST_LINE, deadline)
    except TimeoutError:
        raise
    except (OSError, ToolError):
        walk.left_out[UNREADABLE] += 1
