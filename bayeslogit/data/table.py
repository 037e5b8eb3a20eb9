"""The training rows as arrays, in blocks, with their spec."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import BLOCK_CELLS, Array, Blocks, in_threads, spans
from bayeslogit.data import groups
from bayeslogit.data.incomplete import Incomplete
from bayeslogit.data.predictors import Predictor
from bayeslogit.data.row_block import CLUSTER, RowBlock
from bayeslogit.data.spec import Spec
from bayeslogit.data.unused import Repeating
from bayeslogit.errors import InputError, Notice
from bayeslogit.formula.training import weighted_quantiles

AGREEMENT = 0.8  # of the rises and falls from row to row, between a column and a rescaled or corrected one
FEW_VALUES = 12  # of a numeric column, up to which it's more like levels than a measurement
SHARED_FROM = 4_000  # rows worth splitting between threads


@dataclass(frozen=True)
class Summary:
    """One predictor, weighted by trials: `shares` if it's categorical, and the rest if it's numeric."""

    mean: float | None = None
    sd: float | None = None  # divisor n
    quartiles: tuple[float, ...] | None = None
    two_valued: bool = False
    shares: tuple[float, ...] | None = None
    few_valued: bool = False  # a rating scale or a small count: a few values, each seen again and again
    design_effect: float = 1.0  # of the groups or the survey, on its mean
    of_groups: bool = False  # it describes whole groups
    exact_quartiles: bool = False  # format version 1 kept its intervals at these, and not at round numbers near them


@dataclass(frozen=True)
class Table:
    """The rows used. `sample` is all of them in memory, and a uniform subsample on Dask."""

    spec: Spec
    blocks: Blocks[RowBlock]
    sample: RowBlock
    n_rows: int
    n_read: int
    dropped: dict[str, int]
    totals: Array
    notices: tuple[Notice, ...]
    source: str | None
    titles: dict[str, str]  # the file's own labels for its columns
    unused: dict[str, Repeating] = field(default_factory=dict)  # other columns, that may name groups
    incomplete: Incomplete | None = None  # the rows that were left out for gaps, unless on Dask
    strata: NDArray[np.intp] | None = None  # of each cluster in a survey's design, whether or not it has rows here
    imputes: bool = False  # its rows may have gaps in their predictors, which are to be imputed
    auxiliary: dict[str, Predictor] = field(default_factory=dict)  # further columns of such rows, that help with that
    mergeable: bool = True  # a likelihood may take rows that are alike as one

    @cached_property
    def gaps(self) -> dict[str, int]:
        """How many there are, in each predictor that has any."""
        counts = {name: int(self.sample.lacking([name]).sum()) for name in self.spec.predictors if self.imputes}
        return {name: count for name, count in counts.items() if count}

    def with_rows(self, block: RowBlock) -> "Table":
        """The same spec with other rows in memory, which have no gaps."""
        blocks, totals = cut(block, len(self.spec.columns)), block.counts.sum(axis=0)
        return replace(self, blocks=blocks, sample=block, n_rows=len(block), totals=totals, imputes=False, auxiliary={})

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """Of the values that are known."""
        if self.gaps:
            alone = {name: replace(self.spec, predictors={name: x}) for name, x in self.spec.predictors.items()}
            known = {name: _narrow([name], self.sample).having(name) for name in alone}
            return {name: replace(self, spec=alone[name]).with_rows(known[name]).summaries[name] for name in alone}
        predictors, n_trials = list(self.spec.predictors.values()), self.totals.sum()
        if not predictors:
            return {}
        sums = self.blocks.total(partial(predictor_sums, predictors))
        means = {x.name: sums[at][0] / n_trials for at, x in enumerate(predictors) if x.levels is None}
        squares = self.blocks.total(partial(_squares, means))
        quantiles = partial(weighted_quantiles, weights=self.sample.trials, probabilities=(0.25, 0.5, 0.75))
        quartiles = list(in_threads(quantiles, [self.sample.values[name] for name in means]))
        spreads = dict(zip(means, zip(np.sqrt(squares / n_trials), quartiles, strict=True), strict=True))
        summaries = {}
        for x, total in zip(predictors, sums, strict=True):
            if x.levels is None:
                sd, points = spreads[x.name]
                few = _has_few_values(self.sample.values[x.name], float(n_trials))
                two_valued = bool(x.low < x.high and total[1] == 0)
                summaries[x.name] = Summary(
                    float(means[x.name]), float(sd), tuple(points.tolist()), two_valued, None, few
                )
            else:
                summaries[x.name] = Summary(shares=tuple((total / n_trials).tolist()))
            if self.spec.groups or self.spec.survey:
                effect = groups.effect_on_predictor(self.spec, self.sample, x.name)
                of_groups = groups.describes_groups(self.spec, self.sample, x.name)
                summaries[x.name] = replace(summaries[x.name], design_effect=effect, of_groups=of_groups)
        return summaries

    @cached_property
    def mean_offset(self) -> float:
        return float(self.blocks.total(_offset_sum) / self.totals.sum()) if self.spec.offsets else 0.0

    @cached_property
    def checksum(self) -> str:
        """Of the used columns and the counts."""
        names = [(x.name, x.levels) for x in self.spec.predictors.values()]
        names.append((self.spec.outcome.name, self.spec.outcome.classes))
        return _checksum(self.blocks, partial(_all_columns, self.spec.row_inputs), names)

    def same_rows(self, other: "Table") -> bool:
        """Whether two tables in memory, with the same classes in any order, have the same rows in the same order."""
        ours, theirs, classes = self.sample, other.sample, other.spec.outcome.classes
        if not np.array_equal(ours.counts, theirs.counts[:, [classes.index(k) for k in self.spec.outcome.classes]]):
            return False
        # Row numbers mean nothing once one table has been filtered and renumbered.
        if self.n_read == other.n_read and not np.array_equal(np.asarray(ours.rows), np.asarray(theirs.rows)):
            return False
        # Sorted outcomes can match by chance, so the columns must agree too.
        known = {name: ~(ours.lacking([name]) | theirs.lacking([name])) for name in ours.values.keys() & theirs.values}
        return all(_related(ours.values[name][rows], theirs.values[name][rows]) for name, rows in known.items())

    def only(self, *predictors: str) -> "Table":
        """The same rows, for a crude fit on these predictors."""
        spec = self.spec.only(*predictors)
        sample = (narrow := partial(_narrow, spec.row_inputs))(self.sample)
        blocks = self.blocks.map(narrow) if self.blocks.remote else cut(sample, len(spec.columns))
        return replace(self, spec=spec, blocks=blocks, sample=sample)

    def without_groups(self) -> "Table":
        """The same rows, for a model that takes them to be independent."""
        return replace(self, spec=replace(self.spec, groups=(), levels={}))

    def without_design(self) -> "Table":
        """The same weighted rows, for a fit that only has to predict."""
        return replace(self, spec=replace(self.spec, survey=None), strata=None)

    def with_counts(self, counts: Array) -> "Table":
        """The same spec with other counts for the rows, as for a fold. Rows left with none are left out."""
        if self.blocks.remote:
            raise InputError("Folds need the rows in memory, so they can't be made from Dask data or a Parquet folder.")
        sample = replace(self.sample, counts=np.asfortranarray(counts, float))
        if not (used := sample.counts.any(axis=1)).all():
            sample = sample.take(used)
        return replace(self.with_rows(sample), unused={}, imputes=self.imputes, auxiliary=self.auxiliary)


def _offset_sum(block: RowBlock) -> float:
    return 0.0 if block.offset is None else float(block.trials @ block.offset)


def _has_few_values(x: Array, n_trials: float) -> bool:
    most = min(FEW_VALUES, n_trials / 4)
    return len(np.unique(x[:1000])) <= most and len(pd.unique(x)) <= most  # most columns are settled by their top


def _related(first: NDArray[np.number], second: NDArray[np.number]) -> bool:
    """Whether one column could have been made from the other: rescaled, banded, relabelled or with levels merged."""
    steps = np.sign(np.diff([first, second]))
    both = np.abs(steps[0]) @ np.abs(steps[1])
    if first.dtype.kind == second.dtype.kind == "f" and abs(steps[0] @ steps[1]) >= AGREEMENT * both:
        return True
    for source, made in ((first, second), (second, first)):
        order = np.argsort(source, kind="stable")
        changes, within = np.diff(made[order]) != 0, np.diff(source[order]) == 0
        if within.sum() >= len(source) / 2 and not (changes & within).any():  # each level has one counterpart
            return True
        if source.dtype.kind == "f" and made.dtype.kind != "f" and changes.sum() < len(np.unique(made)):  # bands
            return True
    return False


def cut(block: RowBlock, width: int) -> Blocks[RowBlock]:
    """Rows in memory as blocks, for a design of this width."""
    n_rows = len(block)
    cells = min(BLOCK_CELLS, -(-n_rows * width // 2)) if n_rows >= SHARED_FROM else BLOCK_CELLS
    return Blocks([block.take(rows) for rows in spans(n_rows, width, cells)])


def _narrow(predictors: Sequence[str], block: RowBlock) -> RowBlock:
    return replace(block, values={name: block.values[name] for name in predictors})


def predictor_sums(predictors: Sequence[Predictor], block: RowBlock) -> tuple[Array, ...]:
    """The trials at each level; or for numbers, their weighted sum and how many lie strictly within the range."""
    trials, sums = block.trials, []
    for predictor in predictors:
        x = block.values[predictor.name]
        if predictor.levels is None:
            sums.append(np.array([trials @ x, np.count_nonzero((x > predictor.low) & (x < predictor.high))]))
        else:
            sums.append(np.bincount(x, trials, len(predictor.levels)).astype(float))
    return tuple(sums)


def _squares(means: dict[str, float], block: RowBlock) -> Array:
    trials = block.trials
    return np.array([trials @ (block.values[name] - mean) ** 2 for name, mean in means.items()])


type _Columns = Callable[[RowBlock], Iterable[NDArray[Any]]]
_BASE = 0x9E3779B97F4A7C15


def _all_columns(names: Sequence[str], block: RowBlock) -> list[NDArray[Any]]:
    return [
        *(block.values[name] for name in names),
        *block.counts.T,
        *block.carried,
        *(x for role, x in block.structure.items() if role == CLUSTER),
    ]


def _hash(columns: _Columns, block: RowBlock) -> tuple[int, int]:
    hashes = np.zeros(len(block), np.uint64)
    for column in columns(block):
        hashes = pd.util.hash_array(hashes + (column + 0.0).view(np.uint64) + np.uint64(1))
    return len(block), int(hashes @ np.cumprod(np.full(len(block), _BASE, np.uint64)))


def _checksum(blocks: Blocks[RowBlock], columns: _Columns, context: object) -> str:
    """A polynomial in the rows' hashes: it depends on their order, but not on where the blocks are cut."""
    start = total = 0
    for n_rows, value in blocks.gather(partial(_hash, columns)):
        total = (total + value * pow(_BASE, start, 2**64)) % 2**64
        start += n_rows
    return hashlib.sha256(repr((context, start, total)).encode()).hexdigest()[:16]
