"""HTML on stdin to Markdown on stdout: `to_markdown.py URL CHARSET`.

It runs as a process of its own, so that a page that stalls the parser can be given up.
"""

import gc
import sys
from contextlib import suppress

MAX_CHARS = 5_000_000


def _decoded(html: bytes, charset: str) -> str:
    with suppress(LookupError, UnicodeError):
        return html.decode(charset)
    import chardet  # It reads a BOM and `<meta charset>` too.

    encoding = chardet.detect(html, max_bytes=len(html) + 1, prefer_superset=True)["encoding"]
    return html.decode(encoding or "utf-8", "replace")


def convert(html: bytes, url: str, charset: str) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        bullets="-",
        compact_tables=True,
        exclude_selectors=["nav", "svg"],
        extract_metadata=False,
        inline_data_media="alt_text_only",
        # It would drop each form, and some sites put the whole page in one.
        preprocessing=PreprocessingOptions(enabled=False),
    )
    result = convert(_decoded(html, charset), options)
    if any(str(warning.kind) == "depth_limit_exceeded" for warning in result.warnings):
        sys.exit("Its tags nest more than 1,024 deep. Download it with Python.")
    return (result.content or "").replace(f"]({url}#", "](#").strip()[:MAX_CHARS]


if __name__ == "__main__":
    gc.disable()  # For a usual page, this process is nearly all imports.
    sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), *sys.argv[1:]).encode(errors="replace"))
    gc.freeze()
