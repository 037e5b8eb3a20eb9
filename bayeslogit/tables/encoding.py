"""New rows, coded as the training rows were. A row that can't be scored gets a note, not an error."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.tables import cells, labels, numerals
from bayeslogit.tables.cells import Coded, Missing
from bayeslogit.tables.labels import Label
from bayeslogit.tables.outcome import Outcome, check_counts
from bayeslogit.tables.rows import RawRows
from bayeslogit.tables.sources import open_source
from bayeslogit.tables.spec import Predictor, Spec
from bayeslogit.tables.table import Piece


@dataclass(frozen=True)
class Encoded:
    """`piece` has the usable rows. `usable`, `notes` and `index` cover every input row."""

    piece: Piece
    usable: NDArray[np.bool_]
    notes: NDArray[np.object_]
    index: pd.Index
    notices: tuple[Notice, ...]
    unseen: Counter[str]  # by predictor, the trials with a level that training lacked


def encode(spec: Spec, data: object, *, labelled: bool | None = False, weighted: bool = False) -> Encoded:
    """Code a frame, a file or a chunk of one. With `labelled`, count the outcomes too; with None, if it has them.

    With `weighted` alone, each row gets one count. A row stands for its trials times its weight, as far as the data
    has those columns, and otherwise for one observation.
    """
    outcome = spec.outcome
    counting = [name for name in (outcome.name, outcome.trials, outcome.weights) if name and (labelled or weighted)]
    source = open_source(data, [*spec.predictors, *([outcome.name] if labelled else [])], counting)
    labelled = outcome.name in source.names if labelled is None else labelled
    sizes = [name for name in counting[1:] if name in source.names]
    names = list(dict.fromkeys([*spec.predictors, *([outcome.name] if labelled else []), *sizes]))
    missing = Missing(spec.na_values, from_file=True)  # whatever the source, an unseen NA is a gap
    as_text = {outcome.name, *(name for name, predictor in spec.predictors.items() if predictor.levels)}
    rows, notices = source.load(names, missing, as_text=as_text, every_row=not (labelled or weighted))

    batch = _Batch(rows, missing, spec.decimal, notices)
    values = {name: batch.predictor(predictor) for name, predictor in spec.predictors.items()}
    counts = batch.counts(outcome) if labelled else np.ones((len(batch.usable), int(weighted)), order="F")
    for name in () if labelled else sizes:
        counts *= batch.numbers(name)[:, None]
        batch.refuse(np.flatnonzero(counts < 0), f"{name} is negative")
    piece = Piece(values, counts)
    if computed := [factor for factor in spec.factors if not factor.is_column]:
        complete = np.flatnonzero(batch.usable)
        present = piece.take(complete).values
        for factor in computed:
            unseen = factor.levels is not None and factor.node.value == "C"
            problem = "has a level not seen in training" if unseen else "is undefined or infinite"
            batch.refuse(complete[factor.undefined(present)], f"{factor.label} {problem}")
    if not batch.usable.all():
        piece = piece.take(batch.usable)
    unseen = Counter({name: float(np.nansum(counts[rows])) for name, rows in batch.unseen.items()})
    return Encoded(piece, batch.usable, batch.notes, rows.frame.index, tuple(notices), unseen)


class _Batch:
    """Reads columns, and keeps account of what is wrong with each row."""

    def __init__(self, rows: RawRows, missing: Missing, trained_decimal: str | None, notices: list[Notice]) -> None:
        self.rows, self.missing, self.trained_decimal, self.notices = rows, missing, trained_decimal, notices
        self.usable = np.ones(len(rows.frame.index), bool)
        self.notes = np.full(len(self.usable), "", object)
        self.unseen: dict[str, NDArray[np.bool_]] = {}

    def note(self, at: NDArray[np.intp], text: Any) -> None:
        earlier = self.notes[at]
        self.notes[at] = text
        again = earlier != ""
        self.notes[at[again]] = earlier[again] + "; " + self.notes[at[again]]

    def refuse(self, at: NDArray[np.intp], text: Any) -> None:
        self.usable[at] = False
        self.note(at, text)

    def refuse_labels(self, name: str, column: Coded, wrong: NDArray[np.bool_], problem: str) -> None:
        texts = np.empty(len(wrong), object)
        texts[wrong] = [f"{name} is '{label}', {problem}" for label in column.labels(np.flatnonzero(wrong))]
        at = np.flatnonzero(column.spread(wrong, False))
        self.refuse(at, texts[column.codes[at]])

    def decimal(self, name: str, column: Coded) -> str:
        return self.rows.marks.settle(name, numerals.bare(cells.texts_of(column)), self.trained_decimal)

    def predictor(self, predictor: Predictor) -> NDArray[Any]:
        name = predictor.name
        if predictor.levels is not None:
            column, codes, unseen = self.levels(name, predictor.levels)
            self.refuse_labels(name, column, unseen, "a level not seen in training")
            self.unseen[name] = column.spread(unseen, False)
            return codes
        x = self.numbers(name)
        outside = np.flatnonzero((x < predictor.low) | (x > predictor.high))
        infinite = np.isinf(x[outside])
        self.refuse(outside[infinite], f"{name} is infinite")
        self.note(outside[~infinite], f"{name} is outside the training range, {predictor.low:g} to {predictor.high:g}")
        return x

    def numbers(self, name: str) -> Array:
        series, plain = self.rows.frame[name], None
        if isinstance(series.dtype, pd.StringDtype):
            plain = numerals.parse_plain(pa.array(series.array), self.rows.marks.for_plain_digits, self.missing.tokens)
        column = cells.column(name, series, as_levels=False) if plain is None else plain
        decimal = self.decimal(name, column) if isinstance(column, Coded) else "."
        x, stray = cells.as_numbers(column, decimal, self.missing)
        gaps = np.isnan(x)
        if isinstance(column, Coded) and stray is not None:
            self.refuse_labels(name, column, stray, "which isn't a number")
            gaps &= ~column.spread(stray, False)
        self.refuse(np.flatnonzero(gaps), f"{name} is missing")
        return x

    def levels(self, name: str, levels: Sequence[Label]) -> tuple[Coded, NDArray[np.intp], NDArray[np.bool_]]:
        """The column, each row's code, and which of the column's labels are unseen."""
        column = cells.column(name, self.rows.frame[name], as_levels=True)
        if not isinstance(column, Coded):
            column = cells.coded_numbers(self.missing.blank_out(column))
        found, numbers = column.labels(), None
        gaps = self.missing.among_labels(found)
        if column.is_text and not any(isinstance(level, str) for level in levels):
            numbers = numerals.parse(numerals.bare(column.distinct), self.decimal(name, column)).tolist()
            gaps |= self.missing.among_numerals(column.distinct)
        at = np.array(labels.positions(found, levels, numbers), np.intp)
        gaps &= at < 0  # a level that training had isn't a gap, even if it's called NA
        self.refuse(np.flatnonzero(column.spread(gaps, True)), f"{name} is missing")
        present = np.bincount(column.codes + 1, minlength=len(at) + 1)[1:] > 0
        pairs = [(found[i], levels[at[i]]) for i in np.flatnonzero(present & (at >= 0))]
        if merged := [(label, level) for label, level in pairs if _respelt(label, level)]:
            self.notices.append(labels.merged_notice(name, merged))
        return column, column.spread(at, -1), present & (at < 0) & ~gaps

    def counts(self, outcome: Outcome) -> Array:
        columns: dict[str, Any] = {
            name: self.numbers(name) if name in self.rows.frame else np.ones(len(self.usable))
            for name in filter(None, (outcome.trials, outcome.weights))
        }
        if outcome.trials:
            columns[outcome.name] = self.numbers(outcome.name)
            if outcome.trials not in self.rows.frame and (columns[outcome.name] > 1).any():
                raise InputError(
                    f"'{outcome.name}' counts successes, so the data needs their trials: '{outcome.trials}'."
                )
        else:
            column, columns[outcome.name], unseen = self.levels(outcome.name, outcome.labels)
            if column.spread(unseen, False)[self.usable].any():
                raise InputError(
                    f"The outcome '{outcome.name}' has {listing(column.labels(np.flatnonzero(unseen)))}, but the "
                    f"model knows only {listing(outcome.labels)}. Correct or remove those rows."
                )
        check_counts(columns, outcome.name, outcome.trials, outcome.weights, self.rows.where)
        return outcome.counts(columns)


def _respelt(label: Label, level: Label) -> bool:
    both_text = isinstance(label, str) and isinstance(level, str)
    return both_text and label != level and labels.identity(label) == labels.identity(level)
