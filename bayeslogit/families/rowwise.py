"""Regressions whose rows are independent, each with counts that follow from its linear predictors."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, Blocks, spans
from bayeslogit.data import RowBlock, Table
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.maximum import rough_start
from bayeslogit.estimation.newton import maximise
from bayeslogit.estimation.objective import Likelihood, LogLikelihood, Part
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families.family import Options, Problem
from bayeslogit.families.regression import Regressed, Regression, merged_rows
from bayeslogit.families.working import evenly_spaced, standardised, working_rows
from bayeslogit.likelihood.linear import Response
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.priors import Tensor

type Counts = NDArray[np.int64]

# A first fit on a subsample pays if that is a small part of the rows, and has enough of them to land near the top.
START_ROWS, START_ROWS_A_PARAMETER, START_SHARE, WORTH_A_START = 5000, 100, 1 / 20, 6


def _by_equation(offset: Array | None) -> Array | None:
    return None if offset is None else offset[None]


class Rowwise(Regression):
    response: ClassVar[Response]

    @abstractmethod
    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        """Each row's log-likelihood in PyTensor, for linear predictors (rows, K - 1) and any counts (rows, K)."""

    @abstractmethod
    def distribution(self, eta: Tensor, trials: Counts | None) -> Tensor:
        """The outcome's distribution, from `.dist()`: of counts in so many trials, or with None of a class's code."""

    def observed(self, counts: Counts) -> Counts:
        """Counts (rows, K) as that distribution of counts has them."""
        return counts[:, 1] if self.binary else counts

    def independent_rows(self, rows: Rows) -> tuple[Rows, NDArray[np.intp]]:
        """The rows as `response` takes them, and the row that each came from."""
        return Rows(rows.coded, rows.counts, rows.offset), np.arange(len(rows))

    def part(self, rows: Rows) -> Independent:
        rows = self.independent_rows(rows)[0]
        return Independent(self.response, rows.coded, rows.counts, _by_equation(rows.offset))

    def likelihood(self, table: Table, standardisation: Standardisation, parts: Blocks[Part]) -> LogLikelihood:
        """`table` has the rows that the parts came from."""
        origin = np.zeros((len(table.totals) - 1) * standardisation.matrix.shape[1])
        # The intercept takes up the offset's mean, so that neither the search nor the prior depends on its units.
        origin[0] -= table.mean_offset * table.spec.intercept
        return LogLikelihood(parts, origin)

    def predictor_tensor(self, parameters: Tensor, rows: Rows) -> Tensor:
        """`linear_predictor` in PyTensor, shape (rows, K - 1)."""
        eta = rows.design @ parameters.reshape((rows.counts.shape[1] - 1, -1)).T
        return eta if rows.offset is None else eta + rows.offset[:, None]

    def prepare(self, table: Table, options: Options) -> Regressed:
        self.refuse(table.spec, options)
        standardisation, blocks = standardised(table, orthonormal=True, coded=True)
        return Problem(table, standardisation, options, self._of_blocks(table, standardisation, blocks))

    def _of_blocks(self, table: Table, standardisation: Standardisation, blocks: Blocks[RowBlock]) -> LogLikelihood:
        parts: Blocks[Part] = blocks.map(partial(working_rows, table.spec, standardisation)).map(self.part)
        return self.likelihood(table, standardisation, parts.keep())

    def with_rows(self, problem: Regressed, block: RowBlock) -> Regressed:
        """For other values in the same rows. The working columns stay, so parameters keep their meaning."""
        blocks = Blocks[RowBlock]([block.take(run) for run in spans(len(block), len(problem.table.spec.columns))])
        table = replace(problem.table.with_rows(block), blocks=blocks, mergeable=False)
        return replace(problem, table=table, data=self._of_blocks(table, problem.standardisation, blocks))

    def like(self, other: Likelihood, problem: Regressed) -> Likelihood:
        """What `maximise` climbs for this problem, given what it climbed for other values in the same rows."""
        return problem.data

    def canonical(self, point: Array) -> Array:
        """Signs for the parameters that pick one of several maxima which mean the same."""
        return np.ones(len(point))

    def in_order(self, problem: Regressed, draws: Array) -> Array:
        """Draws that have been stretched, with any cuts that this took out of order put back."""
        if self.cumulative:
            cuts = slice(len(problem.table.totals) - 1)
            draws[..., cuts] = -np.sort(-draws[..., cuts])
        return draws

    def _at_the_rates(self, problem: Regressed) -> Array:
        """The intercepts alone. From even odds, each step of Newton's would make a rare event only e times rarer."""
        start, totals = problem.data.origin.copy(), problem.table.totals
        if problem.table.spec.intercept and not self.cumulative:
            rates = Independent(self.response, np.ones((1, 1)), totals[None]).derivatives
            start.reshape(len(totals) - 1, -1)[:, 0] += maximise(
                rates, np.log(totals[1:] / totals[0]).clip(-3, 1), 1e-3
            ).point
        return start

    def start(self, problem: Regressed) -> Array:
        table, standardisation, start = problem.table, problem.standardisation, self._at_the_rates(problem)
        size = max(START_ROWS, START_ROWS_A_PARAMETER * problem.data.size, int(table.n_rows * START_SHARE))
        if merged_rows(problem) <= WORTH_A_START * size or table.spec.has_many_levels:
            return start
        few = evenly_spaced(table, size)
        if (totals := few.counts.sum(axis=0)).min() < problem.data.size:
            return start
        parts = Blocks[Part]([self.part(working_rows(table.spec, standardisation, few))])
        smaller = replace(table, blocks=Blocks([few]), sample=few, n_rows=len(few), totals=totals)
        return rough_start(self.likelihood(smaller, standardisation, parts), start)

    def log_density(self, problem: Regressed, parameters: Tensor) -> Tensor:
        """From merged rows."""
        whole = Independent.joined(problem.data.parts.parts)
        rows = Rows(whole.design, whole.counts, None if whole.offset is None else whole.offset[0])
        return self.log_likelihood(Rowwise.predictor_tensor(self, parameters, rows), rows.counts).sum()

    def observe(self, problem: Regressed, parameters: Tensor) -> None:
        """One observation for each row of the table. Whole weights are counts; a fractional one scales the density."""
        import pymc as pm

        rows = problem.table.sample
        eta = self.predictor_tensor(parameters, working_rows(problem.table.spec, problem.standardisation, rows))
        fractional = bool((rows.counts % 1).any())
        weights = np.ones(len(rows)) if not fractional else rows.trials if rows.repeats is None else rows.repeats
        counts = np.rint(rows.counts / weights[:, None]).astype(np.int64)
        trials = None if (counts.sum(axis=1) == 1).all() else counts.sum(axis=1)
        observed = counts.argmax(axis=1) if trials is None else self.observed(counts)
        if not fractional:
            pm.modelcontext(None).register_rv(self.distribution(eta, trials), "outcome", observed=observed)
            return

        def unweighted(eta: Tensor, size: Tensor) -> Tensor:
            return self.distribution(eta, trials)

        def weighted(value: Tensor, eta: Tensor) -> Tensor:
            return weights * pm.logp(self.distribution(eta, trials), value)

        pm.CustomDist("outcome", eta, dist=unweighted, logp=weighted, observed=observed, dtype="int64")
