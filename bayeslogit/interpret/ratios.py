"""Odds ratios: differences in log-odds between profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.estimation.estimate import delta
from bayeslogit.fitting import Record, refit, with_posterior
from bayeslogit.interpret import profiles
from bayeslogit.interpret.coefficients import by_class
from bayeslogit.interpret.profiles import Contrast, Profile
from bayeslogit.interpret.quantiles import centre_and_limits
from bayeslogit.interpret.withholding import ratio_reasons
from bayeslogit.interpret.wording import Naming
from bayeslogit.posterior.priors import Normal

MLE, POSTERIOR = ["mle", "mle_lower", "mle_upper"], ["median", "lower", "upper"]


@dataclass(frozen=True)
class LogRatios:
    """Signed sums of the log-odds at several profiles each. Results run over classes, then contrasts."""

    record: Record
    signs: Array  # (profiles,)
    design: Array  # (contrasts, profiles, columns)
    estimable: NDArray[np.bool_]  # (contrasts,)
    withheld: NDArray[np.str_]  # (classes - 1, contrasts): the reason, or ""

    def only(self, i: int) -> "LogRatios":
        one = slice(i, i + 1)
        return replace(self, design=self.design[one], estimable=self.estimable[one], withheld=self.withheld[:, one])

    @property
    def stated(self) -> NDArray[np.bool_]:
        """Shape (classes - 1, contrasts)."""
        return self.estimable & (self.withheld == "")

    @property
    def fixed(self) -> NDArray[np.bool_]:
        """The contrasts that the formula itself makes zero, as for men in I(age * (sex == "f"))."""
        if self.record.family.linear:
            return ~(self.signs @ self.design).any(axis=-1)
        return (self.design[:, ::2] == self.design[:, 1::2]).all(axis=(1, 2))

    def _combined(self) -> Array:
        return np.where(self.estimable[:, None], self.signs @ self.design, 0) @ self.record.standardisation.to_user

    def at(self, parameters: Array) -> Array:
        """Shape (draws, classes - 1, contrasts); NaN where the design can't tell, or it's withheld."""
        record = self.record
        if record.family.linear:
            values = record.family.log_odds(parameters, self._combined())
        else:
            by_profile = (
                record.standardisation.working(np.nan_to_num(design)) for design in self.design.swapaxes(0, 1)
            )
            values = np.tensordot(self.signs, [record.family.log_odds(parameters, x) for x in by_profile], 1)
        return np.where(self.stated, values, np.nan)

    def draws(self) -> Array:
        parameters = self.record.sampled("This").parameters
        return self.at(parameters).reshape(len(parameters), -1)

    def weights(self) -> Array:
        """A linear family's contrasts, on its flattened parameters."""
        return np.kron(np.eye(len(self.record.classes) - 1), self._combined())

    def mle(self, interval: str) -> Array:
        """The estimate and its limits, shape (3, ...)."""
        estimate, estimable = self.record.estimate, self.stated.ravel()
        if self.record.family.linear:
            found = estimate.contrasts(self.weights(), interval)
        elif estimate.exists:
            found = delta(self.at(estimate.neighbours()).reshape(len(estimate.root) + 1, -1))
        else:
            return np.full((3, len(estimable)), np.nan)
        return np.where(estimable, [found.value, found.lower, found.upper], np.nan)

    def table(self, labels: Sequence[object], interval: str, name: str = "term") -> pd.DataFrame:
        record = self.record
        with np.errstate(over="ignore"):
            columns = dict(zip(MLE, np.exp(self.mle(interval)), strict=True))
            if record.posterior:
                draws = self.draws()
                columns |= zip(POSTERIOR, np.exp(centre_and_limits(draws)), strict=True)
                undefined = ~(self.stated & ~self.fixed).ravel()
                columns["p_above_1"] = np.where(undefined, np.nan, (draws > 0).mean(axis=0))
        table = pd.DataFrame(columns, index=by_class(record, labels, name))
        table.attrs["interval"] = interval if record.estimate.profiled and record.family.linear else "wald"
        reasons = zip(table.index, self.withheld.ravel().tolist(), strict=True)
        table.attrs["withheld"] = {label: reason for label, reason in reasons if reason}
        return table


def contrasts(
    record: Record, pairs: Sequence[Sequence[Contrast]], held: Profile | None = None, signs: Sequence[float] = (1,)
) -> LogRatios:
    """Each item holds the comparisons of one predictor that are added up with these signs."""
    spec, flat = record.spec, [profile for pair in pairs for one in pair for profile in one.profiles()]
    both = np.kron(signs, [1.0, -1.0])
    design = spec.design(profiles.as_values(spec, flat, held or profiles.typical(record)), len(flat))
    design = design.reshape(len(pairs), len(both), len(spec.columns))
    names, estimable = np.array([pair[0].predictor for pair in pairs]), np.ones(len(pairs), bool)
    with np.errstate(invalid="ignore"):
        for name in set(names):
            combined = both @ design[names == name]
            # A predictor that never varied, or one aliased away, isn't a comparison at all.
            estimable[names == name] = record.estimable(combined, name)
    return LogRatios(record, both, design, estimable, ratio_reasons(record, names.tolist(), design))


