"""The values at which predictors are shown or held."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np

from bayeslogit import labels
from bayeslogit.data import RowBlock, Spec
from bayeslogit.errors import InputError, unknown
from bayeslogit.formula.functions.base import Column
from bayeslogit.interpret.curvature import curvature
from bayeslogit.labels import Label
from bayeslogit.model import Covariates, Fitted

type Profile = dict[str, Label]  # a level or a number for some predictors; the others take their typical values
type Values = Label | Iterable[Label]  # as the user gives them


def known_predictor(spec: Spec, name: str) -> str:
    if not isinstance(name, str) or name not in spec.predictors:
        raise unknown("predictor", name, spec.predictors)
    return name


def is_discrete(covariates: Covariates, name: str) -> bool:
    return covariates.spec.predictors[name].levels is not None or covariates.summaries[name].two_valued


def round_quartiles(covariates: Covariates, name: str) -> list[float]:
    """To the power of ten that is under a fifth of the gap between them. Each stays within the column's range, and
    keeps a digit of its own."""
    predictor, quartiles = covariates.spec.predictors[name], covariates.summaries[name].quartiles or ()
    if covariates.summaries[name].exact_quartiles:
        return list(quartiles)
    found, gap = [], (quartiles[2] - quartiles[0]) / 5
    for x in quartiles:
        finest = min(gap, abs(x), 1 if predictor.is_date else np.inf)
        near = round(x, -int(np.floor(np.log10(finest)))) if finest else x
        found.append(near if predictor.low <= near <= predictor.high else x)
    return found if len(set(found)) == len(set(quartiles)) else list(quartiles)


def typical(covariates: Covariates) -> Profile:
    """Each predictor's median as a round number, or its commonest level."""
    profile: Profile = {}
    for name, predictor in covariates.spec.predictors.items():
        summary = covariates.summaries[name]
        if predictor.levels is not None:
            profile[name] = predictor.levels[int(np.argmax(summary.shares or ()))]
        elif summary.two_valued:
            profile[name] = (
                predictor.high if 2 * (summary.mean or 0) > predictor.low + predictor.high else predictor.low
            )
        else:
            profile[name] = round_quartiles(covariates, name)[1]
    return profile


def settings(covariates: Covariates, name: str, given: Values | None = None) -> list[Label]:
    """The values at which to show a predictor: those given, else its levels, its two values or its quartiles."""
    predictor = covariates.spec.predictors[known_predictor(covariates.spec, name)]
    if given is None:
        if predictor.levels is not None:
            return list(predictor.levels)
        summary = covariates.summaries[name]
        return (
            [predictor.low, predictor.high]
            if summary.two_valued
            else list(dict.fromkeys(round_quartiles(covariates, name)))
        )
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if predictor.levels is not None:
        values = [
            predictor.levels[labels.find(value, predictor.levels, f"level of '{name}' called")] for value in values
        ]
    else:
        if predictor.is_date:
            values = [value if isinstance(value, Real) else labels.day_number(str(value)) for value in values]
        try:  # the command line gives numbers as text
            values = np.asarray_chkfinite(values, float).ravel().tolist()
        except (TypeError, ValueError):
            values = []
    if not values:
        raise InputError(f"'{name}' can't be set to {given!r}. Give one or more of its levels or finite numbers.")
    return list(dict.fromkeys(values))


def spread_out(covariates: Covariates, name: str, given: Values | None = None) -> list[Label]:
    """The same where they are to be compared: with a value from each step, and the range if the quartiles tie."""
    values, predictor = settings(covariates, name, given), covariates.spec.predictors[name]
    if given is not None or is_discrete(covariates, name):
        return values
    values = sorted({*values, *curvature(covariates, name).landmarks})
    return values if len(values) > 1 else list(dict.fromkeys([*values, predictor.low, predictor.high]))


def coded(spec: Spec, name: str, values: Sequence[Label]) -> Column:
    levels = spec.predictors[name].levels
    if levels is None:
        return np.array(values, float)
    positions = {level: code for code, level in enumerate(levels)}
    return np.array([positions[value] for value in values], np.intp)


def as_values(spec: Spec, profiles: Sequence[Profile], defaults: Profile) -> Mapping[str, Column]:
    changed = set().union(*profiles)
    return {
        name: coded(spec, name, [profile.get(name, defaults[name]) for profile in profiles])
        if name in changed
        else np.repeat(coded(spec, name, [defaults[name]]), len(profiles))
        for name in spec.predictors
    }


def rows_at(fit: Fitted, profiles: Sequence[Profile], defaults: Profile) -> RowBlock:
    """With the mean offset, and in no known group. A column that only group effects multiply is at its first level,
    or in the middle of its range."""
    count, spec = len(profiles), fit.spec
    values = {name: np.full(count, 0 if x.levels else (x.low + x.high) / 2) for name, x in spec.inputs.items()}
    offset = np.full(count, fit.facts.mean_offset) if spec.offsets else None
    return RowBlock({**values, **as_values(spec, profiles, defaults)}, np.empty((count, 0)), offset=offset)


def is_curved(covariates: Covariates, name: str) -> bool:
    return not is_discrete(covariates, name) and not curvature(covariates, name).straight


def grid(covariates: Covariates, name: str, count: int = 41) -> list[float]:
    """Even values over the bulk of a numeric predictor's range."""
    predictor = covariates.spec.predictors[known_predictor(covariates.spec, name)]
    if predictor.levels is not None:
        raise InputError(f"'{name}' is categorical, and a curve needs a numeric predictor.")
    lower, _, upper = covariates.summaries[name].quartiles or ()
    reach = 3 * (upper - lower) or np.inf
    return np.linspace(max(predictor.low, lower - reach), min(predictor.high, upper + reach), count).tolist()
