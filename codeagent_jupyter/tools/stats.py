"""Stats: a test or a model on the rows of a query."""

from __future__ import annotations

import asyncio
import importlib
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeAlias

from ..core.artifacts import Artifact, artifact
from ..core.errors import ToolError
from ..core.tools import Arguments, DataRead, Tool, ToolContext, ToolResult
from .decorator import tool

if TYPE_CHECKING:
    from ..sql.querying import QueryPlan
    from ..sql.stats.methods import Method
    from ..sql.stopping import Cancellation

Fit: TypeAlias = Callable[[Callable[..., None]], ToolResult]
"""It calls its argument between steps, which raises if it is to stop."""
Prepare: TypeAlias = Callable[[str, str | None, "Method", str | None], Awaitable[Fit]]
"""Reads the data, given the SQL, the source, the method and the formula."""


@cache
def _is_installed() -> bool:
    return all(map(find_spec, ("scipy", "statsmodels", "patsy")))


def stats_tools(
    reads: Callable[[Arguments], tuple[DataRead, ...]], judged: Callable[[str, str | None], QueryPlan]
) -> list[Tool]:
    """`reads` and `judged` are Query's, so that both tools pass the gate alike."""

    async def prepare(sql: str, source: str | None, method: Method, formula: str | None) -> Fit:
        from ..sql.stats.methods import all_rows, analyse

        rows = await judged(sql, source).checked(lambda query: all_rows(query.run))
        return partial(analyse, rows, method, formula)

    return fitting_tools(reads, prepare)


def fitting_tools(reads: Callable[[Arguments], tuple[DataRead, ...]], prepare: Prepare) -> list[Tool]:
    if not _is_installed():
        return []

    @tool(name="Stats", capability="read", group="python", editable="sql", view=_view)
    async def stats(
        sql: str, method: str, formula: str | None = None, source: str | None = None
    ) -> ToolResult:
        """Run a statistical test or model on the rows that a SQL query selects, as for Query. It takes rows
        as independent, so select one for each subject. Gives n, estimates, 95% intervals and p-values.

        Args:
            method: ttest_1samp, ttest_rel, ttest_ind, welch, mannwhitneyu, wilcoxon, f_oneway, kruskal,
                levene, chi2_contingency, fisher_exact, shapiro, normaltest, pearsonr, spearmanr, kendalltau,
                ols, anova_lm, logit, poisson, phreg (Cox) or kaplan_meier
            formula: Selected columns only, such as `cost ~ arm`, `y ~ age * C(stage)` or `Surv(time, event) ~
                arm`. Without it, the columns are the arguments in order
            source: As for Query
        """
        from ..sql.stopping import stoppable

        # scipy takes a second to import, which would hold up the event loop and Stop.
        methods = await asyncio.to_thread(importlib.import_module, "..sql.stats.methods", __package__)
        prepared = await prepare(sql, source, methods.method_named(method), formula)

        def fit(cancellation: Cancellation) -> ToolResult:
            stopped = threading.Event()

            def check(*_: object) -> None:
                if stopped.is_set():
                    raise ToolError("The fit was stopped.")

            with cancellation.by(stopped.set):
                return prepared(check)

        return await stoppable(fit, bound_to_caller=False)

    return [replace(stats, reads=reads)]


def _view(arguments: Arguments, context: ToolContext) -> Artifact:
    source = f" in {source}" if (source := arguments.get("source")) else ""
    title = ": ".join(filter(None, [arguments["method"], arguments.get("formula")])) + source
    return artifact("code", {"code": arguments["sql"], "language": "sql"}, title=title)
