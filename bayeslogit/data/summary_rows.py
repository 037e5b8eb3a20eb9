"""Rows such as Total and Mean, at the foot of a table with one case a row."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeslogit.data.layout import holds_values
from bayeslogit.errors import Notice, listing
from bayeslogit.reading.rows import Grid, RawRows

STATISTICS = {  # by pandas' names
    "sum": r"(?:grand )?(?:totals?|totale|sum|summe|gesamt)",
    "mean": r"mean|average",
    "median": r"median",
    "std": r"sd|st\.? ?dev",
    "min": r"min(?:imum)?",
    "max": r"max(?:imum)?",
    "count": r"count",
}


def statistic(word: str) -> str | None:
    return next((name for name, words in STATISTICS.items() if re.fullmatch(f"(?i)(?:{words}):?", word)), None)


def _mark(row: Sequence[str], above: Grid) -> int | None:
    """The column in which the row names a statistic, as no row above it does."""
    return next((at for at, cell in enumerate(row) if statistic(cell) and all(x[at] != cell for x in above)), None)


def _is_worked_out(word: str, row: pd.Series, cases: pd.DataFrame) -> bool:
    """Whether the row's numbers are that statistic of the cases, as far as it may have been rounded."""
    shown = pd.to_numeric(row, errors="coerce").dropna()
    true = cases[shown.index].apply(pd.to_numeric, errors="coerce").agg(statistic(word)) if len(shown) else shown
    return bool(len(shown)) and bool(np.allclose(shown, true, rtol=0.005, atol=np.where(shown % 1, 0.05, 0.5)))


def without_summary_rows(rows: RawRows, outcome_at: int | None) -> RawRows:
    """Such a row has a word among numbers, or no class, or the very figures that its word says."""
    cases, marks = list(rows.bottom), list[int]()
    while len(cases) > 2 and (at := _mark(cases[-1], cases[:-1])) is not None:
        cases, marks = cases[:-1], [at, *marks]
    frame, count = rows.frame, len(marks)
    for row, at in zip(rows.bottom[len(cases) :], marks, strict=True):
        no_class = outcome_at not in (None, at) and row[outcome_at or 0] not in {x[outcome_at or 0] for x in cases} - {
            ""
        }
        among_numbers = holds_values([case[at] for case in cases])
        if no_class or among_numbers or _is_worked_out(row[at], frame.iloc[-count], frame.iloc[: -len(marks)]):
            words = listing(row[at] for row, at in zip(rows.bottom[-count:], marks[-count:], strict=True))
            said = Notice("total_row", f"Left out the last row{'s' * (count > 1)}, {words}, as totals or summaries.")
            return RawRows(frame.iloc[:-count], rows.source, rows.bottom[:-count], (*rows.notices, said))
        count -= 1
    return rows
