"""Tests by term: by likelihood ratio; for a survey, by its design; or pooled over imputations."""

from collections.abc import Sequence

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
from bayeslogit.progress import tracked

COLUMNS, CURVE_ROWS = ["df", "statistic", "p_value"], 20_000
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


def _tested(fit: Fitted, larger: Array, smaller: Array) -> tuple[int, float, float]:
    """Its degrees of freedom, statistic and p-value."""
    test = _pooled if fit.facts.imputation else _by_design if fit.spec.survey else _by_likelihood
    count = larger.shape[1] - smaller.shape[1]
    return (count, *test(fit, larger, smaller)) if count else (0, np.nan, np.nan)


def _without(fit: Fitted, left_out: list[Term], *added: Array) -> Array:
    """Directions that span the model without these terms, and with any other combinations of its working columns."""
    family, standardisation = fit.family, fit.model.standardisation
    if not isinstance(family, Regression) or standardisation.wide:
        raise InputError("Tests by term need a regression with more distinct rows than columns.")
    if fit.estimate.parameters is None:
        raise InputError("With groups, a survey or imputations, tests by term need an MLE, and this model has none.")
    problem = fit.training("A test by term").problem
    if not left_out:
        return np.eye(fit.estimate.n_parameters)
    columns = np.ones(len(fit.spec.columns), bool)
    for term in fit.spec.terms:
        columns[term.columns] = term not in left_out and standardisation.kept[term.columns].any()
    return family.smaller(problem, np.column_stack([standardisation.coordinates[:, columns], *added]))


def _containing(fit: Fitted, term: Term) -> list[Term]:
    own = {factor.label for factor in term.factors}
    return [other for other in fit.spec.terms if own < {factor.label for factor in other.factors}]


@one_blas_thread
def term_tests(fit: Fitted, terms: Sequence[Term] | None = None) -> pd.DataFrame:
    """Each term against the model without it, both leaving out the terms that contain it (type II)."""
    _without(fit, [])  # refuses what can't be tested
    rows = {}
    for term in tracked("Testing terms", fit.spec.terms if terms is None else terms):
        above = _containing(fit, term)
        rows[term.label] = _tested(fit, _without(fit, above), _without(fit, [*above, term]))
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), COLUMNS)


@one_blas_thread
def curve_tests(fit: Fitted) -> pd.DataFrame:
    """Each curve that could be a straight line, against that line. Both leave out the predictor's interactions."""
    _without(fit, [])
    block, rows = fit.training("A test of curves").some_rows(CURVE_ROWS)[0], {}
    for name in (name for name, x in fit.spec.predictors.items() if not x.levels and fit.family.scores_rows):
        own = [term for term in fit.spec.terms if term.predictors == (name,)]
        if sum(term.width for term in own) < 2:
            continue
        above = [term for term in fit.spec.terms if name in term.predictors and term not in own]
        design, x = fit.model.rows(block).design, block.values[name]
        line = np.linalg.lstsq(design, x := (x - x.mean()) / x.std())[0]
        if np.abs(design @ line - x).max() < 1e-6:
            rows[name] = _tested(fit, _without(fit, above), _without(fit, above + own, line))
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="predictor"), COLUMNS)
