"""How much groups differ: the spreads and correlations of their effects."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, unknown
from bayeslogit.estimation.integrated import IntegratedSurface
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.estimation.spreads import profile_spread
from bayeslogit.families.grouped import Grouped
from bayeslogit.interpret.coefficients import mixing_columns, posterior_columns
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.inference import UnsavedLimits
from bayeslogit.posterior.diagnostics import mixing

COLUMNS = ["mle", "mle_se", "mle_lower", "mle_upper", "p_value"]
MEDIAN_GAP = np.sqrt(2) * ndtri(0.75)  # between two standard Normal effects
LATENT_VARIANCE = {"log-odds": np.pi**2 / 3, "probit": 1.0, "complementary log-log": np.pi**2 / 6}  # by scale
SIDES = np.array([-Z95, Z95])
SINGULAR = 1 - 1e-6  # a correlation that is at its boundary


def grouped_family(fit: Fitted) -> Grouped:
    if not isinstance(fit.family, Grouped):
        raise InputError(f"'{fit.spec.formula}' has no group effects. Add a term such as (1 | site).")
    return fit.family


def known_grouping(fit: Fitted, name: str | None) -> str:
    """By default, the formula's first."""
    grouped_family(fit)
    if name is not None and (not isinstance(name, str) or name not in fit.spec.levels):
        raise unknown("grouping", name, fit.spec.levels)
    return name or next(iter(fit.spec.levels))


def how_integrated(fit: Fitted) -> str:
    outer = fit.facts.outer_factors
    nested = all(first in outer[second] or second in outer[first] for first in outer for second in outer)
    return "quadrature" if nested else "Laplace's approximation"


def _profiled(fit: Fitted, label: str, term: int, effect: int, error: float) -> list[float]:
    """A spread's row of the table, which is kept for saving."""
    if label not in fit.mle.kept:
        if not isinstance(surface := fit.training_data and fit.training_data.surface, IntegratedSurface):
            raise UnsavedLimits('This model was saved without its spreads\' profile limits. Pass interval="wald".')
        varying, own = fit.model.standardisation.varying, grouped_family(fit).triangles.blocks[term]
        assert varying is not None
        to_user = varying[own, own][effect]
        unit = float(np.linalg.norm(to_user))
        value, lower, upper, p_value = profile_spread(
            surface, surface.likelihood.blocks[term], to_user / unit, error / unit
        )
        fit.mle.kept[label] = [value * unit, error if value else np.nan, lower * unit, upper * unit, float(p_value)]
    return fit.mle.kept[label]


def _mle_rows(fit: Fitted, interval: str) -> Iterator[list[float]]:
    """One for each component."""
    wald = fit.mle.interval(grouped_family(fit).variation(fit.model.standardisation, fit.mle.points()))
    rows = iter(zip(wald.value.tolist(), wald.error.tolist(), strict=True))
    for term, group in enumerate(fit.spec.groups):
        spreads = []
        for effect, label in enumerate(group.components[: len(group.columns)]):
            value, error = next(rows)
            if fit.facts.imputation and not value > Z95 * error:  # there is no one likelihood to profile
                spreads.append([value, error, 0, value + Z95 * error, np.nan])
            elif interval == "profile" or not value > Z95 * error:  # near zero, Wald's limits mean nothing
                spreads.append(_profiled(fit, label, term, effect, error))
            else:
                spreads.append([value, error, *(value * np.exp(SIDES * error / value)), np.nan])  # on the log scale
        yield from spreads
        for first, second in zip(*np.triu_indices(len(spreads), 1), strict=True):
            (value, error), defined = next(rows), spreads[first][0] and spreads[second][0]
            if defined and abs(value) < SINGULAR:
                limits = np.tanh(np.arctanh(value) + SIDES * error / (1 - value**2))  # Fisher's z
                yield [value, error, *limits, np.nan]
            else:
                yield [np.sign(value) if defined else np.nan, *[np.nan] * 4]


def _icc(shared: Array, latent: float, spreads: Array) -> Array:
    squares = np.minimum(spreads, 1e100) ** 2
    return squares @ shared / (squares.sum(axis=-1) + latent)


def _median_odds_ratio(factor: int, spreads: Array) -> Array:
    return np.exp(MEDIAN_GAP * spreads[..., factor])


def _plain_measures(fit: Fitted) -> Iterator[tuple[str, Callable[[Array], Array], bool]]:
    """Functions of the spreads (..., factors), and whether each needs only one of them.

    With slopes, how alike two rows are depends on their predictors, so there is no one figure.
    """
    if any(group.slopes for group in fit.spec.groups):
        return
    names = [group.term.name for group in fit.spec.groups]
    for factor, name in enumerate(names):
        # Two rows of one group also share every group that it lies within.
        shared = np.isin(names, fit.facts.outer_factors[name]).astype(float)
        yield f"icc({name})", partial(_icc, shared, LATENT_VARIANCE[fit.family.scale]), len(names) == 1
        if fit.model.constant_ratios:
            yield f"median_odds_ratio({name})", partial(_median_odds_ratio, factor), True


@remembered
def _variation(fit: Fitted, interval: str) -> pd.DataFrame:
    family, names, measures = grouped_family(fit), fit.spec.components, list(_plain_measures(fit))
    rows = np.array(list(_mle_rows(fit, interval))) if fit.estimate.exists else np.full((len(names), 5), np.nan)
    plain = np.full((len(measures), len(COLUMNS)), np.nan)
    for row, (_, measure, has_limits) in zip(plain, measures, strict=True):
        columns = [0, 2, 3] if has_limits else [0]
        row[columns] = measure(rows[:, columns].T)
    index = pd.Index([*names, *(name for name, _, _ in measures)], name="component")
    table = pd.DataFrame(np.vstack([rows, plain]), index, COLUMNS)
    if not fit.posterior:
        return table
    draws, diagnostics = family.variation(fit.model.standardisation, fit.draws()), fit.posterior.diagnostics
    draws = np.column_stack([draws, *(measure(draws) for _, measure, _ in measures)])
    mixed = mixing(draws.reshape(diagnostics.chains, diagnostics.draws, -1))
    return table.assign(**posterior_columns(draws), **mixing_columns(mixed))


def group_variation(fit: Fitted, interval: str) -> pd.DataFrame:
    fit.by_likelihood(interval)  # refuses an unknown one
    table = _variation(fit, "wald" if fit.facts.imputation else interval).copy()
    table.attrs["interval"] = "pooled" if fit.facts.imputation else interval
    return table
