"""What a tool's result looks like to a user interface: versioned JSON."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

SCHEMA = "codeagent.tool-artifact"
VERSION = 1

Kind: TypeAlias = Literal["text", "table", "image", "code", "diff", "error"]

# A plain dict, so that versions and kinds from a later release pass through unchanged.
Artifact: TypeAlias = dict[str, Any]


def artifact(
    kind: Kind, payload: dict[str, Any], *, title: str = "", icon: str = "", status: str | None = None
) -> Artifact:
    """Build an artifact. The payload of each kind:

    - text: `text`
    - code: `code`, `language`
    - diff: `path`, `diff` (unified)
    - error: `name`, `message`, `traceback` (no colour codes)
    - image: `media_type` (PNG, JPEG, GIF or WebP), `data` (base64), `alt`; optionally `width`, `height`
      to draw it at, in CSS pixels
    - table: `columns` (each `name`, `type`, `numeric`, and `index`, true for row labels), `rows` (lists of
      null, boolean, finite number or string; inf, decimals and big integers are strings in a numeric
      column), `total_rows` (null if unknown), `total_columns` (row labels not counted); optionally `marks`,
      each `[row, column, "held" or "replaced", reason]`, for the cells that the Shield kept from the model
    """
    return {
        "schema": SCHEMA,
        "version": VERSION,
        "kind": kind,
        "status": status or ("error" if kind == "error" else "ok"),
        "icon": icon or kind,
        "title": title,
        "payload": payload,
    }
