"""How good a set of predicted probabilities is. Written once, for every model and every source of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslogit.blocks import Array
from bayeslogit.data import groups
from bayeslogit.errors import InputError, Notice
from bayeslogit.evaluate import intervals, tallies
from bayeslogit.evaluate.curves import Scores
from bayeslogit.evaluate.dependence import design_effect
from bayeslogit.evaluate.splits import Units
from bayeslogit.evaluate.tallies import Tally
from bayeslogit.interpret.wording import auc_parts, count, number_parts
from bayeslogit.labels import shown_classes
from bayeslogit.printing import printable

GROUP_DRAWS = 200
TRAINING = "training rows"
BY_DESIGN = (
    "The sample's class shares were set by design, so accuracy, predictive values, precision and net benefit are "
    "withheld. Log loss and the Brier score are those of a sample with these shares."
)
SURVEYED = "Every figure has the survey's weights, and counts are scaled to add up to the observations."
REWEIGHTED = "Every figure is reweighted to the population's class shares, except the counts in the confusion matrix."


def metric_parts(name: str, figures: list[float]) -> list[str]:
    return auc_parts(*figures) if name == "auc" else number_parts(*figures, marks=[1])


def cost_threshold(false_positive: float, false_negative: float) -> float:
    """The probability from which calling the event has the lower expected cost.

    Parameters
    ----------
    false_positive
        The cost of calling the event when it doesn't happen.
    false_negative
        The cost of missing it, in the same unit.
    """
    if not all(isinstance(cost, Real) and 0 < cost < np.inf for cost in (false_positive, false_negative)):
        raise InputError(f"The costs are {false_positive!r} and {false_negative!r}. Give two positive numbers.")
    return false_positive / (false_positive + false_negative)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics with their uncertainty. With over two classes, rates and curves are of each class against the rest.

    Attributes
    ----------
    classes
        The outcome's labels, the reference first.
    threshold
        The probability from which the event was called.
    source
        Which rows were scored, in words.
    notices
        What you should know.
    """

    classes: tuple[Any, ...]
    counted: Tally
    threshold: float
    source: str  # which rows: "training rows", "new rows", or how they were held out
    notices: tuple[Notice, ...] = ()
    weights: Array | None = None  # what a trial of each class stands for, where that is known and isn't 1
    by_design: bool = False  # the class shares say nothing of the population's, and nothing else does
    dependence: float = 1.0  # how many trials say as much as one independent one
    gain_dependence: float | None = None  # the same for the gain in log loss, where that differs
    fitted_to: float = np.inf  # the trials behind the model, if these rows aren't among them
    n_parameters: float = 0.0  # the effective number, if these are its own rows left out in turn
    weighted: bool = False  # by a survey's weights
    shortfall: Array | float = 0.0  # how much higher each metric may be for new rows; its limits reach so far

    @cached_property
    def scores(self) -> list[Scores]:
        """What the curves are made from: for the event, or for each of over two classes."""
        return [replace(one, dependence=self.dependence) for one in self.counted.scores]

    @property
    def totals(self) -> Array:
        """The trials of each true class."""
        return self.counted.confusion.sum(axis=1)

    @property
    def n_trials(self) -> float:
        """The observations that were scored."""
        return float(self.totals.sum())

    @property
    def _weights(self) -> Array:
        return np.ones(len(self.classes)) if self.weights is None else self.weights

    def _proportion(self, hits: Array, trials: Array) -> Array:
        return intervals.wilson(hits / self.dependence, trials / self.dependence)

    @property
    def confusion(self) -> pd.DataFrame:
        """True classes in rows."""
        counts = self.counted.confusion
        axes = (pd.Index(self.classes, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(counts if (counts % 1).any() else counts.astype(int), *axes)

    @cached_property
    def _rates(self) -> dict[str, Array]:
        counts, (rest, own) = self.counted.confusion, tallies.weights_of_the_rest(self.totals, self.weights)
        hits, false_alarms = counts.diagonal(), (rest * counts.T).sum(axis=1)
        misses, passed = self.totals - hits, rest @ self.totals - false_alarms
        known = np.nan if self.by_design else 1
        positive = intervals.with_odds_times(self._proportion(hits, hits + false_alarms), own)
        negative = intervals.with_odds_times(self._proportion(passed, passed + misses), 1 / own)
        rates = {
            "sensitivity": self._proportion(hits, self.totals),
            "specificity": self._proportion(passed, passed + false_alarms),
            "positive_predictive_value": known * positive,
            "negative_predictive_value": known * negative,
        }
        return {name: rate[:, shown_classes(len(self.classes))] for name, rate in rates.items()}

    def _rate(self, name: str) -> Any:
        values = self._rates[name][0]
        return float(values[0]) if len(values) == 1 else pd.Series(values, self.classes, name=name)

    def _curve(self, make: Callable[[Scores], pd.DataFrame]) -> pd.DataFrame:
        curves = [make(scores) for scores in self.scores]
        return curves[0] if len(curves) == 1 else pd.concat(curves, keys=self.classes, names=["class", None])

    def require_shares(self, what: str) -> None:
        """Refuse what would need the population's class shares, where those are unknown."""
        if self.by_design:
            raise InputError(f"{what} depends on how common the event is, and this sample's share was set by design.")

    @cached_property
    def _accuracy(self) -> Array:
        weights, total = self._weights, self._weights @ self.totals
        effective = total**2 / (weights**2 @ self.totals)
        found = self._proportion(effective * (weights @ self.counted.confusion.diagonal()) / total, effective)
        return found * (np.nan if self.by_design else 1)

    @property
    def accuracy(self) -> float:
        """The share of observations whose class was called rightly."""
        return float(self._accuracy[0])

    @property
    def sensitivity(self) -> Any:
        """The share of events that were called. With over two classes, a Series with one for each."""
        return self._rate("sensitivity")

    @property
    def specificity(self) -> Any:
        """The share of the others that weren't."""
        return self._rate("specificity")

    @property
    def positive_predictive_value(self) -> Any:
        """The share of those called that were events."""
        return self._rate("positive_predictive_value")

    @property
    def negative_predictive_value(self) -> Any:
        """The share of those not called that weren't events."""
        return self._rate("negative_predictive_value")

    def _mean(self, sums: Array, squares: Array) -> tuple[float, float]:
        """A loss's mean and its standard error, from sums by true class. Shares that are known add no error."""
        weights, trials = self._weights, self.totals
        n = weights @ trials
        between = sums.sum() ** 2 / n if self.weights is None else weights**2 @ (sums**2 / trials)
        variance = max(float(weights**2 @ squares - between), 0) * self.dependence / (n * (n - 1)) if n > 1 else np.nan
        return float(weights @ sums / n), float(np.sqrt(variance))

    @property
    def _luck(self) -> float:
        """An error of left-out log loss. The more noise a fit follows, the better it looks and the worse it is.

        With P parameters each of those is χ²(P) / 2n, so their difference has a standard deviation of sqrt(2P) / n.
        """
        return float(np.sqrt(2 * max(self.n_parameters, 0) * self.dependence) / self.n_trials)

    def _loss_limits(self, sums: Array, squares: Array, large: Array | float) -> Array:
        """`large` is what one more trial of each class could well cost, if none like it has been seen."""
        costs = self._weights * np.maximum(squares / np.where(sums > 0, sums, 1), large)
        mean, error = self._mean(sums, squares)
        error = float(np.hypot(error, self._luck * mean / max(self.log_loss, 1e-300)))
        return intervals.gamma(mean, error, self.dependence * float(costs.max()) / self.n_trials)

    @property
    def surprise(self) -> Array:
        """The log loss of each class under the class shares alone. One that is absent counts as half a trial."""
        return -np.log(self._weights * np.where(self.totals > 0, self.totals, 0.5) / self.n_trials)

    @property
    def log_loss(self) -> float:
        """The mean of minus the log probability of what happened. Lower is better."""
        return self._mean(*self.counted.losses[0])[0]

    @property
    def brier(self) -> float:
        """The event's squared error; with over two classes, the sum of all the classes'."""
        return self._mean(*self.counted.losses[1])[0]

    @property
    def gain(self) -> tuple[float, float]:
        """How much lower the log loss is than that of the class shares alone, with its paired standard error."""
        base, (sums, squares) = self.surprise, self.counted.losses[0]
        mean, error = self._mean(self.totals * base - sums, self.totals * base**2 - 2 * base * sums + squares)
        error *= ((self.gain_dependence or self.dependence) / self.dependence) ** 0.5
        return mean, float(np.hypot(error, self._luck))

    @cached_property
    def _auc(self) -> Array:
        """Averaging the classes' limits bounds those of their mean, whatever their correlation."""
        # Left out, the AUC of a fit that is all noise has twice the variance; this is the share that is noise.
        signal = 2 * self.n_trials * max(self.gain[0], 0)
        noise = self.n_parameters / (self.n_parameters + signal) if self.n_parameters > 0 else 0
        areas = np.array([replace(one, dependence=self.dependence * (1 + noise)).auc() for one in self.scores])
        defined = areas[~np.isnan(areas[:, 0])]
        return defined.mean(axis=0) if len(defined) else areas[0]

    @property
    def auc(self) -> float:
        """The chance that an event outranks another observation. With over two classes, the mean of theirs."""
        return float(self._auc[0])

    @property
    def roc(self) -> pd.DataFrame:
        """Sensitivity and the false-positive rate at each threshold, with their limits."""
        return self._curve(Scores.roc)

    @property
    def precision_recall(self) -> pd.DataFrame:
        """Precision and recall at each threshold, with their limits."""
        self.require_shares("Precision")
        return self._curve(Scores.precision_recall)

    @property
    def calibration(self) -> pd.DataFrame:
        """Observed against predicted shares, in bins of about equal size."""
        return self._curve(Scores.calibration)

    @property
    def gains(self) -> pd.DataFrame:
        """Among each share of the observations with the highest risks: the share of the events, and the lift."""
        self.require_shares("Lift")
        return self._curve(Scores.gains)

    def decision_curve(self, thresholds: ArrayLike | None = None) -> pd.DataFrame:
        """The net benefit of acting on the model at each threshold, beside that of acting on everyone.

        Parameters
        ----------
        thresholds
            Probabilities between 0 and 1; by default, each whole percent.
        """
        self.require_shares("Net benefit")
        points = np.arange(1, 100) / 100 if thresholds is None else np.atleast_1d(np.asarray(thresholds, float))
        if not ((points > 0) & (points < 1)).all():
            raise InputError("A decision curve's thresholds must lie strictly between 0 and 1.")
        return self._curve(partial(Scores.decision_curve, thresholds=points))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every metric with its 95% limits, which allow for the sampling of these rows."""
        log_loss, brier = self.counted.losses
        worst_brier = 1 if len(self.classes) == 2 else 2
        rows = {
            "log_loss": self._loss_limits(log_loss[0], log_loss[1], self.surprise),
            "brier": self._loss_limits(brier[0], brier[1], worst_brier).clip(0, worst_brier),
            "auc": self._auc,
            "accuracy": self._accuracy,
        }
        for at, scores in enumerate(self.scores):
            label = "" if len(self.classes) == 2 else f"[{self.classes[at]}]"
            rows |= {name + label: rate[:, at] for name, rate in self._rates.items()}
            shift, slope = scores.recalibration()
            rows[f"calibration_shift{label}"] = intervals.normal(*shift) * (np.nan if self.by_design else 1)
            rows[f"calibration_slope{label}"] = intervals.normal(*slope)
            rows[f"observed_over_expected{label}"] = scores.observed_over_expected() * (np.nan if self.by_design else 1)
        value, lower, upper = np.transpose(list(rows.values()))
        floor, ceiling = np.minimum(lower, 0), np.maximum(upper, 1)
        lower = np.maximum(lower + np.minimum(self.shortfall, 0), floor)
        upper = np.minimum(upper + np.maximum(self.shortfall, 0), ceiling)
        return pd.DataFrame({"value": value, "lower": lower, "upper": upper}, pd.Index(rows, name=self.source))

    @property
    def texts(self) -> pd.DataFrame:
        """The table as text. No figure is rounded to a value that would mean something else."""
        rows = [metric_parts(name, row) for name, *row in self.table.itertuples()]
        return pd.DataFrame(rows, list(self.table.index), self.table.columns)

    @property
    def design_note(self) -> str:
        """What the sample's design has changed, or ""."""
        return BY_DESIGN if self.by_design else SURVEYED * self.weighted if self.weights is None else REWEIGHTED

    def __repr__(self) -> str:
        rule = f"threshold {self.threshold:g}" if len(self.classes) == 2 else "likeliest class"
        caution = " (optimistic: the model was fitted to them)" if self.source == TRAINING else ""
        heading = f"On {self.source}{caution}: {count(self.n_trials)} observations; {rule}"
        parts = [
            *map(str, self.notices),
            heading,
            self.texts.to_string(),
            self.confusion.round(2).to_string(),
            self.design_note,
        ]
        return printable("\n\n".join(filter(None, parts)))


def in_groups(found: Evaluation, factors: list[Units], counts: Array, log_proba: Array) -> Evaluation:
    """With limits that allow for each factor's groups. Arrays have a row for each cell."""
    gains, trials = (log_proba + found.surprise)[counts > 0], counts.sum(axis=1)
    return replace(
        found,
        dependence=max(design_effect(units, counts, np.exp(log_proba)) for units in factors),
        gain_dependence=max(groups.effect_on_mean(units, gains, trials) for units in factors),
    )
