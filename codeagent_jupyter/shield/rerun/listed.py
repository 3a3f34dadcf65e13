"""The functions, methods and keywords that a rerun may use. None writes, prints, draws or is random."""

# ruff: noqa: SIM905
import re

# As methods, and as functions of numpy, pandas and polars. Each must give as many rows as it got.
BY_ROW = frozenset(
    """Categorical DataFrame Series abs add add_prefix add_suffix alias apply array asarray assign astype
    between case_when cast ceil clip clone coalesce col collect combine_first concat_str convert_dtypes copy
    cut digitize div divide eq eval exclude exp fill_nan fill_null fillna floor floordiv from_pandas ge
    get_dummies gt infer_objects is_between is_in is_nan is_not_nan is_not_null is_null isclose isna isnull
    lazy le lit log log10 log1p lt map map_elements mask max_horizontal mean_horizontal min_horizontal mod
    mul multiply nan_to_num ne notna notnull otherwise over pow qcut radd rank rename rename_axis replace
    replace_strict reset_index round rsub select select_dtypes set_axis set_index sqrt sub subtract
    sum_horizontal then to_datetime to_dummies to_frame to_numeric to_numpy to_pandas to_timedelta transform
    truediv when where with_columns""".split()
)
# These choose or order whole rows.
CHOOSING = frozenset(
    """drop drop_duplicates drop_nulls dropna filter head nlargest nsmallest query sort sort_index sort_values
    tail""".split()
)
KEEPING_LABELS = CHOOSING | {"duplicated", "explode", "isin", "join"}
RESHAPING = KEEPING_LABELS | frozenset("concat melt merge pivot pivot_table unique unpivot unstack".split())
# After `.str`, `.dt`, `.cat` or polars' `.name`.
OF_VALUES = frozenset(
    """add_categories capitalize casefold cat codes contains count date day day_name day_of_week dayofweek
    day_of_year dayofyear days ends_with endswith extract findall floor fullmatch get hour isdigit isnumeric
    isocalendar len len_chars lower lstrip match minute month month_name normalize pad prefix quarter
    removeprefix removesuffix rename_categories replace replace_all rstrip seconds slice split starts_with
    startswith strftime strip strip_chars strptime suffix title to_date to_datetime to_lowercase to_period
    to_timestamp to_uppercase total_days total_seconds truncate tz_convert tz_localize upper weekday year
    zfill""".split()
)
SUMS = frozenset("mean nanmean nanstd std sum var zscore fit fit_transform".split())
QUANTILES = {"quantile": 1, "nanquantile": 1, "percentile": 100, "nanpercentile": 100}
FIGURES = SUMS | {*QUANTILES, "median", "nanmedian", "mode", "count", "len"}
# Only along a row, within one person's rows, or of what is public.
POOLING = FIGURES | frozenset(
    """agg aggregate all any bfill cum_sum cumcount cummax cummin cumsum diff ewm expanding ffill first get
    idxmax idxmin item items last max min n_unique nth nunique pct_change prod rolling shift size to_dict
    to_list tolist""".split()
)
ALL = BY_ROW | RESHAPING | POOLING
KEYWORDS = frozenset(
    """aggfunc ascending as_index axis bins by categories columns case copy days dayfirst ddof decimals
    default deep descending downcast drop drop_first dtype duplicates errors exclude expand fill_value
    format how id_vars ignore_index include include_groups include_lowest index inplace inclusive keep
    labels left_on level lower lower_bound min_count min_periods n na na_action name nan numeric_only
    observed on ordered other pct prefix q regex return_dtype right right_on sep skipna sort strict subset
    suffix suffixes to_replace unit upper upper_bound utc validate value value_name value_vars values
    var_name variable_name window""".split()
)
# Their keywords are the names of new columns.
NAME_COLUMNS = ("agg", "assign", "select", "with_columns")
TYPES = re.compile(
    r"builtins\.(?:bool|float|int|object|str)|numpy\.(?:number|(?:float|u?int)\d+)"
    r"|polars\.(?:Boolean|Categorical|Date|Datetime|String|Utf8|(?:Float|U?Int)\d+)"
)
CONSTANTS = re.compile(r"(?:numpy|math)\.(?:e|inf|nan|pi)|pandas\.(?:NA|NaT)|re\.[AIMSX]\w*")
OF_PUBLIC_VALUES = re.compile(
    r"builtins\.(?:abs|all|any|dict|enumerate|isinstance|len|list|max|min|range|round|set|sorted|sum|tuple|zip)"
    r"|(?:math|re|builtins\.str)\.\w+|datetime\.(?:date|datetime|timedelta)(?:\.\w+)?|pathlib\.Path"
    r"|os\.path\.(?:expanduser|join)"
    r"|pandas\.(?:DateOffset|Timedelta|Timestamp)(?:\.(?:now|today))?|numpy\.(?:arange|linspace|timedelta64)"
    r"|polars\.date|sklearn\.preprocessing\.StandardScaler|pandas\.api\.types\.is_\w+"
)
# The classes whose methods may all be called.
PLAIN = re.compile(
    r"(?:builtins\.(?:str|int|float|list|dict|set|tuple)|datetime\.\w+|re\.\w+|pandas\S*\.Time(?:stamp|delta))"
)
# A call, attribute, subscript or variable in a formula of pandas'.
BEYOND_FORMULA = re.compile(r"@|\.\s*[^\d\s]|(?<!\band)(?<!\bor)(?<!\bin)(?<!\bnot)(?<=[\w`)])\s*[(\[]")
# pandas calls the method that a text names.
ACTING = re.compile(r"to_\w+|plot|hist|boxplot|info|sample|eval|query|pipe")
READERS = re.compile(r"(?:pandas|polars)\.(?:read|scan)_(?:csv|excel|feather|json|parquet|table)")
# The packages whose objects a rerun may hold. Any other's could run the user's code.
LIBRARIES = frozenset("builtins datetime decimal numpy pandas polars pyarrow uuid".split())
