"""Rows that add up other rows. Their sums show them, whatever they are called: a level may be called "total"."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data.summary_rows import statistic
from bayeslogit.errors import Notice, listing
from bayeslogit.reading import RawRows

type Mask = NDArray[np.bool_]

MOST_LABELS = 200  # of a column that may mark margins
MOST_SCANNED = 20_000  # rows, for subtotals in sequence
UNLIKELY = 2e-3  # a chance of the sums matching by accident, under which they didn't
_TOTAL = re.compile(
    r"\b(?:(?:sub-?)?tota(?:l|ls|le|al)|sum|summe|somme|suma|(?:ins)?gesamt|ensemble|all|overall|both|combined|persons)\b|合計|合计|总计|итого|всего",
    re.IGNORECASE,
)
HIDDEN = 10  # the most that a blank count may be: statistical offices hide small ones


class Counts(NamedTuple):
    """Any successes, and then the trials, shape (rows, 1 or 2); and how far each may be from the true count."""

    values: Array
    slack: Array

    @staticmethod
    def of_sizes(sizes: Array) -> "Counts":
        return Counts(np.nan_to_num(sizes, posinf=0, neginf=0).clip(0)[:, None], HIDDEN * np.isnan(sizes)[:, None])

    def with_successes(self, successes: Array, rounding: float) -> "Counts":
        """`rounding` is a share of the trials. A blank could be any number of them."""
        sizes, blank = self.values[:, 0], ~np.isfinite(successes)
        slack = np.where(blank, 0.5, rounding) * sizes + self.slack[:, 0]
        successes = np.where(blank, sizes / 2, successes.clip(0))
        return Counts(np.column_stack([successes, sizes]), np.column_stack([slack, self.slack]))

    def take(self, rows: Mask | NDArray[np.intp]) -> "Counts":
        return Counts(self.values[rows], self.slack[rows])


class _Found(NamedTuple):
    rows: Mask
    names: list[str]  # what they are called
    chance: float


class _Labels(NamedTuple):
    codes: NDArray[np.intp]
    texts: list[str]  # "" for a gap
    worded: bool


def _labels(series: pd.Series) -> _Labels | None:
    if series.dtype.kind == "f" and series.iloc[:1000].nunique() > MOST_LABELS:
        return None
    codes, distinct = pd.factorize(series, use_na_sentinel=False)
    if len(distinct) > (MOST_LABELS if series.dtype.kind in "fiu" else MOST_SCANNED):
        return None
    return _Labels(codes, ["" if pd.isna(x) else str(x).strip() for x in distinct], series.dtype.kind == "O")


def _chance(sums: Array, parts: Counts) -> float:
    """That so many counts, each with Poisson noise, match their parts. Round or equal sizes are often by design."""
    leeway = 1 + 4 * parts.slack.sum(axis=0) / len(sums)
    chances = np.minimum(1, leeway / np.sqrt(np.maximum(4 * np.pi * sums, 1)))
    by_design = len(set(parts.values[:, -1])) == 1 or not (sums[:, -1] % 5).any()
    return float(np.prod(chances[:, :-1] if by_design else chances))


def _by(labels: _Labels, counts: Array, rows: Mask) -> Array:
    return np.column_stack([np.bincount(labels.codes[rows], column[rows], len(labels.texts)) for column in counts.T])


def _margins(columns: Mapping[str, _Labels], counts: Counts, kept: Mask) -> Iterator[_Found]:
    """A label that holds as much as all the others together."""
    for name, labels in columns.items():
        sums = _by(labels, counts.values, kept)
        gap = np.abs(2 * sums - sums.sum(axis=0)) - counts.slack[kept].sum(axis=0)
        # Published counts are rounded.
        for at in np.flatnonzero(
            (gap <= np.where(sums[:, -1:] >= 1000, 0.01, 1e-9) * sums).all(axis=1) & (sums[:, -1] > 0)
        ):
            is_named, exact = _TOTAL.search(labels.texts[at]), (gap[at] <= 1e-9 * sums[at]).all()
            if not is_named and (not exact or (np.count_nonzero(sums[:, -1]) < 3 and labels.texts[at])):
                continue
            rows, matched = kept & (labels.codes == at), [sums[at][None]]
            for strata in (x for other, x in columns.items() if other != name):
                own, rest = _by(strata, counts.values, rows), _by(strata, counts.values, kept & ~rows)
                if (np.abs(own - rest) <= 1e-9 * own + _by(strata, counts.slack, kept)).all():
                    matched.append(own)
            yield _Found(rows, [labels.texts[at]], min(_chance(some, counts.take(kept & ~rows)) for some in matched))


def _running_totals(counts: Counts) -> list[int]:
    """Rows that add up all those since the last such row, or since the last total of totals, or since the top."""
    found: list[int] = []
    sums, slack = np.zeros((2, 3, counts.values.shape[1]))
    for at, (row, own) in enumerate(zip(*counts, strict=True)):
        if len(levels := np.flatnonzero((np.abs(sums - row) <= 1e-9 * row + slack + own).all(axis=1))) and row[-1]:
            sums[: min(levels[0], 1) + 1] = slack[: min(levels[0], 1) + 1] = 0
            found.append(at)
        else:
            sums, slack = sums + row, slack + own
    return found if not sums[0].any() else []


def _in_sequence(columns: Mapping[str, _Labels], counts: Counts, kept: Mask) -> Iterator[_Found]:
    """Subtotals after their rows, or before them, with labels of their own."""
    order, sizes = np.flatnonzero(kept), counts.values[:, -1]
    for way in (order, order[::-1]) if 2 < len(order) <= MOST_SCANNED else ():
        last, before = sizes[way[-1]], np.cumsum(sizes[way[-2::-1]])
        if (
            not np.isclose(before[1:], last, 1e-9).any()
            and not np.isclose(before[-1], last * np.arange(1, 5), 1e-9).any()
        ):
            continue  # the last row adds up nothing
        rows = np.isin(np.arange(len(kept)), way[_running_totals(counts.take(way))])
        for labels in columns.values() if rows.any() else ():
            own = np.unique(labels.codes[rows])
            names = [labels.texts[at] for at in own]
            if (labels.worded or names == [""]) and not np.isin(labels.codes[kept & ~rows], own).any():
                yield _Found(rows, names, _chance(counts.values[rows], counts.take(kept & ~rows)))


def _called(names: list[str]) -> str:
    return f"labelled {listing(filter(None, names), 3)}" if any(names) else "with no label"


def without_totals(rows: RawRows, others: pd.DataFrame, counts: Counts) -> RawRows:
    """For a table of counts. `others` may label its rows."""
    columns = {name: labels for name in others if (labels := _labels(others[name]))}
    kept, names, notices = np.ones(len(counts.values), bool), list[str](), list(rows.notices)
    while True:
        found = [*_margins(columns, counts, kept), *_in_sequence(columns, counts, kept)]
        if not (sure := [one for one in found if one.chance < UNLIKELY or any(map(_TOTAL.search, one.names))]):
            break
        best = max(sure, key=lambda one: (any(map(_TOTAL.search, one.names)), -one.chance))
        kept, names = kept & ~best.rows, names + best.names
    if count := len(kept) - int(kept.sum()):
        which = f"{count:,} row{'s' * (count > 1)} of totals, {_called(list(dict.fromkeys(names)))}"
        message = f"Left out {which}: the counts are sums of other rows."
        notices.append(Notice("total_row", message))
    if found:
        message = (
            f"The counts {_called(found[0].names)} equal the sum of other rows. That may be chance, so they are kept. "
            "If they are totals, remove them."
        )
        notices.append(Notice("possible_total", message))
    elif named := [
        x.texts[at] for x in columns.values() if x.worded for at in np.unique(x.codes[kept]) if statistic(x.texts[at])
    ]:
        message = f"The counts {_called(named)} aren't the sum of other rows, so they are kept as data."
        notices.append(Notice("possible_total", message))
    return replace(rows, frame=rows.frame[kept] if count else rows.frame, notices=tuple(notices))
