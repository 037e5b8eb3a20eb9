"""A stronger class-Gaussian prior where rows are few for the predictors, since the usual one is overconfident there."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from bayeslogit.posterior.conjugate import Conjugate

STRENGTHS, PULLS = 2.0 ** np.arange(13), 2.0 ** np.arange(-6, 11)


def _too_few_rows(conjugate: Conjugate) -> bool:
    rows_a_predictor = conjugate.statistics.groups(conjugate.pooled)[0].min() / conjugate.size
    return bool(conjugate.size >= 5 and rows_a_predictor < (3 if conjugate.size < 20 else 5))


def _marginal_likelihood(conjugate: Conjugate) -> float:
    """Up to a constant, under a prior that hasn't seen the correlations. The overall mean uses up one row."""
    (trials, scatter), size, classes = conjugate.evidence(), conjugate.size, conjugate.statistics.size
    scale = np.diag(np.diag(conjugate.scale))
    before, after = conjugate.degrees, conjugate.degrees + trials - 1 / len(trials)
    gammas = gammaln((after[:, None] - np.arange(size)) / 2) - gammaln((before - np.arange(size)) / 2)
    determinants = before * np.linalg.slogdet(scale)[1] - after * np.linalg.slogdet(scale + scatter)[1]
    means = size * (len(classes) - 1) * np.log(conjugate.mean_weight / (conjugate.mean_weight + classes)).mean()
    return gammas.sum() + (determinants.sum() + means) / 2


def strengthened(conjugate: Conjugate) -> Conjugate:
    """The prior as it is, or with the two strengths that make the data likeliest."""
    if not _too_few_rows(conjugate):
        return conjugate
    for name, options in [("strength", STRENGTHS), ("pull", PULLS)] * 2:  # each in turn, twice
        conjugate = max((replace(conjugate, **{name: option}) for option in options), key=_marginal_likelihood)
    return conjugate
