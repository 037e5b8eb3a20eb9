"""What was imputed, beside what is known; and the fit to the complete rows alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import Table
from bayeslogit.data.gaps import evenly
from bayeslogit.errors import InputError, unknown
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit

TABLES = 20


class Values(NamedTuple):
    values: NDArray[np.number]
    trials: Array


def with_gaps(fit: Fitted) -> Table:
    if not (table := fit.training("What was imputed").with_gaps):
        raise InputError('This fit imputed no gaps of its own. That takes missing="impute", and a predictor with gaps.')
    return table


def known_and_imputed(fit: Fitted, name: str) -> tuple[Values, Values]:
    """The imputed ones are those of several completed tables."""
    table, completions = with_gaps(fit), fit.training("What was imputed").completions
    if name not in table.gaps:
        raise unknown("predictor with gaps called", name, table.gaps)
    known, rows = table.sample.having(name), np.flatnonzero(table.sample.lacking([name]))
    imputed = [completions[at].values[name][rows] for at in evenly(len(completions), TABLES)]
    trials = np.tile(table.sample.trials[rows], len(imputed))
    return Values(known.values[name], known.trials), Values(np.concatenate(imputed), trials)


def imputed_values(fit: Fitted) -> pd.DataFrame:
    """Means, or each level's share."""
    rows = {}
    for name, count in with_gaps(fit).gaps.items():
        levels, sides = fit.spec.predictors[name].levels, known_and_imputed(fit, name)
        for code, label in enumerate([f"{name}[{level}]" for level in levels] if levels else [name]):
            rows[label] = [count, *(np.average(x == code if levels else x, weights=trials) for x, trials in sides)]
    return pd.DataFrame.from_dict(rows, "index", columns=["gaps", "known", "imputed"]).rename_axis("predictor")


@remembered
def complete_rows(fit: Fitted) -> Fitted:
    """The MLE that `missing="drop"` gives, with the same knots and levels."""
    table = with_gaps(fit)
    counts = table.sample.counts * ~table.sample.lacking(table.gaps)[:, None]
    if not counts.any(axis=0).all():
        raise InputError("They don't have every class." if counts.any() else "No row is complete.")
    return refit(fit, table.with_rows(table.with_counts(counts).sample), None)
