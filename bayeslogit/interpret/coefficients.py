"""The table of coefficients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeslogit.blocks import Array
from bayeslogit.labels import Label
from bayeslogit.likelihood.linear import linear_predictor
from bayeslogit.model import Fitted, Model, remembered
from bayeslogit.model.inference import Bayesian, Pooled, Profile
from bayeslogit.posterior.diagnostics import mixing

MISSING = "missing_information"
MIXING = ("r_hat", "ess_bulk", "ess_tail")
PROFILE_ROWS, PROFILE_WORK = 100_000, 1e9  # rows, and rows x parameters², that take about a second
SEPARATION_WORK = 100  # times as much, for the linear programmes


def affordable_interval(fit: Fitted) -> str:
    """Profile intervals for what is shown unasked, unless they would keep the user waiting."""
    work = fit.facts.n_rows * fit.estimate.n_parameters**2 * (1 if fit.estimate.exists else SEPARATION_WORK)
    work *= int(fit.estimate.effort)
    quick = fit.facts.n_rows <= PROFILE_ROWS and work <= PROFILE_WORK
    return "profile" if quick and isinstance(fit.mle, Profile) else "wald"


def by_equation(model: Model, labels: Sequence[Label], name: str = "term") -> pd.Index:
    """An index of labels; with several equations, of each one's class and then the label."""
    if model.n_equations == 1:
        return pd.Index(labels, name=name)
    return pd.MultiIndex.from_product([model.classes[1:], labels], names=["class", name])


def coefficient_draws(model: Model, parameters: Array) -> pd.DataFrame:
    """One column for each coefficient that isn't aliased, in the user's units."""
    (names, weights), kept = model.coefficients, np.flatnonzero(model.coefficients.kept)
    values = linear_predictor(parameters.reshape(len(parameters), model.n_equations, -1), weights[kept])
    return pd.DataFrame(values.reshape(len(parameters), -1), columns=by_equation(model, [names[j] for j in kept]))


@remembered
def coefficient_mixing(fit: Fitted) -> dict[str, list[float]]:
    """R-hat and ESS. A family with too many coefficients to list had its diagnostics watch other quantities."""
    diagnostics = fit.sampled("Mixing").diagnostics
    if fit.family.coefficient_a_column:
        return diagnostics.by_name
    draws = coefficient_draws(fit.model, fit.draws()).to_numpy()
    return mixing(draws.reshape(diagnostics.chains, diagnostics.draws, -1))


def posterior_columns(draws: Array) -> dict[str, Array]:
    found = Bayesian.of_draws(draws)
    columns = {"posterior_mean": draws.mean(axis=0), "posterior_sd": found.error}
    return columns | {f"posterior_{name}": x for name, x in zip(Bayesian.columns, found.with_limits, strict=True)}


def mixing_columns(mixed: dict[str, list[float]]) -> dict[str, Array]:
    return {name: np.array(mixed[name]) for name in MIXING}


def coefficients(fit: Fitted, interval: str = "profile") -> pd.DataFrame:
    model, mle = fit.model, fit.by_likelihood(interval)
    found = mle.summarise(quantity := model.each_coefficient())
    columns = {"mle": found.value, "mle_se": found.error, "mle_lower": found.lower, "mle_upper": found.upper}
    if design := fit.estimate.design:
        root, floor, plain = ((quantity.at(x) ** 2).sum(axis=0) for x in (design.root, design.floor, design.plain))
        columns["design_effect"] = np.maximum(root, floor) / plain
    if isinstance(mle, Pooled):
        columns[MISSING] = mle.missing_information(quantity)
    if mle.firth is not None:
        columns["firth"] = quantity.at(mle.firth)
    if fit.bayesian:
        columns |= posterior_columns(draws := coefficient_draws(model, fit.draws()).to_numpy())
        columns |= {name: x[: draws.shape[1]] for name, x in mixing_columns(coefficient_mixing(fit)).items()}
    index, kept = by_equation(model, model.coefficients.names), np.tile(model.coefficients.kept, model.n_equations)
    table = pd.DataFrame(columns, index=np.flatnonzero(kept)).reindex(range(len(index))).set_axis(index)
    table.attrs["interval"] = mle.method(quantity)
    return table
