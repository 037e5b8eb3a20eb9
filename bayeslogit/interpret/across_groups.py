"""From one group to the population of them: odds ratios averaged over the groups, and the range of groups' risks."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.data import groups
from bayeslogit.interpret.group_effects import each_effect
from bayeslogit.interpret.plan import Plan
from bayeslogit.interpret.predictor_values import rows_at
from bayeslogit.interpret.ratios import log_ratios
from bayeslogit.interpret.variation import grouped_family
from bayeslogit.likelihood.rows import InGroups
from bayeslogit.model import Fitted
from bayeslogit.model.quantities import Nonlinear

BEYOND = 0.1  # the share of groups below a low one, and above a high one
ROWS, DRAWS = 500, 1000


def middle_cut(fit: Fitted) -> int:
    """The one that comes nearest to halving the observations, from 0. Two classes have only one."""
    return int(np.abs(np.cumsum(fit.facts.totals)[:-1] - sum(fit.facts.totals) / 2).argmin())


def population_ratios(fit: Fitted, plan: Plan) -> pd.DataFrame:
    """Each compares the odds of two risks that are averaged over the groups, with the other predictors held."""
    family, model = grouped_family(fit), fit.model
    profiles = [profile for one in plan.contrasts for profile in one.profiles()]
    with np.errstate(all="ignore"):  # a profile may lie where a term is undefined
        rows = model.rows(rows_at(fit, profiles, plan.held))

    def log_ratio(parameters: Array) -> Array:
        with np.errstate(all="ignore"):
            log_odds = family.link.log_odds(
                family.linear_predictor(model.layout.split(parameters), rows)[:, middle_cut(fit)]
            )
            return log_odds[:, ::2] - log_odds[:, 1::2]

    within = log_ratios(fit, plan.contrasts, plan.held)
    table = within.table(plan.labels, "wald", quantity=Nonlinear(log_ratio, len(plan.contrasts)))
    return table.drop(columns="p_above_1", errors="ignore").add_prefix("population_")


def low_and_high_risks(fit: Fitted, name: str) -> Array:
    """Of being above the middle cut, for the same mix of rows in a low group and in a high one of this factor.

    A group has the effects of those that it lies within too.
    With slopes, the groups are those whose effects are likeliest, given how far they move the average row.
    """
    family, (block, _) = grouped_family(fit), fit.training("The range of risks").some_rows(ROWS)
    rows, parameters = fit.model.rows(groups.as_new(block, fit.spec.levels)), fit.draws(DRAWS)
    assert rows.groups
    columns = rows.groups.columns
    effects = (effect for factor in fit.facts.outer_factors[name] for effect in each_effect(fit, factor))
    own = np.isin(np.arange(columns.shape[1]), [effect.position for effect in effects])
    loadings = family.triangles.matrix(fit.model.layout.split(parameters)["spreads"])
    along = np.vecmat(own * np.average(columns, axis=0, weights=block.trials), loadings)
    step = np.matvec(loadings, along / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-6))
    rows = replace(rows, groups=InGroups(columns, np.tile(np.where(own, np.arange(len(own)), -1), (len(rows), 1))))
    risks = []
    for z in (ndtri(BEYOND), -ndtri(BEYOND)):
        above = fit.model.proba(np.hstack([parameters, z * step]), rows)[..., middle_cut(fit) + 1 :].sum(axis=-1)
        risks.append(np.median(np.average(above, axis=1, weights=block.trials)))
    return np.array(risks)
