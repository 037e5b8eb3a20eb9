"""The kinds of uncertainty. Each turns a quantity into an estimate with 95% limits, so callers needn't know which."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, expit, stdtr

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.errors import InputError
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.maximum import Surface
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.estimation.sandwich import Variation, critical_value
from bayeslogit.likelihood import categorical
from bayeslogit.model import quantiles
from bayeslogit.model.quantities import Linear, Quantity
from bayeslogit.posterior.draws import Posterior

LEVEL, SIMULATED = 0.95, 4000
NUDGE = 1e-6  # standard errors, for the delta method's derivatives

type Scale = Callable[[Array], Array]


class UnsavedLimits(InputError):
    """Intervals that take the training rows, and that a saved model lacks."""


class Interval(NamedTuple):
    value: Array
    error: Array
    lower: Array
    upper: Array
    above_zero: Array  # its probability; NaN without a posterior

    @property
    def with_limits(self) -> Array:
        """Shape (3, ...)."""
        return np.array([self.value, self.lower, self.upper])


@dataclass(frozen=True, kw_only=True)
class Inference(ABC):
    columns: ClassVar[list[str]]  # what tables call the estimate and its limits
    interval_name: ClassVar[str]

    # By label, what it took the training rows to work out. A saved model has these in place of the rows.
    kept: dict[str, list[float]] = field(default_factory=dict, compare=False)
    level: float = LEVEL  # of its intervals

    @abstractmethod
    def draws(self, most: float = np.inf) -> Array:
        """The parameters over which predictions are averaged, shape (draws, parameters)."""

    @abstractmethod
    def points(self, most: float = np.inf) -> Array:
        """The parameters at which `interval` needs a quantity's values."""

    @abstractmethod
    def draws_with_effects(self, most: float = np.inf) -> Array:
        """Each followed by any groups' own effects. Without those, every group is averaged over."""

    @abstractmethod
    def points_with_effects(self) -> Array:
        """The same for `points`. They serve quantities of one row."""

    @abstractmethod
    def simulated(self) -> Array:
        """Parameters, with any effects, that scatter as its uncertainty does."""

    @abstractmethod
    def interval(self, values: Array, back: Scale = np.asarray) -> Interval:
        """From values at `points`, on the first axis, and on a scale where they are near Normal, with the way back."""

    @abstractmethod
    def probabilities(self, log_odds: Array) -> Array:
        """From log-odds (points, K - 1, rows): each class's probability and its limits, shape (3, K, rows)."""

    @abstractmethod
    def without_rows(self) -> "Inference":
        """One that only summarises values, and so is light enough to send to another process."""

    @abstractmethod
    def plus_noise(self, values: Array, root: Array, degrees: float) -> Array:
        """Values at `points`, with an independent error of covariance R'R, for rows R shaped like those values."""

    def method(self, quantity: Quantity) -> str:
        """How the limits of such a quantity are found."""
        return type(self).__name__.lower()

    def summarise(self, quantity: Quantity) -> Interval:
        if isinstance(quantity, Linear) or not quantity.labels:
            return self.interval(quantity.at(self.points()))
        if not self.kept.keys() >= set(quantity.labels):
            found = np.transpose(self.interval(quantity.at(self.points())))
            self.kept.update(zip(quantity.labels, found.tolist(), strict=True))
        return Interval(*np.transpose([self.kept[label] for label in quantity.labels]))


class Spread(NamedTuple):
    """Of an estimate. Its limits are a t's, on this scale."""

    error: Array
    scale: Array
    degrees: Array | float = np.inf


