"""Imputed values against known ones."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from bayeslogit.interpret.imputed import known_and_imputed, with_gaps
from bayeslogit.interpret.naming import Naming
from bayeslogit.model import Fitted
from bayeslogit.plots import style
from bayeslogit.plots.style import canvas, literal, styled

BINS, BARS = 16, 12


@styled
def imputed(fit: Fitted, predictor: str | None = None, naming: Naming | None = None, ax: Axes | None = None) -> Figure:
    """One predictor's known values and its imputed ones, each as shares. By default, the one with most gaps."""
    gaps, naming = with_gaps(fit).gaps, naming or Naming.of(fit)
    sides = known_and_imputed(fit, name := predictor or max(gaps, key=gaps.__getitem__))
    (figure, ax), levels, entries = canvas(ax, (3.7, 2.7)), fit.spec.predictors[name].levels, []
    drawn: Artist | BarContainer
    distinct = np.unique(sides[0].values)
    for i, ((x, trials), label) in enumerate(zip(sides, ("Known", f"Imputed ({gaps[name]:,} gaps)"), strict=True)):
        if levels or len(distinct) <= BARS:
            shares = np.bincount(np.searchsorted(distinct, x), trials, len(distinct)) / trials.sum()
            drawn = ax.bar(
                np.arange(len(distinct)) + 0.4 * i - 0.2, shares, 0.38, color=style.COLOURS[i], hatch="//" * i
            )
        else:
            low, high = np.quantile(sides[0].values, [0.005, 0.995])
            shares, edges = np.histogram(x.clip(low, high), BINS, (low, high), weights=trials / trials.sum())
            drawn = ax.stairs(
                shares, edges, fill=not i, alpha=1 if i else 0.4, linewidth=1.6 * i, color=style.COLOURS[i]
            )
        entries.append((drawn, label))
    if levels or len(distinct) <= BARS:
        style.category_axis(ax, [naming.level(name, levels[x] if levels else x) for x in distinct.tolist()])
        ax.set_xlabel(literal(naming.column(name)))
    else:
        style.predictor_axis(ax.xaxis, naming, name)
    style.percent_axis(ax.yaxis)
    style.legend_above(ax, entries)
    return figure
