"""Observed rates beside the model's."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import logit

from bayeslogit.checks.influence import influential_rows
from bayeslogit.checks.residuals import design_effects, residuals
from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError, unknown
from bayeslogit.evaluate.curves import quantile_bins
from bayeslogit.evaluate.intervals import wilson
from bayeslogit.evaluate.matched import leave_sets_out
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.population import in_the_sample, sample_weights
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.interpret.predictor_values import grid as even_values
from bayeslogit.likelihood import odds
from bayeslogit.model import Fitted
from bayeslogit.plots import style
from bayeslogit.plots.style import Plot, canvas, legend, literal, styled

OBSERVED = ["observed", "lower", "upper"]
SCALES: dict[str, Any] = {"Probability": np.asarray, "Odds": odds, "Log-odds": logit}


@styled
def binned_residuals(fit: Fitted, predictor: str, naming: Naming | None = None, ax: Axes | None = None) -> Figure:
    """Observed less expected rates along a predictor. Most intervals should cross zero, in no pattern."""
    table, naming = residuals(fit).binned(predictor), naming or Naming.of(fit)
    figure, ax = canvas(ax, (3.7, 2.6))
    categorical, entries = fit.spec.predictors[predictor].levels is not None, []
    for i, (label, part) in enumerate(table.groupby(level=0, sort=False)):
        values = part.index.get_level_values(1)
        x = np.arange(len(part)) if categorical else values.to_numpy()
        x = x + 0.012 * np.ptp(x) * (i - (table.index.levshape[0] - 1) / 2)  # so that classes don't hide each other
        entries.append((style.intervals(ax, x, part[OBSERVED].sub(part["expected"], axis=0), i), label))
    if categorical:
        style.category_axis(ax, list(values))
    ax.axhline(0, color=style.GREY, linewidth=1)
    ax.set(ylabel="Observed − expected rate")
    style.predictor_axis(ax.xaxis, naming, predictor)
    style.percent_axis(ax.yaxis)
    style.legend_above(ax, entries)
    return figure


@styled
def groups(fit: Fitted, by: str | None = None, naming: Naming | None = None, ax: Axes | None = None) -> Figure:
    """Observed and expected rates in groups, such as "smoke by race". By default, where they agree least."""
    found = residuals(fit)
    if not (tables := found.by_group):
        raise InputError("The model has no categorical predictor, and no pair of predictors, to group by.")
    if by is not None and not (tables := [one for one in tables if one.name == by]):
        pairs = {f"{a} by {b}": (a, b) for a in found.parts for b in found.parts if a != b}
        if by not in pairs:
            raise unknown("grouping", by, dict.fromkeys(one.name for one in found.by_group))
        tables = found.in_pair(*pairs[by])
    name, k, table = min(tables, key=lambda one: one.chance)
    figure, ax = canvas(ax, (3.7, 3.1))
    x = np.arange(len(table))
    expected = ax.plot(x, table["expected"], "_", color=style.RED, markersize=14, markeredgewidth=2)[0]
    legend(
        ax,
        [(style.intervals(ax, x, table[OBSERVED]), "Observed"), (expected, "Model")],
        ncols=2,
        loc="lower right",
        bbox_to_anchor=(1, 1),
    )
    style.category_axis(ax, list(table.index))
    ax.set(xlabel=literal(name), ylabel=literal(f"Rate of {(naming or Naming.of(fit)).event(k)}", 30))
    style.percent_axis(ax.yaxis)
    return figure


@styled
def influence(fit: Fitted, ax: Axes | None = None) -> Figure:
    """How far leaving out one observation, or one matched set, would move the posterior."""
    flagged, units = influential_rows(fit)["influence"], "observations" if fit.family.scores_rows else "sets"
    if fit.family.scores_rows:
        moves, trials = residuals(fit).left.influence, residuals(fit).trials
    else:
        moves, trials = leave_sets_out(fit).influence, None
    figure, ax = canvas(ax, (3.7, 2.6))
    counts, edges = np.histogram(moves, 30, (0, float(moves.max(initial=1.1))), weights=trials)
    bars = ax.stairs(counts, edges, fill=True, color=style.BLUE, alpha=0.6)
    if len(flagged):
        marks = ax.plot(flagged, np.ones(len(flagged)), "v", color=style.RED)[0]
        legend(ax, [(bars, f"Single {units}"), (marks, "Rows that stand out")], loc="upper right")
    ax.set(yscale="log", ylim=(0.5, 2 * float(counts.max(initial=1))), ylabel=units.capitalize())
    ax.set_xlabel("Shift when left out, in posterior SDs")
    style.ratio_axis(ax.yaxis, 0.5, float(counts.max(initial=200)))
    return figure


@styled
def averages(fit: Fitted, predictor: str, bins: int = 12, ax: Any = None) -> Figure:
    """The check of linearity: the event's share in bins of a predictor, as probability, odds and log-odds.

    It's drawn against the model's average in each bin (its curve, if there's no other predictor) and the
    least-squares line. `ax` is three Axes.
    """
    grid, (block, _) = (
        np.array(even_values(fit.covariates, predictor, 100)),
        fit.training("The graph of averages").some_rows(20_000),
    )
    x, events, trials = block.values[predictor], block.counts[:, -1], block.trials
    at = np.unique(x, return_inverse=True)[1]
    group = quantile_bins(np.bincount(at, trials), bins)[at]
    size = np.bincount(group, trials)
    centres, shares = np.bincount(group, trials * x) / size, np.bincount(group, events) / size
    own = shares[group]
    effective = size / design_effects(fit, block, group, events - trials * own, trials * own * (1 - own))
    observed = wilson(shares * effective, effective)
    alone = len(fit.spec.predictors) == 1 and not block.carried
    rows = RowBlock({predictor: grid}, np.zeros((len(grid), 0))) if alone else block
    fitted = np.exp(
        in_the_sample(log_mean_proba(fit.model, fit.draws_with_effects(500), rows), sample_weights(fit, block))
    )[:, -1]
    along, fitted = (grid, fitted) if alone else (centres, np.bincount(group, trials * fitted) / size)
    line = np.polynomial.Polynomial.fit(x, events / trials, 1, w=np.sqrt(trials))(grid)
    axes = Plot((9.6, 3.1), layout="constrained").subplots(1, 3) if ax is None else ax
    naming = Naming.of(fit)
    for panel, (name, scale) in zip(axes, SCALES.items(), strict=True):
        defined = line if name == "Probability" else np.where((line > 0) & (line < 1), line, np.nan)
        points = np.where(np.isfinite(scale(observed)), scale(observed), np.nan)
        entries = [
            (style.intervals(panel, centres, points.T, color=style.BLACK), "Share in a bin"),
            (panel.plot(along, scale(fitted.clip(1e-12, 1 - 1e-12)), color=style.BLUE)[0], "Model"),
            (panel.plot(grid, scale(defined), "--", color=style.ORANGE)[0], "Least squares"),
        ]
        style.predictor_axis(panel.xaxis, naming, predictor)
        panel.set(title=literal(f"{name} of {naming.event(len(fit.classes) - 1)}", 38))
        if name == "Odds":
            panel.set_ylim(0, 1.5 * np.nanmax(points[0], initial=1e-3))
    legend(axes[0], entries)
    return axes[0].figure
