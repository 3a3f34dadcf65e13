"""The SQL that the checker understands, and how it reads the clauses. What is not listed is refused."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sqlglot import exp

from ...core.errors import ToolError

OURS = "codeagent_"

Kind: TypeAlias = Literal["count", "distinct", "mean", "min", "max", "quantile"]

# By sqlglot's class. Each gives the same value every time, from its arguments alone.
_SCALARS = """
    Add Sub Mul Div IntDiv Mod Neg Pow Paren And Or Not Xor EQ NEQ GT GTE LT LTE Is In Between Like ILike
    Escape SimilarTo Glob NullSafeEQ NullSafeNEQ Exists Case If Coalesce Nullif Greatest Least Cast TryCast
    Try Literal Null Boolean Interval Tuple Array Bracket Var DataType DataTypeParam Column Identifier
    Abs Ceil Floor Round Trunc Sign Sqrt Cbrt Exp Ln Log Pi Sin Cos Tan Asin Acos Atan Atan2 Radians Degrees
    IsNan IsInf WidthBucket DPipe Concat ConcatWs Lower Upper Initcap Trim Length Left Right Substring Pad
    Replace Translate Reverse SplitPart Split StrPosition Contains StartsWith EndsWith Format RegexpLike
    RegexpILike RegexpFullMatch RegexpReplace RegexpExtract Extract Year Quarter Month Week WeekOfYear Day
    DayOfWeek DayOfWeekIso DayOfMonth DayOfYear Dayname Monthname Hour Minute Second LastDay Date Time
    Datetime DateTrunc TimestampTrunc DateBin DateDiff DateAdd DateSub DateFromParts TimestampFromParts
    TimeToStr ToChar StrToTime StrToDate TimeToUnix UnixToTime TsOrDsToDate TsOrDsToTimestamp AtTimeZone
    CurrentDate CurrentTimestamp JSONExtract JSONExtractScalar JSONPath JSONPathRoot JSONPathKey ArraySize
"""
_CLAUSES = """
    Select Subquery Union Intersect Except From Join Where Group Having Qualify Order Ordered Limit Offset
    Fetch LimitOptions Distinct Alias Star Table TableAlias With CTE Values Window WindowSpec Filter
    WithinGroup IgnoreNulls RowNumber Rank DenseRank PercentRank CumeDist Ntile Rollup Cube GroupingSets
    GenerateSeries ExplodingGenerateSeries Unnest Any All
"""
_CLASSES = frozenset((_SCALARS + _CLAUSES).split())
# Functions for which sqlglot has no class.
_NAMED = """
    date_part datepart date_sub datesub age julianday unixepoch datetime time strftime try_strptime isodow
    isoyear weekday yearweek decade century epoch_ms to_days to_years time_bucket make_date printf isfinite
    round_even log2 log10 log1p even fdiv fmod ltrim rtrim btrim strip_accents
"""
_FUNCTIONS = frozenset(_NAMED.split())
_MEANS = """
    sum total fsum avg mean favg stddev stddevpop stddevsamp variance variancepop sem skewness kurtosis
    kurtosis_pop geomean geometric_mean weighted_avg corr covarpop covarsamp regrslope regrintercept regrr2
    regravgx regravgy regrcount regrsxx regrsxy regrsyy logicalor logicaland every
