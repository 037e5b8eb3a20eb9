"""Binary and ordinal regressions with Normal effects for groups."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import linalg

from bayeslogit.blocks import Array, spans
from bayeslogit.data import Spec, Table
from bayeslogit.estimation.estimate import Estimate, KeptEffects, Labelled
from bayeslogit.estimation.integrated import Integrated, IntegratedSurface
from bayeslogit.estimation.maximum import Surface, find_maximum
from bayeslogit.estimation.objective import Likelihood
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families import integrating
from bayeslogit.families.family import Coefficients, Options
from bayeslogit.families.links import Cloglog, Probit
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.ordinal import Ordinal
from bayeslogit.families.regression import SUBSCRIPTS, TIGHTER_PRIOR, Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.working import refuse_large, working_rows
from bayeslogit.labels import Label
from bayeslogit.likelihood import links
from bayeslogit.likelihood.averaged import averaged
from bayeslogit.likelihood.grouped_rows import GroupedRows
from bayeslogit.likelihood.parameters import Layout, Parameters
from bayeslogit.likelihood.rows import Rows
from bayeslogit.likelihood.spreads import Triangles
from bayeslogit.posterior.diagnostics import MIN_ESS
from bayeslogit.posterior.draws import Decoded, Posterior, Sampling, settle
from bayeslogit.posterior.groups import priors, route
from bayeslogit.posterior.groups.joint import Joint
from bayeslogit.posterior.prior_scales import PriorSpace, varying_columns
from bayeslogit.posterior.priors import NormalPrior, Prior, Tensor
from bayeslogit.posterior.routes import Draws

if TYPE_CHECKING:
    import pymc as pm

NUTS_CELLS = 2**27  # draws x effects, up to which NUTS is a last resort


class Grouped(Rowwise):
    """Its problem is that of the same model without groups, whose parameters the spreads follow.

    A vector of parameters may go on to every group's effects. A row is averaged over those that aren't there.
    """

    has_groups = True
    prior_blocks = ("working", "spreads")
    plain: ClassVar[Rowwise]
    link: ClassVar[links.Link]

    def __init__(self, spec: Spec) -> None:
        self.triangles = Triangles.of_sizes([len(group.columns) for group in spec.groups])

    def layout(self, classes: int, columns: int) -> Layout:
        return Layout(super().layout(classes, columns).shapes | {"spreads": (self.triangles.size,)}, "effects")

    def coefficients(self, spec: Spec, standardisation: Standardisation) -> Coefficients:
        names, weights = super().coefficients(spec, standardisation)
        return Coefficients(names, np.pad(weights, ((0, 0), (0, self.triangles.size))))

    def coords(self, spec: Spec, standardisation: Standardisation) -> dict[str, list[Label]]:
        return super().coords(spec, standardisation) | {"component": spec.components}

    def variation(self, standardisation: Standardisation, parameters: Array) -> Array:
        """The spreads and correlations in the user's units, as `Spec.components` names them."""
        assert standardisation.varying is not None
        loadings = self.triangles.matrix(parameters[..., -self.triangles.size :])
        return self.triangles.variation(standardisation.varying @ loadings)

    def linear_predictor(self, parameters: Parameters, rows: Rows) -> Array:
        """Where effects are averaged over, it's the value that gives the averaged probability."""
        eta, effects = super().linear_predictor(parameters, rows), parameters["effects"]
        if rows.groups is None:
            return eta
        (columns, places), known = rows.groups, np.zeros(rows.groups.places.shape, bool)
        if effects.size:
            known = (places >= 0) & ~np.isnan(effects[(0,) * (effects.ndim - 1)][places])
            for j in np.flatnonzero(known.any(axis=0)):
                eta += (np.where(known[:, j], effects[..., places[:, j]], 0) * columns[:, j])[..., None, :]
        if known.all():
            return eta
        unknown = np.where(known, 0, columns)
        unknown = unknown[:1] if (unknown == unknown[0]).all() else unknown  # as with intercepts alone
        variance = ((self.triangles.matrix(parameters["spreads"]).mT @ unknown.T) ** 2).sum(axis=-2, keepdims=True)
        return averaged(self.link, eta, variance)

    def equations(self, spec: Spec) -> list[str]:
        law, predictor, _ = self.plain.equations(spec)
        added, laws = list[str](), list[str]()
        for group in spec.groups:
            first = len(added) + 1
            names = [f"u{j}".translate(SUBSCRIPTS) for j in range(first, first + len(group.columns))]
            added += [u if x == "Intercept" else f"{u} {x}" for u, x in zip(names, group.columns, strict=True)]
            mark = str(len(laws) + 1).translate(SUBSCRIPTS) * (len(spec.groups) > 1)
            spread = f"Normal(0, σ{mark}²)" if len(names) == 1 else f"multivariate Normal(0, Σ{mark})"
            laws.append(f"for each group of {group.term.name}: {', '.join(names)} ~ {spread}")
        rest = "log-likelihood = log ∫ P(the outcomes, given u) × the density of u, over all the groups' u"
        return [law, " + ".join([predictor, *added]), *laws, rest]

    # Maximum likelihood

    def prepare(self, table: Table, options: Options) -> Regressed:
        refuse_large(table, table.n_rows)  # with groups, terms of many levels are spelt out
        problem = super().prepare(table, options)
        varying = linalg.block_diag(*(varying_columns(table, group) for group in table.spec.groups))
        return replace(problem, standardisation=replace(problem.standardisation, varying=varying))

    def smaller(self, problem: Regressed, columns: Array) -> Array:
        return linalg.block_diag(super().smaller(problem, columns), np.eye(self.triangles.size))

    def maximise(self, problem: Regressed) -> tuple[Estimate, Surface | None]:
        """From the MLE without groups. What separates the rows there does so whatever their effects are."""
        if problem.standardisation.wide:
            return integrating.no_mle(problem)
        top = find_maximum(problem.data, self.start(problem))
        if not top.separation:
            return integrating.maximum(problem, integrating.arranged(self, self.link, problem, top.point))
        said = self.plain.separation_notice(problem, top.separation)
        others = "With groups in the model, the other coefficients have no MLE either."
        return integrating.no_mle(problem, replace(said, message=f"{said.message} {others}"))

    def grouped_rows(self, problem: Regressed) -> GroupedRows:
        return integrating.arranged(self, self.link, problem, problem.data.origin).likelihood.rows

    def like(self, other: Likelihood, problem: Regressed) -> Integrated:
        assert isinstance(other, Integrated)
        return replace(other, rows=self.grouped_rows(problem), shared=problem.data.shared)

    def pooled_effects(self, problems: Iterable[Regressed], first: Surface, point: Array, root: Array) -> KeptEffects:
        """Given each group's rows, over several completions of those."""
        each = []
        for problem in problems:
            surface = IntegratedSurface(self.like(first.likelihood, problem), point, root, np.nan, None)
            each.append(integrating.EffectsAtTheMle(surface, integrating.arranged(self, self.link, problem, point)))
        means, within = np.array([x.mean for x in each]), (each[0].root ** 2).sum(axis=0)
        widening = np.sqrt(1 + means.var(axis=0) / np.maximum(within, 1e-300))
        return KeptEffects(means.mean(axis=0), each[0].root * widening, each[0].shifts)

    def canonical(self, point: Array) -> Array:
        """A column of L can change its sign, since the effects that it multiplies are symmetric."""
        signs, count = np.ones(len(point)), self.triangles.size
        signs[-count:] = np.copysign(1, self.triangles.matrix(point[-count:]).diagonal())[self.triangles.cells[1]]
        return signs

    # The posterior

    def prior_space(self, problem: Regressed) -> PriorSpace:
        return self.plain.prior_space(problem)

    def prior_model(self, problem: Regressed, prior: Prior, space: PriorSpace) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        from bayeslogit.posterior.steps import uncompiled

        spec = problem.table.spec
        with uncompiled(), self.plain.prior_model(problem, prior, space) as model:
            loadings, effects = priors.add_effects(self.triangles, [len(places) for places in spec.effect_places])
            pm.Deterministic("spreads", loadings[*self.triangles.cells])
            pm.Deterministic("effects", effects)
            model.add_coord("component", spec.components)
            in_units = pt.dot(problem.standardisation.varying, loadings)
            pm.Deterministic("variation", priors.variation(self.triangles, in_units), dims="component")
        return model

    def predictor_tensor(self, parameters: Tensor, rows: Rows) -> Tensor:
        import pymc as pm

        assert rows.groups
        effects = pm.modelcontext(None)["effects"][rows.groups.places] * rows.groups.columns
        return super().predictor_tensor(parameters, rows) + effects.sum(axis=1)[:, None]

    def _log_likelihoods(self, problem: Regressed, draws: Array) -> Array:
        rows = working_rows(problem.table.spec, problem.standardisation, problem.table.sample)
        layout = self.layout(rows.counts.shape[1], rows.design.shape[1])
        logs = (self.log_proba(layout.split(draws[run]), rows) for run in spans(len(draws), rows.counts.size))
        return np.concatenate([np.tensordot(x, rows.counts.T) for x in logs])

    def sweeping(self, problem: Regressed, prior: NormalPrior) -> route.Sweeping:
        space = self.prior_space(problem)
        found, affine = integrating.arranged(self, self.link, problem, problem.data.origin), prior.affine(space)
        likelihood = found.likelihood
        joint = Joint(
            likelihood.rows, priors.GroupedPrior(affine, space.n_own, likelihood.shared, Triangles(likelihood.blocks))
        )
        places = problem.table.spec.effect_places
        return route.Sweeping(joint, self.transport(space, affine), found.places, places, likelihood.origin)

    def _sweeps(
        self, problem: Regressed, estimate: Estimate, sampling: Sampling, prior: NormalPrior
    ) -> Iterator[route.GroupedDraws]:
        model = self.prior_model(problem, prior, self.prior_space(problem))
        return self.sweeping(problem, prior).attempts(model, estimate, sampling, self.lengths(problem.table, sampling))

    def _attempts(
        self, problem: Regressed, estimate: Estimate, sampling: Sampling, prior: Prior
    ) -> Iterator[route.GroupedDraws]:
        lengths = self.lengths(problem.table, sampling)
        cells = sampling.chains * lengths[-1] * sum(places.size for places in problem.table.spec.effect_places)
        if isinstance(prior, NormalPrior) and sampling.sampler == "auto":
            yield from self._sweeps(problem, estimate, sampling, prior)
            if cells > NUTS_CELLS or sampling.chains * lengths[-1] < 2 * MIN_ESS:  # it would fail too
                return
        model = self.pymc_model(problem, prior)
        yield from route.by_nuts(model, self.triangles, partial(self._log_likelihoods, problem), sampling, lengths)

    def labelled(self, problem: Regressed, draws: Draws) -> Decoded:
        found, variation = super().labelled(problem, draws), self.variation(problem.standardisation, draws.parameters)
        return found._replace(
            variables=found.variables | {"variation": Labelled(("component",), variation)},
            monitored=np.concatenate([found.monitored, variation], axis=-1),
            names=found.names + problem.table.spec.components,
        )

    def describe_prior(self, problem: Regressed, prior: Prior) -> str:
        spreads = priors.describe(self.triangles, any(group.slopes for group in problem.table.spec.groups))
        return f"{super().describe_prior(problem, prior)} {spreads}"

    def sample(self, problem: Regressed, estimate: Estimate, sampling: Sampling) -> Posterior:
        prior = self.usable_prior(sampling)
        attempts = (
            self.labelled(problem, Draws(*draws[:4]))._replace(with_effects=draws.with_effects)
            for draws in self._attempts(problem, estimate, sampling, prior)
        )
        return settle(attempts, self.describe_prior(problem, prior), TIGHTER_PRIOR)


