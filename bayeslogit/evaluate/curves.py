"""Discrimination and calibration of one class against the rest, from the trials at each distinct score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from bayeslogit.blocks import Array, Blocks
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import along, inverse_root, maximise, penalised
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.evaluate.intervals import auc_limits, wilson, with_odds_times
from bayeslogit.likelihood import binomial

LEAST_SMOOTHED, FURTHEST = 20, 15  # distinct scores, events and others, for a smooth curve; and its log-odds
UNTOLD = 100  # a standard error, in log-odds, that says only that the classes don't overlap


def quantile_bins(ordered_trials: Array, count: int) -> NDArray[np.intp]:
    """Bins of about equal trials, for distinct values in order."""
    middles = (np.cumsum(ordered_trials) - ordered_trials / 2) / ordered_trials.sum()
    return np.unique((middles * count).astype(int), return_inverse=True)[1]


def _with_limits(name: str, values: Array) -> dict[str, Array]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))


@dataclass(frozen=True)
class Scores:
    """Distinct log-odds in rising order, with the events and the other trials at each."""

    log_odds: Array
    events: Array
    others: Array
    weight: float = 1.0  # how many others an event stands for, in a sample whose shares were set by design
    dependence: float = 1.0  # how many trials say as much as one independent one

    @staticmethod
    def tally(log_odds: Array, events: Array, others: Array, weight: float) -> "Scores":
        distinct, at = np.unique(log_odds, return_inverse=True)
        return Scores(distinct, np.bincount(at, events, len(distinct)), np.bincount(at, others, len(distinct)), weight)

    @staticmethod
    def merged(parts: list["Scores"]) -> "Scores":
        log_odds, events, others = np.hstack([[part.log_odds, part.events, part.others] for part in parts])
        return Scores.tally(log_odds, events, others, parts[0].weight)

    @property
    def sample_log_odds(self) -> Array:
        """Of being an event, for a row that was sampled."""
        return self.log_odds - np.log(self.weight)

    @property
    def share(self) -> float:
        """Of events, in the population."""
        return float(self.weight * self.events.sum() / (self.weight * self.events.sum() + self.others.sum()))

    def _proportion(self, hits: Array, trials: Array | float) -> Array:
        return wilson(hits / self.dependence, trials / self.dependence)

    @cached_property
    def called(self) -> tuple[Array, Array]:
        """True and false positives at each threshold, from above the highest score down."""
        return np.cumsum(np.append(0, self.events[::-1])), np.cumsum(np.append(0, self.others[::-1]))

    def placements(self) -> tuple[Array, Array]:
        """At each score, the share of others that an event outranks, and of events that outrank an other."""
        with np.errstate(invalid="ignore", divide="ignore"):
            beaten = (np.cumsum(self.others) - self.others / 2) / self.others.sum()
            return beaten, 1 - (np.cumsum(self.events) - self.events / 2) / self.events.sum()

    def above(self, thresholds: Array) -> tuple[Array, Array]:
        """True and false positives when the event is called from each threshold on."""
        at = len(self.log_odds) - np.searchsorted(self.log_odds, logit(thresholds) - 1e-9)
        return self.called[0][at], self.called[1][at]

    def confusion(self, threshold: float) -> Array:
        true, false = self.above(np.array(threshold))
        return np.array([[self.others.sum() - false, false], [self.events.sum() - true, true]]).clip(0)

    def auc(self) -> Array:
        """The area under the ROC curve, with its 95% limits."""
        if not (self.events.sum() and self.others.sum()):
            return np.full(3, np.nan)
        sides = list(zip((self.events, self.others), self.placements(), strict=True))
        area = float(np.clip(np.average(sides[0][1], weights=self.events), 0, 1))
        delong = sum(n @ (x - area) ** 2 / n.sum() / (n.sum() - 1) if n.sum() > 1 else np.nan for n, x in sides)
        events, others = (float(n.sum()) / self.dependence for n in (self.events, self.others))
        return auc_limits(area, float(delong) * self.dependence, events, others)

    def roc(self) -> pd.DataFrame:
        true, false = self.called
        return pd.DataFrame(
            {"threshold": np.append(np.inf, expit(self.log_odds[::-1]))}
            | _with_limits("false_positive_rate", self._proportion(false, false[-1]))
            | _with_limits("sensitivity", self._proportion(true, true[-1]))
        )

    def precision_recall(self) -> pd.DataFrame:
        true, false = (counts[1:] for counts in self.called)
        return pd.DataFrame(
            {"threshold": expit(self.log_odds[::-1])}
            | _with_limits("recall", self._proportion(true, true[-1]))
            | _with_limits("precision", with_odds_times(self._proportion(true, true + false), self.weight))
        )

    def bins(self) -> NDArray[np.intp]:
        trials = self.events + self.others
        return quantile_bins(trials, int(np.clip(trials.sum() // 25, 3, 10)))

    def sums(self, groups: NDArray[np.intp]) -> list[Array]:
        """In each group of scores: the events, the trials, the expected events and their variance."""
        trials, p = self.events + self.others, expit(self.sample_log_odds)
        return [np.bincount(groups, x).astype(float) for x in (self.events, trials, trials * p, trials * p * (1 - p))]

    def calibration(self) -> pd.DataFrame:
        events, size, expected, _ = self.sums(self.bins())
        shares = with_odds_times(np.vstack([expected / size, self._proportion(events, size)]), self.weight)
        return pd.DataFrame(shares.T, columns=["predicted", "observed", "lower", "upper"]).assign(n=size)

    def recalibration(self) -> Array:
        """The shift and the slope that would correct the log-odds (ideally 0 and 1), each with its standard error."""
        design = np.column_stack([np.ones(len(self.log_odds)), self.sample_log_odds])
        rows = Independent(binomial.RESPONSE, design, np.column_stack([self.others, self.events]) / self.dependence)
        likelihood, found = LogLikelihood(Blocks([rows]), np.zeros(2)), np.full((2, 2), np.nan)
        if self.events.any() and self.others.any():
            shift = maximise(along(likelihood, np.array([0.0, 1.0]), np.eye(2)[:, :1]), np.zeros(1))
            found[0] = shift.point[0], max(shift.information[0, 0], 1e-300) ** -0.5
            events, others = self.log_odds[self.events > 0], self.log_odds[self.others > 0]
            if events[0] < others[-1] and others[0] < events[-1]:  # else the slope is infinite
                line = maximise(likelihood, np.zeros(2))
                found[1] = line.point[1], np.sqrt(np.linalg.pinv(line.information)[1, 1])
        return np.where(found[:, 1:] < UNTOLD, found.round(8), np.nan)  # Newton's method gives no more digits

    def observed_over_expected(self) -> Array:
        """With the limits of the observed share."""
        events, size, expected, _ = (x[0] for x in self.sums(np.zeros(len(self.events), np.intp)))
        return self._proportion(np.asarray(events), size) * size / expected

    def gains(self) -> pd.DataFrame:
        """For the tenths of the observations with the highest risks: the share of the events there, and its lift."""
        (true, false), shares = self.called, np.arange(1, 11) / 10
        everyone = self.weight * true + false
        caught = np.interp(shares, everyone / everyone[-1], true / (true[-1] or np.nan))
        return pd.DataFrame({"share": shares, "events": caught, "lift": caught / shares})

    def smooth_calibration(self) -> pd.DataFrame | None:
        """The observed share as a natural spline of the log-odds, with 95% limits. None if the rows can't carry one."""
        trials, x = self.events + self.others, self.sample_log_odds.clip(-FURTHEST, FURTHEST)
        knots = np.unique(np.interp([0.05, 0.35, 0.65, 0.95], (np.cumsum(trials) - trials / 2) / trials.sum(), x))
        if len(x) < LEAST_SMOOTHED or min(self.events.sum(), self.others.sum()) < LEAST_SMOOTHED or len(knots) < 4:
            return None
        from scipy.interpolate import CubicSpline

        cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")

        def basis(at: Array) -> Array:
            inside = at.clip(knots[0], knots[-1])
            return cardinal(inside) + (at - inside)[:, None] * cardinal(inside, 1)

        rows = Independent(binomial.RESPONSE, basis(x), np.column_stack([self.others, self.events]) / self.dependence)
        top = maximise(penalised(rows.derivatives, 1e-2), np.zeros(len(knots)))
        low, high = np.interp([0.01, 0.99], np.cumsum(trials) / trials.sum(), x)
        grid = np.linspace(low, high, 60)
        value, error = basis(grid) @ top.point, np.linalg.norm(basis(grid) @ inverse_root(top.information).T, axis=1)
        shares = expit(np.array([grid, value, value - Z95 * error, value + Z95 * error]) + np.log(self.weight))
        return pd.DataFrame(shares.T, columns=["predicted", "observed", "lower", "upper"])

    def decision_curve(self, thresholds: Array) -> pd.DataFrame:
        """Net benefit: true positives, less false ones weighted by the threshold's odds, for each trial."""
        (true, false), harm = self.above(thresholds), np.exp(logit(thresholds))
        trials, events = (self.events + self.others).sum(), self.events.sum()
        scale = trials / (trials + (self.weight - 1) * events)
        gains, costs = (
            scale * self.weight * self._proportion(true, trials),
            scale * harm * self._proportion(false, trials),
        )
        benefit = gains[0] - costs[0]
        # Newcombe's limits for a difference, from those of its two sides.
        lower = benefit - np.hypot(gains[0] - gains[1], costs[2] - costs[0])
        upper = benefit + np.hypot(gains[2] - gains[0], costs[0] - costs[1])
        everyone = self.share - harm * (1 - self.share)
        return pd.DataFrame(
            {"threshold": thresholds, "net_benefit": benefit, "lower": lower, "upper": upper, "treat_all": everyone}
        )
