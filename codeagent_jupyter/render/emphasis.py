"""Which asterisks and underscores are emphasis, on a page and in a terminal."""

import re

from markdown_it import rules_inline

from ..core.formulas import NO_EMPHASIS, UNSPACED

_UNSPACED = re.compile(UNSPACED)


def emphasis(state: rules_inline.StateInline, silent: bool) -> bool:
    start = state.pos
    if not silent and (literal := NO_EMPHASIS.match(state.src, start)) and literal.end() <= state.posMax:
        state.pending += literal[0]
        state.pos = literal.end()
        return True
    if not rules_inline.emphasis.tokenize(state, silent):
        return False
    # CommonMark ends `**Note:**` only before a space, so in Chinese its asterisks would show.
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and _UNSPACED.search(before + after):
        for delimiter in state.delimiters[start - state.pos :]:
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
    return True
