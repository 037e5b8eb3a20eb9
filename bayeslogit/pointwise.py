"""What ArviZ's model checks need beside the draws: each observation's log-likelihood, and replicated outcomes."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, one_blas_thread, spans
from bayeslogit.data import RowBlock, Table
from bayeslogit.errors import InputError
from bayeslogit.evaluate.matched import log_likelihoods
from bayeslogit.families.working import refuse_remote
from bayeslogit.interpret.population import in_the_sample, sample_weights
from bayeslogit.likelihood import binomial
from bayeslogit.model import Fitted
from bayeslogit.posterior.draws import MAX_DRAW_BYTES
from bayeslogit.trees import DRAW_AXES, datatree

if TYPE_CHECKING:
    import xarray as xr

CALL = ".to_arviz()"
CELL_BYTES = 16  # a log-likelihood and a replicate, for each draw and observation


class Observations(NamedTuple):
    """A row of weight w stands for w observations; if w is fractional, for the next whole number, which share it."""

    row: NDArray[np.intp]  # its position in the table
    counts: NDArray[np.int64]  # (observations, classes), without the weight
    weight: Array  # 1, unless the row's is fractional


def _observations(table: Table, draws: int) -> Observations:
    rows = table.sample
    weights = rows.trials
    if table.spec.outcome.trials:
        weights = np.ones(len(rows)) if rows.repeats is None else rows.repeats
    copies = np.ceil(weights)
    if copies.sum() * draws * CELL_BYTES > MAX_DRAW_BYTES:
        raise InputError(
            f"{CALL} holds every draw for every observation, and {draws:,} draws by {copies.sum():,.0f} observations "
            f"are over the limit of {MAX_DRAW_BYTES // 2**30} GB. Use .loo() and .prior_sensitivity(), which need "
            "far less, or fit with fewer draws or rows."
        )
    row = np.repeat(np.arange(len(rows)), copies.astype(np.intp))
    return Observations(
        row, np.rint(rows.counts[row] / weights[row, None]).astype(np.int64), weights[row] / copies[row]
    )


def _joint_constant(fit: Fitted) -> float:
    """What `Family.left_out` omits from a Normal density in the data's units."""
    scales = fit.model.standardisation.scale[fit.model.standardisation.kept][1:]
    return float(-np.log(np.sqrt(2 * np.pi) * scales).sum())


def _pointwise(fit: Fitted, rows: RowBlock, seen: Observations) -> tuple[Array, NDArray[np.int64]]:
    """Log-likelihoods and replicated outcomes, each of shape (draws, observations)."""
    posterior, of_trials, draws = fit.sampled(CALL), bool(fit.spec.outcome.trials), fit.draws_with_effects()
    if len(draws) < len(posterior.parameters):
        raise InputError(
            f"{CALL} needs every draw of every group's effect, and they were too many to keep. Use .loo()."
        )
    joint = fit.family.left_out(fit.training(CALL).problem, posterior, 1)
    assert fit.sampling
    rng = np.random.default_rng(fit.sampling.seed).spawn(1)[0]  # apart from the sampler's own stream
    shape, weights = (len(posterior.parameters), len(seen.row)), sample_weights(fit, rows)
    log_likelihood, replicated = np.empty(shape), np.empty(shape, np.int64)
    for span in spans(len(seen.row), len(posterior.parameters) * len(fit.classes)):
        some, counts = rows.take(seen.row[span]), seen.counts[span]
        working, trials = fit.model.rows(some), counts.sum(axis=1)
        log_proba = fit.model.log_proba(draws, working).mT
        by_class = log_proba if joint is None else joint(working) + _joint_constant(fit)
        own = np.einsum("dkr,rk->dr", by_class, counts) + binomial.log_choose(trials, counts[:, 1])
        log_likelihood[:, span] = seen.weight[span] * own
        # Replicates are of this sample, so known shares give way to those that its design fixed.
        drawn = rng.multinomial(trials, np.exp(in_the_sample(log_proba.mT, weights)))
        replicated[:, span] = _outcome(drawn, of_trials)
    return log_likelihood, replicated


def _outcome(counts: NDArray[np.int64], of_trials: bool) -> NDArray[np.int64]:
    """The events in a row of trials, or else the position of the class."""
    return counts[..., 1] if of_trials else counts.argmax(axis=-1)


def _by_set(fit: Fitted, table: Table) -> "xr.DataTree":
    """A matched set is one observation. Nothing is replicated."""
    import xarray as xr

    if fit.facts.n_sets * len(fit.draws()) * 8 > MAX_DRAW_BYTES:
        raise InputError(f"{CALL} would hold every draw for {fit.facts.n_sets:,} sets, which is too many. Use .loo().")
    tree, log_prior = datatree(fit), fit.sampled(CALL).stats["log_prior"]
    by_draw = {axis: tree["posterior"][axis].to_numpy() for axis in DRAW_AXES}
    values = log_likelihoods(fit.model, fit.draws(), table.sample).reshape(*log_prior.shape, -1)
    tree["log_likelihood"] = xr.Dataset({"outcome": ((*DRAW_AXES, "set"), values)}, by_draw)
    tree["log_prior"] = xr.Dataset({"prior": (DRAW_AXES, log_prior)}, by_draw)
    return tree


@one_blas_thread
def to_arviz(fit: Fitted) -> "xr.DataTree":
    import xarray as xr

    table, posterior = fit.training(CALL).table, fit.sampled(CALL)
    refuse_remote(table, CALL)
    fit.require_independence(CALL)
    fit.require_no_imputations(CALL)
    if not fit.family.scores_rows:
        return _by_set(fit, table)
    seen = _observations(table, len(posterior.parameters))
    log_likelihood, replicated = _pointwise(fit, table.sample, seen)
    tree = datatree(fit)
    by_observation = {"observation": np.arange(len(seen.row))}
    by_draw = {axis: tree["posterior"][axis].to_numpy() for axis in DRAW_AXES}
    axes = by_draw | by_observation
    shape = [len(labels) for labels in axes.values()]
    tree["log_likelihood"] = xr.Dataset({"outcome": (list(axes), log_likelihood.reshape(shape))}, axes)
    tree["posterior_predictive"] = xr.Dataset({"outcome": (list(axes), replicated.reshape(shape))}, axes)
    tree["log_prior"] = xr.Dataset({"prior": (DRAW_AXES, posterior.stats["log_prior"])}, by_draw)
    observed = _outcome(seen.counts, bool(fit.spec.outcome.trials))
    tree["observed_data"] = xr.Dataset({"outcome": ("observation", observed)}, by_observation)
    numbers = seen.row if table.sample.rows is None else table.sample.rows[seen.row]
    tree["constant_data"] = xr.Dataset({"row": ("observation", numbers)}, by_observation)
    return tree
