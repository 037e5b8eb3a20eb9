"""A frame's column as either floats or codes into its distinct labels. Text is handled through those labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.tables import numerals
from bayeslogit.tables.labels import Label, plain, tidy
from bayeslogit.tables.syntax import quoted

type Column = Array | Coded


@dataclass(frozen=True)
class Coded:
    """Codes into a column's distinct labels; -1 where a value is missing."""

    codes: NDArray[np.intp]
    distinct: Any  # an Arrow array for free text, of which there may be millions; otherwise a list
    declared: bool = False  # a categorical, whose labels are levels in their own order

    @property
    def is_text(self) -> bool:
        return not isinstance(self.distinct, list)

    def labels(self, at: NDArray[np.intp] | None = None) -> list[Label]:
        if self.is_text:
            return (self.distinct if at is None else self.distinct.take(at)).to_pylist()
        return self.distinct if at is None else [self.distinct[i] for i in at]

    def spread(self, by_label: Any, missing: Any) -> NDArray[Any]:
        """One value for each row, from one for each label."""
        return np.append(by_label, missing)[self.codes]

    def __getitem__(self, rows: Any) -> "Coded":
        return replace(self, codes=self.codes[rows])


def dates_error(name: str, example: object) -> InputError:
    return InputError(
        f"'{name}' holds dates or times, such as '{example}'. Leave it out with '- {quoted(name)}', turn it into a "
        f"number such as days since the start, or write C({quoted(name)}) for one level a value."
    )


def _spelt(value: object) -> str:
    text = str(plain(value))
    # A true number among text must not be taken for thousands, as 1.234 could be.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and text[-3:].isdigit() else text


def _coded(name: str, series: pd.Series) -> Coded:
    try:
        codes, distinct = pd.factorize(series)
        if isinstance(distinct.dtype, pd.StringDtype):
            texts = pa.array(distinct.array)
        elif pd.api.types.infer_dtype(distinct) == "boolean":
            return Coded(codes, [bool(label) for label in distinct])
        else:
            texts = pa.array([_spelt(label) for label in distinct], pa.large_string())
    except (TypeError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"'{name}' must hold one number or label in each row ({error}).") from error
    return Coded(codes, texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts)


def column(name: str, series: pd.Series, *, as_levels: bool) -> Column:
    """Floats for a column of numbers, without a copy if they are float64. Codes for any other."""
    if series.dtype == np.float64:
        return series.to_numpy()
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Coded(series.array.codes.astype(np.intp), [plain(x) for x in series.array.categories.to_numpy()], True)
    kind = pd.api.types.infer_dtype(series)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        if as_levels and kind in ("integer", "floating") and series.dtype != object and _inexact_as_float(series):
            codes, distinct = pd.factorize(series)
            return Coded(codes, [plain(label) for label in distinct.to_numpy()])
        try:
            return series.to_numpy(float, na_value=np.nan)
        except (OverflowError, ValueError, TypeError) as error:
            raise InputError(f"'{name}' holds a number that can't be used ({error}).") from error
    if kind.startswith(("date", "time", "period")) and not as_levels and series.notna().any():
        raise dates_error(name, series.dropna().iloc[0])
    if kind == "complex":
        raise InputError(f"'{name}' holds complex numbers. Use its real and imaginary parts as two columns.")
    return _coded(name, series)


def _inexact_as_float(series: pd.Series) -> bool:
    """Whether labels would change in float64: 0.1 in single precision, or a code of over 15 digits."""
    if series.dtype.kind == "f":
        return getattr(series.dtype, "itemsize", 8) < 8
    return bool(series.notna().any()) and max(int(series.max()), -int(series.min())) >= 2**53


def coded_numbers(x: Array) -> Coded:
    """Numbers as labels."""
    if len(x) and (ones := x == 1).sum() + (x == 0).sum() == len(x):
        return Coded(ones.astype(np.intp), [0, 1])  # the usual outcome needs no hashing
    codes, distinct = pd.factorize(x)
    whole = (distinct == np.floor(distinct)) & (np.abs(distinct) < 2**53)
    labels = distinct.astype(object)
    labels[whole] = distinct[whole].astype(np.int64).astype(object)
    return Coded(codes, labels.tolist())


@dataclass(frozen=True)
class Missing:
    """The tokens that mean a missing value. A blank always does."""

    given: tuple[str, ...] | None
    from_file: bool

    @property
    def tokens(self) -> tuple[str, ...]:
        return numerals.DEFAULT_NA if self.given is None else self.given

    def among_labels(self, labels: Sequence[Label]) -> NDArray[np.bool_]:
        """A frame can mark its own gaps, so there the text NA is a level unless `na_values` lists it."""
        tokens = {"", *(self.tokens if self.from_file else self.given or ())}
        return np.array([tidy(str(label)) in tokens for label in labels], bool)

    def among_numerals(self, texts: pa.Array) -> NDArray[np.bool_]:
        """Among numbers, n/a and nan can't be levels, so case doesn't matter."""
        tokens = pa.array(["", *(token.lower() for token in self.tokens)], texts.type)
        return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), tokens).to_numpy(zero_copy_only=False)

    def blank_out(self, x: Array) -> Array:
        """NaN in place of a code like -999."""
        if not self.given:
            return x
        codes = numerals.parse(pa.array(self.given, pa.string()), ".")
        found = np.isin(x, codes[~np.isnan(codes)])
        return np.where(found, np.nan, x) if found.any() else x


def as_numbers(cells: Column, decimal: str, missing: Missing) -> tuple[Array, NDArray[np.bool_] | None]:
    """Floats, NaN where missing or unreadable; and which of the labels were unreadable, if any were."""
    if not isinstance(cells, Coded):
        return missing.blank_out(cells), None
    if not cells.is_text and not any(isinstance(label, str) for label in cells.distinct):
        return missing.blank_out(cells.spread(np.array(cells.distinct, float), np.nan)), None
    texts = texts_of(cells)
    gaps = missing.among_numerals(texts)
    values = np.where(gaps, np.nan, numerals.parse(numerals.bare(texts), decimal))
    stray = np.isnan(values) & ~gaps
    return missing.blank_out(cells.spread(values, np.nan)), stray if cells.spread(stray, False).any() else None


def texts_of(cells: Coded) -> pa.Array:
    return cells.distinct if cells.is_text else pa.array([_spelt(x) for x in cells.distinct], pa.large_string())
