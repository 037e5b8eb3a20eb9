import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special
from support import assert_same_posterior, birthwt_fit, trial

import bayeslogit as bl
from bayeslogit.checks import prior_checks
from bayeslogit.interpret.coefficients import coefficient_draws
from bayeslogit.posterior.priors import as_prior

pytestmark = pytest.mark.filterwarnings(
    "ignore:PyTensor could not link:UserWarning", "ignore:Numba will use:UserWarning"
)


def prior_coefficients(fit):
    fit = fit._fitted
    drawn = fit.family.prior_draws(fit.training_data.problem, fit.sampling.prior, 6000, np.random.default_rng(0))
    return coefficient_draws(fit.model, drawn)


def sparse(rows=150, size=15):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, size))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.binomial(1, special.expit(2 * x[:, 0])))


def test_an_odds_ratio_range_is_the_priors_95_percent_range():
    prior = bl.priors.OddsRatio({"x": (0.5, 4), "g": (0.9, 1.1)}, per={"x": 10})
    draws = prior_coefficients(bl.fit("y ~ x * g + z", trial(), prior=prior, seed=1))
    np.testing.assert_allclose(np.exp(10 * draws["x"].quantile([0.025, 0.975])), [0.5, 4], rtol=0.06)
    np.testing.assert_allclose(np.exp(draws["g[c]"].quantile([0.025, 0.975])), [0.9, 1.1], rtol=0.01)
    assert draws["z"].std() == pytest.approx((16 / 4) ** 0.5 / trial()["z"].std(), rel=0.05)


def test_the_default_prior_shares_a_variance_of_16_among_the_terms():
    rng = np.random.default_rng(0)
    data = sparse(400, 8).assign(rare=1 * (np.arange(400) < 8), g=rng.choice(list("abcd"), 400))
    data["k"] = rng.integers(3, size=400)
    terms = "x0 + x1 + x2 + x3 + x4 + x5 + cr(x6, df=3) + x7 + rare + g"
    design = np.column_stack([data["g"] == level for level in "bcd"])
    for outcome in ("y", "k"):
        draws = prior_coefficients(bl.fit(f"{outcome} ~ {terms}", data, draws=100, seed=1))
        draws = draws if outcome == "y" else draws[2]
        assert (draws["x0"] * data["x0"].std()).std() == pytest.approx(1.6**0.5, rel=0.04)
        assert draws["rare"].std() == pytest.approx(2.5, rel=0.04)
        assert (draws.filter(like="g[") @ design.T).var(axis=1).mean() == pytest.approx(1.6, rel=0.06)
    two = prior_coefficients(bl.fit("y ~ x0 + x1", data, draws=100, seed=1))
    assert (two["x0"] * data["x0"].std()).std() == pytest.approx(2.5, rel=0.04)


def test_wild_values_and_origins_do_not_tighten_the_cap():
    data = sparse(300, 7)
    wild = data.assign(x0=data["x0"].mask(data.index == 0, 1e4), x1=data["x1"] + 1000)
    first, second = (prior_coefficients(bl.fit("y ~ .", one, draws=100, seed=1)).std() for one in (data, wild))
    np.testing.assert_allclose(second[1:], first[1:], rtol=0.06)


@pytest.mark.parametrize("prior", [bl.priors.Ridge(), bl.priors.Normal(0.1)], ids=["ridge", "tight"])
def test_a_prior_that_erases_a_result_is_named(prior):
    rng = np.random.default_rng(5)
    data = sparse(300, 25).assign(e=rng.integers(2, size=300))
    data["y"] = rng.binomial(1, special.expit(1.2 * data["e"] - 0.5))
    assert bl.fit("y ~ .", data, prior=prior, chains=2, seed=1).prior_sensitivity().loc["e", "leans_on_prior"]


