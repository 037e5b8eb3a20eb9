"""One block of training rows: read its columns, drop incomplete rows, and tally what is left."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, in_threads, spans
from bayeslogit.errors import InputError
from bayeslogit.tables import cells, kinds
from bayeslogit.tables.cells import Coded, Column, Missing
from bayeslogit.tables.labels import Label, positions, tidy
from bayeslogit.tables.limits import MAX_COLUMNS, MAX_MAGNITUDE
from bayeslogit.tables.outcome import Outcome, check_counts, too_many_classes
from bayeslogit.tables.rows import RawRows
from bayeslogit.tables.spec import Predictor
from bayeslogit.tables.table import Piece

SURVEYED = 10_000  # distinct texts of a block that decide whether a column is numeric
SPELLINGS = 3 * MAX_COLUMNS  # more labels than this can't merge into few enough levels


@dataclass(frozen=True)
class Roles:
    """What the formula and the options ask of each column."""

    outcome: str
    trials: str | None
    weights: str | None
    names: tuple[str, ...]  # every column used
    in_c: frozenset[str]  # predictors that appear as C(name)
    only_in_c: frozenset[str]  # predictors that are levels whatever they hold
    missing: Missing

    def holds_counts(self, name: str) -> bool:
        return name in (self.trials, self.weights) or (name == self.outcome and self.trials is not None)

    def holds_labels(self, name: str) -> bool:
        return not self.holds_counts(name) and (name == self.outcome or name in self.only_in_c)


@dataclass(frozen=True)
class Tally:
    """What one block adds to what is known about the table."""

    n_read: int
    n_rows: int
    n_incomplete: int
    n_trials: float
    n_successes: float
    fractional: bool  # whether any weight is
    dropped: dict[str, int]
    na_tokens: dict[str, set[str]]  # the words that were taken as missing in text columns
    ranges: dict[str, tuple[float, float]]
    labels: dict[str, dict[Label, float]]  # trials for each label
    orders: dict[str, list[Label]]  # of declared categoricals


@dataclass(frozen=True)
class Clean:
    columns: dict[str, Column]
    rows: NDArray[np.int64]
    tally: Tally


type Block = tuple[RawRows, dict[str, Column]]


def read_columns(roles: Roles, rows: RawRows) -> Block:
    def read(name: str) -> Column:
        return cells.column(name, rows.frame[name], as_levels=name in roles.only_in_c)

    return replace(rows, frame=rows.frame.iloc[:, :0]), {name: read(name) for name in roles.names}


def survey(block: Block) -> dict[str, Any]:
    """The distinct texts of each text column."""
    return {name: x.distinct[:SURVEYED] for name, x in block[1].items() if isinstance(x, Coded) and x.is_text}


def _extremes(columns: list[Array], rows: slice) -> Array:
    return np.array([(x[rows].min(initial=np.inf), x[rows].max(initial=-np.inf)) for x in columns]).reshape(-1, 2)


def _ranges(columns: Mapping[str, Column], n_rows: int) -> dict[str, tuple[float, float]]:
    """Each numeric column's range: NaN if it has a gap, so that complete data is read only once."""
    numeric = {name: x for name, x in columns.items() if not isinstance(x, Coded)}
    blocks = spans(n_rows, min(len(numeric), 8))
    found = np.array(list(in_threads(partial(_extremes, list(numeric.values())), blocks)))
    lows, highs = found[..., 0].min(axis=0).tolist(), found[..., 1].max(axis=0).tolist()
    return dict(zip(numeric, zip(lows, highs, strict=True), strict=True))


def _numbers(roles: Roles, name: str, column: Column, decimal: str, rows: RawRows) -> Array:
    x, stray = cells.as_numbers(column, decimal, roles.missing)
    if isinstance(column, Coded) and stray is not None:
        where = rows.where(int(column.spread(stray, False).argmax()))
        free = name != roles.outcome and not roles.holds_counts(name)
        raise kinds.stray_error(name, column.labels(np.flatnonzero(stray)), where, could_be_levels=free)
    return x


def _too_many(roles: Roles, name: str, column: Coded) -> InputError:
    error = too_many_classes if name == roles.outcome else kinds.identifier_error
    return error(name, column.labels(np.arange(3)), f"over {SPELLINGS:,}")


def _without_tokens(roles: Roles, name: str, column: Coded) -> tuple[Coded, set[str]]:
    if column.is_text and len(column.distinct) > SPELLINGS:
        raise _too_many(roles, name, column)
    gaps = roles.missing.among_labels(column.labels())
    if not gaps.any():
        return column, set()
    tokens = {tidy(str(label)) for label in column.labels(np.flatnonzero(gaps))} - {""}
    return replace(column, codes=np.where(column.spread(gaps, True), -1, column.codes)), tokens