@dataclass(frozen=True)
class Wald(Inference):
    """The MLE ± 1.96 standard errors, which come from the delta method: var f(θ) = ∇f' Σ ∇f."""

    columns: ClassVar = ["mle", "mle_lower", "mle_upper"]
    interval_name = "95% confidence interval"

    estimate: Estimate

    @property
    def firth(self) -> Array | None:
        return None

    def draws(self, most: float = np.inf) -> Array:
        assert self.estimate.parameters is not None
        return self.estimate.parameters[None]

    def points(self, most: float = np.inf) -> Array:
        """The estimate, then a tiny step from it along each row of the covariance's root."""
        return self.draws() + NUDGE * np.insert(self.root, 0, 0, axis=0)

    def draws_with_effects(self, most: float = np.inf) -> Array:
        effects = self.estimate.effects
        return self.draws() if effects is None else np.hstack([self.draws(), effects.mean[None]])

    def points_with_effects(self) -> Array:
        if (effects := self.estimate.effects) is None:
            return self.points()
        points = np.vstack([self.points(), self.draws().repeat(len(effects.root), axis=0)])
        return np.hstack([points, effects.mean + NUDGE * np.vstack([0 * effects.mean, effects.shifts, effects.root])])

    def simulated(self) -> Array:
        centre = (points := self.points_with_effects())[0]
        noise = np.random.default_rng(0).standard_normal((SIMULATED // 2, len(points) - 1))
        return centre + np.vstack([noise, -noise]) @ (points[1:] - centre) / NUDGE

    def without_rows(self) -> "Wald":
        return Wald(replace(self.estimate, effects=None))

    def plus_noise(self, values: Array, root: Array, degrees: float) -> Array:
        return np.concatenate([values, values[0] + NUDGE * root])

    def interval(self, values: Array, back: Scale = np.asarray) -> Interval:
        return self._around(values[0], self.spread((values[1:] - values[0]) / NUDGE), back)

    def spread(self, steps: Array) -> Spread:
        """From a quantity's change along each row of `points`, for a whole standard error."""
        return Spread(error := np.linalg.norm(steps, axis=0), error)

    def _around(self, value: Array, spread: Spread, back: Scale = np.asarray) -> Interval:
        reach = critical_value(spread.degrees, self.level) * spread.scale
        return Interval(back(value), spread.error, back(value - reach), back(value + reach), np.nan * value)

    @property
    def root(self) -> Array:
        """The directions in which `points` step."""
        assert self.estimate.covariance
        return self.estimate.covariance.root

    def _steps(self, quantity: Quantity) -> tuple[Array, Array]:
        if isinstance(quantity, Linear):
            return quantity.at(self.draws()[0]), quantity.at(self.root)
        values = quantity.at(self.points())
        return values[0], (values[1:] - values[0]) / NUDGE

    def p_values(self, quantity: Quantity) -> Array:
        """Against zero, by the same method as the limits."""
        if self.estimate.parameters is None or not (self.estimate.exists or isinstance(quantity, Linear)):
            return self.summarise(quantity).value
        value, steps = self._steps(quantity)
        _, scale, degrees = self.spread(steps)
        with np.errstate(invalid="ignore", divide="ignore"):
            found = 2 * stdtr(degrees, -np.abs(value) / scale)
        return found if self.estimate.exists else np.where(np.isfinite(self.summarise(quantity).value), found, np.nan)

    def probabilities(self, log_odds: Array) -> Array:
        if log_odds.shape[1] == 1:  # one class's limits give the other's
            _, _, lower, upper, _ = self.interval(log_odds)
            return np.array(
                [categorical.probabilities(log_odds[0]), expit([-upper[0], lower[0]]), expit([-lower[0], upper[0]])]
            )
        found = self.interval(categorical.against_rest(categorical.log_probabilities(log_odds).mT).mT, expit)
        return np.array([categorical.probabilities(log_odds[0]), found.lower, found.upper])

    def method(self, quantity: Quantity) -> str:
        return "wald"

    def summarise(self, quantity: Quantity) -> Interval:
        estimate = self.estimate
        if isinstance(quantity, Linear) and estimate.parameters is not None and estimate.covariance:
            value, steps = self._steps(quantity)
            return self._around(value, self.spread(steps))
        if estimate.exists:
            return super().summarise(quantity)
        return Interval(*np.full((5, len(quantity.weights) if isinstance(quantity, Linear) else quantity.size), np.nan))


@dataclass(frozen=True)
class Sandwich(Wald):
    """A survey's estimate ± t times its linearised standard error; or the jackknife's floor, where that is wider."""

    design: Variation

    def without_rows(self) -> "Sandwich":
        return self

    @property
    def root(self) -> Array:
        """The steps along the floor's root come after the others."""
        return np.vstack([super().root, self.design.floor])

    def simulated(self) -> Array:
        centre = self.draws_with_effects()
        return centre + (Wald(self.estimate).simulated() - centre) * critical_value(self.design.degrees) / Z95

    def spread(self, steps: Array) -> Spread:
        """Any steps after those of `points` count towards both errors."""
        root, floor, rest = (
            (x**2).sum(axis=0) for x in np.split(steps, np.cumsum([len(self.design.root), len(self.design.floor)]))
        )
        return Spread(np.sqrt(root + rest), np.sqrt(np.maximum(root, floor) + rest), self.design.degrees)

    def method(self, quantity: Quantity) -> str:
        return "design"


@dataclass(frozen=True)
class Pooled(Sandwich):
    """Rubin's rules. `design` has the mean covariance within a completed table; with no survey, on infinite degrees.

    The estimate's root has those rows, and then as many for (1 + 1 / count) times the covariance between the tables.
    """

    count: int

    def without_rows(self) -> "Pooled":
        return replace(self, estimate=replace(self.estimate, effects=None))

    def method(self, quantity: Quantity) -> str:
        return "pooled"

    def _variances(self, steps: Array) -> tuple[Array, Array, Array]:
        """Within a table; the same with the jackknife's floor; and between tables."""
        ends = np.cumsum([len(self.design.root), len(self.design.root), len(self.design.floor)])
        root, between, floor, rest = ((x**2).sum(axis=0) for x in np.split(steps, ends))
        return root + rest, np.maximum(root, floor) + rest, between

    def degrees(self, share: Array) -> Array:
        """Barnard and Rubin's (1999), where this share of the variance is between tables."""
        # Their factor (d + 1) / (d + 3) is left out, so that with nothing missing a survey keeps its own degrees.
        return 1 / (share**2 / (self.count - 1) + 1 / (self.design.degrees * np.maximum(1 - share, 1e-3))).clip(
            1e-12, 1
        )

    def spread(self, steps: Array) -> Spread:
        within, floored, between = self._variances(steps)
        total = floored + between
        return Spread(np.sqrt(within + between), np.sqrt(total), self.degrees(between / np.maximum(total, 1e-300)))

    def missing_information(self, quantity: Quantity) -> Array:
        """Its share, for each of these quantities."""
        within, _, between = self._variances(self._steps(quantity)[1])
        share = between / np.maximum(within + between, 1e-300)
        return share + (1 - share) * 2 * share**2 / (self.count - 1 + 3 * share**2)


def _fingerprint(weights: Array) -> tuple[str, float]:
    """How format version 1 named a sum of coefficients, by its direction; and which multiple of that it is."""
    length = float(np.linalg.norm(weights)) or 1.0
    length *= -1 if weights[(np.abs(weights) > 1e-3 * length).argmax()] < 0 else 1
    return sha256(np.rint(weights / length * 1e7).astype("<i4").tobytes()).hexdigest()[:20], length


@dataclass(frozen=True)
class Profile(Wald):
    """For sums of coefficients: where the profile log-likelihood has fallen by χ²(1) / 2. It holds under separation.

    What is kept of each is its estimate, and then its limits once they are asked for.
    """

    surface: Surface | None  # it holds the training rows, so a saved model has none
    saved_firth: Array | None = None
    with_limits: bool = True  # if not, they are Wald's; but an estimate that diverges is still infinite

    @property
    def firth(self) -> Array | None:
        return self.surface.firth if self.surface else self.saved_firth

    def method(self, quantity: Quantity) -> str:
        return "profile" if self.with_limits and isinstance(quantity, Linear) else "wald"

    def summarise(self, quantity: Quantity) -> Interval:
        wald = super().summarise(quantity)
        if not isinstance(quantity, Linear) or (self.estimate.exists and not self.with_limits):
            return wald
        found = self._asked(quantity, 3 if self.with_limits else 1)
        value, error = found[:, 0], np.where(np.isfinite(found[:, 0]), wald.error, np.nan)
        if not self.with_limits:
            return self._around(value, Spread(error, error))
        lower, upper = np.sort(found[:, 1:]).T
        return Interval(value, error, lower, upper, np.nan * value)

    def p_values(self, quantity: Quantity) -> Array:
        if self.method(quantity) != "profile" or not self.surface or not isinstance(quantity, Linear):
            return super().p_values(quantity)
        tops = [self.surface.within(linalg.null_space(row[None])) if row.any() else np.nan for row in quantity.weights]
        return chdtrc(1, 2 * np.maximum(self.surface.value - np.array(tops), 0))

    @one_blas_thread
    def _asked(self, quantity: Linear, needed: int) -> Array:
        """Profiles scale and reflect with the quantity, so one label serves every step size."""
        keys = list(zip(quantity.labels, quantity.multiples.tolist(), strict=True))
        new = {label: i for i, (label, _) in enumerate(keys) if len(self.kept.get(label, ())) < needed}
        if new and self.surface:
            asked = (quantity.weights / quantity.multiples[:, None])[list(new.values())]
            lengths = np.linalg.norm(asked, axis=1, keepdims=True)
            asked /= np.where(lengths > 0, lengths, 1)
            answers = self.surface.estimates(asked)[None]
            if needed > 1:
                answers = np.vstack([answers, self.surface.limits(asked, answers[0], self.level)])
            self.kept.update(zip(new, (answers.T * lengths).tolist(), strict=True))
        elif new:
            keys = [
                _fingerprint(row) if key[0] in new else key for key, row in zip(keys, quantity.weights, strict=True)
            ]
        if any(len(self.kept.get(label, ())) < needed for label, _ in keys):
            raise UnsavedLimits(
                "A saved model keeps only the likelihood limits that were worked out at saving. "
                'Pass interval="wald", or fit the model again.'
            )
        return np.reshape([np.multiply(self.kept[label][:needed], times) for label, times in keys], (-1, needed))


def _thinned(draws: Array, most: float) -> Array:
    """Evenly, to at most so many."""
    return draws[:: max(1, int(np.ceil(len(draws) / most)))]


@dataclass(frozen=True)
class Bayesian(Inference):
    """The posterior median, and equal-tailed limits."""

    columns: ClassVar = ["median", "lower", "upper"]
    interval_name = "95% credible interval"

    posterior: Posterior

    def draws(self, most: float = np.inf) -> Array:
        return _thinned(self.posterior.parameters, most)

    def draws_with_effects(self, most: float = np.inf) -> Array:
        whole = self.posterior.with_effects
        return self.draws(most) if whole is None else _thinned(whole, most)

    def points_with_effects(self) -> Array:
        return self.draws_with_effects()

    def simulated(self) -> Array:
        return self.draws_with_effects()

    def points(self, most: float = np.inf) -> Array:
        return self.draws(most)

    def without_rows(self) -> "Bayesian":
        return Bayesian(replace(self.posterior, variables={}, stats={}, with_effects=None))

    def plus_noise(self, values: Array, root: Array, degrees: float) -> Array:
        rng = np.random.default_rng(0)
        noise = rng.standard_normal((len(values), len(root))) * np.sqrt(
            degrees / rng.chisquare(degrees, (len(values), 1))
        )
        return values + np.tensordot(noise, root, 1)

    def interval(self, values: Array, back: Scale = np.asarray) -> Interval:
        return self.of_draws(values, back, self.level)

    @staticmethod
    def of_draws(values: Array, back: Scale = np.asarray, level: float = LEVEL) -> Interval:
        median, lower, upper = np.quantile(back(values), [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)
        return Interval(median, values.std(axis=0, ddof=1), lower, upper, (values > 0).mean(axis=0))

    @staticmethod
    def probabilities(log_odds: Array) -> Array:
        """The mean, which is the probability of a new outcome."""
        if log_odds.shape[1] > 1:
            proba = categorical.probabilities(log_odds)
            return np.concatenate([proba.mean(axis=0)[None], quantiles.limits(proba)])
        # One class's limits give the other's. The less likely one is averaged, so that it keeps its digits.
        ends, against = quantiles.limits(log_odds), np.where(log_odds[0] > 0, 1.0, -1.0)
        with np.errstate(over="ignore"):
            work = np.exp(work := log_odds * against, out=work)
        work += 1
        smaller = np.reciprocal(work, out=work).mean(axis=0)
        mean = np.where(against * [[1], [-1]] > 0, smaller, 1 - smaller)
        return np.concatenate([mean[None], expit(np.concatenate([-ends[::-1], ends], axis=1))])
