"""Each cut's own odds ratios, from a logistic regression of the classes above it against those below."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError
from bayeslogit.families import Options, choose_family, with_groups
from bayeslogit.interpret.plan import Plan
from bayeslogit.interpret.ratios import log_ratios
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import maximised
from bayeslogit.model.pooling import pooled_like


def _split(k: int, block: RowBlock) -> RowBlock:
    return replace(block, counts=np.asfortranarray(np.add.reduceat(block.counts, [0, k], axis=1)))


@remembered
def _from_class(fit: Fitted, k: int) -> Fitted:
    table = fit.training("Each cut's own odds ratio").table
    spec = replace(table.spec, outcome=replace(table.spec.outcome, classes=(False, True), order=None))
    blocks, totals = table.blocks.map(partial(_split, k)).keep(), np.add.reduceat(table.totals, [0, k])
    binary = replace(table, spec=spec, blocks=blocks, sample=_split(k, table.sample), totals=totals)
    family = choose_family("logistic")
    try:
        return pooled_like(fit, maximised(binary, with_groups(family, spec), Options()), partial(_split, k))
    except InputError as error:
        raise InputError(f"The cut below '{fit.classes[k]}' can't be fitted on its own. {error}") from error


def cut_odds_ratios(fit: Fitted, plan: Plan, interval: str, classes: list[int] | None = None) -> pd.DataFrame:
    """For each of these classes or higher; by default, for every class but the lowest."""
    if not fit.family.cumulative:
        raise InputError(f'Only model="ordinal" has cuts, and this is {fit.family.title}.')
    interval = "wald" if fit.facts.imputation else interval
    tables = {
        fit.classes[k]: log_ratios(_from_class(fit, k), plan.contrasts, plan.held).table(plan.labels, interval)
        for k in classes or range(1, len(fit.classes))
    }
    return pd.concat(tables, names=["class"])
