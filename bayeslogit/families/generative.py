"""What LDA and QDA share: Normal predictors within each class, and Bayes' theorem for the class."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincc

from bayeslogit.blocks import Array, in_threads, spans
from bayeslogit.data import Spec, Table
from bayeslogit.errors import InputError, unknown
from bayeslogit.estimation import discriminant
from bayeslogit.estimation.estimate import Estimate, Labelled
from bayeslogit.estimation.maximum import Surface
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families import assumptions
from bayeslogit.families.family import Family, Options, Problem, Redo
from bayeslogit.families.working import kept_columns, refuse_remote, standardised, working_rows
from bayeslogit.labels import Label
from bayeslogit.likelihood import gaussian
from bayeslogit.likelihood.gaussian import ClassStatistics
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.conjugate import Conjugate
from bayeslogit.posterior.draws import Decoded, Posterior, Run, Sampling, settle
from bayeslogit.posterior.nuts import compiled_runs
from bayeslogit.posterior.prior_strength import strengthened
from bayeslogit.posterior.priors import GivenPrior

MAX_COVARIANCE_CELLS = 30_000  # in the covariances together, where each class has its own


def _sums(rows: Rows) -> tuple[Array, Array]:
    return gaussian.class_sums(rows.design[:, 1:], rows.counts)


def _scatter(mean: Array, rows: Rows) -> Array:
    return gaussian.class_scatter(rows.design[:, 1:], rows.counts, mean)


def _units(standardisation: Standardisation) -> tuple[Array, Array]:
    """The centre and scale of the predictors that are kept."""
    return standardisation.centre[standardisation.kept][1:], standardisation.scale[standardisation.kept][1:]


def _implied(coefficients: Any, classes: int) -> dict[str, Labelled]:
    """Linear log-odds, from draws or from a PyMC tensor. `term` has no intercept here, as it also labels the means."""
    dims, values = ((), coefficients[..., 0, :]) if classes == 2 else (("versus",), coefficients)
    return {"intercept": Labelled(dims, values[..., 0]), "coefficient": Labelled((*dims, "term"), values[..., 1:])}


class Generative(Family[ClassStatistics]):
    generative = True
    pooled: ClassVar[bool]  # the classes share one covariance

    @abstractmethod
    def discriminants(self, share: Array, mean: Array, precision: Array) -> Array:
        """Each class's weights on the features, shape (..., K, features)."""

    def _parameters(self, share: Array, mean: Array, precision: Array) -> Array:
        weights = self.discriminants(share, mean, precision)
        return (weights[..., 1:, :] - weights[..., :1, :]).reshape(*weights.shape[:-2], -1)

    def _in_user_units(self, standardisation: Standardisation, mean: Any, covariance: Any) -> dict[str, Labelled]:
        """Arrays and PyMC tensors alike."""
        centre, scale = _units(standardisation)
        covariance = covariance * np.outer(scale, scale)
        square = ("term", "term_")
        return {
            "mean": Labelled(("class", "term"), centre + scale * mean),
            "covariance": Labelled(square, covariance[..., 0, :, :])
            if self.pooled
            else Labelled(("class", *square), covariance),
        }

    def _variables(
        self, standardisation: Standardisation, share: Array, mean: Array, covariance: Array
    ) -> dict[str, Labelled]:
        return {"share": Labelled(("class",), share)} | self._in_user_units(standardisation, mean, covariance)

    def coords(self, spec: Spec, standardisation: Standardisation) -> dict[str, list[Label]]:
        terms, classes = kept_columns(spec, standardisation)[1:], list(spec.outcome.classes)
        return {"term": terms, "term_": terms, "class": classes, "versus": classes[1:]}

    def refuse(self, spec: Spec, options: Options) -> None:
        super().refuse(spec, options)
        if options.covariance not in ("mle", "unbiased"):
            raise unknown("covariance", options.covariance, ("mle", "unbiased"))
        if not spec.intercept or not spec.terms:
            raise InputError(f"{self.name.upper()} needs the intercept and at least one predictor in '{spec.formula}'.")
        size, count = len(spec.columns) - 1, len(spec.outcome.classes)
        if not self.pooled and count * size**2 > MAX_COVARIANCE_CELLS:
            raise InputError(
                f"{count} covariances of {size} columns are over the limit of {MAX_COVARIANCE_CELLS:,} entries. "
                'Use fewer columns, or model="lda".'
            )

    def numbers_a_draw(self, columns: int, classes: int) -> int:
        return 3 * (1 if self.pooled else classes) * columns**2 + 4 * classes * columns

    def prepare(self, table: Table, options: Options) -> Problem[ClassStatistics]:
        self.refuse(table.spec, options)
        standardisation, blocks = standardised(table, orthonormal=False)
        rows = blocks.map(partial(working_rows, table.spec, standardisation))
        if standardisation.kept.sum() < 2:
            raise InputError(f"Every predictor is constant, and {self.name.upper()} needs one that varies.")
        size, sums = rows.total(_sums)
        mean = sums / size[:, None]
        return Problem(
            table, standardisation, options, ClassStatistics(size, mean, rows.total(partial(_scatter, mean)))
        )

    def maximise(self, problem: Problem[ClassStatistics]) -> tuple[Estimate, Surface | None]:
        statistics, options, (classes, size) = problem.data, problem.options, problem.data.mean.shape
        trials, scatter = statistics.groups(self.pooled)
        share = np.array(options.shares or statistics.size / statistics.size.sum())
        count = (options.shares is None) * (classes - 1) + classes * size + len(trials) * size * (size + 1) // 2
        singular = assumptions.singular_covariances(problem, self.pooled)
        checks = assumptions.checks(problem, self.pooled)
        notices = (*singular, *assumptions.notices(problem, checks))
        if singular:
            return Estimate(False, None, None, np.nan, count, notices, checks), None
        covariance = scatter / trials[:, None, None]
        top = float(gaussian.gaussian_log_likelihood(statistics, share, statistics.mean, covariance))
        top -= trials.sum() * np.log(_units(problem.standardisation)[1]).sum()  # a density, so it depends on the units
        if options.covariance == "unbiased":
            if trials.min() <= classes // len(trials):
                raise InputError(
                    f'The weights add up to {trials.min():g}, too few for covariance="unbiased". Weights are '
                    "frequencies, so scale them to the number of observations."
                )
            covariance = scatter / (trials - classes // len(trials))[:, None, None]
        fitted = (share, statistics.mean, np.linalg.inv(covariance))
        spread = discriminant.DiscriminantCovariance(self._parameters, statistics, fitted, options.shares is not None)
        variables = self._variables(problem.standardisation, share, statistics.mean, covariance)
        return Estimate(True, self._parameters(*fitted), spread, top, count, notices, checks, variables), None

    def _conjugate(self, problem: Problem[ClassStatistics], prior: GivenPrior = None) -> Conjugate:
        if prior is not None:
            raise InputError(f"{self.name.upper()} has its own conjugate prior. Leave prior= out.")
        shares = problem.options.shares
        return strengthened(Conjugate(problem.data, self.pooled, None if shares is None else np.array(shares)))

    def _model(self, problem: Problem[ClassStatistics], conjugate: Conjugate) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from bayeslogit.posterior.steps import uncompiled

        standardisation = problem.standardisation
        with uncompiled(), pm.Model(coords=self.coords(problem.table.spec, standardisation), model=None) as model:
            share, mean, covariance = conjugate.build(np.log(_units(standardisation)[1]).sum())
            variables = self._in_user_units(standardisation, mean, covariance)
            if self.pooled:
                slopes = pt.linalg.solve(covariance[0], mean.T).T
                weights = pt.concatenate([(pt.log(share) - (slopes * mean).sum(axis=1) / 2)[:, None], slopes], axis=1)
                variables |= _implied(
                    (weights[1:] - weights[:1]) @ standardisation.to_user[standardisation.kept].T,
                    len(problem.data.size),
                )
            for name, (dims, variable) in variables.items():
                pm.Deterministic(name, variable, dims=dims)
        return model

    def pymc_model(self, problem: Problem[ClassStatistics], prior: GivenPrior) -> Any:
        refuse_remote(problem.table, ".pymc_model")
        return self._model(problem, self._conjugate(problem, prior))

    def _runs(self, model: Any, conjugate: Conjugate, sampling: Sampling, lengths: list[int]) -> Iterator[Run]:
        from bayeslogit.posterior.steps import run_conjugate

        rng = np.random.default_rng(sampling.seed)
        if sampling.sampler == "nuts":
            yield from compiled_runs(model, [rv.name for rv in model.free_RVs], sampling.chains, lengths, rng)
        else:
            for draws in lengths:
                yield run_conjugate(model, conjugate.draw(sampling.chains * draws, rng), sampling.chains)

    def _decode(self, problem: Problem[ClassStatistics], conjugate: Conjugate, run: Run) -> Decoded:
        spec, standardisation = problem.table.spec, problem.standardisation

        def chain(c: int) -> tuple[Array, ...]:
            free = {name: values[c] for name, values in run.values.items()}
            *fitted, covariance = conjugate.decode(free)
            densities = gaussian.log_likelihood(problem.data, *fitted), conjugate.log_prior(free, fitted[2])
            return self._parameters(*fitted), fitted[0], fitted[1], covariance, *densities

        by_chain = in_threads(chain, range(len(run.values["mean_offset"])))
        parameters, share, mean, covariance, *densities = map(np.stack, zip(*by_chain, strict=True))
        variables = self._variables(standardisation, share, mean, covariance)
        for name, values in run.values.items():  # without these, PyMC's own functions would draw them from the prior
            variables.setdefault(name, Labelled(tuple(f"{name}_dim_{i}" for i in range(values.ndim - 2)), values))
        if self.pooled:
            coefficients = (
                parameters.reshape(*mean.shape[:2], len(problem.data.size) - 1, -1)
                @ standardisation.to_user[standardisation.kept].T
            )
            variables |= _implied(coefficients, len(problem.data.size))
            monitored, names = coefficients.reshape(*mean.shape[:2], -1), self.coefficient_names(spec, standardisation)
        else:
            labels = self.coords(spec, standardisation)
            moments = np.stack([mean, covariance.diagonal(0, -2, -1)], axis=2) if run.sampler == "nuts" else mean
            monitored = moments.reshape(*mean.shape[:2], -1)
            kinds = ("mean", "variance") if run.sampler == "nuts" else ("mean",)
            names = [f"{kind} of {x} ({k})" for kind in kinds for k in labels["class"] for x in labels["term"]]
        return Decoded(run, parameters, variables, densities[0], densities[1], monitored, names)

    def sample(self, problem: Problem[ClassStatistics], estimate: Estimate, sampling: Sampling) -> Posterior:
        if sampling.sampler == "nuts":
            refuse_remote(problem.table, "NUTS")
        lengths = self.lengths(problem.table, sampling)
        conjugate = self._conjugate(problem, sampling.prior)
        runs = self._runs(self._model(problem, conjugate), conjugate, sampling, lengths)
        return settle(map(partial(self._decode, problem, conjugate), runs), conjugate.describe())

    def prior_draws(
        self, problem: Problem[ClassStatistics], prior: GivenPrior, count: int, rng: np.random.Generator
    ) -> Array:
        conjugate, batches = self._conjugate(problem), spans(count, problem.data.scatter.size)
        drawn = (conjugate.decode(conjugate.draw(span.stop - span.start, rng, prior=True)) for span in batches)
        return np.concatenate([self._parameters(*fitted[:3]) for fitted in drawn])

    def draws_without(self, problem: Problem[ClassStatistics]) -> Redo:
        conjugate = self._conjugate(problem)

        def redo(working: Array, k: int, trials: float, count: int, rng: np.random.Generator) -> Array:
            counts = trials * np.eye(len(problem.data.size))[[k]]
            rest = replace(conjugate, statistics=problem.data.without(working[None, 1:], counts))
            return rest.log_odds_at(working[1:], count, rng)

        return redo

    def parameters_without(self, problem: Problem[ClassStatistics]) -> Callable[[Rows], Array]:
        conjugate = self._conjugate(problem)

        def without(rows: Rows) -> Array:
            rest = replace(conjugate, statistics=problem.data.without(rows.design[:, 1:], rows.counts))
            return self._parameters(*rest.centre())

        return without

    def chance_of_lying_so_far_out(
        self, problem: Problem[ClassStatistics], working: Array, k: NDArray[np.intp]
    ) -> Array:
        """Wilks (1963): n / (n - 1) d' S⁻¹ d is Beta(p / 2, (f - p) / 2), for a deviation d and a scatter S on f df."""
        (size, mean, _), p = problem.data, problem.data.mean.shape[1]
        trials, scatter = problem.data.groups(self.pooled)
        chances = np.ones(len(k))
        for own, n in enumerate(size):
            group = 0 if self.pooled else own
            if (spare := trials[group] - len(size) // len(trials) - p) >= 1 and n > 1:
                deviations = working[k == own, 1:] - mean[own]
                share = np.vecdot(deviations @ np.linalg.pinv(scatter[group]), deviations) * n / (n - 1)
                chances[k == own] = betaincc(p / 2, spare / 2, share.clip(0, 1))
        return chances

    def left_out(self, problem: Problem[ClassStatistics], posterior: Posterior, every: int) -> Callable[[Rows], Array]:
        """The joint density of a row's predictors and class: the reference class's, times the odds."""
        (centre, scale), size = _units(problem.standardisation), problem.data.mean.shape[1]
        count = len(posterior.parameters)
        share, mean, covariance = (posterior.variables[name].values for name in ("share", "mean", "covariance"))
        reference = gaussian.quadratic_weights(
            share.reshape(count, -1)[::every, :1],
            (mean.reshape(count, -1, size)[::every, :1] - centre) / scale,
            np.linalg.inv(covariance.reshape(count, -1, size, size)[::every, :1] / np.outer(scale, scale)),
        )

        parameters = self.layout(len(problem.data.size), size + 1).split(posterior.parameters[::every])

        def joint(rows: Rows) -> Array:
            odds = np.insert(self.log_odds(parameters, rows), 0, 0, axis=1)
            return odds + (reference[:, 0] @ gaussian.products(rows.design).T)[:, None]

        return joint

    def _equations(self, spec: Spec, covariance: str, discriminant: str) -> list[str]:
        return [
            f"P({spec.outcome.name} = k) = πₖ",
            f"x | k ~ Normal(μₖ, {covariance})",
            f"P(k | x) ∝ exp δₖ(x), by Bayes' theorem, where δₖ(x) = {discriminant} + log πₖ",
            f"joint log-likelihood = Σ log πₖ + log Normal(x; μₖ, {covariance})",
        ]
