"""An exposure's odds ratio in subgroups. Each way of splitting the rows adds one interaction to the model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError
from bayeslogit.formula.syntax import quoted
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Contrast, Plan
from bayeslogit.interpret.predictor_values import coded, is_discrete, known_predictor, settings
from bayeslogit.interpret.ratios import log_ratios, sampled_alike
from bayeslogit.interpret.term_tests import term_tests
from bayeslogit.interpret.wording import plain
from bayeslogit.labels import Label
from bayeslogit.model import Fitted
from bayeslogit.model.fitting import refit
from bayeslogit.model.pooling import pooled_like
from bayeslogit.progress import tracked

COUNTS = ["events_exposed", "n_exposed", "events_reference", "n_reference"]


class Subgroup(NamedTuple):
    label: str  # as in the index
    caption: str
    value: Label  # one that its rows have
    low: float  # they are above this code or number,
    high: float  # and up to this


class Found(NamedTuple):
    table: pd.DataFrame
    captions: list[tuple[str, Contrast, str]]  # each row's column, contrast, and subgroup in words


def _split(fit: Fitted, name: str, median: Label, naming: Naming) -> tuple[str, list[Subgroup]]:
    """The factor that makes the subgroups, as it would be typed. A measurement is split at its median."""
    if is_discrete(fit.covariates, name):
        values = settings(fit.covariates, name)
        typed = next((x.node.text for x in fit.spec.factors if x.predictors == (name,) and x.is_column), quoted(name))
        return typed, [
            Subgroup(f"{name}={plain(value)}", naming.setting(name, value), value, np.nextafter(code, -np.inf), code)
            for value, code in zip(values, coded(fit.spec, name, values).astype(float), strict=True)
        ]
    (cut,), predictor = np.asarray([median], float).tolist(), fit.spec.predictors[name]
    cut, column = predictor.low if cut >= predictor.high else cut, naming.column(name)
    lower = f"{column} {'= ' * (cut == predictor.low)}{naming.between(name, -np.inf, cut)}"
    return f"I({quoted(name)} > {cut!r})", [
        Subgroup(f"{name}<={plain(cut)}", lower, cut, -np.inf, cut),
        Subgroup(f"{name}>{plain(cut)}", f"{column} {naming.between(name, cut, np.inf)}", predictor.high, cut, np.inf),
    ]


def _counts(fit: Fitted, name: str, pairs: list[tuple[Contrast, Subgroup]], block: RowBlock) -> Array:
    """Shape (pairs, the exposed and the reference, classes). A measured exposure's rows all count as exposed."""
    found = np.zeros((len(pairs), 2, len(fit.classes)))
    for at, (one, group) in enumerate(pairs):
        inside = (block.values[name] > group.low) & (block.values[name] <= group.high)
        for other, value in one.stratum:
            if other != one.predictor and is_discrete(fit.covariates, other):
                inside &= block.values[other] == coded(fit.spec, other, [value])[0]
        if is_discrete(fit.covariates, one.predictor):
            arms = block.values[one.predictor] == coded(fit.spec, one.predictor, [one.value, one.base])[:, None]
        else:
            arms = np.array([~block.lacking([one.predictor]), np.zeros(len(block), bool)])
        found[at] = (arms & inside) @ block.observed
    return found


def _by_one(fit: Fitted, plan: Plan, exposure: str, name: str, interval: str, naming: Naming) -> Found:
    factor, groups = _split(fit, name, plan.held[name], naming)
    own = next((term for term in fit.spec.terms if term.predictors == (exposure,)), None)
    table = fit.training("Subgroups").table
    spec = fit.spec.plus(
        f"{factor} + {':'.join(x.node.text for x in own.factors) if own else quoted(exposure)}:{factor}"
    )
    wider = sampled_alike(fit, pooled_like(fit, refit(fit, replace(table, spec=spec), None)))
    # The exposure's other moderators keep their strata, since its odds ratio differs between those too.
    contrasts = dict.fromkeys(
        replace(one, stratum=tuple(pair for pair in one.stratum if pair[0] != name))
        for one in plan.contrasts
        if one.predictor == exposure
    )
    pairs = [(one, group) for one in contrasts for group in groups]
    within = [replace(one, stratum=(*one.stratum, (name, group.value))) for one, group in pairs]
    labels = [
        f"{one.label} | {group.label}" if len(contrasts) > 1 or one.stratum else group.label for one, group in pairs
    ]
    found = log_ratios(wider, within, plan.held).table(labels, interval, "subgroup")
    counts = fit.training("Subgroups").observed.blocks.total(partial(_counts, fit, name, pairs))
    events = (
        counts[..., 1:] if fit.model.n_equations == len(fit.classes) - 1 else np.full((*counts.shape[:2], 1), np.nan)
    )
    both = np.stack(np.broadcast_arrays(events.transpose(2, 0, 1), counts.sum(axis=-1)), axis=-1)
    found.loc[np.tile(~counts.any(axis=(1, 2)), len(found) // len(pairs))] = np.nan  # no row is like that
    found[COUNTS] = both.reshape(len(found), -1)
    added = [term for term in spec.terms if set(term.predictors) == {exposure, name}][-1:]
    testable = wider.estimate.parameters is not None
    found["p_interaction"] = term_tests(wider, added)["p_value"].iloc[0] if testable else np.nan
    found.attrs = {}  # they describe one model
    return Found(found, [(name, one, group.caption) for one, group in pairs] * fit.model.n_equations)


def subgroups(fit: Fitted, plan: Plan, exposure: str, by: Sequence[str], interval: str, naming: Naming) -> Found:
    names = list(dict.fromkeys(by))
    if fit.family.generative:
        raise InputError(f"Subgroups need an interaction, and so a regression, and not {fit.family.title}.")
    if not names or known_predictor(fit.spec, exposure) in names:
        raise InputError(f"by= lists the columns that make the subgroups, other than '{exposure}'.")
    if absent := [name for name in names if name not in fit.spec.predictors]:
        raise InputError(f"'{absent[0]}' isn't in the model, so it can't make subgroups. Add it to the formula.")
    each = [_by_one(fit, plan, exposure, name, interval, naming) for name in tracked("Fitting subgroups", names)]
    return Found(pd.concat([one.table for one in each]), [caption for one in each for caption in one.captions])
