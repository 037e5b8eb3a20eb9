"""One result at a time: its draws, and the likelihood along it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.coefficients import affordable_interval, by_class
from bayeslogit.interpret.profiles import Contrast
from bayeslogit.interpret.ratios import LogRatios, of_comparisons
from bayeslogit.interpret.sentences import captions
from bayeslogit.interpret.wording import Naming

DEVIATIONS = np.arange(0.5, 3.6, 0.5)  # where the profile is worked out, on each side


@dataclass(frozen=True)
class Marginal:
    """A log odds ratio; or the log-odds, in a model with no predictors."""

    label: Any  # as in `odds_ratios()`
    caption: str
    scale: str
    contrast: LogRatios
    k: int  # among the classes other than the reference

    def at(self, parameters: Array) -> Array:
        return self.contrast.at(parameters)[:, self.k, 0]


def marginals(record: Record, naming: Naming, per: object = None, at: object = None) -> list[Marginal]:
    """Those that the data can estimate, in the order of the table."""
    compared: list[Contrast] = profiles.comparisons(record, profiles.round_steps(record, per), at)
    classes = range(len(record.classes) - 1)
    if not compared:
        design, reasons = np.ones((1, 1, len(record.spec.columns))), np.full((len(classes), 1), "")
        only = LogRatios(record, np.ones(1), design, np.ones(1, bool), reasons)
        labels = by_class(record, ["Intercept"])
        return [Marginal(labels[k], naming.odds_of(k + 1), "Log-odds", only, k) for k in classes]
    labels, texts = by_class(record, [one.label for one in compared]), captions(record, compared, naming)
    every = of_comparisons(record, compared, at)
    return [
        Marginal(labels[k * len(compared) + i], texts[k * len(compared) + i], "Log odds ratio", every.only(i), k)
        for k in classes
        for i in np.flatnonzero(every.stated[k] & ~every.fixed).tolist()
    ]


def likelihood_curve(record: Record, one: Marginal) -> tuple[Array, Array, str]:
    """Values, the relative likelihood at each, and the curve's name. It's empty where the MLE isn't finite."""
    from scipy.interpolate import PchipInterpolator

    value, _, upper = one.contrast.mle("wald")[:, one.k]
    surface, z = record.estimate.surface, np.linspace(-DEVIATIONS[-1], DEVIATIONS[-1], 81)
    if not (np.isfinite(value) and upper > value):
        return np.zeros(0), np.zeros(0), ""
    if surface is None or not record.family.linear or affordable_interval(record) == "wald":
        return value + z * (upper - value) / Z95, np.exp(-(z**2) / 2), "MLE, as a Normal"
    signed = np.concatenate([-DEVIATIONS[::-1], DEVIATIONS])
    aims = np.sign(signed)[:, None] * one.contrast.weights()[one.k]
    ends = np.sign(signed) * surface.reach(aims, signed**2 / 2)
    middle = len(DEVIATIONS)
    curve = PchipInterpolator(np.insert(signed, middle, 0), np.insert(ends, middle, value))
    return curve(z), np.exp(-(z**2) / 2), "Profile likelihood"
