"""A family and a table become a fit. Refits on other rows or terms start from one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.data import RowBlock, Table, groups
from bayeslogit.errors import Notice
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.maximum import Surface
from bayeslogit.families import AnyFamily, AnyProblem, Options, surveyed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.likelihood import binomial
from bayeslogit.model.fitted import Facts, Fitted, Study, SurveyFacts, TrainingData
from bayeslogit.model.inference import Bayesian, Profile, Sandwich, Wald
from bayeslogit.model.model import Model
from bayeslogit.posterior.draws import Sampling

MANY_LEVELS, THIN_REFERENCE = 5, 100  # with more levels and fewer observations, the reference may be an accident


def _row_constants(block: RowBlock) -> Array:
    mixed = block.take((block.counts > 0).all(axis=1))
    repeats = 1 if mixed.repeats is None else mixed.repeats
    choices = repeats * binomial.log_choose(mixed.trials / repeats, mixed.counts[:, 1] / repeats)
    return np.array([choices.sum(), (mixed.counts * np.log(mixed.counts / mixed.trials[:, None])).sum()])


def _survey_facts(table: Table) -> SurveyFacts | None:
    if table.strata is None:
        return None
    observed, weighted = table.sample.observed, table.sample.trials
    effective = float(weighted.sum() ** 2 / (weighted**2 / observed.sum(axis=1)).sum())
    return SurveyFacts(int(table.strata.max()) + 1, len(table.strata), tuple(observed.sum(axis=0).tolist()), effective)


def facts_of(table: Table) -> Facts:
    constants = table.blocks.total(_row_constants) if table.spec.outcome.trials else np.zeros(2)
    log_choose, saturated = constants.tolist()
    n_sets = len(np.unique(table.sample.structure.get("set", ())))
    if n_sets and table.totals.sum() > table.n_rows:
        saturated = np.nan  # given a set's total, no model fits its counts exactly
    totals = tuple(table.totals.tolist())
    n_groups = {name: int(groups.codes(table.sample, name).max()) + 1 for name in table.spec.levels}
    return Facts(
        table.n_rows, table.n_read, table.dropped, totals, table.source, log_choose, saturated, n_sets,
        table.mean_offset, n_groups, groups.outer_factors(table.spec, table.sample), _survey_facts(table),
    )  # fmt: skip


def _thin_references(table: Table) -> Iterator[Notice]:
    """Among many levels, the alphabet can pick one against which every comparison is noisy."""
    for name, predictor in table.spec.predictors.items():
        if predictor.levels and len(predictor.levels) > MANY_LEVELS and not table.blocks.remote:
            trials = np.bincount(table.sample.values[name], table.sample.trials, len(predictor.levels))
            if trials[0] < min(trials.max() / 10, THIN_REFERENCE):
                yield Notice(
                    "small_reference",
                    f"The reference level of '{name}', '{predictor.levels[0]}', has only {trials[0]:,.0f} "
                    "observations, so every odds ratio against it is noisy. The commonest is "
                    f"'{predictor.levels[trials.argmax()]}': choose it with reference=.",
                )


@one_blas_thread
def maximised(table: Table, family: AnyFamily, options: Options) -> Fitted:
    problem = family.prepare(table, options)
    return as_fit(family, problem, *family.maximise(problem))


def as_fit(family: AnyFamily, problem: AnyProblem, estimate: Estimate, surface: Surface | None) -> Fitted:
    table = problem.table
    mle = Profile(estimate, surface) if surface else Wald(estimate)
    if table.spec.survey and isinstance(family, Rowwise):
        estimate = surveyed.design_based(family, problem, estimate)
        mle = Sandwich(estimate, estimate.design) if estimate.design else Wald(estimate)
    notices = (
        *table.notices,
        *family.aliasing_notices(table.spec, problem.standardisation),
        *_thin_references(table),
    )
    return Fitted(
        Model(family, table.spec, problem.standardisation),
        Study(facts_of(table), table, notices),
        mle,
        training_data=TrainingData(problem, surface),
    )


@one_blas_thread
def with_posterior(fit: Fitted, sampling: Sampling) -> Fitted:
    training = fit.training("Sampling")
    posterior = fit.family.sample(training.problem, fit.estimate, sampling)
    if fit.spec.survey and isinstance(fit.family, Rowwise):
        posterior = surveyed.moved(fit.family, training.problem, posterior, sampling)
    return replace(fit, bayesian=Bayesian(posterior), training_data=replace(training, sampling=sampling))


def refit(fit: Fitted, table: Table, sampling: Sampling | None) -> Fitted:
    """The same model on other rows or terms."""
    again = maximised(table, fit.family, fit.training("A refit").problem.options)
    return with_posterior(again, sampling) if sampling else again
