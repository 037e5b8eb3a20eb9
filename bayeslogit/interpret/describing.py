"""A paper's Table 1: each column's counts or summaries, overall and in groups, with standardised differences."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.data.row_block import is_gap
from bayeslogit.errors import InputError, unknown
from bayeslogit.families.working import refuse_remote
from bayeslogit.formula.training import weighted_quantiles
from bayeslogit.interpret.predictor_values import coded, is_discrete, settings
from bayeslogit.interpret.wording import Naming, count, number, percent
from bayeslogit.model import Fitted

SKEWED = 0.2  # standard deviations between the mean and the median, from which quartiles describe a column better
MOST_GROUPS = 12
OVERALL, MISSING, DIFFERENCE = "Overall", "Missing", "Standardised difference"


class Group(NamedTuple):
    """Each row's counts in it, by class: as observed, and with any sampling weights."""

    title: str
    observed: Array
    weighted: Array


def _groups(fit: Fitted, block: RowBlock, by: str, naming: Naming) -> list[Group]:
    """A measurement is cut at its quartiles."""
    masks: dict[str, NDArray[np.bool_]]
    if by == fit.spec.outcome.name:
        each = np.eye(len(fit.classes), dtype=bool)
        masks = {naming.level(by, label): own[None] for label, own in zip(fit.classes, each, strict=True)}
    elif by not in fit.spec.predictors:
        raise unknown("predictor or outcome called", by, [*fit.spec.predictors, fit.spec.outcome.name])
    elif is_discrete(fit.covariates, by):
        values = settings(fit.covariates, by)
        codes = zip(values, coded(fit.spec, by, values), strict=True)
        masks = {naming.level(by, value): (block.values[by] == code)[:, None] for value, code in codes}
    else:
        x, masks = block.values[by][:, None], {}
        for low, high in pairwise([-np.inf, *np.asarray(settings(fit.covariates, by), float).tolist(), np.inf]):
            ends = [f"over {naming.figure(by, low)}"] * (low > -np.inf) + [f"up to {naming.figure(by, high)}"] * (
                high < np.inf
            )
            masks[", ".join(ends)] = (x > low) & (x <= high)
    if len(masks) > MOST_GROUPS:
        raise InputError(f"'{by}' has {len(masks):,} levels, and a table has room for {MOST_GROUPS}. Merge some.")
    return [
        Group(f"{naming.column(by)}: {title}", block.observed * mask, block.counts * mask)
        for title, mask in masks.items()
        if (block.counts * mask).any()
    ]


def _largest(moments: list[tuple[Array, Array]]) -> float:
    """Over the pairs of groups, from each one's means and their covariance (Yang and Dalton, 2012)."""
    found = []
    for (first, own), (second, other) in combinations(moments, 2):
        gap, inverse = second - first, np.linalg.pinv(pooled := (own + other) / 2, hermitian=True)
        apart = not np.allclose(pooled @ inverse @ gap, gap)  # in something that varies in neither
        found.append(np.inf if apart else max(float(gap @ inverse @ gap), 0) ** 0.5)
    return float(max(found, default=np.nan))


def _of_levels(observed: list[Array], weighted: list[Array]) -> tuple[list[list[str]], float]:
    """From each group's counts by level. The first group is all of them."""
    shares = [x / (x.sum() or np.nan) for x in weighted]
    texts = [
        [f"{count(n)} ({percent(p)})" for n, p in zip(*pair, strict=True)]
        for pair in zip(observed, shares, strict=True)
    ]
    moments = [(p[1:], np.diag(p[1:]) - np.outer(p[1:], p[1:])) for p in shares[1:] if not np.isnan(p).any()]
    return np.transpose(texts).tolist(), _largest(moments)


