"""Chains of sweeps: warming them up, choosing the moves that they need, and keeping their draws."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslogit.blocks import Array, check_interrupted, in_threads
from bayeslogit.likelihood import linear
from bayeslogit.posterior.groups import together
from bayeslogit.posterior.groups.each_group import move_groups
from bayeslogit.posterior.groups.following import Following, learn
from bayeslogit.posterior.groups.joint import Joint, State
from bayeslogit.posterior.groups.trades import Trade, trades
from bayeslogit.progress import progress

THREADED_ROWS = 12_000  # with fewer, threads would only queue for Python's lock
BATCH_CELLS = 2**17  # chains x rows that are worked on together
LONGEST = {"following": 1.3, "fixed": 1.0}  # strides, of the two moves of θ
AIM, ADAPTATION = 0.55, 0.3  # the acceptance at which a stride settles; how fast its logarithm gets there
SHORT, SHORT_SHARE = 0.25, 0.08  # a stride is sometimes cut to so much, which frees a chain from a steep tail
ALONE, WITH_TRADES, USELESS = 0.7, 0.45, 0.1  # the move with effects following, by its stride times its acceptance
MANY_GROUPS = 50  # with fewer, a spread has tails that a short trial misses, and that move is never left alone
LEARNT_FROM, LEARNING_CELLS = (24, 160), 1e6  # states: as many as make so many rows, within these
CLIMBS, SETTLING, TRIAL, ROUND = 8, 6, 25, 60  # sweeps, in the stages of the warm-up
WANTED, FIRST_THINNING = 0.5, 8  # effective draws for each one kept; and the most sweeps that the warm-up may ask for
LEAST_START = 1e-3  # of a spread
CHUNK = 50  # draws between two looks at the progress


@dataclass(frozen=True)
class Plan:
    """The moves in a sweep, after those of each factor's groups."""

    joint: Joint
    path: Following | None = None
    following: bool = False
    trades: tuple[Trade, ...] = ()
    fixed: bool = False
    climb: bool = False  # any move uphill is accepted, so the sweeps don't sample
    adapt: bool = True  # nor do they quite while their strides change

    @cached_property
    def information(self) -> Array:
        assert self.path
        of_rows = linear.gram(self.path.weight, self.joint.rows.design)
        spare = np.zeros((self.joint.prior.triangles.size,) * 2)
        return self.joint.prior.information(self.path.centre) + linalg.block_diag(of_rows, spare)


class Kept(NamedTuple):
    """Arrays lead with chain and draw."""

    theta: Array
    log_likelihood: Array  # of the rows, given the effects
    z: Array  # at every so many of those draws


@dataclass
class Batch:
    """Chains that move together, in one thread."""

    state: State
    rng: np.random.Generator
    strides: dict[str, float] = field(default_factory=lambda: dict.fromkeys(LONGEST, 1.0))
    reach: list[float] = field(default_factory=list)  # stride times acceptance, of each move with effects following

    def _stride(self, usual: float) -> float:
        return usual * (SHORT if self.rng.random() < SHORT_SHARE else 1)

    def _adapt(self, name: str, chance: float) -> None:
        self.strides[name] = min(self.strides[name] * np.exp(ADAPTATION * (chance - AIM)), LONGEST[name])

    def sweep(self, plan: Plan) -> None:
        joint, path, state, rng, climb = plan.joint, plan.path, self.state, self.rng, plan.climb
        for x in joint.groupings:
            move_groups(joint, x, state, SHORT ** rng.integers(3) if climb else self._stride(1), climb, rng)
        for trade in plan.trades:
            trade(state, rng)
        chances = {}
        if path and plan.fixed:
            stride = self._stride(self.strides["fixed"])
            chances["fixed"] = together.with_effects_fixed(
                joint, path.weight, plan.information, state, stride, climb, rng
            )
            if joint.prior.triangles.size > joint.prior.triangles.n_effects:
                together.rescale(joint, state, rng)
        if path and plan.following:
            stride = self._stride(self.strides["following"])
            chances["following"] = together.with_effects_following(joint, path, state, stride, climb, rng)
            self.reach.append(stride * chances["following"])
        for name, chance in chances.items() if plan.adapt else ():
            self._adapt(name, chance)

    def run(self, plan: Plan, draws: int, thinning: int, z_at: range) -> Kept:
        state, chains = self.state, len(self.state.z)
        theta, log_likelihood = np.empty((chains, draws, state.theta.shape[1])), np.empty((chains, draws))
        z = np.empty((chains, len(z_at), state.z.shape[1]))
        self.reach.clear()
        with np.errstate(all="ignore"):  # a wild proposal is refused, whatever it overflows to
            for draw in range(draws):
                for _ in range(thinning):
                    check_interrupted()
                    self.sweep(plan)
                theta[:, draw], log_likelihood[:, draw] = state.theta, state.terms.sum(axis=1)
                if draw in z_at:
                    z[:, z_at.index(draw)] = state.z
        return Kept(theta, log_likelihood, z)


