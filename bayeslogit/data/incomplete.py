"""The rows that were left out for their gaps, as far as they are known."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data import cleaning
from bayeslogit.data.cells import Coded, Column, coded_numbers
from bayeslogit.data.outcome import Outcome
from bayeslogit.data.predictors import Predictor
from bayeslogit.errors import Notice, listing


class Incomplete(NamedTuple):
    gaps: pd.DataFrame  # whether each row lacks each column that has gaps
    values: dict[
        str, Array
    ]  # each predictor's numbers or codes; NaN for a gap, and -1 for a level that only these have
    counts: Array  # of each class; none where the outcome is unknown
    observations: Array  # that each row stands for; 1 where that is unknown
    weights: Array  # a survey's, or 1


def _values(predictor: Predictor, column: Column) -> Array:
    found, known = np.full(len(gaps := cleaning.gaps_in(column)), np.nan), ~gaps
    if known.any():
        found[known] = cleaning.recoded(predictor, column[known])
    return np.where(np.isfinite(found), found, np.nan)


def lost_levels(part: cleaning.Clean, predictors: Mapping[str, Predictor]) -> Iterator[Notice]:
    for name, column in part.incomplete.items():
        if name in predictors and predictors[name].levels:
            coded = column if isinstance(column, Coded) else coded_numbers(column[~np.isnan(column)])
            labels = coded.labels(np.unique(coded.codes[coded.codes >= 0]))
            if lost := list(compress(labels, predictors[name].codes(labels) < 0)):
                message = f"Every row in which '{name}' is {listing(lost, 5)} has a gap, so the model leaves that out."
                yield Notice("lost_levels", message)


def incomplete_rows(
    part: cleaning.Clean, outcome: Outcome, predictors: Mapping[str, Predictor], weights: Array | None
) -> Incomplete | None:
    """`weights` has a sampling weight for each row that was read."""
    if not (columns := part.incomplete):
        return None
    gaps, counting = (
        pd.DataFrame({name: cleaning.gaps_in(columns[name]) for name in part.summary.dropped}),
        outcome.counting,
    )
    labelled = ~gaps.filter([*counting.response.columns, *counting.columns, outcome.name]).any(axis=1).to_numpy()
    counts, observations = np.zeros((len(gaps), len(outcome.classes))), np.ones(len(gaps))
    if labelled.any():
        counts[labelled] = outcome.counts(
            cleaning.left_values(outcome, {name: x[labelled] for name, x in columns.items()})
        )
    for name in filter(None, (outcome.trials, outcome.weights)):
        size = columns[name]
        assert not isinstance(size, Coded)
        observations *= np.nan_to_num(size, nan=1)
    values = {name: _values(predictor, columns[name]) for name, predictor in predictors.items()}
    return Incomplete(
        gaps, values, counts, observations, np.ones(len(gaps)) if weights is None else weights[~part.complete]
    )
