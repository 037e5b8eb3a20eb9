"""What the formula and the options ask of each column, and the look at its cells that settles what it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.blocks import Blocks
from bayeslogit.data import cells, dates, decoding, value_labels
from bayeslogit.data.cells import Coded, Column
from bayeslogit.data.column_types import LEVELS, NUMBERS, ColumnType, Want, type_of
from bayeslogit.data.columns import Columns
from bayeslogit.data.counting import Counting
from bayeslogit.data.missing import Missing, NaValues
from bayeslogit.data.sets import set_codes
from bayeslogit.errors import Notice
from bayeslogit.formula.functions import Request
from bayeslogit.reading import Declared, RawRows

TRIED_TEXTS = 10_000  # distinct texts of a block that decide what a column holds


@dataclass(frozen=True)
class Roles:
    counting: Counting
    names: tuple[str, ...]  # every column used
    requests: Mapping[str, Request]  # the predictors in C() and its kin
    numeric: frozenset[str]  # those in as.numeric()
    na_values: NaValues
    from_file: bool
    declared: Mapping[str, Declared]
    in_memory: bool
    structure: Mapping[str, str]  # the columns that say where a row belongs, by their role in `Rows.structure`
    fillable: frozenset[str] = frozenset()  # those whose gaps are to be imputed, and so cost no row

    @property
    def outcome(self) -> str | None:
        """The column of classes, if there is one."""
        return self.counting.name if self.counting.response.kind == "column" and not self.counting.trials else None

    @cached_property
    def plain(self) -> set[str]:
        """The predictors whose own values say what they hold."""
        return set(self.names) - {*self.counting.response.columns, *self.counting.sizes, *self.requests, *self.numeric}

    def missing(self, name: str) -> Missing:
        return self.na_values.column(name, self.from_file)

    def request(self, name: str) -> Request:
        return self.requests.get(name, Request(name, only=False))

    def holds_labels(self, name: str) -> bool:
        return name == self.outcome or (self.request(name).only and name not in self.counting.columns)

    def want(self, name: str) -> Want:
        return "numbers" if name in self.counting.columns else "levels" if self.request(name).only else "either"


class ReadBlock(NamedTuple):
    rows: RawRows  # for their numbers
    columns: dict[str, Column]
    notices: list[Notice]
    structure: dict[str, NDArray[np.intp]]  # as in `Rows`, with -1 for a gap


def read_columns(roles: Roles, rows: RawRows) -> ReadBlock:
    columns, notices = {}, []
    for name in roles.names:
        column = cells.column(name, rows.frame[name], as_levels=roles.request(name).only)
        if (declared := roles.declared[name]).value_labels:
            missing, free = roles.missing(name), roles.want(name) == "either" and name not in roles.numeric
            if (
                roles.holds_labels(name)
                or isinstance(column, Coded)
                or (free and value_labels.are_levels(column, declared, missing))
            ):
                column = value_labels.as_levels(column, declared)
            else:
                column, said = value_labels.as_numbers(column, declared, missing)
                notices += said * free
        elif roles.in_memory and name in roles.plain and not isinstance(column, Coded):
            column = dates.from_digits(column, roles.missing(name))
        columns[name] = column
    structure = {role: set_codes(rows, roles.missing(name)) for role, name in roles.structure.items()}
    return ReadBlock(replace(rows, frame=rows.frame.iloc[:, :0]), columns, notices, structure)


def _distinct_texts(read: ReadBlock) -> dict[str, pa.Array | ColumnType]:
    """The distinct texts of each column that was typed. Any other says itself what it holds."""
    return {
        name: NUMBERS
        if not isinstance(x, Coded)
        else cells.texts_of(x)[:TRIED_TEXTS].cast(pa.large_string())
        if x.is_typed
        else LEVELS
        for name, x in read.columns.items()
    }


def types_of(blocks: Blocks[ReadBlock], roles: Roles, found: Columns) -> tuple[dict[str, ColumnType], list[Notice]]:
    by_block = blocks.gather(_distinct_texts) if found.may_have_text(roles.names) else []
    column_types, notices = {}, []
    for name in roles.names:
        want, parts = roles.want(name), [texts[name] for texts in by_block if not isinstance(texts[name], ColumnType)]
        if not parts:
            column_types[name] = NUMBERS if want == "numbers" else LEVELS  # floats are numbers whatever this says
            continue
        texts = pa.concat_arrays(parts).unique() if len(parts) > 1 else parts[0]
        if roles.declared[name].value_labels or (name in roles.numeric and _are_digits(texts)):
            want = "numbers"
        column_types[name], said = type_of(texts, want, roles.missing(name), found.marks, found.date_order)
        if name == roles.outcome and column_types[name].holds == "dates":
            column_types[name], said = LEVELS, []
        notices += said
    return column_types, notices


def _are_digits(texts: pa.Array) -> bool:
    return 2 * sum(text.strip().isdigit() for text in texts.to_pylist()) > len(texts)


class _Shares(NamedTuple):
    fractional: bool
    low: float
    high: float


def with_proportions(roles: Roles, column_types: Mapping[str, ColumnType], blocks: Blocks[ReadBlock]) -> Roles:
    """An outcome between 0 and 1 with trials or weights is a share of them. So is one typed as percentages."""
    counting, name = roles.counting, roles.counting.name
    if counting.response.kind != "column" or not counting.sizes:
        return roles
    kind, missing = column_types[name], roles.missing(name)

    def look(read: ReadBlock) -> _Shares:
        if isinstance(read.columns[name], Coded) and kind.holds != "numbers":
            return _Shares(False, 0, 0)
        x = decoding.numbers(read.columns[name], kind, missing).values
        return _Shares(bool(((x > 0) & (x < 1)).any()), float(np.nanmin(x, initial=0)), float(np.nanmax(x, initial=0)))

    seen: Sequence[_Shares] = blocks.gather(look)
    if kind.percent or (any(one.fractional for one in seen) and all(one.low >= 0 and one.high <= 1 for one in seen)):
        return replace(roles, counting=counting.of_proportions(100 if kind.percent else 1))
    return roles
