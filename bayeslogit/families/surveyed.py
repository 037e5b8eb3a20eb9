"""A regression under a survey's design. The weights give the estimate, and the clusters its uncertainty."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.data.survey import Codes
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation import sandwich
from bayeslogit.estimation.estimate import Estimate, Rooted
from bayeslogit.estimation.gaps import Gaps
from bayeslogit.estimation.newton import inverse_root
from bayeslogit.estimation.sandwich import OneCluster, Variation
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.working import working_rows
from bayeslogit.posterior.draws import Posterior

JACKKNIFED, JACKKNIFE_CELLS = 100, 2**25  # clusters, past which none is likely to dominate; and numbers for their H
FEW_DEGREES = 10


def _scores(family: Rowwise, problem: Regressed, point: Array, block: RowBlock) -> tuple[Codes, Array]:
    """The clusters in a block, and each one's score from its rows there."""
    rows = working_rows(problem.table.spec, problem.standardisation, block)
    own, source = family.independent_rows(rows)
    clusters, at = np.unique(block.clusters, return_inverse=True)
    part, sums = family.part(rows), partial(sparse.coo_array, shape=(len(clusters), len(source)))
    by_equation = family.response.score(part.predictor(point), own.counts.T)
    scores = np.hstack([sums((score, (at[source], np.arange(len(source))))) @ own.design for score in by_equation])
    if isinstance(gaps := problem.data.shared, Gaps):
        scores += gaps.scores(point, np.column_stack([np.bincount(at, counts) for counts in block.counts.T]))
    return clusters, scores


def _informations(family: Rowwise, problem: Regressed, point: Array, block: RowBlock) -> Array:
    assert problem.table.strata is not None
    rows = working_rows(problem.table.spec, problem.standardisation, block)
    found = np.zeros((len(problem.table.strata), len(point), len(point)))
    order = np.argsort(clusters := block.clusters, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        some = rows.take(members)
        found[clusters[members[0]]] = family.part(some).derivatives(point).information
        if isinstance(gaps := problem.data.shared, Gaps):
            found[clusters[members[0]]] += gaps.of_rows(some.counts).derivatives(point).information
    return found


def variation_at(family: Rowwise, problem: Regressed, point: Array, root: Array) -> Variation:
    """`root` is that of the inverse information there."""
    table, strata = problem.table, problem.table.strata
    assert strata is not None
    scores, informations = np.zeros((len(strata), len(point))), None
    for clusters, own in table.blocks.gather(partial(_scores, family, problem, point)):
        scores[clusters] += own
    if len(strata) <= min(JACKKNIFED, JACKKNIFE_CELLS // len(point) ** 2):
        informations = table.blocks.total(partial(_informations, family, problem, point))
    try:
        return sandwich.variation(root, scores, strata, informations)
    except OneCluster as error:
        to_user = family.to_user(problem)
        names = np.array(family.coefficient_names(table.spec, problem.standardisation))
        shares = (to_user @ error.args[0] / np.linalg.norm(to_user @ root.T, axis=1)) ** 2
        raise InputError(
            f"Only one cluster says anything of {listing(names[shares > shares.max() / 2], 4)}, so the design can't "
            "tell how uncertain that is. Merge levels, or leave out predictors that single out a cluster."
        ) from None


def design_based(family: Rowwise, problem: Regressed, estimate: Estimate) -> Estimate:
    """From the estimate of the weighted likelihood, whose value means nothing."""
    if not (estimate.exists and estimate.parameters is not None and estimate.covariance):
        others = " In a survey, the other coefficients have no MLE either."
        said = tuple(replace(notice, message=notice.message + others) for notice in estimate.notices)
        return Estimate(False, None, None, np.nan, estimate.n_parameters, said)
    found, notices = variation_at(family, problem, estimate.parameters, estimate.covariance.root), estimate.notices
    if found.degrees < max(FEW_DEGREES, estimate.n_parameters):
        message = (
            f"The design has only {found.degrees:,} degrees of freedom (clusters less strata), for "
            f"{estimate.n_parameters:,} coefficients. The intervals are widened for that, and are themselves rough."
        )
        notices += (Notice("few_clusters", message),)
    return replace(estimate, covariance=Rooted(found.root), log_likelihood=np.nan, notices=notices, design=found)


def _power(matrix: Array, power: float) -> Array:
    """Of a symmetric matrix, with its negative eigenvalues dropped."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(values, 0) ** power) @ axes.T


def moved(family: Rowwise, problem: Regressed, posterior: Posterior, seed: int) -> Posterior:
    """The weighted likelihood's draws, moved to the design's covariance (Williams and Savitsky, 2021).

    Only the likelihood's share of their precision is replaced, so what the prior alone says stays as it is. Each draw
    is also stretched as a t is, for the design's degrees of freedom.
    """
    draws, shape = posterior.parameters, posterior.stats["log_prior"].shape
    centre = draws.mean(axis=0)
    to_draws = _power(np.atleast_2d(np.cov(draws.T)), 0.5)
    to_unit = np.linalg.pinv(to_draws, hermitian=True)
    # From here on, in coordinates where the draws' covariance is the identity.
    information = to_draws @ problem.data(centre).information @ to_draws
    prior = _power(np.eye(len(centre)) - information, 1)
    root = inverse_root(information + prior)
    found = variation_at(family, problem, centre, root @ to_draws)
    linearised, floor = ((x @ to_unit).T @ (x @ to_unit) for x in (found.root, found.floor))
    covariance = linearised + _power(floor - linearised, 1) + root.T @ root @ prior @ root.T @ root
    stretches = np.sqrt(found.degrees / np.random.default_rng([seed, 1]).chisquare(found.degrees, (len(draws), 1)))
    draws = centre + stretches * ((draws - centre) @ to_unit @ _power(covariance, 0.5) @ to_draws)
    if family.cumulative:  # a long stretch can take close cuts out of order
        cuts = slice(len(problem.table.totals) - 1)
        draws[:, cuts] = -np.sort(-draws[:, cuts])
    variables = {"coefficient": family.in_user_units(problem, draws.reshape(*shape, -1))}
    return replace(posterior, parameters=draws, variables=variables)
