"""Read an artifact, checking it first."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any, cast

from ...core.artifacts import SCHEMA, VERSION, Artifact

if TYPE_CHECKING:
    from . import payloads


class ArtifactError(ValueError):
    """An artifact is malformed, or is not of the kind and version asked for."""


def artifact_schema() -> dict[str, Any]:
    """The JSON Schema of this version's artifacts."""
    text = resources.files(__package__).joinpath("artifact.schema.json").read_text(encoding="utf-8")
    return dict(json.loads(text))


def is_artifact(value: object) -> bool:
    """Whether `value` is a well-formed artifact of a version and kind that this release can draw."""
    try:
        _payload(value)
    except ArtifactError:
        return False
    return True


def text_of(artifact: Artifact) -> payloads.TextPayload:
    """A text artifact's `.text`. Like the other accessors, it raises ArtifactError for anything else."""
    return cast("payloads.TextPayload", _payload(artifact, "text"))


def table_of(artifact: Artifact) -> payloads.TablePayload:
    """A table artifact's `.columns`, `.rows`, `.total_rows` and `.total_columns`."""
    return cast("payloads.TablePayload", _payload(artifact, "table"))


def image_of(artifact: Artifact) -> payloads.ImagePayload:
    """An image artifact's `.content` (bytes), `.media_type`, `.alt`, `.width` and `.height`."""
    return cast("payloads.ImagePayload", _payload(artifact, "image"))


def code_of(artifact: Artifact) -> payloads.CodePayload:
    """A code artifact's `.code` and `.language`."""
    return cast("payloads.CodePayload", _payload(artifact, "code"))


def diff_of(artifact: Artifact) -> payloads.DiffPayload:
    """A diff artifact's `.path` and `.diff`."""
    return cast("payloads.DiffPayload", _payload(artifact, "diff"))


def error_of(artifact: Artifact) -> payloads.ErrorPayload:
    """An error artifact's `.name`, `.message` and `.traceback`."""
    return cast("payloads.ErrorPayload", _payload(artifact, "error"))


def checked(artifact: Artifact) -> Artifact:
    """The artifact itself, if it is fit to store. Another version's only has to be strict JSON."""
    if _version(artifact) == VERSION:
        _payload(artifact)
    try:
        json.dumps(artifact, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ArtifactError(f"An artifact must be strict JSON: {error}.") from None
    return artifact


def _version(value: object) -> int:
    if (
        not isinstance(value, Mapping)
        or value.get("schema") != SCHEMA
        or type(value.get("version")) is not int
    ):
        raise ArtifactError(f'An artifact is a dict with "schema": "{SCHEMA}" and an integer "version".')
    return int(value["version"])


def _payload(value: Any, kind: str | None = None) -> object:
    from pydantic import ValidationError

    from .payloads import PAYLOADS, Envelope

    if (version := _version(value)) != VERSION:
        raise ArtifactError(f"This artifact has version {version}, and this release reads version {VERSION}.")
    try:
        envelope = Envelope.model_validate(dict(value))
        wanted = [kind] if kind else list(PAYLOADS)
        if envelope.kind not in wanted:
            raise ArtifactError(f"This artifact is of kind {envelope.kind!r}, not {' or '.join(wanted)}.")
        return PAYLOADS[envelope.kind].model_validate(envelope.payload)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "payload"
        raise ArtifactError(f"This artifact is malformed at {place}: {first['msg']}.") from None
