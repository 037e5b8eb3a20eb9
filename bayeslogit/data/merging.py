"""Rows with the same predictors become one row of counts, where that saves most of the work."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Blocks
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.table import Table, cut

LEAST_ROWS, TRIED_ROWS = 2000, 4000
MOST_PATTERNS = 100_000  # with more, finding them takes longer than the passes that it shortens


def patterns(block: RowBlock) -> NDArray[np.intp]:
    """Each row's pattern of predictors and all else that it carries, numbered in order of first appearance."""
    numbers = np.zeros(len(block), np.intp)
    for column in (*block.values.values(), *block.carried):
        codes, distinct = pd.factorize(column)
        numbers, seen = pd.factorize(numbers * len(distinct) + codes)
        if len(seen) == len(block):
            break
    return numbers


def merge(block: RowBlock) -> RowBlock:
    numbers = patterns(block)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    counts = np.array([np.bincount(numbers, trials, len(first)) for trials in block.counts.T], float).T
    kept = block.take(first)
    return RowBlock(kept.values, counts, structure=kept.structure, offset=kept.offset)


def _saves_work(table: Table) -> bool:
    if table.n_rows < LEAST_ROWS or not table.mergeable:
        return False
    size = min(len(table.sample), TRIED_ROWS)
    tried = table.sample.take(np.sort(np.random.default_rng(0).choice(len(table.sample), size, replace=False)))
    repeats = size - 1 - patterns(tried).max()
    # Among d equally common patterns, a small sample of m has about m² / 2d repeats.
    return bool(repeats >= min(size**2 / min(table.n_rows, 2 * MOST_PATTERNS), size / 2))


def merged_sample(table: Table) -> RowBlock:
    """Of a table in memory. Only likelihoods see merged rows."""
    return merge(table.sample) if _saves_work(table) else table.sample


def merged(table: Table, width: int) -> Blocks[RowBlock]:
    """The same for any table, in blocks for a design of this width."""
    if not table.blocks.remote:
        return cut(merged_sample(table), width)
    return table.blocks.map(merge) if _saves_work(table) else table.blocks
