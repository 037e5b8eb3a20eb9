"""ArviZ's diagnostic plots, in our style."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeslogit.errors import InputError, unknown
from bayeslogit.interpret.coefficients import coefficient_draws
from bayeslogit.interpret.wording import row_name
from bayeslogit.model import Fitted
from bayeslogit.plots.style import COLOURS, legend, literal, styled

PANELS, MAX_CHAINS = 4, 7


def _chains(fit: Fitted, terms: Sequence[str] | str | None) -> Any:
    """The named coefficients; by default, those that mixed worst."""
    import xarray as xr

    posterior = fit.sampled("A diagnostic plot")
    draws, diagnostics = coefficient_draws(fit.model, posterior.parameters), posterior.diagnostics
    if fit.spec.groups:
        draws[fit.spec.components] = posterior.variables["variation"].values.reshape(len(draws), -1)
    names = [row_name(label) for label in draws]
    if terms is None:
        ess = diagnostics.by_name["ess_bulk"] if fit.family.coefficient_a_column else range(len(names))
        terms = [names[i] for i in sorted(np.argsort(ess)[:PANELS])]
    terms = [terms] if isinstance(terms, str) else terms
    for term in set(terms) - set(names):
        raise unknown("coefficient", term, names)
    values = draws.to_numpy()[:, [names.index(term) for term in terms]].reshape(
        diagnostics.chains, diagnostics.draws, -1
    )
    axes = {"chain": range(diagnostics.chains), "draw": range(diagnostics.draws)}
    stats = {name: (tuple(axes), posterior.stats[name]) for name in ("diverging", "energy") if name in posterior.stats}
    drawn = xr.Dataset({"coefficient": ((*axes, "term"), values)}, axes | {"term": list(terms)})
    groups = {"posterior": drawn, "sample_stats": xr.Dataset(stats, axes)}
    return xr.DataTree.from_dict({name: group.isel(chain=slice(MAX_CHAINS)) for name, group in groups.items()})


def _arviz(name: str, tree: Any, panels: bool = True, **options: Any) -> Figure:
    import arviz_plots
    from matplotlib import pyplot

    terms = tree.posterior["term"].to_numpy()
    size = (7.2, 0.4 + 1.7 * -(-len(terms) // 2) if panels else 2.8)
    if panels:
        options |= {"col_wrap": 2, "visuals": {"title": False} | options.get("visuals", {})}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz|xarray")
        collection = getattr(arviz_plots, f"plot_{name}")(
            tree, backend="matplotlib", figure_kwargs={"figsize": size, "layout": "constrained"}, **options
        )
    figure = collection.get_viz("figure")
    for term in terms if panels else ():
        collection.get_target("coefficient", {"term": term}).set_title(literal(term, 42, 1))
    pyplot.close(figure)
    return figure


@styled
def trace(fit: Fitted, terms: Sequence[str] | None = None) -> Figure:
    """Each chain's draws in order. They should overlap, with no drift and no flat runs."""
    return _arviz("trace", _chains(fit, terms), color=COLOURS, visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}})


@styled
def rank(fit: Fitted, terms: Sequence[str] | None = None) -> Figure:
    """How far each chain's ranks are from uniform. They should stay near zero."""
    tree = _chains(fit, terms)
    if tree.posterior.sizes["chain"] < 2:
        raise InputError("A rank plot compares chains, and this fit has one.")
    # The test assumes independent draws.
    diagnostics = fit.sampled("A rank plot").diagnostics
    apart = np.nan_to_num(np.ceil(2 * diagnostics.chains * diagnostics.draws / diagnostics.figures["ess_bulk"]), nan=1)
    every = int(np.clip(apart, 1, max(diagnostics.draws // 50, 1)))
    return _arviz(
        "rank", tree.isel(draw=slice(None, None, every)), color=COLOURS, visuals={"ecdf_lines": {"linewidth": 1}}
    )


@styled
def autocorrelation(fit: Fitted, terms: Sequence[str] | None = None) -> Figure:
    """The correlation between draws, by how far apart they are."""
    tree = _chains(fit, terms)
    return _arviz("autocorr", tree, max_lag=min(30, tree.posterior.sizes["draw"]))


@styled
def ess(fit: Fitted, terms: Sequence[str] | None = None) -> Figure:
    """Effective draws against draws. Both lines should be straight."""
    figure = _arviz("ess_evolution", _chains(fit, terms))
    legend(figure.axes[0], [(Line2D([], [], color=COLOURS[i]), kind) for i, kind in enumerate(("Bulk", "Tail"))])
    return figure


@styled
def energy(fit: Fitted) -> Figure:
    """NUTS's energy levels and their changes, which should look alike."""
    if "energy" not in fit.sampled("An energy plot").stats:
        raise InputError('Only NUTS has an energy plot. Fit with sampler="nuts".')
    return _arviz("energy", _chains(fit, None), panels=False)