def clean(roles: Roles, decimals: Mapping[str, str], block: Block) -> Clean:
    """`decimals` has the decimal mark of each text column that holds numbers."""
    rows, n_read = block[0], len(block[0].frame.index)
    columns: dict[str, Column] = {}
    na_tokens = {}
    for name, column in block[1].items():
        if isinstance(column, Coded) and name not in decimals and not roles.holds_counts(name):
            columns[name], na_tokens[name] = _without_tokens(roles, name, column)
        else:
            columns[name] = _numbers(roles, name, column, decimals.get(name, "."), rows)
    check_counts(columns, roles.outcome, roles.trials, roles.weights, rows.where)

    ranges = _ranges(columns, n_read)
    kept, dropped = np.ones(n_read, bool), {}
    for name, x in columns.items():
        if isinstance(x, Coded) or np.isnan(ranges[name][0]):
            gaps = x.codes < 0 if isinstance(x, Coded) else np.isnan(x)
            if count := int(np.count_nonzero(gaps)):
                dropped[name] = count
                kept &= ~gaps
    n_incomplete = n_read - int(np.count_nonzero(kept))
    trials: Any = None
    for name in filter(None, (roles.trials, roles.weights)):
        trials = columns[name] if trials is None else trials * columns[name]
        kept &= trials > 0
    numbers = rows.numbers
    if not kept.all():
        columns = {name: x[kept] for name, x in columns.items()}
        numbers, trials = numbers[kept], None if trials is None else trials[kept]
        ranges = _ranges(columns, len(numbers))

    for name, (low, high) in ranges.items():
        finite: Any = columns[name]
        if low == -np.inf or high == np.inf:
            where = rows.where(int(np.flatnonzero(kept)[np.isinf(finite).argmax()]))
            raise InputError(f"'{name}' is infinite in {where}. Correct it, or make it missing: na_values=['inf'].")
        if max(-low, high) > MAX_MAGNITUDE:
            raise InputError(
                f"'{name}' reaches {max(low, high, key=abs):g}, and the limit is {MAX_MAGNITUDE:g}. "
                "Use larger units or, if that means missing, list it in na_values."
            )
        if roles.holds_labels(name):
            columns[name] = cells.coded_numbers(finite)
    coded = {name: x for name, x in columns.items() if isinstance(x, Coded)}
    weights: Any = columns[roles.weights] if roles.weights else np.float64(1)
    tally = Tally(
        n_read=n_read,
        n_rows=len(numbers),
        n_incomplete=n_incomplete,
        n_trials=len(numbers) if trials is None else float(trials.sum()),
        n_successes=float(np.sum(columns[roles.outcome] * weights)) if roles.trials else 0.0,
        fractional=bool((weights % 1).any()),
        dropped=dropped,
        na_tokens=na_tokens,
        ranges=ranges,
        labels={name: _trials_by_label(roles, name, x, trials) for name, x in coded.items()},
        orders={name: x.labels() for name, x in coded.items() if x.declared},
    )
    return Clean(columns, numbers, tally)


def _trials_by_label(roles: Roles, name: str, column: Coded, trials: Array | None) -> dict[Label, float]:
    totals = np.bincount(column.codes, trials, len(column.distinct))
    seen = np.flatnonzero(totals)
    if len(seen) > SPELLINGS and name != roles.outcome:
        raise _too_many(roles, name, column)
    seen = seen[: SPELLINGS + 1]  # enough to tell the user what is wrong with such an outcome
    return dict(zip(column.labels(seen), totals[seen].tolist(), strict=True))


def to_piece(outcome: Outcome, predictors: Mapping[str, Predictor], block: Clean) -> Piece:
    def recoded(name: str, levels: tuple[Label, ...] | None) -> NDArray[Any]:
        x = block.columns[name]
        if levels is None:
            return np.empty(0) if isinstance(x, Coded) else x  # a block without rows may have any type
        x = x if isinstance(x, Coded) else cells.coded_numbers(x)
        found = np.array(positions(x.labels(), levels), np.intp)
        return x.codes if np.array_equal(found, np.arange(len(found))) else found[x.codes]

    counted = {name: recoded(name, None) for name in filter(None, (outcome.trials, outcome.weights))}
    counted[outcome.name] = recoded(outcome.name, None if outcome.trials else outcome.labels)
    values = {name: recoded(name, x.levels) for name, x in predictors.items()}
    repeats = counted[outcome.weights] if outcome.trials and outcome.weights else None
    return Piece(values, outcome.counts(counted), block.rows, repeats)
