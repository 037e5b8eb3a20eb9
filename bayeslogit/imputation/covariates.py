"""How the predictors go with each other, which is what it takes to average over the gaps of a new row.

It holds no rows: only each column's regression on the others, and values that are pooled from several rows each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock, Table
from bayeslogit.data.gaps import evenly
from bayeslogit.data.row_block import is_gap
from bayeslogit.imputation.codings import Codes, Coding
from bayeslogit.imputation.filler import coding_of, units_of
from bayeslogit.imputation.regressions import INTERCEPT, Regressors, drawn, regression
from bayeslogit.limits import MAX_IMPUTED_LEVELS

POOLED = 5  # rows to a value
ROWS, TABLES, UPDATES = 20_000, 10, 10  # that it's learnt from, and in
TURNS = 12  # at each of a row's gaps, where it has several


class Conditional(NamedTuple):
    coding: Coding
    coefficients: Array  # (2 or levels, features): of the intercept, and then of every column's features in turn


@dataclass(frozen=True)
class CovariateModel:
    columns: dict[str, Conditional]

    @staticmethod
    def of(table: Table, completions: Sequence[RowBlock]) -> "CovariateModel":
        rng, predictors = np.random.default_rng(0), table.spec.predictors
        some = [completions[at] for at in evenly(len(completions), min(TABLES, -(-ROWS // len(completions[0]))))]
        rows = rng.permutation(len(some[0]))[:ROWS]
        block = RowBlock.joined(some := [x.take(rows) for x in some])
        weights = np.concatenate([units_of(table, x) for x in some]) / len(some)
        codings = [coding_of(x, table.sample.values[name], POOLED) for name, x in predictors.items()]
        codes = [coding.codes(block.values[name]) for name, coding in zip(predictors, codings, strict=True)]
        codings = [x.with_shares(np.bincount(own, weights, len(x))) for x, own in zip(codings, codes, strict=True)]
        regressors = Regressors.of([x.features[:, own] for x, own in zip(codings, codes, strict=True)], weights)
        found = {}
        for at, (name, coding) in enumerate(zip(predictors, codings, strict=True)):
            model = regression(
                coding,
                regressors.given(other for other in range(len(codings)) if other != at),
                len(regressors.matrix),
                jitter=0,
            )
            if coding.cuts is None and len(coding) > MAX_IMPUTED_LEVELS:  # these go by their shares alone
                model.coefficients[:, 0] = np.log(np.bincount(codes[at], weights, len(coding)) + 0.01) / INTERCEPT
            else:
                for _ in range(UPDATES):
                    model.update(regressors, codes[at], rng)
            found[name] = Conditional(coding, model.coefficients)
        return CovariateModel(found)

    @property
    def _places(self) -> dict[str, slice]:
        ends = np.cumsum([1, *(len(x.coding.features) for x in self.columns.values())]).tolist()
        return dict(zip(self.columns, map(slice, ends[:-1], ends[1:]), strict=True))

    def _codes(self, block: RowBlock, lacking: list[str], count: int) -> dict[str, Codes]:
        """For rows that all lack the same columns: those columns' codes, shape (count, rows).

        Every row gets the same random numbers, so its answer doesn't depend on the rows that it comes with.
        """
        places, rng = self._places, np.random.default_rng(0)
        known = np.zeros((self.columns[lacking[0]].coefficients.shape[1], len(block)))
        known[0] = INTERCEPT
        for name in (name for name in self.columns if name not in lacking):
            coding = self.columns[name].coding
            known[places[name]] = coding.features[:, coding.codes(block.values[name])]
        fixed, codes = {name: self.columns[name].coefficients @ known for name in lacking}, dict[str, Codes]()
        for name in lacking * (TURNS if len(lacking) > 1 else 1):
            coding, coefficients = self.columns[name]
            means = fixed[name][:, None]
            for other, own in codes.items():
                if other != name:
                    means = means + (coefficients[:, places[other]] @ self.columns[other].coding.features)[:, own]
            codes[name] = drawn(coding, means, (rng.permutation(count)[:, None] + 0.5) / count)
        return codes

    def fillings(self, block: RowBlock, count: int) -> Iterator[RowBlock]:
        """The rows so many times over, each time with other values in their gaps."""
        gaps = np.array([is_gap(block.values[name]) for name in self.columns])
        names = [name for name, lacking in zip(self.columns, gaps, strict=True) if lacking.any()]
        values: dict[str, NDArray[np.number]] = {name: np.tile(block.values[name], (count, 1)) for name in names}
        patterns, which = np.unique(gaps, axis=1, return_inverse=True)
        for number, pattern in enumerate(patterns.T):
            if lacking := [name for name, absent in zip(self.columns, pattern, strict=True) if absent]:
                rows = np.flatnonzero(which.ravel() == number)
                for name, codes in self._codes(block.take(rows), lacking, count).items():
                    values[name][:, rows] = self.columns[name].coding.values[codes]
        return (block.with_values({name: x[at] for name, x in values.items()}) for at in range(count))
