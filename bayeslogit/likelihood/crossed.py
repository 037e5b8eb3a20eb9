"""The likelihood with crossed group effects integrated out, by Laplace's approximation.

In the terms of `grouped_rows`, with A the sparse matrix that gives every row's v'Lz from all the groups' z,

    log-likelihood ≈ log p(y | η) - z'z / 2 - log det(H) / 2,        H = A'WA + I

at the mode of z. The gradient is exact: it follows both the mode and W as the parameters move.

With very many groups of every factor, H can't be inverted. If any two groups share little, it's near to its blocks D,
one for each group. With M = D⁻¹(H - D), log det H ≈ log det D - tr(M²) / 2, which takes time in line with the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from bayeslogit.blocks import Array, spans
from bayeslogit.likelihood.grouped_rows import HALVINGS, MODE_STEPS, ROUNDING, Effects, GroupedRows, Index

AT_THE_MODE = 1e-6  # the longest step, in prior SDs, after which Newton's method is within its square of the mode
PROBES = 32
ROUGH_SOLVE, FINE_SOLVE = 1e-4, 1e-10  # relative residuals: of one of Newton's steps, and for the gradient


class Laplace(NamedTuple):
    value: float
    gradient: Array
    mode: Array
    covariance: Array  # (rows, effects, effects): of each row's own z


def _solve(a: sparse.csr_array, weights: Array, right: Array, tolerance: float) -> Array:
    """H⁻¹ right, by conjugate gradients, which take time in line with the rows."""
    transposed, diagonal = a.T, 1 + weights @ a.power(2)
    h = LinearOperator((len(right),) * 2, lambda z: z + transposed @ (weights * (a @ z)), dtype=float)
    return cg(h, right, rtol=tolerance, M=LinearOperator(h.shape, lambda z: z / diagonal, dtype=float))[0]


@dataclass(frozen=True)
class Crossed:
    rows: GroupedRows  # sorted by the last factor, which has the most groups; codes run from 0 without a gap
    expanded: bool = False  # log det H is taken from its expansion

    @cached_property
    def places(self) -> Index:
        """Of each row's z among all the groups', shape (rows, effects)."""
        places, start = [], 0
        for codes, count in zip(self.rows.codes, self.rows.dimensions, strict=True):
            places.append(start + count * codes[:, None] + np.arange(count))
            start += count * int(codes.max() + 1)
        return np.hstack(places)

    @property
    def n_dense(self) -> int:
        """The effects outside the last factor."""
        return int(self.places[0, self.rows.own[-1].start])

    def _mode(self, fixed: Array, a: sparse.csr_array, z: Array) -> tuple[Array, Array]:
        """From a start. It gives η too."""
        counts, pointwise = self.rows.counts, self.rows.link.pointwise(self.rows.counts)

        def density(z: Array) -> tuple[Array, float]:
            return (eta := fixed + a @ z), float(self.rows.link.value(eta[None], counts) - z @ z / 2)

        eta, height = density(z)
        for _ in range(MODE_STEPS):
            _, score, weights = pointwise(eta)
            step = _solve(a, weights, score @ a - z, ROUGH_SOLVE)
            for _ in range(HALVINGS):
                eta, tried = density(z + step)
                if tried >= height - ROUNDING * (1 + abs(height)):
                    break
                step /= 2
            z, height = z + step, tried
            if np.abs(step).max() < AT_THE_MODE:
                break
        return z, eta

    def _invert(self, a: sparse.csr_array, loaded: Array, weights: Array) -> tuple[float, Array]:
        """log det H, and each row's block of H⁻¹.

        The last factor's block D of H is block-diagonal. With C beside it and E for the rest, eliminating it leaves the
        dense S = E - C'D⁻¹C, and with G = D⁻¹C, the blocks of H⁻¹ are S⁻¹, -GS⁻¹ and D⁻¹ + GS⁻¹G'.
        """
        codes, own, split, count = self.rows.codes[-1], self.rows.own[-1], self.n_dense, self.rows.dimensions[-1]
        firsts, rest = np.flatnonzero(np.diff(codes, prepend=-1)), slice(own.start)
        blocks = np.add.reduceat((loaded[own, None] * loaded[own] * weights).T, firsts) + np.eye(count)
        inverses, steps = np.linalg.inv(blocks), np.arange(len(firsts) + 1)
        beside = a.T.tocsr() @ (sparse.diags_array(weights) @ a[:, :split])
        gain = sparse.bsr_array((inverses, steps[:-1], steps)).tocsr() @ beside[split:]
        schur = (beside[:split] - beside[split:].T @ gain + sparse.eye_array(split)).toarray(order="F")
        root = linalg.lapack.dpotrf(schur, lower=True, overwrite_a=True)[0]
        log_determinant = np.linalg.slogdet(blocks)[1].sum() + 2 * np.log(np.diagonal(root)).sum()
        half = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)[0].T  # with zeros below its diagonal
        dense = np.add(half, half.T, order="C")
        np.fill_diagonal(dense, half.diagonal())

        outer, inner = self.places[:, rest], self.places[:, own] - split
        covariance = np.empty((len(codes), len(loaded), len(loaded)))
        covariance[:, rest, rest] = dense[outer[:, :, None], outer[:, None]]
        for run in spans(len(firsts), count * split):  # GS⁻¹ is dense, so a few groups at a time
            within, start = slice(*np.append(firsts, len(codes))[[run.start, run.stop]]), count * run.start
            product = gain[start : count * run.stop] @ dense
            covariance[within, own, rest] = -product[inner[within, :, None] - start, outer[within, None]]
        covariance[:, rest, own] = covariance[:, own, rest].mT
        # From HH⁻¹ = I, a group's block is D⁻¹(I - C × the block beside it), and C is a sum over the group's rows.
        pulled = np.einsum("r,ir,jr,rjk->rik", weights, loaded[own], loaded[rest], covariance[:, rest, own])
        covariance[:, own, own] = (inverses @ (np.eye(count) - np.add.reduceat(pulled, firsts)))[codes]
        return float(log_determinant), covariance

    def _own_and_shared(self, loaded: Array, weights: Array) -> tuple[float, sparse.csr_array, sparse.csr_array]:
        """log det D, D⁻¹, and H - D."""
        log_determinant, inverses, products = 0.0, [], (loaded[:, None] * loaded * weights).T
        for codes, own in zip(self.rows.codes, self.rows.own, strict=True):
            blocks = np.tile(np.eye(own.stop - own.start), (int(codes.max()) + 1, 1, 1))
            np.add.at(blocks, codes, products[:, own, own])
            log_determinant, steps = log_determinant + np.linalg.slogdet(blocks)[1].sum(), np.arange(len(blocks) + 1)
            inverses.append(sparse.bsr_array((np.linalg.inv(blocks), steps[:-1], steps)))
        first, second = self._pairs
        shared = sparse.coo_array(
            (products[:, first, second].ravel(), (self.places[:, first].ravel(), self.places[:, second].ravel()))
        )
        return log_determinant, sparse.block_diag(inverses, "csr"), shared.tocsr()

    @cached_property
    def _pairs(self) -> tuple[Index, ...]:
        """Of a row's effects, those that are of different factors."""
        factor = np.repeat(np.arange(len(self.rows.own)), self.rows.dimensions)
        return np.nonzero(factor[:, None] != factor)

    def _expand(self, loaded: Array, weights: Array) -> tuple[float, Array]:
        """What `_invert` gives. The expansion's derivatives in H stand in for H⁻¹, so the gradient is still exact."""
        log_determinant, inverse, shared = self._own_and_shared(loaded, weights)
        beside, (first, second) = inverse @ shared @ inverse, self._pairs
        covariance = np.empty((len(self.places), len(loaded), len(loaded)))
        covariance[:, first, second] = -beside[self.places[:, first].ravel(), self.places[:, second].ravel()].reshape(
            len(covariance), -1
        )
        step = inverse @ shared
        for codes, own in zip(self.rows.codes, self.rows.own, strict=True):
            places = self.places[np.unique(codes, return_index=True)[1], own]
            for i, j in np.ndindex(places.shape[1], places.shape[1]):
                entries = inverse[places[:, i], places[:, j]] + (beside[places[:, i]] * step[places[:, j]]).sum(axis=1)
                covariance[:, own.start + i, own.start + j] = entries[codes]
        return float(log_determinant - (beside * shared).sum() / 2), covariance

    def remainder(self, point: Array) -> float:
        """About tr(M⁴), the first even term that the expansion leaves out, by random probes."""
        (fixed, loaded), rng = self.rows.at(point), np.random.default_rng(0)
        _, inverse, shared = self._own_and_shared(loaded, self.rows.link.weight(fixed, self.rows.counts)[0])
        probes = left = right = rng.choice([-1.0, 1.0], (shared.shape[0], PROBES))
        for _ in range(2):
            left, right = shared @ (inverse @ left), inverse @ (shared @ right)
        return float((left * right).sum() / probes.shape[1])

    def approximate(self, point: Array, start: Array | None = None) -> Laplace:
        """`start` is a guess at the mode."""
        rows, places, (fixed, loaded) = self.rows, self.places, self.rows.at(point)
        a = sparse.csr_array((loaded.T.ravel(), places.ravel(), np.arange(0, places.size + 1, len(loaded))))
        z, eta = self._mode(fixed, a, np.zeros(a.shape[1]) if start is None else start)
        _, score, weights = rows.link.pointwise(rows.counts)(eta)
        log_determinant, covariance = (
            self._expand(loaded, weights) if self.expanded else self._invert(a, loaded, weights)
        )
        leaning = np.einsum("rij,jr->ri", covariance, loaded)
        # How -log det(H) / 2 changes with each row's η through W; and through the mode, by way of the adjoint.
        through_weights = self.rows.link.higher(eta, rows.counts, np.zeros(1))[0] * np.vecdot(leaning, loaded.T) / 2
        adjoint = _solve(a, weights, through_weights @ a, FINE_SOLVE)
        by_eta = score + through_weights - weights * (a @ adjoint)
        by_loaded = by_eta[:, None] * z[places] + score[:, None] * adjoint[places] - weights[:, None] * leaning
        gradient = np.concatenate([np.dot(by_eta, rows.design), np.dot(rows.varying, by_loaded).ravel()])
        value = self.rows.link.value(eta[None], rows.counts) - z @ z / 2 - log_determinant / 2
        return Laplace(float(value), gradient, z, covariance)

    def effects(self, point: Array) -> list[Effects]:
        """Those of different factors are taken to be independent, which errs towards wide intervals."""
        found, every = self.approximate(point), np.eye(len(self.rows.varying))
        firsts = (np.unique(codes, return_index=True)[1] for codes in self.rows.codes)
        return [
            Effects(
                found.mode[self.places[first, own]], np.linalg.cholesky(found.covariance[first, own, own]) @ every[own]
            )
            for first, own in zip(firsts, self.rows.own, strict=True)
        ]

    def least_information(self, point: Array, mode: Array) -> float:
        """About its effect in a typical group, of the factor where that is least: Σ n p (1 - p)."""
        fixed, loaded = self.rows.at(point)
        eta = fixed + np.vecdot(loaded.T, mode[self.places])
        weights = self.rows.link.weight(eta, self.rows.counts)[0]
        return min(float(np.median(np.bincount(codes, weights)[codes])) for codes in self.rows.codes)
