"""Chains that take turns at the model's parameters and at the gaps, for as long as the precision needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple, overload

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeslogit.blocks import Array, in_threads
from bayeslogit.data import RowBlock, Table
from bayeslogit.data.gaps import evenly
from bayeslogit.errors import InputError, listing
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.maximum import Surface
from bayeslogit.families import Options
from bayeslogit.families.grouped import Grouped
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.working import standardised, working_rows
from bayeslogit.imputation.estimates import Estimates
from bayeslogit.imputation.filler import Filler, Holed
from bayeslogit.imputation.kernels import Kernel, by_laplace, kernels
from bayeslogit.limits import MAX_IMPUTED_COLUMNS
from bayeslogit.posterior.diagnostics import MAX_IMPUTATION_R_HAT
from bayeslogit.posterior.groups.route import effect_thinning
from bayeslogit.posterior.priors import Default, NormalPrior
from bayeslogit.progress import progress

type Cells = dict[str, NDArray[np.integer]]

WARM_UP, PILOTS, SETTLED = 20, (20, 60, 180), 1.25  # sweeps; those of each chain in a trial; and its R-hat
PRECISION = 1 / 40  # the Monte Carlo error that is aimed at, in standard errors
INVISIBLE = 2e-4  # or in log-odds for a standard deviation, where that is more: it's under any printed digit
LEAST_SWEEPS = 25  # in a chain
ERRORS_EVERY = 5  # sweeps
KEPT = 200  # completed tables, for later fits to them
THREADED_ROWS, ROUND = 12_000, 10  # with fewer rows, threads would queue for Python's lock; sweeps between reports


class Completions(Sequence[RowBlock]):
    """Completed tables, of which only the filled cells are held."""

    def __init__(self, holed: Holed, cells: list[Cells]) -> None:
        self.holed, self.cells = holed, cells

    def __len__(self) -> int:
        return len(self.cells)

    @overload
    def __getitem__(self, at: int) -> RowBlock: ...

    @overload
    def __getitem__(self, at: slice) -> "Completions": ...

    def __getitem__(self, at: int | slice) -> "RowBlock | Completions":
        return (
            Completions(self.holed, self.cells[at]) if isinstance(at, slice) else self.holed.completed(self.cells[at])
        )


def _outcomes(family: Rowwise, problem: Regressed, parameters: Array, block: RowBlock) -> Array:
    layout = family.layout(len(problem.table.totals), problem.standardisation.matrix.shape[1])
    return family.log_proba(layout.split(parameters), working_rows(problem.table.spec, problem.standardisation, block))


def _refuse(table: Table) -> None:
    spec, complete = table.spec, table.sample.having(*table.gaps)
    if (count := len(spec.columns) + len(table.auxiliary)) > MAX_IMPUTED_COLUMNS:
        raise InputError(
            f"Imputing takes at most {MAX_IMPUTED_COLUMNS} columns, and this model has {count:,}. Use fewer terms; a "
            "factor with many levels can be group effects."
        )
    for name in table.gaps:
        if not (known := table.sample.having(name).counts.any(axis=0)).all():
            raise InputError(
                f"'{name}' is known in no row where '{spec.outcome.name}' is {spec.outcome.classes[known.argmin()]}, "
                "so nothing shows how it goes with that. Leave it out."
            )
    numeric = [term for term in spec.terms if all(factor.levels is None for factor in term.factors)]
    if len(complete) < 2 * len(spec.columns) or not complete.counts.any(axis=0).all():
        return
    # Imputed values would break the relation, and the estimates would then rest on nothing else.
    found = standardised(table.with_rows(complete), orthonormal=True)[0]
    for null in np.abs(found.null.T) > 1e-6:
        related = [term for term in numeric if null[term.columns].any()]
        if len(related) > 1 and any(table.gaps.keys() & term.predictors for term in related):
            raise InputError(
                f"Wherever they are known, {listing(term.label for term in related)} determine each other, so they "
                "can't be imputed apart. Leave one out."
            )


class Start(NamedTuple):
    """A table that has been completed well enough to set the working columns, the prior and the samplers by."""

    family: Rowwise
    filler: Filler
    problem: Regressed
    estimate: Estimate
    surface: Surface | None


def warmed_up(table: Table, family: Rowwise, rng: Generator) -> Start:
    """Any groups join the model afterwards."""
    _refuse(table)
    filler, plain = Filler(table), family.plain if isinstance(family, Grouped) else family
    simple = table.without_groups().without_design()
    problem = plain.prepare(simple.with_rows(filler.holed.completed({})), Options())
    chain = Chain(plain, problem, filler, by_laplace(plain, problem, Default()), None, rng)
    chain.run(WARM_UP, 0)
    completed = replace(table.with_rows(filler.holed.completed(filler.cells)), mergeable=False)
    problem = family.prepare(completed, Options())
    return Start(family, filler, problem, *family.maximise(problem))


@dataclass
class Record:
    """Of one chain, with an entry for each sweep."""

    cells: list[Cells] = field(default_factory=list)
    centres: list[Array] = field(default_factory=list)
    draws: list[Array] = field(default_factory=list)  # (count, parameters)
    log_likelihood: list[Array] = field(default_factory=list)
    with_effects: list[Array] = field(default_factory=list)  # at every so many draws


@dataclass
class Chain:
    family: Rowwise
    problem: Regressed
    filler: Filler
    kernel: Kernel
    estimates: Estimates | None
    rng: Generator
    record: Record = field(default_factory=Record)

    def run(self, sweeps: int, draws_each: int, effects_every: int = 1) -> None:
        record = self.record
        for _ in range(sweeps):
            problem = self.family.with_rows(self.problem, self.filler.holed.completed(cells := self.filler.cells))
            if self.estimates:
                self.estimates.add(problem, len(record.cells) % ERRORS_EVERY == 0)
            step = self.kernel.step(problem, draws_each, self.rng)
            if step.draws.shape[1] > len(step.centre) and draws_each:
                record.with_effects += list(
                    step.draws[-len(record.cells) * draws_each % effects_every :: effects_every]
                )
            record.cells.append(cells)
            record.centres.append(step.centre)
            record.draws.append(step.draws[:, : len(step.centre)].copy())
            record.log_likelihood.append(step.log_likelihood)
            self.filler.sweep(partial(_outcomes, self.family, problem, step.draws[-1]), self.rng)


def _r_hat(series: Array) -> Array:
    """Split, from (chains, sweeps, quantities). It's the plain kind, so that an MLE needs no ArviZ."""
    length = series.shape[1] // 2
    halves = series[:, : 2 * length].reshape(2 * len(series), length, -1)
    within, between = halves.var(axis=1, ddof=1).mean(axis=0), halves.mean(axis=1).var(axis=0, ddof=1)
    return np.sqrt(1 - 1 / length + between / np.where(within > 1e-20, within, np.inf))


