"""Odds ratios: differences in log-odds between profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.estimation.estimate import delta
from bayeslogit.fitting import Record, crude
from bayeslogit.interpret import profiles
from bayeslogit.interpret.coefficients import by_class
from bayeslogit.interpret.profiles import Comparison, Profile
from bayeslogit.interpret.quantiles import centre_and_limits
from bayeslogit.interpret.wording import Naming

MLE, POSTERIOR = ["mle", "mle_lower", "mle_upper"], ["median", "lower", "upper"]


@dataclass(frozen=True)
class Contrasts:
    """Signed sums of the log-odds at several profiles each. Results run over classes, then contrasts."""

    record: Record
    signs: Array  # (profiles,)
    design: Array  # (contrasts, profiles, columns)
    estimable: Array

    def only(self, i: int) -> "Contrasts":
        return replace(self, design=self.design[i : i + 1], estimable=self.estimable[i : i + 1])

    def _combined(self) -> Array:
        return np.where(self.estimable[:, None], self.signs @ self.design, 0) @ self.record.basis.to_user

    def at(self, parameters: Array) -> Array:
        """Shape (draws, classes - 1, contrasts); NaN where the design can't tell."""
        record = self.record
        if record.family.linear:
            values = record.family.log_odds(parameters, self._combined())
        else:
            by_profile = (record.basis.working(np.nan_to_num(design)) for design in self.design.swapaxes(0, 1))
            values = np.tensordot(self.signs, [record.family.log_odds(parameters, x) for x in by_profile], 1)
        return np.where(self.estimable, values, np.nan)

    def draws(self) -> Array:
        parameters = self.record.sampled("This").parameters
        return self.at(parameters).reshape(len(parameters), -1)

    def weights(self) -> Array:
        """A linear family's contrasts, on its flattened parameters."""
        return np.kron(np.eye(len(self.record.classes) - 1), self._combined())

    def mle(self, interval: str) -> Array:
        """The estimate and its limits, shape (3, ...)."""
        estimate, estimable = self.record.estimate, np.tile(self.estimable, len(self.record.classes) - 1)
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
                columns["p_above_1"] = np.where(np.isnan(draws[0]), np.nan, (draws > 0).mean(axis=0))
        table = pd.DataFrame(columns, index=by_class(record, labels, name))
        table.attrs["interval"] = interval if record.estimate.profiled and record.family.linear else "wald"
        return table


def contrasts(
    record: Record, pairs: Sequence[Sequence[Comparison]], held: Profile | None = None, signs: Sequence[float] = (1,)
) -> Contrasts:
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
    return Contrasts(record, both, design, estimable)


def of_comparisons(record: Record, compared: Sequence[Comparison], at: object = None) -> Contrasts:
    return contrasts(record, [[one] for one in compared], profiles.held_at(record, at))


def crude_ratios(record: Record, compared: Sequence[Comparison], interval: str, posterior: bool) -> pd.DataFrame:
    """The same comparisons from one-predictor fits, which have no strata."""
    columns = [*MLE, *([*POSTERIOR, "p_above_1"] if posterior and record.posterior else [])]
    values = np.full((len(record.classes) - 1, len(compared), len(columns)), np.nan)
    for name, group in groupby(enumerate(compared), lambda item: item[1].predictor):
        at, some = zip(*((i, replace(one, stratum=())) for i, one in group), strict=True)
        predictor = record.spec.predictors[name]
        if predictor.levels or predictor.low < predictor.high:
            alone = crude(record, name, posterior)
            table = of_comparisons(alone if alone.trusted else replace(alone, posterior=None), some).table(at, interval)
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
    if profile := stated_profile(record, Naming(record.spec), at):
        table.attrs["profile"] = profiles.held_at(record, at)
        table.columns.name = f"at {profile}" if len(profile) < 60 else "at .attrs['profile']"
    return table


def stratum_pairs(compared: Sequence[Comparison]) -> list[tuple[Comparison, Comparison]]:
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
    compared = [Comparison(predictor, predictor, base, value) for value in points]
    table = of_comparisons(record, compared, at).table(points, "wald", predictor)
    others = profiles.moderators(record.spec, predictor) if record.family.linear else held.keys() - {predictor}
    table.attrs |= {"reference": base, "profile": {name: x for name, x in held.items() if name in others}}
    return table
