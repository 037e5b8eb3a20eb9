"""Columns that the formula leaves out, and whose values repeat: they may name groups. Only the first rows are read."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.data import cells
from bayeslogit.data.columns import Columns
from bayeslogit.data.missing import Missing, NaValues
from bayeslogit.errors import InputError

MOST_BYTES, MOST_CELLS, ROWS = 2**21, 1_000_000, (1000, 50_000)  # the rows are as many as make those cells
LEAST_GROUPS = 5  # a column with fewer values is a predictor
LEAST_REPEATS = 10  # rows that share their value with an earlier one
_FRACTION = r"^\s*[-+−]?\d*[.,]\d+\s*%?$"


class Repeating(NamedTuple):
    codes: NDArray[np.intp]  # for the table's first rows; -1 for a gap
    is_ordered: bool  # the codes follow the order of numbers, so it could be a measurement


def _repeating(series: pd.Series, missing: Missing) -> Repeating | None:
    column = cells.column(missing.name, series, as_levels=True)
    if isinstance(column, cells.Coded):
        if np.count_nonzero(column.codes >= 0) - len(column.distinct) < LEAST_REPEATS:
            return None
        gaps = np.asarray(pd.Series(column.labels(), dtype="str").str.strip().isin(["", *missing.tokens]))
        found = Repeating(column.spread(np.where(gaps, -1, np.arange(len(gaps))), -1), is_ordered=column.ordered)
    else:
        found = Repeating(pd.factorize(missing.blank_out(column), sort=True)[0], is_ordered=True)
    sizes = np.bincount(found.codes + 1)[1:]
    count = np.count_nonzero(sizes)
    return found if count >= LEAST_GROUPS and sizes.sum() - count >= LEAST_REPEATS else None


def _is_measured(top: pd.Series) -> bool:
    if top.dtype.kind == "f":
        return bool((top.to_numpy(float, na_value=0) % 1 > 0).any())
    return isinstance(top.dtype, pd.StringDtype) and bool(top.str.match(_FRACTION).any())


def repeating_columns(
    found: Columns, used: Collection[str], na_values: NaValues, index: pd.Index, kept: NDArray[np.bool_]
) -> dict[str, Repeating]:
    """`index` is that of the rows that were read, and `kept` marks those that are in the table."""
    names = [name for name, count in Counter(found.names).items() if count == 1 and name not in used]
    if not names:
        return {}
    frame, columns = found.first_rows(names, na_values, MOST_BYTES), {}
    with np.errstate(invalid="ignore"):
        names = [name for name in names if not _is_measured(frame[name].iloc[:20])]
    most = int(np.clip(MOST_CELLS / max(len(names), 1), *ROWS))
    rows = np.flatnonzero(kept[:most])
    if not index[:most].equals(frame.index[:most]) and index.is_unique and frame.index.is_unique:
        rows = frame.index.get_indexer(index[rows])  # some rows of totals are gone
    rows = rows[(rows >= 0) & (rows < len(frame))]
    for name in names:
        with suppress(InputError):  # what can't be read as labels names no groups
            columns[name] = _repeating(frame[name].iloc[rows], na_values.column(name, from_file=True))
    return {name: column for name, column in columns.items() if column}
