"""Odds ratios: differences in log-odds between profiles."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.families.family import NothingVaries
from bayeslogit.interpret.averaging import AveragedLogOdds, averaged_log_odds
from bayeslogit.interpret.coefficients import MISSING, by_equation
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Contrast, Plan, moderators
from bayeslogit.interpret.predictor_values import Profile, Values, as_values, grid, settings
from bayeslogit.interpret.withholding import ratio_reasons
from bayeslogit.interpret.wording import AVERAGED
from bayeslogit.labels import Label
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit
from bayeslogit.model.inference import Bayesian, Pooled, Wald
from bayeslogit.model.pooling import pooled_like, sampled_like
from bayeslogit.model.quantities import Nonlinear, Quantity
from bayeslogit.posterior.priors import Normal
from bayeslogit.progress import tracked

MLE, POSTERIOR = Wald.columns, Bayesian.columns
CRUDE_POSTERIOR_WORK, FIXED_ROWS = 5e5, 20_000  # predictors x rows; and the rows that a fit's overheads count as
GROUPED_POSTERIOR = 12  # times as much


@dataclass(frozen=True)
class LogRatios:
    """Signed sums of the log-odds at several profiles each. Results run over equations, then sums."""

    fit: Fitted
    signs: Array  # (profiles,)
    profiles: list[list[Profile]]  # (sums, profiles): the predictors that each one sets
    design: Array  # (sums, profiles, columns)
    estimable: NDArray[np.bool_]  # (sums,)
    withheld: NDArray[np.str_]  # (equations, sums): the reason, or ""

    def only(self, i: int) -> "LogRatios":
        one = slice(i, i + 1)
        return replace(
            self,
            profiles=self.profiles[one],
            design=self.design[one],
            estimable=self.estimable[one],
            withheld=self.withheld[:, one],
        )

    @property
    def stated(self) -> NDArray[np.bool_]:
        """Shape (equations, sums)."""
        return self.estimable & (self.withheld == "")

    @property
    def fixed(self) -> NDArray[np.bool_]:
        """Those that the formula itself makes zero, as for men in I(age * (sex == "f"))."""
        if self.fit.model.constant_ratios:
            return ~(self.signs @ self.design).any(axis=-1)
        return (self.design[:, ::2] == self.design[:, 1::2]).all(axis=(1, 2))

    def _at_profiles(self, parameters: Array) -> Array:
        model = self.fit.model
        by_profile = (model.rows_of(np.nan_to_num(design)) for design in self.design.swapaxes(0, 1))
        values = np.tensordot(self.signs, [model.log_odds(parameters, rows) for rows in by_profile], 1)
        return values.reshape(len(parameters), -1)

    @cached_property
    def _averaged(self) -> tuple[AveragedLogOdds, list[int]]:
        """Of the distinct profiles, and which of those each one is."""
        every = [tuple(sorted(profile.items())) for some in self.profiles for profile in some]
        places = {profile: at for at, profile in enumerate(dict.fromkeys(every))}
        return averaged_log_odds(self.fit, list(map(dict, places))), [places[profile] for profile in every]

    def _over_rows(self, parameters: Array) -> Array:
        log_odds, places = self._averaged
        with np.errstate(invalid="ignore"):  # a profile may lie where a term is undefined
            return log_odds(parameters)[:, places].reshape(len(parameters), -1, len(self.signs)) @ self.signs

    @cached_property
    def quantity(self) -> Quantity:
        """Its values mean nothing where they aren't `stated`."""
        if self.fit.model.constant_ratios:
            return self.fit.model.differences(np.where(self.estimable[:, None], self.signs @ self.design, 0))
        if self.fit.model.averaged_ratios and self.profiles:
            return Nonlinear(self._over_rows, len(self.profiles), [json.dumps(some) for some in self.profiles])
        return Nonlinear(self._at_profiles, self.withheld.size)

    def table(
        self, labels: Sequence[Label], interval: str, name: str = "term", quantity: Quantity | None = None
    ) -> pd.DataFrame:
        """Of these sums; or of another quantity, which is stated where they are."""
        columns, inferences, quantity = dict[str, Array](), self.fit.inferences(interval), quantity or self.quantity
        for inference in inferences:
            found = inference.summarise(quantity)
            with np.errstate(over="ignore"):
                ratios = np.where(self.stated.ravel(), np.exp(found.with_limits), np.nan)
            columns.update(zip(inference.columns, ratios, strict=True))
        if self.fit.posterior:
            columns["p_above_1"] = np.where((self.stated & ~self.fixed).ravel(), found.above_zero, np.nan)
        if isinstance(mle := self.fit.mle, Pooled) and (self.fit.training_data or self.fit.model.constant_ratios):
            columns[MISSING] = np.where((self.stated & ~self.fixed).ravel(), mle.missing_information(quantity), np.nan)
        table = pd.DataFrame(columns, index=by_equation(self.fit.model, labels, name))
        if self.fit.model.averaged_ratios:
            table.columns.name = AVERAGED
        table.attrs["interval"] = inferences[0].method(quantity)
        reasons = zip(table.index, self.withheld.ravel().tolist(), strict=True)
        table.attrs["withheld"] = {label: reason for label, reason in reasons if reason}
        return table


