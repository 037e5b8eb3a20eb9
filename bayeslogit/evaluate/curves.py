"""Discrimination and calibration of one class against the rest, from the trials at each distinct score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from bayeslogit.blocks import Array, Blocks
from bayeslogit.estimation.newton import along, maximise
from bayeslogit.estimation.objective import LogLikelihood, Rows
from bayeslogit.estimation.profile import Z95
from bayeslogit.likelihood import binomial


def wilson(hits: ArrayLike, trials: ArrayLike) -> Array:
    """A proportion with Wilson's 95% limits, shape (3, ...). NaN where there are no trials."""
    x, n = np.asarray(hits, float), np.asarray(trials, float)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = x / n
        reach = Z95 * np.sqrt(np.maximum(x * (1 - share), 0) + Z95**2 / 4)
        return np.array([share, *((x + Z95**2 / 2 + sign * reach) / (n + Z95**2) for sign in (-1, 1))]).clip(0, 1)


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

    @staticmethod
    def tally(log_odds: Array, events: Array, others: Array) -> "Scores":
        distinct, at = np.unique(log_odds, return_inverse=True)
        return Scores(distinct, np.bincount(at, events, len(distinct)), np.bincount(at, others, len(distinct)))

    @staticmethod
    def merged(parts: list["Scores"]) -> "Scores":
        return Scores.tally(*np.hstack([[part.log_odds, part.events, part.others] for part in parts]))

    @cached_property
    def called(self) -> tuple[Array, Array]:
        """True and false positives at each threshold, from above the highest score down."""
        return np.cumsum(np.append(0, self.events[::-1])), np.cumsum(np.append(0, self.others[::-1]))

    def placements(self) -> tuple[Array, Array]:
        """At each score, the share of others that an event outranks, and of events that outrank an other."""
        with np.errstate(invalid="ignore", divide="ignore"):
            beaten = (np.cumsum(self.others) - self.others / 2) / self.others.sum()
            return beaten, 1 - (np.cumsum(self.events) - self.events / 2) / self.events.sum()

    def auc(self) -> tuple[float, float]:
        """The area under the ROC curve, with DeLong's standard error."""
        if not (self.events.sum() and self.others.sum()):
            return np.nan, np.nan
        sides = list(zip((self.events, self.others), self.placements(), strict=True))
        area = float(np.average(sides[0][1], weights=self.events))
        variances = [n @ (x - area) ** 2 / n.sum() / (n.sum() - 1) if n.sum() > 1 else np.nan for n, x in sides]
        return area, float(np.sqrt(sum(variances)))

    def roc(self) -> pd.DataFrame:
        true, false = self.called
        return pd.DataFrame(
            {"threshold": np.append(np.inf, expit(self.log_odds[::-1]))}
            | _with_limits("false_positive_rate", wilson(false, false[-1]))
            | _with_limits("sensitivity", wilson(true, true[-1]))
        )

    def precision_recall(self) -> pd.DataFrame:
        true, false = (counts[1:] for counts in self.called)
        return pd.DataFrame(
            {"threshold": expit(self.log_odds[::-1])}
            | _with_limits("recall", wilson(true, true[-1]))
            | _with_limits("precision", wilson(true, true + false))
        )

    def calibration(self) -> pd.DataFrame:
        trials = self.events + self.others
        bins = quantile_bins(trials, int(np.clip(trials.sum() // 25, 3, 10)))
        size, expected, events = (np.bincount(bins, x) for x in (trials, trials * expit(self.log_odds), self.events))
        observed, lower, upper = wilson(events, size)
        return pd.DataFrame(
            {"predicted": expected / size, "observed": observed, "lower": lower, "upper": upper, "n": size}
        )

    def recalibration(self) -> Array:
        """The shift and the slope that would correct the log-odds (ideally 0 and 1), each with its standard error."""
        design = np.column_stack([np.ones(len(self.log_odds)), self.log_odds])
        rows = Blocks[Rows]([Rows(design, np.column_stack([self.others, self.events]))])
        likelihood, found = LogLikelihood(binomial.RESPONSE, rows, 2), np.full((2, 2), np.nan)
        if self.events.any() and self.others.any():
            shift = maximise(along(likelihood, np.array([0.0, 1.0]), np.eye(2)[:, :1]), np.zeros(1))
            found[0] = shift.point[0], max(shift.information[0, 0], 1e-300) ** -0.5
            events, others = self.log_odds[self.events > 0], self.log_odds[self.others > 0]
            if events[0] < others[-1] and others[0] < events[-1]:  # else the slope is infinite
                line = maximise(likelihood, np.zeros(2))
                found[1] = line.point[1], np.sqrt(np.linalg.pinv(line.information)[1, 1])
        return found

    def decision_curve(self, thresholds: Array) -> pd.DataFrame:
        """Net benefit: true positives, less false ones weighted by the threshold's odds, for each trial."""
        above = len(self.log_odds) - np.searchsorted(self.log_odds, logit(thresholds) - 1e-9)
        (true, false), harm = (
            (counts / (self.events + self.others).sum() for counts in self.called),
            np.exp(logit(thresholds)),
        )
        benefit = true[above] - harm * false[above]
        variance = np.maximum(true[above] + harm**2 * false[above] - benefit**2, 0) / (self.events + self.others).sum()
        limits = {"lower": benefit - Z95 * np.sqrt(variance), "upper": benefit + Z95 * np.sqrt(variance)}
        return pd.DataFrame(
            {"threshold": thresholds, "net_benefit": benefit, **limits, "treat_all": true[-1] - harm * false[-1]}
        )
