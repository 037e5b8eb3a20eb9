"""Matched sets: which one each row is in, and which of them say anything."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.data import cells
from bayeslogit.data.group_levels import name_key
from bayeslogit.data.missing import PLACEHOLDER, Missing
from bayeslogit.data.numerals import matches
from bayeslogit.data.row_block import RowBlock
from bayeslogit.errors import InputError, Notice
from bayeslogit.reading import RawRows


def _coded_names(column: cells.Coded, missing: Missing) -> tuple[NDArray[np.intp], list[str]]:
    names = column.labels()
    gaps = missing.among_labels(names)
    if (
        missing.everywhere != ()
    ):  # a placeholder would join unrelated rows, unless the user says that nothing is missing
        gaps = gaps | matches(cells.texts_of(column), PLACEHOLDER)
    merged, keys = pd.factorize(np.array([name_key(name) for name in names], object))
    return column.spread(np.where(gaps, -1, merged), -1), keys.tolist()


def set_codes(rows: RawRows, missing: Missing) -> NDArray[np.intp]:
    """Each row's set or group, or -1 for a gap. Spellings are merged as those of levels are."""
    column = cells.column(missing.name, rows.frame[missing.name], as_levels=True)
    if isinstance(column, cells.Coded):
        return _coded_names(column, missing)[0]
    return pd.factorize(missing.blank_out(column))[0]


def codes_and_keys(rows: RawRows, missing: Missing) -> tuple[NDArray[np.intp], list[str]]:
    """The same, with the key of the name that each code stands for."""
    column = cells.column(missing.name, rows.frame[missing.name], as_levels=True)
    coded = column if isinstance(column, cells.Coded) else cells.coded_numbers(missing.blank_out(column))
    return _coded_names(coded, missing)


def any_member(codes: NDArray[np.intp]) -> NDArray[np.intp]:
    """One row of each set or group, by its code."""
    rows = np.zeros(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def varies_within(codes: NDArray[np.intp], x: NDArray[np.number]) -> bool:
    return bool((x[any_member(codes)][codes] != x).any())


def _check_counts(name: str, block: RowBlock, sets: NDArray[np.intp], weights: str | None) -> None:
    if (block.counts % 1).any():
        raise InputError(f"The conditional likelihood counts people, and the weights in '{weights}' aren't whole.")
    own = block.trials if block.repeats is None else block.repeats
    if weights and own.max() > 1 and not varies_within(sets, own):
        raise InputError(
            f"'{weights}' is the same throughout each set of '{name}', so it may count whole sets, and not people in "
            "one set. For whole sets, repeat them and give each copy its own name. For people, repeat the rows."
        )


def informative(name: str, block: RowBlock, weights: str | None) -> tuple[RowBlock, list[Notice]]:
    """The rows of the sets that have both a case and a control, with those sets numbered from 0."""
    sets = np.asarray(block.structure["set"], np.intp)
    _check_counts(name, block, sets, weights)
    classes = np.sum([np.bincount(sets, counts) > 0 for counts in block.counts.T], axis=0)
    if not (useful := classes > 1).any():
        raise InputError(
            f"No set of '{name}' has both a case and a control, so there is nothing to compare. matched= takes the "
            "column that the members of a set share."
        )
    kept, notices = useful[sets], []
    if count := np.count_nonzero(classes == 1):
        message = (
            f"Set aside {count:,} of the {np.count_nonzero(classes):,} sets of '{name}', "
            f"with {np.count_nonzero(~kept):,} rows, because all their members have the same outcome. "
            "Such sets say nothing of the odds ratios."
        )
        notices.append(Notice("uninformative_sets", message))
        block = block.take(kept)
    return replace(block, structure={"set": (np.cumsum(useful) - 1)[sets[kept]]}), notices
