"""The payload of each kind of artifact. The published JSON Schema is made from these."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    Strict,
    field_validator,
    model_serializer,
    model_validator,
)

from ...core.artifacts import SCHEMA, VERSION

Pixels = Annotated[float, Field(gt=0)]
# Not strict, since in JSON it is a list.
CellMark = Annotated[tuple[NonNegativeInt, NonNegativeInt, Literal["held", "replaced"], str], Strict(False)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)


class Envelope(_Strict):
    kind: str
    status: str
    icon: str
    title: str
    payload: dict[str, Any]


class TextPayload(_Strict):
    text: str


class CodePayload(_Strict):
    code: str
    language: str


class DiffPayload(_Strict):
    """`diff` is a unified diff."""

    path: str
    diff: str


class ErrorPayload(_Strict):
    name: str
    message: str
    traceback: str


class ImagePayload(_Strict):
    """`data` is base64. `width` and `height` are the size to draw it at, in CSS pixels."""

    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: Annotated[str, Field(pattern="^[A-Za-z0-9+/]*={0,2}$")]
    alt: str
    width: Pixels | None = None
    height: Pixels | None = None

    @field_validator("data")
    @classmethod
    def _decodes(cls, data: str) -> str:
        base64.b64decode(data)
        return data

    @property
    def content(self) -> bytes:
        """The image file's bytes."""
        return base64.b64decode(self.data)


class ColumnPayload(_Strict):
    """`index` is true for row labels."""

    name: str
    type: str
    numeric: bool
    index: bool = False


class TablePayload(_Strict):
    """The first rows and columns. `total_rows` is null if unknown; `total_columns` omits row labels.

    `marks` has the row, the column, what the Shield did and why, for each cell that the model did not get.
    """

    columns: list[ColumnPayload]
    rows: list[list[bool | int | float | str | None]]
    total_rows: NonNegativeInt | None
    total_columns: NonNegativeInt
    marks: list[CellMark] = []

    @model_serializer(mode="wrap")
    def _as_given(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name != "marks" or value}

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("every row must have one cell for each column")
        return self


PAYLOADS: dict[str, type[_Strict]] = {
    "text": TextPayload,
    "table": TablePayload,
    "image": ImagePayload,
    "code": CodePayload,
    "diff": DiffPayload,
    "error": ErrorPayload,
}


def json_schema() -> dict[str, Any]:
    """What `artifact.schema.json` must hold."""
    definitions: dict[str, Any] = {}
    for model in PAYLOADS.values():
        schema = model.model_json_schema()
        definitions |= schema.pop("$defs", {}) | {model.__name__: schema}
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": SCHEMA,
        "type": "object",
        "required": ["schema", "version", *Envelope.model_fields],
        "properties": {
            "schema": {"const": SCHEMA},
            "version": {"const": VERSION},
            **Envelope.model_json_schema()["properties"],
            "kind": {"enum": list(PAYLOADS)},
        },
        "oneOf": [
            {"properties": {"kind": {"const": kind}, "payload": {"$ref": f"#/$defs/{model.__name__}"}}}
            for kind, model in PAYLOADS.items()
        ],
        "$defs": definitions,
    }
    # The published definitions are named after the kinds alone.
    return dict(json.loads(re.sub(r"\BPayload", "", json.dumps(whole))))
