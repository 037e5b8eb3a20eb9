"""A frame's column as either floats or codes into its distinct labels. Text is handled through those labels."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.labels import Label, plain

type Column = Array | Coded


@dataclass(frozen=True)
class Coded:
    """Codes into a column's distinct labels; -1 where a value is missing."""

    codes: NDArray[np.intp]
    distinct: Any  # an Arrow array for free text, of which there may be millions; otherwise a list
    declared: bool = False  # a categorical, whose labels are levels in their own order
    ordered: bool = False  # and that order is one of rank

    @property
    def is_text(self) -> bool:
        return not isinstance(self.distinct, list)

    def labels(self, at: NDArray[np.intp] | None = None) -> list[Label]:
        if self.is_text:
            return (self.distinct if at is None else self.distinct.take(at)).to_pylist()
        return self.distinct if at is None else [self.distinct[i] for i in at]

    @property
    def is_typed(self) -> bool:
        """Whether it has text that may spell numbers or dates."""
        return not self.declared and (self.is_text or any(isinstance(label, str) for label in self.distinct))

    def spread(self, by_label: Any, missing: Any) -> NDArray[Any]:
        """One value for each row, from one for each label."""
        return np.append(by_label, missing)[self.codes]

    def __getitem__(self, rows: Any) -> "Coded":
        return replace(self, codes=self.codes[rows])


def _spelt(label: Label) -> str:
    """A true number has no mark, so that it reads the same under either: 1.234 is 1234e-3."""
    if not isinstance(label, float) or not np.isfinite(label):
        return str(label)
    sign, digits, exponent = Decimal(repr(label)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _coded(name: str, series: pd.Series) -> Coded:
    try:
        codes, distinct = pd.factorize(series)
        if isinstance(distinct.dtype, pd.StringDtype):
            texts = pa.array(distinct.array)
        elif distinct.dtype.kind == "M" or pd.api.types.infer_dtype(distinct) == "string":
            texts = pa.array(distinct.astype(str).array)
        else:
            return Coded(codes, [plain(label) for label in distinct])
    except (TypeError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"'{name}' must hold one number or label in each row ({error}).") from error
    return Coded(codes, texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts)


def column(name: str, series: pd.Series, *, as_levels: bool) -> Column:
    """Floats for a column of numbers, without a copy if they are float64. Codes for any other."""
    if series.dtype == np.float64:
        return series.to_numpy()
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = [plain(x) for x in series.array.categories.to_numpy()]
        return Coded(series.array.codes.astype(np.intp), levels, True, bool(series.dtype.ordered))
    kind = pd.api.types.infer_dtype(series)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        if as_levels and _inexact_as_float(series):
            codes, distinct = pd.factorize(series)
            return Coded(codes, [plain(label) for label in distinct.to_numpy()])
        try:
            return series.to_numpy(float, na_value=np.nan)
        except (OverflowError, ValueError, TypeError) as error:
            raise InputError(f"'{name}' holds a number that can't be used ({error}).") from error
    if kind.startswith("timedelta") and not as_levels:
        return (pd.to_timedelta(series) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    if kind == "period" and not as_levels:
        series = series.dt.to_timestamp()
    if kind == "complex":
        raise InputError(f"'{name}' holds complex numbers. Use its real and imaginary parts as two columns.")
    return _coded(name, series)


def _inexact_as_float(series: pd.Series) -> bool:
    """Whether labels would change in float64: 0.1 in single precision, or a code of over 15 digits."""
    if series.dtype.kind == "f":
        return getattr(series.dtype, "itemsize", 8) < 8
    known = series.dropna()
    return bool(len(known)) and not -(2**53) < known.min() <= known.max() < 2**53


def coded_numbers(x: Array) -> Coded:
    """Numbers as labels. A NaN is a gap."""
    if len(x) and (ones := x == 1).sum() + (x == 0).sum() == len(x):
        return Coded(ones.astype(np.intp), [0, 1])  # the usual outcome needs no hashing
    codes, distinct = pd.factorize(x)
    whole = (distinct == np.floor(distinct)) & (np.abs(distinct) < 2**53)
    labels = distinct.astype(object)
    labels[whole] = distinct[whole].astype(np.int64).astype(object)
    return Coded(codes, labels.tolist())


def texts_of(cells: Coded) -> pa.Array:
    return cells.distinct if cells.is_text else pa.array([_spelt(x) for x in cells.distinct], pa.large_string())
