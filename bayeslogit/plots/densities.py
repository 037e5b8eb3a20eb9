"""The posterior beside the likelihood and the prior."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslogit.blocks import Array
from bayeslogit.checks import prior_checks
from bayeslogit.errors import InputError, unknown
from bayeslogit.interpret import marginals
from bayeslogit.interpret.marginals import Marginal
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import Per, make_plan
from bayeslogit.labels import Label
from bayeslogit.model import Fitted
from bayeslogit.plots import style
from bayeslogit.plots.style import canvas, legend, literal, styled


def _density(draws: Array, grid: Array) -> Array:
    from scipy.stats import gaussian_kde, iqr

    # A robust bandwidth, since priors can have very long tails.
    narrowing = min(1.0, (iqr(draws) / 1.349 or np.inf) / draws.std())
    return gaussian_kde(draws, 1.2 * narrowing * len(draws) ** -0.2)(grid)


def _chosen(fit: Fitted, term: Label | Marginal, per: Per) -> Marginal:
    if isinstance(term, Marginal):
        return term
    found = {one.label: one for one in marginals.marginals(fit, make_plan(fit, per, round_steps=True), Naming.of(fit))}
    if not found:
        raise InputError("The data can't estimate any odds ratio of this model.")
    if term is not None and term not in found:
        raise unknown("odds ratio", term, found)
    return found[term] if term is not None else next(iter(found.values()))


def _posterior(ax: Axes, draws: Array, grid: Array, scaled: bool) -> Any:
    density = _density(draws, grid)
    density /= density.max() if scaled else 1
    return ax.fill_between(grid, density, color=style.BLUE, alpha=0.4, linewidth=0)


def _finish(ax: Axes, one: Marginal, grid: Array, entries: list[tuple[Any, str]]) -> None:
    ax.set(xlim=(grid[0], grid[-1]), ylim=(0, 1.35 * ax.dataLim.y1), yticks=[], xlabel=one.scale)
    ax.set_title(literal(one.caption, 42))
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=5)
    legend(ax, entries, 1, loc="upper left", ncols=2, columnspacing=1, handlelength=1.4, borderaxespad=0)


@styled
def likelihood(fit: Fitted, term: Label | Marginal = None, per: Per = None, ax: Axes | None = None) -> Figure:
    """One log odds ratio's profile likelihood, drawn over its posterior. Both are scaled to the same height."""
    one, entries = _chosen(fit, term, per), []
    x, height, name = marginals.likelihood_curve(fit, one)
    draws = one.at(fit.posterior.parameters) if fit.posterior else np.zeros(0)
    if not len(x) + len(draws):
        raise InputError(f"The MLE of {one.caption} doesn't exist, so there is nothing to draw. Use bl.fit.")
    reach = np.concatenate([x, np.quantile(draws, [0.001, 0.999]) if len(draws) else []])
    figure, ax = canvas(ax, (3.7, 2.4))
    grid = np.linspace(reach.min(), reach.max(), 120)
    if len(draws):
        entries.append((_posterior(ax, draws, grid, scaled=True), "Posterior"))
    if len(x):
        entries.append((ax.plot(x, height, color=style.RED)[0], name))
    _finish(ax, one, grid, entries)
    return figure


@styled
def prior_posterior(fit: Fitted, term: Label | Marginal = None, per: Per = None, ax: Axes | None = None) -> Figure:
    """One log odds ratio under the prior and under the posterior."""
    one = _chosen(fit, term, per)
    after, before = one.at(fit.sampled("This plot").parameters), one.at(prior_checks.prior_parameters(fit))
    ends = np.concatenate([np.quantile(after, [0.001, 0.999]), np.quantile(before, [0.05, 0.95])])
    ends = ends.clip(after.mean() - 15 * after.std(), after.mean() + 15 * after.std())
    figure, ax = canvas(ax, (3.7, 2.4))
    grid = np.linspace(ends.min(), ends.max(), 200)
    shaded = _posterior(ax, after, grid, scaled=False)
    line = ax.plot(grid, _density(before, grid), "--", color=style.BLACK)[0]
    _finish(ax, one, grid, [(shaded, "Posterior"), (line, "Prior")])
    return figure


@styled
def prior_predictive(fit: Fitted, ax: Axes | None = None) -> Figure:
    """What the prior expects of the probability of the last class: for single rows, and averaged over them."""
    proba, trials = prior_checks.prior_probabilities(fit)
    figure, ax = canvas(ax)
    edges, last, totals = np.linspace(0, 1, 21), proba[..., -1], fit.facts.totals
    rows = np.histogram(last, edges, weights=np.broadcast_to(trials, last.shape), density=True)[0]
    overall = np.histogram((last @ trials / trials.sum()).clip(0, 1), edges, density=True)[0]
    entries = [
        (ax.stairs(overall, edges, fill=True, color=style.BLUE, alpha=0.4), "Share of all rows"),
        (ax.stairs(rows, edges, color=style.BLACK, linestyle="--", baseline=None), "Single rows"),
        (ax.axvline(totals[-1] / sum(totals), ymax=0.6, color=style.RED), "Observed share"),
    ]
    ax.set(yticks=[], xlabel=literal(f"Prior probability of {Naming.of(fit).event(len(totals) - 1)}"))
    ax.spines["left"].set_visible(False)
    style.percent_axis(ax.xaxis)
    legend(ax, entries, loc="upper center")
    return figure
