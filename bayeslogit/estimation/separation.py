"""Separation, decided by linear programmes that see only the rows that constrain them.

A direction separates if, along it, no row's own class loses ground to another class and some row's gains. The class
that loses is then closed for that row: its probability goes to zero. The limiting model is the fit with those closed.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, Blocks
from bayeslogit.estimation.objective import LogLikelihood, Rows

VIOLATED, GAINED = 1e-9, 1e-7  # margins, on rows of length 1 and directions within the unit box
CLOSED = 1e4  # the fall in log-odds that stands for minus infinity


def _margins(direction: Array, rows: Rows) -> tuple[Array, NDArray[np.intp]]:
    """How far each row's weakest observed class gains on every class, shape (K, rows), and which class that is."""
    length = np.maximum(np.linalg.norm(rows.design, axis=1), 1e-300)
    scores = np.insert(rows._replace(offset=None).predictor(direction), 0, 0, axis=0) / length
    observed = np.where(rows.counts.T > 0, scores, np.inf)
    return observed.min(axis=0) - scores, observed.argmin(axis=0)


def _closed(directions: tuple[Array, ...], rows: Rows) -> NDArray[np.bool_]:
    closed = np.zeros(rows.counts.T.shape, bool)
    for direction in directions:
        closed |= _margins(direction, rows)[0] > GAINED
    return closed & (rows.counts.T == 0)


def _open_gain(directions: tuple[Array, ...], rows: Rows) -> tuple[Array, float, float]:
    """The sum of the margins still open, as a linear function; the pairs closed; and the trials that they touch."""
    observed, closed = rows.counts.T > 0, _closed(directions, rows)
    rivals = ~observed & ~closed
    pull = rivals.sum(axis=0) * observed / observed.sum(axis=0) - rivals
    return (pull[1:] @ rows.design).ravel(), float(closed.sum()), float(rows.counts[closed.any(axis=0)].sum())


def _violated(direction: Array, settled: tuple[Array, ...], most: int, rows: Rows) -> Array:
    """The block's most violated constraints, as rows a that need a'direction >= 0."""
    margins, own = _margins(direction, rows)
    margins[_closed(settled, rows)] = 0
    flat = margins.ravel()
    worst = np.flatnonzero(flat < -VIOLATED)
    rival, row = np.unravel_index(worst[np.argsort(flat[worst])], margins.shape)
    # Copies of one row say nothing new, and would crowd out the others.
    first = np.unique(margins[rival, row], return_index=True)[1][:most]
    rival, row = rival[first], row[first]
    classes = np.eye(len(margins))[:, 1:]
    unit = rows.design[row] / np.linalg.norm(rows.design[row], axis=1, keepdims=True)
    return ((classes[own[row]] - classes[rival])[:, :, None] * unit[:, None, :]).reshape(len(row), len(direction))


@dataclass
class _Cone:
    """The directions in a subspace along which no row loses, apart from pairs that `settled` directions close."""

    rows: Blocks[Rows]
    subspace: Array
    settled: tuple[Array, ...] = ()
    constraints: list[Array] = field(default_factory=list)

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
            found = np.vstack(self.rows.gather(partial(_violated, direction, self.settled, most))) @ self.subspace
            margins = found @ solution.x
            # What the solver already counts as met can't be improved by adding it again.
            fresh = np.flatnonzero(margins < (known @ solution.x).min(initial=0) - VIOLATED)
            if not len(fresh):
                return direction
            self.constraints.extend(found[fresh[np.argsort(margins[fresh])[:most]]])


def _close(directions: tuple[Array, ...], rows: Rows) -> Rows:
    closed = _closed(directions, rows)
    certain = closed.sum(axis=0) == len(closed) - 1  # such a row says nothing more
    fall = CLOSED * (closed & ~certain)
    return Rows(rows.design, np.where(certain[:, None], 0, rows.counts), fall[:1] - fall[1:])


def _unweighted(rows: Rows) -> Rows:
    return rows._replace(counts=(rows.counts > 0).astype(float))


@dataclass(frozen=True)
class Separation:
    """The limit that the likelihood approaches."""

    limit: LogLikelihood
    identified: Array  # orthonormal columns: the directions that the limiting model still determines
    trials: float  # those for which some class's probability goes to zero
    cone: _Cone
    witnesses: list[Array]  # directions known to lie in the cone

    def diverges(self, contrasts: Array) -> NDArray[np.bool_]:
        return np.linalg.norm(contrasts @ self.cone.subspace, axis=-1) > 1e-7 * np.linalg.norm(contrasts, axis=-1)

    def end(self, contrast: Array) -> float:
        """Where a diverging contrast goes: inf, -inf, or NaN if either sign would do."""
        rises, falls = (self._can_rise(sign * contrast / np.linalg.norm(contrast)) for sign in (1, -1))
        return np.nan if rises == falls else np.inf if rises else -np.inf

    def _can_rise(self, aim: Array) -> bool:
        if not any(aim @ witness > GAINED for witness in self.witnesses):
            self.witnesses.append(self.cone.furthest(aim))
        return any(aim @ witness > GAINED for witness in self.witnesses)


def find_separation(likelihood: LogLikelihood) -> Separation | None:
    """Close all that can be closed, a direction at a time. None means that the MLE exists."""
    rows, everywhere = likelihood.rows, np.eye(likelihood.size)
    directions: tuple[Array, ...] = ()
    aim, closed, trials = rows.total(partial(_open_gain, directions))
    while np.abs(aim).max() > GAINED:
        extended = (*directions, _Cone(rows, everywhere, directions).furthest(aim))
        aim, now_closed, now_trials = rows.total(partial(_open_gain, extended))
        if now_closed == closed:
            break
        directions, closed, trials = extended, now_closed, now_trials
    if not directions:
        return None
    limit = replace(likelihood, rows=rows.map(partial(_close, directions)).keep())
    curvatures, axes = np.linalg.eigh(replace(limit, rows=limit.rows.map(_unweighted))(everywhere[0] * 0).information)
    flat = curvatures <= 1e-13 * max(curvatures[-1], 1)
    return Separation(limit, axes[:, ~flat], trials, _Cone(rows, axes[:, flat]), [directions[0]])
