"""How much groups differ: the spreads and correlations of their effects."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.data.groups import are_nested
from bayeslogit.errors import InputError, unknown
from bayeslogit.estimation.laplace import Laplace
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.estimation.spreads import profile_spread
from bayeslogit.families.grouped import FittedTerm, GroupedSurface
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.inference import Wald

COLUMNS = ["mle", "mle_se", "mle_lower", "mle_upper", "p_value"]
MEDIAN_GAP = np.sqrt(2) * ndtri(0.75)  # between two standard Normal effects
LOGISTIC_VARIANCE = np.pi**2 / 3
SINGULAR = 1 - 1e-6  # a correlation that is at its boundary

type Row = tuple[str, list[float]]


def surface_of(fit: Fitted) -> GroupedSurface:
    if not isinstance(surface := fit.training_data and fit.training_data.surface, GroupedSurface):
        raise InputError(f"'{fit.spec.formula}' has no group effects. Add a term such as (1 | site).")
    return surface


def group_counts(fit: Fitted) -> dict[str, int]:
    return {one.varying.term.name: one.n_groups for one in surface_of(fit).terms} if fit.spec.groups else {}


def how_integrated(fit: Fitted) -> str:
    return "Laplace's approximation" if isinstance(surface_of(fit).likelihood, Laplace) else "quadrature"


def _term_rows(fit: Fitted, term: FittedTerm, interval: str) -> Iterator[Row]:
    surface, varying, block, to_user = surface_of(fit), term.varying, term.block, term.to_user
    loadings = to_user @ surface.likelihood.loadings(fit.mle.points())[:, block, block]
    covariance: Array = loadings @ loadings.mT
    spreads = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    wald, none = Wald.interval(spreads), np.zeros(len(to_user), bool)
    for i, (label, unit) in enumerate(zip(varying.labels, np.linalg.norm(to_user, axis=1), strict=True)):
        row = [wald.value[i], wald.error[i], wald.lower[i], wald.upper[i], np.nan]
        if interval == "profile" or not wald.lower[i] > 0:  # near zero, Wald's limits mean nothing
            found = profile_spread(surface, block, to_user[i] / unit, wald.error[i] / unit)
            none[i] = found.value == 0
            row = [
                found.value * unit,
                np.nan if none[i] else row[1],
                found.lower * unit,
                found.upper * unit,
                found.p_value,
            ]
        yield f"sd({label})", row
    for i, j in combinations(range(len(to_user)), 2):
        with np.errstate(invalid="ignore"):
            value, error = map(float, Wald.interval(covariance[:, i, j] / (spreads[:, i] * spreads[:, j]))[:2])
        row = [np.nan if none[i] or none[j] else np.sign(value), *[np.nan] * 4]
        if abs(value) < SINGULAR and not (none[i] or none[j]):
            limits = np.tanh(np.arctanh(value) + np.array([-1, 1]) * Z95 * error / (1 - value**2))  # Fisher's z
            row = [value, error, *limits, np.nan]
        yield f"cor({varying.columns[i]}, {varying.labels[j]})", row


def _plain_rows(fit: Fitted, rows: dict[str, list[float]]) -> Iterator[Row]:
    """With slopes, how alike two rows are depends on their predictors, so there is no one figure."""
    if any(group.slopes for group in fit.spec.groups):
        return
    ends = {name: np.array(rows[f"sd(Intercept | {name})"])[[0, 2, 3]] for name in group_counts(fit)}
    total, codes = sum(x[0] ** 2 for x in ends.values()) + LOGISTIC_VARIANCE, surface_of(fit).likelihood.rows.codes
    for own, (name, spread) in zip(codes, ends.items(), strict=True):
        # Two rows of one group also share every group that it lies within.
        shared = sum(x[0] ** 2 for outer, x in zip(codes, ends.values(), strict=True) if are_nested([outer, own]))
        with np.errstate(divide="ignore"):  # alone, it's a function of the spread, and so has that one's limits
            limits = 1 / (1 + LOGISTIC_VARIANCE / spread[1:] ** 2) if len(ends) == 1 else [np.nan, np.nan]
        yield f"icc({name})", [shared / total, np.nan, *limits, np.nan]
        value, *limits = np.exp(MEDIAN_GAP * spread)
        yield f"median_odds_ratio({name})", [value, np.nan, *limits, np.nan]


@remembered
def _variation(fit: Fitted, interval: str) -> pd.DataFrame:
    surface, rows = surface_of(fit), dict[str, list[float]]()
    for term in surface.terms:
        rows.update(_term_rows(fit, term, interval))
    rows.update(list(_plain_rows(fit, rows)))
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="component"), COLUMNS)


def group_variation(fit: Fitted, interval: str) -> pd.DataFrame:
    fit.by_likelihood(interval)  # refuses an unknown one
    table = _variation(fit, interval).copy()
    table.attrs["interval"] = interval
    return table


def group_effects(fit: Fitted, name: str) -> pd.DataFrame:
    """Each group's effects given its rows, with the coefficients and spreads held at their MLE."""
    surface, labels = surface_of(fit), fit.training("A group's effect").table.group_labels
    if not (terms := [term for term in surface.terms if term.varying.term.name == name]):
        raise unknown("grouping", name, group_counts(fit))
    likelihood, factor = surface.likelihood, terms[0].factor
    mean, covariance = likelihood.effects(surface.point)[factor]
    loadings = likelihood.loadings(surface.point)[:, likelihood.rows.own[factor]]
    to_user = np.vstack([term.to_user @ loadings[term.block] for term in terms])
    value, error = mean @ to_user.T, np.sqrt(np.einsum("ti,gij,tj->gt", to_user, covariance, to_user))
    levels = pd.DataFrame({column: labels[column][codes] for column, codes in terms[0].members.items()})
    order = levels.sort_values(list(levels), key=lambda x: x.astype(str) if x.dtype == object else x).index
    columns, levels = [column for term in terms for column in term.varying.columns], levels.loc[order]
    named = levels.iloc[:, 0] if levels.shape[1] == 1 else levels.astype(str).agg(":".join, axis=1)
    index = pd.Index(named, name=name)
    figures = np.array([value, error, value - Z95 * error, value + Z95 * error])[:, order].reshape(4, -1)
    by_term = pd.MultiIndex.from_product([index, columns], names=[name, "term"])
    return pd.DataFrame(figures.T, index if columns == ["Intercept"] else by_term, COLUMNS[:4])
