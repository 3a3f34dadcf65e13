"""Matching a path to a glob pattern, both split into names. `**` stands for any number of names."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase


def matches(pattern: Sequence[str], names: Sequence[str], *, below: bool = False) -> bool:
    """With `below`, a pattern for a folder takes in all that it holds."""
    *_, reached = _progress(pattern, names)
    return bool(reached) if below else len(names) in reached


def may_match_below(pattern: Sequence[str], folder: Sequence[str]) -> bool:
    """Whether the pattern can match something inside the folder."""
    leading = pattern if pattern and pattern[-1] == "**" else pattern[:-1]
    return bool(pattern) and any(len(folder) in reached for reached in _progress(leading, folder))


def _progress(pattern: Sequence[str], names: Sequence[str]) -> Iterator[set[int]]:
    """For each start of the pattern, the numbers of names that it can cover. This never backtracks."""
    reached = {0}
    yield reached
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {
                i + 1 for i in reached if i < len(names) and (part == names[i] or fnmatchcase(names[i], part))
            }
        yield reached
        if not reached:
            return
