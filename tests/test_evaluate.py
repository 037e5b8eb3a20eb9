"""Metrics against scikit-learn, and LOO against ArviZ and refits."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats
from scipy.special import expit, log_expit, softmax
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint
from support import gaussians, trial

import bayeslogit as bl
from bayeslogit.evaluate import loo
from bayeslogit.evaluate.psis import smooth


def test_binary_metrics():
    mle, new = bl.mle("y ~ z + g", trial()), trial(400, seed=1).round()
    p, y, found = mle.predict(new)["p[1]"].round(12), new["y"], mle.evaluate(new, threshold=0.3)
    called = p >= 0.3
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(y, called))
    assert [found.accuracy, found.sensitivity, found.specificity, found.positive_predictive_value] == pytest.approx(
        [
            metrics.accuracy_score(y, called),
            metrics.recall_score(y, called),
            metrics.recall_score(y, called, pos_label=0),
            metrics.precision_score(y, called),
        ]
    )
    assert [found.log_loss, found.brier, found.auc] == pytest.approx(
        [metrics.log_loss(y, p), metrics.brier_score_loss(y, p), metrics.roc_auc_score(y, p)]
    )
    false, true, _ = metrics.roc_curve(y, p, drop_intermediate=False)
    np.testing.assert_allclose(found.roc[["false_positive_rate", "sensitivity"]].T, [false, true])
    precision, recall, _ = metrics.precision_recall_curve(y, p)
    np.testing.assert_allclose(found.precision_recall[["precision", "recall"]].T, [precision[-2::-1], recall[-2::-1]])
    assert found.table.loc["sensitivity"][1:].tolist() == pytest.approx(
        proportion_confint((called & y).sum(), y.sum(), method="wilson")
    )
    line = sm.Logit(y, sm.add_constant(bl.likelihood.logit(p))).fit(disp=False)
    assert found.table.loc["calibration_slope"].tolist() == pytest.approx(
        [line.params.iloc[1], *line.conf_int().iloc[1]], rel=1e-4
    )
    assert found.calibration["n"] @ found.calibration[["observed", "predicted"]].to_numpy() == pytest.approx(
        [y.sum(), p.sum()]
    )
    benefit = ((called & (y == 1)).mean() - (called & (y == 0)).mean() * 3 / 7, y.mean() - (1 - y.mean()) * 3 / 7)
    assert found.decision_curve([0.3]).loc[0, ["net_benefit", "treat_all"]].tolist() == pytest.approx(benefit)
    gains = np.log(np.where(y, p / y.mean(), (1 - p) / (1 - y.mean())))
    assert found.gain == pytest.approx((gains.mean(), gains.std(ddof=1) / 20))


def test_with_plenty_of_rows_the_aucs_interval_is_delongs():
    mle, new = bl.mle("y ~ z", trial()), trial(3000, seed=1).round()
    p = mle.predict(new)["p[1]"].round(12).to_numpy()
    wins = np.heaviside(p[new["y"] == 1, None] - p[new["y"] == 0], 0.5)
    error = np.sqrt(sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    row = mle.evaluate(new).table.loc["auc"]
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.959964 * error, rel=0.002)


def test_metrics_of_three_classes():
    fit, new = bl.fit("k ~ x + z", trial(), seed=1), trial(seed=1)
    scored, found = fit.predict(new), fit.evaluate(new)
    p = scored[["p[low]", "p[mid]", "p[top]"]]
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(new["k"], scored["prediction"]))
    np.testing.assert_allclose(found.sensitivity, metrics.recall_score(new["k"], scored["prediction"], average=None))
    expected = (
        metrics.log_loss(new["k"], p),
        metrics.brier_score_loss(new["k"], p),
        metrics.roc_auc_score(new["k"], p, multi_class="ovr"),
    )
    assert (found.log_loss, found.brier, found.auc) == pytest.approx(expected)


def test_training_figures_are_labelled_and_skipped_rows_are_counted():
    mle = bl.mle("y ~ g", trial())
    assert "training rows" in str(mle.evaluate())
    found = mle.evaluate({"g": ["a", "new"], "y": [1, 0]})
    assert "1 of 2 rows" in str(found)
    assert np.isnan(found.auc)
    assert bl.cost_threshold(false_positive=1, false_negative=4) == 0.2


def test_loo_is_arvizs():
    data = trial(120)
    fit = bl.fit("y ~ x + z", data, seed=1)
    log_odds = fit.idata.posterior["coefficient"].to_numpy() @ np.array([data["x"] ** 0, data["x"], data["z"]])
    tree = fit.idata.copy()
    tree["log_likelihood"] = xr.Dataset(
        {"y": (("chain", "draw", "row"), log_expit(np.where(data["y"], log_odds, -log_odds)))}
    )
    ours, theirs = fit.loo(), az.loo(tree, pointwise=True, reff=1.0)
    assert [ours.elpd, ours.p] == pytest.approx([theirs.elpd, theirs.p])
    assert ours.se == pytest.approx(theirs.se, rel=0.01)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-6)
    assert list(az.compare({"full": ours, "less": bl.fit("y ~ 1", data, seed=1).loo()}).index) == ["full", "less"]


@pytest.mark.parametrize(("model", "rows", "size"), [("lda", 48, 12), ("qda", 70, 11)])
def test_generative_loo_matches_refits_where_the_wrong_weights_fail(model, rows, size):
    data = gaussians(rows, size, gap=1)
    fit = bl.fit("y ~ .", data, model=model, seed=1)
    exact = [-bl.fit("y ~ .", data.drop(i), model=model, seed=i).evaluate(data.loc[[i]]).log_loss for i in range(rows)]
    found, fitted = fit.loo(), fit._fitted
    assert found.elpd == pytest.approx(sum(exact), abs=1)
    assert not found.warning
    assert (found.pareto_k == 0).any()  # redone exactly
    block = fitted.training_data.problem.table.sample
    own = fitted.model.log_proba(fitted.draws(), fitted.model.rows(block))[:, range(rows), data["y"]]
    wrong = np.log((softmax(smooth(-own.T)[0], axis=1) * np.exp(own.T)).sum(axis=1))
    assert np.abs(found.elpd_i.to_numpy() - exact).sum() < np.abs(wrong - exact).sum() / 2


@pytest.mark.parametrize(("model", "rows", "size"), [("lda", 30, 2), ("lda", 40, 6), ("qda", 40, 3), ("qda", 24, 6)])
def test_log_odds_drawn_for_one_row_are_those_of_whole_draws(model, rows, size):
    fitted = bl.fit("y ~ .", gaussians(rows, size, classes=3), model=model, seed=1)._fitted
    working = fitted.model.rows(fitted.training_data.table.sample).take(slice(1))
    quick = fitted.family.draws_without(fitted.training_data.problem)(
        working.design[0], 0, 0.0, 4000, np.random.default_rng(0)
    )
    whole = fitted.model.log_odds(fitted.draws(), working)[..., 0]
    assert stats.ks_2samp(quick, whole).pvalue.min() > 0.001


def test_loo_on_a_subsample_states_its_error(monkeypatch):
    data = trial(2000)
    whole = bl.fit("y ~ x + z + g", data, seed=1).loo()
    monkeypatch.setattr(loo, "SMOOTHED_CELLS", 300)
    some = bl.fit("y ~ x + z + g", data, seed=1).loo()
    assert some.subsample_size == 300
    assert abs(some.elpd - whole.elpd) < 4 * some.subsampling_se < 4


def outcomes(log_odds, rng, **columns):
    return pd.DataFrame(columns).assign(y=rng.binomial(1, expit(log_odds)))


def failures(formula, data, **options):
    return {
        check.name: check.message for check in bl.fit(formula, data, seed=1, **options).checks() if check.ok is False
    }


def test_checks_are_quiet_on_well_specified_data():
    cases = [("y ~ x + z + g", trial(rows, seed)) for rows in (80, 1500) for seed in range(5)]
    cases += [("k ~ x + z + g", trial(600)), ("y ~ 1", trial()), ("y ~ g", trial())]
    assert [found for formula, data in cases if (found := failures(formula, data))] == []


def test_a_missing_curve_fails_calibration_and_binned_residuals():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1500))
    data = outcomes(x + 0.9 * x**2 - 1, rng, x=x, z=z)
    found = failures("y ~ x + z", data)
    assert "LOO calibration" in found
    assert "along x." in found["Binned residuals"]
    assert not failures("y ~ x + I(x^2) + z", data)


def test_a_missing_interaction_fails_the_rates_by_group():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 800))
    data = outcomes(2 * a * b - 0.5, rng, a=a, b=b)
    assert "a by b" in failures("y ~ a + b", data)["Rates by group"]
    assert not failures("y ~ a * b", data)


@pytest.mark.parametrize("noise", [0, 0.8])
def test_overdispersed_counts_are_caught(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    data = {"x": x, "n": np.full(60, 30), "y": rng.binomial(30, expit(x + rng.normal(0, noise, 60)))}
    assert ("Overdispersion" in failures("y ~ x", data, trials="n")) == bool(noise)


def test_an_influential_row_is_found():
    data = trial(100)
    data.loc[17, ["z", "y"]] = 40, 1
    assert "Influential rows" in failures("y ~ x + z", data)
    assert list(bl.fit("y ~ x + z", data, seed=1).influential_rows().index) == [17]


def test_a_wild_value_that_turns_the_slope_round_is_named():
    data = trial().assign(x=lambda frame: frame["x"].mask(frame.index == frame["y"].idxmin(), 999999))
    assert "'x' is 999999" in failures("y ~ x", data)["Influential rows"]
    assert bl.fit("y ~ x", data, seed=1).influential_rows()["influence"].item() > 4


def test_validation_sees_a_shift_and_poor_calibration():
    mle, new = bl.mle("y ~ x + z + g", trial(5000)), trial(1000, seed=1)
    assert [check.ok for check in mle.validate(new).checks] == [True, True]
    moved = mle.validate(new.assign(x=new["x"] + 10))
    assert [check.ok for check in moved.checks] == [False, False]
    assert moved.shift.query("shifted")["shift"].to_dict() == {"x": pytest.approx(1, abs=0.1)}
