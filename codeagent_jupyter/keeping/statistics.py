"""Stats' methods as calls of scipy and statsmodels, on a pandas frame named `_rows`."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from typing import Any

from ..core.errors import ToolError
from ..sql.stats.formulas import Formula, parse_formula

_SCIPY = ["import pandas as pd", "import scipy.stats"]
_MODELS = ["import pandas as pd", "import statsmodels.formula.api as smf"]
_FIGURES = 'pd.Series({"statistic": _test.statistic, "p": _test.pvalue})'
# What scipy or patsy would take for its own.
_RESERVED = ("C", "I", "Q", "Treatment")


def analysis(arguments: Mapping[str, Any], columns: list[str] | None) -> tuple[list[str], list[str]]:
    """Its imports, and its lines. `columns` are the query's, if it names them all."""
    # It needs numpy and scipy, as the call did.
    from ..sql.stats.methods import METHODS, method_named

    chosen = method_named(str(arguments["method"]))
    method = next(name for name, each in METHODS.items() if each is chosen)
    text = str(arguments.get("formula") or "").strip()
    if columns is None and re.search(r"(?<!\w)\.(?!\w)", text):
        raise ToolError("its formula has a dot, and its query does not name its columns")
    words = [word.strip("`\"'") for word in re.findall(r"""`[^`]+`|"[^"]*"|'[^']*'|[^\W\d][\w.]*""", text)]
    formula = parse_formula(text, columns or list(dict.fromkeys(words))) if text else None
    design = chosen.design.__name__
    if design in ("samples", "one_sample", "one_pair", "pairs", "table"):
        return _SCIPY, _test(method, design, formula)
    if formula is None:
        if columns is None:
            raise ToolError("it has no formula, and its query does not name its columns")
        split = 2 if design in ("hazards", "curves") else 1
        formula = Formula(tuple(columns[:split]), [(name,) for name in columns[split:]])
    used = [*formula.outcomes, *formula.predictors, *filter(None, [formula.offset])]
    imports, lines = _curves(formula) if design == "curves" else _model(method, formula)
    return imports, [f"_rows = _rows.dropna(subset={used!r})", *lines]


def _test(method: str, design: str, formula: Formula | None) -> list[str]:
    names = [*formula.outcomes, *formula.predictors] if formula else None
    chosen = [f"_rows = _rows[{names!r}]"] if names else []
    call = f"scipy.stats.{'ttest_ind' if method == 'welch' else method}"
    if design == "pairs":
        return [
            *chosen,
            "_pairs = [[a, b] for at, a in enumerate(_rows) for b in _rows.columns[at + 1 :]]",
            '_both = {" and ".join(pair): _rows[pair].dropna().astype(float) for pair in _pairs}',
            f"_tests = {{name: {call}(*each.T.values) for name, each in _both.items()}}",
            _table(),
        ]
    if design == "one_sample":
        default = "_rows.iloc[:, 1].dropna().iloc[0] if _rows.shape[1] > 1 else 0"
        given = f"_rows.iloc[:, 0].dropna().astype(float), {formula.constant if formula else default}"
    elif design == "one_pair":
        given = "*_rows.dropna().astype(float).T.values"
    elif design == "table":
        chosen.append("_rows = _rows.dropna()")
        given = "pd.crosstab(_rows.iloc[:, 0].astype(object), _rows.iloc[:, 1].astype(object))"
    else:
        chosen += _samples(formula)
        if method in ("shapiro", "normaltest"):
            return [*chosen, f"_tests = {{name: {call}(each) for name, each in _samples.items()}}", _table()]
        given = "*_samples.values()" + ", equal_var=False" * (method == "welch")
    return [*chosen, f"_test = {call}({given})", _FIGURES]


def _table() -> str:
    return 'pd.DataFrame({name: {"statistic": t.statistic, "p": t.pvalue} for name, t in _tests.items()}).T'


