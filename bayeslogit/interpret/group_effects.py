"""Each group's own effects: as the model has them, and as its rows alone would."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import groups
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.interpret.coefficients import MIXING, mixing_columns, posterior_columns
from bayeslogit.interpret.variation import COLUMNS, grouped_family, known_grouping
from bayeslogit.model import Fitted
from bayeslogit.model.inference import Bayesian
from bayeslogit.posterior.diagnostics import mixing

MIXED_EFFECTS = 2000  # R-hat and ESS take a few milliseconds each
FURTHEST, BISECTIONS = 40.0, 20  # of an unshrunk effect


def in_user_units(fit: Fitted, name: str, effects: Array) -> Array:
    """From (..., all the effects) to one factor's, shape (..., groups, its effects)."""
    varying, blocks = fit.model.standardisation.varying, grouped_family(fit).triangles.blocks
    assert varying is not None
    terms = zip(fit.spec.groups, fit.spec.effect_places, blocks, strict=True)
    found = [effects[..., places] @ varying[own, own].T for group, places, own in terms if group.term.name == name]
    return np.concatenate(found, axis=-1)


def effect_columns(fit: Fitted, name: str) -> list[str]:
    return [column for group in fit.spec.groups if group.term.name == name for column in group.columns]


def group_effects(fit: Fitted, name: str) -> pd.DataFrame:
    """The MLE's are given each group's rows, with the coefficients and spreads held at their estimates."""
    levels, terms = fit.spec.levels[known_grouping(fit, name)], effect_columns(fit, name)
    value, error = np.full((2, len(levels), len(terms)), np.nan)
    if effects := fit.estimate.effects:
        value, error = (
            in_user_units(fit, name, effects.mean),
            np.linalg.norm(in_user_units(fit, name, effects.root), axis=0),
        )
    columns = dict(zip(COLUMNS, (value, error, value - Z95 * error, value + Z95 * error), strict=False))
    if fit.posterior:
        draws = in_user_units(fit, name, fit.draws_with_effects()[:, fit.model.layout.size :])
        columns |= posterior_columns(draws)
        chains = draws.reshape(fit.posterior.diagnostics.chains, -1, value.size) if value.size else draws
        quick = 0 < value.size <= MIXED_EFFECTS
        mixed = mixing_columns(mixing(chains)) if quick else dict.fromkeys(MIXING, np.nan * value)
        columns |= {title: x.reshape(value.shape) for title, x in mixed.items()}
    index = levels.names[levels.order].rename(name)
    by_term = pd.MultiIndex.from_product([index, terms], names=[name, "term"])
    figures = {title: x[levels.order].ravel() for title, x in columns.items()}
    return pd.DataFrame(figures, index if terms == ["Intercept"] else by_term)


class Effect(NamedTuple):
    """One effect of every group, on its working column: so an intercept's is at the centre of the data."""

    column: str
    position: int  # among a row's effects
    places: NDArray[np.intp]  # of the groups', among all the effects
    unit: float  # times this, it's for one of the column's own units


def each_effect(fit: Fitted, name: str) -> list[Effect]:
    varying, blocks = fit.model.standardisation.varying, grouped_family(fit).triangles.blocks
    assert varying is not None
    return [
        Effect(column, at := block.start + j, places[:, j], float(varying[at, at]))
        for group, places, block in zip(fit.spec.groups, fit.spec.effect_places, blocks, strict=True)
        if group.term.name == name
        for j, column in enumerate(group.columns)
    ]


def effect_draws(fit: Fitted, effect: Effect, most: float = np.inf) -> Array:
    """Shape (draws, groups)."""
    return fit.draws_with_effects(most)[:, fit.model.layout.size + effect.places] * effect.unit


def shrunk(fit: Fitted, effect: Effect) -> Array:
    """Each group's estimate and limits, shape (3, groups)."""
    draws = effect_draws(fit, effect, 1000)
    if fit.posterior:
        return Bayesian.of_draws(draws).with_limits
    assert fit.estimate.effects
    return draws + np.outer(
        [0, -Z95, Z95], np.linalg.norm(fit.estimate.effects.root[:, effect.places], axis=0) * effect.unit
    )


def unshrunk(fit: Fitted, name: str, effect: Effect, chosen: NDArray[np.intp]) -> Array:
    """For some groups: the value that best fits each one's own rows, with all else as estimated. It may be infinite."""
    family, size, block = (
        grouped_family(fit),
        fit.model.layout.size,
        fit.training("A group's own estimate").table.sample,
    )
    block, centre = (
        block.take(np.isin(block.structure[groups.role(name)], chosen)),
        fit.draws_with_effects(400).mean(axis=0),
    )
    binomial, source = family.independent_rows(rows := fit.model.rows(block))
    assert rows.groups
    columns, numbers = rows.groups.columns[source], np.asarray(block.structure[groups.role(name)][source], np.intp)
    others = np.delete(columns * centre[size + rows.groups.places[source]], effect.position, axis=1).sum(axis=1)
    rest = (
        binomial.design @ centre[: binomial.design.shape[1]]
        + others
        + (0 if binomial.offset is None else binomial.offset)
    )
    x, found = columns[:, effect.position], np.zeros(len(effect.places))
    for halving in range(1, BISECTIONS + 1):
        slope = np.bincount(numbers, x * family.link.score(rest + x * found[numbers], binomial.counts.T), len(found))
        found += FURTHEST / 2**halving * np.where(slope, np.sign(slope), np.sign(found))  # far out, a slope rounds to 0
    return np.where(np.abs(found) > 0.99 * FURTHEST, np.copysign(np.inf, found), found * effect.unit)[chosen]
