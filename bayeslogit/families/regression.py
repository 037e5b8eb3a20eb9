"""What discriminative families share: a concave likelihood, maximised or multiplied by a prior."""

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import linalg

from bayeslogit.blocks import Array
from bayeslogit.data import Spec
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.estimate import Estimate, Labelled, Rooted
from bayeslogit.estimation.maximum import Surface, find_maximum
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.estimation.separation import Separation
from bayeslogit.families.family import Family, Options, Problem, Ratios
from bayeslogit.families.working import MAX_DESIGN_CELLS, refuse_remote
from bayeslogit.likelihood.linear import Response
from bayeslogit.posterior import routes
from bayeslogit.posterior.draws import Decoded, Posterior, Sampling, settle
from bayeslogit.posterior.horseshoe import Horseshoed
from bayeslogit.posterior.prior_scales import PriorSpace, prior_space
from bayeslogit.posterior.priors import (
    LOG_ODDS,
    GivenPrior,
    Horseshoe,
    NormalPrior,
    OddsRatio,
    Prior,
    Ridge,
    Tensor,
    Wording,
    as_prior,
)
from bayeslogit.posterior.ridge import Ridged, RidgeTarget
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.transport import Affine, Transport
from bayeslogit.posterior.walls import wild_value

if TYPE_CHECKING:
    import pymc as pm

type Regressed = Problem[LogLikelihood]

MAX_COEFFICIENTS = 4000
CHEAP_CELLS = 100_000  # of a design that PyMC is given a copy of, where only the step method would need it
SPANNED = 1e-10  # a relative singular value below which a column adds nothing to a smaller model
TIGHTER_PRIOR = "Use a tighter or lighter-tailed prior, or fewer terms."
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def linear_text(spec: Spec, mark: str = "", intercept: bool = True) -> str:
    """β₀ + β₁ age + ..., cut short where there are many columns."""
    parts = [
        f"β{mark}{str(j).translate(SUBSCRIPTS)}" + (f" {column}" if j else "")
        for j, column in enumerate(spec.columns, 1 - spec.intercept)
        if j or intercept
    ]
    shown = parts if len(parts) <= 14 else [*parts[:8], "…", parts[-1]]
    return " + ".join(filter(None, [*shown, spec.offset_text])).replace("+ -", "− ") or "0"


def span_of(columns: Array) -> Array:
    return linalg.orth(columns, rcond=SPANNED) if columns.size else np.zeros((len(columns), 0))


def merged_rows(problem: Regressed) -> int:
    """The rows in one pass. On Dask, counting them after merging would take a pass of its own."""
    return problem.table.n_rows if problem.table.blocks.remote else problem.data.n_rows


