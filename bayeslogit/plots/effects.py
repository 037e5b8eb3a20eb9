"""Odds ratios and risks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayeslogit.errors import InputError
from bayeslogit.families.proportional_odds import tested_cuts
from bayeslogit.interpret import ratios, risks
from bayeslogit.interpret.coefficients import affordable_interval
from bayeslogit.interpret.cuts import cut_odds_ratios
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import At, Per, Plan, make_plan
from bayeslogit.interpret.predictor_values import is_discrete, known_predictor, settings
from bayeslogit.interpret.sentences import captions, why_withheld
from bayeslogit.interpret.wording import ratio_text
from bayeslogit.model import Fitted
from bayeslogit.plots import style
from bayeslogit.plots.style import canvas, legend, literal, styled

FURTHEST, RISK_ROWS = 1e6, 3000
KINDS = {"Posterior median": 0, "MLE": 1}  # each keeps its colour and marker in every figure
MOST_CUTS = 6  # with the common one, as many as there are colours


def _print_beside(ax: Axes, columns: Mapping[str, Sequence[str]]) -> None:
    start = 8.0  # points
    for title, texts in columns.items():
        place = partial(ax.annotate, xytext=(start, 0), textcoords="offset points", fontsize=8.5, annotation_clip=False)
        place(literal(title), (1, 1), xycoords="axes fraction", va="bottom", weight="bold")
        for row, text in enumerate(texts):
            place(literal(text), (1, row), xycoords=("axes fraction", "data"), va="center")
        start += 10 + max(5.9 * len(title), *(5.2 * len(text) for text in texts))


@styled
def forest_of(
    labels: Sequence[str],
    series: Mapping[str, ArrayLike],
    title: str,
    ax: Axes | None = None,
    beside: Mapping[str, Sequence[str]] | None = None,
) -> Figure:
    """Each series has a row for each label: a ratio and its limits. Arrows mark what runs off the axis.

    The first series is also printed, with any columns of text `beside` it. No label is cut.
    """
    wrapped = [literal(label, 30, len(label)) for label in labels]
    pitch = max(0.13 * len(series) + 0.09, 0.06 + 0.16 * (1 + max(text.count("\n") for text in wrapped)), 0.26)
    figure, ax = canvas(ax, (6.4 + 1.1 * len(beside or ()), 1.15 + pitch * len(labels)))
    values = np.array([np.asarray(table, float) for table in series.values()])
    placed = values[np.isfinite(values[..., 0]) & (values[..., 0] > 0)]  # an infinite estimate sets no scale
    finite = np.append(placed[np.isfinite(placed) & (placed > 0)], 1).clip(1 / FURTHEST, FURTHEST)
    margin = max(finite.max() / finite.min(), 1.0001) ** 0.05
    low, high, entries = finite.min() / margin, finite.max() * margin, []
    for i, (name, (value, lower, upper)) in enumerate(zip(series, values.mT, strict=True)):
        y, look = np.arange(len(labels)) + 0.56 * ((i + 0.5) / len(series) - 0.5), KINDS.get(name, i)
        colour = style.COLOURS[look % 7]
        y = np.where(np.isnan(value), np.nan, y)
        ax.hlines(y, lower.clip(low, high), upper.clip(low, high), color=colour, linewidth=1.5)
        inside = np.where((value >= low) & (value <= high), value, np.nan)
        entries.append((ax.plot(inside, y, style.MARKERS[look % 8], color=colour, markersize=5)[0], name))
        for off, end, arrow in ((np.fmin(lower, value) < low, low, "<"), (np.fmax(upper, value) > high, high, ">")):
            if off.any():
                ax.plot(np.full(off.sum(), end), y[off], arrow, color=colour, markersize=5, clip_on=False)
    for row in range(0, len(labels), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f4f6", linewidth=0, zorder=0)
    ax.axvline(1, color=style.GREY, linewidth=1, zorder=1)
    ax.set(xscale="log", xlim=(low, high), ylim=(len(labels) - 0.5, -0.5), xlabel=literal(title, 48))
    style.ratio_axis(ax.xaxis, low, high)
    ax.set_yticks(range(len(labels)), wrapped)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labeltop=len(labels) > 25)
    ax.spines["left"].set_visible(False)
    columns = {"Odds ratio": [ratio_text(*row) for row in values[0]], **(beside or {})}
    _print_beside(ax, columns)
    if len(series) > 1:
        pad = 1.8 if len(labels) > 25 else 0.2
        legend(ax, entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=min(len(series), 2), borderaxespad=pad)
    return figure


def ratio_series(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    kinds = {"Posterior median": ratios.POSTERIOR, "MLE": ratios.MLE}
    return {name: table[columns] for name, columns in kinds.items() if columns[0] in table}


def ratio_title(naming: Naming) -> str:
    return f"Odds ratio of {naming.outcome()} (95%)"


def forest(
    fit: Fitted,
    per: Per = None,
    at: At = None,
    terms: Sequence[str] | None = None,
    naming: Naming | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Odds ratios, MLE beside posterior, of all the predictors or those in `terms`. Steps are round numbers near a
    standard deviation, unless `per` sets them."""
    naming, plan = naming or Naming.of(fit), make_plan(fit, per, at, round_steps=True)
    if terms is not None:
        names = [known_predictor(fit.spec, name) for name in ([terms] if isinstance(terms, str) else terms)]
        plan = replace(plan, contrasts=[one for name in names for one in plan.contrasts if one.predictor == name])
    if not plan.contrasts:
        raise InputError("The model has no predictors, so it has no odds ratios to plot.")
    table = ratios.odds_ratios(fit, plan, interval=affordable_interval(fit))
    if len(table.attrs["withheld"]) == len(table):
        raise InputError(" ".join(why_withheld(plan, table, naming)))
    return forest_of(captions(plan, naming), ratio_series(table), ratio_title(naming), ax)


