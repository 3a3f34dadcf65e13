"""A result, less what differs from run to run by itself. Recorded digests depend on these exact rules."""

from __future__ import annotations

import re

_SPAN = r"\d[\d.,]*(?:e[+-]?\d+)? ?(?:[nuµμm]s|s|secs?|(?:milli)?seconds?|min|minutes?|h)\b"
_SPANS = rf"{_SPAN}(?: {_SPAN}){{0,2}}"

# Each is the fixed wording of one library, because a bare "3 s" or "0x1f" may be the user's data.
_RULES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r" at 0x[0-9a-fA-F]{6,16}(?=>|[,; ][^\n]{0,300}>)", " at 0x..."),
        (r"(?<=\)) at 0x[0-9A-F]{8,16}\b", " at 0x..."),  # numpy's random generators.
        (rf"^CPU times: (?:user {_SPANS}, sys: {_SPANS}, )?total: {_SPANS}$", "CPU times: ..."),
        (rf"^Wall time: {_SPANS}$", "Wall time: ..."),
        (rf"^{_SPANS} (?:±|\+-) {_SPANS} per loop \(mean .*\)$", "... per loop"),
        (r"^The slowest run took [\d.]+ times longer than the fastest\..*\n", ""),
        (r"\[[\d:]{5,9}(?:<[\d:?]{1,9})?, +[\d.?]{1,12} ?\w{0,12}(?:/s|s/\w{1,12})(?=[],])", "[..."),  # tqdm
        (r"^(Date: {2,})\w{3}, \d\d \w{3} \d{4}(?= {3}|$)", r"\1..."),  # statsmodels
        (r"^(Time: {2,})\d\d:\d\d:\d\d(?= {3}| *$)", r"\1..."),
        (r"^(?:=+ )?(\d+ (?:passed|failed)[\w, ]{0,80}) in [\d.]+s(?: \([\d:]+\))?(?: =+)?$", r"\1"),
        (r"^(real|user|sys)\t\d+m[\d.,]+s$", r"\1 ..."),
        # Where a warning came from: a numbered piece of code, or this machine's copy of a library.
        (r"^(?:<agent-code-\d+>|(?:/|[A-Z]:\\)[^\n:]{1,300}\.py):\d+: (?=\w*Warning: )", "...: "),
        (r"<agent-code-\d+>", "<agent-code>"),
    )
]
_READS_A_CLOCK = re.compile(r"\b(?:time|perf_counter|monotonic|process_time|default_timer)(?:_ns)?\(\)")
_TOOK = r"\b(?:took|elapsed(?: time)?|time taken|(?:done|finished|completed|ran) in)|^time"
_OWN_TIMING = re.compile(rf"((?:{_TOOK})[:= ]{{1,4}}){_SPANS}", re.IGNORECASE | re.MULTILINE)


def steady(text: str, code: str) -> str:
    """`code` is what produced the text. "Took 3 s" is a timing only if that code read a clock."""
    text = text.replace("\r\n", "\n")
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return _OWN_TIMING.sub(r"\1...", text) if _READS_A_CLOCK.search(code) else text
