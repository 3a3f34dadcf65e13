"""The methods by name, and the steps from a query's rows to a report."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...core.errors import ToolError
from ...core.tools import ToolResult
from ..engine import Result
from . import designs, hypotheses, models
from .designs import Data, Design
from .models import Check
from .reports import Findings, report

MOST_ROWS = 1_000_000
MOST_VALUES = 5_000_000
_FIRST_ROWS = 20_000


@dataclass(frozen=True)
class Method:
    title: str
    design: Callable[[Data], Design]
    fit: Callable[[Design, Check], Findings]
    aliases: str = ""


def _test(
    title: str, design: Callable[[Data], Design], fit: Callable[[Design], Findings], aliases: str
) -> Method:
    return Method(title, design, lambda design, _: fit(design), aliases)


METHODS = {
    "ttest_1samp": _test("One-sample t-test", designs.one_sample, hypotheses.one_sample_t, "one_sample_t"),
    "ttest_rel": _test("Paired t-test", designs.one_pair, hypotheses.paired_t, "paired_t"),
    "ttest_ind": _test("Student's t-test", designs.samples, hypotheses.student_t, "t ttest"),
    "welch": _test("Welch's t-test", designs.samples, hypotheses.welch_t, "welch_t"),
    "mannwhitneyu": _test("Mann-Whitney U test", designs.samples, hypotheses.mann_whitney, "mann_whitney"),
    "wilcoxon": _test("Wilcoxon signed-rank test", designs.one_pair, hypotheses.wilcoxon, ""),
    "f_oneway": _test("One-way ANOVA", designs.samples, hypotheses.anova, "anova"),
    "kruskal": _test("Kruskal-Wallis test", designs.samples, hypotheses.kruskal, "kruskal_wallis"),
    "levene": _test("Levene's test, about the medians", designs.samples, hypotheses.levene, ""),
    "chi2_contingency": _test("Chi-square test", designs.table, hypotheses.chi_square, "chi2 chi_square"),
    "fisher_exact": _test("Fisher's exact test", designs.table, hypotheses.fisher, "fisher"),
    "shapiro": _test("Shapiro-Wilk test", designs.samples, hypotheses.shapiro, "shapiro_wilk normality"),
    "normaltest": _test("D'Agostino-Pearson test", designs.samples, hypotheses.normaltest, ""),
    "pearsonr": _test("Pearson correlation", designs.pairs, hypotheses.pearson, "pearson corr correlation"),
    "spearmanr": _test("Spearman correlation", designs.pairs, hypotheses.spearman, "spearman"),
    "kendalltau": _test("Kendall's tau-b", designs.pairs, hypotheses.kendall, "kendall"),
    "ols": Method("Linear regression", designs.linear, models.ols, "lm"),
    "anova_lm": Method("ANOVA", designs.linear, models.anova),
    "logit": Method("Logistic regression", designs.binary, models.logit, "logistic"),
    "poisson": Method("Poisson regression", designs.counts, models.poisson),
    "phreg": Method("Cox regression", designs.hazards, models.cox, "cox coxph"),
    "kaplan_meier": Method(
        "Kaplan-Meier", designs.curves, models.kaplan_meier, "SurvfuncRight survdiff logrank"
    ),
}


def method_named(name: str) -> Method:
    def key(text: str) -> str:
        return re.sub(r"[\W_]", "", text.rpartition(".")[2].lower())

    for own, method in METHODS.items():
        if key(name) in map(key, [own, *method.aliases.split()]):
            return method
    raise ToolError(f"There is no method {name[:40]}. Use one of: {', '.join(METHODS)}.")


def all_rows(run: Callable[[int], Result]) -> Result:
    """Never a part of them. The first look tells how many columns share the limit."""
    result = run(_FIRST_ROWS)
    most = min(MOST_ROWS, MOST_VALUES // len(result.columns))
    if result.truncated and most > _FIRST_ROWS:
        result = run(most)
    if result.truncated:
        raise ToolError(
            f"The query gives over {len(result.rows):,} rows, the limit for {len(result.columns)} columns. "
            "Select only the columns that the method uses, or fewer rows."
        )
    return result


def analyse(result: Result, method: Method, formula: str | None, check: Check) -> ToolResult:
    with quiet():
        design = method.design(Data(result, formula))
        check()
        findings = method.fit(design, check)
    return report(method.title, design, findings, result.notes)


@contextmanager
def quiet() -> Iterator[None]:
    """What the libraries warn of is checked for here, and a warning would land in the user's cell."""
    with warnings.catch_warnings(record=True), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield
