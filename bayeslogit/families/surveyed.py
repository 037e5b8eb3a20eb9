"""A regression under a survey's design. The weights give the estimate, and the clusters its uncertainty."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array, in_threads
from bayeslogit.data import RowBlock
from bayeslogit.data.survey import Codes
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation import sandwich
from bayeslogit.estimation.cut_gaps import CutGaps
from bayeslogit.estimation.estimate import Estimate, Rooted
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import inverse_root
from bayeslogit.estimation.sandwich import OneCluster, Variation
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.working import working_rows
from bayeslogit.likelihood import linear
from bayeslogit.posterior.draws import Posterior, Sampling
from bayeslogit.posterior.priors import NormalPrior, as_prior
from bayeslogit.posterior.transport import Transport

JACKKNIFED, JACKKNIFE_CELLS = 100, 2**25  # clusters, past which none is likely to dominate; and numbers for their H
FEW_DEGREES = 10
WIDENED = 1.25  # times a standard error, by the jackknife's floor


class _InClusters(NamedTuple):
    """A block's part of the likelihood."""

    part: Independent
    clusters: Codes  # of the part's rows
    block: RowBlock


def _in_clusters(family: Rowwise, problem: Regressed, at: int) -> _InClusters:
    block, parts = problem.table.blocks.parts[at], problem.data.parts.parts
    same_rows = [len(x) for x in parts] == [len(x) for x in problem.table.blocks.parts]
    if same_rows and not family.cumulative:
        return _InClusters(parts[at], block.clusters, block)
    rows = working_rows(problem.table.spec, problem.standardisation, block)
    return _InClusters(family.part(rows), block.clusters[family.independent_rows(rows)[1]], block)


def _sums(family: Rowwise, problem: Regressed, point: Array, jackknife: bool, at: int) -> tuple[Codes, Array, Array]:
    """The clusters in a block; each one's score from its rows there; and for the jackknife, its information."""
    part, clusters, block = _in_clusters(family, problem, at)
    present = np.bincount(block.clusters) > 0
    numbers, count = np.cumsum(present) - 1, int(present.sum())
    clusters = clusters if present.all() else numbers[clusters]
    eta, design, gaps = part.predictor(point), np.asarray(part.design), problem.data.shared
    by_equation = family.response.score(eta, part.counts.T)
    scores = np.transpose([np.bincount(clusters, score * x, count) for score in by_equation for x in design.T])
    if isinstance(gaps, CutGaps):
        classes = np.column_stack([np.bincount(numbers[block.clusters], counts) for counts in block.counts.T])
        scores = scores + gaps.scores(point, classes)
    if not jackknife:
        return np.flatnonzero(present), scores, np.zeros((count, 0, 0))
    order, informations = np.argsort(clusters, kind="stable"), np.zeros((count, len(point), len(point)))
    weights, design = family.response.weight(eta, part.counts.T)[..., order], design.T.take(order, axis=1).T
    for cluster, (start, end) in enumerate(pairwise(np.searchsorted(clusters[order], np.arange(count + 1)).tolist())):
        informations[cluster] = linear.information(weights[..., start:end], design[start:end])
        if isinstance(gaps, CutGaps):
            informations[cluster] += gaps.of_rows(classes[[cluster]]).derivatives(point).information
    return np.flatnonzero(present), scores, informations


