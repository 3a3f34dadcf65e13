"""Read: a page of a text file or notebook, or an image."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from ...core.errors import ToolError
from ...core.tools import Shown, Subject, Tool, ToolContext, ToolResult
from ..decorator import tool
from .delimited import under_headings
from .disk import (
    MAX_EDIT_BYTES,
    Deadline,
    binary_error,
    bounded_lines,
    decode,
    is_binary,
    off_loop,
    open_regular,
    read_whole,
)
from .notebooks import MAX_NOTEBOOK_BYTES, as_cells, is_notebook
from .versions import SeenFiles

PAGE_CHARS = 14_000
LINE_CHARS = 2000
# Read past a cut, so that a secret that lies across it is seen whole.
MARGIN_CHARS = 4500
LONGEST_LINE = 1_000_000
MAX_KEY_LINES = 200
MAX_IMAGE_BYTES = 30_000_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")


def read_tool(seen: SeenFiles) -> Tool:
    @tool(name="Read", capability="read", group="files", subject=Subject("path", "file_path"))
    async def read(
        context: ToolContext,
        file_path: str,
        offset: Annotated[int, Field(ge=0)] | None = None,
        limit: Annotated[int, Field(ge=1)] | None = None,
    ) -> ToolResult:
        """Read a text file with line numbers, a notebook or an image.

        Args:
            offset: First line
            limit: Number of lines
        """

        def work(deadline: Deadline) -> ToolResult:
            path = context.access.resolve(file_path)
            if path.suffix.lower() in IMAGE_SUFFIXES:
                from ..results import image_result

                return image_result(read_whole(path, MAX_IMAGE_BYTES), path.name)
            width = PAGE_CHARS if limit == 1 else LINE_CHARS
            file, content = _open_text(path, file_path, context.notebooks)
            with file, closing(bounded_lines(file, LONGEST_LINE, deadline)) as lines:
                shown, as_row = under_headings(without_private_keys(lines, context.redact), path)
                page = _page(shown, file_path, offset or 1, limit, width, context.redact, as_row)
            if content is not None:
                seen.note(path, content)
            return ToolResult(page)

        return await off_loop(file_path, work)

    return read


def without_private_keys(lines: Iterator[str], redact: Callable[[str], str]) -> Iterator[str]:
    """A page or a match can lie inside a key, where nothing shows what the lines are."""
    for line in lines:
        if "PRIVATE KEY" not in line or "-----BEGIN" not in line or "-----END" in line:
            yield line
            continue
        block = [line]
        for following in islice(lines, MAX_KEY_LINES):
            block.append(following)
            if "-----END" in following:
                break
        clean = redact("\n".join(block)).split("\n")
        yield from clean + [""] * (len(block) - len(clean))


def _open_text(path: Path, name: str, shown: Shown) -> tuple[BinaryIO, bytes | None]:
    """The text to page through, and the file's whole content unless it is too large to edit."""
    if is_notebook(path):
        data = read_whole(path, MAX_NOTEBOOK_BYTES)
        return as_cells(data, name, shown), data
    if path.stat().st_size > MAX_EDIT_BYTES:
        file, content = open_regular(path), None
    else:
        content = read_whole(path, MAX_EDIT_BYTES)
        file = io.BytesIO(content)
    if is_binary(file):
        file.close()
        raise binary_error(name)
    return file, content


def _page(
    lines: Iterator[str],
    name: str,
    first: int,
    limit: int | None,
    width: int,
    redact: Callable[[str], str],
    as_row: Callable[[str], str],
) -> str:
    skipped = sum(1 for _ in zip(range(first - 1), lines, strict=False))
    shown: list[str] = []
    size = 0
    for number, line in enumerate(lines, first):
        if shown and (len(shown) == limit or size + min(len(line), width) > PAGE_CHARS):
            shown.append(f"[More follows. Continue with offset={number}.]")
            break
        line = as_row(line)[: width + MARGIN_CHARS + 1]
        clean = redact(line) if len(line) > width else line
        text = decode(clean[:width].encode(errors="surrogateescape"), name, number)
        if len(clean) > width or len(line) > width + MARGIN_CHARS:
            text += " [line cut]" if limit == 1 else f" [line cut: offset={number}, limit=1 shows more]"
        shown.append(f"{number}\t{text}")
        size += len(shown[-1]) + 1
    if skipped and not shown:
        raise ToolError(f"{name} ends at line {skipped}, before offset {first}.")
    return "\n".join(shown) or f"{name} is empty."
