"""Leave-one-out prediction of the outcome, by Pareto-smoothed importance sampling.

The weights undo whatever a trial put into the likelihood, which for a generative model is its joint density. The score
is always log p(y | x), so any two models can be compared.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, one_blas_thread, spans
from bayeslogit.data import RowBlock
from bayeslogit.evaluate import pooling
from bayeslogit.evaluate.dependence import Dependence, batches, copies, dependence
from bayeslogit.evaluate.intervals import mean_and_error
from bayeslogit.evaluate.metrics import GROUP_DRAWS, Evaluation
from bayeslogit.evaluate.own_effect import without_own_effect
from bayeslogit.evaluate.psis import reliable_k, smooth
from bayeslogit.evaluate.splits import held_out
from bayeslogit.evaluate.tallies import cell_counts, tally
from bayeslogit.families.working import refuse_remote
from bayeslogit.interpret.population import in_the_sample, sample_weights
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.likelihood.categorical import log_probabilities
from bayeslogit.likelihood.rows import Rows
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit

SMOOTHED_CELLS = 10_000  # past this many, only so many get every draw and Pareto smoothing
ROUGH_DRAWS, REDO_DRAWS, REFITS = 200, 4000, 10
# A generative prior is made from the rows, which the weights don't undo. That shows from about this much influence.
REDO_INFLUENCE, MOST_REDONE = 0.3, 300
REDO_IN_GROUPS = 0.1  # the influence under which no weights can be far off
FOLDS, MOST_REPEATS, DEALT_CELLS = 10, 20, 20_000  # for ranks: small tables are dealt out again and again
FOLDED_GROUPS = 200
SOURCE, SOURCE_IN_GROUPS = "rows left out of the fit", "rows left out of known groups"


@dataclass(frozen=True)
class Cells:
    """One entry for each cell: a row and a class that it has trials of."""

    block: RowBlock
    row: NDArray[np.intp]
    k: NDArray[np.intp]
    fitted: Array  # (cells, classes): log probabilities

    @property
    def trials(self) -> Array:
        return self.block.counts[self.row, self.k]

    @property
    def counts(self) -> Array:
        return cell_counts(self.block.counts)


@dataclass(frozen=True)
class LeftOut(Cells):
    log_proba: Array  # (cells, classes), with one of the cell's trials left out
    pareto_k: Array  # NaN for cells outside the subsample
    influence: Array  # about how many posterior standard deviations the trial moves the fit
    redone: NDArray[np.bool_]  # by exact draws or a refit, so that Pareto k no longer matters
    good_k: float  # the Pareto k up to which so many draws are enough
    folds: list[pooling.Fold]  # for ranks, which leaving out single trials would wreck
    dependence: Dependence
    correction: tuple[float, float] = (0, 0)  # for each trial outside the subsample, and its standard error

    def own(self, values: Array) -> Array:
        return values[np.arange(len(self.k)), self.k]

    @property
    def unreliable(self) -> NDArray[np.bool_]:
        return (self.pareto_k > self.good_k) & ~self.redone

    def without_fellows(self, factor: float) -> Array:
        """Where `factor` trials say as much as one, leaving out them all moves the log-odds that many times as far."""
        if factor == 1:
            return self.log_proba
        return log_softmax(self.fitted + factor * (self.log_proba - self.fitted), axis=1)

    def elpd(self, factor: float, weights: Array | None) -> Array:
        """Each cell's score as a row of this sample, whose classes have these weights."""
        scores = self.own(in_the_sample(self.without_fellows(factor), weights))
        return scores + factor * self.correction[0] * np.isnan(self.pareto_k)

    def n_parameters(self, factor: float, weights: Array | None) -> float:
        """The effective number: how much better the trials are fitted than predicted."""
        return float(self.trials @ (self.own(in_the_sample(self.fitted, weights)) - self.elpd(factor, weights)))


class _Reweighed(NamedTuple):
    fitted: Array
    left_out: Array
    pareto_k: Array
    influence: Array


def _log_means(log_weights: Array, log_proba: Array) -> Array:
    """log of the weighted mean over the first axis, for normalised weights."""
    means = np.einsum("dr,drk->rk", np.exp(log_weights), np.exp(log_proba))
    return np.log(means) if means.min(initial=1) > 1e-290 else logsumexp(log_weights[..., None] + log_proba, axis=0)


