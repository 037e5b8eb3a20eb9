"""A column's cells as the numbers, dates or levels that it holds. Training rows and new rows both pass through here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import dates, numerals
from bayeslogit.data.cells import Coded, Column, texts_of
from bayeslogit.data.column_types import ColumnType
from bayeslogit.data.missing import Missing


class Numbers(NamedTuple):
    values: Array  # NaN where missing or unreadable
    stray: NDArray[np.bool_] | None = None  # which of the column's labels were unreadable, if any were


def numbers(cells: Column, kind: ColumnType, missing: Missing) -> Numbers:
    """Dates become days since 1970."""
    if not isinstance(cells, Coded):
        return Numbers(missing.blank_out(cells))
    if kind.holds != "dates" and not cells.is_text and not any(isinstance(label, str) for label in cells.distinct):
        return Numbers(missing.blank_out(cells.spread(np.array(cells.distinct, float), np.nan)))
    texts = texts_of(cells)
    gaps = missing.among_numerals(texts)
    if kind.holds == "dates":
        values = dates.parse(texts, kind.order)
    else:
        values = numerals.parse(numerals.bare(texts), kind.decimal or ".")
    stray = np.isnan(values) & ~gaps
    if kind.holds == "dates":  # a listed day is missing however it's spelt
        gaps |= np.isin(values, dates.parse(pa.array(missing.given, pa.string()), kind.order))
    else:
        values = missing.blank_out(values)
    return Numbers(
        cells.spread(np.where(gaps, np.nan, values), np.nan), stray if cells.spread(stray, False).any() else None
    )


def without(cells: Coded, gaps: NDArray[np.bool_]) -> Coded:
    """With these of its labels missing."""
    return replace(cells, codes=np.where(cells.spread(gaps, True), -1, cells.codes)) if gaps.any() else cells
