"""The likelihoods, on plain arrays. Everything else in the package calls these."""

from bayeslogit.likelihood import binomial, categorical, gaussian
from bayeslogit.likelihood.binomial import (
    bernoulli_gradient,
    bernoulli_information,
    bernoulli_log_likelihood,
    binomial_gradient,
    binomial_information,
    binomial_log_likelihood,
)
from bayeslogit.likelihood.categorical import (
    categorical_gradient,
    categorical_information,
    categorical_log_likelihood,
    softmax,
)
from bayeslogit.likelihood.gaussian import (
    class_statistics,
    gaussian_log_likelihood,
    linear_discriminant,
    quadratic_discriminant,
)
from bayeslogit.likelihood.scales import cross_entropy, logit, odds, sigmoid

__all__ = [
    "bernoulli_gradient",
    "bernoulli_information",
    "bernoulli_log_likelihood",
    "binomial",
    "binomial_gradient",
    "binomial_information",
    "binomial_log_likelihood",
    "categorical",
    "categorical_gradient",
    "categorical_information",
    "categorical_log_likelihood",
    "class_statistics",
    "cross_entropy",
    "gaussian",
    "gaussian_log_likelihood",
    "linear_discriminant",
    "logit",
    "odds",
    "quadratic_discriminant",
    "sigmoid",
    "softmax",
]