"""
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_MEANS.split(), "mean"),
    **dict.fromkeys(("median", "quantile", "approxquantile", "percentilecont", "percentiledisc"), "quantile"),
    "count": "count",
    "countif": "count",
    "approxdistinct": "distinct",
    "min": "min",
    "max": "max",
}
RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile)
_WRAPPERS = (exp.Filter, exp.WithinGroup, exp.IgnoreNulls)
_MOST_SETS = 16
_AFTER_GROUPING = ("expressions", "having", "qualify", "order", "windows", "distinct")
_INSTEAD = {
    "pivot": "Group by both columns, or use one FILTER for each column.",
    "summarize": "DescribeData summarises a table.",
    "describe": "DescribeData lists the columns.",
    "tablesample": "Ask of the whole table.",
    "rand": "Ask of the whole table.",
    "columns": "Name each column.",
    "tablecolumn": "Name each column.",
    "lateral": "Join on the person key.",
    "grouping": "A total's label is NULL.",
    "typeof": "DescribeData gives the types.",
}


@dataclass(frozen=True)
class Aggregate:
    """One listed aggregate. `condition` is its FILTER, and `arguments` is empty for count(*)."""

    kind: Kind
    arguments: tuple[exp.Expr, ...]
    condition: exp.Expr | None


def with_quartiles(tree: exp.Expr) -> exp.Expr:
    """No engine has `iqr`. As the difference of two quantiles, it is checked as they are."""

    def spelt_out(call: exp.Expr) -> exp.Expr:
        function = call.this if isinstance(call, exp.Filter) else call
        if _name(function) != "iqr" or len(function.expressions) != 1:
            return call
        quartiles: list[exp.Expr] = []
        for share in (0.75, 0.25):
            order = exp.Order(expressions=[exp.Ordered(this=function.expressions[0].copy())])
            one = exp.WithinGroup(this=exp.PercentileCont(this=exp.Literal.number(share)), expression=order)
            quartiles.append(
                one if call is function else exp.Filter(this=one, expression=call.expression.copy())
            )
        return exp.paren(quartiles[0] - quartiles[1])

    return tree.transform(spelt_out)


def check_language(tree: exp.Expr) -> None:
    for node in tree.walk():
        name = _name(node)
        is_listed = name in _FUNCTIONS if isinstance(node, exp.Anonymous) else type(node).__name__ in _CLASSES
        if not (is_listed or _is_aggregate(node)):
            written = node.sql_name().lower() if isinstance(node, exp.Func) and name == node.key else name
            instead = _INSTEAD.get(
                name, "Use plainer SQL, or make the column in Python and query that frame."
            )
            raise ToolError(f"The Shield cannot check {written:.60} on protected data. {instead}")
        is_outside = isinstance(node, exp.Order) and not isinstance(node.parent, exp.Select)
        if (is_outside or isinstance(node, exp.Limit | exp.Offset | exp.Fetch)) and node.find(exp.Query):
            raise ToolError("On protected data, that ORDER BY, LIMIT or OFFSET cannot hold a subquery.")
        if isinstance(node, exp.Column | exp.Alias) and node.output_name.lower().startswith(OURS):
            raise ToolError(f"Names that begin with {OURS} are the Shield's. Choose another.")


def own_nodes(node: exp.Expr) -> Iterator[exp.Expr]:
    """`node` and what is under it, down to and including each query inside."""
    return node.walk(bfs=False, prune=lambda each: each is not node and isinstance(each, exp.Query))


def aggregates_in(node: exp.Expr) -> list[exp.Expr]:
    """The calls that reduce a group to a value, each with its FILTER. A window's function is not one."""
    calls = [_wrapped(each) for each in own_nodes(node) if _is_aggregate(each)]
    return [call for call in calls if not (isinstance(call.parent, exp.Window) and call.arg_key == "this")]


def function_of(call: exp.Expr) -> exp.Expr:
    while isinstance(call, _WRAPPERS):
        call = call.this
    return call


def read_aggregate(call: exp.Expr) -> Aggregate:
    """Raises ToolError for one that could give a single person's value."""
    function = function_of(call)
    name = _name(function)
    kind = _KINDS.get(name)
    if kind is None:
        instead = "GROUP BY the column, and order by count(*)." if name == "mode" else ""
        raise ToolError(
            f"{function.sql().partition('(')[0].lower():.60} can give one person's value. "
            + (instead or "Use count, sum, avg, stddev, corr, median, a quantile, min or max.")
        )
    condition = call.expression.this if isinstance(call, exp.Filter) else None
    ordered = call.this if isinstance(call, exp.Filter) else call
    arguments = [each for each in function.iter_expressions() if not isinstance(each, exp.Star)]
    if kind == "quantile":
        if isinstance(ordered, exp.WithinGroup):
            arguments = [ordered.expression.expressions[0].this, *arguments]
        arguments, fractions = arguments[:1], arguments[1:]
        if not all(each.is_number for each in fractions):
            raise ToolError("Give each quantile a column of its own, with a plain number as its fraction.")
    if arguments and isinstance(arguments[0], exp.Distinct):
        if kind != "count":
            raise ToolError("On protected data, only count takes DISTINCT.")
        kind, arguments = "distinct", arguments[0].expressions
        arguments = arguments[0].expressions if isinstance(arguments[0], exp.Tuple) else arguments
    if (kind in ("min", "max") and len(arguments) != 1) or any(
        isinstance(each, exp.Order | exp.Tuple) or (each.is_star and not isinstance(each, exp.Query))
        for each in arguments
    ):
        raise ToolError(f"On protected data, give {name} one plain value.")
    if name == "countif":
        return Aggregate("count", (), exp.and_(arguments[0], *filter(None, [condition])))
    return Aggregate(kind, tuple(arguments), condition)


