"""Which of the rows that were read are in a survey's analysis, and what to say of weights that may be a survey's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.data.columns import Columns
from bayeslogit.data.conditions import as_condition, holds_in
from bayeslogit.data.counting import Counting
from bayeslogit.data.merging import patterns
from bayeslogit.data.missing import NaValues
from bayeslogit.data.records import numbers_of
from bayeslogit.data.row_block import CLUSTER, RowBlock
from bayeslogit.data.survey import Design, Frequencies, Survey, check_strata, read_design
from bayeslogit.data.table import FEW_VALUES
from bayeslogit.errors import InputError, Notice, refuse_first
from bayeslogit.reading import RawRows

LONG_TABLE = 100  # rows: a table of frequencies with so many would have a cell of 1, or no measured value


class Domain(NamedTuple):
    design: Design
    rows: RawRows  # those to analyse
    positions: NDArray[np.intp]  # of those, in the design


def columns_for(survey: Survey | None) -> tuple[str, ...]:
    return (*survey.columns, *(as_condition(survey.subset).columns if survey.subset else ())) if survey else ()


def refuse_with_survey(survey: Survey, counting: Counting, remote: bool, matched: bool, groups: bool) -> None:
    causes = {
        "Surveys, clusters and weights that aren't whole need the rows in memory, and this data is on Dask. Use "
        ".compute().": remote,
        "Matched sets take no survey design, clusters or weights that aren't whole.": matched,
        "Group effects take no survey design, clusters or weights that aren't whole. For the population's odds "
        "ratios, leave out the group terms and name the groups as clusters.": groups,
    }
    if counting.weights and (survey.weights or not survey.clusters):
        raise InputError(
            f"weights= says that each row of '{counting.weights}' stands for several observations, which a survey "
            "allows only with clusters and no weights of its own. Put sampling weights in bl.Survey(weights=...)."
        )
    refuse_first(causes)


def domain(survey: Survey, found: Columns, rows: RawRows, na_values: NaValues) -> Domain:
    weights = numbers_of(found, rows, survey.weights, na_values) if survey.weights else None
    design = read_design(survey, rows, weights, na_values, found.from_file)
    check_strata(survey, design, rows)
    inside, notices = design.weights > 0, list(rows.notices)
    if not inside.all():
        message = f"Left out {np.count_nonzero(~inside):,} of {len(inside):,} rows, in which '{survey.weights}' is 0."
        notices.append(Notice("empty_rows", message))
    if survey.subset:
        holds, known = holds_in(as_condition(survey.subset), found, rows, na_values)
        if unknown := np.count_nonzero(inside & ~known):
            message = f"Left out {unknown:,} rows with a gap in a column of the subset, {survey.subset}."
            notices.append(Notice("dropped_rows", message))
        inside &= holds
        if not inside.any():
            raise InputError(f"No row is in the subset, {survey.subset}.")
    frame = rows.frame if inside.all() else rows.frame.set_axis(rows.numbers)[inside]
    return Domain(design, replace(rows, frame=frame, notices=tuple(notices)), np.flatnonzero(inside))


def as_sampling_weights(name: str, survey: Survey | None) -> tuple[Survey, Notice]:
    message = f"The weights in '{name}' aren't whole numbers, so they are taken as sampling weights."
    if not survey:
        message += f" If there are strata or clusters, give those too: survey=bl.Survey(weights={name!r}, ...)."
    return replace(survey, weights=name) if survey else Survey(name), Notice("fractional_weights", message)


def weight_notices(counting: Counting, block: RowBlock) -> list[Notice]:
    """Whole weights are frequencies. But many rows of individuals, none of whom counts once, look like a survey."""
    name = counting.weights
    if not name or isinstance(name, Frequencies) or len(block) < LONG_TABLE or CLUSTER in block.structure:
        return []
    if (weights := block.trials if block.repeats is None else block.repeats).min() <= 1:
        return []
    measured = any(
        x.dtype.kind == "f" and len(np.unique(x)) > max(FEW_VALUES, len(x) / 10) for x in block.values.values()
    )
    if not measured and (patterns(block).max() + 1) * block.counts.shape[1] > len(block) / 2:
        return []
    message = (
        f"The weights in '{name}' are taken as frequencies, so {len(block):,} rows count as {weights.sum():,.0f}. If "
        f"they are a survey's, the intervals are far too narrow: use survey=bl.Survey(weights={name!r}) instead."
    )
    return [Notice("survey_weights", message)]