def cuts(fit: Fitted, per: Per = None, at: At = None, naming: Naming | None = None, ax: Axes | None = None) -> Figure:
    """Each cut's own odds ratios beside an ordinal model's common ones. If the odds are proportional, they agree."""
    return cuts_of(fit, make_plan(fit, per, at, round_steps=True), naming or Naming.of(fit), ax)


def cuts_of(fit: Fitted, plan: Plan, naming: Naming, ax: Axes | None = None) -> Figure:
    if not plan.contrasts:
        raise InputError("The model has no predictors, so it has no odds ratios to plot.")
    classes, interval = (tested_cuts(np.array(fit.facts.totals), MOST_CUTS) + 1).tolist(), affordable_interval(fit)
    own = cut_odds_ratios(fit, plan, interval, classes)
    series = {"All cuts (the model)": ratios.odds_ratios(fit.without_posterior(), plan, interval=interval)[ratios.MLE]}
    series |= {naming.or_higher(k, briefly=True): own.xs(fit.classes[k])[ratios.MLE] for k in classes}
    return forest_of(captions(plan, naming), series, f"{ratio_title(naming)}, by MLE", ax)


def _by_class(fit: Fitted, table: pd.DataFrame, naming: Naming) -> list[tuple[int, str, pd.DataFrame]]:
    """Each with its place among the colours, which a class keeps in every figure, and its name."""
    if table.index.nlevels == 1:
        return [(0, "", table)]
    return [
        (fit.classes.index(label), naming.level(fit.spec.outcome.name, label), part.droplevel(0))
        for label, part in table.groupby(level=0, sort=False)
    ]


def _kind(fit: Fitted) -> str:
    return "posterior median" if fit.posterior else "MLE"


def odds_ratio_curve(
    fit: Fitted,
    predictor: str,
    reference: float | None = None,
    at: At = None,
    naming: Naming | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The odds ratio along a numeric predictor, against a reference value."""
    table = ratios.odds_ratio_curve(fit, predictor, make_plan(fit, at=at), reference)
    return curve_of(fit, predictor, table, naming or Naming.of(fit), ax)


@styled
def curve_of(fit: Fitted, predictor: str, table: pd.DataFrame, naming: Naming, ax: Axes | None = None) -> Figure:
    if len(reasons := table.attrs["withheld"]) == len(table):
        raise InputError(
            f"The odds ratio along {naming.column(predictor)} is withheld: {next(iter(reasons.values()))}."
        )
    figure, ax = canvas(ax)
    shown, base = table[fit.headline.columns].clip(1 / FURTHEST, FURTHEST), table.attrs["reference"]
    entries = [(style.band(ax, part.index, part, i), label) for i, label, part in _by_class(fit, shown, naming)]
    ax.axhline(1, color=style.GREY, linewidth=1)
    ax.plot(base, 1, "o", color=style.BLACK, markersize=4)
    ax.set(yscale="log")
    style.predictor_axis(ax.xaxis, naming, predictor)
    ax.set_ylabel(literal(f"Odds ratio against {naming.amount(predictor, base)}", 32))
    where = naming.settings(table.attrs["profile"].items(), 3)
    ax.set_title(literal(f"Where {where}" if where else f"{_kind(fit).capitalize()} and 95% band", 40))
    style.ratio_axis(ax.yaxis, *ax.get_ylim())
    style.legend_above(ax, entries)
    return figure


@styled
def risk(
    fit: Fitted,
    predictor: str,
    data: Any = None,
    naming: Naming | None = None,
    ax: Axes | None = None,
    cumulative: bool = False,
) -> Figure:
    """Risk averaged over the rows, by level of a predictor or along it, with 95% intervals."""
    naming = naming or Naming.of(fit)
    discrete = is_discrete(fit.covariates, known_predictor(fit.spec, predictor))
    values, note = settings(fit.covariates, predictor) if discrete else None, ""
    if data is None:
        data, note = fit.training("A plot of risks without data=").some_rows(RISK_ROWS)
    table = risks.risk_curve(fit, predictor, values, data, quick=True, cumulative=cumulative)[fit.headline.columns]
    if table.attrs["withheld"] and table.isna().all(axis=None):
        raise InputError(f"Every risk along {naming.column(predictor)} is withheld: {table.attrs['withheld']}.")
    parts = _by_class(fit, table, naming)
    figure, ax = canvas(ax)
    entries = []
    for at, (i, label, part) in enumerate(parts):
        x = np.arange(len(part)) + 0.5 * ((at + 0.5) / len(parts) - 0.5)
        entries.append((style.intervals(ax, x, part, i) if discrete else style.band(ax, part.index, part, i), label))
    style.predictor_axis(ax.xaxis, naming, predictor)
    if values:
        style.category_axis(ax, [naming.level(predictor, value) for value in values])
    ax.set(ylim=(0, min(ax.get_ylim()[1], 1.02)))
    of_several = "Probability of each class" + " or a higher one" * cumulative
    ax.set_ylabel(literal(f"Risk of {naming.event()}" if len(parts) == 1 else of_several, 32))
    ax.set_title(literal(note, 50), fontsize=8)
    style.percent_axis(ax.yaxis)
    style.legend_above(ax, entries)
    return figure
