"""A paper's Table 1: each column's counts or summaries, overall and in groups, with standardised differences."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, compress, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.data.row_block import is_gap
from bayeslogit.errors import InputError, unknown
from bayeslogit.formula.training import weighted_quantiles
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.predictor_values import coded, is_discrete, settings
from bayeslogit.interpret.wording import count, number, percent
from bayeslogit.model import Covariates, Fitted

SKEWED = 0.2  # standard deviations between the mean and the median, from which quartiles describe a column better
MOST_GROUPS = 12
OVERALL, MISSING, DIFFERENCE = "Overall", "Missing", "Standardised difference"


class Group(NamedTuple):
    """The rows in which a column's code or number is above `low` and up to `high`; or the outcome's class `low + 1`."""

    title: str
    column: str | None = None
    low: float = -np.inf
    high: float = np.inf

    def counts(self, block: RowBlock) -> Array:
        """Each row's in it, as observed and with any sampling weights. Shape (2, rows, classes)."""
        both = np.array([block.observed, block.counts])
        if self.column is None:
            return both
        x = block.values[self.column][:, None] if self.column in block.values else np.arange(both.shape[-1])
        return both * ((x > self.low) & (x <= self.high))


def _groups(fit: Fitted, by: str, naming: Naming) -> list[Group]:
    """A measurement is cut at its quartiles."""
    if by == fit.spec.outcome.name:
        ranges = {naming.level(by, label): (k - 1.0, float(k)) for k, label in enumerate(fit.classes)}
    elif by not in fit.spec.predictors:
        raise unknown("predictor or outcome called", by, [*fit.spec.predictors, fit.spec.outcome.name])
    elif is_discrete(fit.covariates, by):
        values = settings(fit.covariates, by)
        codes = zip(values, coded(fit.spec, by, values).astype(float), strict=True)
        ranges = {naming.level(by, value): (np.nextafter(code, -np.inf), code) for value, code in codes}
    else:
        ends = pairwise([-np.inf, *np.asarray(settings(fit.covariates, by), float).tolist(), np.inf])
        ranges = {naming.between(by, low, high): (low, high) for low, high in ends}
    if len(ranges) > MOST_GROUPS:
        raise InputError(f"'{by}' has {len(ranges):,} levels, and a table has room for {MOST_GROUPS}. Merge some.")
    return [Group(f"{naming.column(by)}: {title}", by, *ends) for title, ends in ranges.items()]


def _sums(covariates: Covariates, groups: list[Group], block: RowBlock) -> tuple[Array, ...]:
    """For each predictor and then the outcome, shape (groups, observed and weighted, cells), where it's known.

    The cells are the counts by level; or for a measurement, the sums of the powers 0, 1 and 2 of its deviations.
    """
    counts, found = np.array([group.counts(block) for group in groups]), []
    trials = counts.sum(axis=-1).reshape(2 * len(groups), len(block))
    for name in covariates.spec.predictors:
        x, known = block.values[name], ~is_gap(block.values[name])
        if is_discrete(covariates, name):
            codes = coded(covariates.spec, name, settings(covariates, name))
            at = np.searchsorted(codes, x[known])
            found.append(np.array([np.bincount(at, w[known], len(codes)) for w in trials], float))
        else:
            deviations = np.where(known, x - (covariates.summaries[name].mean or 0), 0)
            found.append(trials @ np.array([known, deviations, deviations**2]).T)
    return *(x.reshape(len(groups), 2, -1) for x in found), counts.sum(axis=2)


def _largest(moments: list[tuple[Array, Array]]) -> float:
    """Over the pairs of groups, from each one's means and their covariance (Yang and Dalton, 2012)."""
    found = []
    for (first, own), (second, other) in combinations(moments, 2):
        gap, inverse = second - first, np.linalg.pinv(pooled := (own + other) / 2, hermitian=True)
        apart = not np.allclose(pooled @ inverse @ gap, gap)  # in something that varies in neither
        found.append(np.inf if apart else max(float(gap @ inverse @ gap), 0) ** 0.5)
    return float(max(found, default=np.nan))


def _of_levels(observed: Array, weighted: Array) -> tuple[list[list[str]], float]:
    """From each group's counts by level. The first group is all of them."""
    shares = [x / (x.sum() or np.nan) for x in weighted]
    texts = [
        [f"{count(n)} ({percent(p)})" for n, p in zip(*pair, strict=True)]
        for pair in zip(observed, shares, strict=True)
    ]
    moments = [(p[1:], np.diag(p[1:]) - np.outer(p[1:], p[1:])) for p in shares[1:] if not np.isnan(p).any()]
    return np.transpose(texts).tolist(), _largest(moments)