def variance_of_mean(series: Array) -> Array:
    """For one sweep, allowing for its likeness to the next. The shape is (chains, sweeps, quantities)."""
    away = series - series.mean(axis=(0, 1))
    variance, lagged = (away**2).mean(axis=(0, 1)), (away[:, 1:] * away[:, :-1]).mean(axis=(0, 1))
    correlation = (lagged / np.maximum(variance, 1e-300)).clip(0, 0.99)
    return variance * (1 + correlation) / (1 - correlation)


class Chains:
    """With a number of `imputations`, they make so many, whatever the precision."""

    def __init__(
        self,
        start: Start,
        prior: NormalPrior,
        count: int,
        with_mle: bool,
        rng: Generator,
        imputations: int | None = None,
    ) -> None:
        self.fixed = imputations and max(-(-imputations // count), 4)  # sweeps; R-hat needs a few
        self.start, self.with_mle, (family, filler, problem, estimate, _) = start, with_mle, start
        each = zip(kernels(family, problem, estimate, prior, count, rng), rng.spawn(count), strict=True)
        self.chains = [Chain(family, problem, filler.fork(), kernel, None, own) for kernel, own in each]
        self.to_user = family.to_user(problem)

    @property
    def sweeps(self) -> int:
        """Of each chain."""
        return len(self.chains[0].record.cells)

    def _restart(self) -> None:
        for chain in self.chains:
            chain.record = Record()
            if self.with_mle:
                chain.estimates = Estimates.near(self.start.family, self.start.estimate, self.start.surface)

    def run(self, sweeps: int, draws_each: int = 0, effects_every: int = 1) -> None:
        each = in_threads if self.start.problem.table.n_rows >= THREADED_ROWS else map
        with progress("Imputing", sweeps) as reach:
            for done in range(0, sweeps, ROUND):
                length = min(ROUND, sweeps - done)
                list(
                    each(
                        partial(Chain.run, sweeps=length, draws_each=draws_each, effects_every=effects_every),
                        self.chains,
                    )
                )
                reach(done + length)

    @property
    def estimates(self) -> Estimates:
        return reduce(Estimates.plus, (chain.estimates for chain in self.chains if chain.estimates))

    @property
    def coefficients(self) -> Array:
        """Each completed table's, shape (chains, sweeps, coefficients): its MLE, or else about its mode."""
        if self.with_mle and not (found := self.estimates).absent:
            return np.reshape(found.points, (len(self.chains), self.sweeps, -1)) @ self.to_user.T
        return np.array([chain.record.centres for chain in self.chains]) @ self.to_user.T

    @property
    def r_hat(self) -> float:
        """The worst of the coefficients', and of the mean code imputed in each column."""
        means = [[[codes.mean() for codes in cells.values()] for cells in chain.record.cells] for chain in self.chains]
        return float(_r_hat(np.concatenate([self.coefficients, np.array(means)], axis=-1)).max())

    @property
    def spreads(self) -> Array:
        """About each coefficient's standard error, with the uncertainty of the gaps."""
        return (np.vstack([x for chain in self.chains for x in chain.record.draws]) @ self.to_user.T).std(axis=0)

    def settle(self, most: int, for_draws: bool) -> int:
        """Trial runs, until the chains agree. It returns the sweeps that each then needs, up to `most`."""
        for sweeps in PILOTS:
            self._restart()
            self.run(sweeps)
            if self.r_hat < SETTLED:
                break
        aim = PRECISION * self.spreads
        if not for_draws:
            aim = np.maximum(aim, INVISIBLE * np.linalg.norm(self.to_user, axis=1))
        needed = np.max(variance_of_mean(self.coefficients) / aim**2) / len(self.chains)
        self._restart()
        return self.fixed or int(max(min(np.ceil(needed), most), LEAST_SWEEPS, sweeps))

    def runs(self, sweeps: int, draws: int = 0) -> Iterator[int]:
        """One, and if asked for more, two that each double it. Each gives the draws that a chain then has."""
        each = -(-draws // sweeps)
        n_effects = sum(places.size for places in self.start.problem.table.spec.effect_places)
        every = effect_thinning(len(self.chains) * sweeps * each, n_effects) if n_effects and draws else 1
        for times in (1,) if self.fixed else (1, 2, 4):
            self.run(times * sweeps - self.sweeps, each, every)
            yield times * draws

    @property
    def have_mixed(self) -> bool:
        return self.r_hat <= 1 + (MAX_IMPUTATION_R_HAT - 1) * max(
            2 * LEAST_SWEEPS / self.sweeps, 1
        )  # short chains' is noisy

    @property
    def completions(self) -> Completions:
        every = [cells for chain in self.chains for cells in chain.record.cells]
        return Completions(self.start.filler.holed, [every[at] for at in evenly(len(every), KEPT)])


def a_few(table: Table, family: Rowwise, count: int, rng: Generator) -> Completions:
    """From one short chain: enough for a fit that only has to predict."""
    chains = Chains(warmed_up(table, family, rng), Default(), 1, False, rng)
    chains.run(count)
    return chains.completions
