"""Leave-one-out prediction of the outcome, by Pareto-smoothed importance sampling.

The weights undo whatever a trial put into the likelihood, which for a generative model is its joint density. The score
is always log p(y | x), so any two models can be compared.
"""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, one_blas_thread, spans
from bayeslogit.evaluate.metrics import Evaluation, cell_counts, mean_and_error, tally
from bayeslogit.evaluate.psis import smooth
from bayeslogit.families.family import refuse_remote
from bayeslogit.fitting import Record, refit
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.likelihood.categorical import log_probabilities
from bayeslogit.posterior.diagnostics import MAX_PARETO_K
from bayeslogit.tables import Piece

SMOOTHED_CELLS = 10_000  # past this many, only so many get every draw and Pareto smoothing
ROUGH_DRAWS, REDO_DRAWS, REFITS = 200, 4000, 10


@dataclass(frozen=True)
class LeftOut:
    """One entry for each cell: a row and a class that it has trials of."""

    piece: Piece
    row: NDArray[np.intp]
    k: NDArray[np.intp]
    log_proba: Array  # (cells, classes), with one of the cell's trials left out
    fitted: Array  # (cells, classes), with none left out
    pareto_k: Array  # NaN for cells outside the subsample
    influence: Array  # about how many posterior standard deviations the trial moves the fit
    redone: NDArray[np.bool_]  # by exact draws or a refit, so that Pareto k no longer matters
    correction: tuple[float, float] = (0, 0)  # for each trial outside the subsample, and its standard error

    @property
    def trials(self) -> Array:
        return self.piece.counts[self.row, self.k]

    def own(self, values: Array) -> Array:
        return values[np.arange(len(self.k)), self.k]

    @property
    def elpd(self) -> Array:
        return self.own(self.log_proba) + self.correction[0] * np.isnan(self.pareto_k)

    @property
    def unreliable(self) -> NDArray[np.bool_]:
        return (self.pareto_k > MAX_PARETO_K) & ~self.redone

    @property
    def counts(self) -> Array:
        return cell_counts(self.piece.counts)

    def evaluation(self, classes: tuple[Any, ...], threshold: float = 0.5) -> Evaluation:
        return Evaluation(
            classes, tally(self.log_proba, self.counts, threshold), threshold, "rows left out one at a time"
        )


def _log_means(log_weights: Array, log_proba: Array) -> Array:
    """log of the weighted mean over the first axis, for normalised weights."""
    means = np.einsum("dr,drk->rk", np.exp(log_weights), np.exp(log_proba))
    return np.log(means) if means.min(initial=1) > 1e-290 else logsumexp(log_weights[..., None] + log_proba, axis=0)


