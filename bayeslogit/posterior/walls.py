"""Rows with a wild value, which act as walls in a regression's posterior.

Such a row's likelihood is 1 on one side of a plane and almost 0 on the other. Where the other rows press the posterior
against it, the mode is at the wall's foot, and the curvature there is the wall's, not that of the posterior's bulk.
Along the row's log-odds the density is then about exponential: if the curvature implies a variance v, its mean is v
from the mode, and its variance is v².
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslogit.blocks import BLOCK_CELLS, Array, Blocks
from bayeslogit.data import Table
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import inverse_root
from bayeslogit.estimation.objective import Part
from bayeslogit.posterior.proposal import Proposal
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.warp import MANY

WALL_VARIANCE = 10.0  # of a row's log-odds; over such a range its log-likelihood is nothing like a parabola
FOOT = 1e-12  # Newton's tolerance: each step down a wall gains less than the last, long before the mode is near
NARROWEST = 0.5  # a wall matters if it takes at least this share of the curvature in some direction
WILD = 30  # interquartile ranges beyond the quartiles


def _without_walls(mode: Array, steps: Array, rows: Independent) -> tuple[Array, Array]:
    """Along `steps` of one standard deviation: the information with each wall's divided by v, and the walls' push."""
    eta, counts, moves, response = rows.predictor(mode), rows.counts.T, rows.change(steps), rows.response
    weight = response.weight(eta, counts)
    weighted = np.einsum("jkr,skr->sjr", weight, moves)
    # With over two classes, of the log-odds that the row has curvature in.
    variance = np.einsum("sjr,sjr->r", weighted, moves) / np.maximum(np.trace(weight), np.finfo(float).tiny)
    wall = variance > WALL_VARIANCE
    information = np.tensordot(weighted / np.where(wall, variance, 1), moves, ((1, 2), (1, 2)))
    return information, np.tensordot(moves, response.score(eta, counts) * wall)


def _in_tiles(mode: Array, steps: Array, rows: Part) -> tuple[Array, Array]:
    assert isinstance(rows, Independent)
    tiles = Blocks[Independent](rows.tiles(max(1, BLOCK_CELLS // (len(steps) * rows.counts.shape[1]))) or [rows])
    return tiles.total(partial(_without_walls, mode, steps))


def clear_of_walls(target: Target, laplace: Proposal) -> Proposal | None:
    """The Laplace approximation, moved and widened to the bulk of the posterior. None if no wall narrows it."""
    if target.response is None or laplace.warp or len(laplace.centre) > MANY:
        return None
    likelihood, mode = target.likelihood, target.mode(laplace.centre, FOOT)
    root = inverse_root(mode.information)
    point, steps = target.prior(mode.point), root @ target.prior.jacobian(mode.point).T
    information, push = likelihood.parts.total(partial(_in_tiles, point, steps))
    information += root @ root.T  # the prior's
    if likelihood.shared:
        information += steps @ likelihood.shared.derivatives(point).information @ steps.T
    shift = np.linalg.solve(information, push) @ root
    moved = np.linalg.norm(np.linalg.solve(laplace.root.T, mode.point - laplace.centre)) > 1
    if np.linalg.eigvalsh(information)[0] > NARROWEST and not moved:
        return None
    return replace(laplace, centre=mode.point + shift, root=inverse_root(information) @ root)


def wild_value(table: Table) -> str | None:
    """Advice that names the value furthest from the rest of its column in the design, if any is wild."""
    values, furthest, advice = table.sample.values, float(WILD), None
    factors = {factor.label: factor for term in table.spec.terms for factor in term.factors if factor.levels is None}
    for factor in factors.values():
        for x in factor.evaluate(values).T:
            lower, upper = np.quantile(np.unique(x), [0.25, 0.75], method="lower")  # distinct, as most may be zero
            beyond = np.maximum(lower - x, x - upper)
            if upper > lower and beyond.max() / (upper - lower) > furthest:
                furthest, row = beyond.max() / (upper - lower), beyond.argmax()
                numeric = (name for name in factor.predictors if table.spec.predictors[name].levels is None)
                found = " and ".join(f"'{name}' is {values[name][row]:.15g}" for name in numeric)
                advice = (
                    f"The likely cause is a row where {found}, far from the rest. Correct it, give it in na_values= "
                    "if it's a code for missing, or transform the column."
                )
    return advice
