"""Text as HTML in which it stays text: prose, code, math and the marks of citations.

There is no raw HTML, no link but to the web or mail, and no image loaded. js/src/markdown/ makes the same.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from html import escape
from itertools import groupby, islice, takewhile
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String, _TokenType

from ..core.formulas import DISPLAY, formula_at
from ..core.notes import MARK, Note
from .characters import unseen, visible
from .emphasis import emphasis

# On a control, this keeps JupyterLab from taking Enter and Space as notebook commands.
OWN_KEYS = "data-lm-suppress-shortcuts"


def marked(text: str) -> str:
    """As HTML, with the characters that `visible` spells out highlighted."""
    return unseen().sub(lambda found: f'<mark class="ca-unseen">{visible(found[0])}</mark>', escaped(text))


def escaped(text: str) -> str:
    """For an element's content, not for an attribute."""
    return escape(text, quote=False)


def with_code_spans(text: str) -> str:
    parts = [marked(part) for part in re.split(r"`([^`\n]+)`", text)]
    parts[1::2] = [f"<code>{part}</code>" for part in parts[1::2]]
    return "".join(parts)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


_MAX_HIGHLIGHTED = 20_000
# Those of the live view. The model names the language, and some of Pygments' rarer lexers are very slow.
_LANGUAGES = {"bash", "sh", "ini", "toml", "javascript", "js", "json", "python", "py", "r", "sql", "yaml"}
# Hidden until the style sheet shows it, since without that there is no script either.
_COPY = f'<span class="ca-copy" role="button" tabindex="0" {OWN_KEYS} hidden="hidden">Copy</span>'
# The first that fits wins. Bold and italics outlast a sanitizer.
_TOKENS = (
    (Keyword, "b", "keyword"),
    (Operator.Word, "b", "keyword"),
    (Comment, "i", "comment"),
    (String, "span", "string"),
    (Number, "span", "number"),
    (Name.Builtin, "span", "built_in"),
    (Name.Function, "span", "title"),
    (Name.Class, "span", "title"),
    (Name.Decorator, "span", "meta"),
    (Name.Tag, "span", "attr"),
)
_LINES = {
    "+": ("ca-added", ";background-color:#2ea04330"),
    "-": ("ca-removed", ";background-color:#f8514930"),
    "@": ("ca-hunk", ""),
}


def code_block(code: str, language: str) -> str:
    html = "".join(_highlighted(code, language))
    return f'<div class="ca-code" style="padding:6px 10px"><pre><code>{html}</code></pre>{_COPY}</div>'


def diff_lines(diff: str) -> str:
    # Only the first two lines can be the header: a removed line may start with "--" too.
    lines = re.sub(r"\A--- .*\n\+\+\+ .*\n", "", diff).removesuffix("\n").split("\n")
    runs = groupby(lines, lambda line: _LINES.get(line[:1], ("", "")))
    spans = (
        f'<span class="{kind}" style="display:block;padding:0 10px{colour}">'
        + marked("\n".join(run))
        + "\n</span>"
        for (kind, colour), run in runs
    )
    return f"<pre>{''.join(spans)}</pre>"


def _highlighted(code: str, language: str) -> Iterator[str]:
    known = language.lower() in _LANGUAGES and len(code) <= _MAX_HIGHLIGHTED
    lexer = get_lexer_by_name(language if known else "text")
    tokens = [(_style(kind), text) for _, kind, text in lexer.get_tokens_unprocessed(code)]
    # Some lexers drop or add characters, and what is shown must be what ran.
    if "".join(text for _, text in tokens) != code:
        tokens = [(None, code)]
    for i in range(1, len(tokens) - 1):
        if tokens[i - 1] == (None, ".") and tokens[i + 1] == (None, "("):
            tokens[i] = (("span", "title"), tokens[i][1])
    for style, run in groupby(tokens, lambda token: token[0]):
        html = marked("".join(text for _, text in run))
        yield f'<{style[0]} class="ca-{style[1]}">{html}</{style[0]}>' if style else html


@cache
def _style(kind: _TokenType) -> tuple[str, str] | None:
    return next(((tag, name) for family, tag, name in _TOKENS if family in kind.split()), None)