def _of_numbers(
    fit: Fitted, name: str, sums: Array, groups: list[Group], naming: Naming
) -> tuple[str, list[str], float]:
    """From each group's weighted sums of powers. The first group is all of them."""
    summary, sample = fit.covariates.summaries[name], fit.training("A description of the rows").observed.sample
    totals, is_date = np.where(sums[:, 0] > 0, sums[:, 0], np.nan), fit.spec.predictors[name].is_date
    means = (summary.mean or 0) + sums[:, 1] / totals
    variances = np.maximum(sums[:, 2] - sums[:, 1] ** 2 / totals, 0) / np.maximum(totals - 1, totals / 2)
    by_quartiles = is_date or abs(means[0] - (summary.quartiles or means)[1]) > SKEWED * variances[0] ** 0.5
    decimals = int(np.clip(1 - np.floor(np.log10(variances[0] ** 0.5 / 3 or 1)), 0, 12))

    def figure(value: float) -> str:
        return naming.figure(name, value) if is_date else f"{value:,.{decimals}f}".replace("-", "−")

    def text(group: Group, mean: float, variance: float) -> str:
        if not by_quartiles:
            return "–" if np.isnan(mean) else f"{figure(mean)} ({figure(variance**0.5)})"
        known = sample.having(name)
        if not (weights := group.counts(known)[1].sum(axis=1)).any():
            return "–"
        quartiles = weighted_quantiles(known.values[name], weights, [0.5, 0.25, 0.75])
        return "{} ({} to {})".format(*map(figure, quartiles.tolist()))

    each = [(np.array([m]), np.array([[v]])) for m, v in zip(means[1:], variances[1:], strict=True) if np.isfinite(m)]
    kind = "median (quartiles)" if by_quartiles else "mean (SD)"
    return kind, list(map(text, groups, means, variances)), _largest(each)


type _Line = tuple[str, str, list[str], float, float]  # column, level, cells, missing, standardised difference


def _dropped(fit: Fitted, name: str) -> float:
    """The observations that lack it, among those left out. On Dask only the rows are known."""
    left_out = fit.training("A description of the rows").observed.incomplete
    if left_out is None or name not in left_out.gaps:
        return fit.facts.dropped.get(name, 0)
    return float(left_out.observations @ left_out.gaps[name].to_numpy())


def _lines(fit: Fitted, sums: dict[str, Array], groups: list[Group], by: str | None, naming: Naming) -> Iterator[_Line]:
    outcome = fit.spec.outcome.name
    sizes = sums[outcome][:, 0].sum(axis=1)
    unplaced = _dropped(fit, by) + round(sizes[0] - sizes[1:].sum(), 6) if by else 0
    yield "Observations", "", list(map(count, sizes.tolist())), unplaced or np.nan, np.nan
    for name, own in ((name, own) for name, own in sums.items() if name != by):
        measured = name != outcome and not is_discrete(fit.covariates, name)
        missing = _dropped(fit, name) + round(sizes[0] - own[0, 0, : 1 if measured else None].sum(), 6)
        if measured:
            kind, cells, difference = _of_numbers(fit, name, own[:, 1], groups, naming)
            yield naming.axis(name), kind, cells, missing, difference
            continue
        texts, difference = _of_levels(own[:, 0], own[:, 1])
        for value, cells in zip(fit.classes if name == outcome else settings(fit.covariates, name), texts, strict=True):
            yield naming.column(name), naming.level(name, value), cells, missing, difference
            missing = difference = np.nan  # they go on a column's first line


def describe(fit: Fitted, by: str | None, naming: Naming) -> pd.DataFrame:
    groups = [Group(OVERALL), *([] if by is None else _groups(fit, by, naming))]
    sums = fit.training("A description of the rows").observed.blocks.total(partial(_sums, fit.covariates, groups))
    used = sums[-1][:, 1].any(axis=1)
    groups, names = list(compress(groups, used)), [*fit.spec.predictors, fit.spec.outcome.name]
    lines = list(_lines(fit, {name: x[used] for name, x in zip(names, sums, strict=True)}, groups, by, naming))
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