def _samples(formula: Formula | None) -> list[str]:
    """Groups come in the order of their labels, which gives a difference its sign."""
    by_column = "_samples = {name: _rows[name].dropna().astype(float) for name in _rows}"

    def by_group(value: str, group: str) -> str:
        groups = f"_rows.dropna().astype({{{group}: object}}).groupby({group})"
        return f"_samples = {{label: each[{value}].astype(float) for label, each in {groups}}}"

    if formula and formula.outcomes and formula.terms:
        return [by_group(repr(formula.outcomes[0]), repr(formula.predictors[0]))]
    return [
        '_labels = list(_rows.select_dtypes(exclude="number"))',
        "if _labels and _rows.shape[1] == 2:",
        "    _value, _group = _rows.columns.drop(_labels[-1])[0], _labels[-1]",
        f"    {by_group('_value', '_group')}",
        "else:",
        f"    {by_column}",
    ]


def _model(method: str, formula: Formula) -> tuple[list[str], list[str]]:
    # Labels are sorted, whatever order a categorical column gives them.
    lines = ['_rows = _rows.astype(dict.fromkeys(_rows.select_dtypes("category"), str))']
    terms = [":".join(_factor(name, formula) for name in term) for term in formula.terms] or ["1"]
    outcome, offset = formula.outcomes[0], formula.offset and f"_rows[{formula.offset!r}]"
    column = f"_rows[{outcome!r}]"
    if method == "logit":
        lines.append(f"{column} = ({column} == {column}.max()).astype(float)")
    elif offset and method in ("ols", "anova_lm"):
        lines.append(f"{column} = {column} - {offset}")
        offset = None
    else:
        lines.append(f"{column} = {column}.astype(float)")
    has_intercept = formula.has_intercept or method == "phreg"
    spelt = f"{_name(outcome)} ~ {' + '.join([*terms, *['0'] * (not has_intercept)])}"
    options = f", status=_rows[{formula.outcomes[1]!r}].to_numpy(float)" if method == "phreg" else ""
    options += f", offset={offset}.to_numpy(float)" if offset else ""
    quiet = "disp=False" if method in ("logit", "poisson") else ""
    lines.append(
        f"_fit = smf.{'ols' if method == 'anova_lm' else method}({spelt!r}, _rows{options}).fit({quiet})"
    )
    if method == "anova_lm":
        return [*_MODELS, "import statsmodels.api as sm"], [*lines, "sm.stats.anova_lm(_fit, typ=2)"]
    figures = '{"coefficient": _fit.params, "se": _fit.bse, "p": _fit.pvalues}'
    return _MODELS, [*lines, f"pd.DataFrame({figures}, index=_fit.model.exog_names)"]


def _curves(formula: Formula) -> tuple[list[str], list[str]]:
    time, event = (f"[{name!r}].astype(float)" for name in formula.outcomes)
    group = repr(formula.predictors[0]) if formula.terms else ""
    groups = f"_rows.groupby({group}, observed=True)" if group else '[("all", _rows)]'
    lines = [
        f"_curves = {{label: sm.SurvfuncRight(each{time}, each{event}) for label, each in {groups}}}",
        '_found = pd.Series({f"median time, {label}": c.quantile(0.5) for label, c in _curves.items()})',
    ]
    if group:
        test = f"sm.duration.survdiff(_rows{time}, _rows{event}, _rows[{group}].astype(str))"
        lines += ["if len(_curves) > 1:", f'    _found["log-rank"], _found["p"] = {test}']
    return ["import pandas as pd", "import statsmodels.api as sm"], [*lines, "_found"]


def _factor(name: str, formula: Formula) -> str:
    if name not in formula.categorical:
        return _name(name)
    if (reference := formula.categorical[name]) is None:
        return f"C({_name(name)})"
    if re.fullmatch(r"-?\d+(\.\d+)?", reference):
        # The column may hold the number or its text.
        return f"C({_name(name)}.astype(float), Treatment({float(reference)!r}))"
    return f"C({_name(name)}.astype(str), Treatment({reference!r}))"


def _name(column: str) -> str:
    is_bare = column.isidentifier() and not keyword.iskeyword(column) and column not in _RESERVED
    return column if is_bare else f"Q({column!r})"
