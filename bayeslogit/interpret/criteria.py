"""The maximised likelihood, and the criteria made from it."""

import numpy as np

from bayeslogit.fitting import Record


def kind(record: Record) -> str:
    return "joint" if record.family.generative else "conditional"


def criteria(record: Record) -> dict[str, float]:
    """As in R, the log-likelihood and AIC of counts have binomial coefficients. BIC is that of one row a trial."""
    facts, kernel, count = record.facts, record.estimate.log_likelihood, record.estimate.n_parameters
    whole = kernel + facts.log_choose
    return {
        "log_likelihood": whole,
        "deviance": np.nan if record.family.generative else max(2 * (facts.saturated - kernel), 0),
        "aic": 2 * count - 2 * whole,
        "bic": float(count * np.log(sum(facts.totals)) - 2 * kernel),
    }
