"""Rows with the same predictors become one row of counts, where that saves most of the work."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Blocks
from bayeslogit.data.table import Piece, Table, cut

LEAST_ROWS, TRIED_ROWS = 2000, 4000


def patterns(piece: Piece) -> NDArray[np.intp]:
    """Each row's pattern, numbered in order of first appearance."""
    numbers = np.zeros(len(piece), np.intp)
    for column in piece.values.values():
        codes, distinct = pd.factorize(column)
        numbers, seen = pd.factorize(numbers * len(distinct) + codes)
        if len(seen) == len(piece):
            break
    return numbers


def _merge(piece: Piece) -> Piece:
    numbers = patterns(piece)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    counts = np.array([np.bincount(numbers, trials, len(first)) for trials in piece.counts.T], float).T
    return Piece(piece.take(first).values, counts)


def merged(table: Table) -> Blocks[Piece]:
    if table.n_rows < LEAST_ROWS:
        return table.pieces
    size = min(len(table.sample), TRIED_ROWS)
    tried = table.sample.take(np.sort(np.random.default_rng(0).choice(len(table.sample), size, replace=False)))
    repeats = size - 1 - patterns(tried).max()
    # Among d equally common patterns, a small sample of m has about m² / 2d repeats.
    if repeats < min(size**2 / table.n_rows, size / 2):
        return table.pieces
    return table.pieces.map(_merge) if table.pieces.remote else cut(_merge(table.sample), len(table.spec.columns))
