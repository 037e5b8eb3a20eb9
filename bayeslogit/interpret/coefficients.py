"""The table of coefficients, and likelihood-ratio tests by term."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.fitting import Record
from bayeslogit.formula.design import Term
from bayeslogit.interpret.quantiles import centre_and_limits
from bayeslogit.likelihood.linear import linear_predictor
from bayeslogit.posterior.diagnostics import mixing

PROFILE_ROWS, PROFILE_WORK = 100_000, 1e9


def affordable_interval(record: Record) -> str:
    """Profile intervals for what is shown unasked, unless they would keep the user waiting."""
    estimate = record.estimate
    work = record.facts.n_rows * estimate.n_parameters**2 * (1 if estimate.exists else 100)
    quick = record.facts.n_rows <= PROFILE_ROWS and work <= PROFILE_WORK
    return "profile" if quick and estimate.profiled else "wald"


def by_class(record: Record, labels: Sequence[object], name: str = "term", first: int = 1) -> pd.Index:
    """An index of labels; with over two classes, of each class from the `first` on, and then the label."""
    if len(record.classes) == 2:
        return pd.Index(labels, name=name)
    return pd.MultiIndex.from_product([record.classes[first:], labels], names=["class", name])


def coefficient_contrasts(record: Record) -> tuple[pd.Index, NDArray[np.intp], Array]:
    """The coefficients' index, the positions of those that aren't aliased, and their weights on the parameters."""
    names, mapping = record.family.coefficient_map(record.spec, record.standardisation)
    kept, classes = mapping.any(axis=1), len(record.classes) - 1
    return by_class(record, names), np.flatnonzero(np.tile(kept, classes)), np.kron(np.eye(classes), mapping[kept])


def coefficient_draws(record: Record, parameters: Array) -> pd.DataFrame:
    """One column for each coefficient that isn't aliased, in the user's units."""
    names, mapping = record.family.coefficient_map(record.spec, record.standardisation)
    kept = np.flatnonzero(mapping.any(axis=1))
    values = linear_predictor(parameters, mapping[kept]).reshape(len(parameters), -1)
    return pd.DataFrame(values, columns=by_class(record, [names[j] for j in kept]))


def coefficients(record: Record, interval: str = "profile") -> pd.DataFrame:
    index, kept, contrasts = coefficient_contrasts(record)
    estimate, posterior = record.estimate, record.posterior
    columns = dict(
        zip(("mle", "mle_se", "mle_lower", "mle_upper"), estimate.contrasts(contrasts, interval), strict=True)
    )
    if estimate.firth is not None:
        columns["firth"] = contrasts @ estimate.firth
    if posterior:
        draws, diagnostics = coefficient_draws(record, posterior.parameters).to_numpy(), posterior.diagnostics
        columns |= {"posterior_mean": draws.mean(axis=0), "posterior_sd": draws.std(axis=0, ddof=1)}
        columns |= zip(
            ("posterior_median", "posterior_lower", "posterior_upper"), centre_and_limits(draws), strict=True
        )
        checked = diagnostics.by_name
        if not record.family.linear:  # its diagnostics watched other quantities
            checked = record.remember(
                "mixing", lambda: mixing(draws.reshape(diagnostics.chains, diagnostics.draws, -1))
            )
        columns |= {name: np.array(checked[name]) for name in ("r_hat", "ess_bulk", "ess_tail")}
    table = pd.DataFrame(columns, index=kept).reindex(range(len(index))).set_axis(index)
    table.attrs["interval"] = interval if estimate.profiled else "wald"
    return table


def term_tests(record: Record) -> pd.DataFrame:
    """Each term against the model without it, both leaving out the terms that contain it (type II)."""
    record.training("A likelihood-ratio test")
    surface, terms = record.estimate.surface, record.spec.terms
    if surface is None:
        raise InputError("Likelihood-ratio tests by term need a regression with more distinct rows than columns.")

    def without(left_out: list[Term]) -> tuple[float, int]:
        if not left_out:
            return surface.value, surface.likelihood.size
        columns = np.ones(len(record.spec.columns), bool)
        for term in terms:
            columns[term.columns] = term not in left_out and record.standardisation.kept[term.columns].any()
        return surface.within(record.standardisation.coordinates[:, columns])

    rows = []
    for term in terms:
        own = {factor.label for factor in term.factors}
        above = [other for other in terms if own < {factor.label for factor in other.factors}]
        (larger, more), (smaller, fewer) = without(above), without([*above, term])
        statistic = max(2 * (larger - smaller), 0) if more > fewer else np.nan
        rows.append((more - fewer, statistic, chdtrc(more - fewer, statistic)))
    index = pd.Index([term.label for term in terms], name="term")
    return pd.DataFrame(rows, index=index, columns=["df", "statistic", "p_value"])
