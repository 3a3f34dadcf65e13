"""DescribeData of a protected table: what cleaning needs, and nothing that fewer than k people have.

Its counts are rounded and it gives no mean. So there is nothing exact to subtract from, and the ledger is
left to the questions that follow.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from ...core.text import counted
from ...sql.engine import Column, Engine, Table
from ...sql.names import chosen_columns
from ..frames import kind_of_type
from ..outlines import rounded, rows_text
from ..tables import ProtectedTable
from .dialects import select
from .registered import Test, rare_values
from .rules import is_scale
from .tables import file_notes

if TYPE_CHECKING:
    from ..state import Shield

MOST_LABELS = 12
MOST_PATTERNS = 5
EXACT_CELLS = 2_000_000
"""Above this, people are first counted by a cheap lower bound."""
SAMPLED_CELLS = 400_000
_OUTER_ROWS = 500
_SHAPES = ((r"\p{Lu}", "A"), (r"[\p{Ll}\p{Lo}\p{Lt}\p{Lm}\p{M}]+", "a"), (r"\p{N}", "9"))
_UNCHECKED = "computed from other rows: redo it in SQL"
_SECRET_ROLES = ("identifier", "person key", _UNCHECKED)
_HIDDEN = "Other columns may be named after values, and are left out. Ask of the table that they came from."


@dataclass
class _Profile:
    """Counts of people stop mattering at k, and may be lower bounds beyond it."""

    column: Column
    kind: str
    is_secret: bool
    missing: int = 0
    people_missing: int = 0
    people_present: int = 0
    distinct: int = 0
    ends: tuple[Any, ...] = ()
    """The k-th person's value from each end."""
    repeated: list[Any] = field(default_factory=list)
    """Those ends beyond which there is nobody."""
    labels: list[tuple[str, int]] = field(default_factory=list)
    patterns: list[tuple[str, int]] = field(default_factory=list)
    others: set[str] = field(default_factory=set)
    """Whether there are more `labels`, and more `patterns`."""

    @property
    def is_ranged(self) -> bool:
        return self.kind in ("number", "date") and not self.is_secret


def schema(table: ProtectedTable, columns: Iterable[Column]) -> list[Column]:
    """Those that may be named, each with its class beside its type."""
    return [
        Column(each.name, f"{_bare(each.type)}, {_role(table, each)}".removeprefix(", "))
        for each in columns
        if table.may_name(each.name)
    ]


def outline(name: str, table: ProtectedTable, columns: Sequence[Column], search: str, why: str) -> str:
    """Without reading a row."""
    named = schema(table, columns)
    positions, others = chosen_columns([c.name for c in named], [c.type for c in named], search)
    lines = [f"{name}: protected. {why}", *others, "Columns:"]
    lines += [f"- {named[at].name:.200} ({named[at].type})" for at in positions]
    return "\n".join([*lines, *[_HIDDEN] * (len(named) < len(columns))])


def catalogued(table: Table, protected: ProtectedTable | None, k: int) -> Table | None:
    """A database's table as the model may know it, if at all."""
    if protected is None:
        return table
    if protected.refusal and not protected.columns:
        return None
    rows = rounded(table.rows, k) if table.rows and table.rows >= k else None
    return replace(table, columns=tuple(schema(protected, table.columns)), rows=rows)