def _signed_sums(fit: Fitted, sums: Sequence[Sequence[Contrast]], held: Profile, signs: Sequence[float]) -> LogRatios:
    """Each item holds the contrasts of one predictor that are added up with these signs."""
    spec, flat = fit.spec, [profile for some in sums for one in some for profile in one.profiles()]
    both = np.kron(signs, [1.0, -1.0])
    design = spec.design(as_values(spec, flat, held), len(flat)).reshape(len(sums), len(both), len(spec.columns))
    names, estimable = np.array([some[0].predictor for some in sums]), np.ones(len(sums), bool)
    with np.errstate(invalid="ignore"):
        for name in set(names):
            # A predictor that never varied, or one aliased away, isn't a comparison at all.
            estimable[names == name] = fit.model.estimable(both @ design[names == name], name)
    profiles = [flat[start : start + len(both)] for start in range(0, len(flat), len(both))]
    return LogRatios(fit, both, profiles, design, estimable, ratio_reasons(fit, names.tolist(), design))


def log_ratios(fit: Fitted, contrasts: Sequence[Contrast], held: Profile) -> LogRatios:
    return _signed_sums(fit, [[one] for one in contrasts], held, (1,))


@remembered
def _crude_mle(fit: Fitted, predictors: tuple[str, ...]) -> Fitted:
    return pooled_like(fit, refit(fit, fit.training("A crude odds ratio").table.only(*predictors), None))


def sampled_alike(fit: Fitted, other: Fitted) -> Fitted:
    """Other terms on the same rows, with a posterior if the fit has one. Priors that name or pool coefficients give
    way to the default."""
    if fit.sampling is None:
        return other
    prior = fit.sampling.prior if isinstance(fit.sampling.prior, Normal) else None
    sampled = sampled_like(fit, other, replace(fit.sampling, prior=prior, sampler="auto"))
    return sampled if sampled.trusted else other


@remembered
def crude_fit(fit: Fitted, predictors: tuple[str, ...]) -> Fitted:
    return sampled_alike(fit, _crude_mle(fit, predictors))