def _reweigh(record: Record, piece: Piece, row: Any, k: Any, most: float) -> tuple[Array, Array, Array, Array]:
    """The left-out and fitted log probabilities, Pareto k and influence. Only the full set of draws is smoothed."""
    posterior = record.sampled("LOO")
    every = max(1, int(len(posterior.parameters) // most)) if np.isfinite(most) else 1
    parameters, removed = (
        posterior.parameters[::every],
        record.family.left_out(record.training("LOO"), posterior, every),
    )

    def tile(working: Array, classes: Any, amount: Array) -> list[Array]:
        log_proba, cells = record.log_proba(parameters, working), np.arange(len(working))
        weights: Array = -amount * (log_proba if removed is None else removed(working).mT)[:, cells, classes]
        influence = weights.std(axis=0)
        shapes: Array = np.full(len(cells), np.nan)
        if np.isinf(most):
            by_cell, shapes = smooth(weights.T)
            weights = by_cell.T
        weights -= weights.max(axis=0)
        weights -= np.log(np.exp(weights).sum(axis=0))
        even = np.full_like(weights[:, :1], -np.log(len(parameters)))
        return [_log_means(weights, log_proba), _log_means(even, log_proba), shapes, influence]

    def block(span: slice) -> list[list[Array]]:
        some, classes = piece.take(row[span]), k[span]
        working, amount = record.working(some.values, len(some)), np.minimum(piece.counts[row[span], classes], 1)
        return [tile(working[t], classes[t], amount[t]) for t in spans(len(some), len(parameters), TILE_CELLS)]

    blocks = in_threads(block, spans(len(row), max(len(parameters) // 2, len(record.spec.columns))), "Leaving rows out")
    left_out, fitted, shapes, influence = map(np.concatenate, zip(*chain.from_iterable(blocks), strict=True))
    return left_out, fitted, shapes, influence


def _importance_sample(record: Record, piece: Piece, most: int) -> LeftOut:
    row, k = np.nonzero(piece.counts)
    redone = np.zeros(len(row), bool)
    if len(row) <= most:
        return LeftOut(piece, row, k, *_reweigh(record, piece, row, k, np.inf), redone)
    # A rough pass over all the cells finds the influential ones. A random few of the rest measure its error.
    found = _reweigh(record, piece, row, k, ROUGH_DRAWS)
    trials, ranked = piece.counts[row, k], np.argsort(-found[3])
    rest = np.sort(ranked[most // 2 :])
    random = np.random.default_rng(0).choice(rest, most // 2, replace=False)
    before, chosen = found[0][random, k[random]], np.concatenate([ranked[: most // 2], random])
    for values, better in zip(found, _reweigh(record, piece, row[chosen], k[chosen], np.inf), strict=True):
        values[chosen] = better
    gaps = (found[0][random, k[random]] - before) * trials[random] / trials[rest].mean()
    return LeftOut(piece, row, k, *found, redone, mean_and_error(gaps, np.ones(len(gaps))))


def _redo_exactly(record: Record, left: LeftOut) -> LeftOut:
    """Where the family can draw from the posterior without a trial, do that for the unreliable cells."""
    bad = np.flatnonzero(left.unreliable)
    redo = record.family.draws_without(record.training("LOO")) if len(bad) else None
    if redo is None:
        return left
    amounts = np.minimum(left.trials, 1)

    def one(cell: int) -> Array:
        some = left.piece.take(left.row[[cell]])
        rng = np.random.default_rng([0, cell])
        log_odds = redo(record.working(some.values, 1)[0], left.k[cell], amounts[cell], REDO_DRAWS, rng)
        return logsumexp(log_probabilities(log_odds.T), axis=1) - np.log(REDO_DRAWS)

    log_proba, redone = left.log_proba.copy(), left.redone.copy()
    log_proba[bad], redone[bad] = list(in_threads(one, bad.tolist(), "Redoing influential rows")), True
    return replace(left, log_proba=log_proba, redone=redone)


def refit_unreliable(record: Record, left: LeftOut) -> LeftOut:
    """Refit without each unreliable cell's trial; where there are many, without a fold of them at a time."""
    table, log_proba, redone = record.training("A refit").table, left.log_proba.copy(), left.redone.copy()
    bad = np.flatnonzero(left.unreliable)
    bad = bad[np.argsort(left.k[bad], kind="stable")]  # so that each fold takes its share of a class
    for fold in (bad[start::REFITS] for start in range(min(REFITS, len(bad)))):
        counts = table.sample.counts.copy()
        counts[left.row[fold], left.k[fold]] -= np.minimum(left.trials[fold], 1)
        if counts.sum(axis=0).all() and (again := refit(record, table.with_counts(counts), record.sampling)).trusted:
            log_proba[fold], redone[fold] = log_mean_proba(again, again.draws(), left.piece.take(left.row[fold])), True
    return replace(left, log_proba=log_proba, redone=redone)


def leave_one_out(record: Record, piece: Piece, smoothed_cells: int) -> LeftOut:
    with one_blas_thread:
        return _redo_exactly(record, _importance_sample(record, piece, smoothed_cells))


def whole_loo(record: Record) -> LeftOut:
    table = record.training("LOO").table
    record.sampled("LOO")
    refuse_remote(table, "LOO")
    return record.remember("loo", lambda: leave_one_out(record, table.sample, SMOOTHED_CELLS))


def as_arviz(record: Record, left: LeftOut) -> Any:
    """Pointwise values are for each trial, in row order; where counts are fractional or vast, for each cell."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOSubsample

    trials, total = left.trials, left.trials.sum()
    expand = total <= 1e7 and not (trials % 1).any()

    def pointwise(values: Array) -> xr.DataArray:
        values = np.repeat(values, trials.astype(int)) if expand else values
        return xr.DataArray(values, {"trial": np.arange(len(values))})

    elpd, (_, error) = float(trials @ left.elpd), mean_and_error(left.elpd, trials)
    common: dict[str, Any] = {
        "elpd": elpd,
        "se": error * total,
        "p": float(trials @ left.own(left.fitted)) - elpd,
        "n_samples": len(record.draws()),
        "n_data_points": round(total),
        "scale": "log",
        "warning": bool(left.unreliable.any()),
        "good_k": MAX_PARETO_K,
        "elpd_i": pointwise(left.elpd * (1 if expand else trials)),
        "pareto_k": pointwise(np.where(left.redone, 0, left.pareto_k)),  # as ArviZ's reloo marks them
        "influence_pareto_k": pointwise(left.pareto_k),
    }
    if not (rough := np.isnan(left.pareto_k)).any():
        return ELPDDataLOO(**common)
    return ELPDDataLOOSubsample(
        **common,
        subsample_size=int((~rough).sum()),
        subsampling_se=left.correction[1] * float(trials[rough].sum()),
        loo_subsample_observations=np.flatnonzero(~np.isnan(common["pareto_k"])),
        elpd_loo_approx=common["elpd_i"],
    )
