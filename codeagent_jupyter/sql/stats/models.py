"""Regression and survival models, by statsmodels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from ...core.errors import ToolError
from .designs import Array, DataError, Design, found
from .hypotheses import INTERVAL
from .reports import Curve, Figures, Findings

MOST_COX_ROWS = 100_000
_Z = stats.norm.ppf(0.975)

Check = Callable[..., None]
"""Called between the steps of a fit. It raises if the fit is to stop."""


def ols(design: Design, check: Check) -> Findings:
    result, scale = _least_squares(design)
    fit = [
        ("R squared", result.rsquared),
        ("adjusted R squared", result.rsquared_adj),
        *([("F", result.fvalue), ("p of F", result.f_pvalue)] if result.df_model else []),
        ("residual sd", np.sqrt(result.scale)),
        ("residual df", design.residual_df),
        ("AIC", result.aic),
    ]
    return Findings([_coefficients(design, result, scale, "t"), _fit(fit)])


def anova(design: Design, check: Check) -> Findings:
    """Type II: each term is tested after all the others that do not contain it."""
    from statsmodels.regression.linear_model import OLS

    full, _ = _least_squares(design)
    factors = [frozenset(term.factors) for term in design.terms]
    rows: list[Sequence[Any]] = []
    for own in filter(None, dict.fromkeys(factors)):
        check()
        without, with_it = ([not own <= f for f in factors], [not own < f for f in factors])
        before, after = (
            OLS(full.model.endog, full.model.exog[:, kept]).fit().ssr if any(kept) else full.uncentered_tss
            for kept in (without, with_it)
        )
        df = factors.count(own)
        f = (before - after) / df / full.scale
        source = design.terms[factors.index(own)].source
        rows.append((source, before - after, df, f, stats.f.sf(f, df, full.df_resid)))
    rows.append(("residual", full.ssr, design.residual_df, None, None))
    return Findings([Figures("Type II sums of squares", ("term", "sum of squares", "df", "F", "p"), rows)])


def logit(design: Design, check: Check) -> Findings:
    from statsmodels.genmod.families import Binomial

    result, scale = _generalized(design, Binomial(), check)
    fit = [*_likelihood(design, result), ("McFadden's R squared", 1 - result.llf / result.llnull)]
    return Findings([_coefficients(design, result, scale, "z", "odds ratio"), _fit(fit)])


def poisson(design: Design, check: Check) -> Findings:
    from statsmodels.genmod.families import Poisson

    result, scale = _generalized(design, Poisson(), check)
    dispersion = result.pearson_chi2 / result.df_resid
    fit = [*_likelihood(design, result), ("dispersion", dispersion)]
    notes = ["The counts are overdispersed, so the intervals are too narrow."] * bool(dispersion > 1.5)
    return Findings([_coefficients(design, result, scale, "z", "rate ratio"), _fit(fit)], notes)


def cox(design: Design, check: Check) -> Findings:
    from statsmodels.duration.hazard_regression import PHReg

    if len(design.rows) > MOST_COX_ROWS:
        raise ToolError(f"A Cox model may have {MOST_COX_ROWS:,} rows. Use a sample.")
    matrix, scale = _matrix(design, centered=True)
    time, event = design.outcomes
    model = PHReg(time, matrix, status=event, offset=design.offset)
    # A fit that converges needs few steps, and each is slow.
    result = _converged(design, matrix, lambda: model.fit(callback=check, maxiter=20))
    likelihood = model.loglike(result.params)
    ratio = 2 * (likelihood - model.loglike(np.zeros(len(scale))))
    fit = [("events", int(event.sum())), ("log likelihood", likelihood), *_ratio_test(ratio, len(scale))]
    table = _coefficients(design, result, scale, "z", "hazard ratio")
    return Findings([table, _fit(fit)], ["Tied times are handled by Breslow's method."])


def kaplan_meier(design: Design, check: Check) -> Findings:
    from statsmodels.duration.survfunc import SurvfuncRight, survdiff

    curves, rows = [], []
    labels = np.zeros(len(design.rows), int)
    for at, group in enumerate(design.groups):
        check()
        labels[np.searchsorted(design.rows, group.rows)] = at
        estimate = SurvfuncRight(*group.values)
        survival = estimate.surv_prob
        # On the log-log scale, so that the interval stays between 0 and 1.
        power = np.exp(_Z * estimate.surv_prob_se / np.abs(survival * np.log(survival)))
        steps = (estimate.surv_times, estimate.n_risk, estimate.n_events)
        curves.append(Curve(group.label, *steps, survival, survival**power, survival ** (1 / power)))
        interval = (np.nan if np.isinf(end) else end for end in estimate.quantile_ci(0.5))
        rows.append(
            (group.label, len(group.rows), int(group.values[1].sum()), estimate.quantile(0.5), *interval)
        )
    tables = [Figures("Groups", ("group", "n", "events", "median time", *INTERVAL), rows)]
    notes = ["A median or limit that is missing was not reached."] * bool(
        np.isnan([r[3:] for r in rows]).any()
    )
    if (df := len(rows) - 1) > 0:
        try:
            chi2, _ = survdiff(*design.outcomes, labels)
            test = [("log-rank", chi2, df, stats.chi2.sf(chi2, df))]
            tables.append(Figures("Test", ("test", "chi squared", "df", "p"), test))
        except np.linalg.LinAlgError:
            notes.append("There is no log-rank test, since a group has nobody at risk at any event.")
    return Findings(tables, notes, curves)


def _matrix(design: Design, *, centered: bool = False) -> tuple[Array, Array]:
    """Scaled, since a column of timestamps beside one of shares would be lost in rounding."""
    matrix = np.column_stack([term.values for term in design.terms])
    matrix = matrix - matrix.mean(axis=0) if centered else matrix
    scale = np.abs(matrix).max(axis=0)
    return matrix / scale, scale


def _least_squares(design: Design) -> tuple[Any, Array]:
    from statsmodels.regression.linear_model import OLS

    matrix, scale = _matrix(design)
    result = OLS(design.outcomes[0] - (0 if design.offset is None else design.offset), matrix).fit()
    if result.ssr <= 1e-20 * result.centered_tss:
        raise DataError("The terms determine the outcome exactly, so there is no error to test against.")
    return result, scale


def _generalized(design: Design, family: Any, check: Check) -> tuple[Any, Array]:
    from statsmodels.genmod.generalized_linear_model import GLM

    matrix, scale = _matrix(design)
    model = GLM(design.outcomes[0], matrix, family, offset=design.offset)

    def fit() -> Any:
        # IRLS is safe from a poor start, and Newton's method gives the exact covariance.
        start = model.fit(maxiter=25).params
        check()
        return model.fit(start, method="newton", maxiter=3, disp=False, max_start_irls=0, callback=check)

    return _converged(design, matrix, fit), scale


def _converged(design: Design, matrix: Array, fit: Callable[[], Any]) -> Any:
    """Under separation the likelihood levels off, but one more step would still move a coefficient far."""
    try:
        result = fit()
        information = -result.model.hessian(result.params)
        step = np.linalg.solve(information, result.model.score(result.params))
        error = np.sqrt(np.diag(np.linalg.inv(information))) * np.ptp(matrix, axis=0)
        # The score itself can round to zero, and then the standard error tells.
        runaway = ~(np.abs(step) * np.ptp(matrix, axis=0) < 1e-3) | ~(error < 1e5)
        if not runaway.any():
            return result
    except (np.linalg.LinAlgError, ValueError):
        runaway = np.ones(len(design.terms), bool)
    terms = [term for term, runs in zip(design.terms, runaway, strict=True) if runs and term.source]
    names = [term.name if term.name == term.source else found(term.name) for term in terms]
    raise DataError(
        f"The model has no finite estimate for {', '.join(names[:8]) or 'the intercept'}. "
        "The usual cause is separation: some values predict the outcome perfectly, as in a group with no "
        "events. Drop the term, or merge levels."
    )


def _likelihood(design: Design, result: Any) -> list[tuple[str, float]]:
    has_intercept = not design.terms[0].factors
    test = _ratio_test(result.null_deviance - result.deviance, len(design.terms) - 1) if has_intercept else []
    return [("log likelihood", result.llf), *test, ("residual df", design.residual_df), ("AIC", result.aic)]


def _ratio_test(chi2: float, df: int) -> list[tuple[str, float]]:
    return [("likelihood ratio", chi2), ("p of likelihood ratio", stats.chi2.sf(chi2, df))] if df else []


def _coefficients(design: Design, result: Any, scale: Array, statistic: str, ratio: str = "") -> Figures:
    estimate, (low, high) = result.params / scale, result.conf_int().T / scale
    columns = {"coefficient": estimate, "se": result.bse / scale, INTERVAL[0]: low, INTERVAL[1]: high}
    columns |= {statistic: result.tvalues, "p": result.pvalues}
    if ratio:
        columns |= {ratio: np.exp(estimate), "ratio low": np.exp(low), "ratio high": np.exp(high)}
    rows = list(zip((term.name for term in design.terms), *columns.values(), strict=True))
    return Figures("Coefficients", ("term", *columns), rows)


def _fit(rows: Sequence[tuple[str, float]]) -> Figures:
    return Figures("Fit", ("measure", "value"), rows)
