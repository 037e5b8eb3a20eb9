"""What discriminative families share: a likelihood of linear predictors, maximised or multiplied by a prior."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import RowBlock, Spec
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.estimate import Estimate, Labelled
from bayeslogit.estimation.maximum import Surface, find_maximum, rough_start
from bayeslogit.estimation.objective import LogLikelihood, Rows
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families.family import (
    MAX_DESIGN_CELLS,
    Family,
    Options,
    Problem,
    coefficient_names,
    evenly_spaced,
    refuse_remote,
    working_rows,
)
from bayeslogit.likelihood.linear import Response
from bayeslogit.posterior.draws import Decoded, Posterior, Run, Sampling, settle
from bayeslogit.posterior.nuts import compiled_runs
from bayeslogit.posterior.prior_scales import PriorSpace, prior_space
from bayeslogit.posterior.priors import NormalPrior, Prior, Tensor, as_prior
from bayeslogit.posterior.routes import normal_prior_runs
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.walls import wild_value

if TYPE_CHECKING:
    import pymc as pm

type Counts = NDArray[np.int64]

MAX_COEFFICIENTS = 4000
TIGHTER_PRIOR = "Use a tighter or lighter-tailed prior, or fewer terms."
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def linear_text(spec: Spec, mark: str = "") -> str:
    """β₀ + β₁ age + ..., cut short where there are many columns."""
    parts = [
        f"β{mark}{str(j).translate(SUBSCRIPTS)}" + (f" {column}" if j else "")
        for j, column in enumerate(spec.columns, 1 - spec.intercept)
    ]
    return " + ".join(parts if len(parts) <= 14 else [*parts[:8], "…", parts[-1]])


def _in_user_units(parameters: Any, spec: Spec, standardisation: Standardisation) -> Labelled:
    """The coefficients, from draws or from a PyMC tensor."""
    values = parameters @ standardisation.to_user[standardisation.kept].T
    return (
        Labelled(("term",), values[..., 0, :])
        if len(spec.outcome.classes) == 2
        else Labelled(("class", "term"), values)
    )


def _merged_rows(problem: Problem[LogLikelihood]) -> int:
    """The rows in one pass. On Dask, counting them after merging would take a pass of its own."""
    return problem.table.n_rows if problem.table.blocks.remote else problem.data.n_rows


def _separation_notice(problem: Problem[LogLikelihood], surface: Surface) -> Notice:
    assert surface.separation
    spec, trials = problem.table.spec, problem.table.totals.sum()
    contrasts = np.kron(np.eye(len(spec.outcome.classes) - 1), problem.standardisation.to_user)
    kept = np.tile(problem.standardisation.kept, len(spec.outcome.classes) - 1)
    diverging = np.array(coefficient_names(spec, problem.standardisation))[surface.separation.diverges(contrasts[kept])]
    return Notice(
        "separation",
        f"Separation: the predictors rule out an outcome for {surface.separation.trials:,.0f} of {trials:,.0f} "
        f"observations, so there is no MLE. These coefficients diverge: "
        f"{listing(diverging, 12)}. A posterior is finite, but leans on the prior for them.",
    )


class Regression(Family[LogLikelihood]):
    response: ClassVar[Response]

    @abstractmethod
    def log_likelihood(self, eta: Tensor, counts: Array) -> Tensor:
        """Each row's log-likelihood in PyTensor, for linear predictors (rows, K - 1) and any counts (rows, K)."""

    @abstractmethod
    def distribution(self, eta: Tensor, trials: Tensor | None) -> Tensor:
        """The outcome's distribution, from `.dist()`: of counts in so many trials, or with None of a class's code."""

    @abstractmethod
    def observed(self, counts: Counts) -> Counts:
        """Counts (rows, K) as that distribution of counts has them."""

    def _observe(self, eta: Tensor, rows: RowBlock) -> None:
        """One observation for each row of the table. Whole weights are counts; a fractional one scales the density."""
        import pymc as pm

        fractional = bool((rows.counts % 1).any())
        weights = np.ones(len(rows)) if not fractional else rows.trials if rows.repeats is None else rows.repeats
        counts = np.rint(rows.counts / weights[:, None]).astype(np.int64)
        trials = None if (counts.sum(axis=1) == 1).all() else counts.sum(axis=1)
        observed = counts.argmax(axis=1) if trials is None else self.observed(counts)
        if not fractional:
            pm.modelcontext(None).register_rv(self.distribution(eta, trials), "outcome", observed=observed)
            return

        def unweighted(eta: Tensor, size: Tensor) -> Tensor:
            return self.distribution(eta, trials)

        def weighted(value: Tensor, eta: Tensor) -> Tensor:
            return weights * pm.logp(self.distribution(eta, trials), value)

        pm.CustomDist("outcome", eta, dist=unweighted, logp=weighted, observed=observed, dtype="int64")

    def refuse(self, spec: Spec, options: Options) -> None:
        super().refuse(spec, options)
        if (count := len(spec.columns) * (len(spec.outcome.classes) - 1)) > MAX_COEFFICIENTS:
            raise InputError(
                f"{len(spec.columns):,} columns for {len(spec.outcome.classes)} classes make {count:,} coefficients, "
                f"over the limit of {MAX_COEFFICIENTS:,}. Merge levels or classes, or use fewer terms."
            )

    def numbers_a_draw(self, columns: int, classes: int) -> int:
        return 4 * columns * (classes - 1)

    def digest(self, rows: Blocks[Rows], standardisation: Standardisation, classes: int) -> LogLikelihood:
        return LogLikelihood(self.response, rows.keep(), (classes - 1) * standardisation.matrix.shape[1])

    def estimate(self, problem: Problem[LogLikelihood]) -> Estimate:
        table, likelihood = problem.table, problem.data
        if problem.standardisation.wide:
            return Estimate(False, None, np.nan, likelihood.size)
        start: Array = np.zeros(likelihood.size)
        few = max(5000, 100 * likelihood.size, table.n_rows // 20)
        if _merged_rows(problem) > 6 * few:
            rows = Blocks[Rows]([working_rows(table.spec, problem.standardisation, evenly_spaced(table, few))])
            start = rough_start(replace(likelihood, rows=rows))
        surface, shape = (
            find_maximum(likelihood, start),
            (len(table.totals) - 1, problem.standardisation.matrix.shape[1]),
        )
        return Estimate(
            exists=surface.separation is None,
            parameters=surface.point.reshape(shape),
            log_likelihood=surface.value,
            n_parameters=likelihood.size,
            notices=(_separation_notice(problem, surface),) if surface.separation else (),
            find_root=partial(np.reshape, surface.root, (len(surface.root), *shape)),
            profiled=True,
            surface=surface,
        )

    def _model(self, problem: Problem[LogLikelihood], prior: Prior, space: PriorSpace) -> Any:
        """The prior, with no likelihood yet."""
        import pymc as pm
        from pytensor.tensor import as_tensor

        from bayeslogit.posterior.steps import uncompiled

        spec, standardisation = problem.table.spec, problem.standardisation
        with uncompiled(), pm.Model(coords=self.coords(spec, standardisation), model=None) as model:
            flat, log_prior = prior.build(space)
            working = pm.Deterministic("working", as_tensor(flat).reshape((len(space.totals) - 1, -1)))
            pm.Deterministic("log_prior", as_tensor(log_prior))
            dims, coefficient = _in_user_units(working, spec, standardisation)
            pm.Deterministic("coefficient", coefficient, dims=dims)
        return model

    @contextmanager
    def _extending(self, model: "pm.Model", design: Array) -> Iterator[Tensor]:
        """Within the model, with these working rows' linear predictors."""
        import pymc as pm

        from bayeslogit.posterior.steps import uncompiled

        with uncompiled(), model:
            yield pm.math.dot(design, model["working"].T)

    def pymc_model(self, problem: Problem[LogLikelihood], prior: object) -> Any:
        table = problem.table
        refuse_remote(table, ".pymc_model")
        if table.n_rows * len(table.spec.columns) > MAX_DESIGN_CELLS:
            raise InputError(
                f".pymc_model holds every row, and {table.n_rows:,} rows by {len(table.spec.columns):,} columns are "
                f"over the limit of {MAX_DESIGN_CELLS:,} values. Fit counts of the distinct rows, with weights=."
            )
        model = self._model(problem, as_prior(prior), prior_space(table, problem.standardisation))
        with self._extending(model, working_rows(table.spec, problem.standardisation, table.sample).design) as eta:
            self._observe(eta, table.sample)
        return model

    def _sampled_model(self, problem: Problem[LogLikelihood], prior: Prior, space: PriorSpace) -> "pm.Model":
        """The posterior of `pymc_model`, from merged rows. Rows on Dask stay there, for the step method to weigh."""
        import pymc as pm

        model = self._model(problem, prior, space)
        if not problem.table.blocks.remote:
            rows = problem.data.whole()
            with self._extending(model, rows.design) as eta:
                pm.Potential("outcome", self.log_likelihood(eta, rows.counts))
        return model

    def sample(self, problem: Problem[LogLikelihood], estimate: Estimate, sampling: Sampling) -> Posterior:
        table, standardisation, likelihood, prior = (
            problem.table,
            problem.standardisation,
            problem.data,
            as_prior(sampling.prior),
        )
        if sampling.sampler == "nuts" or not isinstance(prior, NormalPrior):
            refuse_remote(table, "NUTS")
        lengths, space = self.lengths(table, sampling), prior_space(table, standardisation)
        model = self._sampled_model(problem, prior, space)
        free = [variable.name for variable in model.free_RVs]
        runs: Iterator[Run | str]
        if isinstance(prior, NormalPrior):
            classes = len(table.totals)
            target = Target(
                likelihood,
                prior.affine(space),
                _merged_rows(problem),
                classes,
                np.kron(np.eye(classes - 1), standardisation.to_user[standardisation.kept]),
            )
            start = estimate.surface.point if estimate.exists and estimate.surface else np.zeros(likelihood.size)
            runs = normal_prior_runs(target, model, start, float(table.totals.min()), sampling, lengths)
        else:
            rng = np.random.default_rng(sampling.seed)
            names = ["working", "log_prior", *free]
            runs = compiled_runs(model, names, sampling.chains, lengths, rng)

        def decode(run: Run) -> Decoded:
            if isinstance(prior, NormalPrior):
                z = run.values["standardised"]
                flat, log_prior = target.prior(z), -np.vecdot(z, z) / 2
                log_likelihood = run.stats["lp"] - log_prior
            else:
                flat, log_prior = run.values["working"], run.values["log_prior"]
                log_likelihood = likelihood.values(flat.reshape(-1, likelihood.size)).reshape(log_prior.shape)
            parameters = flat.reshape(*log_prior.shape, len(table.totals) - 1, -1)
            coefficient = _in_user_units(parameters, table.spec, standardisation)
            monitored, labels = (
                coefficient.values.reshape(*log_prior.shape, -1),
                coefficient_names(table.spec, standardisation),
            )
            variables = {"coefficient": coefficient}
            for name in free:  # without these, PyMC's own predictive functions would draw them from the prior
                variables[name] = Labelled((f"{name}_dim_0",) if run.values[name].ndim > 2 else (), run.values[name])
            return Decoded(parameters, variables, log_likelihood, log_prior, monitored, labels)

        posterior = settle(runs, decode, prior.describe(), TIGHTER_PRIOR)
        verdict = posterior.diagnostics
        if verdict.figures.get("divergences") and (advice := wild_value(table)):
            return replace(posterior, diagnostics=verdict.with_remedy(advice))
        return posterior

    def prior_draws(self, problem: Problem[LogLikelihood], prior: object, count: int, rng: Any) -> Array:
        import pymc as pm

        from bayeslogit.posterior.steps import uncompiled

        model = self._model(problem, as_prior(prior), prior_space(problem.table, problem.standardisation))
        with uncompiled():
            return pm.draw(model["working"], count, random_seed=rng)
