"""The posterior with groups, against PyMC models that are written out here, and against quadrature."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support import assert_pymc_has_the_same_likelihood, assert_same_posterior, sites
from threadpoolctl import threadpool_limits

import bayeslogit as bl
from bayeslogit.likelihood.spreads import Triangles
from bayeslogit.posterior.groups import route, sweeps
from bayeslogit.posterior.groups.priors import GroupedPrior
from bayeslogit.posterior.transport import Affine


def draws_of(idata):
    return np.concatenate([idata.posterior[name].to_numpy() for name in ("coefficient", "variation")], axis=-1)


@pytest.mark.filterwarnings("ignore:PyTensor could not link to a BLAS")
def test_slopes_and_crossed_groups_agree_with_a_model_written_by_hand():
    # With more sites than raters, the sampler holds the factors in another order than the formula's.
    data = sites(count=14, size=16, slope=0.8, rater=0.8).assign(x=lambda d: 50 + 10 * d.x.clip(-2, 2))
    fit = bl.fit("y ~ x + (1 + x | site) + (1 | rater)", data, prior=bl.priors.Normal(), seed=1)
    mean, sd = data.x.mean(), data.x.std(ddof=0)
    unit, to_user = (
        np.column_stack([np.ones(len(data)), (data.x - mean) / sd]),
        np.array([[1, -mean / sd], [0, 1 / sd]]),
    )
    with pm.Model():
        b, of_raters = pm.Normal("b", 0, [5, 2.5]), pm.Exponential("of_raters", 0.5)
        root = pm.LKJCholeskyCov("root", n=2, eta=1, sd_dist=pm.Exponential.dist(0.5, shape=2))[0]
        own = (pm.Normal("z", shape=(14, 2)) @ root.T)[data.site.to_numpy()]
        eta = ((b + own) * unit).sum(axis=1) + of_raters * pm.Normal("r", shape=12)[data.rater.to_numpy()]
        pm.Bernoulli("y", logit_p=eta, observed=data.y)
        covariance = to_user @ root @ root.T @ to_user.T
        spreads = covariance.diagonal() ** 0.5
        pm.Deterministic("coefficient", to_user @ b)
        pm.Deterministic(
            "variation", pm.math.stack([spreads[0], spreads[1], covariance[0, 1] / spreads.prod(), of_raters])
        )
        plain = pm.sample(3000, chains=2, cores=1, target_accept=0.95, random_seed=1, quiet=True)
    assert (fit.diagnostics.sampler, fit.diagnostics.ok) == ("sweeps", True)
    ours, theirs = draws_of(fit.idata), draws_of(plain)
    for draws in (ours, theirs):
        draws[..., 4] = np.arctanh(draws[..., 4])  # near -1, its own tail is too long for a standard deviation
    assert_same_posterior(ours, theirs)


def test_the_prior_of_the_spreads_is_the_same_wherever_the_terms_lie_in_the_matrix():
    spreads, lengths = np.array([[0.9, -0.3, 0.4, 2.0]]), np.array([0.9, 0.5, 2.0])
    expected = -lengths.sum() / 2 + np.log(0.4 / 0.5**2)  # Exponentials; and the Jacobian of a length and a correlation
    for blocks in [(slice(0, 2), slice(2, 3)), (slice(1, 3), slice(0, 1))]:
        prior = GroupedPrior(Affine(np.zeros(1), np.eye(1)), 0, None, Triangles(blocks))
        assert prior.of_spreads(spreads) == pytest.approx(expected)


def test_nested_ordinal_groups_agree_with_nuts_on_the_pymc_model():
    data = sites(count=6, size=30, inner=1)
    fits = [
        bl.fit("grade ~ x + drug + (1 | site/room)", data, model="ordinal", sampler=x, seed=1) for x in ("auto", "nuts")
    ]
    assert [(fit.diagnostics.sampler, fit.diagnostics.ok) for fit in fits] == [("sweeps", True), ("nuts", True)]
    assert_same_posterior(draws_of(fits[0].idata), draws_of(fits[1].idata))
    sweep, nuts = (fit.group_effects("site:room") for fit in fits)
    assert ((sweep.posterior_mean - nuts.posterior_mean) / nuts.posterior_sd).abs().max() < 0.2
    for fit in fits:
        assert_pymc_has_the_same_likelihood(fit)


@pytest.mark.parametrize(
    ("count", "trials", "spread"), [(4, 2000, 0), (4, 2000, 4), (4, 3, 1), (300, 2, 4), (300, 2, 0)]
)
def test_the_intercept_and_spread_are_those_of_quadrature(count, trials, spread):
    rng = np.random.default_rng(count + spread)
    events = rng.binomial(trials, stats.logistic.cdf(rng.normal(0, spread, count)))
    data = pd.DataFrame({"y": events, "n": trials, "site": range(count)})
    fit = bl.fit("y ~ 1 + (1 | site)", data, trials="n", seed=1)
    assert fit.diagnostics.ok
    draws = draws_of(fit.idata).reshape(-1, 2)
    # Each group's log-odds is integrated on a grid; so are the intercept, and the logarithm of the spread.
    centres = np.median(draws[:, 0]) + draws[:, 0].std() * np.sinh(np.linspace(-3, 3, 61))
    spreads, total = (
        np.geomspace(draws[:, 1].mean() / 100, 4 * draws[:, 1].max(), 120),
        np.sinh(np.linspace(-5.5, 5.5, 1601)),
    )
    if draws[:, 1].mean() < 0.3:
        total = np.linspace(-1.5, 1.5, 6001)
    distinct, repeats = np.unique(events, return_counts=True)
    chances = stats.binom.pmf(distinct, trials, stats.logistic.cdf(total)[:, None])
    logs = np.empty((len(centres), len(spreads)))
    for i, centre in enumerate(centres):
        kernel = softmax(stats.norm.logpdf(total, centre, spreads[:, None]) + np.log(np.gradient(total)), axis=1)
        logs[i] = np.log((kernel @ chances).clip(1e-300)) @ repeats
    logs += (stats.norm.logpdf(centres, 0, 5) + np.log(np.gradient(centres)))[:, None] - spreads / 2 + np.log(spreads)
    for values, axis, drawn in ((centres, 1, draws[:, 0]), (spreads, 0, draws[:, 1])):
        mass = softmax(logsumexp(logs, axis=axis))
        below = np.interp(np.quantile(drawn, [0.1, 0.5, 0.9]), values, np.cumsum(mass) - mass / 2)
        np.testing.assert_allclose(below, [0.1, 0.5, 0.9], atol=0.05)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_pymc_has_the_same_likelihood(link):
    fit = bl.fit("y ~ x + offset(drug) + (x || site)", sites(), link=link, seed=1)
    assert fit.diagnostics.ok
    assert_pymc_has_the_same_likelihood(fit)
    assert list(fit.idata.posterior["component"]) == ["sd(Intercept | site)", "sd(x | site)"]
    assert fit.diagnostics.names[-2:] == ("sd(Intercept | site)", "sd(x | site)")


def test_units_and_counting_change_nothing():
    data = sites(slope=1, size=20).assign(x=lambda d: d.x.round())
    counted = data.groupby(["x", "site"]).y.agg(y="sum", n="size").reset_index().assign(x=lambda d: 100 * d.x)
    plain, other = bl.fit("y ~ x + (x | site)", data, seed=1), bl.fit("y ~ x + (x | site)", counted, trials="n", seed=2)
    assert_same_posterior(draws_of(plain.idata), draws_of(other.idata) * [1, 100, 1, 100, 1])


def test_a_seed_gives_the_same_draws_whatever_the_threads(monkeypatch):
    monkeypatch.setattr(sweeps, "THREADED_ROWS", 100)
    first = bl.fit("y ~ x + (1 | site)", sites(), seed=1)
    with threadpool_limits(1):
        second = bl.fit("y ~ x + (1 | site)", sites(), seed=1)
    np.testing.assert_array_equal(draws_of(first.idata), draws_of(second.idata))


def test_too_few_draws_fail_and_say_so():
    fit = bl.fit("y ~ x + (1 | site)", sites(), draws=10, chains=2, seed=1)
    assert (fit.diagnostics.ok, fit.diagnostics.sampler) == (False, "sweeps")
    assert fit.summary().startswith("DIAGNOSTICS FAILED")


def test_very_many_groups_keep_the_effects_of_fewer_draws(monkeypatch, tmp_path):
    whole = bl.fit("y ~ x + (1 | site)", data := sites(size=12), seed=1)
    monkeypatch.setattr(route, "EFFECT_CELLS", 25 * 600)
    fewer = bl.fit("y ~ x + (1 | site)", data, seed=1)
    np.testing.assert_array_equal(draws_of(fewer.idata), draws_of(whole.idata))
    kept = whole._fitted.draws_with_effects().reshape(4, 1000, -1)[:, ::7]
    np.testing.assert_array_equal(fewer._fitted.draws_with_effects(), np.concatenate(kept))
    np.testing.assert_allclose(
        bl.load(fewer.save(tmp_path / "m.nc")).predict(data)["p[1]"], whole.predict(data)["p[1]"], atol=0.04
    )
    assert fewer.loo().elpd == pytest.approx(whole.loo().elpd, abs=2)
    with pytest.raises(bl.InputError, match="too many to keep"):
        fewer.to_arviz()