class Regression(Family[LogLikelihood]):
    response: ClassVar[Response | None] = None  # of the likelihood's parts, if they are independent rows
    wording: ClassVar[Wording] = LOG_ODDS
    has_firth: ClassVar[bool] = False
    prior_blocks: ClassVar[tuple[str, ...]] = ("working",)  # the variables of `prior_model` that make the parameters

    @abstractmethod
    def log_density(self, problem: Regressed, parameters: Tensor) -> Tensor:
        """The log-likelihood in PyTensor, as cheaply as it can be had."""

    @abstractmethod
    def observe(self, problem: Regressed, parameters: Tensor) -> None:
        """Add the outcome to the current PyMC model, as users would write it."""

    def refuse(self, spec: Spec, options: Options) -> None:
        super().refuse(spec, options)
        if (count := self.layout(len(spec.outcome.classes), len(spec.columns)).size) > MAX_COEFFICIENTS:
            raise InputError(
                f"{len(spec.columns):,} columns for {len(spec.outcome.classes)} classes make {count:,} coefficients, "
                f"over the limit of {MAX_COEFFICIENTS:,}. Merge levels or classes, or use fewer terms."
            )

    def numbers_a_draw(self, columns: int, classes: int) -> int:
        return 4 * self.layout(classes, columns).size

    def work_a_row(self, problem: Regressed) -> float:
        """In evaluating the likelihood, against a logistic row's."""
        return self.n_equations(len(problem.table.totals))

    def is_cheap_in_pymc(self, problem: Regressed) -> bool:
        return not problem.table.blocks.remote and problem.table.n_rows * problem.data.size <= CHEAP_CELLS

    def smaller(self, problem: Regressed, columns: Array) -> Array:
        """Orthonormal directions that span the model on some combinations of the working columns."""
        return np.kron(np.eye(self.n_equations(len(problem.table.totals))), span_of(columns))

    def to_user(self, problem: Regressed) -> Array:
        """From the parameters to the coefficients that aren't aliased."""
        found = self.coefficients(problem.table.spec, problem.standardisation)
        return np.kron(np.eye(self.n_equations(len(problem.table.totals))), found.weights[found.kept])

    def in_user_units(self, problem: Regressed, parameters: Tensor) -> Labelled:
        """The same from draws or from a PyMC tensor, by equation if there are several."""
        found = self.coefficients(problem.table.spec, problem.standardisation)
        if (count := self.n_equations(len(problem.table.totals))) == 1:
            return Labelled(("term",), parameters @ found.weights[found.kept].T)
        leading = [parameters.shape[axis] for axis in range(parameters.ndim - 1)]
        return Labelled(("class", "term"), parameters.reshape((*leading, count, -1)) @ found.weights[found.kept].T)

    # Maximum likelihood

    def start(self, problem: Regressed) -> Array:
        return problem.data.origin

    def ruled_out(self, problem: Regressed, separation: Separation) -> str:
        if problem.table.spec.is_weighted:
            return "rule out an outcome for some observations"
        return f"rule out an outcome for {separation.trials:,.0f} of {problem.table.totals.sum():,.0f} observations"

    def separation_notice(self, problem: Regressed, separation: Separation) -> Notice:
        names = np.array(self.coefficient_names(problem.table.spec, problem.standardisation))
        averaged = self.ratios is Ratios.AVERAGED
        return Notice(
            "separation",
            f"Separation: the predictors {self.ruled_out(problem, separation)}, so there is no MLE. These coefficients "
            f"diverge: {listing(names[separation.diverges(self.to_user(problem))], 12)}. A posterior is finite, but "
            "leans on the prior for them."
            + " Averaged odds ratios need every coefficient, so only a posterior gives them."
            * averaged,
        )

    def maximise(self, problem: Regressed) -> tuple[Estimate, Surface | None]:
        if problem.standardisation.wide:
            return Estimate(False, None, None, np.nan, problem.data.size), None
        top = replace(find_maximum(problem.data, self.start(problem)), has_firth=self.has_firth)
        notices = (self.separation_notice(problem, top.separation),) if top.separation else ()
        return Estimate(not notices, top.point, Rooted(top.root), top.value, problem.data.size, notices), top

    # The prior, and the PyMC model

    def prior_space(self, problem: Regressed) -> PriorSpace:
        classes = self.n_equations(len(problem.table.totals)) + 1
        return prior_space(problem.table, problem.standardisation, problem.data.origin, classes)

    def with_own_prior(self, space: PriorSpace, parameters: Tensor) -> Tensor:
        """For a family with `space.n_own` parameters of its own: add their prior to the current PyMC model."""
        return parameters

    def transport(self, space: PriorSpace, affine: Affine) -> Transport:
        """The same for the fast samplers."""
        return affine

    def prior_model(self, problem: Regressed, prior: Prior, space: PriorSpace) -> "pm.Model":
        import pymc as pm
        from pytensor.tensor import as_tensor

        from bayeslogit.posterior.steps import uncompiled

        with (
            uncompiled(),
            pm.Model(coords=self.coords(problem.table.spec, problem.standardisation), model=None) as model,
        ):
            flat, log_prior = prior.build(space)
            parameters = pm.Deterministic("working", as_tensor(self.with_own_prior(space, flat)))
            pm.Deterministic("log_prior", as_tensor(log_prior))
            dims, coefficient = self.in_user_units(problem, parameters)
            pm.Deterministic("coefficient", coefficient, dims=dims)
        return model

    def pymc_model(self, problem: Regressed, prior: GivenPrior) -> "pm.Model":
        from bayeslogit.posterior.steps import uncompiled

        table = problem.table
        refuse_remote(table, ".pymc_model")
        if table.n_rows * len(table.spec.columns) > MAX_DESIGN_CELLS:
            raise InputError(
                f".pymc_model holds every row, and {table.n_rows:,} rows by {len(table.spec.columns):,} columns are "
                f"over the limit of {MAX_DESIGN_CELLS:,} values. Fit counts of the distinct rows, with weights=."
            )
        with uncompiled(), self.prior_model(problem, as_prior(prior), self.prior_space(problem)) as model:
            self.observe(problem, model["working"])
        return model

    def prior_draws(self, problem: Regressed, prior: GivenPrior, count: int, rng: np.random.Generator) -> Array:
        import pymc as pm

        from bayeslogit.posterior.steps import uncompiled

        model = self.prior_model(problem, as_prior(prior), self.prior_space(problem))
        with uncompiled():
            return np.hstack(pm.draw([model[name] for name in self.prior_blocks], count, random_seed=rng))

    # The posterior

    def _job(self, problem: Regressed, estimate: Estimate, sampling: Sampling, prior: Prior) -> routes.Job:
        import pymc as pm

        from bayeslogit.posterior.steps import uncompiled

        likelihood, space, lengths = problem.data, self.prior_space(problem), self.lengths(problem.table, sampling)

        def model(whole: bool = True) -> "pm.Model":
            with uncompiled(), self.prior_model(problem, prior, space) as built:
                if whole:
                    pm.Potential("outcome", self.log_density(problem, built["working"]))
            return built

        shown, target, horseshoe, n_slopes = model(self.is_cheap_in_pymc(problem)), None, None, space.slopes.shape[1]
        rest = (
            self.response,
            merged_rows(problem),
            self.work_a_row(problem),
            self.to_user(problem),
            float(space.totals.min()),
        )
        if isinstance(prior, NormalPrior):
            target = Target(likelihood, self.transport(space, prior.affine(space)), *rest)
        elif isinstance(prior, Ridge):
            target = RidgeTarget(
                likelihood, Ridged(self.transport(space, prior.unscaled(space)), n_slopes, prior.scale), *rest
            )
        elif isinstance(prior, Horseshoe):
            unscaled = Target(likelihood, self.transport(space, prior.unscaled(space)), *rest)
            horseshoe = Horseshoed(unscaled, n_slopes, prior.guess(space), prior.slab)
        start = estimate.parameters if estimate.exists and estimate.parameters is not None else self.start(problem)
        return routes.Job(shown, model, likelihood, target, horseshoe, start, sampling, lengths)

    def labelled(self, problem: Regressed, draws: routes.Draws) -> Decoded:
        run, parameters, log_likelihood, log_prior = draws
        variables = {"coefficient": self.in_user_units(problem, parameters)}
        for name, values in run.values.items():  # without these, PyMC's own functions would draw them from the prior
            variables[name] = Labelled(tuple(f"{name}_dim_{i}" for i in range(values.ndim - 2)), values)
        monitored = variables["coefficient"].values.reshape(*log_prior.shape, -1)
        names = self.coefficient_names(problem.table.spec, problem.standardisation)
        return Decoded(run, parameters, variables, log_likelihood, log_prior, monitored, names)

    def usable_prior(self, sampling: Sampling) -> Prior:
        prior = as_prior(sampling.prior)
        if isinstance(prior, OddsRatio) and self.ratios is not Ratios.CONSTANT:
            raise InputError(
                f"The coefficients of {self.title} aren't log odds ratios, so OddsRatio can't be their prior. Give "
                "PyMC distributions by name, as in {'age': pm.Normal.dist(0, 0.1)}."
            )
        return prior

    def describe_prior(self, problem: Regressed, prior: Prior) -> str:
        return prior.describe(self.wording).strip()

    def sample(self, problem: Regressed, estimate: Estimate, sampling: Sampling) -> Posterior:
        prior = self.usable_prior(sampling)
        if sampling.sampler == "nuts" or not isinstance(prior, NormalPrior):
            refuse_remote(problem.table, "NUTS")
        attempts = routes.attempts(self._job(problem, estimate, sampling, prior))
        described = self.describe_prior(problem, prior)
        posterior = settle(
            (x if isinstance(x, str) else self.labelled(problem, x) for x in attempts), described, TIGHTER_PRIOR
        )
        verdict = posterior.diagnostics
        if verdict.figures.get("divergences") and (advice := wild_value(problem.table)):
            return replace(posterior, diagnostics=verdict.with_remedy(advice))
        return posterior
