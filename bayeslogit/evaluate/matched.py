"""How well a model of matched sets picks out the cases in sets that it didn't see. A set is always left out whole."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, one_blas_thread, spans
from bayeslogit.data import RowBlock, Table
from bayeslogit.errors import InputError, Notice
from bayeslogit.estimation.sets import Sets
from bayeslogit.evaluate.folds import SCORING_DRAWS, contenders_named
from bayeslogit.evaluate.intervals import mean_and_error
from bayeslogit.evaluate.psis import reliable_k, smooth
from bayeslogit.evaluate.ranking import Entry, Ranking, failure_notices, same_rows, standings, with_elpd
from bayeslogit.evaluate.splits import held_out
from bayeslogit.families import AnyFamily, Options, choose_family
from bayeslogit.families.conditional import matched_sets
from bayeslogit.families.family import NothingVaries
from bayeslogit.interpret.wording import series
from bayeslogit.model import Fitted, Model, remembered
from bayeslogit.model.fitting import maximised, refit, with_posterior
from bayeslogit.posterior.draws import Sampling

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

WORK, LEAST_DRAWS = 4e7, 400  # rows x draws, past which the draws are thinned
REFITS = 10  # of sets that importance sampling can't leave out


class SetsLeftOut(NamedTuple):
    """One entry for each set."""

    elpd: Array  # the log probability of its cases, given their number, by the posterior without it
    fitted: Array  # the same with it
    pareto_k: Array  # 0 where it was refitted
    influence: Array  # about how many posterior standard deviations it moves the fit
    chance: Array  # the log probability by a model with no predictors
    n_draws: int

    @property
    def unreliable(self) -> int:
        return int((self.pareto_k > reliable_k(self.n_draws)).sum())

    @property
    def gain(self) -> tuple[float, float]:
        """Over chance, for each set, and its standard error."""
        return mean_and_error(self.elpd - self.chance, np.ones(len(self.elpd)))


def _in_batches(model: Model, block: RowBlock, n_draws: int) -> tuple[list[Sets], NDArray[np.intp]]:
    """The sets, few enough at a time to hold every draw of; and the order that sorts them."""
    every = matched_sets(model.spec, model.standardisation, block)
    batches = [sets.only(run) for sets in every for run in spans(len(sets.flipped), len(sets.trials) * n_draws)]
    return batches, np.argsort(np.concatenate([block.structure["set"][sets.row[0]] for sets in batches]))


def _log_likelihoods(parameters: Array, sets: Sets) -> Array:
    runs = spans(len(parameters), len(sets), TILE_CELLS)
    return np.concatenate([sets.moments(parameters[run]).value for run in runs])


def log_likelihoods(model: Model, parameters: Array, block: RowBlock) -> Array:
    """Shape (draws, sets)."""
    batches, order = _in_batches(model, block, len(parameters))
    return np.hstack(list(in_threads(lambda sets: _log_likelihoods(parameters, sets), batches)))[:, order]


def _log_mean(log_values: Array) -> Array:
    return logsumexp(log_values, axis=0) - np.log(len(log_values))


@remembered
@one_blas_thread
def leave_sets_out(fit: Fitted) -> SetsLeftOut:
    fit.sampled("LOO")
    table = fit.training("LOO").table
    parameters = fit.draws(max(WORK / table.n_rows, LEAST_DRAWS))
    batches, order = _in_batches(fit.model, table.sample, len(parameters))

    def reweigh(sets: Sets) -> Array:
        values = _log_likelihoods(parameters, sets)
        weights, pareto_k = smooth(-values.T)
        elpd = logsumexp(log_softmax(weights, axis=1) + values.T, axis=1)
        return np.array([elpd, _log_mean(values), pareto_k, values.std(axis=0), sets.moments(0 * parameters[0]).value])

    elpd, fitted, pareto_k, influence, chance = np.hstack(list(in_threads(reweigh, batches, "Leaving sets out")))[
        :, order
    ]
    doubtful = np.flatnonzero(pareto_k > reliable_k(len(parameters)))
    for number in doubtful[np.argsort(-pareto_k[doubtful])][: REFITS * (len(elpd) > 1)]:
        held = table.sample.structure["set"] == number
        with suppress(NothingVaries):
            again = refit(fit, table.with_counts(table.sample.counts * ~held[:, None]), fit.sampling)
            # If only that set could tell some coefficient, the refit has lost it.
            if again.trusted and again.model.layout == fit.model.layout:
                elpd[number] = _log_mean(log_likelihoods(again.model, again.draws(), table.sample.take(held)))[0]
                pareto_k[number] = 0
    return SetsLeftOut(elpd, fitted, pareto_k, influence, chance, len(parameters))


def as_arviz(left: SetsLeftOut) -> "ELPDDataLOO":
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    count = len(left.elpd)
    return ELPDDataLOO(
        elpd=float(left.elpd.sum()),
        se=mean_and_error(left.elpd, np.ones(count))[1] * count,
        p=float((left.fitted - left.elpd).sum()),
        n_samples=left.n_draws,
        n_data_points=count,
        scale="log",
        warning=bool(left.unreliable),
        good_k=reliable_k(left.n_draws),
        elpd_i=xr.DataArray(left.elpd, {"set": np.arange(count)}),
        pareto_k=xr.DataArray(left.pareto_k, {"set": np.arange(count)}),
    )


def by_loo(fits: Mapping[str, Fitted]) -> Ranking:
    if len({fit.spec.matched for fit in fits.values()}) > 1:
        raise InputError(
            "A model of matched sets is scored within them, so it ranks only against others of the same sets."
        )
    rows = same_rows(fits)
    if not all(
        np.array_equal(fit.training("bl.compare").table.sample.carried[0], rows.sample.carried[0])
        for fit in fits.values()
    ):
        raise InputError(f"The fits have different sets of '{rows.spec.matched}'. Fit them all to one table.")
    left = {name: leave_sets_out(fit) for name, fit in fits.items() if fit.sampled("bl.compare").diagnostics.ok}
    details = {
        name: {"p_loo": (one.fitted - one.elpd).sum(), "pareto_k": one.pareto_k.max(), "unreliable": one.unreliable}
        for name, one in left.items()
    }
    entries = [Entry(name, name, None, details.get(name, {}) | {"diagnostics_ok": name in left}) for name in fits]
    count = next(iter(fits.values())).facts.n_sets
    table, winner, verdict = standings(entries, {name: -one.elpd for name, one in left.items()}, np.ones(count), 1)
    doubts = [
        Notice("pareto_k", f"{one.unreliable} of the LOO scores for {name} remain unreliable.")
        for name, one in left.items()
        if one.unreliable
    ]
    method = "PSIS leave-one-out of whole sets, on the log probability of each set's cases given their number"
    notices, trusted = (*failure_notices(fits), *doubts), len(left) == len(fits)
    return Ranking(with_elpd(table, count), winner, verdict, method, {}, notices, rows, trusted, dict(fits).copy)


def cross_validate(
    table: Table, models: Sequence[str] | str, folds: int, options: Options, sampling: Sampling, link: str
) -> Ranking:
    """Only the conditional model takes sets, so its MLE and its posterior are all that there is to score."""
    family, sets = choose_family("auto", matched=True), np.asarray(table.sample.structure["set"], np.intp)
    named = contenders_named(models, 2, link, matched=True)
    others = [name for name in named if name != family.name]
    if family.name not in named:
        raise InputError(f"Matched sets need {family.title}, and {series(others)} would ignore them.")
    if not isinstance(folds, Integral) or not 2 <= folds <= sets.max() + 1:
        raise InputError(f"folds is {folds!r}. Give a whole number from 2 to the number of sets, {sets.max() + 1:,}.")
    rng, scores = np.random.default_rng(sampling.seed), np.full((2, sets.max() + 1), np.nan)
    for held in held_out(table.sample.counts, folds, rng, sets):
        mle = maximised(table.with_counts(table.sample.counts - held), family, options)
        fit, tested = with_posterior(mle, replace(sampling, seed=int(rng.integers(2**31)))), held.any(axis=1)
        for score, one, usable in zip(scores, (mle, fit), (mle.estimate.exists, fit.trusted), strict=True):
            if usable:
                values = log_likelihoods(one.model, one.draws(SCORING_DRAWS), table.sample.take(tested))
                score[np.unique(sets[tested])] = _log_mean(values)
    methods, notices = ("mle", "posterior"), list(table.notices)
    entries = [Entry(f"{family.name} {x}", family.name, None, {"model": family.name, "method": x}) for x in methods]
    losses = {entry.name: -score for entry, score in zip(entries, scores, strict=True) if np.isfinite(score).all()}
    for entry, code, trouble in zip(
        entries, ("folds_without_mle", "diagnostics"), ("has no MLE", "FAILED ITS DIAGNOSTICS"), strict=True
    ):
        if entry.name not in losses:
            notices.insert(0, Notice(code, f"{family.name} {trouble} in some folds, so {entry.name} isn't ranked."))
    notices += [Notice("not_fitted", f"{name} isn't ranked. It would ignore the matched sets.") for name in others]
    ranked, winner, verdict = standings(entries, losses, np.ones(scores.shape[1]), 1)
    method = (
        f"{folds}-fold cross-validation of whole sets, on the log probability of each set's cases, seed {sampling.seed}"
    )
    whole = partial(_whole_fit, table, family, options, sampling)
    return Ranking(ranked, winner, verdict, method, {}, tuple(notices), table, entries[1].name in losses, whole)


def _whole_fit(table: Table, family: AnyFamily, options: Options, sampling: Sampling) -> dict[str, Fitted]:
    return {family.name: with_posterior(maximised(table, family, options), sampling)}
