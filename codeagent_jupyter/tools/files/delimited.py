"""A password in a CSV file is known only by its heading, which a later page or a match does not show."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode

from ...workspace.credentials import MARK, holds_secrets, names_a_secret, secret_cells, secret_places
from ...workspace.texts import value_column

_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".dat", ".txt")
_TOP_LINES = 50
_WORDS_OF_A_SENTENCE = 4
_MOST_LINES_IN_A_ROW = 100
# The second group is for a quote that the line leaves open.
_CELL = {mark: re.compile(rf'[{mark}]( *"(?:[^"]|"")*+(?:"|(\Z))[^{mark}]*|[^{mark}]*)') for mark in ",;\t|"}


def under_headings(lines: Iterator[str], path: Path) -> tuple[Iterator[str], Callable[[str], str]]:
    """The lines, and what takes the secret cells out of the latest of them."""
    if path.suffix.lower() not in _SUFFIXES:
        return lines, str
    top = list(islice(lines, _TOP_LINES))
    table = _Table(top, may_be_prose=path.suffix.lower() == ".txt")
    return (table.follow(chain(top, lines)), table.masked) if table.headings else (chain(top, lines), str)


class _Table:
    """`headings` has each line that may name the columns, if it names one that may hold secrets."""

    def __init__(self, top: list[str], *, may_be_prose: bool) -> None:
        self.headings: dict[str, list[str]] = {}
        self._earlier: list[str] = []
        top = list(filter(None, top)) or [""]
        usual = {mark: mode([line.count(mark) for line in top if mark in line] or [0]) for mark in _CELL}
        self._mark = max(_CELL, key=lambda mark: (sum(mark in line for line in top), usual[mark]))
        rows = [self._texts(self._cells(line)) for line in top]
        width = mode([len(row) for row in rows if may_be_prose or len(row) > 1] or [1])
        ends_in_a_mark = not any(row[-1] for row in rows if len(row) == width)
        for line, row in zip(top, rows, strict=True) if width > may_be_prose else ():
            # Titles come first. R writes no heading above the rows' names.
            names = row if ends_in_a_mark else [""] * (width - len(row)) + row
            is_title = len(row) < width - 1 or (len(row) == 1 < width and " " in row[0])
            told = list(filter(names_a_secret, names))
            if may_be_prose and self._mark in ",;":
                is_title |= any(len(name.split()) >= _WORDS_OF_A_SENTENCE for name in told)
            if not is_title and (told or value_column(names)):
                self.headings[line] = names
            if len(row) >= width:
                break
        # One secret in a column shows that its plain words are secrets too.
        rows = [row for line, row in zip(top, rows, strict=True) if line not in self.headings]
        self._secret_columns = [
            (at, names)
            for names in self.headings.values()
            for at, name in enumerate(names)
            if names_a_secret(name) and holds_secrets(at, names, rows)
        ]

    def follow(self, lines: Iterator[str]) -> Iterator[str]:
        """A quoted cell can go on over several lines."""
        for line in lines:
            yield line
            if '"' in line or self._earlier:
                is_open = self._cells(f'" {line}' if self._earlier else line)[-1][2] is not None
                self._earlier.append(line)
                if not is_open or len(self._earlier) > _MOST_LINES_IN_A_ROW:
                    self._earlier.clear()

    def masked(self, line: str) -> str:
        if line in self.headings:
            return line
        # Also as a row by itself, since a stray quote would shift every cell.
        for text in dict.fromkeys([" ".join([*self._earlier, line]), line]):
            cells, start = self._cells(text), len(text) - len(line) + 1
            own = self._texts(cells)
            found = {at for names in self.headings.values() for _, at in secret_cells(names, [own])}
            for at, names in self._secret_columns:
                found.update(secret_places(at, names, own))
            places = [at for at in found if cells[at].end(1) > start]
            for at in sorted(places, reverse=True):
                line = line[: max(0, cells[at].start(1) - start)] + MARK + line[cells[at].end(1) - start :]
            if places:
                break
        return line

    def _cells(self, line: str) -> list[re.Match[str]]:
        return list(_CELL[self._mark].finditer(self._mark + line))

    @staticmethod
    def _texts(cells: list[re.Match[str]]) -> list[str]:
        return [cell[1].strip('" ') for cell in cells]