class GroupedLogistic(Grouped, Logistic):
    title, plain, link = "logistic regression with group effects", Logistic(), links.LOGIT


class GroupedProbit(Grouped, Probit):
    title, plain = "probit regression with group effects", Probit()


class GroupedCloglog(Grouped, Cloglog):
    title, plain = "complementary log-log regression with group effects", Cloglog()


class GroupedOrdinal(Grouped, Ordinal):
    title, plain, link = "ordinal regression with group effects", Ordinal(), links.LOGIT

    def gaps(self, parameters: Parameters, eta: Array) -> Array:
        """Averaging narrows them."""
        return -np.diff(eta, axis=-2)

    def fitted_cuts(self, estimate: Estimate, rows: Rows) -> Array:
        """Given each group's own rows, so that what is left over is as good as independent."""
        assert estimate.effects and estimate.parameters is not None and rows.groups
        layout, (columns, places) = self.layout(rows.counts.shape[1], rows.design.shape[1]), rows.groups
        eta = self.linear_predictor(layout.split(np.concatenate([estimate.parameters, estimate.effects.mean])), rows)
        return averaged(self.link, eta, (np.vecdot(estimate.effects.root[:, places], columns) ** 2).sum(axis=0))


GROUPED = {family.name: family for family in (GroupedLogistic, GroupedProbit, GroupedCloglog, GroupedOrdinal)}
