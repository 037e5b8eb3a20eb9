"""The attempts at a posterior with groups: sweeps, thinned as far as they need, and failing those, NUTS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.likelihood.grouped_rows import Index
from bayeslogit.likelihood.spreads import Triangles
from bayeslogit.posterior.diagnostics import MIN_ESS, mixing
from bayeslogit.posterior.draws import MAX_DRAW_BYTES, Run, Sampling
from bayeslogit.posterior.groups import priors
from bayeslogit.posterior.groups.joint import Joint
from bayeslogit.posterior.groups.sweeps import Chains
from bayeslogit.posterior.nuts import compiled_runs
from bayeslogit.posterior.transport import Transport

if TYPE_CHECKING:
    import pymc as pm

EFFECT_CELLS, LEAST_EFFECT_DRAWS = 2**25, 400  # past so many numbers, the effects of fewer draws are kept
RETRIES, MOST_THINNING = 3, 40
AMPLE = 3  # times the least ESS: a retry aims for this, so that R-hat passes too


class GroupedDraws(NamedTuple):
    run: Run  # its values are the PyMC model's free variables
    parameters: Array  # (chain, draw, coefficients and spreads)
    log_likelihood: Array
    log_prior: Array
    with_effects: Array  # (kept draws, parameters and effects)


def effect_thinning(draws: int, n_effects: int) -> int:
    """The effects are kept at every so many draws."""
    most = min(max(EFFECT_CELLS // n_effects, LEAST_EFFECT_DRAWS), MAX_DRAW_BYTES // 8 // n_effects)
    return -(-draws // max(most, 1))


@dataclass(frozen=True)
class Sweeping:
    joint: Joint
    transport: Transport  # of the coefficients' prior
    places: Index  # of each element of z, in the vector of effects
    term_places: list[Index]  # in that vector, each (groups, effects)
    origin: Array  # of θ, for where there is no MLE to start from

    def chains(self, estimate: Estimate, count: int, rng: np.random.Generator) -> Chains:
        start = self.origin if estimate.parameters is None else estimate.parameters
        return Chains(self.joint, start, estimate.covariance.root if estimate.covariance else None, count, rng)

    def log_prior(self, theta: Array) -> Array:
        coefficients, spreads = np.split(theta, [self.joint.width], axis=-1)
        of_coefficients = self.transport.log_prior(self.transport.inverse(coefficients))
        return of_coefficients + priors.log_exponentials(self.joint.prior.triangles, spreads)

    def with_effects(self, theta: Array, z: Array, out: Array) -> None:
        """For draws (chain, draw, ...)."""
        flat, loadings = z.reshape(-1, z.shape[-1]), self.joint.loadings(theta.reshape(-1, theta.shape[-1]))
        effects = [(loadings[:, x.own, x.own] @ x.of(flat)).reshape(len(flat), -1) for x in self.joint.groupings]
        out[..., : theta.shape[-1]] = theta
        out[..., theta.shape[-1] + self.places] = np.hstack(effects).reshape(z.shape)

    def _attempt(self, chains: Chains, model: "pm.Model", draws: int, thinning: int) -> GroupedDraws:
        from bayeslogit.posterior.steps import recorded

        joint, n_effects = self.joint, sum(places.size for places in self.term_places)
        every, size = effect_thinning(chains.count * draws, n_effects), joint.width + joint.prior.triangles.size
        whole = np.full((chains.count, -(-draws // every), size + n_effects), np.nan)
        thetas, of_rows = list[Array](), list[Array]()
        for some in chains.draws(draws, thinning, every):
            done = sum(theta.shape[1] for theta in thetas)
            first = -(-done // every)
            if count := some.z.shape[1]:
                self.with_effects(some.theta[:, -done % every :: every], some.z, whole[:, first : first + count])
            thetas.append(some.theta)
            of_rows.append(some.log_likelihood)
        theta, triangles = np.concatenate(thetas, axis=1), joint.prior.triangles
        coefficients, spreads = theta[..., : joint.width], theta[..., joint.width :]
        values = self.transport.variables(self.transport.inverse(coefficients)) | priors.spread_variables(
            triangles, spreads
        )
        if every == 1:
            inverses = np.linalg.inv(triangles.matrix(spreads))
            for i, (block, places) in enumerate(zip(triangles.blocks, self.term_places, strict=True)):
                values[f"{priors.STANDARDISED}_{i}"] = whole[..., size + places] @ inverses[..., block, block].mT
        log_likelihood = np.concatenate(of_rows, axis=1)
        if joint.prior.gaps:
            log_likelihood += joint.prior.gaps.value_and_gradient(coefficients)[0]
        run = Run("sweeps", recorded(model, values), {}, {"sweeps": float(thinning)})
        return GroupedDraws(run, theta, log_likelihood, self.log_prior(theta), whole.reshape(-1, whole.shape[-1]))

    def attempts(
        self, model: "pm.Model", estimate: Estimate, sampling: Sampling, lengths: list[int]
    ) -> Iterator[GroupedDraws]:
        """Each is asked for only if the last one failed, and carries on from it."""
        chains = self.chains(estimate, sampling.chains, np.random.default_rng(sampling.seed))
        thinning, draws = chains.warm_up(), lengths[0]
        for retry in range(RETRIES + 1):
            yield (found := self._attempt(chains, model, draws, thinning))
            if retry == RETRIES or (
                draws == lengths[-1] and (thinning == MOST_THINNING or chains.count * draws < MIN_ESS)
            ):
                return
            mixed = mixing(found.parameters)
            growth = np.nan_to_num(AMPLE * MIN_ESS / np.min([mixed["ess_bulk"], mixed["ess_tail"]]), nan=np.inf)
            growth = min(growth / 2, 2) if chains.use_every_move() else growth  # new moves will do some of it
            if chains.count * draws < AMPLE * MIN_ESS or thinning == MOST_THINNING:  # no thinning could be enough
                draws = lengths[min(retry + 1, len(lengths) - 1)]
            else:
                thinning = int(min(np.ceil(thinning * max(growth, 1.5)), MOST_THINNING))


def by_nuts(
    model: "pm.Model",
    triangles: Triangles,
    log_likelihood: Callable[[Array], Array],
    sampling: Sampling,
    lengths: list[int],
) -> Iterator[GroupedDraws]:
    """On the compiled PyMC model. `log_likelihood` takes draws with their effects."""
    free, rng = [variable.name for variable in model.free_RVs], np.random.default_rng(sampling.seed)
    for run in compiled_runs(
        model, ["working", "spreads", "effects", "log_prior", *free], sampling.chains, lengths, rng
    ):
        values = run.values
        theta = np.concatenate([values["working"], values["spreads"]], axis=-1)
        log_prior = values["log_prior"] + priors.log_exponentials(triangles, values["spreads"])
        whole = np.concatenate([theta, values["effects"]], axis=-1).reshape(log_prior.size, -1)
        own = run._replace(values={name: values[name] for name in free})
        yield GroupedDraws(own, theta, log_likelihood(whole).reshape(log_prior.shape), log_prior, whole)
