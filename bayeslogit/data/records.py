"""The rows of a table that are observations, and not totals of them."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.data import cells, decoding, numerals, totals
from bayeslogit.data.columns import Columns
from bayeslogit.data.counting import Counting
from bayeslogit.data.kinds import Kind
from bayeslogit.data.missing import NaValues
from bayeslogit.reading import RawRows

MOST_ROWS, MOST_CELLS = 200_000, 2_000_000  # in which totals are looked for; read again for their labels


def _numbers(found: Columns, rows: RawRows, name: str, na_values: NaValues) -> Array:
    column, decimal = cells.column(name, rows.frame[name], as_levels=False), None
    if isinstance(column, cells.Coded):
        decimal = found.marks.settle(name, numerals.bare(cells.texts_of(column)), ".")
    return decoding.numbers(column, Kind("numbers", decimal), na_values.column(name, True)).values


def _counts(found: Columns, rows: RawRows, na_values: NaValues, counting: Counting) -> Array:
    """What a row of totals adds up: any successes, and then the trials or the weights."""
    counted = counting.counted({name: _numbers(found, rows, name, na_values) for name in counting.columns})
    size = np.prod([counted[name] for name in (counting.trials, counting.weights) if name], axis=0)
    is_count = counting.trials and not counting.weights and not (counted[counting.name] % 1 > 0).any()
    return np.nan_to_num(
        np.column_stack([counted[counting.name], size] if is_count else [size]), posinf=0, neginf=0
    ).clip(0)


def records(
    found: Columns, names: Sequence[str], na_values: NaValues, counting: Counting, as_text: Collection[str] = ()
) -> RawRows:
    rows = found.load(names, na_values, as_text)
    if counting.columns and set(counting.columns) <= set(names) and 2 < len(rows.frame.index) <= MOST_ROWS:
        counts = _counts(found, rows, na_values, counting)
        if np.ptp(counts[:, -1]) and counts[:, -1].max() > 1:
            return totals.without_totals(rows, _labelling(found, rows, names, counting), counts)
    if not found.from_file:
        return rows
    return totals.without_summary_rows(rows, found.names.index(counting.name) if counting.name in names else None)


def _labelling(found: Columns, rows: RawRows, used: Sequence[str], counting: Counting) -> pd.DataFrame:
    """The columns that may mark a row as a total. That includes those that the formula leaves out."""
    others = [name for name, count in Counter(found.names).items() if count == 1 and name not in counting.columns]
    if set(others) <= set(used) or len(others) * len(rows.frame.index) > MOST_CELLS:
        return rows.frame[[name for name in used if name in others]]
    return found.load(others, NaValues()).frame[others]
