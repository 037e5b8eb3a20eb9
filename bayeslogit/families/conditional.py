"""Conditional logistic regression, for matched sets."""

from dataclasses import replace

import numpy as np

from bayeslogit.blocks import Blocks
from bayeslogit.data import RowBlock, Spec, Table
from bayeslogit.data.merging import merged_sample
from bayeslogit.data.sets import any_member
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.estimation.sets import Sets, in_sets
from bayeslogit.estimation.standardisation import Standardisation, standardise
from bayeslogit.families.family import Coefficients, NothingVaries, Options, Problem
from bayeslogit.families.regression import Regressed, Regression, linear_text
from bayeslogit.families.working import refuse_large, standardised
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.prior_scales import PriorSpace, prior_space
from bayeslogit.posterior.priors import Tensor, Wording

ROUNDING = 1e-13  # of a column's size: a difference within a set that is only that
NEVER = -1e30  # a log weight that stands for minus infinity, and keeps gradients finite
MAX_PYMC_CELLS = 50_000_000  # observations x cases in their set


def _within_sets(spec: Spec, block: RowBlock) -> Rows:
    """Each column less its mean in the set. The likelihood is the same, and what can't be estimated is zero."""
    design, sets = spec.design(block.values, len(block)), np.asarray(block.structure["set"], np.intp)
    member, trials = any_member(sets), block.trials
    sizes = np.maximum(np.bincount(sets, trials), 1)
    for x in design.T:
        deviations = x - x[member][sets]
        deviations[np.abs(deviations) <= ROUNDING * np.abs(x)] = 0
        x[:] = deviations - (np.bincount(sets, trials * deviations) / sizes)[sets]
    return Rows(design, block.counts, block.offset, block.structure)


def matched_sets(spec: Spec, standardisation: Standardisation, block: RowBlock) -> list[Sets]:
    rows = _within_sets(spec, block)
    return list(in_sets(replace(rows, coded=standardisation.working(rows.design))))


def _log_sum(logs: Tensor, axis: int) -> Tensor:
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    top = disconnected_grad(logs.max(axis=axis, keepdims=True))
    return (top + pt.log(pt.exp(logs - top).sum(axis=axis, keepdims=True))).squeeze(axis)


def _log_ways(eta: Tensor, sets: Sets) -> Tensor:
    """Each set's log denominator in PyTensor: the coefficient of z^m in Π (1 + exp(η) z), multiplied in pairs."""
    import pytensor.tensor as pt

    wanted, sizes = sets.cases.sum(axis=0).astype(int), sets.trials.sum(axis=0).astype(int)
    if (wanted == 1).all():
        return _log_sum(eta + np.where(sets.trials > 0, np.log(np.maximum(sets.trials, 1)), NEVER), 0)
    place, each = np.arange(2 ** int(np.ceil(np.log2(sizes.max()))))[:, None], np.arange(len(sizes))
    row = np.column_stack([np.searchsorted(ends, place[:, 0], "right") for ends in sets.trials.cumsum(axis=0).T])
    single = eta[row.clip(max=len(sets.trials) - 1), each] + np.where(place < sizes, 0, NEVER)
    logs, count, degree = pt.stack([0 * single, single], axis=1), len(place), 1
    while count > 1:
        rest = np.arange(min(2 * degree, wanted.max()) + 1)[:, None] - np.arange(degree + 1)
        impossible = np.where((rest < 0) | (rest > degree), NEVER, 0)[..., None]
        logs = _log_sum(logs[::2, None] + logs[1::2][:, rest.clip(0, degree)] + impossible, 2)
        count, degree = count // 2, len(rest) - 1
    return logs[0][wanted, each]


class Conditional(Regression):
    name = "conditional"
    title = "conditional logistic regression"
    binary = True
    scores_rows = False
    wording = Wording(centre="")

    def refuse(self, spec: Spec, options: Options) -> None:
        if spec.matched is None:
            raise InputError(f"{self.title.capitalize()} needs the column of matched sets. Name it with matched=.")
        if len(classes := spec.outcome.classes) > 2:
            raise InputError(f"Matched sets have cases and controls, but there are {listing(classes)}. Pass event=.")
        super().refuse(spec, options)

    def prepare(self, table: Table, options: Options) -> Regressed:
        spec, block = table.spec, merged_sample(table)
        self.refuse(spec, options)
        refuse_large(table, len(block))
        rows, centre = _within_sets(spec, block), np.zeros(len(spec.columns))
        if not rows.design.any():
            raise NothingVaries(
                f"No predictor in '{spec.formula}' varies within a set of '{spec.matched}', so there is nothing to "
                "estimate. Matching leaves only comparisons within sets."
            )
        standardisation = standardise(Blocks([(rows.design, rows.counts)]), centre, orthonormal=True, may_be_wide=False)
        parts = Blocks[Part](list(in_sets(replace(rows, coded=standardisation.working(rows.design)))))
        return Problem(table, standardisation, options, LogLikelihood(parts, np.zeros(standardisation.kept.sum())))

    def aliasing_notices(self, spec: Spec, standardisation: Standardisation) -> list[Notice]:
        constant = ~standardisation.factor.any(axis=0)
        notices = super().aliasing_notices(spec, replace(standardisation, kept=standardisation.kept | constant))
        if names := np.array(spec.columns)[constant][spec.intercept :].tolist():
            message = (
                f"No set of '{spec.matched}' has any variation in {listing(names, 20)}. Matching has already allowed "
                "for such a predictor, so it has no odds ratio of its own. It can still enter an interaction."
            )
            notices.insert(0, Notice("constant_within_sets", message))
        return notices

    def coefficients(self, spec: Spec, standardisation: Standardisation) -> Coefficients:
        return Coefficients(list(spec.columns[spec.intercept :]), standardisation.to_user[spec.intercept :])

    def work_a_row(self, problem: Regressed) -> float:
        return 1 if self._has_one_case_a_set(problem) else 20

    def _has_one_case_a_set(self, problem: Regressed) -> bool:
        return all((sets.cases.sum(axis=0) == 1).all() for sets in problem.data.parts.parts)

    def prior_space(self, problem: Regressed) -> PriorSpace:
        """Units are the whole table's, as without matching."""
        whole, _ = standardised(problem.table, orthonormal=True)
        return prior_space(problem.table, problem.standardisation, problem.data.origin, 2, whole)

    def is_cheap_in_pymc(self, problem: Regressed) -> bool:
        return self._has_one_case_a_set(problem)

    def log_density(self, problem: Regressed, parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        every: list[Sets] = list(problem.data.parts.parts)
        if sum(sets.trials.sum() * sets.cases.sum(axis=0).max() for sets in every) > MAX_PYMC_CELLS:
            raise InputError("These sets are too large to write out in PyMC. Use a Normal prior, which needs no graph.")
        values = []
        for sets in every:
            eta = (parameters @ sets.design.reshape(len(sets.design), -1)).reshape(sets.trials.shape) + sets.offset
            values.append((sets.cases * eta).sum() - _log_ways(eta, sets).sum())
        return pt.add(*values) if len(values) > 1 else values[0]

    def observe(self, problem: Regressed, parameters: Tensor) -> None:
        import pymc as pm

        pm.Potential("outcome", self.log_density(problem, parameters))

    def equations(self, spec: Spec) -> list[str]:
        return [
            f"log(p / (1 − p)) = α + {linear_text(spec, intercept=False)}",
            f"Each set of {spec.matched} has its own α. Given how many cases the set has, α cancels.",
            "log-likelihood = Σ over sets of log P(these are its cases | their number)",
        ]
