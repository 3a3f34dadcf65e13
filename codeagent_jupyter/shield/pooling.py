"""Follows which columns code computed from other people's rows, as in `age / age.max()`.

Figures of such a column and of its source give the pooled value away, and no check has seen that value.
The lists here are of what keeps to each row. Whatever is not on them is taken to pick out one person.
"""

# ruff: noqa: SIM905
from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product

from .pools import ALL, UNCHECKED, Pooled, Pools, joined, of_column, under
from .statements import Statement

STORED = "(files and databases)"

# These leave each value under its column's name.
_KEEP_COLUMNS = frozenset(
    "DataFrame assign astype cast clone collect concat convert_dtypes copy drop drop_duplicates drop_nulls "
    "dropna filter from_pandas get_dummies head infer_objects join lazy merge nlargest nsmallest query "
    "reset_index sample select select_dtypes set_index sort sort_index sort_values tail to_arrow to_pandas "
    "unique with_columns".split()
)
_TAKE_A_FEW = ("head", "tail", "nlargest", "nsmallest")
_CHOOSE_ROWS = (*_TAKE_A_FEW, "drop", "dropna", "filter", "query", "sample", "sort")
_DROP_INDEX = ("values", "to_numpy", "tolist", "to_list", "array", "asarray", "list")
_BY_ROW = frozenset(
    """Categorical DateOffset Series Timedelta Timestamp abs add add_prefix add_suffix alias append
    apply array asarray bool cbrt ceil clip coalesce col combine_first cos cut date datetime
    default_rng dict digitize div divide endswith enumerate exp exp2 explode expm1 fill_nan
    fill_null fillna findall float floor floordiv get group int integers items iterrows itertuples
    list lit log log10 log1p log2 lower map map_elements mask match maximum melt minimum mod month
    mul multiply nan_to_num normal normalize now otherwise pipe pow power qcut rand randn range rank
    reindex rename replace replace_strict round search sign sin split sqrt square startswith str strftime
    strip strptime sub subtract tan tanh then timedelta to_datetime to_frame to_numeric to_numpy
    to_timedelta today tolist total_seconds train_test_split truediv uniform unpivot upper weekday
    when where year zip""".split()
)
_TESTS = frozenset(
    "between duplicated eq ge gt is_between is_in is_nan is_not_nan is_not_null is_null isclose isfinite "
    "isin isinf isinstance isna isnan isnull le lt ne notna notnull".split()
)
_WINDOWS = ("rolling", "expanding", "ewm")
_SCALER = "StandardScaler"
_SUMS = ("mean", "std", "var", "sum", "nanmean", "nanstd", "average", "zscore")
_QUANTILES = {"quantile": 1, "nanquantile": 1, "percentile": 100, "nanpercentile": 100}
_READS = re.compile(r"(?:read|scan)_\w+|sql|execute|connect|df|pl|fetchdf")
_WRITES = re.compile(r"to_(?:csv|parquet|excel|json|sql|feather|pickle)|(?:write|sink)_\w+|register")
_QUERY = re.compile(r"\s*(?:select|with|from|create|insert|update)\s", re.IGNORECASE)


