"""The likelihood of nested groups, and its maximum, with as many nodes as that needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import prod
from operator import methodcaller

import numpy as np

from bayeslogit.blocks import TILE_CELLS, Array, Blocks
from bayeslogit.estimation.integrated import LARGEST, Integrated, IntegratedSurface, Unbounded
from bayeslogit.estimation.newton import MAXIMISING, Derivatives, inverse_root, maximise
from bayeslogit.likelihood.grouped_rows import Effects
from bayeslogit.likelihood.nested import Nested

NODES = (5, 7, 11, 15, 21, 31, 45, 65, 95, 141)  # for each effect; the information needs three
MOST_NODES = 10_000  # over all of a row's effects
MOST_CELLS = 30_000_000  # nodes times the rows of one outermost group, which are held at once
EFFORT_A_NODE = 50
SAMPLED, SAMPLED_ROWS, SAMPLED_GROUPS = 20, 200_000, 4000  # one group in so many, from so many rows and groups
NEAR = 0.2  # a standard error, of a parameter on its working column
SAME_VALUE, SAME_POINT = 2e-3, 1e-3  # what more nodes may change: the log-likelihood; the MLE, in standard errors


@dataclass(frozen=True)
class Quadrature(Integrated):
    nodes: tuple[int, ...]  # for each factor
    share: float = 1.0  # of the groups, where it's a sample whose nodes must do for them all

    @property
    def n_nodes(self) -> int:
        return prod(count**effects for count, effects in zip(self.nodes, self.rows.dimensions, strict=True))

    @property
    def is_affordable(self) -> bool:
        return self.n_nodes <= MOST_NODES and self.n_nodes * int(np.bincount(self.rows.codes[0]).max()) <= MOST_CELLS

    @property
    def effort(self) -> float:
        return EFFORT_A_NODE * self.n_nodes

    @cached_property
    def _parts(self) -> Blocks[Nested]:
        """Whole groups, about as many as fit the cache."""
        starts = np.flatnonzero(np.diff(self.rows.codes[0], prepend=-1))
        firsts = starts[np.unique(starts // max(2 * TILE_CELLS // self.n_nodes, 1), return_index=True)[1]]
        return Blocks([Nested(self.rows.take(slice(*ends))) for ends in pairwise([*firsts, len(self.rows)])])

    def of_rows(self, whole: Array, with_information: bool) -> Derivatives:
        return Derivatives(*self._parts.total(methodcaller("derivatives", whole, self.nodes, with_information)))

    def effects(self, point: Array) -> list[Effects]:
        found = self._parts.gather(methodcaller("effects", self.whole(point), self.nodes))
        # The groups come in the order of the sorted rows.
        orders = (np.argsort(codes[np.flatnonzero(np.diff(codes, prepend=-1))]) for codes in self.rows.codes)
        return [
            Effects(*(np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True)))
            for order, parts in zip(orders, zip(*found, strict=True), strict=True)
        ]

    def find_maximum(self) -> IntegratedSurface:
        """With very many groups, a sample of them finds the neighbourhood and the nodes."""
        codes = self.rows.codes[0]
        if self.shared or len(self.rows) < SAMPLED_ROWS or codes[-1] < SAMPLED_GROUPS:
            return _find_maximum(self, self.origin)
        few = replace(self, rows=self.rows.take(np.flatnonzero(codes % SAMPLED == 0)), share=1 / SAMPLED)
        try:
            near = _find_maximum(few, few.origin)
        except Unbounded:
            return _find_maximum(self, self.origin)
        assert isinstance(near.likelihood, Quadrature)
        whole = replace(self, nodes=near.likelihood.nodes)
        # A sample that lacks some rare level says nothing of its coefficient.
        if near.in_doubt or not whole.is_affordable or np.abs(near.root).max() > NEAR:
            return _find_maximum(self, self.origin)
        if not (top := maximise(whole, near.point, tolerance=1e-4, most=10)).converged:
            return _find_maximum(self, self.origin)
        return IntegratedSurface(whole, top.point, inverse_root(top.information), top.value, None)


def _enough_nodes(likelihood: Quadrature, point: Array, root: Array) -> tuple[Quadrature, bool]:
    """Raise each factor's nodes while that changes the answer here; and whether it ceased to."""
    at, exact = likelihood(point, with_information=False), True
    for depth in reversed(range(len(likelihood.nodes))):
        for count in NODES[NODES.index(likelihood.nodes[depth]) + 1 :]:
            finer = replace(likelihood, nodes=(*likelihood.nodes[:depth], count, *likelihood.nodes[depth + 1 :]))
            if not finer.is_affordable:
                exact = False
                break
            then = finer(point, with_information=False)
            shift = np.linalg.norm(root @ (then.gradient - at.gradient))
            if (
                abs(then.value - at.value) < SAME_VALUE * likelihood.share
                and shift < SAME_POINT * likelihood.share**0.5
            ):
                break
            likelihood, at = finer, then
        else:
            exact = False
    return likelihood, exact


def _find_maximum(likelihood: Quadrature, point: Array) -> IntegratedSurface:
    """A few steps at a time, since a larger spread takes more nodes."""
    for _ in range(len(NODES) * 4):
        top, before = maximise(likelihood, point, tolerance=1e-4, most=6, doing=MAXIMISING), likelihood.nodes
        if np.abs((point := top.point)[likelihood.width :]).max() > LARGEST:
            raise Unbounded
        likelihood, exact = _enough_nodes(likelihood, point, root := inverse_root(top.information))
        if top.converged and likelihood.nodes == before:
            break
    else:
        raise Unbounded
    # Profiles go out to larger spreads, which matters where those are poorly known.
    spreads, errors = point[likelihood.diagonal], np.minimum(2 * np.linalg.norm(root, axis=0)[likelihood.diagonal], 1)
    if (errors > np.abs(spreads) / 10).any():
        wider = point.copy()
        wider[likelihood.diagonal] += np.copysign(errors, spreads)
        likelihood = _enough_nodes(likelihood, wider, root)[0]
    top = maximise(likelihood, point, tolerance=1e-8, most=30, doing=MAXIMISING)
    return IntegratedSurface(likelihood, top.point, inverse_root(top.information), top.value, None, in_doubt=not exact)
