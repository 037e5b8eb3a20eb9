"""Separation, decided by linear programmes that see only the rows that constrain them.

A direction separates if, along it, no row's own class loses ground to another class and some row's gains. The class
that loses is then closed for that row: its probability goes to zero. The limiting model is the fit with those closed.
"""

from dataclasses import dataclass, field, replace
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.estimation.objective import GAINED, VIOLATED, Directions, LogLikelihood, Openings

FLAT = 1e-13  # a curvature, as a share of the largest, that is only rounding
DIVERGES = 1e-7  # the share of a contrast's length that lies in the flat directions


@dataclass
class _Cone:
    """The directions in a subspace along which no row loses, apart from pairs that `settled` directions close."""

    likelihood: LogLikelihood
    subspace: Array
    settled: Directions = ()
    constraints: list[Array] = field(default_factory=list)

    def _violated(self, direction: Array, most: int) -> Array:
        own = self.likelihood.for_parts
        ask = methodcaller("violated", own(direction), tuple(map(own, self.settled)), most)
        return self.likelihood.from_parts(np.vstack(self.likelihood.parts.gather(ask)))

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
            found = self._violated(direction, most) @ self.subspace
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

    def end(self, contrast: Array) -> float:
        """Where a diverging contrast goes: inf, -inf, or NaN if either sign would do."""
        rises, falls = (self._can_rise(sign * contrast / np.linalg.norm(contrast)) for sign in (1, -1))
        return np.nan if rises == falls else np.inf if rises else -np.inf

    def _can_rise(self, aim: Array) -> bool:
        if not any(aim @ witness > GAINED for witness in self.witnesses):
            self.witnesses.append(self.cone.furthest(aim))
        return any(aim @ witness > GAINED for witness in self.witnesses)


def _openings(likelihood: LogLikelihood, directions: Directions) -> Openings:
    ask = methodcaller("openings", tuple(map(likelihood.for_parts, directions)))
    aim, closed, trials = likelihood.parts.total(ask)
    return Openings(likelihood.from_parts(aim), closed, trials)


def find_separation(likelihood: LogLikelihood) -> Separation | None:
    """Close all that can be closed, a direction at a time. None means that the MLE exists."""
    directions: Directions = ()
    found = _openings(likelihood, directions)
    while np.abs(found.aim).max() > GAINED:
        extended = (*directions, _Cone(likelihood, np.eye(likelihood.size), directions).furthest(found.aim))
        if (further := _openings(likelihood, extended)).closed == found.closed:
            break
        directions, found = extended, further
    if not directions:
        return None
    plain = replace(likelihood, parts=likelihood.parts.map(methodcaller("plain")), shared=None)
    curvatures, axes = np.linalg.eigh(plain.limit(directions)(np.zeros(likelihood.size)).information)
    flat = curvatures <= FLAT * max(curvatures[-1], 1)
    cone = _Cone(likelihood, axes[:, flat])
    return Separation(likelihood.limit(directions), axes[:, ~flat], found.trials, cone, [directions[0]])