def profile(name: str, table: ProtectedTable, engine: Engine, shield: Shield, search: str) -> str:
    """`engine` is the local DuckDB, holding that one frame or file."""
    [source], k = engine.catalog(), shield.policy.k
    if table.refusal:
        return outline(name, table, source.columns, search, table.refusal)
    named = [each for each in source.columns if table.may_name(each.name)]
    positions, others = chosen_columns([c.name for c in named], [_bare(c.type) for c in named], search)
    profiles = [
        _Profile(each, _kind(each), _role(table, each) in _SECRET_ROLES)
        for each in (named[at] for at in positions)
    ]
    reader = _Reader(engine, source, table, k)
    if reader.people() < k:
        return outline(name, table, source.columns, search, f"It has fewer than {k} people.")
    reader.census(profiles)
    step = reader.labels(profiles)
    if table.derived:
        _drop_repeated(profiles, table, shield)
    person = f"People are counted by {table.person}" if table.counting == "key" else "Each row is one person"
    where = f" Query it with FROM {engine.literal(name)}." * (table.data is None)
    lines = [
        f"{name}: {rows_text(reader.rows, k, table.origins)} x {counted(len(named), 'column')}, "
        f"protected. {person}.{where}",
        *(note.removeprefix(f"{name}: ") for note in file_notes(engine, [table], shield)),
        *others,
        "Columns:",
    ]
    for each in profiles:
        facts = "; ".join(_facts(each, reader.rows, k, step))
        kind = f"{each.kind}, {_role(table, each.column)}"
        lines.append(f"- {engine.written(each.column.name):.200} ({kind}): {facts}")
    lines += [_HIDDEN] * (len(named) < len(source.columns))
    lines.append(
        f"Counts are rounded: Query gives exact ones. A range leaves out the {k - 1} outermost people at "
        f"each end. Labels and patterns (A capital, a other letters, 9 digit) are those that {k} people share"
        + f", in a sample of one in {step:,}" * (step > 1)
        + (", and are counted in people." if table.counting == "key" else ".")
    )
    return "\n".join(lines)


