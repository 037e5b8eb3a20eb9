"""The standardised columns that models work on, and the columns that are aliased."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from bayeslogit.blocks import BLOCK_CELLS, TILE_CELLS, Array, Blocks, spans
from bayeslogit.likelihood.coded import CodedDesign, Design, if_sparse
from bayeslogit.likelihood.linear import linear_predictor

type Counted = tuple[Design, Array]  # a block of the design, and its counts (rows, classes)

WELL_POSED = 1e-3  # a residual from which the Gram matrix, which squares it, keeps enough digits
CODES_POSED = 1e-4  # the same, for columns that are left as codes, and so aren't made orthogonal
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

    @cached_property
    def _sparse(self) -> sparse.csr_array | None:
        return if_sparse(self.matrix)

    def working(self, design: Array) -> Array:
        if self._sparse is not None:
            return (self._sparse.T @ (design - self.centre).T).T
        working = np.empty((self.matrix.shape[1], len(design)))
        for span in spans(len(design), design.shape[1], TILE_CELLS // 4):  # so the centred copy stays in the cache
            np.matmul(self.matrix.T, (design[span] - self.centre).T, out=working[:, span])
        return working.T

    def working_codes(self, design: CodedDesign) -> Design:
        """The same. Codes stay codes, unless the working columns mix them with others."""
        own = sparse.csr_array(self.matrix[design.coded_at]) if self._sparse is None else self._sparse[design.coded_at]
        is_coded, of_dense = own.count_nonzero(axis=0) > 0, self.matrix[design.dense_at]
        if own.nnz > is_coded.sum() or of_dense[:, is_coded].any() or self.centre[design.coded_at].any():
            return self.working(np.asarray(design))
        dense = (of_dense[:, ~is_coded].T @ (design - self.centre).dense.T).T
        indicators = sparse.csr_array(design.indicators @ own[:, is_coded])
        return CodedDesign(dense, indicators, np.flatnonzero(~is_coded), np.flatnonzero(is_coded))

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
    triangular = True
    for j, residual in enumerate(factor.T):
        count = int(kept.sum())
        if triangular := triangular and count == j < len(spanning) and not residual[j + 1 :].any():
            kept[j] = abs(residual[j]) > tolerances[j]
            spanning[j, j] = kept[j] * np.sign(residual[j])
            continue
        earlier = spanning[:count]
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


def _triangle(centre: Array, combinations: Array | None, counted: Counted) -> Array:
    """Of the deviations from the centre, or of some combinations of those."""
    if combinations is not None:
        counted, centre = (linear_predictor(combinations, counted[0] - centre).T, counted[1]), 0 * combinations[:, 0]
    triangles = (np.linalg.qr(tile, mode="r") for tile in _rooted(centre, counted, BLOCK_CELLS // len(centre)))
    return np.vstack([np.zeros((0, len(centre))), *triangles])


def _exact_factor(rows: Blocks[Counted], centre: Array, gram: Array, levels: slice) -> Array:
    """The design's R, as in QR. One factor's indicators, `levels`, are orthogonal, so they are taken out by means."""
    sizes, others = np.maximum(np.diag(gram)[levels, None], 1e-300), np.delete(np.arange(len(centre)), levels)
    if not len(sizes) or not len(others):
        return np.linalg.qr(np.vstack(rows.gather(partial(_triangle, centre, None))), mode="r")
    within = np.eye(len(centre))[others]
    within[:, levels] = -(gram[levels, others] / sizes).T
    triangle = np.linalg.qr(np.vstack(rows.gather(partial(_triangle, centre, within))), mode="r")
    return np.linalg.qr(np.vstack([gram[levels] / np.sqrt(sizes), triangle @ np.eye(len(centre))[others]]), mode="r")


def _distinct(most: int, counted: Counted) -> set[bytes]:
    """The distinct pairs of a design row and a class, as counted and expanded data both have them, up to a limit."""
    seen: set[bytes] = set()
    for row, k in zip(*np.nonzero(counted[1]), strict=True):
        seen.add(np.append(np.asarray(counted[0][row : row + 1]) + 0.0, k).tobytes())
        if len(seen) >= most:
            break
    return seen


def _mixing(triangle: Array, mixed: NDArray[np.bool_]) -> Array | None:
    """The triangular factor of some columns alone, if the others can then be left as they are."""
    own = np.linalg.qr(triangle[:, mixed], mode="r")
    residuals = np.abs(np.diag(triangle))
    residuals[mixed] /= np.abs(np.diag(own))
    return own * np.sign(np.diag(own))[:, None] if residuals.min(initial=1) > CODES_POSED else None


def standardise(
    rows: Blocks[Counted], centre: Array, orthonormal: bool, may_be_wide: bool = True, coded: Sequence[slice] = ()
) -> Standardisation:
    """Standardise around a rough centre, and drop each column that the earlier ones determine.

    Orthonormal working columns keep Newton's method accurate on designs such as `year + I(year^2)`. The columns of
    `coded` terms are only scaled, so that they can stay as codes.
    """
    gram, trials = rows.total(partial(_gram, centre))
    spread = np.sqrt(np.diag(gram) / trials)
    constant = spread <= ROUNDING * np.abs(centre)
    scale = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    factor, failed = linalg.lapack.dpotrf((gram / (scale * trials) / scale[:, None]).T, clean=True, overwrite_a=True)
    everything = np.ones(len(centre), bool)
    kept, spanned, wide = everything, factor, False
    if failed or np.diag(factor).min() < WELL_POSED:
        widest = max(coded, key=lambda term: term.stop - term.start, default=slice(0))
        factor = _exact_factor(rows, centre, gram, widest) / scale / np.sqrt(trials)
        kept, spanning = independent_columns(factor, np.maximum(ALIASED, ROUNDING * np.abs(centre) / scale))
        spanned = spanning @ factor
        wide = (
            may_be_wide and not kept.all() and len(set().union(*rows.gather(partial(_distinct, len(kept))))) < len(kept)
        )
    if wide:
        kept, spanned = everything, np.eye(len(centre))
    triangle, at = spanned if kept.all() else spanned[:, kept], np.flatnonzero(kept)
    null = 1.0 * (np.arange(len(centre))[:, None] == np.flatnonzero(~kept))
    if not kept.all():
        null[kept] = -linalg.solve_triangular(triangle, spanned[:, ~kept])

    # Kept columns = working columns @ mixing, where those are `mixed`. The others are working columns themselves.
    mixed = np.full(len(centre), orthonormal)
    for term in coded:
        mixed[term] = False
    if (mixing := None if mixed.all() else _mixing(triangle, mixed[kept])) is None:
        mixed, mixing = everything & orthonormal, triangle if orthonormal else np.eye(0)
    coordinates, matrix = np.zeros((len(at), len(centre))), np.zeros((len(centre), len(at)))
    coordinates[range(len(at)), at], coordinates[:, ~kept], matrix[at, range(len(at))] = 1, -null[kept], 1 / scale[kept]
    own = np.flatnonzero(mixed[kept])
    coordinates[own] = mixing @ coordinates[own]
    matrix[np.ix_(at[own], own)] = linalg.solve_triangular(mixing, np.eye(len(own))) / scale[at[own], None]
    return Standardisation(centre, scale, matrix, coordinates, factor, kept, null, wide)
