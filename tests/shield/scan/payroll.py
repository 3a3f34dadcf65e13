"""A second synthetic data set, of another shape: more rows, Chinese names, skewed and negative measures."""

import uuid

import numpy as np
import pandas as pd


def payroll(rows=20_000, seed=11):
    rng = np.random.default_rng(seed)
    given = rng.choice(list("伟芳娜敏静丽强磊洋艳勇军杰娟涛明超秀霞平刚桂英华玉萍"), (rows, 2))
    grade = rng.integers(1, 8, rows)
    return pd.DataFrame(
        {
            "badgeKey": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(rows)],
            "部门": pd.Categorical(rng.choice(["研发", "销售", "财务", "人力资源", "客户服务"], rows)),
            "工号": rng.permutation(rows) + 1,
            "姓名": [rng.choice(list("王李张刘陈杨黄赵")) + "".join(pair) for pair in given],
            "salary": (rng.lognormal(10.2, 0.3, rows) + 4000 * grade).round().astype(int),
            "HireDate": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(rng.integers(0, 730 * 86_400, rows), "s"),
            "contract": rng.choice(["full time", "part time", "agency"], rows, p=[0.7, 0.2, 0.1]),
            "grade": grade,
            "hours": rng.normal(160, 25, rows).round(1),
            "balance": rng.normal(0, 900, rows).round(2),
            "left_company": rng.random(rows) < 0.1,
        }
    )
