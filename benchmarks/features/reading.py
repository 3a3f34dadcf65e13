"""What a `%%agent` turn adds to code that only reads: `python -m benchmarks.features.reading`."""

import statistics
import sys

from .__main__ import driving
from .cases import Case, Turn, UserCell

TARGET_MS = 100

_VARIABLES = """
import numpy as np, pandas as pd
def frame(rows):
    return pd.DataFrame({{'city': ['Oslo', 'Pune', 'Lyon'] * rows, 'km': 1.5, 'fare': np.arange(3 * rows)}})
globals().update({{f'df{{n}}': frame(33) for n in range({frames})}})
df, X = frame(333), np.random.default_rng(0).random(({rows}, 60))
d, items = {{f'k{{n}}': [n] for n in range({items})}}, [*range({items})]
"""
KERNELS = {
    "2,000 frames": _VARIABLES.format(frames=2_000, rows=99, items=99),
    "A dict of a million lists, and a list as long": _VARIABLES.format(frames=0, rows=99, items=1_000_000),
    "A 480 MB array": _VARIABLES.format(frames=0, rows=1_000_000, items=99),
}
SNIPPETS = [
    "print(df.shape)\nprint(df.dtypes)\ndf.head()",
    "df.groupby('city')['fare'].mean()",
    "stat = df.groupby('city').agg(n=('fare', 'size'), avg=('fare', 'mean')).reset_index()\nprint(stat)",
    "print(f\"Mean fare: {df['fare'].mean():.2f}, missing: {df.isna().sum().sum()}\")",
    "for col in df.columns:\n    print(col, df[col].nunique(), df[col].dtype)",
    "df.info()\nprint(df.describe(include='all').to_string())",
    "top = df[df['city'].str.startswith('O')].nlargest(5, 'fare')\ntop",
    "df.pivot_table(index='city', values='fare', aggfunc='median')",
    "print(df.apply(lambda r: r['fare'] / r['km'], axis=1).quantile([0.1, 0.9]))",
    "import matplotlib.pyplot as plt\ndf['fare'].plot(kind='hist', bins=20)\nplt.title('Fares')\nplt.show()",
    "print(X.shape, X.dtype, f'{X.nbytes / 1e6:.0f} MB')",
    "X.mean(axis=0)",
    "print(np.percentile(X[:, 0], [5, 50, 95]))",
    "print('NaNs:', np.isnan(X).sum(), 'range:', X.min(), X.max())",
    "C = np.corrcoef(X[:1000], rowvar=False)\nprint(np.round(C[:3, :3], 2))",
    "for j in range(3):\n    col = X[:, j]\n    print(f'{j}: {col.mean():.3f} +/- {col.std():.3f}')",
    "counts, edges = np.histogram(X[:, 1], bins=10)\nprint(counts, np.linalg.norm(X[:5], axis=1))",
    "import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.scatter(X[:9, 0], X[:9, 1])\nplt.show()",
    "from scipy import stats\nprint(stats.skew(X[:, 0]), stats.pearsonr(X[:, 0], X[:, 1]))",
    "from sklearn.decomposition import PCA\nprint(PCA(2).fit(X[:999]).explained_variance_ratio_)",
    "d['k7']",
    "print(type(d), len(d), len(items), items[:5], items[-5:])",
    "sorted(d.items())[:5]",
    "print(list(d.keys())[:10])",
    "from itertools import islice\nfor k, v in islice(d.items(), 5):\n    print(k, v)",
    "lengths = [len(v) for v in d.values()]\nprint(min(lengths), max(lengths))",
    "from collections import Counter\nprint(Counter(n % 10 for n in items).most_common(3))",
    "total = 0\nfor n in items:\n    if n % 2:\n        total += n\nprint(f'{total:,}')",
    "best = max(d, key=lambda k: sum(d[k]))\nprint(best, d.get(best))",
    "import statistics\nprint(statistics.fmean(items), len(set(items)))",
]


def added_ms(variables: str) -> list[float]:
    """For each snippet, the CPU time of its turn less that of a cell with the same code. The least of two."""
    added = []
    with driving("Magic") as (driver, _):

        def least(step: Turn | UserCell) -> float:
            return min(driver.measure(Case("", (0, 0), lambda _: [step]), 0, 1)[0] for _ in range(2)) * 1000

        driver.measure(Case("", (0, 0), lambda _: [UserCell(variables)]), 0, 1)
        for code in SNIPPETS:
            alone = least(UserCell(code))
            added.append(least(Turn([("RunPython", {"code": code})])) - alone)
            print(f"{added[-1]:6.0f} ms  {code!r:.90}", file=sys.stderr)
    return added


def main() -> None:
    print(
        f"| In a kernel with | Within {TARGET_MS} ms, of {len(SNIPPETS)} | Median | Most |\n|---|---|---|---|"
    )
    for name, variables in KERNELS.items():
        added = added_ms(variables)
        met = sum(each <= TARGET_MS for each in added)
        print(f"| {name} | {met} | {statistics.median(added):.0f} ms | {max(added):,.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
