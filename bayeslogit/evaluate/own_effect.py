"""Leaving out a trial that moves its own group's effect too far for importance sampling.

In each draw, the part of the group's effects that the row sees is integrated out, given the group's other trials
(Vehtari and others, 2016). The weights then have only the rest of the draw to correct, which one trial hardly moves.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp

from bayeslogit.blocks import Array, in_threads
from bayeslogit.data import RowBlock, groups
from bayeslogit.evaluate.psis import smooth
from bayeslogit.interpret.group_effects import each_effect
from bayeslogit.interpret.variation import grouped_family
from bayeslogit.likelihood.rows import InGroups
from bayeslogit.model import Fitted

DRAWS = 200
WIDE = 0.9  # an effect's posterior standard deviation, in η: with more, the weights' tail is longer than it looks
NODES, REACH = np.linspace(-1, 1, 33), 5  # they go so many of the prior's standard deviations to each side
MOST_ROWS = 10_000  # in the groups of all the cells that are redone


def without_own_effect(fit: Fitted, cells: RowBlock, classes: NDArray[np.intp]) -> Iterator[tuple[int, Array, float]]:
    """For the first cells that need it, as far as it can afford: the position, the log probabilities without a
    trial, and Pareto k."""
    name, table = max(fit.spec.levels, key=fit.facts.n_groups.__getitem__), fit.training("LOO").table.sample
    numbers, wanted = (np.asarray(block.structure[groups.role(name)], np.intp) for block in (table, cells))
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    ends, draws, size = np.cumsum(sizes), fit.draws_with_effects(DRAWS), fit.model.layout.size
    loadings = grouped_family(fit).triangles.matrix(fit.model.layout.split(draws)["spreads"])
    own = np.isin(np.arange(loadings.shape[1]), [effect.position for effect in each_effect(fit, name)])

    in_groups = fit.model.rows(cells).groups
    assert in_groups
    columns = in_groups.columns * own
    widths = np.linalg.norm(columns * draws[:, size:].std(axis=0)[in_groups.places], axis=1)

    def log_proba(block: RowBlock, moves: Array) -> Array:
        """With the group's effects moved by (draws, nodes, effects); shape (draws, nodes, rows, classes)."""
        rows = fit.model.rows(block)
        assert rows.groups
        used, places = np.unique(rows.groups.places, return_inverse=True)
        moved = np.repeat(np.hstack([draws[:, :size], draws[:, size + used]])[:, None], len(NODES), axis=1)
        moved[..., size + places[0, own]] += moves[..., own]
        return fit.model.log_proba(moved, replace(rows, groups=InGroups(rows.groups.columns, places)))

    def one(cell: int) -> tuple[int, Array, float]:
        row, group, k = cells.take(slice(cell, cell + 1)), wanted[cell], classes[cell]
        seen = draws[:, size + in_groups.places[cell]] @ columns[cell]
        along = np.vecmat(columns[cell], loadings)
        spread = np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-12)
        # The nodes crowd where the draws are; unless the prior is narrower, and pulls them in to zero.
        share = spread**2 / (spread**2 + widths[cell] ** 2)
        width = widths[cell] * np.sqrt(share)
        u = NODES * np.arcsinh(REACH * spread / width)
        nodes = share * seen.mean() + width * np.sinh(u)
        moves = (nodes - seen[:, None])[..., None] * np.matvec(loadings, along / spread**2)[:, None]
        members, amount = table.take(order[ends[group] - sizes[group] : ends[group]]), min(row.counts[0, k], 1)
        at_nodes = log_proba(row, moves)[:, :, 0]
        rest = np.tensordot(log_proba(members, moves), members.counts) - amount * at_nodes[..., k]
        rest += np.log(np.cosh(u)) - (nodes / spread) ** 2 / 2
        chances = log_softmax(rest, axis=1)[..., None]
        weights, shape = smooth(-logsumexp(chances[..., 0] + amount * at_nodes[..., k], axis=1)[None])
        return cell, logsumexp(log_softmax(weights[0])[:, None, None] + chances + at_nodes, axis=(0, 1)), shape[0]

    wide = np.flatnonzero(widths > WIDE)
    return in_threads(one, wide[np.cumsum(sizes[wanted[wide]]) <= MOST_ROWS].tolist(), "Redoing influential rows")
