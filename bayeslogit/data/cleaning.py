"""One block of training rows: decode its columns, drop incomplete rows, and tally what is left."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, in_threads, spans
from bayeslogit.data import cells, decoding
from bayeslogit.data.cells import Coded, Column
from bayeslogit.data.column_types import ColumnType
from bayeslogit.data.missing import Extent
from bayeslogit.data.outcome import Outcome, too_many_classes
from bayeslogit.data.predictors import Predictor, identifier_error
from bayeslogit.data.roles import ReadBlock, Roles
from bayeslogit.data.row_block import RowBlock
from bayeslogit.errors import InputError, listing
from bayeslogit.formula.syntax import quoted
from bayeslogit.labels import Label, tidy
from bayeslogit.limits import MAX_COLUMNS, MAX_MAGNITUDE
from bayeslogit.reading import RawRows

LEAST_KNOWN, LEAST_SHARE = 10, 0.1  # of a column's values, for imputing the others
SPELLINGS = 3 * MAX_COLUMNS  # more labels than this can't merge into few enough levels


@dataclass(frozen=True)
class BlockSummary:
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
    extents: dict[str, Extent]
    labels: dict[str, dict[Label, float]]  # trials for each label
    orders: dict[str, list[Label]]  # of declared categoricals
    ranked: frozenset[str]  # those whose order is one of rank


@dataclass(frozen=True)
class Clean:
    columns: dict[str, Column]
    rows: NDArray[np.int64]
    summary: BlockSummary
    structure: dict[str, NDArray[np.intp]]
    kept: NDArray[np.bool_]  # of the rows that were read
    complete: NDArray[np.bool_]  # the same, with those that have no observations
    incomplete: dict[str, Column]  # the other rows, if there are any


def _extremes(columns: list[Array], rows: slice) -> Array:
    return np.array([(x[rows].min(initial=np.inf), x[rows].max(initial=-np.inf)) for x in columns]).reshape(-1, 2)


def _ranges(columns: Mapping[str, Column], n_rows: int) -> dict[str, tuple[float, float]]:
    """Each numeric column's range: NaN if it has a gap, so that complete data is read only once."""
    numeric = {name: x for name, x in columns.items() if not isinstance(x, Coded)}
    blocks = spans(n_rows, min(len(numeric), 8))
    found = np.array(list(in_threads(partial(_extremes, list(numeric.values())), blocks)))
    lows, highs = found[..., 0].min(axis=0).tolist(), found[..., 1].max(axis=0).tolist()
    return dict(zip(numeric, zip(lows, highs, strict=True), strict=True))


def _numbers(roles: Roles, name: str, column: Column, kind: ColumnType, rows: RawRows) -> Array:
    x, stray = decoding.numbers(column, kind, missing := roles.missing(name))
    if isinstance(column, Coded) and stray is not None:
        tokens, where = column.labels(np.flatnonzero(stray)), rows.where(int(column.spread(stray, False).argmax()))
        levels = f", or write C({quoted(name)}) to make each value a level" * (
            name != roles.outcome and name not in roles.counting.columns
        )
        raise InputError(
            f"'{name}' should hold {kind.holds}, but has {listing(tokens, 5)} (first in {where}). If that means "
            f"missing, pass {missing.remedy(tokens[:5])}. Otherwise correct it{levels}."
        )
    return x


def _check_few(roles: Roles, name: str, column: Coded, count: int) -> None:
    if count > SPELLINGS and not roles.request(name).pool_under:
        error = too_many_classes if name == roles.outcome else identifier_error
        raise error(name, column.labels(np.arange(3)), f"over {SPELLINGS:,}")


def _check_enough(name: str, known: int, n_rows: int) -> None:
    if known < max(LEAST_SHARE * n_rows, min(LEAST_KNOWN, n_rows / 2)):
        found = f"a value in only {known:,} of the {n_rows:,} rows" if known else f"no value in any of {n_rows:,} rows"
        raise InputError(
            f"'{name}' has {found}, which is too little to impute from: it needs {LEAST_KNOWN}, and a tenth of the "
            "rows. Leave the column out, or fit only the rows that have it."
        )


def gaps_in(column: Column) -> NDArray[np.bool_]:
    return column.codes < 0 if isinstance(column, Coded) else np.isnan(column)


