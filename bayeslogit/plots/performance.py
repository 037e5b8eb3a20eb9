"""How well probabilities discriminate, and how well they are calibrated."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from bayeslogit.checks.residuals import residuals
from bayeslogit.evaluate import loo
from bayeslogit.evaluate.curves import Scores
from bayeslogit.evaluate.given_rows import evaluate
from bayeslogit.evaluate.metrics import Evaluation
from bayeslogit.evaluate.refits import evaluate_held_out
from bayeslogit.interpret.wording import auc_parts
from bayeslogit.model import Fitted
from bayeslogit.plots import style
from bayeslogit.plots.style import canvas, legend, literal, styled

SQUARE, POINTS, BARS = (3.7, 3.5), 400, 25

type Scored = Fitted | Evaluation | Mapping[str, Evaluation]


def evaluation_of(fit: Fitted, data: Any = None, threshold: float = 0.5) -> Evaluation:
    """On new rows if there are any; else by LOO; else, for an MLE, on the training rows."""
    if data is not None or not fit.posterior:
        return evaluate(fit, data, threshold)
    if fit.facts.imputation and not fit.facts.imputation.filled:
        return evaluate(fit, None, threshold)
    if not fit.has_one_likelihood:
        return evaluate_held_out(fit, threshold)
    return loo.evaluation(fit, residuals(fit).left, threshold)


def _curves(scored: Scored, data: Any, k: int, ax: Axes, needs_shares: str = "") -> Iterator[tuple[int, str, Scores]]:
    """One curve for each class of one evaluation, or for class k of several. The title says on which rows."""
    scored = evaluation_of(scored, data) if isinstance(scored, Fitted) else scored
    if isinstance(scored, Evaluation):
        first, scores = scored, scored.scores
        named = dict(zip(map(str, scored.classes[-len(scores) :]), scores, strict=True))
    else:
        first, named = next(iter(scored.values())), {name: one.scores[k] for name, one in scored.items()}
    if needs_shares:
        first.require_shares(needs_shares)
    against = f"{first.classes[k]} against the rest, on" if first is not scored and len(first.classes) > 2 else "On"
    ax.set_title(literal(f"{against} {first.source}", 40))
    return ((i, name, scores) for i, (name, scores) in enumerate(named.items()))


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Points evenly spaced along the curve, so that a steep start keeps its shape."""
    if len(curve) <= POINTS:
        return curve
    length = curve.iloc[:, [1, 4]].diff().abs().sum(axis=1).cumsum().to_numpy()
    return curve.iloc[np.unique(np.searchsorted(length, np.linspace(0, length[-1], POINTS)).clip(0, len(curve) - 1))]


def _trade_off(ax: Axes, curves: list[tuple[int, str, Scores]], make: Callable[[Scores], pd.DataFrame]) -> list[Any]:
    """A curve has a threshold, then two rates with their limits. A lone curve gets a pointwise band."""
    tables = [_thinned(make(scores)) for _, _, scores in curves]
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    if len(tables) == 1:
        return [style.band(ax, tables[0].iloc[:, 1], tables[0].iloc[:, 4:7])]
    return [ax.plot(table.iloc[:, 1], table.iloc[:, 4], **style.look(i))[0] for i, table in enumerate(tables)]


@styled
def roc(scored: Scored, data: Any = None, k: int = 0, ax: Axes | None = None) -> Figure:
    """Sensitivity against the false-positive rate, over all thresholds."""
    figure, ax = canvas(ax, SQUARE)
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8)
    curves = list(_curves(scored, data, k, ax))
    labels = [
        f"{name + ': ' if len(curves) > 1 else ''}AUC {auc_parts(*scores.auc())[0]}" for _, name, scores in curves
    ]
    legend(ax, list(zip(_trade_off(ax, curves, Scores.roc), labels, strict=True)), 1, loc="lower right")
    ax.set(xlabel="False-positive rate (1 − specificity)", ylabel="Sensitivity")
    return figure


@styled
def precision_recall(scored: Scored, data: Any = None, k: int = 0, ax: Axes | None = None) -> Figure:
    """The positive predictive value against sensitivity, over all thresholds."""
    figure, ax = canvas(ax, SQUARE)
    curves = list(_curves(scored, data, k, ax, "Precision"))
    lines = _trade_off(ax, curves, Scores.precision_recall)
    style.legend_above(ax, [(line, curve[1]) for line, curve in zip(lines, curves, strict=True)])
    ax.set(xlabel="Recall (sensitivity)", ylabel="Precision (positive predictive value)")
    return figure


