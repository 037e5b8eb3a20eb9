"""What the prior expects before the data, and which results lean on it."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayeslogit.blocks import Array
from bayeslogit.errors import Check
from bayeslogit.evaluate.psis import smooth
from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.coefficients import by_class, coefficient_draws
from bayeslogit.interpret.ratios import of_comparisons
from bayeslogit.interpret.wording import row_name, series

DRAWS, ROWS = 1000, 500
POWERS, THRESHOLD = (0.99, 1.01), 0.05  # Kallioinen, Paananen, Bürkner and Vehtari (2024)


def prior_parameters(record: Record) -> Array:
    record.sampled("The prior")
    problem, sampling = record.training("The prior"), record.sampling
    assert sampling
    rng = np.random.default_rng(sampling.seed)
    return record.remember("prior", lambda: record.family.prior_draws(problem, sampling.prior, DRAWS, rng))


def prior_probabilities(record: Record) -> tuple[Array, Array]:
    """Probabilities (draws, rows, classes) under the prior for some training rows, and those rows' trials."""
    piece, _ = record.some_rows("The prior predictive check", ROWS)
    return record.proba(prior_parameters(record), record.working(piece.values, len(piece))), piece.trials


def prior_predictive(record: Record) -> pd.DataFrame:
    """The share of each class that each prior draw expects."""
    proba, trials = prior_probabilities(record)
    return pd.DataFrame(trials @ proba / trials.sum(), columns=pd.Index(record.classes, name="class")).rename_axis(
        "draw"
    )


def prior_predictive_check(record: Record) -> Check:
    expected, totals = prior_predictive(record).to_numpy(), np.array(record.facts.totals)
    below = (expected < totals / totals.sum()).mean(axis=0)
    if np.minimum(below, 1 - below).min() < 0.005:
        return Check("Prior predictive", False, "The prior all but rules out the class shares that were observed.")
    return Check("Prior predictive", True, "The class shares that were observed are within what the prior allows.")


def _result_draws(record: Record, parameters: Array) -> pd.DataFrame:
    """Log odds ratios by draw; or the intercept, for a model that has nothing else."""
    if not (compared := profiles.comparisons(record)):
        return coefficient_draws(record, parameters)
    draws = of_comparisons(record, compared).at(parameters).reshape(len(parameters), -1)
    return pd.DataFrame(draws, columns=by_class(record, [one.label for one in compared])).dropna(axis=1)


def prior_sensitivity(record: Record) -> pd.DataFrame:
    """How far each result moves when the prior, or the likelihood, is raised to a power near 1."""
    from arviz_stats.base import array_stats

    posterior = record.sampled("Prior sensitivity")
    draws, columns = _result_draws(record, posterior.parameters), {}
    # ArviZ's distance isn't defined for a constant.
    draws = draws.loc[:, draws.std() > 0]
    values = draws.to_numpy().T[:, None]
    for part in ("prior", "likelihood"):
        density = posterior.stats[f"log_{part}"].ravel()
        weights = [np.broadcast_to(softmax(smooth((power - 1) * density[None])[0]), values.shape) for power in POWERS]
        columns[part] = array_stats.power_scale_sense(values, weights[0], weights[1], *POWERS) if values.size else []
    table = pd.DataFrame(columns, draws.columns)
    return table.assign(leans_on_prior=table["prior"] > THRESHOLD)


def leaning(table: pd.DataFrame) -> list[str]:
    """The results in a table of sensitivities that lean on the prior, the most sensitive first."""
    labels = table[table["leans_on_prior"]].sort_values("prior", ascending=False).index
    return [row_name(label) for label in labels]


def sensitivity_check(table: pd.DataFrame) -> Check:
    if names := leaning(table):
        message = f"These results lean on the prior, and would move with a stronger or weaker one: {series(names, 12)}."
        return Check("Prior sensitivity", False, message)
    return Check("Prior sensitivity", True, "No result moves much when the prior is made stronger or weaker.")