def labels_of(select: exp.Select) -> list[exp.Expr] | None:
    """What it groups by, which is nothing for a plain aggregate. None if it does not group."""
    group, distinct = select.args.get("group"), select.args.get("distinct")
    plain = [each.unalias() for each in select.selects if not aggregates_in(each)]
    if group is not None:
        labels = [each for each in plain if not each.find(exp.Window)] if group.args.get("all") else []
        written = [each for labels in grouping_sets(select) for each in labels] or group.expressions
        return list(dict.fromkeys(each.unnest() for each in (*labels, *written)))
    if calls_of(select) or select.args.get("having"):
        return []
    return list(dict.fromkeys(plain)) if distinct and not distinct.args.get("on") else None


def grouping_sets(select: exp.Select) -> list[list[exp.Expr]]:
    """The labels of each grouping that ROLLUP, CUBE or GROUPING SETS stand for. Empty without those."""
    group = select.args.get("group")
    if group is None or not group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return []
    choices: list[list[list[exp.Expr]]] = []
    for item in group.iter_expressions():
        parts = [
            each.expressions if isinstance(each, exp.Tuple) else [each.unnest()] for each in item.expressions
        ]
        if isinstance(item, exp.Rollup):
            choices.append([[*itertools.chain(*parts[:count])] for count in range(len(parts) + 1)])
        elif isinstance(item, exp.Cube):
            choices += [[[], part] for part in parts]
        else:
            choices.append(parts if isinstance(item, exp.GroupingSets) else [[item.unnest()]])
    if math.prod(map(len, choices)) > _MOST_SETS:
        raise ToolError(f"The Shield checks at most {_MOST_SETS} grouping sets. Ask for fewer totals.")
    return [[*itertools.chain(*chosen)] for chosen in itertools.product(*choices)]


def after_grouping(select: exp.Select) -> list[exp.Expr]:
    return [child for child in select.iter_expressions() if child.arg_key in _AFTER_GROUPING]


def calls_of(select: exp.Select) -> list[exp.Expr]:
    return [call for part in after_grouping(select) for call in aggregates_in(part)]


def windows_of(select: exp.Select) -> list[exp.Window]:
    return [
        each for part in after_grouping(select) for each in own_nodes(part) if isinstance(each, exp.Window)
    ]


def substitute(node: exp.Expr, names: dict[exp.Expr, str], table: str) -> None:
    is_windowed = isinstance(node.parent, exp.Window) and node.arg_key == "this"
    if node in names and not is_windowed and not isinstance(node, exp.Literal | exp.Null | exp.Boolean):
        node.replace(exp.column(names[node], table, quoted=True))
    elif not isinstance(node, exp.Query):
        for child in list(node.iter_expressions()):
            substitute(child, names, table)


def free_columns(query: exp.Expr) -> list[exp.Column]:
    """Those that come from outside it."""
    free = []
    for column in query.find_all(exp.Column):
        node: exp.Expr | None = column
        while node is not None and column.table and column.table not in _source_names(node):
            if node is query:
                free.append(column)
                break
            node = node.parent
    return free


def _source_names(node: exp.Expr) -> list[str]:
    clauses = (
        [node.args.get("from_"), *(node.args.get("joins") or ())] if isinstance(node, exp.Select) else []
    )
    return [clause.this.alias_or_name for clause in clauses if clause]


def conjuncts(test: exp.Expr | None) -> list[exp.Expr]:
    if test is not None and isinstance(test := test.unnest(), exp.And):
        return [*conjuncts(test.this), *conjuncts(test.expression)]
    return [] if test is None else [test]


def _name(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else node.key


def _is_aggregate(node: exp.Expr) -> bool:
    return (isinstance(node, exp.AggFunc) and not isinstance(node, exp.Grouping)) or (
        isinstance(node, exp.Anonymous) and _name(node) in (*_KINDS, "mad", "entropy", "histogram", "product")
    )


def _wrapped(call: exp.Expr) -> exp.Expr:
    while isinstance(call.parent, _WRAPPERS) and call.arg_key == "this":
        call = call.parent
    return call