def test_a_flat_prior_gets_a_report_and_others_their_parameters(tmp_path):
    prior = {"x": pm.Flat.dist(), "z": pm.Laplace.dist(0, 0.5)}
    page = bl.fit("y ~ x + z", trial(), prior=prior, chains=2, seed=1).report(tmp_path / "r.html").read_text()
    assert "x is Flat; z is Laplace(0, 0.5)" in page
    assert "A flat prior expects nothing" in page
    assert "Gamma(shape=2, scale=0.25)" in as_prior(pm.Gamma.dist(2, 4)).describe()


def test_a_tight_prior_shrinks_and_is_named_by_the_sensitivity_check():
    fit = bl.fit("y ~ x + z", trial(), prior=bl.priors.OddsRatio({"z": (0.9, 1.1)}), seed=1)
    row = fit.coefficients().loc["z"]
    precision = np.array([row["mle_se"] ** -2, (np.log(1.1 / 0.9) / 3.92) ** -2])
    assert row["posterior_mean"] == pytest.approx(
        np.average([row["mle"], np.log(0.99) / 2], weights=precision), abs=0.02
    )
    assert fit.prior_sensitivity().loc["z", "leans_on_prior"]
    assert not bl.fit("y ~ x + z", trial(), seed=1).prior_sensitivity()["leans_on_prior"].any()


def test_a_pymc_distribution_gives_what_the_same_normal_does():
    data = trial(60)
    given = bl.fit("y ~ x + z", data, prior={"z": pm.Normal.dist(np.log(2), np.log(2) / 1.959964)}, seed=1)
    stated = bl.fit("y ~ x + z", data, prior=bl.priors.OddsRatio({"z": (1, 4)}), seed=1)
    assert (given.diagnostics.sampler, stated.diagnostics.sampler) == ("nuts", "laplace")
    assert_same_posterior(given.idata.posterior["coefficient"], stated.idata.posterior["coefficient"])


def test_one_distribution_covers_every_slope():
    fit = bl.fit("y ~ x + z", trial(60), prior=pm.HalfNormal.dist(1), seed=1)
    assert (fit.idata.posterior["coefficient"].sel(term=["x", "z"]) > 0).all()
    assert "HalfNormal" in fit._fitted.posterior.prior


def test_learnt_scales_shrink_noise_and_the_horseshoe_spares_the_signal():
    data = sparse()
    fits = [bl.fit("y ~ .", data, prior=prior, seed=1) for prior in (None, bl.priors.Ridge(), bl.priors.Horseshoe())]
    means = [fit.coefficients(interval="wald")["posterior_mean"] for fit in fits]
    default, ridge, horseshoe = (mean.iloc[2:].abs().mean() for mean in means)
    assert all(fit.diagnostics.ok for fit in fits)
    assert horseshoe < ridge < default
    assert abs(means[2]["x0"] - 2) < 0.5
    assert fits[1].prior_predictive().shape == (1000, 2)
    assert len(fits[2].prior_sensitivity()) == 15


def test_the_prior_predictive_check_can_fail():
    assert prior_checks.prior_predictive_check(birthwt_fit()._fitted).ok
    narrow = bl.fit("y ~ x", trial().query("y == 1 or z > 3.5"), prior=bl.priors.Normal(0.1, intercept=0.1), seed=1)
    assert narrow.prior_predictive()[1].between(0.35, 0.65).all()
    assert not prior_checks.prior_predictive_check(narrow._fitted).ok


@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.priors.Normal(scale=0),
        lambda: bl.priors.OddsRatio({"x": (4, 0.5)}),
        lambda: bl.priors.OddsRatio({"x": 2}),
        lambda: bl.priors.OddsRatio({"ex": (0.5, 4)}),
        lambda: bl.priors.Horseshoe(expected=5),
        lambda: {"x": 1.0},
        lambda: pm.Poisson.dist(2),
    ],
)
def test_bad_priors_are_refused(make):
    with pytest.raises(bl.InputError):
        bl.fit("y ~ x", trial(), prior=make())
