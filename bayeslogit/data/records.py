"""The rows of a table that are observations, and not totals of them."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import cells, decoding, numerals, summary_rows, totals
from bayeslogit.data.column_types import ColumnType
from bayeslogit.data.columns import Columns
from bayeslogit.data.counting import PRINTED, Counting
from bayeslogit.data.missing import NaValues
from bayeslogit.errors import InputError
from bayeslogit.reading import RawRows
from bayeslogit.reading.rows import EDGE_ROWS


def numbers_of(found: Columns, rows: RawRows, name: str, na_values: NaValues) -> Array:
    column, decimal = cells.column(name, rows.frame[name], as_levels=False), None
    if isinstance(column, cells.Coded):
        decimal = found.marks.settle(name, numerals.bare(cells.texts_of(column)), ".")
    return decoding.numbers(column, ColumnType("numbers", decimal), na_values.column(name, True)).values


def _counts(found: Columns, rows: RawRows, na_values: NaValues, counting: Counting) -> totals.Counts:
    """What a row of totals adds up: any successes, and then the trials or the weights."""
    counted = counting.counted({name: numbers_of(found, rows, name, na_values) for name in counting.columns})
    size = np.prod([counted[name] for name in (counting.trials, counting.weights) if name], axis=0)
    sizes = totals.Counts.of_sizes(size)
    if not counting.trials or counting.weights:
        return sizes
    successes = counted[counting.name]
    if counting.given_trials and any("%" in str(cell) for cell in rows.frame[counting.name].iloc[:EDGE_ROWS]):
        return sizes.with_successes(successes / 100 * size, PRINTED)
    if (successes % 1 > 0).any():
        return sizes.with_successes(successes * size, PRINTED)
    return sizes.with_successes(successes, 0)


def _check_outline(rows: RawRows, names: Sequence[str]) -> None:
    """A pivot table writes a label once, over its rows. Dropped as incomplete, most of the table would be lost."""
    for name in names if len(rows.frame.index) <= totals.MOST_SCANNED else ():
        column = rows.frame[name]
        filled = np.flatnonzero(column.notna() & (column != ""))
        step = len(column) // max(len(filled), 1)
        if len(filled) > 1 < step and np.array_equal(filled, np.arange(0, len(column), step)):
            raise InputError(
                f"'{name}' is filled only once in every {step} rows, as a pivot table's labels are. Repeat each label "
                "in the rows below it."
            )


def _labelling(found: Columns, used: Sequence[str], counting: Counting) -> list[str]:
    """The columns that may mark a row as a total: those that the formula leaves out too, bar measurements."""
    top, repeats = found.source.top, Counter(found.names)

    def is_measurement(at: int) -> bool:
        values = {row[at] for row in top}
        return 2 * len(values) > len(top) >= totals.MOST_LABELS and all(value[-1:].isdigit() for value in values - {""})

    return [
        name
        for at, name in enumerate(found.names)
        if repeats[name] == 1 and name not in counting.columns and (name in used or not is_measurement(at))
    ]


def records(
    found: Columns, names: Sequence[str], na_values: NaValues, counting: Counting, as_text: Collection[str] = ()
) -> RawRows:
    has_counts = counting.columns and set(counting.columns) <= set(names)
    labelling = _labelling(found, names, counting) if has_counts else []
    rows = found.load(list(dict.fromkeys([*names, *labelling])), na_values, as_text)
    if has_counts and len(rows.frame.index) > 2:
        counts = _counts(found, rows, na_values, counting)
        if np.ptp(counts.values[:, -1]) and counts.values[:, -1].max() > 1:
            rows = totals.without_totals(rows, rows.frame[labelling], counts)
            _check_outline(rows, [name for name in names if name in labelling and found.from_file])
            return rows
    if not found.from_file:
        return rows
    return summary_rows.without_summary_rows(rows, found.names.index(counting.name) if counting.name in names else None)
