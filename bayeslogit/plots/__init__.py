"""One function a figure. Each takes a fit and an optional Axes, and returns the Figure."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from matplotlib.figure import Figure

from bayeslogit.errors import InputError, unknown
from bayeslogit.evaluate.ranking import Ranking
from bayeslogit.model import Fitted
from bayeslogit.plots import chains, comparison, densities, effects, groups, imputed, performance, residuals, style

__all__ = ["PLOTS", "plot", "plot_comparison", "style"]

PLOTS: dict[str, Callable[..., Figure]] = {
    draw.__name__: draw
    for draw in (
        *(
            effects.forest,
            effects.odds_ratio_curve,
            effects.risk,
            effects.cuts,
            groups.group_effects,
            groups.effect_quantiles,
            imputed.imputed,
        ),
        *(densities.likelihood, densities.prior_posterior, densities.prior_predictive),
        *(performance.roc, performance.precision_recall, performance.calibration, performance.decision_curve),
        performance.gains,
        *(residuals.averages, residuals.binned_residuals, residuals.groups, residuals.influence, comparison.boundaries),
        *(chains.trace, chains.rank, chains.autocorrelation, chains.ess, chains.energy),
    )
}
OVERLAYS = ("roc", "precision_recall", "calibration", "decision_curve", "gains")


def plot(fit: Fitted, kind: str, *args: Any, **options: Any) -> Figure:
    if kind not in PLOTS:
        raise InputError(f"There is no plot '{kind}'. Choose from {', '.join(PLOTS)}.")
    try:
        signature(PLOTS[kind]).bind(fit, *args, **options)
    except TypeError as error:
        raise InputError(f"The plot '{kind}' can't be drawn from these arguments: {error}.") from None
    figure = PLOTS[kind](fit, *args, **options)
    if not fit.trusted:
        figure.suptitle("DIAGNOSTICS FAILED: don't use this posterior", color=style.RED, weight="bold")
    return figure


def plot_comparison(ranking: Ranking, kind: str, **options: Any) -> Figure:
    whole: dict[str, Callable[..., Figure]] = {"ranking": comparison.ranking, "boundaries": comparison.all_boundaries}
    if kind not in (*whole, *OVERLAYS):
        raise unknown("plot", kind, [*whole, *OVERLAYS])
    if ranking.rows.spec.matched and kind != "ranking":
        raise InputError(f"Models of matched sets give no probabilities for single rows, so there is no '{kind}' plot.")
    if ranking.table["log_loss"].isna().all():
        raise InputError("No model could be ranked, so there is nothing to plot.")
    return whole[kind](ranking, **options) if kind in whole else PLOTS[kind](ranking.evaluations, **options)
