"""Pictures: whole for the user, downscaled for the model."""

from __future__ import annotations

import base64
import io
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ...core.artifacts import artifact
from ...core.errors import ToolError
from ...core.host import as_install
from ...core.messages import Image
from ...core.tools import ToolResult
from ...workspace.inspection import is_a, shorten
from .fonts import add_fallback_font

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MODEL_PIXELS = 1024
MODEL_PNG_BYTES = 300_000
MAX_PIXELS = 80_000_000
FIGURE_PIXELS = 4000

# How each format that a browser draws begins.
_FOR_BROWSERS = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)
# Named, because Pillow hands some other formats to outside programs.
_READABLE = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO")


def image_result(data: bytes, title: str) -> ToolResult:
    """A result that shows an image file's bytes. Raises ToolError if they are no image."""
    if find_spec("PIL") is None:
        return _shown_only(data, shorten(title))
    return _result(data, title, "Image", scale=1)


def picture_result(picture: Picture, title: str = "") -> ToolResult:
    _check_size(picture, title)
    return image_result(_encode(_drawable(picture), "PNG"), title)


def figure_of(value: Any) -> Any:
    """The matplotlib figure behind a figure, axes or seaborn grid, or None."""
    if is_a(value, "seaborn.axisgrid", "_BaseGrid") or is_a(value, "matplotlib.axes", "Axes"):
        value = value.figure
    if is_a(value, "matplotlib.figure", "SubFigure"):
        value = value.figure
    return value if is_a(value, "matplotlib.figure", "Figure") else None


def figure_result(figure: Any, title: str = "") -> ToolResult:
    """Draw at twice the size, to be sharp on dense screens, unless the figure is already huge."""
    add_fallback_font(figure)
    scale = min(2.0, FIGURE_PIXELS / (max(figure.get_size_inches()) * figure.dpi))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=figure.dpi * scale, bbox_inches="tight")
    titles = [text.get_text() for text in figure.texts] + [axes.get_title() for axes in figure.axes]
    return _result(file.getvalue(), title or next(filter(None, titles), ""), "Plot", max(scale, 1))


def _result(data: bytes, title: str, noun: str, scale: float) -> ToolResult:
    from PIL import Image as Pillow
    from PIL import ImageOps

    title = shorten(title)
    try:
        with Pillow.open(io.BytesIO(data), formats=_READABLE) as opened:
            _check_size(opened, title)
            picture = _drawable(ImageOps.exif_transpose(opened))
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError) as error:
        huge = isinstance(error, Pillow.DecompressionBombError)
        cause = "too large" if huge else "damaged, or is not a PNG, JPEG, GIF, WebP, BMP or TIFF file"
        raise ToolError(f"{title or 'The image'} is {cause}.") from None
    payload = _payload(data if _FOR_BROWSERS.match(data) else _encode(picture, "PNG"), title or noun)
    payload["width"], payload["height"] = (max(1, round(side / scale)) for side in picture.size)
    named = f": {title}" if title else ""
    size = f", {picture.width} x {picture.height} pixels" if noun == "Image" else ""
    return ToolResult(
        f"[{noun} shown to the user{named}{size}]",
        images=(_for_model(picture),),
        artifacts=(artifact("image", payload, title=title),),
    )


def _shown_only(data: bytes, title: str) -> ToolResult:
    """Nothing can scale it down or take out its metadata, so the model does not get it."""
    note = f"The model cannot see images without Pillow. {_how_to_install()}"
    shown = artifact("image", _payload(data, title or "Image"), title=title)
    return ToolResult(
        f"[Image shown to the user{title and f': {title}'}. {note}]",
        artifacts=(shown, artifact("text", {"text": note})),
    )


def _payload(data: bytes, alt: str) -> dict[str, Any]:
    signature = _FOR_BROWSERS.match(data)
    if signature is None:
        raise ToolError(
            f"{alt} is no PNG, JPEG, GIF or WebP file, and others need Pillow. {_how_to_install()}"
        )
    return {"media_type": f"image/{signature.lastgroup}", "data": base64.b64encode(data).decode(), "alt": alt}


def _check_size(picture: Picture, title: str) -> None:
    if not 0 < picture.width * picture.height <= MAX_PIXELS:
        raise ToolError(
            f"{title or 'The image'} is {picture.width} x {picture.height} pixels. "
            f"An image must have from 1 to {MAX_PIXELS:,} pixels: resize it first."
        )


def _drawable(picture: Picture) -> Picture:
    if picture.mode.startswith(("I", "F")):
        # Converting would clip 16-bit and float samples to white.
        picture = picture.convert("F")
        low, high = picture.getextrema()
        assert isinstance(low, float) and isinstance(high, float)
        stretch = 255 / (high - low or 1)
        picture = picture.point(lambda sample: sample * stretch - low * stretch).convert("L")
    transparent = picture.mode in ("RGBA", "LA", "PA") or "transparency" in picture.info
    return picture.convert("RGBA" if transparent else "RGB")


def _for_model(picture: Picture) -> Image:
    from PIL import Image as Pillow

    picture.thumbnail((MODEL_PIXELS, MODEL_PIXELS))
    # A fresh canvas drops metadata such as a photo's location, and shows dark lines on a clear ground.
    flat = Pillow.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    media_type, data = "image/png", _encode(flat, "PNG")
    if len(data) > MODEL_PNG_BYTES:
        media_type, data = "image/jpeg", _encode(flat, "JPEG")
    return Image(media_type, base64.b64encode(data).decode())


def _encode(picture: Picture, format: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, format)
    return file.getvalue()


def _how_to_install() -> str:
    return f"Install it with `{as_install(extra='images')}`."
