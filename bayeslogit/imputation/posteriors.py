"""A posterior that carries the uncertainty of the gaps: the chains' own draws, or a mixture over completed tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.data.gaps import evenly
from bayeslogit.families import surveyed
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.imputation.chains import Chains
from bayeslogit.posterior.draws import Decoded, Posterior, Run, Sampling, settle
from bayeslogit.posterior.routes import Draws
from bayeslogit.progress import progress


def _attempts(chains: Chains, sweeps: int, draws: int) -> Iterator[Decoded]:
    family, _, problem, *_ = chains.start
    for length in chains.runs(sweeps, draws):
        records = [chain.record for chain in chains.chains]
        parameters = np.array([np.vstack(x.draws) for x in records])
        log_likelihood = np.array([np.concatenate(x.log_likelihood) for x in records])
        kept = evenly(parameters.shape[1], length)
        log_prior = chains.chains[0].kernel.log_prior(parameters[:, kept])
        found = Draws(Run("imputing", {}, {}, {}), parameters[:, kept], log_likelihood[:, kept], log_prior)
        effects = [draw for x in records for draw in x.with_effects]
        yield family.labelled(problem, found)._replace(with_effects=np.array(effects) if effects else None)


def of_chains(chains: Chains, sweeps: int, sampling: Sampling) -> Posterior:
    family, _, problem, *_ = chains.start
    prior = family.describe_prior(problem, family.usable_prior(sampling))
    return settle(_attempts(chains, sweeps, family.lengths(problem.table, sampling)[0]), prior)


def _interleaved(each: Sequence[Array], length: int) -> Array:
    """From every table's values (chains, draws, ...): so many draws, from the tables in turn."""
    found = np.empty((len(each[0]), length, *each[0].shape[2:]))
    for k, values in enumerate(each):
        share = found[:, k :: len(each)]
        share[:] = values[:, np.linspace(0, values.shape[1], share.shape[1], endpoint=False, dtype=int)]
    return found


def _mixed(family: Rowwise, problem: Regressed, each: Sequence[Array], length: int, seed: int) -> Array:
    """A few tables don't show all that the gaps could be. So, as in Rubin's rules, their centres are spread as a t."""
    draws, count, width = _interleaved(each, length), len(each), problem.data.size
    centres = np.array([x[..., :width].mean(axis=(0, 1)) for x in each])
    stretch = np.sqrt((count + 1) / np.random.default_rng([seed, 2]).chisquare(count - 1, (*draws.shape[:2], 1)))
    draws[..., :width] += (stretch - 1) * (centres - centres.mean(axis=0))[np.arange(length) % count]
    return family.in_order(problem, draws)


def mixture(family: Rowwise, first: Regressed, completions: Sequence[RowBlock], sampling: Sampling) -> Posterior:
    """Each table is sampled as any other is, and the diagnostics are those of the worst."""
    start, each, (draws, *_) = family.maximise(first)[0], [], family.lengths(first.table, sampling)
    seeds, effects = np.random.default_rng(sampling.seed).integers(2**31, size=len(completions)).tolist(), []
    with progress("Sampling each completed table", len(completions)) as reach:
        for block, seed in zip(completions, seeds, strict=True):
            problem, own = family.with_rows(first, block), replace(sampling, seed=seed)
            found = family.sample(problem, start, own)
            found = surveyed.moved(family, problem, found, own) if problem.table.spec.survey else found
            if found.with_effects is not None:
                whole = found.with_effects.reshape(sampling.chains, -1, found.with_effects.shape[1])
                effects.append(whole[:, :: len(completions)].copy())
            each.append(replace(found, variables={}, with_effects=None))
            reach(len(each))
    by_chain = [x.parameters.reshape(sampling.chains, -1, x.parameters.shape[1]) for x in each]
    parameters = _mixed(family, first, by_chain, draws, sampling.seed)
    stats = {name: _interleaved([x.stats[name] for x in each], draws) for name in ("log_likelihood", "log_prior")}
    variables = family.labelled(first, Draws(Run("", {}, {}, {}), parameters, *stats.values())).variables
    worst = max((x.diagnostics for x in each), key=lambda x: (len(x.problems), x.figures["r_hat"]))
    with_effects = None
    if effects:
        whole = _mixed(family, first, effects, len(effects) * min(x.shape[1] for x in effects), sampling.seed)
        with_effects = whole.reshape(-1, whole.shape[-1])
    diagnostics = replace(worst, sampler="mixture", draws=draws)
    return Posterior(
        parameters.reshape(-1, parameters.shape[-1]), variables, stats, diagnostics, each[0].prior, with_effects
    )
