"""The likelihood of crossed groups, and its maximum."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from bayeslogit.blocks import Array, in_threads
from bayeslogit.estimation.integrated import LARGEST, Integrated, IntegratedSurface, Unbounded
from bayeslogit.estimation.newton import MAXIMISING, Derivatives, inverse_root, maximise
from bayeslogit.likelihood import linear
from bayeslogit.likelihood.crossed import Crossed
from bayeslogit.likelihood.grouped_rows import Effects

MOST_DENSE = 6000  # effects outside the largest factor: they make a dense matrix, which is inverted at each step
EXPANDED_FROM = 2000  # of those, past which an expansion of its determinant serves if it can
REMAINDER = 0.5  # that it may leave out, for the root of their number, by which a spread's score is divided too
EFFORT = 7000
NUDGE = 1e-5  # in a parameter, for differences of the gradient
LEAST_INFORMATION = 2  # in a typical group, as from ten rows with a risk of 0.3; with less, spreads come out too small


@dataclass(frozen=True)
class Laplace(Integrated):
    last_mode: list[Array] = field(default_factory=list, init=False, compare=False)  # the next is sought from it

    @cached_property
    def _crossed(self) -> Crossed:
        crossed = Crossed(self.rows)
        if crossed.n_dense <= EXPANDED_FROM:
            return crossed
        wide = np.concatenate([self.start, 2 * self.origin[self.width :]])
        return Crossed(self.rows, expanded=crossed.remainder(self.whole(wide)) < REMAINDER * crossed.n_dense**0.5)

    @property
    def is_affordable(self) -> bool:
        return self._crossed.expanded or self._crossed.n_dense <= MOST_DENSE

    @property
    def effort(self) -> float:
        return EFFORT

    def of_rows(self, whole: Array, with_information: bool) -> Derivatives:
        """The information comes from differences of the exact gradient. Outside the terms' blocks, L never moves."""
        at, information = self._crossed.approximate(whole, *self.last_mode), np.zeros((len(whole), len(whole)))
        self.last_mode[:] = [at.mode]
        if with_information:
            within = np.zeros((len(self.rows.varying),) * 2)
            for block in self.blocks:
                within[block, block] = 1
            moving = np.flatnonzero(np.concatenate([np.ones(self.width), within.ravel()]))
            nudged = list(whole + NUDGE * np.eye(len(whole))[moving])
            gradients = list(in_threads(lambda point: self._crossed.approximate(point, at.mode).gradient, nudged))
            information[np.ix_(moving, moving)] = (at.gradient - np.array(gradients))[:, moving] / NUDGE
        return Derivatives(at.value, at.gradient, (information + information.T) / 2)

    def effects(self, point: Array) -> list[Effects]:
        return self._crossed.effects(self.whole(point))

    def _rough_root(self) -> Array:
        """The inverse root of about the information, from one factor at a time with a spread of 1."""
        rows = self.rows
        weights = rows.link.weight(rows.at(self.whole(self.origin))[0], rows.counts)[0]
        design, spreads = rows.design.copy(), np.zeros(len(rows.varying))
        between = np.zeros((self.width, self.width))
        for codes, own in zip(rows.codes, rows.own, strict=True):
            totals = np.bincount(codes, weights)
            means = np.column_stack([np.bincount(codes, weights * x) for x in design.T]) / (1 + totals[:, None])
            design -= means[codes]
            between += means.T @ means
            spreads[own] = 2 * np.sum((totals / (1 + totals)) ** 2)
        information = linalg.block_diag(
            linear.gram(weights, design) + between, np.diag(np.repeat(spreads, len(spreads)))
        )
        return inverse_root(information[np.ix_(self.places, self.places)])

    def find_maximum(self) -> IntegratedSurface:
        """The information takes a gradient for each parameter, so gradients alone bring the search near the top."""
        start, root = self.origin, self._rough_root()

        def downhill(u: Array) -> tuple[float, Array]:
            if np.abs((point := start + u @ root)[self.width :]).max() > 2 * LARGEST:
                raise Unbounded
            at = self(point, with_information=False)
            return -at.value, -root @ at.gradient

        u = minimize(downhill, np.zeros(self.size), jac=True, method="L-BFGS-B", options={"gtol": 4e-3, "ftol": 0}).x
        top = maximise(self, start + u @ root, tolerance=1e-4, most=30, doing=MAXIMISING)
        if not top.converged or np.abs(top.point[self.width :]).max() > LARGEST:
            raise Unbounded
        in_doubt = self._crossed.least_information(self.whole(top.point), *self.last_mode) < LEAST_INFORMATION
        return IntegratedSurface(self, top.point, inverse_root(top.information), top.value, None, in_doubt=in_doubt)
