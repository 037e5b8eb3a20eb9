"""Models side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bayeslogit.data import Table
from bayeslogit.errors import InputError
from bayeslogit.evaluate.knn import Neighbours
from bayeslogit.evaluate.ranking import LEAD, Ranking
from bayeslogit.interpret import ratios
from bayeslogit.interpret.coefficients import affordable_interval
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import make_plan
from bayeslogit.interpret.sentences import captions
from bayeslogit.model import Fitted
from bayeslogit.plots import style
from bayeslogit.plots.effects import forest_of, ratio_title
from bayeslogit.plots.style import Plot, canvas, literal, styled

GRID, CELLS, DRAWS = 90, 36, 200


@styled
def ranking(ranked: Ranking, ax: Axes | None = None) -> Figure:
    """How far each model is behind the best, with two standard errors of that paired difference."""
    table = ranked.table.dropna(subset="log_loss")
    figure, ax = canvas(ax, (6.4, 0.9 + 0.3 * len(table)))
    y = np.arange(len(table))
    ax.errorbar(table["difference"], y, xerr=LEAD * table["difference_se"], fmt="o", color=style.BLUE)
    ax.axvline(0, color=style.GREY, linewidth=1)
    ax.set_yticks(y, [literal(name, 30, 1) for name in table.index])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="Log loss above the best, with two standard errors")
    return figure


def has_plane(table: Table) -> bool:
    return (
        len(table.spec.predictors) == 2
        and not (table.sample.carried or table.gaps)
        and all(x.levels is None and x.low < x.high for x in table.spec.predictors.values())
    )


def _rows(ax: Axes, table: Table, axes: list[Any]) -> list[tuple[Any, Any]]:
    """Counts in the cells of a grid, so that no row's own values are shown."""
    entries = []
    for k, label in enumerate(table.spec.outcome.classes):
        edges = [np.linspace(axis[0], axis[-1], CELLS + 1) for axis in axes]
        across, up = (table.sample.values[name] for name in table.spec.predictors)
        counts = np.histogram2d(across, up, edges, weights=table.sample.counts[:, k])[0]
        x, y = ((ends[at] + ends[at + 1]) / 2 for ends, at in zip(edges, np.nonzero(counts), strict=True))
        look: dict[str, Any] = {
            "color": style.COLOURS[k % 7],
            "marker": style.MARKERS[k % 8],
            "linewidths": 0,
            "alpha": 0.85,
        }
        sizes = 5 + 18 * np.sqrt(counts[counts > 0] / max(counts.max(), 6))
        entries.append((ax.scatter(x, y, sizes, **look), label))
    return entries


@styled
def boundaries(
    fit: Fitted | Neighbours,
    table: Table | None = None,
    name: str = "",
    ax: Axes | None = None,
    naming: Naming | None = None,
) -> Figure:
    """The likeliest class over two numeric predictors. In the grey band, under 97.5% of posterior draws agree on it."""
    table = fit.training("A plot of boundaries").table if isinstance(fit, Fitted) else table
    if table is None or not has_plane(table):
        raise InputError("Decision boundaries need a model with exactly two numeric predictors, and nothing else.")
    axes = [np.linspace(x.low, x.high, GRID) for x in table.spec.predictors.values()]
    mesh = np.meshgrid(*axes)
    design = table.spec.design(dict(zip(table.spec.predictors, (side.ravel() for side in mesh), strict=True)), GRID**2)
    design = np.nan_to_num(design, posinf=0, neginf=0)
    proba = (
        np.exp(fit.log_proba(design))[None]
        if isinstance(fit, Neighbours)
        else fit.model.proba(fit.draws(DRAWS), fit.model.rows_of(design))
    )
    mean, classes = proba.mean(axis=0), proba.shape[-1]
    figure, ax = canvas(ax, (3.7, 3.9))
    tints = ListedColormap([style.COLOURS[k % 7] for k in range(classes)])
    extent = (axes[0][0], axes[0][-1], axes[1][0], axes[1][-1])
    ax.imshow(
        mean.argmax(axis=1).reshape(GRID, GRID),
        tints,
        vmin=-0.5,
        vmax=classes - 0.5,
        alpha=0.12,
        origin="lower",
        extent=extent,
        aspect="auto",
    )
    agreement = (proba.argmax(axis=2) == mean.argmax(axis=1)).mean(axis=0).reshape(GRID, GRID)
    if agreement.min() < 0.975:
        ax.contourf(*mesh, agreement, [0, 0.975], colors=[style.GREY], alpha=0.3)
    for k in range(1, classes):
        lead = (mean[:, k] - np.delete(mean, k, axis=1).max(axis=1)).reshape(GRID, GRID)
        if lead.min() < 0 < lead.max():
            ax.contour(*mesh, lead, [0], colors=[style.BLACK], linewidths=1.2)
    first, second = table.spec.predictors
    naming = Naming(table.spec).worded_as(naming)
    style.predictor_axis(ax.xaxis, naming, first)
    style.predictor_axis(ax.yaxis, naming, second, 32)
    ax.set(title=literal(name, 40))
    key = [(Patch(color=style.GREY, alpha=0.3), "uncertain")] if len(proba) > 1 else []
    style.legend_above(ax, _rows(ax, table, axes) + key)
    return figure


@styled
def all_boundaries(ranked: Ranking) -> Figure:
    """Each model's decision boundaries."""
    fits = ranked.fits()
    figure = Plot((3.7 * len(fits), 3.9), layout="constrained")
    for at, (name, fit) in enumerate(fits.items(), 1):
        boundaries(fit, ranked.rows, name, figure.add_subplot(1, len(fits), at))
    return figure


def odds_ratios(fits: Mapping[str, Any], naming: Naming | None = None, most: int = 40) -> Figure | None:
    """The odds ratios that linear models share: each one's posterior, and a regression's MLE."""
    linear = {
        name: fit for name, fit in fits.items() if isinstance(fit, Fitted) and fit.model.constant_ratios and fit.trusted
    }
    if not linear:
        return None
    # A ratio within groups is another quantity than one that ignores them.
    linear = {name: fit for name, fit in linear.items() if fit.spec.groups} or linear
    first = next(iter(linear.values()))
    series: dict[str, Any] = {}
    naming, plan = Naming.of(first).worded_as(naming), make_plan(first, round_steps=True)
    for name, fit in linear.items():
        if (fit.classes, fit.spec.columns, fit.model.n_equations) == (
            first.classes,
            first.spec.columns,
            first.model.n_equations,
        ):
            table = ratios.odds_ratios(fit, make_plan(fit, round_steps=True), interval=affordable_interval(fit)).head(
                most
            )
            series |= {} if fit.family.generative else {f"{name} MLE": table[ratios.MLE]}
            series |= {f"{name} posterior": table[ratios.POSTERIOR]} if fit.posterior else {}
    labels = captions(plan, naming)[:most]
    return forest_of(labels, series, ratio_title(naming)) if labels and series else None
