"""The functions, methods and keywords that change nothing in place and write no file.

Each function and method has the most positional arguments with which that holds, since a later one can be
numpy's `out`, or a file. A method must hold for every class that `purity` admits or that these calls give.
"""

from __future__ import annotations

import sys

ANY = sys.maxsize


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _most(by_count: dict[int, str]) -> dict[str, int]:
    return {name: count for count, names in by_count.items() for name in names.split()}


BUILTINS = _most(
    {
        2: "map filter",
        ANY: """abs all any bool dict display divmod enumerate float format frozenset int isinstance iter
        len list max min next object pow print range repr reversed round set sorted str sum tuple type zip
        Exception IndexError KeyError TypeError ValueError""",
    }
)
ATTRIBUTES = _words("""
    T __name__ at cat categories codes columns date day dayofweek days dt dtype dtypes empty flat height hour
    iat iloc index itemsize loc month name names nbytes ndim pvalue quarter schema shape size statistic str
    values width year
""")
METHODS = _most(
    {
        0: "copy info to_markdown to_string",
        1: """abs agg aggregate all any apply argmax argmin argsort astype corr cov cummax cummin cumprod
        cumsum describe diff dot drop drop_duplicates drop_nulls dropna duplicated explode fill_null fillna
        first flatten groupby head idxmax idxmin is_not_null is_null isin isna isnull item items iterrows
        itertuples keys kurt last map mask max mean median memory_usage min mode most_common n_unique
        nonzero notna notnull null_count nunique pct_change prod quantile query rank ravel reindex rename
        resample reset_index rolling round sample select_dtypes sem set_index shift skew sort sort_index
        sort_values squeeze stack std sum tail to_dict to_dicts to_frame to_list to_numpy to_period tolist
        total_seconds transform unique unstack value_counts values var""",
        2: "between clip get join melt merge nlargest nsmallest pivot pivot_table replace where",
        ANY: """alias assign cast contains count day_name endswith filter format group_by index is_between
        is_in len ljust lower over reshape rjust select size split splitlines startswith strftime strip
        title transpose upper with_columns""",
    }
)
# These draw on pyplot's current figure, or on one that the code has made.
DRAWING = _words("""
    annotate axhline axis axvline bar barh box boxplot colorbar errorbar fill_between grid hist imshow kde
    legend line pie plot scatter set_title set_xlabel set_xlim set_xscale set_xticklabels set_xticks
    set_ylabel set_ylim set_yscale suptitle text tick_params tight_layout
""")
# Only on a container that the code has made.
FILLING = _words("add append extend setdefault update")
DRAWING_LIBRARIES = {
    "matplotlib.pyplot": dict.fromkeys(
        DRAWING
        | _words("close figure show subplot subplots title xlabel xlim xscale xticks")
        | _words("ylabel ylim yscale yticks"),
        ANY,
    ),
    "seaborn": _most({ANY: "barplot boxplot countplot heatmap histplot kdeplot lineplot scatterplot"}),
}
LIBRARIES = DRAWING_LIBRARIES | {
    "collections": _most({ANY: "Counter"}),
    "itertools": _most({ANY: "chain combinations islice pairwise product"}),
    "json": _most({1: "dumps loads"}),
    "math": _most({ANY: "ceil e exp floor fsum inf isfinite isnan log log10 log2 nan pi prod sqrt"}),
    "numpy": _most(
        {
            1: "abs ceil exp floor isfinite isinf isnan log log10 log1p log2 sign sqrt square",
            2: """all any argmax argmin argsort array asarray average bincount column_stack concatenate
            corrcoef count_nonzero cov cumsum diag diff dot histogram hstack max maximum mean median min
            minimum nanmax nanmean nanmedian nanmin nanpercentile nanstd nansum nonzero percentile ptp
            quantile round sort stack std sum unique var vstack""",
            3: "clip polyfit where",
            ANY: """allclose arange array_equal float32 float64 inf int32 int64 isclose isin linspace nan
            newaxis number ones pi triu_indices zeros""",
        }
    ),
    "numpy.linalg": _most({ANY: "cond det eigh eigvalsh inv matrix_rank norm svd"}),
    "pandas": _most(
        {
            2: """DataFrame Series Timedelta Timestamp concat crosstab cut isna merge notna qcut to_datetime
            to_numeric"""
        }
    ),
    "polars": _most({ANY: "Float64 Int64 String all col len lit mean sum"}),
    "pprint": _most({1: "pformat pprint"}),
    "scipy.stats": _most(
        {
            ANY: """chi2_contingency describe f_oneway iqr kendalltau kruskal ks_2samp kurtosis linregress
            mannwhitneyu normaltest pearsonr sem shapiro skew spearmanr ttest_1samp ttest_ind ttest_rel
            wilcoxon zscore"""
        }
    ),
    "statistics": _most({ANY: "fmean mean median mode pstdev quantiles stdev variance"}),
    "sys": _most({1: "getsizeof"}),
}
KEYWORDS = _words("""
    aggfunc alternative as_index ascending axis bins by case columns ddof decimals deep default density
    descending drop dropna dtype end equal_var errors exclude fill_value float_format format frac how id_vars
    ignore_index include indent index keep keepdims key labels level margins max_rows method min_periods n na
    name nan_policy normalize numeric_only observed on ord orient percentiles q random_state range regex
    return_counts reverse rowvar sep sort start strict subset suffixes values width window
""")
# Their keywords are names of the user's choice.
NAMING = _words("assign dict format select with_columns")
# These take a function, or the name of a method, and call it with one argument.
DISPATCHING = _words("agg aggregate apply transform")