def _of_numbers(name: str, x: Array, weights: list[Array], naming: Naming) -> tuple[str, list[str], float]:
    def moments(w: Array) -> tuple[float, float]:
        mean = float(np.average(x, weights=w))
        return mean, float(w @ (x - mean) ** 2 / max(w.sum() - 1, w.sum() / 2))

    (mean, variance), is_date = moments(weights[0]), naming.spec.predictors[name].is_date
    by_quartiles = is_date or abs(mean - weighted_quantiles(x, weights[0], 0.5)) > SKEWED * variance**0.5
    decimals = int(np.clip(1 - np.floor(np.log10(variance**0.5 / 3 or 1)), 0, 12))

    def figure(value: float) -> str:
        return naming.figure(name, value) if is_date else f"{value:,.{decimals}f}".replace("-", "−")

    def text(w: Array) -> str:
        if by_quartiles:
            return "{} ({} to {})".format(*map(figure, weighted_quantiles(x, w, [0.5, 0.25, 0.75]).tolist()))
        return f"{figure(moments(w)[0])} ({figure(moments(w)[1] ** 0.5)})"

    each = [(np.array([m]), np.array([[v]])) for m, v in (moments(w) for w in weights[1:] if w.any())]
    kind = "median (quartiles)" if by_quartiles else "mean (SD)"
    return kind, [text(w) if w.any() else "–" for w in weights], _largest(each)


type _Line = tuple[str, str, list[str], float, float]  # column, level, cells, missing, standardised difference


def _lines(fit: Fitted, block: RowBlock, groups: list[Group], by: str | None, naming: Naming) -> Iterator[_Line]:
    outcome = fit.spec.outcome
    unplaced = float(block.observed[block.lacking([by])].sum()) if by and by in fit.spec.predictors else 0
    yield "Observations", "", [count(float(group.observed.sum())) for group in groups], unplaced or np.nan, np.nan
    for name in (name for name in (*fit.spec.predictors, outcome.name) if name != by):
        if name == outcome.name:
            known, values = np.ones(len(block), bool), list(outcome.classes)
            sums = [[x.sum(axis=0) for x in side] for side in zip(*(group[1:] for group in groups), strict=True)]
        else:
            known, values = ~is_gap(block.values[name]), settings(fit.covariates, name)
            trials = [[x.sum(axis=1) for x in side] for side in zip(*(group[1:] for group in groups), strict=True)]
        missing = fit.facts.dropped.get(name, 0) + float(block.observed[~known].sum())
        if name != outcome.name and not is_discrete(fit.covariates, name):
            kind, cells, difference = _of_numbers(
                name, block.values[name][known], [w[known] for w in trials[1]], naming
            )
            yield naming.axis(name), kind, cells, missing, difference
            continue
        if name != outcome.name:
            at = np.searchsorted(coded(fit.spec, name, values), block.values[name][known])
            sums = [[np.bincount(at, w[known], len(values)).astype(float) for w in side] for side in trials]
        texts, difference = _of_levels(*sums)
        for first, (value, cells) in enumerate(zip(values, texts, strict=True)):
            yield (
                naming.column(name),
                naming.level(name, value),
                cells,
                *((np.nan,) * 2 if first else (missing, difference)),
            )


def describe(fit: Fitted, by: str | None, naming: Naming) -> pd.DataFrame:
    table = fit.training("A description of the rows").observed
    refuse_remote(table, "A description of the rows")
    groups = [Group(OVERALL, (block := table.sample).observed, block.counts)]
    groups += [] if by is None else _groups(fit, block, by, naming)
    lines = list(_lines(fit, block, groups, by, naming))
    index = pd.MultiIndex.from_tuples([line[:2] for line in lines], names=["column", "level"])
    columns = [*(group.title for group in groups), MISSING, DIFFERENCE]
    found = pd.DataFrame([[*line[2], *line[3:]] for line in lines], index, columns)
    return found.drop(columns=[DIFFERENCE] * (by is None))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """With a column's name on its first line only, and with no column of missing values if there are none."""
    shown = table.assign(**{MISSING: ["" if np.isnan(n) else count(n) for n in table[MISSING]]})
    if DIFFERENCE in table:
        shown[DIFFERENCE] = [
            "" if np.isnan(x) else f"{x:.2f}" if np.isfinite(x) else number(x) for x in table[DIFFERENCE]
        ]
    shown = shown.drop(columns=[MISSING] * (not table[MISSING].sum())).reset_index(names=["Column", "Level"])
    return shown.assign(Column=shown["Column"].mask(shown["Column"] == shown["Column"].shift(), ""))
