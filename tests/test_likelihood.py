import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from bayeslogit import likelihood as lk
from bayeslogit.blocks import Blocks
from bayeslogit.estimation.expansion import expand
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import inverse_root, maximise
from bayeslogit.estimation.objective import LogLikelihood


def sample(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    return rng, np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))]), rng.normal(size=3)


def test_the_three_scales():
    assert lk.sigmoid(np.dot([0.1, -0.5], [15, 1])) == pytest.approx(0.7311, abs=5e-5)
    assert lk.odds(0.75) == 3
    assert lk.odds(1) == np.inf
    assert lk.logit(0.75) == pytest.approx(np.log(3))
    assert lk.cross_entropy([1, 0, 1], [0.8, 0.4, 1.0]) == pytest.approx(-np.log(0.8 * 0.6) / 3)
    assert lk.cross_entropy([1], [0.0]) == np.inf


@pytest.mark.parametrize("rows", [80, 5003])
def test_binomial_and_bernoulli_match_scipy(rows):
    rng, x, b = sample(rows)
    n, p = rng.integers(1, 9, rows), special.expit(x @ b)
    s, y = rng.binomial(n, p), rng.binomial(1, p)
    assert lk.binomial_log_likelihood(b, x, s, n) == pytest.approx(stats.binom.logpmf(s, n, p).sum(), rel=1e-12)
    assert lk.bernoulli_log_likelihood([b, b], x, y) == pytest.approx(
        [stats.bernoulli.logpmf(y, p).sum()] * 2, rel=1e-12
    )


def test_derivatives_match_finite_differences():
    rng, x, b = sample()
    n = rng.integers(1, 9, len(x))
    s, counts, coefficients = rng.binomial(n, 0.4), rng.poisson(1.0, (len(x), 3)).astype(float), rng.normal(size=6)
    cases = [
        (
            b,
            lambda c: lk.binomial_log_likelihood(c, x, s, n),
            lambda c: lk.binomial_gradient(c, x, s, n),
            lk.binomial_information(b, x, n),
        ),
        (
            coefficients,
            lambda c: lk.categorical_log_likelihood(c.reshape(2, 3), x, counts),
            lambda c: lk.categorical_gradient(c.reshape(2, 3), x, counts).ravel(),
            lk.categorical_information(coefficients.reshape(2, 3), x, counts),
        ),
    ]
    for point, value, gradient, information in cases:
        np.testing.assert_allclose(gradient(point), optimize.approx_fprime(point, value), atol=1e-4)
        np.testing.assert_allclose(information, -optimize.approx_fprime(point, gradient), atol=1e-4)


def test_stable_at_log_odds_of_a_thousand():
    x, y = np.array([[1000.0], [-1000.0], [1000.0]]), np.array([1, 0, 0])
    assert lk.bernoulli_log_likelihood([1.0], x, y) == -1000
    assert lk.bernoulli_gradient([1.0], x, y) == -1000
    assert lk.bernoulli_information([1.0], x) == 0
    assert lk.categorical_log_likelihood(np.array([[1.0], [-1.0]]), x, np.eye(3)[[1, 2, 2]]) == -2000
    log_proba = lk.categorical.log_probabilities(np.array([[1000.0]])).T
    np.testing.assert_array_equal(lk.categorical.against_rest(log_proba), [[-1000, 1000]])


def test_gaussian_likelihood_and_discriminants_match_scipy():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    share, mean = np.array([0.3, 0.7]), rng.normal(size=(2, 3))
    own = stats.wishart(6, np.eye(3)).rvs(2, random_state=rng)
    for covariance, discriminant in ((own, lk.quadratic_discriminant), (own[0], lk.linear_discriminant)):
        each = np.broadcast_to(covariance, own.shape)
        joint = np.log(share) + np.transpose([stats.multivariate_normal(mean[k], each[k]).logpdf(x) for k in range(2)])
        statistics = lk.class_statistics(x, np.eye(2)[y])
        assert lk.gaussian_log_likelihood(statistics, share, mean, covariance) == pytest.approx(
            joint[range(40), y].sum()
        )
        np.testing.assert_allclose(lk.softmax(discriminant(x, share, mean, covariance)), special.softmax(joint, axis=1))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([40, 400, 6000]), st.floats(-4, 1), st.sampled_from([3, 50]))
def test_the_expansion_is_within_its_bound(seed, rows, intercept, tails):
    rng = np.random.default_rng(seed)
    x, n = np.column_stack([np.ones(rows), rng.standard_t(tails, (rows, 3))]), rng.integers(1, 30, rows)
    s = rng.binomial(n, special.expit(x @ [intercept, 1, -0.5, 0]))
    likelihood = LogLikelihood(
        Blocks([Independent(lk.binomial.RESPONSE, x, np.column_stack([n - s, s]) * 1.0)]), np.zeros(4)
    )
    top = maximise(likelihood, np.zeros(4))
    root, u = inverse_root(top.information), 1.5 * rng.standard_normal((300, 4))
    values, bounds = expand(likelihood, top.point, root, min(s.sum(), (n - s).sum()))(top.point + u @ root)
    assert (np.abs(values - likelihood.values(top.point + u @ root)) <= bounds).all()
    assert rows < 6000 or np.median(bounds) < 0.05
