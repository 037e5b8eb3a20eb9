"""Separation, decided by linear programmes that see only the rows that constrain them.

A direction separates if, along it, no row's own class loses ground to another class and some row's gains. The class
that loses is then closed for that row: its probability goes to zero. The limiting model is the fit with those closed.

Newton's method points the way, as it keeps moving the rows that it's separating. So a first search is confined to the
few directions that the other rows leave flat. Whatever it finds there is checked against every row.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.estimation.objective import GAINED, VIOLATED, Directions, LogLikelihood, Openings

FLAT = 1e-13  # a curvature, as a share of the largest, that is only rounding
MOVING = 1e-4  # a margin along a Newton step, from which a row may be on its way to infinity
SAME = 1e-8  # a difference between two constraints of length 1 that is only rounding
FACE_CELLS = 2**23  # of the constraints that are gathered to find a cone's edges
DIVERGES = 1e-7  # the share of a contrast's length that lies in the flat directions


@dataclass
class _Cone:
    """The directions in a subspace along which no row loses, apart from pairs that `settled` directions close."""

    likelihood: LogLikelihood
    subspace: Array
    settled: Directions = ()
    constraints: list[Array] = field(default_factory=list)

    def violated(self, direction: Array, most: int) -> Array:
        """Each block's worst constraints, in the subspace's coordinates."""
        each = self.likelihood.parts.gather(methodcaller("violated", direction, self.settled, most))
        return np.vstack(each) @ self.subspace

    def edges(self) -> Array | None:
        """As rows, if there are only as many as dimensions. So it is with levels that lack an outcome."""
        size, most = self.subspace.shape[1], FACE_CELLS // len(self.subspace)
        aside = np.random.default_rng(0).standard_normal(size)  # either it or its opposite breaks each constraint
        faces = np.vstack([self.violated(sign * self.subspace @ aside, most) for sign in (1, -1)])
        if not size <= len(faces) < most:
            return None
        faces /= np.linalg.norm(faces, axis=1, keepdims=True)
        faces = faces[np.argsort(faces @ aside)]
        faces = faces[np.abs(np.diff(faces, axis=0, prepend=np.inf)).max(axis=1) > SAME]
        if len(faces) != size or np.linalg.cond(faces) > 1 / MOVING:
            return None
        edges = np.linalg.inv(faces).T @ self.subspace.T
        return edges / np.linalg.norm(edges, axis=1, keepdims=True)

    def furthest(self, aim: Array) -> Array:
        """The direction, within the unit box, that goes furthest along `aim`."""
        from scipy.optimize import linprog

        cost, most = -aim @ self.subspace, 50 + 2 * self.subspace.shape[1]
        cost /= max(np.abs(cost).max(), 1e-300)
        options = {"primal_feasibility_tolerance": 1e-10, "presolve": False}
        while True:
            known = np.reshape(self.constraints, (-1, len(cost)))
            solution = linprog(cost, -known, np.zeros(len(known)), bounds=(-1, 1), options=options)
            if solution.x is None:  # the simplex method stalled; zero is always feasible
                solution = linprog(cost, -known, np.zeros(len(known)), bounds=(-1, 1), method="highs-ipm")
            direction = self.subspace @ solution.x
            found = self.violated(direction, most)
            margins = found @ solution.x
            # What the solver already counts as met can't be improved by adding it again.
            fresh = np.flatnonzero(margins < (known @ solution.x).min(initial=0) - VIOLATED)
            if not len(fresh):
                return direction
            self.constraints.extend(found[fresh[np.argsort(margins[fresh])[:most]]])


@dataclass(frozen=True)
class Separation:
    """The limit that the likelihood approaches."""

    limit: LogLikelihood
    identified: Array  # orthonormal columns: the directions that the limiting model still determines
    trials: float  # those for which some class's probability goes to zero
    cone: _Cone
    witnesses: list[Array]  # directions known to lie in the cone

    def diverges(self, contrasts: Array) -> NDArray[np.bool_]:
        return np.linalg.norm(contrasts @ self.cone.subspace, axis=-1) > DIVERGES * np.linalg.norm(contrasts, axis=-1)

    @cached_property
    def edges(self) -> Array | None:
        return self.cone.edges()

    def ends(self, contrasts: Array) -> Array:
        """Where diverging contrasts go: inf, -inf, or NaN if either sign would do."""
        aims = np.vstack([contrasts, -contrasts])
        aims /= np.linalg.norm(aims, axis=1, keepdims=True)
        if self.edges is None:
            can = np.array([self._can_rise(aim) for aim in aims])
        else:
            can = (aims @ self.edges.T > GAINED).any(axis=1)
        rises, falls = can.reshape(2, -1)
        return np.where(rises == falls, np.nan, np.where(rises, np.inf, -np.inf))

    def _can_rise(self, aim: Array) -> bool:
        if not any(aim @ witness > GAINED for witness in self.witnesses):
            self.witnesses.append(self.cone.furthest(aim))
        return any(aim @ witness > GAINED for witness in self.witnesses)


def _openings(likelihood: LogLikelihood, directions: Directions) -> Openings:
    return Openings(*likelihood.parts.total(methodcaller("openings", directions)))


def _axes(likelihood: LogLikelihood, directions: Directions) -> tuple[Array, Array]:
    """Orthonormal columns for what the limit along these directions still determines, and for what it leaves flat."""
    plain = replace(likelihood, parts=likelihood.parts.map(methodcaller("plain")), shared=None)
    curvatures, axes = np.linalg.eigh(plain.limit(directions)(np.zeros(likelihood.size)).information)
    flat = curvatures <= FLAT * max(curvatures[-1], 1)
    return axes[:, ~flat], axes[:, flat]


def find_separation(likelihood: LogLikelihood, step: Array | None = None) -> Separation | None:
    """Close all that can be closed, a direction at a time. None means that the MLE exists.

    Given a late step of Newton's method, it looks only where that points. It may then miss some, or all.
    """
    directions: Directions = ()
    subspace: Array = np.eye(likelihood.size)
    found, suspected = _openings(likelihood, directions), None
    if step is not None:
        suspects = (step * GAINED / MOVING,)
        suspected, (identified, subspace) = _openings(likelihood, suspects).closed, _axes(likelihood, suspects)
        guess = subspace @ (step @ subspace)
        guess /= max(np.abs(guess).max(), 1e-300)
        if (
            not len(_Cone(likelihood, subspace).violated(guess, 1))
            and (first := _openings(likelihood, (guess,))).closed
        ):
            directions, found = (guess,), first
    while found.closed != suspected and np.abs(found.aim @ subspace).max(initial=0) > GAINED:
        extended = (*directions, _Cone(likelihood, subspace, directions).furthest(found.aim))
        if (further := _openings(likelihood, extended)).closed == found.closed:
            break
        directions, found = extended, further
    if not directions:
        return None
    if found.closed != suspected:
        identified, subspace = _axes(likelihood, directions)
    return Separation(
        likelihood.limit(directions), identified, found.trials, _Cone(likelihood, subspace), [directions[0]]
    )
