"""A fit's draws as xarray and ArviZ lay them out."""

from typing import TYPE_CHECKING

from bayeslogit.estimation.estimate import Labelled
from bayeslogit.labels import Label
from bayeslogit.model import Fitted

if TYPE_CHECKING:
    import xarray as xr

type Variables = dict[str, Labelled]

DRAW_AXES = ("chain", "draw")


def stat_name(name: str) -> str:
    """ArviZ would take a statistic called log_likelihood for the pointwise one."""
    return f"total_{name}" if name.startswith("log_") else name


def posterior_groups(fit: Fitted) -> dict[str, Variables]:
    posterior = fit.sampled(".idata")
    variables = {name: Labelled((*DRAW_AXES, *dims), values) for name, (dims, values) in posterior.variables.items()}
    stats = {stat_name(name): Labelled(DRAW_AXES, values) for name, values in posterior.stats.items()}
    return {"posterior": variables, "sample_stats": stats}


def coordinates(fit: Fitted, variables: Variables) -> dict[str, list[Label]]:
    named = fit.family.coords(fit.spec, fit.model.standardisation)
    sizes = {dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape, strict=True)}
    return {dim: named.get(dim) or list(range(size)) for dim, size in sizes.items()}


def dataset(fit: Fitted, variables: Variables) -> "xr.Dataset":
    import xarray as xr

    return xr.Dataset({name: tuple(variable) for name, variable in variables.items()}, coordinates(fit, variables))


def datatree(fit: Fitted) -> "xr.DataTree":
    import xarray as xr

    tree = xr.DataTree.from_dict({name: dataset(fit, group) for name, group in posterior_groups(fit).items()})
    tree["posterior"].attrs |= {"inference_library": "pymc", "sampler": fit.sampled(".idata").diagnostics.sampler}
    return tree