def crude_ratios(fit: Fitted, plan: Plan, interval: str, posterior: bool) -> pd.DataFrame:
    """The same contrasts in the same strata, from fits that leave out every other predictor."""
    interval = "wald" if fit.facts.imputation else interval  # so that those with no gaps are like the others
    columns = [*MLE, *([*POSTERIOR, "p_above_1"] if posterior and fit.posterior else [])]
    values = np.full((fit.model.n_equations, len(plan.contrasts), len(columns)), np.nan)
    groups = {name: list(group) for name, group in groupby(enumerate(plan.contrasts), lambda item: item[1].predictor)}
    for name, group in tracked("Fitting crude models", groups.items()):
        at, some = zip(*group, strict=True)
        predictor, used = fit.spec.predictors[name], {name, *dict(some[0].stratum)}
        if predictor.levels or predictor.low < predictor.high:
            predictors = tuple(other for other in fit.spec.predictors if other in used)
            try:
                alone = (crude_fit if posterior else _crude_mle)(fit, predictors)
            except NothingVaries:  # within matched sets
                continue
            table = log_ratios(alone.at_level(fit.mle.level), some, plan.held).table(at, interval)
            values[:, at] = table.reindex(columns=columns).to_numpy().reshape(len(values), len(at), -1)
    index = by_equation(fit.model, plan.labels)
    return pd.DataFrame(values.reshape(-1, len(columns)), index, columns).add_prefix("crude_")


def stated_profile(fit: Fitted, plan: Plan, naming: Naming) -> str:
    """Where a model's odds ratios depend on every predictor, the values that they are stated at."""
    return naming.settings(plan.held.items(), most=10_000) if fit.model.ratios_at_a_profile else ""


def odds_ratios(fit: Fitted, plan: Plan, crude: bool = False, interval: str = "profile") -> pd.DataFrame:
    table = log_ratios(fit, plan.contrasts, plan.held).table(plan.labels, interval)
    if crude:
        extra = crude_ratios(fit, plan, interval, posterior=True)
        table[list(extra)] = extra.to_numpy()
    if profile := stated_profile(fit, plan, Naming.of(fit)):
        table.attrs["profile"] = plan.held
        table.columns.name = f"at {profile}" if len(profile) < 60 else "at .attrs['profile']"
    return table


def with_crude(fit: Fitted, plan: Plan, interval: str) -> pd.DataFrame:
    """For tables that are shown unasked: with the crude MLE, and the crude posterior too where that is quick."""
    table = odds_ratios(fit, plan, interval=interval)
    work = len(fit.spec.predictors) * fit.model.n_equations * (fit.facts.n_rows + FIXED_ROWS)
    work *= GROUPED_POSTERIOR if fit.spec.groups else 1
    crude = crude_ratios(fit, plan, interval, fit.trusted and work <= CRUDE_POSTERIOR_WORK and not fit.facts.imputation)
    table[list(crude)] = crude.to_numpy()
    return table


def p_values(fit: Fitted, plan: Plan, interval: str) -> Array:
    """The MLE's, for each row of the odds ratios."""
    every = log_ratios(fit, plan.contrasts, plan.held)
    found = fit.by_likelihood(interval).p_values(every.quantity) if plan.contrasts else np.zeros(0)
    return np.where((every.stated & ~every.fixed).ravel(), found, np.nan)


def interaction_ratios(fit: Fitted, plan: Plan, interval: str = "profile") -> pd.DataFrame:
    labels = [f"{one.label} vs {first.where}" for one, first in plan.stratum_pairs]
    return _signed_sums(fit, plan.stratum_pairs, plan.held, (1, -1)).table(labels, interval)


def odds_ratio_curve(
    fit: Fitted, predictor: str, plan: Plan, reference: float | None = None, values: Values | None = None
) -> pd.DataFrame:
    """Against a reference value, by default the one that it's held at. The MLE's limits are Wald's."""
    points, held = grid(fit.covariates, predictor), plan.held
    points = points if values is None else settings(fit.covariates, predictor, values)
    base = held[predictor] if reference is None else settings(fit.covariates, predictor, reference)[0]
    others = {*moderators(fit.spec, predictor), *(plan.at if fit.model.averaged_ratios else ())}
    stratum = tuple(
        (name, x) for name, x in held.items() if name != predictor and (name in others or fit.model.ratios_at_a_profile)
    )
    contrasts = [Contrast(predictor, predictor, base, value, stratum) for value in points]
    table = log_ratios(fit, contrasts, held).table(points, "wald", predictor)
    table.attrs |= {"reference": base, "profile": dict(stratum)}
    return table