def _reweigh(
    fit: Fitted, block: RowBlock, row: NDArray[np.intp], k: NDArray[np.intp], most: float, dealt: sparse.csr_array
) -> tuple[_Reweighed, Array]:
    """Only the full set of draws is smoothed.

    Also how far the parameters move without each fold's trials, `dealt` (cells, folds): the sum of the trials' moves.
    """
    posterior, parameters = fit.sampled("LOO"), fit.draws_with_effects()
    every = max(1, int(len(parameters) // most)) if np.isfinite(most) else 1
    parameters = parameters[::every]
    removed = fit.family.left_out(fit.training("LOO").problem, posterior, every)

    def tile(working: Rows, classes: NDArray[np.intp], amount: Array) -> tuple[_Reweighed, Array]:
        log_proba, cells = fit.model.log_proba(parameters, working), np.arange(len(working))
        weights: Array = -amount * (log_proba if removed is None else removed(working).mT)[:, cells, classes]
        influence = weights.std(axis=0)
        shapes: Array = np.full(len(cells), np.nan)
        if np.isinf(most):
            by_cell, shapes = smooth(weights.T)
            weights = by_cell.T
        weights = log_softmax(weights, axis=0)
        even = np.full_like(weights[:, :1], -np.log(len(parameters)))
        found = _Reweighed(_log_means(even, log_proba), _log_means(weights, log_proba), shapes, influence)
        return found, (np.exp(weights) - np.exp(even)) / amount

    def some_cells(span: slice) -> tuple[list[_Reweighed], Array]:
        some, classes = block.take(row[span]), k[span]
        working, amount = fit.model.rows(some), np.minimum(block.counts[row[span], classes], 1)
        runs = spans(len(some), len(parameters), TILE_CELLS)
        found, changes = zip(*(tile(working.take(run), classes[run], amount[run]) for run in runs), strict=True)
        return list(found), dealt[span].T @ np.hstack(changes).T

    parts: list[_Reweighed] = []
    changes = np.zeros((dealt.shape[1], len(parameters)))
    stretches = spans(len(row), max(len(parameters) // 2, len(fit.spec.columns)))
    for found, change in in_threads(some_cells, stretches, "Leaving rows out"):
        parts, changes = parts + found, changes + change
    return _Reweighed(*map(np.concatenate, zip(*parts, strict=True))), np.tensordot(changes, parameters, 1)


def _importance_sample(
    fit: Fitted, block: RowBlock, most: int, dealt: sparse.csr_array
) -> tuple[_Reweighed, Array, tuple[float, float]]:
    """What `_reweigh` gives, and the correction for cells that got only a few draws."""
    row, k = np.nonzero(block.counts)
    if len(row) <= most:
        return *_reweigh(fit, block, row, k, np.inf, dealt), (0, 0)
    # A rough pass over all the cells finds the influential ones. A random few of the rest measure its error.
    found, moves = _reweigh(fit, block, row, k, ROUGH_DRAWS, dealt)
    trials, ranked = block.counts[row, k], np.argsort(-found.influence)
    rest = np.sort(ranked[most // 2 :])
    random = np.random.default_rng(0).choice(rest, most // 2, replace=False)
    before, chosen = found.left_out[random, k[random]], np.concatenate([ranked[: most // 2], random])
    smoothed = _reweigh(fit, block, row[chosen], k[chosen], np.inf, dealt[chosen, :0])[0]
    for values, better in zip(found, smoothed, strict=True):
        values[chosen] = better
    gaps = (found.left_out[random, k[random]] - before) * trials[random] / trials[rest].mean()
    return found, moves, mean_and_error(gaps, np.ones(len(gaps)))


def _deal(block: RowBlock, score: Array, units: NDArray[np.intp] | None) -> sparse.csr_array:
    """The trials of each cell in each fold. They are dealt in order of their score, so row order changes nothing."""
    (row, k), order = np.nonzero(block.counts), np.argsort(score.round(6), kind="stable")
    back, rng = np.argsort(order), np.random.default_rng(0)
    sorted_counts, sorted_units = block.counts[order], None if units is None else units[order]
    repeats = int(np.clip(DEALT_CELLS // len(row), 1, MOST_REPEATS))
    folds = (held for _ in range(repeats) for held in held_out(sorted_counts, FOLDS, rng, sorted_units))
    return sparse.vstack([sparse.csr_array(held[back[row], k][None]) for held in folds]).T.tocsr()


def _folds(fit: Fitted, block: RowBlock, dealt: sparse.csr_array, moves: Array) -> Iterator[pooling.Fold]:
    """Each fold's rows and the reference rows, scored at the posterior's centre without that fold."""
    (row, k), reference = np.nonzero(block.counts), pooling.reference_rows(block)
    centre, without = fit.draws_with_effects().mean(axis=0), fit.family.parameters_without(fit.training("LOO").problem)
    of_reference, by_fold = fit.model.rows(reference), dealt.T.tocsr()
    for fold, move in enumerate(moves):
        cells, trials = by_fold[[fold]].indices, by_fold[[fold]].data
        held = fit.model.rows(
            replace(block.take(row[cells]), counts=np.eye(len(fit.classes))[k[cells]] * trials[:, None])
        )
        parameters = without(held) if without else centre + move
        if len(cells):
            yield pooling.Fold(
                fit.model.log_proba(parameters, held), held.counts, fit.model.log_proba(parameters, of_reference)
            )


def central_log_proba(fit: Fitted, block: RowBlock) -> Array:
    """At the posterior mean of the parameters: quick, and the same for any two rows with the same predictors."""
    centre, runs = fit.draws_with_effects().mean(axis=0, keepdims=True), spans(len(block), len(fit.spec.columns))
    return np.concatenate([log_mean_proba(fit.model, centre, block.take(run)) for run in runs])


def own_dependence(fit: Fitted, block: RowBlock, log_proba: Array) -> Dependence:
    """Among a few rows of counts, a misfit is as likely to be a missing term, so those are taken as independent."""
    columns, batched = len(fit.spec.columns), batches(block, fit.spec.outcome)
    enough = batched is not None and batched.max() + 1 >= max(FOLDS, 2 * columns)
    proba = np.exp(in_the_sample(log_proba, sample_weights(fit, block)))
    copied = None if fit.spec.groups else copies(block, columns)  # a group's rows are meant to be alike
    return dependence(block, proba, columns, batched if enough else None, copied)


def _redo_exactly(fit: Fitted, left: LeftOut) -> LeftOut:
    """Where the family can draw from the posterior without a trial, do that for the influential cells."""
    strongest = np.argsort(-left.influence)[:MOST_REDONE]
    bad = np.union1d(np.flatnonzero(left.unreliable), strongest[left.influence[strongest] > REDO_INFLUENCE])
    redo = fit.family.draws_without(fit.training("LOO").problem) if len(bad) else None
    if redo is None:
        return left
    amounts = np.minimum(left.trials, 1)

    def one(cell: int) -> Array:
        some = left.block.take(left.row[[cell]])
        rng = np.random.default_rng([0, cell])
        log_odds = redo(fit.model.rows(some).design[0], left.k[cell], amounts[cell], REDO_DRAWS, rng)
        return logsumexp(log_probabilities(log_odds.T), axis=1) - np.log(REDO_DRAWS)

    log_proba, redone = left.log_proba.copy(), left.redone.copy()
    log_proba[bad], redone[bad] = list(in_threads(one, bad.tolist(), "Redoing influential rows")), True
    return replace(left, log_proba=log_proba, redone=redone)


def _redo_in_groups(fit: Fitted, left: LeftOut) -> LeftOut:
    """A row of a small group moves that group's effect far. So for such rows the effect is integrated out."""
    doubtful = np.flatnonzero(left.influence > REDO_IN_GROUPS)
    doubtful = doubtful[np.argsort(-left.influence[doubtful])]
    log_proba, pareto_k = left.log_proba.copy(), left.pareto_k.copy()
    for cell, logs, shape in without_own_effect(fit, left.block.take(left.row[doubtful]), left.k[doubtful]):
        log_proba[doubtful[cell]], pareto_k[doubtful[cell]] = logs, shape
    return replace(left, log_proba=log_proba, pareto_k=pareto_k)


@remembered
def refit_unreliable(fit: Fitted) -> LeftOut:
    """Refit without each unreliable cell's trial; where there are many, without a fold of them at a time."""
    left = whole_loo(fit)
    table, log_proba, redone = fit.training("A refit").table, left.log_proba.copy(), left.redone.copy()
    bad = np.flatnonzero(left.unreliable)
    bad = bad[np.argsort(left.k[bad], kind="stable")]  # so that each fold takes its share of a class
    for fold in (bad[start::REFITS] for start in range(min(REFITS, len(bad)))):
        counts = table.sample.counts.copy()
        counts[left.row[fold], left.k[fold]] -= np.minimum(left.trials[fold], 1)
        if counts.sum(axis=0).all() and (again := refit(fit, table.with_counts(counts), fit.sampling)).trusted:
            log_proba[fold], redone[fold] = (
                log_mean_proba(again.model, again.draws_with_effects(), left.block.take(left.row[fold])),
                True,
            )
    return replace(left, log_proba=log_proba, redone=redone)


def leave_one_out(fit: Fitted, block: RowBlock, smoothed_cells: int) -> LeftOut:
    with one_blas_thread:
        central = central_log_proba(fit, block)
        tied = own_dependence(fit, block, central)
        if sum(fit.facts.n_groups.values()) <= FOLDED_GROUPS:
            dealt = _deal(block, central[:, -1] - central[:, 0], tied.units)
        else:  # a fold's weights would be too noisy for so many effects; and few pairs of rows share a group, or tie
            dealt = sparse.csr_array((np.count_nonzero(block.counts), 0))
        found, moves, correction = _importance_sample(fit, block, smoothed_cells, dealt)
        folds, (row, k) = list(_folds(fit, block, dealt, moves)), np.nonzero(block.counts)
        redone, good_k = np.zeros(len(row), bool), reliable_k(len(fit.draws_with_effects()))
        left = LeftOut(block, row, k, *found, redone, good_k, folds, tied, correction)
        return _redo_in_groups(fit, left) if fit.spec.groups else _redo_exactly(fit, left)


def _shortfall(fit: Fitted, left: LeftOut, threshold: float) -> Array:
    """A left-out row is predicted from one row fewer of its group than a new row is, which shows if groups are small.

    This is what the model expects each metric to gain from that row.
    """

    def expected(log_proba: Array) -> Array:
        counts = left.trials[:, None] * np.exp(log_proba)
        counted = tally(log_proba, counts, threshold, counts.sum(axis=0))
        return Evaluation(fit.classes, counted, threshold, SOURCE).table["value"].to_numpy()

    with_all = log_mean_proba(fit.model, fit.draws_with_effects(GROUP_DRAWS), left.block)[left.row]
    return np.nan_to_num(expected(with_all) - expected(left.without_fellows(1)))


def evaluation(fit: Fitted, left: LeftOut, threshold: float = 0.5) -> Evaluation:
    """Losses come from leaving out one trial at a time; ranks and calls, from the folds."""
    weights, factor = sample_weights(fit, left.block), left.dependence.factor
    counts, reference = left.counts, pooling.reference_rows(left.block)
    counted = tally(left.without_fellows(factor), counts, threshold, counts.sum(axis=0), weights)
    common = log_mean_proba(fit.model, fit.draws_with_effects(pooling.COMMON_DRAWS), reference)
    counted = pooling.with_pooled_ranks(counted, left.folds, reference, common, threshold, weights)
    notices = (*(() if fit.trusted else fit.notices[:1]), *left.dependence.notices)
    source = SOURCE_IN_GROUPS if fit.spec.groups else SOURCE
    found = Evaluation(fit.classes, counted, threshold, source, notices, weights, fit.model.case_control, factor)
    shortfall = _shortfall(fit, left, threshold) if fit.spec.groups else 0.0
    return replace(found, n_parameters=left.n_parameters(factor, weights), shortfall=shortfall)


@remembered
def whole_loo(fit: Fitted) -> LeftOut:
    fit.family.require_probabilities()
    table = fit.training("LOO").table
    fit.sampled("LOO")
    fit.require_independence("LOO")
    fit.require_no_imputations("LOO")
    refuse_remote(table, "LOO")
    return leave_one_out(fit, table.sample, SMOOTHED_CELLS)


def as_arviz(fit: Fitted, left: LeftOut) -> Any:
    """Pointwise values are for each trial, in row order; where counts are fractional or vast, for each cell."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOSubsample

    trials, total = left.trials, left.trials.sum()
    expand = total <= 1e7 and not (trials % 1).any()

    def pointwise(values: Array) -> xr.DataArray:
        values = np.repeat(values, trials.astype(int)) if expand else values
        return xr.DataArray(values, {"trial": np.arange(len(values))})

    factor, weights = left.dependence.factor, sample_weights(fit, left.block)
    scores = left.elpd(factor, weights)
    common: dict[str, Any] = {
        "elpd": float(trials @ scores),
        "se": mean_and_error(scores, trials)[1] * total * factor**0.5,
        "p": left.n_parameters(factor, weights),
        "n_samples": len(fit.draws_with_effects()),
        "n_data_points": round(total),
        "scale": "log",
        "warning": bool(left.unreliable.any()),
        "good_k": left.good_k,
        "elpd_i": pointwise(scores * (1 if expand else trials)),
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