# MathJax can also make links, set styles that load images, fetch extensions and redefine commands for the
# whole notebook. What can do so varies with its version, so only these commands are let through.
_COMMANDS = r"""
alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa varkappa lambda mu nu xi omicron
pi varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega
Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega aleph ell hbar imath jmath Re Im wp
frac dfrac tfrac cfrac over binom dbinom tbinom choose sqrt sum prod coprod int iint iiint oint
bigcup bigcap bigvee bigwedge bigoplus bigotimes bigodot bigsqcup limits nolimits substack
arccos arcsin arctan arg cos cosh cot coth csc deg det dim exp gcd hom inf ker lg lim liminf limsup ln log
max min Pr sec sin sinh sup tan tanh mod bmod pmod operatorname mathop mathbin mathrel mathord
pm mp times div cdot ast star circ bullet oplus ominus otimes oslash odot cap cup sqcap sqcup uplus vee wedge
land lor lnot neg setminus backslash dagger ddagger diamond intercal
le leq leqslant ge geq geqslant lt gt ne neq ll gg lesssim gtrsim nleq ngeq approx approxeq sim simeq nsim
cong equiv asymp doteq triangleq propto prec preceq succ succeq in notin ni subset subseteq subsetneq supset
supseteq supsetneq nsubseteq mid nmid parallel perp models vdash dashv not colon
to gets mapsto longmapsto implies impliedby iff leftarrow rightarrow leftrightarrow Leftarrow Rightarrow
Leftrightarrow longleftarrow longrightarrow longleftrightarrow Longleftarrow Longrightarrow Longleftrightarrow
uparrow downarrow updownarrow Uparrow Downarrow nearrow searrow nwarrow swarrow hookrightarrow leadsto
rightsquigarrow rightleftharpoons xrightarrow xleftarrow
infty partial nabla forall exists nexists emptyset varnothing top bot angle triangle square blacksquare Box
prime checkmark therefore because complement dots ldots cdots vdots ddots dotsb dotsc
left right middle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr langle rangle lceil rceil
lfloor rfloor lbrace rbrace lbrack rbrack vert Vert lvert rvert lVert rVert
hat widehat bar overline underline tilde widetilde vec dot ddot dddot acute grave breve check mathring
overbrace underbrace overrightarrow overleftarrow overset underset stackrel boxed
text textbf textit textrm textsf texttt textnormal mbox mathrm mathbf mathit mathsf mathtt mathbb mathcal
mathscr mathfrak boldsymbol pmb rm bf it cal displaystyle textstyle scriptstyle small large Large
quad qquad enspace thinspace space phantom hphantom vphantom smash hline cr tag notag nonumber begin end
"""
_ENVIRONMENTS = r"(?:[pbBvV]|small)?matrix|cases|array|aligned|gathered|split|(?:align|gather|equation)\*?"
_ALLOWED = frozenset(_COMMANDS.split()) | frozenset("\\,;:! \n{}|%$&#_")


def _is_harmless(tex: str) -> bool:
    commands = re.findall(r"\\([A-Za-z]+|.?)", tex, re.DOTALL)
    strange = re.search(rf"\\(?:begin|end)(?!\{{(?:{_ENVIRONMENTS})\}})", tex)
    return not strange and _ALLOWED.issuperset(commands)


def _inline_math(state: StateInline, silent: bool) -> bool:
    found = state.src[state.pos] in "$\\" and formula_at(state.src, state.pos)
    if not found or found.end() > state.posMax:
        return False
    if not silent:
        state.push("math_display" if found.re is DISPLAY else "math_inline", "", 0).content = (
            found[1] or found[2]
        )
    state.pos = found.end()
    return True


def _block_math(state: StateBlock, first: int, limit: int, silent: bool) -> bool:
    """Display math on lines of its own, where a line like `- x` or `=` is no list or heading."""
    if not state.src.startswith(("$$", "\\["), state.bMarks[first] + state.tShift[first]):
        return False
    last = first
    while last < min(limit, first + 100) and not state.isEmpty(last):
        last += 1
    source = state.getLines(first, last, state.blkIndent, False).lstrip()
    found = DISPLAY.match(source)
    if not found or source[found.end() :].partition("\n")[0].strip():
        return False
    if not silent:
        state.line = first + found[0].count("\n") + 1
        state.push("math_display", "", 0).content = found[1] or found[2]
    return True


def _math(tex: str, *, display: bool) -> str:
    """Marked for the page's own MathJax, or shown as code if that could do more than typeset it."""
    source = escaped(tex.strip())
    if not _is_harmless(tex):
        return f"<code>{source}</code>"
    classes = "ca-math mathjax_process tex2jax_process"
    if display:
        return rf'<span class="{classes} ca-display">\[{source} \]</span>'
    return rf'<span class="{classes}">\({source} \)</span>'