def variation_at(family: Rowwise, problem: Regressed, point: Array, root: Array) -> Variation:
    """`root` is that of the inverse information there."""
    table, strata = problem.table, problem.table.strata
    assert strata is not None
    jackknife = len(strata) <= min(JACKKNIFED, JACKKNIFE_CELLS // len(point) ** 2)
    scores, informations = np.zeros((len(strata), len(point))), np.zeros((len(strata), *[len(point) * jackknife] * 2))
    for clusters, own, theirs in in_threads(
        partial(_sums, family, problem, point, jackknife), range(len(table.blocks.parts))
    ):
        scores[clusters] += own
        informations[clusters] += theirs
    try:
        return sandwich.variation(root, scores, strata, informations if jackknife else None)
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
    errors, floors = (np.linalg.norm(x @ family.to_user(problem).T, axis=0) for x in (found.root, found.floor))
    if (widened := floors > WIDENED * errors).any():
        names = np.array(family.coefficient_names(problem.table.spec, problem.standardisation))[widened]
        message = (
            f"A few clusters carry most of what is known of {listing(names, 4)}, so the standard errors of those are "
            "too small. Their limits come from the jackknife instead."
        )
        notices += (Notice("few_clusters", message),)
    return replace(estimate, covariance=Rooted(found.root), log_likelihood=np.nan, notices=notices, design=found)


def _power(matrix: Array, power: float) -> Array:
    """Of a symmetric matrix, with its negative eigenvalues dropped."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(values, 0) ** power) @ axes.T


def _with_design(information: Array, scores: Array, pull: Array | None) -> tuple[Array, Array, Array]:
    """The shift of the centre, and the data's and the prior's parts of the covariance.

    All is in coordinates where the information and the prior's precision add up to the identity. `scores` is their
    covariance over surveys, and `pull` is the gradient of the log prior, if that is known. The likelihood is then
    discounted by its design effects, where those are over 1, so that the prior has its due weight.
    """
    discount = unit = np.eye(len(information))
    if pull is not None:
        discount = information @ np.linalg.pinv(information + _power(scores - information, 1), hermitian=True)
    prior = unit - information
    bread = np.linalg.pinv(prior + discount @ information, hermitian=True)
    shift = bread @ (unit - discount) @ (np.zeros(len(unit)) if pull is None else pull)
    return shift, bread @ discount @ scores @ discount.T @ bread, bread @ prior @ bread


def moved_draws(
    family: Rowwise, problem: Regressed, draws: Array, centre: Array, prior: Transport | None, rng: np.random.Generator
) -> Array:
    """The weighted likelihood's draws, moved to the design's covariance (Williams and Savitsky, 2021).

    They are also stretched as a t is, for the design's degrees of freedom, as far as they rest on the data.
    """
    information, pull = problem.data(centre).information, None
    if prior:
        to_z = np.linalg.pinv(prior.jacobian(z := prior.inverse(centre)))
        root = inverse_root(information + to_z.T @ to_z)
        pull = -root @ to_z.T @ z
    else:  # a prior that learns its own scale shows its precision only in the draws
        spread = _power(np.atleast_2d(np.cov(draws.T)), 0.5)
        own = spread @ information @ spread
        root = inverse_root(own + _power(np.eye(len(own)) - own, 1)) @ spread
    found, to_unit = variation_at(family, problem, centre, root), np.linalg.pinv(root)
    linearised, floor = ((x @ to_unit).T @ (x @ to_unit) for x in (found.root, found.floor))
    shift, of_data, of_prior = _with_design(
        root @ information @ root.T, linearised + _power(floor - linearised, 1), pull
    )

    scale = _power(of_data + of_prior, 0.5)
    shares, axes = np.linalg.eigh((back := np.linalg.pinv(scale, hermitian=True)) @ of_data @ back)
    squares = rng.chisquare(found.degrees, (len(draws), 1))
    away = (draws - centre) @ to_unit @ axes * (found.degrees / squares) ** (shares.clip(0, 1) / 2)
    return family.in_order(problem, centre + (shift + away @ axes.T @ scale) @ root)


def moved(family: Rowwise, problem: Regressed, posterior: Posterior, sampling: Sampling) -> Posterior:
    draws, stats, prior, transport = posterior.parameters, posterior.stats, as_prior(sampling.prior), None
    if isinstance(prior, NormalPrior):
        space = family.prior_space(problem)
        transport = family.transport(space, prior.affine(space))
    rng, shape = np.random.default_rng([sampling.seed, 1]), stats["log_prior"].shape
    draws = moved_draws(family, problem, draws, draws.mean(axis=0), transport, rng)
    if transport:
        stats = stats | {"log_prior": transport.log_prior(transport.inverse(draws)).reshape(shape)}
    variables = {"coefficient": family.in_user_units(problem, draws.reshape(*shape, -1))}
    return replace(posterior, parameters=draws, variables=variables, stats=stats)