def calibration_of(tables: Mapping[str, pd.DataFrame], ax: Axes) -> None:
    entries, top = [], 0.0
    for i, (name, table) in enumerate(tables.items()):
        limits = table[["observed", "lower", "upper"] if len(tables) <= 3 else ["observed"] * 3]
        entries.append((style.intervals(ax, table["predicted"], limits, i, linewidth=0.8, **style.look(i)), name))
        top = max(top, limits.max().max(), table["predicted"].max())
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8, zorder=0)
    reach = (-0.02 * top, 1.03 * top)
    ax.set(xlim=reach, ylim=reach, xlabel="Predicted probability", ylabel="Observed share")
    style.percent_axis(ax.xaxis)
    style.percent_axis(ax.yaxis)
    legend(ax, entries, loc="upper left")


@styled
def calibration(scored: Scored, data: Any = None, k: int = 0, ax: Axes | None = None) -> Figure:
    """Observed shares against predicted probabilities, in bins. A lone one has a smooth curve and a histogram too."""
    figure, ax = canvas(ax, SQUARE)
    curves = list(_curves(scored, data, k, ax))
    calibration_of({name: scores.calibration() for _, name, scores in curves}, ax)
    if len(curves) == 1 and (smooth := (scores := curves[0][2]).smooth_calibration()) is not None:
        ax.lines[0].set_linestyle("none")
        style.band(ax, smooth["predicted"], smooth[["observed", "lower", "upper"]])
        top = min(max(ax.get_xlim()[1], smooth["predicted"].max()), 1.02)
        sizes, edges = np.histogram(
            expit(scores.log_odds), BARS, (0, top), weights=scores.weight * scores.events + scores.others
        )
        ax.stairs(top * (0.12 * sizes / sizes.max() - 0.15), edges, baseline=-0.15 * top, fill=True, color="#aaaaaa")
        ax.set(xlim=(-0.02 * top, top), ylim=(-0.15 * top, top), xlabel="Predicted probability, with its histogram")
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top])
    return figure


@styled
def gains(scored: Scored, data: Any = None, k: int = 0, ax: Axes | None = None) -> Figure:
    """The share of the events that lies among the observations with the highest risks."""
    figure, ax = canvas(ax, SQUARE)
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8)
    entries = []
    for i, name, scores in _curves(scored, data, k, ax, "Lift"):
        table = scores.gains()
        entries.append((ax.plot([0, *table["share"]], [0, *table["events"]], marker=".", **style.look(i))[0], name))
    ax.set(xlabel="Share of all, from the highest risk down", ylabel="Share of the events")
    style.percent_axis(ax.xaxis)
    style.percent_axis(ax.yaxis)
    legend(ax, entries, loc="lower right")
    return figure


@styled
def decision_curve(scored: Scored, data: Any = None, k: int = 0, ax: Axes | None = None) -> Figure:
    """The net benefit of acting above each threshold, beside acting on everyone and on no one."""
    figure, ax = canvas(ax, SQUARE)
    curves = list(_curves(scored, data, k, ax, "Net benefit"))
    share = max(scores.share for _, _, scores in curves)
    thresholds = np.linspace(0.005, 0.95, 100) * np.clip(6 * share, 0.01, 1)  # nobody sets 90% for a rare event
    tables = [scores.decision_curve(thresholds) for _, _, scores in curves]
    columns = ["net_benefit", "lower", "upper"]
    entries = [(style.band(ax, thresholds, t[columns], i), n) for (i, n, _), t in zip(curves, tables, strict=True)]
    if len(curves) == 1:
        everyone = ax.plot(thresholds, tables[0]["treat_all"], "--", color=style.BLACK, linewidth=1)[0]
        entries = [(entries[0][0], "Act on the model"), (everyone, "Act on everyone")]
    entries.append((ax.axhline(0, color=style.GREY, linewidth=1), "Act on no one"))
    top = max(1e-3, *(table["upper"].max() for table in tables))
    ax.set(ylim=(-0.15 * top, 1.05 * top), xlabel="Threshold probability", ylabel="Net benefit")
    style.percent_axis(ax.xaxis)
    style.legend_above(ax, entries)
    return figure
