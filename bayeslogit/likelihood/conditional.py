"""The exact conditional likelihood of matched sets, each given its number of cases m.

For rows with linear predictors η, t trials and y cases, a set's likelihood is

    exp(y'η) / (the sum of exp(y'η) over every way to choose m cases)

With one case that is a softmax. With more, the ways are too many to list. But for independent trials with any
log-odds η + λ, the same ratio is P(y) / P(S = m), where S is their total; and P(S = m) follows from the characteristic
function of S (Fernández and Williams, 2010):

    P(S = m) = mean over j < L of  exp(-i m θ_j) Π (1 - p + p exp(i θ_j))^t,     θ_j = 2πj / L

That is exact once no other possible total is a multiple of L from m. λ is chosen to make m about the mean of S. Then
P(S = m) is large, so nothing cancels; totals over 8 standard deviations away add only rounding; and so do all but the
first 22 terms. So the work grows with the rows, and not with the size of a set.

Arrays have shape (..., size, sets). A set is padded to that size with rows of no trials.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayeslogit.blocks import Array

type Complex = NDArray[np.complexfloating]

SPREADS, SPARE = 8, 13  # L is so many standard deviations of S, and so many more for the skew of a small one
MOST_NODES = 22
NEGLIGIBLE = 1e-17
NEAR = 0.25  # how far the mean of S may be from m: this, and this times its standard deviation
MOST_STEPS = 200  # of the search for λ, which at worst halves its range each time


class Moments(NamedTuple):
    value: Array  # (..., sets): each one's log-likelihood
    expected: Array | None  # (..., size, sets): each row's cases, given the set's
    information: Array | None  # (columns, columns): the covariance of X'y, over all the sets


def _gram(weights: Array, design: Array) -> Array:
    flat = design.reshape(len(design), -1)
    return np.dot(flat * weights.ravel(), flat.T)


def _one_case(eta: Array, cases: Array, trials: Array, with_expected: bool, design: Array | None) -> Moments:
    eta = eta if trials.all() else np.where(trials > 0, eta, -1e300)
    eta = eta - eta.max(axis=-2, keepdims=True)
    own, shares = np.einsum("...ns,ns->...s", eta, cases), np.exp(eta, out=eta)
    if (trials != 1).any():
        shares *= trials
    total = shares.sum(axis=-2, keepdims=True)
    expected = shares / total if with_expected else None
    information = None
    if design is not None and expected is not None:
        information = _gram(expected, design - np.einsum("ns,pns->ps", expected, design)[:, None])
    return Moments(own - np.log(total[..., 0, :]), expected, information)


def _tilted(eta: Array, trials: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """η + λ, its probabilities, and the standard deviation of S: by Newton's method, within a bracket."""
    size = trials.sum(axis=0)
    level = np.log(wanted / (size - wanted))
    low, high = level - eta.max(axis=-2), level - eta.min(axis=-2)
    shift = level - np.einsum("...ns,ns->...s", eta, trials) / size
    for _ in range(MOST_STEPS):
        p = expit(eta + shift[..., None, :])
        gap = np.einsum("...ns,ns->...s", p, trials) - wanted
        variance = np.einsum("...ns,ns->...s", p * (1 - p), trials)
        if (near := ~(np.abs(gap) > NEAR * (1 + np.sqrt(variance)))).all():
            break
        low, high = np.where(gap < 0, shift, low), np.where(gap > 0, shift, high)
        newton = shift - gap / np.maximum(variance, 1e-100)
        shift = np.where(near, shift, np.where((low < newton) & (newton < high), newton, (low + high) / 2))
    return eta + shift[..., None, :], p, np.sqrt(variance)


def _nodes(p: Array, spread: Array, trials: Array, wanted: Array) -> Iterator[tuple[Complex, Complex, Complex]]:
    """For each θ: its term of P(S = m), each row's factor, and exp(i θ). Those of -θ are their conjugates."""
    exact = np.maximum(wanted, trials.sum(axis=0) - wanted) + 1
    count = np.minimum(exact, SPREADS * spread + SPARE) // 2 * 2 + 1  # L: odd, since a factor may be 0 at θ = π
    counted = (trials > 1).any()
    for j in range(min(int(count.max()) // 2, MOST_NODES) + 1):
        angle = 2 * np.pi * np.where(2 * j < count, j, 0) / count
        turn = np.exp(1j * angle)[..., None, :]
        factors = p * (turn - 1)
        factors += 1
        product = np.exp(np.einsum("...ns,ns->...s", np.log(factors), trials)) if counted else factors.prod(axis=-2)
        term = (2 if j else 1) * (2 * j < count) / count * product * np.exp(-1j * wanted * angle)
        yield term, factors, turn
        if np.abs(term).max() < NEGLIGIBLE:
            return


def _several_cases(eta: Array, cases: Array, trials: Array, with_expected: bool, design: Array | None) -> Moments:
    """At each θ the rows are as if independent, with probabilities q = p exp(i θ) / factor. Moments mix over those."""
    wanted = cases.sum(axis=0)
    eta, p, spread = _tilted(eta, trials, wanted)
    p *= trials > 0
    nodes = _nodes(p, spread, trials, wanted)
    chance, expected, variance, terms, means = np.zeros_like(spread), 0 * p, 0 * p, [], []
    for term, factors, turn in nodes:
        chance += term.real
        if with_expected:
            q = p * turn / factors
            expected += (term[..., None, :] * q).real
            if design is not None:
                variance += (term * q * (1 - q)).real
                terms.append(term)
                means.append(np.einsum("ns,pns->ps", trials * q, design))
    # log P(y), in a form that is exact where the outcome is all but certain.
    observed = np.where(eta > 0, (cases - trials) * eta, cases * eta) - trials * np.log1p(np.exp(-np.abs(eta)))
    value, expected = observed.sum(axis=-2) - np.log(chance), expected * trials / chance[..., None, :]
    if design is None:
        return Moments(value, expected if with_expected else None, None)
    deviations = np.stack(means, axis=1) - np.einsum("ns,pns->ps", expected, design)[:, None]
    return Moments(
        value, expected, _gram(variance * trials / chance, design) + _gram(np.array(terms) / chance, deviations).real
    )


def moments(
    eta: Array, cases: Array, trials: Array, with_expected: bool = False, design: Array | None = None
) -> Moments:
    """Every set needs a case and a control. The information needs one η, and its `design` (columns, size, sets)."""
    kind = _one_case if (cases.sum(axis=0) == 1).all() else _several_cases
    return kind(eta, cases, trials, with_expected or design is not None, design)
