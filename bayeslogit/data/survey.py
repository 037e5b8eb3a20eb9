"""A survey's design: each row's sampling weight, stratum and cluster."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data.missing import NaValues
from bayeslogit.data.row_block import CLUSTER, WEIGHT, RowBlock
from bayeslogit.data.sets import any_member, set_codes
from bayeslogit.errors import InputError
from bayeslogit.reading import RawRows

type Codes = NDArray[np.intp]

DIGITS = 12  # of a scaled weight, so that neither its scale nor rounding shows in a result


@dataclass(frozen=True, repr=False)
class Survey:
    """How the rows were sampled. Clusters are numbered within strata, and taken to be drawn with replacement.

    Parameters
    ----------
    weights
        The column of sampling weights, on any scale.
    strata
        The column of strata.
    clusters
        The column of first-stage clusters. Without it, each row was drawn on its own.
    subset
        A condition, as in `I()`, for the rows to analyse. The others still count in the design.
    """

    weights: str | None = None
    strata: str | None = None
    clusters: str | None = None
    subset: str | None = None

    def __post_init__(self) -> None:
        for option, given in vars(self).items():
            if given is not None and not (isinstance(given, str) and given):
                what = 'a condition, such as "age >= 18"' if option == "subset" else "the name of one column"
                raise InputError(f"A survey's {option}= takes {what}, and not {type(given).__name__}.")
        if not self.columns:
            raise InputError("A survey needs at least one of weights=, strata= and clusters=.")

    def __repr__(self) -> str:
        return f"bl.Survey({', '.join(f'{name}={given!r}' for name, given in vars(self).items() if given)})"

    @property
    def columns(self) -> tuple[str, ...]:
        return (*filter(None, [self.weights]), *self.identifiers)

    @property
    def identifiers(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.strata, self.clusters)))


class Frequencies(str):
    """For `weights=`: a column that counts observations even where it isn't whole, as `sample_weight` does."""

    def __repr__(self) -> str:
        return f"bl.Frequencies({str(self)!r})"


def as_survey(survey: Survey | None, clusters: str | None) -> Survey | None:
    """What `survey=` and `clusters=` mean together."""
    if survey is not None and not isinstance(survey, Survey):
        raise InputError('survey= takes a design, such as bl.Survey(weights="w", strata="region", clusters="town").')
    if survey and clusters is not None:
        raise InputError("Give the clusters once, inside the design: bl.Survey(..., clusters=...).")
    return survey if clusters is None else Survey(clusters=clusters)


class Design(NamedTuple):
    """For every row that was read."""

    weights: Array
    clusters: Codes
    strata: Codes  # of each cluster

    def applied(self, block: RowBlock, rows: NDArray[np.intp]) -> RowBlock:
        """To a block of these rows. Its counts become weighted, and still add up to its observations."""
        weights, trials = self.weights[rows] / self.weights[rows].max(), block.trials
        weights = (weights * trials.sum() / (weights @ trials)).round(DIGITS).clip(10.0**-DIGITS)
        repeats = block.repeats if (weights == 1).all() else weights if trials.max() > 1 else None
        structure = {**block.structure, CLUSTER: self.clusters[rows], WEIGHT: weights}
        return replace(
            block, counts=np.asfortranarray(block.counts * weights[:, None]), repeats=repeats, structure=structure
        )


def _refuse(rows: RawRows, name: str, wrong: NDArray[np.bool_], problem: str) -> None:
    if wrong.any():
        raise InputError(
            f"'{name}' {problem.format(f'{wrong.sum():,} of the rows, first in {rows.where(int(wrong.argmax()))}')}"
        )


def read_design(survey: Survey, rows: RawRows, weights: Array | None, na_values: NaValues, from_file: bool) -> Design:
    """A row with no weight, or a weight of zero, isn't in the sample; so it needs no stratum or cluster."""
    weights = np.ones(len(rows.frame.index)) if weights is None else weights
    if name := survey.weights:
        _refuse(
            rows,
            name,
            np.isnan(weights),
            "isn't a number in {}. If those rows aren't in the sample, give them a weight of 0.",
        )
        _refuse(
            rows, name, (weights < 0) | np.isinf(weights), "is negative or infinite in {}. A sampling weight can't be."
        )
    codes = {name: set_codes(rows, na_values.column(name, from_file)) for name in survey.identifiers}
    for name, own in codes.items():
        _refuse(
            rows,
            name,
            (own < 0) & (weights > 0),
            "is missing in {}. The design needs it in every row: fill that in, or remove those rows.",
        )
    strata = codes[survey.strata] if survey.strata else np.zeros(len(weights), np.intp)
    within = codes[survey.clusters] if survey.clusters else np.arange(len(weights))
    placed, clusters = (strata >= 0) & (within >= 0), np.full(len(weights), -1)
    if not (weights > 0).any():
        raise InputError(f"No row counts for anything: '{survey.weights}' is 0 in all of them.")
    clusters[placed] = pd.factorize(strata[placed] * (within.max() + 1) + within[placed])[0]
    members = np.flatnonzero(placed)[any_member(clusters[placed])]
    return Design(weights, clusters, pd.factorize(strata[members])[0])


def check_strata(survey: Survey, design: Design, rows: RawRows) -> None:
    unit = f"cluster of '{survey.clusters}'" if survey.clusters else "row"
    if len(design.strata) == 1:
        raise InputError(f"There is only one {unit}, so nothing shows how much a sample could vary.")
    if len(lone := np.flatnonzero(np.bincount(design.strata)[design.strata] == 1)):
        example = rows.frame[survey.strata].iloc[int((design.clusters == lone[0]).argmax())]
        raise InputError(
            f"There is only one {unit} in {len(lone):,} of the strata of '{survey.strata}', such as '{example}', so "
            "nothing shows how much a sample there could vary. Merge each with a similar stratum. "
            "If you filtered the rows, pass them all, and choose some with subset=."
        )