# For an untrusted notebook, which loses the style sheets.
_NOTE = 'style="background-color:#2196f326;border-radius:8px;padding:1px 5px"'
_DOUBT = 'style="background-color:#f57c0038;border-radius:8px;padding:1px 6px"'


def _with_marks(html: str, notes: Sequence[Note]) -> str:
    """`html` is escaped text."""

    def draw(mark: re.Match[str]) -> str:
        if note := next((note for note in notes if str(note.number) == mark[1]), None):
            return f'<sup class="ca-note" {_NOTE} {_opens(note)}>{note.number}</sup>'
        return f'<small class="ca-doubt" {_DOUBT}>{mark[1]}</small>'

    # A mark stays on the line of what it is about.
    return MARK.sub(draw, html.replace(" ⟦", "\u00a0⟦"))


def note_list(notes: Sequence[Note]) -> str:
    rows = "".join(
        f'<div class="ca-source" {_opens(note)}><span class="ca-note" {_NOTE}>{note.number}</span>'
        f" <b>{marked(note.tool)}</b> <code>{marked(note.subject)}</code></div>"
        for note in notes
    )
    return f'<div class="ca-notes">{rows}</div>' if rows else ""


def _opens(note: Note) -> str:
    title = escape(f"Source {note.number}: {note.tool}")
    return f'title="{title}" role="button" tabindex="0" {OWN_KEYS} data-opens="{escape(note.call_id)}"'


def _anchor(address: object) -> str:
    if not re.match(r"https?://|mailto:", str(address), re.IGNORECASE):
        return "<a>"
    safe = escape(str(address))
    return f'<a href="{safe}" title="{safe}" target="_blank" rel="noopener noreferrer">'


def _fence(token: Token) -> str:
    return code_block(token.content.removesuffix("\n"), "".join(token.info.split()[:1]))


_RULES: dict[str, Callable[[Token], str]] = {
    "text": lambda token: escapeHtml(token.content),
    "link_open": lambda token: _anchor(token.attrs["href"]),
    "image": lambda token: f"{_anchor(token.attrs['src'])}[{escaped(token.content or 'image')}]</a>",
    "code_inline": lambda token: f"<code>{marked(token.content)}</code>",
    "code_block": _fence,
    "fence": _fence,
    # Or JupyterLab lists a reply's headings among the notebook's own, and is slow about it.
    "heading_open": lambda token: f'<{token.tag} class="jp-toc-ignore">',
    "table_open": lambda _: '<div class="ca-grid"><table>',
    "table_close": lambda _: "</table></div>",
    "math_inline": lambda token: _math(token.content, display=False),
    "math_display": lambda token: _math(token.content, display=True),
}


class _LinkParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Every link is parsed as one, so that `_anchor` can keep the words of those that it refuses."""
        return True


def _draw(_renderer: object, tokens: Sequence[Token], index: int, _: object, env: Mapping[str, Any]) -> str:
    token, notes = tokens[index], env["notes"]
    if notes is not None:
        if token.type == "text" or (token.type == "image" and "⟦" in token.content):
            return _with_marks(escapeHtml(token.content), notes)
        # A note opens its card, and never an address that a model wrapped around it.
        inside = takewhile(lambda each: each.type != "link_close", islice(tokens, index, None))
        if token.type == "link_open" and any("⟦" in each.content for each in inside):
            return "<a>"
    return _RULES[token.type](token)


_MARKDOWN = _LinkParser("js-default", {"html": False})
_MARKDOWN.inline.ruler.at("emphasis", emphasis)
_MARKDOWN.inline.ruler.before("escape", "math", _inline_math)
_MARKDOWN.block.ruler.before("fence", "math", _block_math, {"alt": ["paragraph"]})
for _name in _RULES:
    _MARKDOWN.add_render_rule(_name, _draw)


def without_markup(text: str) -> str:
    """The words of some Markdown, for a place that has room for one line."""
    blocks = (token.children or [token] for token in _MARKDOWN.parse(text))
    return " ".join(
        "".join(" " if each.type.endswith("break") else each.content for each in block) for block in blocks
    )


def render(text: str, notes: Sequence[Note] | None = None) -> str:
    """`notes` is None unless the kernel has checked the text's citations."""
    return str(_MARKDOWN.render(text, {"notes": notes}))
