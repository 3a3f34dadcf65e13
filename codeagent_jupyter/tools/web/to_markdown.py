"""HTML on stdin to Markdown on stdout: `to_markdown.py URL CHARSET`.

It runs as a process of its own, so that a page that stalls the parser can be given up.
"""

import re
import sys
from contextlib import suppress
from urllib.parse import urljoin

MAX_CHARS = 5_000_000


def convert(html: bytes, url: str, charset: str) -> str:
    from bs4 import BeautifulSoup, UnicodeDammit
    from justhtml import JustHTML
    from markdownify import MarkdownConverter

    text = UnicodeDammit(html, [charset] if charset else [], is_html=True).unicode_markup
    # Python's own parser does not close a `<td>` or `<li>` where a browser would.
    document = BeautifulSoup(JustHTML(text, sanitize=False).to_html(pretty=False), "html.parser")
    for clutter in document.select("head, nav, svg, template, [hidden]"):
        clutter.extract()
    for attribute in ("href", "src"):
        for element in document.find_all(None, {attribute: True}):
            target = str(element.attrs.pop(attribute))
            with suppress(ValueError):
                element[attribute] = "" if target.startswith("#") else urljoin(url, target)
    style = MarkdownConverter(
        heading_style="atx", bullets="-", escape_underscores=False, table_infer_header=True
    )
    return re.sub(r"(?<=;base64,)[A-Za-z0-9+/=]+", "", style.convert_soup(document)).strip()[:MAX_CHARS]


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)  # A tag that is never closed nests all that follows it.
    sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), *sys.argv[1:]).encode(errors="replace"))