class _Reader:
    def __init__(self, engine: Engine, source: Table, table: ProtectedTable, k: int) -> None:
        self._engine, self._source, self._table, self._k = engine, source, table, k
        self._key = table.person if table.counting == "key" else ""
        [(self.rows,)] = self._run(["count(*)"], self._rows([]))

    def people(self) -> int:
        """Up to k."""
        if not self._key:
            return int(self.rows)
        for most in (10_000, self.rows):
            [(people,)] = self._run(["count(DISTINCT p)"], self._rows([]).limit(most))
            if people >= self._k:
                break
        return int(people)

    def census(self, profiles: Sequence[_Profile]) -> None:
        """Missing values and ranges, from every row."""
        is_large = self.rows * len(profiles) > EXACT_CELLS
        doubtful = self._by_rows(profiles) if is_large or not self._key else profiles
        for some in [[each] for each in doubtful] if is_large else [doubtful] * bool(doubtful):
            self._by_people(some)

    def labels(self, profiles: Sequence[_Profile]) -> int:
        """Gives the step of the sample. What k people share in a part, k share in the whole."""
        asked = [
            (each, "labels")
            for each in profiles
            if not each.is_secret
            and (each.kind in ("text", "boolean") or (each.kind == "number" and each.distinct <= MOST_LABELS))
        ] + [(each, "patterns") for each in profiles if each.kind == "text"]
        if not asked:
            return 1
        step = max(1, self.rows // max(SAMPLED_CELLS // len(asked), 10_000))
        rows = self._rows([each for each, _ in asked])
        if step > 1:
            rows = select(["*", f"hash({'p' if self._key else 'row_number() OVER ()'}) AS h"], rows)
            rows = select(["*"], rows, where=f"h % {step} = 0")
        texts = [
            _pattern(f"CAST(c{at} AS TEXT)") if part == "patterns" else f"CAST(c{at} AS TEXT)"
            for at, (_, part) in enumerate(asked)
        ]
        cells = ["p", f"unnest(range({len(asked)})) AS part", f"unnest([{', '.join(texts)}]) AS label"]
        people = "count(DISTINCT p)" if self._key else "count(*)"
        groups = select(["part", "label", f"{people} AS n"], select(cells, rows), by=["part", "label"])
        place = "row_number() OVER (PARTITION BY part ORDER BY n DESC, label) AS place"
        ranked = select(["*", place], groups.where("label IS NOT NULL"))
        query = select(["part", "label", "n"], ranked).where(f"place <= {MOST_LABELS + 1}").order_by("place")
        for at, label, count in self._engine.run(query, (MOST_LABELS + 1) * len(asked)).rows:
            each, part = asked[at]
            found, most = (each.labels, MOST_LABELS) if part == "labels" else (each.patterns, MOST_PATTERNS)
            if (count >= self._k or each.column.name in self._table.exempt) and len(found) < most:
                found.append((label, count))
            else:
                each.others.add(part)
        return int(step)

    def _by_rows(self, profiles: Sequence[_Profile]) -> list[_Profile]:
        """Gives those of which too few people were found to be sure."""
        k, most = self._k, _OUTER_ROWS * self._k // 5 if self._key else self._k
        # People fall into 63 buckets, and the buckets that are hit are counted.
        people = "bit_count(bit_or(CAST(1 AS BIGINT) << CAST(p % 63 AS BIGINT)) FILTER ({}))"
        measures = []
        for at, each in enumerate(profiles):
            value = f"c{at}"
            tests = (f"{value} IS NULL", f"{value} IS NOT NULL")
            measures += [f"count(*) - count({value})", _distinct(each, value)]
            measures += [(people if self._key else "count(*) FILTER ({})").format(test) for test in tests]
            for end in ("min", "max"):
                owners = f"arg_{end}(p, {value}, {most})" if self._key else f"range({most})"
                measures += (
                    [f"CAST({end}({value}, {most}) AS TEXT[])", owners] if each.is_ranged else ["[]"] * 2
                )
        cells, doubtful = iter(self._run(measures, self._rows(profiles))[0] if profiles else ()), []
        for each in profiles:
            counts = [next(cells) for _ in range(4)]
            self._fill(each, counts, [_firsts(next(cells) or (), next(cells) or ()) for _ in range(2)])
            present = self.rows - each.missing
            is_short = each.people_missing < k <= each.missing or each.people_present < min(2 * k, present)
            if self._key and (is_short or (each.is_ranged and present and not each.ends)):
                doubtful.append(each)
        return doubtful

    def _by_people(self, profiles: Sequence[_Profile]) -> None:
        own, measures = [], []
        for at, each in enumerate(profiles):
            ends = [f"{end}({f'c{at}' if each.is_ranged else 0}) AS {end}{at}" for end in ("min", "max")]
            own += [f"count(*) - count(c{at}) AS m{at}", f"count(c{at}) AS n{at}", *ends]
            measures += [f"sum(m{at})", _distinct(each, f"min{at}")]
            measures += [f"count(*) FILTER ({name}{at} > 0)" for name in "mn"]
            measures += [f"CAST({end}({end}{at}, {self._k}) AS TEXT[])" for end in ("min", "max")]
        cells = iter(self._run(measures, select(own, self._rows(profiles), by=["p"]))[0])
        for each in profiles:
            self._fill(each, [next(cells) for _ in range(4)], [next(cells) or () for _ in range(2)])

    def _fill(self, each: _Profile, counts: Sequence[Any], outermost: Sequence[Sequence[str]]) -> None:
        k = self._k
        each.missing, each.distinct, each.people_missing, each.people_present = (int(x or 0) for x in counts)
        if each.is_ranged and each.people_present >= 2 * k - 1 and min(map(len, outermost)) >= k:
            each.ends = tuple(values[k - 1] for values in outermost)
            each.repeated = [values[0] for values in outermost if values[0] == values[k - 1]]

    def _rows(self, profiles: Sequence[_Profile]) -> exp.Select:
        """The person's hash as `p`, and each column as `c0` and so on."""
        person = exp.func("hash", exp.column(self._key, quoted=True)) if self._key else exp.Literal.number(0)
        columns = [exp.alias_(person, "p")]
        for at, each in enumerate(profiles):
            value: exp.Expr = exp.column(each.column.name, quoted=True)
            if each.column.type in ("FLOAT", "DOUBLE"):
                value = exp.case().when(exp.Anonymous(this="isfinite", expressions=[value]), value)
            columns.append(exp.alias_(value, f"c{at}"))
        return exp.select(*columns).from_(self._source.parts[0])

    def _run(self, measures: Sequence[str], rows: exp.Select) -> list[tuple[Any, ...]]:
        return self._engine.run(select(measures, rows), 1).rows


def _drop_repeated(profiles: Sequence[_Profile], table: ProtectedTable, shield: Shield) -> None:
    """Code can copy one person's value to everybody, so how many rows have it proves nothing."""
    inherited = {name for origin in table.origins for name in origin.columns}
    asked: dict[tuple[str, Test], list[_Profile]] = defaultdict(list)
    for each in profiles:
        # A few numbers, each repeated, may be what code computed for each group.
        is_stepped = each.kind == "number" and bool(each.labels)
        is_safe = is_stepped and is_scale({float(label) for label, _ in each.labels})
        if not (is_safe or each.kind == "boolean" or each.column.name in table.exempt):
            name = each.column.name if each.column.name in inherited else ""
            asked[name, "unproven" if is_stepped else "anywhere"].append(each)
    for (column, test), some in asked.items():
        texts = {text for each in some for text in (*each.repeated, *dict(each.labels))}
        texts -= {"0", "1", "0.0", "1.0"}
        rare = rare_values(column, texts, table.origins, shield, test) if texts else set()
        for each in some:
            if any(label in rare for label, _ in each.labels):
                each.labels = [pair for pair in each.labels if pair[0] not in rare]
                each.others.add("labels")
            each.ends = () if any(end in rare for end in each.ends) else each.ends


def _facts(each: _Profile, rows: int, k: int, step: int) -> list[str]:
    if each.missing == rows or each.people_present < k:
        return [f"values for fewer than {k} people"]
    if each.people_missing >= k:
        facts = [f"about {rounded(each.missing, k):,} missing"]
    else:
        facts = [f"missing for fewer than {k} people" if each.missing else "none missing"]
    is_listed = each.labels and "labels" not in each.others
    if each.ends and not is_listed:
        facts.append("range {} to {}".format(*(_plain(end, each.kind) for end in each.ends)))
    for part, found in (("labels", each.labels), ("patterns", [] if is_listed else each.patterns)):
        said = [
            f"{repr(text[:60]) if each.kind == 'text' else _plain(text, each.kind)} "
            f"(~{rounded(max(count, k) * step, k):,})"
            for text, count in found
        ]
        facts += [f"{part} {', '.join(said)}{' and others' * (part in each.others)}"] * bool(said)
    return facts


def _plain(text: str, kind: str) -> str:
    return f"{float(text):.12g}" if kind == "number" else text.removesuffix(" 00:00:00")


def _firsts(values: Sequence[str], owners: Sequence[int]) -> list[str]:
    """Each person's first value."""
    firsts: dict[int, str] = {}
    for owner, value in zip(owners, values, strict=False):
        firsts.setdefault(owner, value)
    return list(firsts.values())


def _distinct(each: _Profile, value: str) -> str:
    return f"approx_count_distinct({value})" if each.kind == "number" and each.is_ranged else "0"


def _pattern(text: str) -> str:
    text = f"left({text}, 60)"
    for letters, mark in _SHAPES:
        text = f"regexp_replace({text}, '{letters}', '{mark}', 'g')"
    return text


def _kind(column: Column) -> str:
    return "text" if column.type.startswith("ENUM") else kind_of_type(column.type)


def _bare(type_name: str) -> str:
    """An enum's type lists its labels, and a struct's its keys."""
    return re.sub(r"\((?![\d, ]*\)).*\)", "", type_name, flags=re.DOTALL).lower()[:40]


def _role(table: ProtectedTable, column: Column) -> str:
    if column.name in table.exempt:
        return "exempt"
    if column.name == table.person:
        return "person key"
    return _UNCHECKED if table.is_unchecked(column.name, column.type) else table.class_of(column.name)
