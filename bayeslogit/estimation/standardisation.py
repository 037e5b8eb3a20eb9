"""The standardised columns that models work on, and the columns that are aliased."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from bayeslogit.blocks import BLOCK_CELLS, TILE_CELLS, Array, Blocks, spans
from bayeslogit.likelihood.coded import CodedDesign, Design

type Counted = tuple[Design, Array]  # a block of the design, and its counts (rows, classes)

WELL_POSED = 1e-3  # a residual from which the Gram matrix, which squares it, keeps enough digits
ALIASED = 1e-10  # a column's residual, as a share of its spread, below which the earlier columns determine it
ROUNDING = 1e-13  # the same, as a share of its size


@dataclass(frozen=True)
class Standardisation:
    """Working columns, (design - centre) @ matrix. An intercept stays the first, and stays 1.

    "Standardised" columns are (design - centre) / scale, aliased ones included.
    """

    centre: Array
    scale: Array
    matrix: Array  # (design columns, working columns)
    coordinates: Array  # (working columns, design columns): each standardised column in terms of the working ones
    factor: Array  # a matrix whose columns have the lengths and angles of the standardised columns
    kept: NDArray[np.bool_]
    null: Array  # (design columns, aliased columns): combinations of standardised columns that are zero in every row
    wide: bool  # columns outnumber distinct rows, so all are kept
    varying: Array | None = None  # the columns that group effects multiply, times this, are their working ones

    def working(self, design: Array) -> Array:
        working = np.empty((self.matrix.shape[1], len(design)))
        for span in spans(len(design), design.shape[1], TILE_CELLS // 4):  # so the centred copy stays in the cache
            np.matmul(self.matrix.T, (design[span] - self.centre).T, out=working[:, span])
        return working.T

    @property
    def is_well_posed(self) -> bool:
        """Whether sums over the design's own columns can be turned into working ones without losing digits."""
        return bool(np.abs(self.matrix * self.scale[:, None]).max() < 1 / WELL_POSED)

    @cached_property
    def to_user(self) -> Array:
        """The matrix that takes working coefficients to the user's. An aliased column's row is zero."""
        mapping = self.matrix.copy()
        mapping[0] -= self.centre @ self.matrix  # without an intercept the centre is zero
        return mapping

    def estimable(self, combinations: Array, ignoring: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        """Whether the data can tell each combination of coefficients: a row of the design, or a difference of two.

        Aliased columns that `ignoring` marks are taken to have left the model.
        """
        null = self.null if ignoring is None else self.null[:, ~ignoring[~self.kept]]
        if not null.shape[1]:
            return np.ones(len(combinations), bool)
        standardised = (combinations - combinations[:, :1] * self.centre) / self.scale
        bound = 1e-7 * np.outer(np.linalg.norm(standardised, axis=1), np.linalg.norm(null, axis=0))
        return (np.abs(standardised @ null) <= bound).all(axis=1)


def independent_columns(factor: Array, tolerances: Array) -> tuple[NDArray[np.bool_], Array]:
    """Which columns leave more than their tolerance beyond the earlier ones, and orthonormal rows that span those."""
    kept, spanning = np.zeros(factor.shape[1], bool), np.zeros((min(factor.shape), len(factor)))
    for j, residual in enumerate(factor.T):
        earlier = spanning[: kept.sum()]
        for _ in range(2):  # the second round removes the first's rounding
            residual = residual - (earlier @ residual) @ earlier
        length = np.linalg.norm(residual)
        if length > tolerances[j] and len(earlier) < len(spanning):
            kept[j], spanning[len(earlier)] = True, residual / length
    return kept, spanning[: kept.sum()]


def _rooted(centre: Array, counted: Counted, rows: int) -> Iterator[Array]:
    """So many rows at a time: deviations from the centre, times the root of their trials."""
    design, counts = counted
    for run in (slice(start, start + rows) for start in range(0, len(design), rows)):
        deviations, trials = np.asarray(design[run] - centre), counts[run].sum(axis=1, keepdims=True)
        yield deviations if (trials == 1).all() else deviations * np.sqrt(trials)


def _gram(centre: Array, counted: Counted) -> tuple[Array, float]:
    design, counts = counted
    if isinstance(design, CodedDesign):
        return (design - centre).gram(counts.sum(axis=1)), float(counts.sum())
    tiles = _rooted(centre, counted, max(4096, 4 * len(centre)))
    return sum((np.dot(tile.T, tile) for tile in tiles), np.zeros((len(centre),) * 2)), float(counts.sum())


def _triangle(centre: Array, counted: Counted) -> Array:
    triangles = (np.linalg.qr(tile, mode="r") for tile in _rooted(centre, counted, BLOCK_CELLS // len(centre)))
    return np.vstack([np.zeros((0, len(centre))), *triangles])


def _distinct(most: int, counted: Counted) -> set[bytes]:
    """The distinct pairs of a design row and a class, as counted and expanded data both have them, up to a limit."""
    seen: set[bytes] = set()
    for row, k in zip(*np.nonzero(counted[1]), strict=True):
        seen.add(np.append(np.asarray(counted[0][row : row + 1]) + 0.0, k).tobytes())
        if len(seen) >= most:
            break
    return seen


def standardise(rows: Blocks[Counted], centre: Array, orthonormal: bool, may_be_wide: bool = True) -> Standardisation:
    """Standardise around a rough centre, and drop each column that the earlier ones determine.

    Orthonormal working columns keep Newton's method accurate on designs such as `year + I(year^2)`.
    """
    gram, trials = rows.total(partial(_gram, centre))
    spread = np.sqrt(np.diag(gram) / trials)
    constant = spread <= ROUNDING * np.abs(centre)
    scale = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    factor, failed = linalg.lapack.dpotrf(gram / np.outer(scale, scale) / trials, clean=True)
    everything = np.ones(len(centre), bool)
    kept, coordinates, wide = everything, factor, False
    if failed or np.diag(factor).min() < WELL_POSED:
        factor = np.linalg.qr(np.vstack(rows.gather(partial(_triangle, centre))), mode="r") / scale / np.sqrt(trials)
        kept, spanning = independent_columns(factor, np.maximum(ALIASED, ROUNDING * np.abs(centre) / scale))
        coordinates = spanning @ factor
        wide = (
            may_be_wide and not kept.all() and len(set().union(*rows.gather(partial(_distinct, len(kept))))) < len(kept)
        )
    if wide:
        kept, coordinates = everything, np.eye(len(centre))
    in_kept = linalg.solve_triangular(coordinates[:, kept], coordinates)
    null = np.eye(len(centre))[:, ~kept]
    null[kept] = -in_kept[:, ~kept]
    if not orthonormal:
        coordinates = in_kept
    matrix = np.zeros((len(centre), kept.sum()))
    matrix[kept] = linalg.solve_triangular(coordinates[:, kept], np.eye(kept.sum())) / scale[kept, None]
    return Standardisation(centre, scale, matrix, coordinates, factor, kept, null, wide)
