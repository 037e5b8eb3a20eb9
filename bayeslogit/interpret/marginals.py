"""One result at a time: its draws, and the likelihood along it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.interpret.coefficients import affordable_interval, by_equation, coefficient_draws
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Plan
from bayeslogit.interpret.ratios import LogRatios, log_ratios
from bayeslogit.interpret.sentences import captions
from bayeslogit.labels import Label
from bayeslogit.model import Fitted
from bayeslogit.model.quantities import Linear, Quantity

DEVIATIONS = np.arange(0.5, 3.6, 0.5)  # where the profile is worked out, on each side


@dataclass(frozen=True)
class Marginal:
    """A log odds ratio; or the log-odds, in a model with no predictors."""

    label: Label  # as in `odds_ratios()`
    caption: str
    scale: str
    make: Callable[[], Quantity]  # only a few of thousands may be drawn
    position: int  # among that quantity's values

    @cached_property
    def quantity(self) -> Quantity:
        return self.make()

    def at(self, parameters: Array) -> Array:
        return self.quantity.at(parameters)[:, self.position]

    def mle(self, fit: Fitted) -> Array:
        """With Wald's limits."""
        return fit.by_likelihood("wald").summarise(self.quantity).with_limits[:, self.position]


def _quantity(every: LogRatios, i: int) -> Quantity:
    return every.only(i).quantity


def marginals(fit: Fitted, plan: Plan, naming: Naming) -> list[Marginal]:
    """Those that the data can estimate, in the order of the table."""
    model, count = fit.model, len(plan.contrasts)
    if not count:
        labels, scale = (
            coefficient_draws(model, np.zeros((1, model.n_equations * model.coefficients.weights.shape[1]))).columns,
            fit.family.scale.capitalize(),
        )
        texts = [naming.odds_of(k + 1) for k in range(len(labels))] if len(labels) == model.n_equations else labels
        return [Marginal(labels[k], texts[k], scale, model.each_coefficient, k) for k in range(len(labels))]
    labels, texts = by_equation(model, plan.labels), captions(plan, naming)
    every = log_ratios(fit, plan.contrasts, plan.held)
    return [
        Marginal(labels[k * count + i], texts[k * count + i], "Log odds ratio", partial(_quantity, every, i), k)
        for k in range(model.n_equations)
        for i in np.flatnonzero(every.stated[k] & ~every.fixed).tolist()
    ]


def likelihood_curve(fit: Fitted, one: Marginal) -> tuple[Array, Array, str]:
    """Values, the relative likelihood at each, and the curve's name. It's empty where the MLE isn't finite."""
    from scipy.interpolate import PchipInterpolator

    value, _, upper = one.mle(fit)
    surface, z = (
        fit.training_data.surface if fit.training_data else None,
        np.linspace(-DEVIATIONS[-1], DEVIATIONS[-1], 81),
    )
    if not (np.isfinite(value) and upper > value):
        return np.zeros(0), np.zeros(0), ""
    if surface is None or not isinstance(one.quantity, Linear) or affordable_interval(fit) == "wald":
        return value + z * (upper - value) / Z95, np.exp(-(z**2) / 2), "MLE, as a Normal"
    signed = np.concatenate([-DEVIATIONS[::-1], DEVIATIONS])
    aims = np.sign(signed)[:, None] * one.quantity.weights[one.position]
    ends = np.sign(signed) * surface.reach(aims, signed**2 / 2)
    middle = len(DEVIATIONS)
    curve = PchipInterpolator(np.insert(signed, middle, 0), np.insert(ends, middle, value))
    return curve(z), np.exp(-(z**2) / 2), "Profile likelihood"
