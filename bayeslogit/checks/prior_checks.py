"""What the prior expects before the data, and which results lean on it."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayeslogit.blocks import Array
from bayeslogit.errors import Check, InputError
from bayeslogit.estimation.profile_likelihood import Z95
from bayeslogit.evaluate.psis import smooth
from bayeslogit.interpret.coefficients import by_equation, coefficient_draws
from bayeslogit.interpret.plan import make_plan
from bayeslogit.interpret.population import known_shares
from bayeslogit.interpret.ratios import log_ratios
from bayeslogit.interpret.wording import row_name, series
from bayeslogit.model import Fitted, remembered
from bayeslogit.posterior.priors import Learnt

DRAWS, ROWS = 1000, 500
POWERS, THRESHOLD = (0.99, 1.01), 0.05  # Kallioinen, Paananen, Bürkner and Vehtari (2024)
MOVED = 0.65  # posterior standard deviations from the MLE: so large a bias takes a 95% interval's coverage to 90%
NARROWED = 0.5**0.5  # of the MLE's standard error: the prior then supplies half of the information


@remembered
def prior_parameters(fit: Fitted) -> Array:
    fit.sampled("The prior")
    problem, sampling = fit.training("The prior").problem, fit.sampling
    assert sampling
    rng = np.random.default_rng(sampling.seed)
    try:
        return fit.family.prior_draws(problem, sampling.prior, DRAWS, rng)
    except NotImplementedError as error:  # PyMC's word for an improper distribution
        raise InputError("A flat prior is no distribution, so nothing can be drawn from it.") from error


def has_prior_draws(fit: Fitted) -> bool:
    try:
        return bool(len(prior_parameters(fit)))
    except InputError:
        return False


def prior_probabilities(fit: Fitted) -> tuple[Array, Array]:
    """Probabilities (draws, rows, classes) under the prior for some training rows, and those rows' trials."""
    block, _ = fit.training("The prior predictive check").some_rows(ROWS)
    return fit.model.proba(prior_parameters(fit), fit.model.rows(block)), block.trials


def prior_predictive(fit: Fitted) -> pd.DataFrame:
    """The share of each class that each prior draw expects."""
    proba, trials = prior_probabilities(fit)
    return pd.DataFrame(trials @ proba / trials.sum(), columns=pd.Index(fit.classes, name="class")).rename_axis("draw")


def prior_predictive_check(fit: Fitted) -> Check:
    if not fit.family.scores_rows:
        return Check("Prior predictive", None, "Each set's number of cases is given, so it can't test the prior.")
    if not has_prior_draws(fit):
        return Check("Prior predictive", None, "A flat prior expects nothing in particular.")
    if fit.model.case_control or known_shares(fit) is not None:
        return Check("Prior predictive", None, "The class shares were set by design, so they can't test the prior.")
    expected, totals = prior_predictive(fit).to_numpy(), np.array(fit.facts.totals)
    below = (expected < totals / totals.sum()).mean(axis=0)
    if np.minimum(below, 1 - below).min() < 0.005:
        return Check("Prior predictive", False, "The prior all but rules out the class shares that were observed.")
    return Check("Prior predictive", True, "The class shares that were observed are within what the prior allows.")


def _results(fit: Fitted) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Log odds ratios, or the intercept of a model that has nothing else: by draw, and their MLE with its error."""
    parameters = fit.sampled("Prior sensitivity").parameters
    # Under separation no averaged ratio has an MLE to be judged by, but most coefficients do.
    if (plan := make_plan(fit, round_steps=True)).contrasts and (fit.estimate.exists or not fit.model.averaged_ratios):
        every = log_ratios(fit, plan.contrasts, plan.held)
        quantity, labels, stated = every.quantity, by_equation(fit.model, plan.labels), every.stated.ravel()
    else:
        quantity, labels = fit.model.each_coefficient(), coefficient_draws(fit.model, parameters[:1]).columns
        stated = np.ones(len(labels), bool)
    draws = pd.DataFrame(np.where(stated, quantity.at(parameters), np.nan), columns=labels)
    value, _, upper = fit.by_likelihood("wald").summarise(quantity).with_limits
    with np.errstate(invalid="ignore"):
        mle = pd.DataFrame({"value": value, "error": (upper - value) / Z95}, draws.columns)
    varies = (draws.std() > 0).to_numpy()  # the others are withheld, aliased or fixed by the formula
    return draws.loc[:, varies], mle[varies]


def prior_sensitivity(fit: Fitted) -> pd.DataFrame:
    """How far each result is from the MLE, and how far it moves when the prior or likelihood is raised to a power.

    Power-scaling alone raises alarms over shifts too small to see, and misses a prior that has erased a result.
    """
    from arviz_stats.base import array_stats

    posterior, (draws, mle), columns = fit.sampled("Prior sensitivity"), _results(fit), {}
    values = draws.to_numpy().T[:, None]
    for part in ("prior", "likelihood"):
        density = posterior.stats[f"log_{part}"].ravel()
        weights = [np.broadcast_to(softmax(smooth((power - 1) * density[None])[0]), values.shape) for power in POWERS]
        columns[part] = array_stats.power_scale_sense(values, weights[0], weights[1], *POWERS) if values.size else []
    table = pd.DataFrame(columns, draws.columns)
    if fit.facts.imputation:  # each draw's likelihood is that of its own completed table
        table["likelihood"] = np.nan
    table["shift"] = (draws.median() - mle["value"]) / draws.std()
    table["width"] = draws.std() / mle["error"]
    # A lopsided likelihood shifts a median too, hence the second condition. But a learnt scale makes up for any power.
    learnt = fit.sampling is not None and isinstance(fit.sampling.prior, Learnt)
    moved = (table["shift"].abs() > MOVED) & ((table["prior"] > THRESHOLD) | learnt)
    if (fit.spec.groups or not fit.has_one_likelihood) and not fit.estimate.exists:  # no result has an MLE
        return table.assign(leans_on_prior=table["prior"] > THRESHOLD)
    return table.assign(leans_on_prior=moved | ~(table["width"] > NARROWED))  # with no MLE, the width is NaN


def sensitivity_check(table: pd.DataFrame) -> Check:
    if table.empty:
        return Check("Prior sensitivity", None, "The model states no odds ratio to test.")
    if names := [row_name(label) for label in table.index[table["leans_on_prior"]]]:
        message = f"The prior has moved or narrowed these, so they don't come from the data alone: {series(names, 12)}."
        return Check("Prior sensitivity", False, message)
    return Check("Prior sensitivity", True, "The prior has neither moved nor narrowed any result by much.")
