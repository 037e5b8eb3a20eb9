"""Whether residuals agree within the values of a column that the formula leaves out.

For residuals r, the statistic is the sum of r_i r_j over pairs of rows with the same value. Among independent rows its
mean is 0, and its variance and skew follow from the r² alone, whatever the outcome's rarity or the rows' counts.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from bayeslogit.blocks import Array, spans
from bayeslogit.data import RowBlock, groups
from bayeslogit.data.sets import any_member, varies_within
from bayeslogit.data.unused import Repeating
from bayeslogit.errors import Check, listing
from bayeslogit.families.grouped import GROUPED
from bayeslogit.formula.syntax import quoted
from bayeslogit.model.fitted import Fitted

NAME = "Unmodelled groups"
LEVEL = 0.01  # shared among the columns and the classes
MATTERS = 0.1  # the share by which the agreement adds to the variance of a mean
MOST_CLASSES = 5
SMOOTH = 0.5  # of the agreement within a value: with so much between neighbouring values, the column is a measurement
PANEL = 30  # values
REVEALING = 10  # rows a value, from which a column that fixes the outcome is only the outcome in other words

type Codes = NDArray[np.intp]


def _residuals(fit: Fitted, block: RowBlock) -> Array:
    """Shape (rows, classes); or in one column for two classes, or for the rank of ordered ones."""
    model, runs = fit.model, spans(len(block), len(fit.spec.columns))
    proba = np.concatenate([model.proba(fit.mle.draws_with_effects(), model.rows(block.take(run)))[0] for run in runs])
    residuals = block.counts - block.trials[:, None] * proba
    if fit.family.cumulative or len(fit.classes) == 2:
        return residuals @ np.arange(len(fit.classes))[:, None]
    return residuals[:, np.argsort(fit.facts.totals)[-MOST_CLASSES:]]


def _is_a_panel(sizes: Codes) -> bool:
    """Whether many values mostly have the same number of rows, as people's do and no measurement's would."""
    return len(sizes) >= PANEL and bool(np.bincount(sizes)[2:].max(initial=0) > len(sizes) / 2)


def _agreement(codes: Codes, r: Array, is_ordered: bool) -> tuple[float, float]:
    """The chance of so much, and the share that it adds to the variance of a mean."""
    squares = r * r
    total, second, fourth, sixth = (np.bincount(codes, x) for x in (r, squares, squares**2, squares**3))
    pairs, variance = (total**2 - second).sum(), 2 * (second**2 - fourth).sum()
    if pairs <= 0 or variance <= 0:
        return 1.0, 0.0
    # A chi-squared with the same three moments.
    degrees = 8 * variance**3 / max(8 * (second**3 - 3 * second * fourth + 2 * sixth).sum(), 1e-3 * variance**1.5) ** 2
    sizes = np.bincount(codes)
    total, sizes = total[sizes > 0], sizes[sizes > 0]
    could_be_measured = is_ordered and not _is_a_panel(sizes)
    if could_be_measured and total[1:] @ total[:-1] / (sizes[1:] @ sizes[:-1]) > SMOOTH * pairs / (sizes @ (sizes - 1)):
        return 1.0, 0.0
    return float(chdtrc(degrees, degrees + pairs * np.sqrt(2 * degrees / variance))), float(pairs / second.sum())


def _tests(fit: Fitted, block: RowBlock, residuals: Array, column: Repeating) -> Iterator[tuple[float, float]]:
    if not (known := column.codes >= 0).all():
        block, residuals = block.take(known), residuals[known]
    codes, trials = column.codes[known], block.trials[:, None]
    classes = np.sum([np.bincount(codes, counts) > 0 for counts in block.counts.T], axis=0)
    if classes.max() == 1 and len(codes) > REVEALING * classes.sum():
        return
    residuals = residuals - trials * residuals.sum(axis=0) / trials.sum()
    # Where the model's own groups lie within the column's values, it's those that should be independent.
    inner = [units for name in fit.spec.levels if not varies_within(units := groups.codes(block, name), codes)]
    if inner:
        units = min(inner, key=np.max)
        codes, residuals = codes[any_member(units)], np.column_stack([np.bincount(units, r) for r in residuals.T])
    yield from (_agreement(codes, r, column.is_ordered) for r in residuals.T)


def unmodelled_groups(fit: Fitted) -> Check | None:
    """None if the table has no column to try."""
    table = fit.training("A check").table
    if not table.unused or not fit.estimate.exists or not fit.family.scores_rows:
        return None
    block = table.sample.take(slice(len(next(iter(table.unused.values())).codes)))
    residuals, sizes = _residuals(fit, block), dict[str, float]()
    for name, column in table.unused.items():
        for chance, size in _tests(fit, block, residuals, column):
            if chance < LEVEL / len(table.unused) / residuals.shape[1] and size > MATTERS:
                sizes[name] = max(size, sizes.get(name, 0))
    if not sizes:
        return Check(NAME, True, f"Residuals agree no more than by chance within {listing(table.unused, 4)}.")
    first, *others = sorted(sizes, key=lambda name: -sizes[name])
    remedy = f"add (1 | {quoted(first)}) to the formula"
    remedy += "" if fit.family.name in GROUPED else ", in a logistic or ordinal model"
    return Check(
        NAME,
        False,
        f"Rows with the same '{first}' are more alike than the model allows. If it names groups, such as sites or "
        f"people, the intervals may be much too narrow: {remedy}."
        + f" The same goes for {listing(others, 3)}."
        * bool(others),
    )
