"""LDA and QDA."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import codes, gaussians, message, public, trial

import bayeslogit as bl


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_the_closed_form_maximises_the_likelihood(model):
    data = trial(60)
    x, y, count = data[["x", "z"]].to_numpy() / [10, 2], data["y"].to_numpy(), 1 if model == "lda" else 2

    def unpack(v):
        roots = np.array([[[np.exp(a), 0], [b, np.exp(c)]] for a, b, c in v[5:].reshape(count, 3)])
        return bl.likelihood.softmax([0, v[0]]), v[1:5].reshape(2, 2), np.broadcast_to(roots @ roots.mT, (2, 2, 2))

    def loss(v):
        share, mean, covariance = unpack(v)
        return -sum(
            (np.log(share[k]) + stats.multivariate_normal(mean[k], covariance[k]).logpdf(x[y == k])).sum()
            for k in (0, 1)
        )

    best = optimize.minimize(loss, np.array([0, 5, 0, 5, 0] + [0.0] * 3 * count))
    mle = bl.mle("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}, model=model)
    assert (mle.likelihood, mle.log_likelihood) == ("joint", pytest.approx(-best.fun, abs=1e-6))
    assert mle.aic == pytest.approx(2 * best.fun + 2 * len(best.x))
    for name, expected in zip(("share", "mean", "covariance"), unpack(best.x), strict=True):
        np.testing.assert_allclose(np.broadcast_to(mle.parameters[name], expected.shape), expected, atol=1e-4)


def test_known_shares_and_implied_coefficients_match_scikit_learn():
    data = gaussians(200, 3)
    x = data.drop(columns="y")
    theirs = LinearDiscriminantAnalysis(solver="lsqr", priors=[0.5, 0.5]).fit(x, data["y"])
    fit = bl.fit("y ~ .", data, model="lda", shares={0: 0.9, 1: 0.1}, seed=1)
    np.testing.assert_allclose(fit.coefficients()["mle"], [theirs.intercept_[0] + np.log(1 / 9), *theirs.coef_[0]])
    assert (fit.idata.posterior["share"] == [0.9, 0.1]).all()


def test_the_unbiased_covariance_divides_by_the_degrees_of_freedom():
    data = trial(30)
    own = bl.mle("k ~ x + z", data, model="qda", covariance="unbiased").parameters["covariance"]
    np.testing.assert_allclose(own.sel({"class": "mid"}), data.query("k == 'mid'")[["x", "z"]].cov())
    pooled = [
        bl.mle("k ~ x + z", data, model="lda", covariance=c).parameters["covariance"] for c in ("mle", "unbiased")
    ]
    np.testing.assert_allclose(pooled[0] * 30, pooled[1] * 27)


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_standard_errors_match_the_spread_over_samples(model):
    tables, rng = [], np.random.default_rng(0)
    for _ in range(250):
        y = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
        x = rng.standard_normal((900, 3)) + np.array([[0, 0, 0], [2, 0, 1], [0, 2, 0]])[y]
        tables.append(bl.mle("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), model=model).coefficients())
    spread, stated = np.std([t["mle"] for t in tables], axis=0), np.mean([t["mle_se"] for t in tables], axis=0)
    np.testing.assert_allclose(stated, spread, rtol=0.18)


def test_qda_coefficients_are_its_log_odds():
    data = trial()
    mle = bl.mle("y ~ x + z", data, model="qda")
    x, z = data["x"], data["z"]
    assert list(mle.coefficients().index) == ["Intercept", "x", "z", "x^2", "x * z", "z^2"]
    log_odds = np.column_stack([x**0, x, z, x * x, x * z, z * z]) @ mle.coefficients()["mle"]
    np.testing.assert_allclose(bl.likelihood.sigmoid(log_odds), mle.predict(data)["p[1]"], atol=1e-10)
    ratios = mle.odds_ratios(per={"x": 5}, at={"x": [40], "z": [1]})
    before, after = bl.likelihood.odds(mle.predict({"x": [40, 45], "z": [1, 1]})["p[1]"])
    assert (ratios.loc["x", "mle"], ratios.attrs["profile"]) == (pytest.approx(after / before), {"x": 40, "z": 1})


def test_the_posterior_is_the_documented_inverse_wishart():
    data = trial(40)
    posterior = bl.fit("y ~ x + z", data, model="lda", draws=5000, seed=1).idata.posterior
    groups = [part[["x", "z"]].to_numpy() for _, part in data.groupby("y")]
    scatter = sum(len(x) * np.cov(x.T, ddof=0) for x in groups)
    expected = stats.invwishart(4 + 40, (4 + 40) / 40 * scatter)  # its further rows come to under 0.1 here
    np.testing.assert_allclose(posterior["covariance"].mean(["chain", "draw"]), expected.mean(), rtol=0.01, atol=0.1)
    np.testing.assert_allclose(posterior["covariance"].var(["chain", "draw"]), expected.var(), rtol=0.08)
    spread = [np.diag(expected.mean()) / (len(x) + 0.01) for x in groups]
    np.testing.assert_allclose(posterior["mean"].var(["chain", "draw"]), spread, rtol=0.05)


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_all_thirty_tumour_predictors_work_in_any_units(model):
    raw = public("breast_cancer")
    scaled = raw.assign(**{name: raw[name] / raw[name].std() * 1e-9 for name in raw.columns[1:]})
    first, second = (
        bl.fit("diagnosis ~ .", data, model=model, draws=250, seed=1).predict(data) for data in (raw, scaled)
    )
    np.testing.assert_allclose(first["p[malignant]"], second["p[malignant]"], atol=1e-6)


@pytest.mark.parametrize(("model", "named"), [("qda", "class 'mid'.*'z'"), ("lda", "pooled.*'z'")])
def test_a_singular_covariance_has_no_mle_but_a_posterior(model, named):
    data = trial()
    data["z"] = (
        data["k"].map({"low": 0.1, "mid": 0.7, "top": 1.3}).where((data["k"] == "mid") | (model == "lda"), data["z"])
    )
    fit = bl.fit("k ~ x + z", data, model=model, seed=1)
    assert not fit.mle.exists
    assert message(fit, "singular_covariance")
    with pytest.raises(bl.InputError, match=named):
        fit.mle.predict(data)
    assert (fit.predict(data.query("k == 'mid'"))["prediction"] == "mid").mean() > 0.95


@pytest.mark.parametrize("model", ["lda", "qda"])
@pytest.mark.parametrize(("gap", "correlated"), [(0, False), (2, False), (2, True)])
def test_as_many_predictors_as_rows_is_not_overconfident(model, gap, correlated):
    def rows(count, seed):
        data = gaussians(count, 28, seed, gap)
        return data.iloc[:, :-1].cumsum(axis=1).assign(y=data["y"]) if correlated else data

    excess = []
    for seed in range(3):
        fit, new = bl.fit("y ~ .", rows(30, seed), model=model, draws=150, seed=1), rows(600, 99)
        p = fit.predict(new)["p[1]"]
        excess.append(np.maximum(p, 1 - p).mean() - ((p > 0.5) == new["y"]).mean())
    assert np.mean(excess) < 0.12


def test_assumption_checks_fire_only_when_they_should():
    assert not any(
        bl.mle("y ~ .", gaussians(rows, 4, seed), model="lda").notices for rows in (60, 2000) for seed in range(10)
    )
    data = gaussians(600, 2)
    assert codes(bl.mle("y ~ .", gaussians(600, 2, stretch=2), model="lda")) == ["unequal_covariances"]
    assert "'x1'" in message(bl.mle("y ~ .", data.assign(x1=np.exp(data["x1"])), model="qda"), "non_normal")
    assert "'g'" in message(bl.mle("y ~ x + g", trial(), model="lda"), "categorical_predictor")


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_no_row_changes_the_prior_abruptly(model):
    data, new = gaussians(130, 12), gaussians(400, 12, seed=9)
    losses = [
        bl.fit("y ~ .", data[:n], model=model, draws=150, seed=1).evaluate(new).log_loss for n in range(30, 130, 4)
    ]
    assert np.abs(np.diff(losses)).max() < 0.05
    assert max(losses) < np.log(2)


def test_taking_rows_out_of_the_statistics_is_leaving_them_out():
    data = gaussians(40, 3)
    x, counts = data.iloc[:, :3].to_numpy(), np.eye(2)[data["y"]] * np.arange(1, 41)[:, None]
    found = bl.likelihood.class_statistics(x, counts).without(x[:9], counts[:9])
    for ours, expected in zip(found, bl.likelihood.class_statistics(x[9:], counts[9:]), strict=True):
        np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("model", ["lda", "qda"])
@pytest.mark.parametrize("term", ["g", "flag", "visits", "rating", "I(x > 60)"])
def test_what_rests_on_a_discrete_column_is_withheld(model, term, tmp_path):
    data = trial(800).assign(flag=lambda d: 1 * (d["x"] > 62), visits=np.random.default_rng(0).poisson(0.3, 800))
    data["rating"] = np.arange(800) % 11
    mle = bl.mle(f"y ~ z + {term}", data, model=model)
    for result in (mle, bl.load(mle.save(tmp_path / "model.nc"))):
        table = result.odds_ratios()
        assert list(table.dropna().index) == ["z"]
        assert all("discrete" in reason for reason in table.attrs["withheld"].values())
        assert "withheld" in result.sentences()[-1]
        assert "withheld" in str(result)
        with pytest.raises(bl.InputError, match="discrete"):
            result.risks("z", data=data)
    assert list(mle.odds_ratios(crude=True)["crude_mle"].dropna().index) == ["z"]
    assert mle.predict(data)["p[1]"].notna().all()


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_no_ratio_is_stated_where_a_class_does_not_reach(model):
    data = gaussians(300, 2, classes=3)
    data.loc[data["y"] == 2, "x0"] += 12
    mle = bl.mle("y ~ .", data, model=model)
    table, risks = mle.odds_ratios(), mle.risks("x0", [0, 1])["mle"]
    assert table.loc[1].notna().all(axis=None)
    assert table.loc[2].isna().all(axis=None)
    assert (risks[2, "risk[1]"] < 1e-6, np.isnan(risks[2, "ratio[1]"]), risks[1, "ratio[1]"] > 1) == (True,) * 3


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_pymc_takes_the_draws_and_does_not_redraw_them(model):
    fit = bl.fit("y ~ .", gaussians(100, 2), model=model, draws=100, seed=1)
    assert {variable.name for variable in fit.pymc_model.free_RVs} <= set(fit.idata.posterior)
