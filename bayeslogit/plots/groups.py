"""The groups' own effects."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from bayeslogit.checks.normality import tested_draws
from bayeslogit.errors import unknown
from bayeslogit.interpret.group_effects import Effect, each_effect, shrunk, unshrunk
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.variation import known_grouping
from bayeslogit.model import Fitted
from bayeslogit.model.inference import Bayesian
from bayeslogit.plots import style
from bayeslogit.plots.style import canvas, literal, styled

MOST_DRAWN, MOST_NAMED, MOST_QUANTILES = 150, 60, 200


def _chosen(fit: Fitted, name: str | None, term: str | None) -> tuple[str, Effect]:
    name = known_grouping(fit, name)
    effects = {effect.column: effect for effect in each_effect(fit, name)}
    if term is not None and term not in effects:
        raise unknown(f"effect of '{name}' for", term, effects)
    return name, effects[term or next(iter(effects))]


def _axis_title(fit: Fitted, name: str, effect: Effect, naming: Naming) -> str:
    if effect.column != "Intercept":
        return f"Slope for {naming.column(effect.column)}, less the average's ({fit.family.scale})"
    centred = any(x.term.name == name and len(x.columns) > 1 and "Intercept" in x.columns for x in fit.spec.groups)
    return f"Effect{' at the centre of the data' * centred} ({fit.family.scale})"


def _evenly(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


@styled
def group_effects(
    fit: Fitted,
    name: str | None = None,
    term: str | None = None,
    small_groups: bool = False,
    naming: Naming | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A caterpillar plot: the groups in order of their effect, each beside what its own rows alone would give.

    Groups with under 10 observations aren't named, unless `small_groups=True`.
    """
    (name, effect), naming = _chosen(fit, name, term), naming or Naming.of(fit)
    levels, estimates = fit.spec.levels[name], shrunk(fit, effect)
    drawn = np.argsort(estimates[0])[_evenly(len(levels), MOST_DRAWN)]
    (value, lower, upper), y = estimates[:, drawn], np.arange(len(drawn))
    named = (levels.may_be_named[drawn] | small_groups) & (len(drawn) <= MOST_NAMED)
    figure, ax = canvas(ax, (6.0, 1.4 + max(0.15 * len(y), 1.2) if named.any() else 4.0))
    size = 4.5 if len(y) <= MOST_NAMED else 2.5
    ax.hlines(y, lower, upper, color=style.BLUE, linewidth=size / 4, alpha=0.6)
    entries = [
        (ax.plot(value, y, "o", color=style.BLUE, markersize=size, zorder=3)[0], "In the model, with 95% limits")
    ]
    if fit.training_data:
        own, edge = unshrunk(fit, name, effect, drawn), max(-lower.min(), upper.max())
        furthest = np.abs(own[np.isfinite(own)]).max(initial=0)
        edge = 1.1 * max(edge, min(furthest, max(4 * edge, effect.unit))) or 1
        hollow = partial(
            ax.plot, color=style.ORANGE, markersize=size, fillstyle="none", linestyle="none", clip_on=False
        )
        entries.append((hollow(np.where(np.abs(own) < edge, own, np.nan), y, marker="D")[0], "From its own rows alone"))
        for off, end, arrow in ((own <= -edge, -edge, "<"), (own >= edge, edge, ">")):
            if off.any():
                hollow(np.full(off.sum(), end), y[off], marker=arrow)
        ax.set_xlim(-edge, edge)
    ax.axvline(0, color=style.GREY, linewidth=1, zorder=1)
    ax.set_yticks(y[named], [literal(label, 24, 1) for label in levels.names[drawn[named]]], fontsize=8)
    ax.tick_params(axis="y", length=0)
    some = f"{len(y)} of the {len(levels):,} groups" if len(y) < len(levels) else "Groups"
    ax.set(ylim=(-1, len(y)), xlabel=literal(_axis_title(fit, name, effect, naming), 60))
    ax.set_ylabel(literal(f"{some} of {naming.grouping(name)}", 40 if len(y) > 12 else 22))
    ax.spines["left"].set_visible(False)
    style.legend_above(ax, entries)
    return figure


@styled
def effect_quantiles(
    fit: Fitted, name: str | None = None, term: str | None = None, naming: Naming | None = None, ax: Axes | None = None
) -> Figure:
    """The sorted effects against a Normal's quantiles. They should stay within the band that Normal ones would."""
    fit.sampled("A plot of the effects' quantiles")
    (name, effect), naming = _chosen(fit, name, term), naming or Naming.of(fit)
    draws = tested_draws(fit, name, effect)
    count, normal = draws.shape[1], np.random.default_rng(0).standard_normal((400, draws.shape[1]))
    at = _evenly(count, MOST_QUANTILES)
    ours, theirs = (
        Bayesian.of_draws(
            np.sort((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True))[:, at]
        ).with_limits
        for x in (draws, normal)
    )
    figure, ax = canvas(ax)
    expected = ndtri((np.array(at) + 0.5) / count)
    band = ax.fill_between(expected, *theirs[1:], color=style.GREY, alpha=0.25, linewidth=0)
    points = ax.plot(expected, ours[0], "o", color=style.BLUE, markersize=3)[0]
    what = "" if effect.column == "Intercept" else f"{naming.column(effect.column)} by "
    ax.set(xlabel="A Normal's quantile", ylabel="Effect, in standard deviations")
    ax.set_title(literal(what + naming.grouping(name), 40))
    style.legend(ax, [(band, "If Normal (95%)"), (points, "The groups")], loc="upper left")
    return figure
