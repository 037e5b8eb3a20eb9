"""The maximised likelihood, and the criteria made from it."""

import numpy as np

from bayeslogit.model import Fitted


def kind(fit: Fitted) -> str:
    return "joint" if fit.family.generative else "conditional"


def criteria(fit: Fitted) -> dict[str, float]:
    """As in R, the log-likelihood and AIC of counts have binomial coefficients. BIC is that of one row a trial."""
    facts, kernel, count = fit.facts, fit.estimate.log_likelihood, fit.estimate.n_parameters
    whole = kernel + facts.log_choose
    return {
        "log_likelihood": whole,
        "deviance": np.nan if fit.family.generative or fit.spec.groups else max(2 * (facts.saturated - kernel), 0),
        "aic": 2 * count - 2 * whole,
        "bic": float(count * np.log(sum(facts.totals)) - 2 * kernel),
    }
