"""What the prior expects before the data, and which results lean on it."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayeslogit.blocks import Array
from bayeslogit.errors import Check, InputError
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.evaluate.psis import smooth
from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.coefficients import by_class, coefficient_contrasts, coefficient_draws
from bayeslogit.interpret.population import known_shares
from bayeslogit.interpret.ratios import of_comparisons
from bayeslogit.interpret.wording import row_name, series

DRAWS, ROWS = 1000, 500
POWERS, THRESHOLD = (0.99, 1.01), 0.05  # Kallioinen, Paananen, Bürkner and Vehtari (2024)
MOVED = 0.65  # posterior standard deviations from the MLE: so large a bias takes a 95% interval's coverage to 90%
NARROWED = 0.5**0.5  # of the MLE's standard error: the prior then supplies half of the information


def prior_parameters(record: Record) -> Array:
    record.sampled("The prior")
    problem, sampling = record.training("The prior"), record.sampling
    assert sampling
    rng = np.random.default_rng(sampling.seed)
    try:
        return record.remember("prior", lambda: record.family.prior_draws(problem, sampling.prior, DRAWS, rng))
    except NotImplementedError as error:  # PyMC's word for an improper distribution
        raise InputError("A flat prior is no distribution, so nothing can be drawn from it.") from error


def has_prior_draws(record: Record) -> bool:
    try:
        return bool(len(prior_parameters(record)))
    except InputError:
        return False


def prior_probabilities(record: Record) -> tuple[Array, Array]:
    """Probabilities (draws, rows, classes) under the prior for some training rows, and those rows' trials."""
    block, _ = record.some_rows("The prior predictive check", ROWS)
    return record.proba(prior_parameters(record), record.working(block.values, len(block))), block.trials


def prior_predictive(record: Record) -> pd.DataFrame:
    """The share of each class that each prior draw expects."""
    proba, trials = prior_probabilities(record)
    return pd.DataFrame(trials @ proba / trials.sum(), columns=pd.Index(record.classes, name="class")).rename_axis(
        "draw"
    )


def prior_predictive_check(record: Record) -> Check:
    if not has_prior_draws(record):
        return Check("Prior predictive", None, "A flat prior expects nothing in particular.")
    if record.case_control or known_shares(record) is not None:
        return Check("Prior predictive", None, "The class shares were set by design, so they can't test the prior.")
    expected, totals = prior_predictive(record).to_numpy(), np.array(record.facts.totals)
    below = (expected < totals / totals.sum()).mean(axis=0)
    if np.minimum(below, 1 - below).min() < 0.005:
        return Check("Prior predictive", False, "The prior all but rules out the class shares that were observed.")
    return Check("Prior predictive", True, "The class shares that were observed are within what the prior allows.")


def _results(record: Record) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Log odds ratios, or the intercept of a model that has nothing else: by draw, and their MLE with its error."""
    parameters = record.sampled("Prior sensitivity").parameters
    if compared := profiles.comparisons(record, profiles.round_steps(record)):
        contrasts, labels = of_comparisons(record, compared), by_class(record, [one.label for one in compared])
        draws, (value, _, upper) = pd.DataFrame(contrasts.draws(), columns=labels), contrasts.mle("wald")
    else:
        draws = coefficient_draws(record, parameters)
        value, _, _, upper = record.estimate.contrasts(coefficient_contrasts(record)[2], "wald")
    with np.errstate(invalid="ignore"):
        mle = pd.DataFrame({"value": value, "error": (upper - value) / Z95}, draws.columns)
    varies = (draws.std() > 0).to_numpy()  # the others are withheld, aliased or fixed by the formula
    return draws.loc[:, varies], mle[varies]


def prior_sensitivity(record: Record) -> pd.DataFrame:
    """How far each result is from the MLE, and how far it moves when the prior or likelihood is raised to a power.

    Power-scaling alone raises alarms over shifts too small to see, and misses a prior that has erased a result.
    """
    from arviz_stats.base import array_stats

    posterior, (draws, mle), columns = record.sampled("Prior sensitivity"), _results(record), {}
    values = draws.to_numpy().T[:, None]
    for part in ("prior", "likelihood"):
        density = posterior.stats[f"log_{part}"].ravel()
        weights = [np.broadcast_to(softmax(smooth((power - 1) * density[None])[0]), values.shape) for power in POWERS]
        columns[part] = array_stats.power_scale_sense(values, weights[0], weights[1], *POWERS) if values.size else []
    table = pd.DataFrame(columns, draws.columns)
    table["shift"] = (draws.median() - mle["value"]) / draws.std()
    table["width"] = draws.std() / mle["error"]
    moved = (table["shift"].abs() > MOVED) & (table["prior"] > THRESHOLD)
    return table.assign(leans_on_prior=moved | ~(table["width"] > NARROWED))  # with no MLE, the width is NaN


def sensitivity_check(table: pd.DataFrame) -> Check:
    if table.empty:
        return Check("Prior sensitivity", None, "The model states no odds ratio to test.")
    if names := [row_name(label) for label in table.index[table["leans_on_prior"]]]:
        message = f"The prior has moved or narrowed these, so they don't come from the data alone: {series(names, 12)}."
        return Check("Prior sensitivity", False, message)
    return Check("Prior sensitivity", True, "The prior has neither moved nor narrowed any result by much.")
