"""The unified diff that a human approves."""

import operator
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import compress, count

# difflib can take time in proportion to the product of the line counts.
MAX_COMPARISONS = 4_000_000


class _Matcher(SequenceMatcher[bytes]):
    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        super().__init__(None, [], [])  # Given the lines, it would index all of them.
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        head = _common(old, new)
        tail = _common(old[head:][::-1], new[head:][::-1])
        a, b = old[head : len(old) - tail], new[head : len(new) - tail]
        small = len(a) * len(b) <= MAX_COMPARISONS
        middle = SequenceMatcher(None, a, b).get_matching_blocks() if small else _greedy_blocks(a, b)
        blocks = [
            Match(0, 0, head),
            *(Match(head + i, head + j, size) for i, j, size in middle),
            Match(len(old) - tail, len(new) - tail, tail),
        ]
        return [*(block for block in blocks if block.size), Match(len(old), len(new), 0)]


def _common(a: Sequence[bytes], b: Sequence[bytes]) -> int:
    return next(compress(count(), map(operator.ne, a, b)), min(len(a), len(b)))


def _greedy_blocks(a: Sequence[bytes], b: Sequence[bytes]) -> Iterator[Match]:
    """One pass that rejoins at the nearest equal lines: always a true diff, if not the shortest."""
    i = j = 0
    while i < len(a) and j < len(b):
        in_a: dict[bytes, int] = {}
        in_b: dict[bytes, int] = {}
        for step in range(max(len(a) - i, len(b) - j)):
            x, y = a[min(i + step, len(a) - 1)], b[min(j + step, len(b) - 1)]
            in_a.setdefault(x, i + step)
            in_b.setdefault(y, j + step)
            if x in in_b or y in in_a:
                line = x if x in in_b else y
                i, j = in_a[line], in_b[line]
                break
        else:
            return
        size = 1
        while i + size < len(a) and j + size < len(b) and a[i + size] == b[j + size]:
            size += 1
        yield Match(i, j, size)
        i, j = i + size, j + size


def unified_diff(before: str | None, after: str, name: str) -> str:
    """`before` is None for a new file."""
    old, new = _lines(before or ""), _lines(after)
    name = name if name.isprintable() else repr(name)
    out = [f"--- {'/dev/null' if before is None else name}\n+++ {name}\n"]
    for group in _Matcher(old, new).get_grouped_opcodes():
        out.append(f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n")
        for kind, i1, i2, j1, j2 in group:
            out += _marked(" " if kind == "equal" else "-", old[i1:i2])
            if kind != "equal":
                out += _marked("+", new[j1:j2])
    return "".join(out)


def _lines(text: str) -> list[bytes]:
    """As bytes, which end a line only where a file does."""
    return text.removeprefix("\ufeff").encode(errors="surrogatepass").splitlines(keepends=True)


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: Sequence[bytes]) -> Iterator[str]:
    for line in (each.decode(errors="surrogatepass") for each in lines):
        bare = line.rstrip("\r\n")
        yield f"{mark}{bare}\n" if bare != line else f"{mark}{bare}\n\\ No newline at end of file\n"
