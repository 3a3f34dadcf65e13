"""Hypothesis tests, by scipy. All are two-sided."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from ...core.text import counted
from .designs import Array, DataError, Design, Group, found
from .reports import Figures, Findings

INTERVAL = ("95% low", "95% high")


def one_sample_t(design: Design) -> Findings:
    (values,) = _samples(design, 2, 1, 1)
    result = stats.ttest_1samp(values, design.expected)
    return Findings([_t("mean", values.mean(), result)])


def paired_t(design: Design) -> Findings:
    one, other = _differing(design)
    return Findings([_t("mean difference", (one - other).mean(), stats.ttest_rel(one, other))])


def student_t(design: Design, *, equal_var: bool = True) -> Findings:
    one, other = _samples(design, 2, 2, 2)
    result = stats.ttest_ind(one, other, equal_var=equal_var)
    test = _t(_difference(design), one.mean() - other.mean(), result)
    return Findings([test, _means(design)], ["It assumes equal variances. welch does not."] * equal_var)


def welch_t(design: Design) -> Findings:
    return student_t(design, equal_var=False)


def mann_whitney(design: Design) -> Findings:
    one, other = _samples(design, 1, 2, 2)
    u, p = stats.mannwhitneyu(one, other)
    chance = f"chance that {design.groups[0].label} is higher"
    test = Figures("Test", ("effect", "estimate", "U", "p"), [(chance, u / (len(one) * len(other)), u, p)])
    return Findings([test, _medians(design)])


def wilcoxon(design: Design) -> Findings:
    one, other = _differing(design)
    row = ("median difference", *_median(one - other), *stats.wilcoxon(one, other))
    return Findings([Figures("Test", ("effect", "estimate", *INTERVAL, "W", "p"), [row])])


def anova(design: Design) -> Findings:
    groups = _samples(design, 1, 2)
    f, p = stats.f_oneway(*groups)
    between, within = len(groups) - 1, sum(map(len, groups)) - len(groups)
    row = ("eta squared", f * between / (f * between + within), f, between, within, p)
    test = Figures("Test", ("effect", "estimate", "F", "df", "residual df", "p"), [row])
    return Findings([test, _means(design)])


def kruskal(design: Design) -> Findings:
    groups = _samples(design, 1, 2)
    h, p = stats.kruskal(*groups)
    row = ("epsilon squared", h / (sum(map(len, groups)) - 1), h, len(groups) - 1, p)
    return Findings([Figures("Test", ("effect", "estimate", "H", "df", "p"), [row]), _medians(design)])


def levene(design: Design) -> Findings:
    row = ("equal variances", *stats.levene(*_samples(design, 2, 2)))
    return Findings([Figures("Test", ("hypothesis", "W", "p"), [row]), _means(design)])


def shapiro(design: Design) -> Findings:
    is_large = any(len(group.rows) > 5000 for group in design.groups)
    notes = ["Over 5,000 rows, the p-value is approximate."] * is_large
    return Findings([_normality(design, stats.shapiro, "W", 3)], notes)


def normaltest(design: Design) -> Findings:
    return Findings([_normality(design, stats.normaltest, "K squared", 8)])


def pearson(design: Design) -> Findings:
    return _correlations(design, stats.pearsonr, "r", lambda r, n: 1 / (n - 3))


def spearman(design: Design) -> Findings:
    # Bonett and Wright's variance.
    return _correlations(design, stats.spearmanr, "rho", lambda r, n: (1 + r * r / 2) / (n - 3))


def kendall(design: Design) -> Findings:
    # Fieller, Hartley and Pearson's variance.
    return _correlations(design, stats.kendalltau, "tau", lambda r, n: 0.437 / (n - 4) if n > 4 else np.nan)


def chi_square(design: Design) -> Findings:
    observed = _observed(design)
    chi2, p, df, expected = stats.chi2_contingency(observed)
    row = ("Cramér's V", stats.contingency.association(observed), chi2, df, p)
    cells = [(g.label, len(g.rows), e) for g, e in zip(design.groups, expected.ravel(), strict=True)]
    notes = ["The test has Yates's continuity correction."] * int(df == 1)
    if small := int((expected < 5).sum()):
        instead = "Use fisher_exact." if df == 1 else "Merge labels."
        notes.append(
            f"The p-value is unreliable, with under 5 expected in {counted(small, 'cell')}. {instead}"
        )
    test = Figures("Test", ("effect", "estimate", "chi squared", "df", "p"), [row])
    return Findings([test, Figures("Counts", ("cell", "n", "expected"), cells)], notes)


def fisher(design: Design) -> Findings:
    if design.shape != (2, 2):
        raise DataError("Fisher's test takes two labels in each column. For more, use chi2_contingency.")
    observed = _observed(design)
    _, p = stats.fisher_exact(observed)
    kinds = {"odds ratio": "sample"}
    # The exact interval is slow for large counts, which do not need it.
    if len(design.rows) <= 2000:
        kinds["conditional odds ratio, exact interval"] = "conditional"
    ratios = {name: stats.contingency.odds_ratio(observed, kind=kind) for name, kind in kinds.items()}
    rows = [(name, ratio.statistic, *ratio.confidence_interval(), p) for name, ratio in ratios.items()]
    cells = Figures("Counts", ("cell", "n"), [(group.label, len(group.rows)) for group in design.groups])
    note = "The odds ratio is the first count times the last, over the other two."
    return Findings([Figures("Test", ("effect", "estimate", *INTERVAL, "p"), rows), cells], [note])


def _samples(design: Design, rows: int, least: int, most: int | None = None) -> list[Array]:
    groups = design.groups
    if not least <= len(groups) <= (most or len(groups)):
        wanted, advice = (least, " For more, use f_oneway or kruskal.") if most else (f"{least} or more", "")
        raise DataError(f"This test compares {wanted} groups, and there are {found(len(groups))}.{advice}")
    for group in groups:
        _enough(group, rows)
    if not any(np.ptp(group.values[0]) for group in groups):
        raise DataError("The values are constant" + " within each group" * (least > 1) + ".")
    return [group.values[0] for group in groups]


def _enough(group: Group, least: int) -> None:
    if len(group.rows) < least:
        has = f"{found(group.label)} has {found(len(group.rows))}"
        raise DataError(f"Too few rows: {has}, and the test needs {least}.")


def _differing(design: Design) -> tuple[Array, ...]:
    _enough(group := design.groups[0], 2)
    if not np.ptp(np.subtract(*group.values)):
        raise DataError(f"The difference between {group.label} is constant.")
    return group.values


def _difference(design: Design) -> str:
    return " minus ".join(group.label for group in design.groups)


def _t(effect: str, estimate: float, result: Any) -> Figures:
    row = (effect, estimate, *result.confidence_interval(), result.statistic, result.df, result.pvalue)
    return Figures("Test", ("effect", "estimate", *INTERVAL, "t", "df", "p"), [row])


def _means(design: Design) -> Figures:
    rows = []
    for group in design.groups:
        (values,), n = group.values, len(group.rows)
        mean, sd = values.mean(), values.std(ddof=1)
        margin = stats.t.ppf(0.975, n - 1) * sd / np.sqrt(n)
        rows.append((group.label, n, mean, mean - margin, mean + margin, sd))
    return Figures("Groups", ("group", "n", "mean", *INTERVAL, "sd"), rows)


def _median(values: Array) -> tuple[float, float, float]:
    low, high = stats.quantile_test(values).confidence_interval()
    return float(np.median(values)), low, high


def _medians(design: Design) -> Figures:
    rows = [(group.label, len(group.rows), *_median(group.values[0])) for group in design.groups]
    return Figures("Groups", ("group", "n", "median", *INTERVAL), rows)


def _normality(design: Design, test: Callable[[Array], Any], statistic: str, least: int) -> Figures:
    rows = []
    for group in design.groups:
        _enough(group, least)
        if not np.ptp(values := group.values[0]):
            raise DataError(f"{found(group.label)} is constant.")
        rows.append((group.label, len(values), stats.skew(values), stats.kurtosis(values), *test(values)))
    return Figures("Test", ("sample", "n", "skew", "excess kurtosis", statistic, "p"), rows)


def _correlations(
    design: Design, test: Callable[..., Any], name: str, variance: Callable[[float, int], float]
) -> Findings:
    """The intervals are made on Fisher's z."""
    rows = []
    for group in design.groups:
        _enough(group, 3)
        if not all(map(np.ptp, group.values)):
            raise DataError(f"One of {group.label} is constant, so they have no correlation.")
        (r, p), n = test(*group.values), len(group.rows)
        margin = stats.norm.ppf(0.975) * np.sqrt(variance(r, n) if n > 3 else np.nan)
        rows.append((group.label, n, r, np.tanh(np.arctanh(r) - margin), np.tanh(np.arctanh(r) + margin), p))
    notes = ["The p-values are not adjusted for the number of pairs."] * (len(rows) > 1)
    return Findings([Figures("Correlation", ("columns", "n", name, *INTERVAL, "p"), rows)], notes)


def _observed(design: Design) -> Array:
    return np.array([len(group.rows) for group in design.groups]).reshape(design.shape)
