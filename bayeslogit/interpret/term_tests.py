"""Tests by term: by likelihood ratio; for a survey, by its design; or pooled over imputations."""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.errors import InputError
from bayeslogit.estimation.newton import along, inverse_root, maximise
from bayeslogit.families.regression import Regression
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.surveyed import variation_at
from bayeslogit.formula.design import Term
from bayeslogit.model import Fitted
from bayeslogit.model.inference import Pooled

SINGULAR = 1e-10  # a variance, as a share of that under simple random sampling, that is only rounding


def _by_likelihood(fit: Fitted, larger: Array, smaller: Array) -> tuple[float, float]:
    surface = fit.training("A test").surface
    assert surface
    values = [surface.value if x.shape[0] == x.shape[1] else surface.within(x) for x in (larger, smaller)]
    statistic = max(2 * (values[0] - values[1]), 0)
    return statistic, chdtrc(larger.shape[1] - smaller.shape[1], statistic)


def _by_design(fit: Fitted, larger: Array, smaller: Array) -> tuple[float, float]:
    """Wald's, as an F that allows for the design's degrees of freedom (Korn and Graubard, 1990)."""
    problem, point, design = fit.training("A test").problem, fit.mle.draws()[0], fit.estimate.design
    assert design and isinstance(fit.family, Rowwise)
    if larger.shape[1] < len(point):
        top = maximise(along(problem.data, 0 * point, larger), point @ larger)
        design = variation_at(
            fit.family, problem, point := larger @ top.point, inverse_root(top.information) @ larger.T
        )
    tested = larger @ linalg.null_space(smaller.T @ larger)
    tested = tested @ inverse_root((design.plain @ tested).T @ (design.plain @ tested)).T
    count, statistics = tested.shape[1], []
    for root in filter(len, (design.root, design.floor)):
        variances, axes = np.linalg.eigh((root @ tested).T @ (root @ tested))
        statistics.append(((point @ tested @ axes) ** 2 / variances).sum() if variances[0] > SINGULAR else np.nan)
    if (spare := design.degrees - count + 1) < 1:
        return np.nan, np.nan
    statistic = float(np.min(statistics)) * spare / design.degrees / count
    return statistic, fdtrc(count, spare, statistic)


def _pooled(fit: Fitted, larger: Array, smaller: Array) -> tuple[float, float]:
    """Wald's, as the F of Li, Raghunathan and Rubin (1991). The larger model's estimate is a step from the whole's."""
    mle = fit.mle
    assert isinstance(mle, Pooled) and mle.estimate.covariance
    within, whitening = mle.design, np.linalg.inv(mle.design.plain)
    basis, inside = (linalg.orth(whitening.T @ x) if x.size else x for x in (larger, smaller))
    tested = whitening @ basis @ linalg.null_space(inside.T @ basis)
    count, between = tested.shape[1], mle.estimate.covariance.root[len(within.root) :] @ tested
    statistics, growth = [], []
    for root in filter(len, (within.root, within.floor)):
        variances, axes = np.linalg.eigh((root @ tested).T @ (root @ tested))
        if variances[0] <= SINGULAR or within.degrees < count:
            return np.nan, np.nan
        growth.append(max(((between @ axes) ** 2 / variances).sum() / count, 1e-12))
        statistics.append(((mle.draws()[0] @ tested @ axes) ** 2 / variances).sum() / count / (1 + growth[-1]))
    r, t = growth[int(np.argmin(statistics))], count * (mle.count - 1)
    degrees = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2 if t > 4 else t * (1 + 1 / count) * (1 + 1 / r) ** 2 / 2
    statistic = float(np.min(statistics)) * (1 - (count - 1) / within.degrees)
    return statistic, fdtrc(count, min(degrees, within.degrees - count + 1, 1e9), statistic)


@one_blas_thread
def term_tests(fit: Fitted) -> pd.DataFrame:
    """Each term against the model without it, both leaving out the terms that contain it (type II)."""
    training, family, terms = fit.training("A test by term"), fit.family, fit.spec.terms
    if not isinstance(family, Regression) or fit.model.standardisation.wide:
        raise InputError("Tests by term need a regression with more distinct rows than columns.")
    if fit.estimate.parameters is None:
        raise InputError("With groups, a survey or imputations, tests by term need an MLE, and this model has none.")

    def without(left_out: list[Term]) -> Array:
        if not left_out:
            return np.eye(fit.estimate.n_parameters)
        columns = np.ones(len(fit.spec.columns), bool)
        for term in terms:
            columns[term.columns] = term not in left_out and fit.model.standardisation.kept[term.columns].any()
        return family.smaller(training.problem, fit.model.standardisation.coordinates[:, columns])

    rows, test = [], _pooled if fit.facts.imputation else _by_design if fit.spec.survey else _by_likelihood
    for term in terms:
        own = {factor.label for factor in term.factors}
        above = [other for other in terms if own < {factor.label for factor in other.factors}]
        larger, smaller = without(above), without([*above, term])
        count = larger.shape[1] - smaller.shape[1]
        rows.append((count, *(test(fit, larger, smaller) if count else (np.nan, np.nan))))
    index = pd.Index([term.label for term in terms], name="term")
    return pd.DataFrame(rows, index=index, columns=["df", "statistic", "p_value"])
