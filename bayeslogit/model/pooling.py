"""Pooling over completed tables: an MLE by Rubin's rules, a posterior as a mixture, and refits of either."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from bayeslogit.blocks import one_blas_thread
from bayeslogit.data import RowBlock
from bayeslogit.data.gaps import evenly
from bayeslogit.estimation.estimate import Estimate, Rooted
from bayeslogit.estimation.sandwich import Variation, root_of
from bayeslogit.families import AnyFamily
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.imputation import posteriors
from bayeslogit.imputation.chains import ERRORS_EVERY
from bayeslogit.imputation.estimates import Estimates
from bayeslogit.model.fitted import Fitted, remembered
from bayeslogit.model.fitting import as_fit, with_posterior
from bayeslogit.model.inference import Bayesian, Pooled, Wald
from bayeslogit.posterior.draws import Posterior, Sampling
from bayeslogit.posterior.priors import NormalPrior

MIXED, SLOWLY_MIXED, REFITTED_WITH_GROUPS = 40, 20, 40  # completed tables


def rowwise(family: AnyFamily) -> Rowwise:
    assert isinstance(family, Rowwise)
    return family


def some_of(completions: Sequence[RowBlock], most: int) -> list[RowBlock]:
    return [completions[at] for at in evenly(len(completions), most)]


def by_rubins_rules(one: Fitted, found: Estimates) -> Wald:
    """`one` is the fit to the table that the others' estimates were sought from."""
    if found.absent:
        others = " With imputations, the other coefficients have no MLE either. Merging rare levels may restore it."
        said = tuple(replace(x, message=x.message + others * (x.code == "separation")) for x in found.absent.notices)
        return Wald(Estimate(False, None, None, np.nan, one.estimate.n_parameters, said))
    points, count = np.array(found.points), len(found.points)
    root, floor, plain = (root_of(np.divide(total, found.n_within)) for total in found.within)
    design = one.estimate.design
    within = Variation(root, floor[: len(design.floor) if design else 0], plain, design.degrees if design else np.inf)
    between = root_of(np.atleast_2d(np.cov(points.T)) * (1 + 1 / count))
    estimate = Estimate(
        True, points.mean(axis=0), Rooted(np.vstack([root, between])), np.nan, points.shape[1], one.estimate.notices
    )
    return Pooled(replace(estimate, design=within if design else None), within, count)


@one_blas_thread
def pooled(one: Fitted, completions: Iterable[RowBlock], errors_every: int = 1) -> Fitted:
    """The same model with its MLE pooled over these tables."""
    family, training = rowwise(one.family), one.training("Pooling")
    found = Estimates.near(family, one.estimate, training.surface)
    for at, block in enumerate(completions):
        found.add(family.with_rows(training.problem, block), at % errors_every == 0)
    return replace(one, mle=by_rubins_rules(one, found), training_data=replace(training, surface=None))


def pooled_like(fit: Fitted, one: Fitted, change: Callable[[RowBlock], RowBlock] = copy) -> Fitted:
    """`one` was fitted to the fit's own table, after this change to its rows. It's pooled as the fit was, if it was."""
    training, facts = fit.training("A refit"), fit.facts.imputation
    if not facts or (facts.filled and not facts.filled.keys() & one.spec.row_inputs):
        return one
    completions = training.completions
    if not facts.filled:
        found = pooled(one, map(change, completions))
    else:
        some = evenly(len(completions), REFITTED_WITH_GROUPS if fit.spec.groups else len(completions))
        found = pooled(one, (change(completions[at]) for at in some), ERRORS_EVERY)
    return replace(found, study=replace(found.study, facts=replace(found.facts, imputation=facts)))


def sampled_like(fit: Fitted, again: Fitted, sampling: Sampling) -> Fitted:
    """The same for a posterior, of other terms on the same rows."""
    facts = fit.facts.imputation
    if not facts or (facts.filled and not facts.filled.keys() & again.spec.row_inputs):
        return with_posterior(again, sampling)
    with one_blas_thread:
        posterior = mixed(again, fit.training("A refit").completions, sampling, own=bool(facts.filled))
    return replace(again, bayesian=Bayesian(posterior))


def mixed(fit: Fitted, completions: Sequence[RowBlock], sampling: Sampling, own: bool) -> Posterior:
    family = rowwise(fit.family)
    quick = (
        isinstance(family.usable_prior(sampling), NormalPrior) and sampling.sampler == "auto" and not fit.spec.groups
    )
    some = some_of(completions, MIXED if quick else SLOWLY_MIXED) if own else completions
    found = posteriors.mixture(family, fit.training("Sampling").problem, some, sampling)
    return replace(found, diagnostics=found.diagnostics.with_imputations(len(some), np.nan, ""))


@remembered
def on_one_table(fit: Fitted) -> Fitted:
    """For checks that need each row whole. Imputed values agree with the model, so they hide some of any misfit."""
    if not fit.facts.imputation:
        return fit
    training = fit.training("A check")
    one = as_fit(fit.family, training.problem, *fit.family.maximise(training.problem))
    return replace(one, model=replace(one.model, case_control=fit.model.case_control), preferences=fit.preferences)


@remembered
def sampled_on_one_table(fit: Fitted) -> Fitted:
    return with_posterior(on_one_table(fit), fit.sampling) if fit.facts.imputation and fit.sampling else fit
