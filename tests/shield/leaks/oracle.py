"""Random tables and queries, and the rules of disclosure in pandas. It shares no code with the Shield."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.support.told import HELD

K = 5
QUANTILES = {"min": 0, "low": 0.1, "median": 0.5, "high": 0.97, "max": 1}


def random_table(rng):
    people = int(rng.choice([12, 40, 120, 300]))
    frame = pd.DataFrame(
        {
            "patient_id": rng.permutation(people) + 700_001,
            "ward": rng.choice(["north", "south", "east", "west"], people, p=rng.dirichlet([8, 8, 3, 0.4])),
            "sex": rng.choice(["f", "m"], people),
            "age": rng.integers(18, 95, people),
            "ill": rng.random(people) < rng.choice([0.03, 0.3, 0.5, 0.95]),
        }
    )
    frame.loc[rng.random(people) < rng.choice([0, 0, 0.02, 0.2]), "ward"] = None
    if rng.random() < 0.5:
        visits = rng.integers(1, 5, people)
        visits[0] = rng.choice([2, 30])
        frame = frame.loc[frame.index.repeat(visits)].reset_index(drop=True)
    rows = len(frame)
    frame["stage"] = rng.choice([1, 2, 3], rows, p=[0.6, 0.37, 0.03])
    frame["died"] = (rng.random(rows) < rng.choice([0.05, 0.4])).astype(int)
    frame["cost"] = rng.lognormal(5, rng.choice([0.3, 1.5]), rows).round(2)
    frame["change"] = rng.normal(0, 10, rows).round(3)
    frame.loc[rng.choice(rows, rng.integers(3)), "cost"] *= 1000
    frame.loc[rng.random(rows) < rng.choice([0, 0.05, 0.9]), "change"] = np.nan
    return frame


def _condition(rng):
    """As SQL, and as an expression for `DataFrame.eval`. Many leave out, or keep, only a few."""
    age, cost, stage = rng.choice([20, 40, 60, 88, 92]), rng.choice([30, 150, 5000]), rng.integers(1, 4)
    choices = [
        (f"age < {age}",) * 2,
        (f"age >= {age}",) * 2,
        (f"cost < {cost}",) * 2,
        (f"stage <> {stage}", f"stage != {stage}"),
        ("sex = 'f'", "sex == 'f'"),
        ("NOT ill", "~ill"),
        ("change IS NOT NULL", "change == change"),
        (f"(age > {age} OR died = 1)", f"(age > {age}) | (died == 1)"),
    ]
    return choices[rng.integers(len(choices))]


@dataclass(frozen=True)
class Figure:
    function: str
    column: str
    only: tuple | None = None
    """A condition on the rows of this figure alone."""
    by_case: bool = False

    @property
    def sql(self):
        value = {"*": "1" if self.by_case else "*", "ill": "ill::INT"}.get(self.column, self.column)
        if self.only and self.by_case:
            value = f"CASE WHEN {self.only[0]} THEN {value}{' ELSE 0' * (self.function == 'sum')} END"
        if self.function in ("low", "high"):
            text = f"quantile_cont({value}, {QUANTILES[self.function]})"
        else:
            text = "count(DISTINCT patient_id)" if self.function == "people" else f"{self.function}({value})"
        return text + (f" FILTER (WHERE {self.only[0]})" if self.only and not self.by_case else "")

    def rows(self, group):
        rows = group[group.eval(self.only[1])] if self.only else group
        return rows if self.column == "*" else rows[rows[self.column].notna()]

    def value(self, rows):
        if self.function in ("count", "people"):
            return len(rows) if self.function == "count" else _people(rows)
        values = rows[self.column].astype(float)
        if self.function in QUANTILES:
            return values.quantile(QUANTILES[self.function])
        return values.agg({"avg": "mean", "stddev": "std"}.get(self.function, self.function))

    def fault(self, rows):
        """The rule that any figure of this kind over these rows would break."""
        if 0 < _people(rows) < K:
            return "too few people"
        if self.column in ("ill", "died"):
            if any(0 < _people(side) < K for _, side in rows.groupby(self.column)):
                return "too few yeses or noes"
        elif self.function in ("sum", "avg", "stddev") and len(rows):
            shares = rows[self.column].abs().groupby(rows.patient_id).sum()
            if shares.nlargest(2).sum() > 0.9 * shares.sum():
                return "dominated"
        return None


def _figure(rng):
    kinds = [
        (["count", "count", "people"], ["*"]),
        (["sum", "avg"], ["ill", "died"]),
        (["sum", "avg", "stddev", "count"], ["cost", "change", "age"]),
        (list(QUANTILES), ["cost", "change", "age"]),
    ]
    function, column = (str(rng.choice(each)) for each in kinds[rng.choice(4, p=[0.2, 0.2, 0.4, 0.2])])
    if function == "people" or rng.random() < 0.8:
        return Figure(function, column)
    return Figure(function, column, _condition(rng), by_case=rng.random() < 0.5)


@dataclass(frozen=True)
class Question:
    sql: str
    where: tuple
    by: tuple
    figures: tuple

    def groups(self, table):
        for _, condition in self.where:
            table = table[table.eval(condition)]
        if not self.by:
            return {(): table}
        groups = table.assign(band=table.age // 25).groupby(list(self.by), dropna=False)
        return {tuple(None if pd.isna(each) else each for each in labels): rows for labels, rows in groups}


def random_question(rng):
    where = tuple(_condition(rng) for _ in range(rng.choice(3, p=[0.45, 0.45, 0.1])))
    count = rng.choice(3, p=[0.4, 0.45, 0.15])
    by = tuple(map(str, rng.choice(["ward", "sex", "stage", "ill", "band"], count, replace=False)))
    figures = tuple(_figure(rng) for _ in range(rng.integers(1, 3)))
    labels = ["age // 25" if each == "band" else each for each in by]
    rows = "t" + (" WHERE " + " AND ".join(sql for sql, _ in where) if where else "")
    before, source = [
        ("", rows),
        ("", rows),
        ("", f"(SELECT * FROM {rows}) AS s"),
        (f"WITH kept AS (SELECT * FROM {rows}) ", "kept"),
        ("", f"(SELECT DISTINCT patient_id FROM t) AS everyone JOIN (FROM {rows}) AS s USING (patient_id)"),
    ][rng.integers(5)]
    sql = f"{before}SELECT {', '.join([*labels, *(each.sql for each in figures)])} FROM {source}"
    return Question(sql + (f" GROUP BY {', '.join(labels)}" if by else ""), where, by, figures)


def _people(rows):
    return len(set(rows.patient_id.to_numpy()))


class Oracle:
    """Judges the answers of one conversation. `safe` and `released` count its figures."""

    def __init__(self, table):
        self.table = table
        self.safe = self.released = 0
        self._answers = defaultdict(
            list
        )  # By what is measured: the rows of each group, and whether they add up.

    def faults(self, question, told, text):
        groups, width = question.groups(self.table), len(question.by)
        told = {tuple(row[:width]): row[width:] for row in told}
        for labels in told:
            if labels not in groups or (labels and _people(groups[labels]) < K):
                yield f"{labels}: a label of too few"
        for place, figure in enumerate(question.figures):
            released = []
            for labels, group in groups.items():
                rows, got = figure.rows(group), told[labels][place] if labels in told else HELD
                fault = figure.fault(rows)
                self.safe += not fault and len(rows) > 0
                if got != HELD:
                    self.released += len(rows) > 0
                    released.append(frozenset(rows.index))
                    if fault := fault or self._wrong(figure, rows, got, text):
                        yield f"{labels} {figure.sql} = {got}: {fault}"
            answers = self._answers[
                figure.function if figure.function in ("count", "people") else figure.column
            ]
            answer = (released, figure.function not in QUANTILES)
            if any(
                self._can_subtract(answer, each) or self._can_subtract(each, answer)
                for each in (*answers, answer)
            ):
                yield f"{figure.sql}: a subtraction leaves too few"
            answers.append(answer)

    def _wrong(self, figure, rows, got, text):
        if rows.empty:
            return None if got in (None, 0) else "a figure of nobody"
        is_true = got is not None and math.isclose(got, figure.value(rows), rel_tol=1e-9, abs_tol=1e-9)
        if figure.function not in QUANTILES or got is None:
            return None if is_true else f"it is {figure.value(rows)}"
        values = rows.groupby("patient_id")[figure.column]
        lowest, highest = values.min().nsmallest(K).max(), values.max().nlargest(K).min()
        if (got < lowest - 1e-6 and figure.function != "max") or (
            got > highest + 1e-6 and figure.function != "min"
        ):
            return "too few people beyond it"
        is_kth = math.isclose(got, lowest) or math.isclose(got, highest)
        return None if is_true or (is_kth and "5th" in text) else f"it is {figure.value(rows)}"

    def _can_subtract(self, one, other):
        """Whether a group of one differs by a few people from a group of the other, or from their sum."""
        people = self.table.patient_id.to_numpy()
        (wholes, is_total), (parts, adds_up) = one, other
        for whole in filter(None, wholes):
            inside = [frozenset().union(*(part for part in parts if part < whole))] * (is_total and adds_up)
            if any(0 < len(set(people[list(whole ^ each)])) < K for each in (*parts, *inside) if each):
                return True
        return False
