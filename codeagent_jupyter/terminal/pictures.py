"""A terminal cannot draw a picture, so it gets the path of a file."""

from __future__ import annotations

import base64
import tempfile

from ..core.artifacts import Artifact

_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/webp": ".webp"}


def filed(artifact: Artifact, folder: str | None = None) -> Artifact:
    """A picture with a new, private file as its text. `folder` is by default the system's temporary one."""
    match artifact:
        case {"kind": "image", "payload": {"media_type": str(kind), "data": str(data)}} if kind in _SUFFIXES:
            try:
                descriptor, said = tempfile.mkstemp(_SUFFIXES[kind], "figure-", folder)
                with open(descriptor, "wb") as file:
                    file.write(base64.b64decode(data))
            except OSError as error:
                said = f"not written to a file: {error.strerror}"
            return {**artifact, "payload": {**artifact["payload"], "alt": said}}
    return artifact
