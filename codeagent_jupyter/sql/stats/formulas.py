"""Parses a model's formula. It is column names and operators, and nothing in it is ever evaluated."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...core.errors import ToolError

MOST_CHARACTERS = 4_000
MOST_TERMS = 200
_MOST_DEPTH = 20
_TOKEN = re.compile(r"""`[^`]+`|"[^"]*"|'[^']*'|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?(?!\w)|\w+(?:\.\w+)*|\*\*|\S""")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_ADVICE = (
    "A formula holds only selected columns, joined by + - : and *, as in cost ~ age + C(ward). "
    "Compute anything else in the SQL, under a name of its own."
)

Product = tuple[str, ...]
"""One term: the columns that are multiplied in it."""


@dataclass
class Formula:
    outcomes: Product
    """What stands left of `~`: one column, or a time and an event."""
    terms: list[Product] = field(default_factory=list)
    has_intercept: bool = True
    categorical: dict[str, str | None] = field(default_factory=dict)
    """The columns in `C()`, each with its reference level if one is named."""
    offset: str | None = None
    constant: float | None = None
    """The right side, if that is a number alone."""

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term))


def parse_formula(text: str, columns: Sequence[str]) -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise ToolError(f"A formula may have {MOST_CHARACTERS:,} characters. Use y ~ . for every column.")
    return _Parser(_TOKEN.findall(text), columns).parse()


class _Parser:
    def __init__(self, tokens: list[str], columns: Sequence[str]) -> None:
        self._tokens, self._columns = tokens, columns
        self._formula = Formula(())

    def parse(self) -> Formula:
        if "~" not in self._tokens:
            raise ToolError(f"The formula has no ~. {_ADVICE}")
        formula = self._formula
        if self._call("Surv"):
            time = self._column()
            self._expect(",")
            formula.outcomes = (time, self._column())
            self._expect(")")
        elif self._tokens[0] != "~":
            formula.outcomes = tuple(name for term in self._sum(0) for name in term)
        self._expect("~")
        if (
            _NUMBER.fullmatch((right := "".join(self._tokens)).removeprefix("-"))
            and right not in self._columns
        ):
            formula.constant = float(right)
            return formula
        formula.terms = self._sum(0)
        if self._tokens:
            raise self._unexpected()
        if formula.offset and "." in right:
            formula.terms = [term for term in formula.terms if term != (formula.offset,)]
        if both := set(formula.outcomes) & set(formula.predictors):
            raise ToolError(f"{min(both)} is on both sides of the formula.")
        return formula

    def _sum(self, depth: int) -> list[Product]:
        terms: list[Product] = []
        sign = self._take("-") or "+"
        while sign:
            if number := self._take("0") or self._take("1"):
                self._formula.has_intercept = (number == "1") == (sign == "+")
            elif sign == "+" and not self._formula.offset and self._call("offset"):
                self._formula.offset = self._column()
                self._expect(")")
            elif sign == "+":
                terms = _distinct([*terms, *self._crossed(depth)])
            else:
                dropped = [set(term) for term in self._crossed(depth)]
                terms = [term for term in terms if set(term) not in dropped]
            sign = self._take("+") or self._take("-")
        return terms

    def _crossed(self, depth: int) -> list[Product]:
        terms = self._product(depth)
        while self._take("*"):
            others = self._product(depth)
            terms = _distinct([*terms, *others, *_times(terms, others)])
        return terms

    def _product(self, depth: int) -> list[Product]:
        terms = self._factor(depth)
        while self._take(":"):
            terms = _distinct(_times(terms, self._factor(depth)))
        return terms

    def _factor(self, depth: int) -> list[Product]:
        if depth < _MOST_DEPTH and self._take("("):
            terms = self._sum(depth + 1)
            self._expect(")")
            return terms
        if self._take("."):
            return [(name,) for name in self._columns if name not in self._formula.outcomes]
        if not (self._call("C") or self._call("factor")):
            return [(self._column(),)]
        name, reference = self._column(), None
        if self._take(","):
            is_wrapped = self._call("Treatment")
            if self._take("reference") or self._take("ref"):
                self._expect("=")
            reference = _unquoted(self._tokens.pop(0)) if self._tokens else ""
            if is_wrapped:
                self._expect(")")
        self._expect(")")
        self._formula.categorical[name] = reference or self._formula.categorical.get(name)
        return [(name,)]

    def _column(self) -> str:
        if self._call("Q"):
            name = self._column()
            self._expect(")")
            return name
        if not (self._tokens and re.match(r"\w|[`\"'].", self._tokens[0])):
            raise self._unexpected()
        if self._tokens[1:2] == ["("]:
            raise ToolError(f"A formula cannot call {self._tokens[0]}(). {_ADVICE}")
        name = _unquoted(self._tokens.pop(0))
        alike = [column for column in self._columns if column.lower() == name.lower()]
        if name in alike or len(alike) == 1:
            return name if name in alike else alike[0]
        nearest = difflib.get_close_matches(name, self._columns, 10, cutoff=0)
        raise ToolError(f"The query selects no column {name}. The nearest: {', '.join(nearest)}.")

    def _take(self, token: str) -> str:
        return self._tokens.pop(0) if self._tokens[:1] == [token] else ""

    def _call(self, name: str) -> bool:
        if is_call := self._tokens[:2] == [name, "("]:
            del self._tokens[:2]
        return is_call

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise self._unexpected()

    def _unexpected(self) -> ToolError:
        problem = f"has an unexpected {self._tokens[0]}" if self._tokens else "ends too soon"
        return ToolError(f"The formula {problem}. {_ADVICE} Put a name with spaces in backticks.")


def _unquoted(token: str) -> str:
    return token[1:-1] if token[0] in "`\"'" else token


def _times(left: Sequence[Product], right: Sequence[Product]) -> list[Product]:
    return [tuple(dict.fromkeys(one + other)) for one in left for other in right]


def _distinct(terms: Sequence[Product]) -> list[Product]:
    distinct: dict[frozenset[str], Product] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    if len(distinct) > MOST_TERMS:
        raise ToolError(f"A formula may have {MOST_TERMS} terms.")
    return list(distinct.values())
