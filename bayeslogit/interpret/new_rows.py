"""The rows of new data that a model can score, and an account of the others."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import Encoded, Predictor, RowBlock, encode
from bayeslogit.data.table import cut, predictor_sums
from bayeslogit.errors import Notice
from bayeslogit.model import Fitted
from bayeslogit.reading import partitions


@dataclass(frozen=True)
class NewRows:
    blocks: Blocks[RowBlock]
    n_rows: int
    totals: Array  # trials: by class if the rows are labelled
    unseen: Counter[str]  # by predictor, the trials left out for a level that training lacked
    notices: tuple[Notice, ...]


class _Account(NamedTuple):
    n_read: int
    n_rows: int
    totals: Array
    unseen: Counter[str]
    notices: tuple[Notice, ...]
    first_problem: str


def _account(encoded: Encoded) -> _Account:
    block, problem = encoded.block, "" if encoded.usable.all() else encoded.notes[encoded.usable.argmin()]
    return _Account(len(encoded.usable), len(block), block.counts.sum(axis=0), encoded.unseen, encoded.notices, problem)


def _block(encoded: Encoded) -> RowBlock:
    return encoded.block


def new_rows(fit: Fitted, data: object, labelled: bool | None, with_gaps: bool = False) -> NewRows:
    """With their trials, by class if they are `labelled`. None leaves that to whether the data has the outcome.

    `with_gaps` keeps those that lack some predictors, if the model can score them.
    """
    with_gaps = with_gaps and fit.model.covariate_model is not None
    read = partial(encode, fit.spec, labelled=labelled, weighted=True, with_gaps=with_gaps)
    if remote := partitions(data):
        accounts, blocks = remote.map(read).gather(_account), remote.map(read).map(_block)
    else:
        encoded = read(data)
        accounts, blocks = [_account(encoded)], cut(encoded.block, len(fit.spec.columns))
    n_read, n_rows = sum(one.n_read for one in accounts), sum(one.n_rows for one in accounts)
    notices = list(dict.fromkeys(notice for one in accounts for notice in one.notices))
    if n_rows < n_read:
        problem = next(one.first_problem for one in accounts if one.first_problem)
        message = f"{n_read - n_rows:,} of {n_read:,} rows can't be scored. The first: {problem}."
        notices.append(Notice("dropped_rows", message))
    totals, unseen = np.sum([one.totals for one in accounts], axis=0), sum((x.unseen for x in accounts), Counter[str]())
    return NewRows(blocks, n_rows, totals, unseen, tuple(notices))


def _known_sums(predictors: list[Predictor], block: RowBlock) -> tuple[tuple[Array, float], ...]:
    known = (block.having(x.name) for x in predictors)
    return tuple(
        (predictor_sums([x], own)[0], float(own.counts.sum())) for x, own in zip(predictors, known, strict=True)
    )


def _without_the_first_class(block: RowBlock) -> RowBlock:
    return replace(block, counts=block.counts[:, 1:])


def sums_of(fit: Fitted, rows: NewRows) -> tuple[float, ...]:
    """Each class's count and each predictor's sums over the events, by which labelled rows can be known again."""
    found = rows.blocks.map(_without_the_first_class).total(partial(_known_sums, list(fit.spec.predictors.values())))
    return tuple(np.hstack([rows.totals, *(sums for sums, _ in found)]).tolist())


def are_training_rows(fit: Fitted, rows: NewRows) -> bool:
    """Whether labelled rows have the training rows' class counts, means and level shares, to nine digits; or
    those of the rows that the model was recalibrated to."""
    if fit.facts.recalibrated_to and np.allclose(sums_of(fit, rows), fit.facts.recalibrated_to, 1e-9, 1e-9):
        return True
    if not np.allclose(rows.totals, fit.facts.totals, 1e-9, 0):
        return False
    predictors = list(fit.spec.predictors.values())
    for predictor, (sums, trials) in zip(predictors, rows.blocks.total(partial(_known_sums, predictors)), strict=True):
        summary = fit.covariates.summaries[predictor.name]
        new, old = (sums, summary.shares or ()) if predictor.levels else (sums[:1], [summary.mean or 0])
        if not np.allclose(new / (trials or 1), old, 1e-12, 1e-9 * (summary.sd or 1)):
            return False
    return True