def clean(roles: Roles, column_types: Mapping[str, ColumnType], part: ReadBlock) -> Clean:
    rows, n_read, counting = part.rows, len(part.rows.frame.index), roles.counting
    columns: dict[str, Any] = {}
    na_tokens = {}
    for name, column in part.columns.items():
        if isinstance(column, Coded) and column_types[name].holds == "levels":
            _check_few(roles, name, column, 0 if column.declared else len(column.distinct))
            gaps = roles.missing(name).among_labels(column.labels())
            columns[name] = decoding.without(column, gaps)
            na_tokens[name] = {
                tidy(str(label)) for label in column.labels(np.flatnonzero(gaps)) if type(label) is str
            } - {""}
        else:
            columns[name] = _numbers(roles, name, column, column_types[name], rows)
    columns |= counting.checked(columns, rows.where)

    ranges = _ranges(columns, n_read)
    kept, dropped = np.ones(n_read, bool), {}
    for name, x in columns.items():
        if name in roles.fillable:
            continue
        if (isinstance(x, Coded) or np.isnan(ranges[name][0])) and (gaps := gaps_in(x)).any():
            dropped[name] = int(np.count_nonzero(gaps))
            kept &= ~gaps
    complete, n_incomplete = kept.copy(), n_read - int(np.count_nonzero(kept))
    incomplete = {name: x[~complete] for name, x in columns.items()} if n_incomplete else {}
    trials: Any = None
    for name in filter(None, (counting.trials, counting.weights)):
        trials = columns[name] if trials is None else trials * columns[name]
        kept &= trials > 0
    for role, codes in part.structure.items():
        if (gaps := kept & (codes < 0)).any():
            raise InputError(
                f"'{roles.structure[role]}' is missing in {gaps.sum():,} of the rows, first in "
                f"{rows.where(int(gaps.argmax()))}. Every row needs its {role.split()[0]}: fill that in, or remove "
                "those rows. If a name such as NA is real, pass na_values=[]."
            )
    numbers = rows.numbers
    if not kept.all():
        columns = {name: x[kept] for name, x in columns.items()}
        numbers, trials = numbers[kept], None if trials is None else trials[kept]
        ranges = _ranges(columns, len(numbers))
    for name in (name for name in roles.names if name in roles.fillable and len(numbers)):
        known = ~gaps_in(columns[name])
        _check_enough(name, int(known.sum()), len(known))
        ranges |= _ranges({name: columns[name][known]}, int(known.sum()))

    extents = {}
    for name, (low, high) in ranges.items():
        finite = columns[name]
        if low == -np.inf or high == np.inf:
            where = rows.where(int(np.flatnonzero(kept)[np.isinf(finite).argmax()]))
            raise InputError(f"'{name}' is infinite in {where}. Correct it, or make it missing: na_values=['inf'].")
        if max(-low, high) > MAX_MAGNITUDE:
            raise InputError(
                f"'{name}' reaches {max(low, high, key=abs):g}, and the limit is {MAX_MAGNITUDE:g}. "
                "Use larger units or, if that means missing, list it in na_values."
            )
        extents[name] = Extent.of(finite, low, high, dates=name in column_types and column_types[name].holds == "dates")
        if roles.holds_labels(name):
            columns[name] = cells.coded_numbers(finite)
    coded = {name: x for name, x in columns.items() if isinstance(x, Coded)}
    weights = columns[counting.weights] if counting.weights else np.float64(1)
    summary = BlockSummary(
        n_read=n_read,
        n_rows=len(numbers),
        n_incomplete=n_incomplete,
        n_trials=len(numbers) if trials is None else float(trials.sum()),
        n_successes=float(np.sum(columns[counting.name] * weights)) if counting.trials else 0.0,
        fractional=bool((weights % 1).any()),
        dropped=dropped,
        na_tokens=na_tokens,
        ranges=ranges,
        extents=extents,
        labels={name: _trials_by_label(roles, name, x, trials) for name, x in coded.items()},
        orders={name: x.labels() for name, x in coded.items() if x.declared},
        ranked=frozenset(name for name, x in coded.items() if x.ordered),
    )
    structure = {role: codes[kept] for role, codes in part.structure.items()}
    return Clean(columns, numbers, summary, structure, kept, complete, incomplete)


def _trials_by_label(roles: Roles, name: str, column: Coded, trials: Array | None) -> dict[Label, float]:
    totals = np.bincount(column.codes + 1, trials, len(column.distinct) + 1)[1:]
    seen = np.flatnonzero(totals)
    if name == roles.outcome:
        seen = seen[: SPELLINGS + 1]  # enough to tell the user what is wrong with such an outcome
    else:
        _check_few(roles, name, column, len(seen))
    return dict(zip(column.labels(seen), totals[seen].tolist(), strict=True))


def recoded(predictor: Predictor, x: Column) -> NDArray[Any]:
    """A column as numbers, with NaN for a gap; or as codes of the predictor's levels, with -1."""
    if predictor.levels is None:
        return np.empty(0) if isinstance(x, Coded) else x  # a block without rows may have any type
    x = x if isinstance(x, Coded) else cells.coded_numbers(x)
    found = predictor.codes(x.labels())
    return x.codes if np.array_equal(found, np.arange(len(found))) else x.spread(found, -1)


def _values(predictors: Mapping[str, Predictor], columns: Mapping[str, Column]) -> dict[str, NDArray[Any]]:
    return {name: recoded(predictor, columns[name]) for name, predictor in predictors.items()}


def left_values(outcome: Outcome, columns: Mapping[str, Column]) -> dict[str, NDArray[Any]]:
    """All that the counts are made from."""
    names = filter(None, (outcome.trials and outcome.name, outcome.trials, outcome.weights))
    return _values((outcome.inputs or {outcome.name: outcome.column}) | {x: Predictor(x, None) for x in names}, columns)


def left_side(outcome: Outcome, part: Clean) -> RowBlock:
    """The columns of a condition, with each row's weight as its one count."""
    weights = part.columns[outcome.weights] if outcome.weights else np.ones(len(part.rows))
    return RowBlock(_values(outcome.inputs, part.columns), np.asarray(weights)[:, None])


def to_block(outcome: Outcome, predictors: Mapping[str, Predictor], part: Clean) -> RowBlock:
    left = left_values(outcome, part.columns)
    repeats = left[outcome.weights] if outcome.trials and outcome.weights else None
    counts = outcome.counts(left)
    if outcome.inputs and not counts.any(axis=1).all():
        raise InputError(f"The outcome '{outcome.name}' is undefined in some rows. Change it, or remove those rows.")
    return RowBlock(_values(predictors, part.columns), counts, part.rows, repeats, structure=part.structure)