class Pooling:
    """For one namespace. `is_key` says whether a column is a person key, and `is_personal` whether a
    variable was made from a protected table."""

    def __init__(
        self, modules: Collection[str], is_key: Callable[[str], bool], is_personal: Callable[[str], bool]
    ) -> None:
        self.variables: dict[str, Pools] = {}
        self._modules, self._is_key, self._is_personal = modules, is_key, is_personal
        self._functions: dict[str, ast.FunctionDef | ast.Lambda] = {}
        self._literals: dict[str, list[object]] = {}
        self._aliases: dict[str, set[str]] = {}
        self._sources: dict[str, ast.expr] = {}
        self._parts: frozenset[str] = frozenset()
        self._locals: frozenset[str] = frozenset()
        self._assigned: set[str] = set()
        self._by_person = False

    def follow(self, statements: Sequence[Statement]) -> dict[str, Pools]:
        """They may stop anywhere, so nothing is forgotten. Gives what changes if they reach their end."""
        before, changed = self.variables, set[str]()
        self.variables, meanwhile = dict(before), dict(before)
        for statement in statements:
            self._assigned, node = set(), statement.node
            try:
                # The second round of a loop can use what the first left.
                for each in [node] * (1 + statement.is_compound) if node else ():
                    self._run(each, replaces=True)
            except RecursionError:
                self._assigned, self._by_person = set(), False
            for name in statement.writes - self._assigned:
                self.add(name, UNCHECKED)
            changed |= self._assigned
            for name in self._assigned:
                meanwhile[name] = joined(meanwhile.get(name, {}), self.variables.get(name, {}))
        after, self.variables = self.variables, meanwhile
        return {name: after.get(name, {}) for name in changed}

    def add(self, name: str, pools: Pools) -> None:
        for each in self._aliases.get(name, {name}):
            self._assigned.add(each)
            self.variables[each] = joined(self.variables.get(each, {}), pools)

    def _run(self, node: ast.AST, replaces: bool = False) -> Pools:
        """Gives all that the statement stores or returns."""
        match node:
            case ast.FunctionDef(name=name):
                self._functions[name] = node
                self._assigned.add(name)
                return {}
            case ast.Assign(targets=targets, value=value) | ast.Delete(targets=targets as value):
                pools = {} if isinstance(value, list) else self._value(value)
                for target in targets:
                    takes_rows = isinstance(target, ast.Tuple | ast.List) and not self._gives_several(value)
                    self._store(target, UNCHECKED if takes_rows else pools, replaces, value)
                return pools
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                self._store(node.target, pools := self._value(node.value))
                return pools
            case ast.For() | ast.comprehension():
                # What began as a constant, and a loop over data then changes, passes from row to row.
                carried = _stored_in(node) - _stored_in(node.target) if not self._constants(node.iter) else ()
                for name in filter(self._literals.get, carried):
                    self.add(name, UNCHECKED)
                self._store(node.target, under(ALL, self._value(node.iter)), value=node.iter)
                if isinstance(node.target, ast.Name) and _lists_columns(node.iter):
                    self._literals[node.target.id] = [ALL]
            case ast.withitem(optional_vars=ast.expr() as target):
                self._store(target, self._value(node.context_expr))
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=name)) as call):
                pools = self._value(call)
                if not any(each.arg == "inplace" for each in call.keywords):
                    changes = name in ("insert", "update", "append", "extend", "fit")
                    pools = self._flat([*call.args, *call.keywords] * changes)
                self._store(owner, pools)
                return pools
            case ast.Expr(value=value):
                self._value(value)
                return {}
            case ast.Return(value=ast.expr() as value):
                return self._value(value)
        parts = (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
        return joined(*map(self._run, parts))

    def _store(self, target: ast.expr, pools: Pools, replaces: bool = False, value: object = None) -> None:
        match target:
            case ast.Name(id=name) if name not in self._modules:
                if isinstance(value, ast.expr):
                    self._literals[name] = self._constants(value)
                    self._functions.pop(name, None)
                    self._sources[name] = value
                if isinstance(value, ast.Lambda):
                    self._functions[name] = value
                if replaces:
                    self.variables.pop(name, None)
                    self._aliases.pop(name, set()).discard(name)
                self.add(name, pools)
                if replaces and isinstance(value, ast.expr) and name not in _read_in(value):
                    self._forget(name)
                for each in () if name in self._locals else getattr(value, "elts", [value]):
                    if isinstance(each, ast.Name):
                        same = self._aliases.get(name, {name}) | self._aliases.get(each.id, {each.id})
                        self._aliases |= dict.fromkeys(same, same)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self._sources.pop(getattr(part, "id", ""), None)
                    self._store(part, pools, replaces)
            case ast.Subscript(value=owner, slice=index):
                names = self._names(index.elts[-1] if isinstance(index, ast.Tuple) else index)
                if replaces and isinstance(owner, ast.Name) and isinstance(index, ast.Constant):
                    for each in self._aliases.get(owner.id, {owner.id}):
                        kept = self.variables.get(each, {})
                        self.variables[each] = {name: kept[name] for name in kept.keys() - set(names)}
                self._store(owner, joined(*(under(name, pools) for name in names or [ALL])))
            case ast.Attribute(value=owner, attr=name):
                pools = self._value(owner) if name == "columns" else pools
                self._store(owner, pools if name in ("loc", "at") else under(ALL, pools))
            case ast.Starred(value=inner):
                self._store(inner, pools)

    def _forget(self, frame: str) -> None:
        """The name now has other rows, so what was pooled from its old ones can no longer be checked."""
        for name, pools in list(self.variables.items()):
            if stale := [column for column in pools if any(each.frame == frame for each in pools[column])]:
                self.add(name, dict.fromkeys(stale, UNCHECKED[ALL]))

    def _gives_several(self, node: object) -> bool:
        """Whether to unpack it gives whole columns or figures, and not single rows."""
        return (
            isinstance(node, list | ast.Tuple | ast.List | ast.ListComp | ast.GeneratorExp)
            or getattr(node, "attr", "") == "shape"
            or (isinstance(node, ast.Call) and _callee(node) in (*_QUANTILES, *self._functions))
            or (isinstance(node, ast.Call) and _callee(node).endswith("split"))
        )

    def _chooses_rows(self, node: ast.expr) -> bool:
        """Whether the chain of calls and subscripts leaves some rows out."""
        match node:
            case ast.Subscript(value=owner, slice=index):
                rows = index.elts[0] if isinstance(index, ast.Tuple) else index
                is_all = self._names(rows) or ast.unparse(rows) == ":" or _column_of(owner) == "str"
                return not is_all or self._chooses_rows(owner)
            case ast.Call(func=owner):
                return _callee(node) in (*_TAKE_A_FEW, "filter", "query", "sample") or self._chooses_rows(
                    owner
                )
            case ast.Attribute(value=owner):
                return self._chooses_rows(owner)
        return False

    def _stretches(self, node: ast.AST) -> Pools:
        """With no index, as in numpy and polars, one row stretches over all."""
        match node:
            case ast.Subscript(value=bare, slice=ast.Slice()) if (
                _callee(bare) or _column_of(bare)
            ) in _DROP_INDEX:
                rows: ast.expr = node
            case ast.Call(args=[rows]) if _callee(node) in _DROP_INDEX:
                pass
            case ast.Attribute(value=rows, attr=name) if name in _DROP_INDEX:
                pass
            case ast.Call(func=ast.Attribute(value=rows, attr=name)) if name in _DROP_INDEX:
                pass
            case ast.Call() if _first_column(node) is not None:
                rows = node
            case _:
                return {}
        made = self._sources.get(_root(rows), rows)
        if self._is_own(rows) or not (self._chooses_rows(rows) or self._chooses_rows(made)):
            return {}
        return self._pooled(rows, 0.5)

    def _value(self, node: ast.AST) -> Pools:
        return joined(self._read(node), self._stretches(node))

    def _read(self, node: ast.AST) -> Pools:
        match node:
            case ast.Name(id=name) if name in self._functions:
                return under(ALL, self._called(self._functions[name]))
            case ast.Name(id=name):
                return self.variables.get(name, {})
            case ast.Compare() | ast.Attribute(attr="columns"):
                return {}
            case ast.Lambda():
                return self._called(node)
            case ast.NamedExpr() | ast.comprehension():
                return self._run(node)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._flat([*node.generators, *ast.iter_child_nodes(node)])
            case ast.Attribute(value=owner, attr="shape" | "size" | "height"):
                return self._pooled(owner, 0.5)
            case ast.Attribute(value=owner, attr="loc"):
                return self._value(owner)
            case ast.Attribute(value=owner, attr=name) if name not in ("values", "iloc", "T"):
                return self._columns(self._value(owner), [name])
            case ast.Subscript():
                return self._part(node)
            case ast.Call():
                return self._call(node)
            case ast.List() | ast.Tuple():
                return joined(*map(self._value, node.elts))
        return self._flat(ast.iter_child_nodes(node))

    def _flat(self, nodes: Iterable[ast.AST]) -> Pools:
        return under(ALL, *map(self._value, nodes))

    def _columns(self, pools: Pools, names: Iterable[str]) -> Pools:
        return under(ALL, *(pools if name == ALL else {name: of_column(pools, name)} for name in names))

    def _part(self, node: ast.Subscript) -> Pools:
        pools, how = self._value(node.value), getattr(node.value, "attr", "")
        rows, *columns = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        is_text = how in ("str", "shape") or _callee(node.value) in (
            "split",
            "extract",
            "findall",
            "partition",
        )
        if is_text or isinstance(rows, ast.Slice) or self._is_own(node.value):
            pass
        elif how in ("at", "iat", "iloc") or (
            self._constants(rows) and (how == "loc" or not self._names(rows))
        ):
            return UNCHECKED
        elif self._names(rows):
            columns = [rows]
        elif not isinstance(rows, ast.BinOp | ast.UnaryOp):
            pools = joined(pools, self._flat([rows]))
        if not columns:
            return pools
        if not (names := self._names(columns[0])):
            return under(ALL, pools)
        if isinstance(columns[0], ast.List):
            return joined(*(under(name, self._columns(pools, [name])) for name in names))
        return self._columns(pools, names)

    def _call(self, node: ast.Call) -> Pools:
        name, arguments = _callee(node), [*node.args, *node.keywords]
        owner = node.func.value if isinstance(node.func, ast.Attribute) else None
        if isinstance(owner, ast.Name | ast.Attribute) and _root(owner) in self._modules:
            owner = None
        own = self._value(owner) if owner else {}
        if isinstance(node.func, ast.Name) and name in self._functions:
            pools = self._called(self._functions[name])
            for each in node.args:
                self._store(each, pools)
            return joined(pools, self._flat(arguments))
        if _WRITES.fullmatch(name):
            self.add(STORED, joined(own, *map(self._value, node.args)))
            return {}
        if grouped := self._grouped(node):
            before, self._by_person = self._by_person, True
            pools = self._flat([grouped, *arguments])
            self._by_person = before
            return pools
        if self._looks_up_others(node, owner):
            return UNCHECKED
        if name in _TESTS:
            return {}
        if name.startswith("pivot") and any(
            each.arg == "index" and any(map(self._is_key, self._names(each.value))) for each in node.keywords
        ):
            return under(ALL, own, self._flat(arguments))
        if name in _KEEP_COLUMNS:
            return self._kept(node, own)
        if (pooled := self._pooled_by(node, owner)) is not None:
            if name == "apply" and node.args and self._is_across(node):
                own = self._named_in(self._functions.get(_root(node.args[0]), node.args[0]), own)
            return under(ALL, own, self._flat(arguments), pooled)
        is_given_no_data = not owner and all(map(self._constants, _arguments(node)))
        if not (_READS.fullmatch(name) or is_given_no_data) or name in ("eval", "exec"):
            return UNCHECKED
        sql = " ".join(text for each in node.args[:1] for text in self._names(each) or self._text(each))
        named = under(ALL, *(self.variables.get(word, {}) for word in re.findall(r"\w+", sql)))
        stored = self.variables.get(STORED, {})
        if _QUERY.match(sql) and _pools_in_sql(sql, self._is_key):
            return UNCHECKED
        return joined(own, named, stored, self._flat(arguments))

    def _text(self, node: ast.expr) -> list[str]:
        """Of a template, with a name in the place of each value."""
        if isinstance(node, ast.Name) and not isinstance(self._sources.get(node.id, node), ast.Name):
            node = self._sources[node.id]
        parts = node.values if isinstance(node, ast.JoinedStr) else []
        return ["".join(str(each.value) if isinstance(each, ast.Constant) else "x" for each in parts)]

    def _pooled_by(self, node: ast.Call, owner: ast.expr | None) -> Pools | None:
        """What the call itself adds. None if it is not known."""
        name = _callee(node)
        subject, *rest = [owner, *_arguments(node)] if owner else _arguments(node) or [node]
        is_of_text = getattr(owner, "attr", "") in ("str", "dt") and name not in ("cat", "join")
        is_of_keys = name == "value_counts" and self._is_key(_column_of(subject))
        if (
            self._is_own(subject)
            or is_of_text
            or is_of_keys
            or self._is_across(node)
            or name.endswith("_horizontal")
            or name == _SCALER
        ):
            return {}
        if name in ("min", "max") and not owner and len(node.args) > 1 and isinstance(node.func, ast.Name):
            return {}
        given = {each.arg: each.value for each in node.keywords}
        if name == "get" and rest and any(isinstance(each, int) for each in self._constants(rest[0])):
            return None
        if "strategy" in given and self._names(given["strategy"]) not in (["zero"], ["one"], ["mean"]):
            return None
        if name == "cut" and "labels" not in given and (bins := given.get("bins") or next(iter(rest), None)):
            # Bands of equal width run from the least value to the greatest.
            return None if [type(each) for each in self._constants(bins)] == [int] else {}
        if name == "len" and (owner or _root(subject) in self._locals):
            return {}
        if name in ("fit", "fit_transform", "transform") and rest and self._names(subject) == [_SCALER]:
            return self._pooled(rest[0], 0.5, is_sum=True)
        if name in (*_SUMS, "median", "nanmedian", "len"):
            return self._pooled(subject, 0.5, is_sum=name in _SUMS)
        if name == "eval" and owner and rest and (formulas := self._names(rest[0])):
            return None if any(re.search(r"\w\(|[\[@]|[^\d]\.\D", each) for each in formulas) else {}
        if name in _QUANTILES and rest:
            asked = (each for each in self._constants(rest[0]) if isinstance(each, int | float))
            shares = [each / _QUANTILES[name] for each in asked]
            return self._pooled(subject, min((min(each, 1 - each) for each in shares), default=0))
        if name in ("apply", "pipe", "transform") and rest and not isinstance(rest[0], ast.Lambda):
            name = getattr(rest[0], "id", "") or getattr(rest[0], "attr", "")
        return {} if name in _BY_ROW or name in self._functions else None

    def _looks_up_others(self, node: ast.Call, owner: ast.expr | None) -> bool:
        """Whether it joins people's rows to those of other people, such as each ward's oldest."""
        name, given = _callee(node), node.args[owner is None :]
        if name not in ("merge", "join", "map") or not given or isinstance(given[0], ast.Lambda):
            return False
        chosen = [*given[1:], *(each.value for each in node.keywords if each.arg in ("on", "left_on", "how"))]
        on = {text for each in chosen for text in self._names(each)} - {
            "left",
            "right",
            "inner",
            "outer",
            "full",
        }
        if name == "map":
            on = {_column_of(owner or node)}
        is_own = not on or any(self._is_key(each) or each.lower().endswith("id") for each in on)
        return not is_own and _root(given[0]) not in self._functions and self._is_personal(_root(given[0]))

    def _is_own(self, node: ast.expr) -> bool:
        """Whether it is one person's rows, inside a grouping by person."""
        return self._by_person and _root(node) in (*self._locals, *self._modules)

    def _is_across(self, node: ast.Call) -> bool:
        return any(
            each.arg == "axis" and self._constants(each.value) in ([1], ["columns"]) for each in node.keywords
        )

    def _named_in(self, code: ast.AST, pools: Pools) -> Pools:
        """Of the columns that an expression or a function mentions."""
        parts = [each for each in ast.walk(code) if isinstance(each, ast.expr)]
        names = [name for each in parts for name in (*self._names(each), getattr(each, "attr", "."))]
        return self._columns(pools, names)

    def _kept(self, node: ast.Call, own: Pools) -> Pools:
        """Of a call that gives a frame. Its expressions may read any column that they name."""
        name, found = _callee(node), [own]
        if name in _CHOOSE_ROWS:
            return own
        for each in (*node.args, *node.keywords):
            value = each.value if isinstance(each, ast.keyword) else each
            pools = self._value(value)
            if name in ("assign", "with_columns", "select"):
                read = self._named_in(value, joined(*found))
                alias = (
                    self._names(value.args[0])
                    if isinstance(value, ast.Call) and _callee(value) == "alias"
                    else []
                )
                if not (alias or re.search(r"alias|\.name\.", ast.unparse(value))) and (
                    first := _first_column(value)
                ):
                    alias = self._names(first)[:1] if isinstance(first, ast.Constant) else []
                pools = under(getattr(each, "arg", None) or next(iter(alias), ALL), pools, read)
            found.append(pools)
        is_renamed = any(
            each.arg in ("suffixes", "suffix", "lsuffix", "rsuffix", "columns") for each in node.keywords
        )
        return under(ALL, *found) if is_renamed else joined(*found)

    def _grouped(self, node: ast.Call) -> ast.expr | None:
        """What the call works on, if it takes each person's rows apart."""
        part: ast.expr = node if _callee(node) == "over" else node.func
        while isinstance(part, ast.Attribute | ast.Subscript) or _callee(part) in _WINDOWS:
            part = part.func if isinstance(part, ast.Call) else getattr(part, "value", part)
        if isinstance(part, ast.Name):
            part = self._sources.get(part.id, part)
        if not (isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)):
            return None
        keys = [name for each in _arguments(part) for name in self._names(each)]
        is_grouped = part.func.attr in ("groupby", "group_by") or (part is node and part.func.attr == "over")
        return part.func.value if is_grouped and any(map(self._is_key, keys)) else None

    def _pooled(self, subject: ast.expr, tail: float, *, is_sum: bool = False) -> Pools:
        """Only that of whole columns can be checked."""
        columns: list[str] = []
        if isinstance(subject, ast.Call) and _callee(subject) in ("dropna", "log", "log1p", "log10", "sqrt"):
            # Each keeps the order of the values, and lets no one dominate more than before.
            return self._pooled(
                next(iter(subject.args), getattr(subject.func, "value", subject.func)), tail, is_sum=is_sum
            )
        if isinstance(subject, ast.Call) and _callee(subject) == "col" and subject.args:
            return {ALL: frozenset({Pooled("", tuple(self._names(subject.args[0])), tail, is_sum)})}
        if isinstance(subject, ast.Attribute):
            columns, subject = [subject.attr], subject.value
        elif isinstance(subject, ast.Subscript) and (columns := self._names(subject.slice)):
            subject = subject.value
        if not isinstance(subject, ast.Name) or subject.id in self._parts:
            return UNCHECKED
        frame = "" if subject.id in self._locals else subject.id
        return {ALL: frozenset({Pooled(frame, () if ALL in columns else tuple(columns), tail, is_sum)})}

    def _called(self, function: ast.FunctionDef | ast.Lambda) -> Pools:
        """It is read where it is used, since that is when it reads its variables."""
        own = _stored_in(function)
        own -= {name for each in ast.walk(function) if isinstance(each, ast.Global) for name in each.names}
        own |= {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
        outer = {name: self.variables.pop(name) for name in own & self.variables.keys()}
        before, literals = self._locals, self._literals
        self._locals, self._literals = before | own, {k: v for k, v in literals.items() if k not in own}
        returned = [each.value for each in ast.walk(function) if isinstance(each, ast.Return) and each.value]
        # Only its first argument, or what it returns, can be the table that the result goes into.
        sources, self._sources = self._sources, {k: v for k, v in self._sources.items() if k not in own}
        parts, first = self._parts, [each.arg for each in function.args.args[:1]]
        self._parts |= (
            {each.arg for each in function.args.args[1:]}
            | {
                _root(each.targets[0])
                for each in ast.walk(function)
                if isinstance(each, ast.Assign)
                and isinstance(each.targets[0], ast.Name)
                and self._chooses_rows(each.value)
            }
        ) - set(map(_root, returned))
        try:
            body = function.body
            pools = joined(*map(self._run, body)) if isinstance(body, list) else self._value(body)
            if returned and all(isinstance(each, ast.Name) and each.id in own for each in returned):
                frames = (self.variables.get(name, {}) for name in (*map(_root, returned), *first))
                by_column = (self.variables.get(name, {}) | {ALL: frozenset[Pooled]()} for name in own)
                return joined(*frames, *by_column, under(ALL, self._value(function.args)))
            return under(ALL, pools, self._value(function.args))
        finally:
            self._parts, self._sources = parts, sources
            self._locals, self._literals = before, literals
            self.variables = {name: self.variables[name] for name in self.variables.keys() - own} | outer

    def _constants(self, node: ast.expr) -> list[object]:
        """The values that it can have, if the code spells them out."""
        match node:
            case ast.Constant(value=value) | ast.UnaryOp(operand=ast.Constant(value=value)):
                return [value]
            case ast.Name(id=name):
                return self._literals.get(name, [])
            case ast.FormattedValue(value=inner):
                return self._constants(inner)
            case ast.JoinedStr() | ast.BinOp(op=ast.Add()):
                texts = (
                    self._names(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)
                )
                return [ALL if ALL in each else "".join(each) for each in product(*texts)]
            case ast.Call() if _callee(node) == _SCALER:
                return [_SCALER]
            case ast.List(elts=parts) | ast.Tuple(elts=parts) if all(
                found := list(map(self._constants, parts))
            ):
                return [each for some in found for each in some]
        return []

    def _names(self, node: ast.expr) -> list[str]:
        return [each for each in self._constants(node) if isinstance(each, str)]


def _callee(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _arguments(node: ast.Call) -> list[ast.expr]:
    return [*node.args, *(each.value for each in node.keywords)]


def _column_of(node: ast.expr) -> str:
    """The x of `df.x` or `df["x"]`."""
    return str(getattr(node, "attr", None) or getattr(getattr(node, "slice", None), "value", ""))


def _stored_in(node: ast.AST) -> set[str]:
    return {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }


def _read_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _lists_columns(node: ast.expr) -> bool:
    return _column_of(node) == "columns" or _callee(node) == "select_dtypes"


def _first_column(node: ast.AST) -> ast.expr | None:
    """The x of the `pl.col(x)` that a polars expression begins with, and is named after."""
    while isinstance(node, ast.Attribute | ast.Call | ast.BinOp):
        if isinstance(node, ast.Call) and _callee(node) == "col" and len(node.args) == 1:
            return node.args[0]
        node = getattr(node, "func", None) or getattr(node, "left", None) or getattr(node, "value", node)
    return None


def _pools_in_sql(sql: str, is_key: Callable[[str], bool]) -> bool:
    """Whether a row of the result may have a value from another person's rows."""
    import sqlglot
    from sqlglot import exp

    def has_key(*nodes: exp.Expr | None) -> bool:
        return any(is_key(name.name) for each in nodes if each for name in each.find_all(exp.Identifier))

    def pools(node: exp.Expr) -> bool:
        select = node.parent_select
        match node:
            case exp.Window():
                return not has_key(*node.args.get("partition_by") or ())
            case exp.AggFunc() if select and not node.find_ancestor(exp.Window):
                group = select.args.get("group")
                keys = (each for each in select.selects if not each.find(exp.AggFunc))
                is_by_place = group and (group.args.get("all") or group.find(exp.Literal))
                return not has_key(group, *(keys if is_by_place else ()))
            case exp.Subquery():
                return not isinstance(node.parent, exp.From | exp.Join | exp.In)
            case exp.Join():
                is_nested = len(list(node.root().find_all(exp.Select))) > 1
                return is_nested and not has_key(node.args.get("on"), *node.args.get("using") or ())
        return False

    try:
        trees = sqlglot.parse(sql, "duckdb", error_level=sqlglot.ErrorLevel.IGNORE)
    except sqlglot.errors.SqlglotError:
        return True
    return any(pools(node) for tree in trees if tree for node in tree.walk())


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
