"""How strong the class-Gaussian prior is. A vague one is overconfident unless there are many rows for each predictor.

Each strength is the average, on a log scale, of a range of strengths weighted by how likely they make the data. Unlike
the likeliest one, or a rule that switches on, that average changes smoothly with the data.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, softmax

from bayeslogit.blocks import Array
from bayeslogit.posterior.conjugate import Conjugate

FRACTIONS = 2.0 ** np.linspace(-14, 0, 22)  # of the most that a strength may be
MOST_ROWS = 1.5  # times p³ / n: about p² / 2 covariances are noisy, and they matter less as n / p grows
PLENTY = 12  # rows a predictor, past which the limit fades faster still
ROUNDS = 2


def _most(conjugate: Conjugate) -> float:
    """A limit that fades as rows are added, so that with plenty the posterior is the classical one."""
    rows = conjugate.statistics.groups(conjugate.pooled)[0].min()
    return float(MOST_ROWS * conjugate.size**3 / rows / (1 + (rows / conjugate.size / PLENTY) ** 2))


def _marginal_likelihood(conjugate: Conjugate) -> float:
    """Up to a constant, under a prior that hasn't seen the class's own correlations.

    For an inverse-Wishart(v, V) prior and a scatter S from n rows it's the Normal-Wishart integral
        log Γp((v + n) / 2) - log Γp(v / 2) + v/2 log |V| - (v + n)/2 log |V + S|,
    plus p/2 log(w / (w + n)) for each free class mean with a prior weight of w rows.
    """
    (trials, scatter), size, classes = conjugate.evidence(), conjugate.size, conjugate.statistics.size
    scale = conjugate.vouched[1]
    before = conjugate.degrees[:, 0]
    after = before + trials - min(1.0, float(trials.min())) / len(trials)  # the overall mean uses up one row
    gammas = gammaln((after[:, None] - np.arange(size)) / 2) - gammaln((before[:, None] - np.arange(size)) / 2)
    determinants = before @ np.linalg.slogdet(scale)[1] - after @ np.linalg.slogdet(scale + scatter)[1]
    means = size * (len(classes) - 1) * np.log(conjugate.mean_weight / (conjugate.mean_weight + classes)).mean()
    return float(gammas.sum() + (determinants + means) / 2)


def _averaged(conjugate: Conjugate, name: str, options: Array) -> Conjugate:
    # Beforehand, any degree of shrinkage from 0 to 1 is as likely as any other.
    shrinkage = options / (options + conjugate.statistics.size.mean())
    evidence = np.array([_marginal_likelihood(replace(conjugate, **{name: option})) for option in options])
    weights = softmax(evidence + np.log(shrinkage * (1 - shrinkage)))
    return replace(conjugate, **{name: np.exp(weights @ np.log(options))})


def strengthened(conjugate: Conjugate) -> Conjugate:
    """The prior with each strength chosen in turn, given the others."""
    names = ["uncorrelated", "pull"] if conjugate.pooled else ["alike", "uncorrelated", "pull"]
    options = _most(conjugate) * FRACTIONS
    for name in names * ROUNDS:
        conjugate = _averaged(conjugate, name, options)
    return conjugate