def _starts(joint: Joint, centre: Array, scatter: Array) -> Array:
    # A poorly known MLE is no guide to the posterior's scatter.
    theta = centre + scatter / np.maximum(np.abs(scatter).max(axis=1, keepdims=True), 1)
    theta[~np.isfinite(joint.prior.of_coefficients(theta[:, : joint.width])[0])] = centre  # cuts out of order
    theta[:, joint.width :] *= np.copysign(1, theta[:, joint.diagonal])[:, joint.prior.triangles.cells[1]]
    theta[:, joint.diagonal] = np.maximum(theta[:, joint.diagonal], LEAST_START)
    return theta


class Chains:
    """They start at `centre`, scattered by the rows R of its covariance R'R. Without those, it's only a guess."""

    def __init__(self, joint: Joint, centre: Array, root: Array | None, count: int, rng: np.random.Generator) -> None:
        self.joint, self.count, self.is_near, self.plan = joint, count, root is not None, Plan(joint)
        noise = rng.standard_normal((count, len(centre)))
        theta = _starts(joint, centre, 0 * noise if root is None else noise @ root)
        # The batches depend on the data alone, so that the draws don't depend on the machine.
        rows, size = len(joint.rows), joint.groupings[-1].place.stop
        each = count if rows < THREADED_ROWS else int(np.clip(BATCH_CELLS // rows, 1, max(count // 2, 1)))
        starts = np.array_split(theta, -(-count // each))
        self.batches = [
            Batch(joint.at(some, np.zeros((len(some), size))), own)
            for some, own in zip(starts, rng.spawn(len(starts)), strict=True)
        ]

    @cached_property
    def _trades(self) -> tuple[Trade, ...]:
        return tuple(trades(self.joint, self.batches[0].state.theta[0]))

    def _run(self, plan: Plan, draws: int, thinning: int = 1, z_at: range = range(0)) -> Kept:
        runs = in_threads(methodcaller("run", plan, draws, thinning, z_at), self.batches)
        return Kept(*map(np.concatenate, zip(*runs, strict=True)))

    def _learn(self, plan: Plan, sweeps: int) -> Plan:
        """Run, and learn a new path from the last sweeps."""
        states = np.clip(LEARNING_CELLS / len(self.joint.rows), *LEARNT_FROM)
        z_at = range(sweeps)[-int(np.ceil(states / self.count)) :]
        kept = self._run(plan, sweeps, z_at=z_at)
        return replace(plan, path=learn(self.joint, np.concatenate(kept.theta[:, z_at]), np.concatenate(kept.z)))

    @property
    def _reach(self) -> float:
        """Of the last run's moves with the effects following, once their stride had settled."""
        return float(np.mean([x for batch in self.batches for x in batch.reach[len(batch.reach) // 3 :]] or 0))

    def _with_every_move(self, plan: Plan, climb: bool = False) -> Plan:
        plan = replace(plan, following=True, trades=self._trades, fixed=True, adapt=True)
        for _ in range(CLIMBS * climb):
            plan = replace(self._learn(replace(plan, climb=True), SETTLING), climb=False)
        plan = self._learn(self._learn(plan, ROUND), ROUND)
        return replace(plan, following=self._reach > USELESS)

    def warm_up(self) -> int:
        """Choose the fewest moves that will do. It returns the sweeps that a draw should take."""
        with progress("Warming up", 4) as reach:
            self._run(replace(self.plan, climb=True), CLIMBS)  # the effects alone
            self._run(self.plan, SETTLING)
            plan = self._learn(self.plan, SETTLING)
            reach(1)
            if self.is_near:
                self._run(replace(plan, following=True, climb=True), CLIMBS // 2)
                plan = self._learn(self._learn(replace(plan, following=True), TRIAL), TRIAL)
            self.plan = plan
            reach(3)
            if self._reach < ALONE or min(x.n_groups for x in self.joint.groupings) < MANY_GROUPS:
                reach(3, 11)
                self.plan = replace(
                    self._with_every_move(plan, climb=not self.is_near), fixed=self._reach < WITH_TRADES
                )
                reach(8)
            if (thinning := self._thinning()) > 2 and not self.plan.fixed:
                self.use_every_move()
                thinning = self._thinning()
        return thinning

    def _thinning(self) -> int:
        """From a last run that adapts. The autocorrelation at lag one flatters a chain, so it may have to grow."""
        theta = self._run(replace(self.plan, adapt=True), ROUND if self.plan.trades else TRIAL).theta
        self.plan, away = replace(self.plan, adapt=False), theta - theta.mean(axis=(0, 1))
        lagged = ((away[:, 1:] * away[:, :-1]).mean(axis=(0, 1)) / np.maximum(away.var(axis=(0, 1)), 1e-300)).max()
        return int(np.clip(np.round(WANTED * (1 + lagged) / max(1 - lagged, 1e-3)), 1, FIRST_THINNING))

    def use_every_move(self) -> bool:
        """After a run that didn't mix. It returns whether that added any."""
        before, self.plan = self.plan, replace(self._with_every_move(self.plan), adapt=False)
        return not before.fixed

    def draws(self, count: int, thinning: int, every: int) -> Iterator[Kept]:
        """A few at a time, with z at every so many."""
        with progress("Sweeping through the groups", count) as reach:
            for start in range(0, count, CHUNK):
                length = min(CHUNK, count - start)
                yield self._run(self.plan, length, thinning, range(-start % every, length, every))
                reach(start + length)
