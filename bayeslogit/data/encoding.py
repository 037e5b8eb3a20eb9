"""New rows, coded as the training rows were. A row that can't be scored gets a note, not an error."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit import labels
from bayeslogit.blocks import Array
from bayeslogit.data import cells, dates, decoding, groups, numerals, sets, value_labels
from bayeslogit.data.cells import Coded, Column
from bayeslogit.data.column_types import NUMBERS, ColumnType
from bayeslogit.data.columns import Columns, find_columns
from bayeslogit.data.gaps import fillable
from bayeslogit.data.group_levels import GroupLevels
from bayeslogit.data.missing import PLACEHOLDER, Missing
from bayeslogit.data.outcome import Outcome
from bayeslogit.data.predictors import Predictor
from bayeslogit.data.records import numbers_of, records
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.spec import Conventions, Spec
from bayeslogit.data.survey import Survey, read_design
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.formula.functions import function
from bayeslogit.formula.functions.factors import Factor
from bayeslogit.labels import Label
from bayeslogit.reading import RawRows
from bayeslogit.reading.source import Data

FRACTIONS = 2  # a training range within this many units of 0 isn't in percentage points


@dataclass(frozen=True)
class Encoded:
    """`block` has the usable rows. `usable`, `notes` and `index` cover every input row."""

    block: RowBlock
    usable: NDArray[np.bool_]
    notes: NDArray[np.object_]
    index: pd.Index
    notices: tuple[Notice, ...]
    unseen: Counter[str]  # by predictor, the trials with a level that training lacked


def encode(
    spec: Spec, data: Data, *, labelled: bool | None = False, weighted: bool = False, with_gaps: bool = False
) -> Encoded:
    """Code a frame, a file or a chunk of one. With `labelled`, count the outcomes too; with None, if it has them.

    With `weighted` alone, each row gets one count. A row stands for its trials times its weight, as far as the data
    has those columns, and otherwise for one observation. `with_gaps` keeps the rows that only lack some predictors.
    """
    outcome, counting, na_values = spec.outcome, spec.outcome.counting, spec.conventions.na_values
    left, counted = counting.response.columns, bool(labelled or weighted)
    optional = [*[*left, *counting.sizes] * counted, *spec.parsed.grouping_columns * bool(spec.groups)]
    optional += spec.survey.columns if spec.survey and counted else ()
    found = find_columns(data, [*spec.inputs, *(left if labelled else ())], optional)
    grouping = [name for name in spec.parsed.grouping_columns if name in found.names and spec.groups]
    survey = _as_far_as_given(spec.survey, found.names) if counted and not found.remote else None
    labelled = set(left) <= set(found.names) if labelled is None else labelled
    sizes = [name for name in counting.sizes if name in found.names and counted]
    design_columns = survey.columns if survey else ()
    names = list(dict.fromkeys([*spec.inputs, *(left if labelled else ()), *sizes, *grouping, *design_columns]))
    as_text = {*left, *(name for name, predictor in spec.inputs.items() if predictor.levels or predictor.is_date)}
    as_text |= {*grouping, *(name for name in (survey.identifiers if survey else ()) if name not in spec.inputs)}
    rows = (
        records(found, names, na_values, counting, as_text)
        if counted
        else found.load(names, na_values, as_text, every_row=True)
    )

    batch = _Batch(found, rows, spec.conventions, fillable(spec.parsed) if with_gaps else ())
    values = {name: batch.predictor(predictor) for name, predictor in spec.inputs.items()}
    counts = batch.counts(outcome) if labelled else np.ones((len(batch.usable), int(weighted)), order="F")
    for name in () if labelled else sizes:
        counts *= batch.numbers(Predictor(name, None))[:, None]
        batch.refuse(np.flatnonzero(counts < 0), f"{name} is negative")
    structure = {groups.role(name): batch.groups(name, levels, grouping) for name, levels in spec.levels.items()}
    block = RowBlock(values, counts, structure=structure)
    if computed := {x.node: x for x in (*spec.factors, *spec.offsets, *spec.slope_factors) if not x.is_column}.values():
        complete = np.flatnonzero(batch.usable)
        present = block.take(complete)
        for factor in computed:
            unseen = factor.node.kind == "call" and isinstance(function(factor.node), Factor)
            problem = "has a level not seen in training" if unseen else "is undefined or infinite"
            known = complete[~present.lacking(factor.predictors)]
            batch.refuse(
                known[factor.undefined(present.having(*factor.predictors).values)], f"{factor.label} {problem}"
            )
    design = None
    if survey:
        weights = numbers_of(found, rows, survey.weights, na_values) if survey.weights else None
        design = read_design(survey, rows, weights, na_values, found.from_file)
        batch.refuse(np.flatnonzero(design.weights == 0), f"{survey.weights} is 0")
    if spec.survey and counted and survey != spec.survey:
        batch.notices.append(_unlike_design(spec.survey, survey))
    if not batch.usable.all():
        block = block.take(batch.usable)
    if design and block.counts.any():
        block = design.applied(block, np.flatnonzero(batch.usable))
    left_out = Counter({name: float(np.nansum(counts[rows])) for name, rows in batch.unseen.items()})
    return Encoded(spec.worked_out(block), batch.usable, batch.notes, rows.frame.index, tuple(batch.notices), left_out)


def _as_far_as_given(survey: Survey | None, names: Collection[str]) -> Survey | None:
    """New rows are weighted and clustered as the training rows were, if they have those columns."""
    options = vars(survey) if survey else {}
    given = {option: name for option, name in options.items() if option != "subset" and name in names}
    return Survey(**given) if given else None


def _unlike_design(trained: Survey, given: Survey | None) -> Notice:
    absent = [name for name in trained.columns if not given or name not in given.columns]
    said = [f"These rows are used without the survey's {listing(absent)}, which weren't at hand."] * bool(absent)
    if trained.subset:
        said.append(f"All these rows are used, though the model was fitted to those where {trained.subset}.")
    return Notice("survey_design", " ".join(said))


class _Batch:
    """Reads columns, and keeps account of what is wrong with each row."""

    def __init__(self, found: Columns, rows: RawRows, trained: Conventions, fillable: Collection[str]) -> None:
        self.found, self.rows, self.trained, self.fillable = found, rows, trained, fillable
        self.notices = [*found.notices, *rows.notices]
        self.usable = np.ones(len(rows.frame.index), bool)
        self.notes = np.full(len(self.usable), "", object)
        self.unseen: dict[str, NDArray[np.bool_]] = {}

    def note(self, at: NDArray[np.intp], text: str | NDArray[np.object_]) -> None:
        earlier = self.notes[at]
        self.notes[at] = text
        again = earlier != ""
        self.notes[at[again]] = earlier[again] + "; " + self.notes[at[again]]

    def refuse(self, at: NDArray[np.intp], text: str | NDArray[np.object_]) -> None:
        self.usable[at] = False
        self.note(at, text)

    def lack(self, name: str, gaps: NDArray[np.bool_]) -> None:
        (self.note if name in self.fillable else self.refuse)(np.flatnonzero(gaps), f"{name} is missing")

    def refuse_labels(self, name: str, column: Coded, wrong: NDArray[np.bool_], problem: str) -> None:
        texts = np.empty(len(wrong), object)
        texts[wrong] = [f"{name} is '{label}', {problem}" for label in column.labels(np.flatnonzero(wrong))]
        at = np.flatnonzero(column.spread(wrong, False))
        self.refuse(at, texts[column.codes[at]])

    def missing(self, name: str) -> Missing:
        return self.trained.na_values.column(name, from_file=True)  # whatever the source, an unseen NA is a gap

    def decimal(self, name: str, column: Coded) -> str:
        return self.found.marks.settle(name, numerals.bare(cells.texts_of(column)), self.trained.decimal) or "."

    def predictor(self, predictor: Predictor) -> NDArray[Any]:
        name = predictor.name
        if predictor.levels is not None:
            column, codes, unseen = self.levels(predictor)
            self.refuse_labels(name, column, unseen, "a level not seen in training")
            self.unseen[name] = column.spread(unseen, False)
            return codes
        x = self.numbers(predictor)
        outside = np.flatnonzero((x < predictor.low) | (x > predictor.high))
        infinite = np.isinf(x[outside])
        self.refuse(outside[infinite], f"{name} is infinite")
        low, high = (
            labels.day_text(end) if predictor.is_date else f"{end:g}" for end in (predictor.low, predictor.high)
        )
        self.note(outside[~infinite], f"{name} is outside the training range, {low} to {high}")
        return x

    def cells(self, predictor: Predictor) -> tuple[Column, ColumnType]:
        """A column that should hold numbers or dates, and how they are written here."""
        name, series, missing = predictor.name, self.rows.frame[predictor.name], self.missing(predictor.name)
        if isinstance(series.dtype, pd.StringDtype) and not predictor.is_date:
            plain = numerals.parse_plain(pa.array(series.array), self.found.marks.for_plain_digits, missing.tokens)
            if plain is not None:
                return plain, NUMBERS
        column = cells.column(name, series, as_levels=False)
        if not isinstance(column, Coded) and self.found.declared[name].value_labels:
            column = value_labels.as_numbers(column, self.found.declared[name], missing)[0]
        if predictor.is_date:
            column = column if isinstance(column, Coded) else cells.coded_numbers(column)
            return column, ColumnType(
                "dates", order=dates.order(name, cells.texts_of(column), self.found.date_order, self.trained.dates)
            )
        return column, ColumnType("numbers", self.decimal(name, column)) if isinstance(column, Coded) else NUMBERS

    def numbers(self, predictor: Predictor) -> Array:
        name, (column, kind) = predictor.name, self.cells(predictor)
        x, stray = decoding.numbers(column, kind, self.missing(name))
        gaps = np.isnan(x)
        if isinstance(column, Coded) and stray is not None:
            self.refuse_labels(name, column, stray, f"which isn't a {kind.holds[:-1]}")
            gaps &= ~column.spread(stray, False)
        if isinstance(column, Coded) and not predictor.percent and max(-predictor.low, predictor.high) <= FRACTIONS:
            x = np.where(column.spread(numerals.matches(cells.texts_of(column), "%"), False), x / 100, x)
        self.lack(name, gaps)
        return x

    def levels(self, predictor: Predictor) -> tuple[Coded, NDArray[np.intp], NDArray[np.bool_]]:
        """The column, each row's code, and which of the column's labels are unseen."""
        name, levels, missing = predictor.name, predictor.levels or (), self.missing(predictor.name)
        column = cells.column(name, self.rows.frame[name], as_levels=True)
        if self.found.declared[name].value_labels:
            column = value_labels.as_levels(column, self.found.declared[name])
        if not isinstance(column, Coded):
            column = cells.coded_numbers(missing.blank_out(column))
        found, numbers = column.labels(), None
        gaps = missing.among_labels(found)
        if column.is_text and not any(isinstance(level, str) for level in levels if level != predictor.other):
            numbers = numerals.parse(numerals.bare(column.distinct), self.decimal(name, column)).tolist()
            gaps |= missing.among_numerals(column.distinct)
        known = np.array(labels.positions(found, levels, numbers), np.intp) >= 0
        gaps &= ~known  # a level that training had isn't a gap, even if it's called NA
        at = np.where(gaps, -1, predictor.codes(found, numbers))
        if predictor.other is not None:
            at[~known & numerals.matches(cells.texts_of(column), PLACEHOLDER)] = -1
        self.lack(name, column.spread(gaps, True))
        present = np.bincount(column.codes + 1, minlength=len(at) + 1)[1:] > 0
        pairs = [(found[i], levels[at[i]]) for i in np.flatnonzero(present & known)]
        if merged := [(label, level) for label, level in pairs if _respelt(label, level)]:
            self.notices.append(labels.merged_notice(name, merged))
        return column, column.spread(at, -1), present & (at < 0) & ~gaps

    def groups(self, name: str, levels: GroupLevels, present: Collection[str]) -> NDArray[np.intp]:
        """Each row's group. One that the model doesn't know is no fault."""
        numbers, averaged = np.full(len(self.usable), -1), "so this is averaged over the groups"
        if set(levels.labels) <= set(present):
            missing = (self.trained.na_values.column(column, self.found.from_file) for column in levels.labels)
            numbers = levels.find([sets.codes_and_keys(self.rows, one) for one in missing])
        self.note(np.flatnonzero((numbers < 0) & self.usable), f"{name} isn't given, {averaged}")
        self.note(np.flatnonzero((numbers >= len(levels)) & self.usable), f"{name} is {levels.unknown}, {averaged}")
        return numbers

    def counts(self, outcome: Outcome) -> Array:
        counting, name = outcome.counting, outcome.name
        columns: dict[str, NDArray[Any]]
        ranges = {name: (0, 1)} if counting.whole == 1 else {}  # so that 5% is read as a proportion was
        columns = {
            one: self.numbers(Predictor(one, None, *ranges.get(one, ())))
            if one in self.rows.frame
            else np.ones(len(self.usable))
            for one in counting.columns
        }
        if (
            counting.given_trials
            and outcome.trials not in self.rows.frame
            and not np.isin(columns[name][self.usable], (0, 1)).all()
        ):
            raise InputError(f"'{name}' counts successes, so the data needs their trials: '{outcome.trials}'.")
        columns |= counting.checked(columns, self.rows.where)
        for one, predictor in outcome.inputs.items():
            columns[one] = self.numbers(predictor) if predictor.levels is None else self.predictor(predictor)
        if not outcome.trials and not outcome.inputs:
            column, columns[name], unseen = self.levels(outcome.column)
            if column.spread(unseen, False)[self.usable].any():
                raise InputError(
                    f"The outcome '{name}' has {listing(column.labels(np.flatnonzero(unseen)))}, but the "
                    f"model knows only {listing(outcome.column.levels or ())}. Correct or remove those rows."
                )
        return outcome.counts(columns)


def _respelt(label: Label, level: Label) -> bool:
    both_text = isinstance(label, str) and isinstance(level, str)
    return both_text and label != level and labels.loose_identity(label) == labels.loose_identity(level)