def of_comparisons(record: Record, compared: Sequence[Contrast], at: object = None) -> LogRatios:
    return contrasts(record, [[one] for one in compared], profiles.held_at(record, at))


def _crude_fit(record: Record, predictors: tuple[str, ...], posterior: bool) -> Record:
    """The fit on these predictors alone. Priors that name or pool coefficients give way to the default."""
    table = record.training("A crude odds ratio").table
    alone = record.remember(("crude", predictors), lambda: refit(record, table.only(*predictors), None))
    if not (posterior and record.sampling):
        return alone
    prior = record.sampling.prior if isinstance(record.sampling.prior, Normal) else None
    sampling = replace(record.sampling, prior=prior, sampler="auto")
    sampled = record.remember(("crude posterior", predictors), lambda: with_posterior(alone, sampling))
    return sampled if sampled.trusted else alone


def crude_ratios(record: Record, compared: Sequence[Contrast], interval: str, posterior: bool) -> pd.DataFrame:
    """The same comparisons in the same strata, from fits that leave out every other predictor."""
    columns = [*MLE, *([*POSTERIOR, "p_above_1"] if posterior and record.posterior else [])]
    values = np.full((len(record.classes) - 1, len(compared), len(columns)), np.nan)
    for name, group in groupby(enumerate(compared), lambda item: item[1].predictor):
        at, some = zip(*group, strict=True)
        predictor, used = record.spec.predictors[name], {name, *dict(some[0].stratum)}
        if predictor.levels or predictor.low < predictor.high:
            alone = _crude_fit(record, tuple(other for other in record.spec.predictors if other in used), posterior)
            table = of_comparisons(alone, some).table(at, interval)
            values[:, at] = table.reindex(columns=columns).to_numpy().reshape(len(values), len(at), -1)
    index = by_class(record, [one.label for one in compared])
    return pd.DataFrame(values.reshape(-1, len(columns)), index, columns).add_prefix("crude_")


def stated_profile(record: Record, naming: Naming, at: object = None) -> str:
    """Where a model's odds ratios depend on every predictor, the values that they are stated at."""
    return "" if record.family.linear else naming.settings(profiles.held_at(record, at).items(), most=10_000)


def odds_ratios(
    record: Record, per: object = None, at: object = None, crude: bool = False, interval: str = "profile"
) -> pd.DataFrame:
    compared = profiles.comparisons(record, per, at)
    table = of_comparisons(record, compared, at).table([one.label for one in compared], interval)
    if crude:
        extra = crude_ratios(record, compared, interval, posterior=True)
        table[list(extra)] = extra.to_numpy()
    if profile := stated_profile(record, Naming.of(record), at):
        table.attrs["profile"] = profiles.held_at(record, at)
        table.columns.name = f"at {profile}" if len(profile) < 60 else "at .attrs['profile']"
    return table


def stratum_pairs(compared: Sequence[Contrast]) -> list[tuple[Contrast, Contrast]]:
    """Each comparison in a stratum, with the same comparison in the first."""
    groups = (list(group) for _, group in groupby(compared, lambda one: (one.name, one.base, one.value)))
    return [(one, first) for first, *others in groups for one in others]


def interaction_ratios(
    record: Record, per: object = None, at: object = None, interval: str = "profile"
) -> pd.DataFrame:
    pairs = stratum_pairs(profiles.comparisons(record, per, at))
    labels = [f"{one.label} vs {first.where}" for one, first in pairs]
    return contrasts(record, pairs, profiles.held_at(record, at), (1, -1)).table(labels, interval)


def grid(record: Record, name: str, count: int = 41) -> list[float]:
    """Even values over the bulk of a numeric predictor's range."""
    predictor = record.spec.predictors[profiles.known_predictor(record.spec, name)]
    if predictor.levels is not None:
        raise InputError(f"'{name}' is categorical, and a curve needs a numeric predictor.")
    lower, _, upper = record.summaries[name].quartiles or ()
    reach = 3 * (upper - lower) or np.inf
    return np.linspace(max(predictor.low, lower - reach), min(predictor.high, upper + reach), count).tolist()


def odds_ratio_curve(
    record: Record, predictor: str, reference: float | None = None, values: object = None, at: object = None
) -> pd.DataFrame:
    """Against a reference value, by default the median. The MLE's limits are Wald's."""
    points, held = grid(record, predictor), profiles.held_at(record, at)
    points = points if values is None else profiles.settings(record, predictor, values)
    base = held[predictor] if reference is None else profiles.settings(record, predictor, reference)[0]
    compared = [Contrast(predictor, predictor, base, value) for value in points]
    table = of_comparisons(record, compared, at).table(points, "wald", predictor)
    others = profiles.moderators(record.spec, predictor) if record.family.linear else held.keys() - {predictor}
    table.attrs |= {"reference": base, "profile": {name: x for name, x in held.items() if name in others}}
    return table
