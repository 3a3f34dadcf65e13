"""Token counts, with no tokenizer to install or download. They err on the high side."""

from __future__ import annotations

import base64
import io
import math
import string
from importlib.util import find_spec

from ..core.messages import Image

_CLASSES = {
    b"a": string.ascii_lowercase.encode(),
    b"A": string.ascii_uppercase.encode(),
    b"1": string.digits.encode(),
    b" ": b" ",
    b".": string.punctuation.encode(),
    b"~": bytes(range(0x80, 0xC0)),  # UTF-8: the later bytes of a character,
    b"2": bytes(range(0xC0, 0xE0)),  # and the first byte of one with two, three or four.
    b"3": bytes(range(0xE0, 0xF0)),
    b"4": bytes(range(0xF0, 0x100)),
}
_CLASS_OF = b"".join(next((c for c, of in _CLASSES.items() if byte in of), b"\n") for byte in range(256))

# Tokens for each run of classes. Many open models spend a token on every digit. Changes of case and very
# long words mark keys, base64 and DNA, which take three times the tokens of prose.
_WEIGHTS = {
    b"a": 0.2,
    b"A": 0.6,
    b"1": 1.0,
    b".": 0.8,
    b"\n": 1.0,
    b"2": 1.0,
    b"3": 1.5,
    b"4": 3.0,
    b" ": 0.06,
    b" a": 0.3,
    b" 1": 1.2,
    b"  a": 0.8,
    b"  A": 0.8,
    b"  1": 0.8,
    b"  .": 0.8,
    b" .": 0.2,
    b".a": 0.3,
    b"1a": 0.9,
    b"1A": 0.5,
    b"aA": 1.0,
    b"a2": 1.5,
    b"a" * 7: 0.7,
    b"a" * 14: 3.6,
}

_PIXELS_PER_TOKEN = 700
_LEAST_IMAGE_TOKENS = 300
# Providers scale a larger picture down.
_MOST_IMAGE_TOKENS = 5_000


def estimate(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASS_OF)
    words = classes.count(b" a") + classes.count(b" A") + 2 * bool(classes)
    return max(words, math.ceil(sum(weight * classes.count(run) for run, weight in _WEIGHTS.items())))


def image_tokens(image: Image) -> int:
    if find_spec("PIL") is None:
        return _MOST_IMAGE_TOKENS
    import PIL.Image

    try:
        width, height = PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).size
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return _MOST_IMAGE_TOKENS
    return min(_MOST_IMAGE_TOKENS, _LEAST_IMAGE_TOKENS + width * height // _PIXELS_PER_TOKEN)
