"""Samples whose class shares were set by design."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import gaussians, message, trial

import bayeslogit as bl

SHARES = {0: 0.95, 1: 0.05}


def test_figures_are_those_of_the_sample_with_its_rows_repeated():
    data = gaussians(300, 2, classes=3)
    fit = bl.mle("y ~ .", data, model="qda", shares={0: 0.7, 1: 0.2, 2: 0.1})
    repeated = data.loc[data.index.repeat(data["y"].map({0: 7, 1: 2, 2: 1}))]
    p, y, found = fit.predict(repeated), repeated["y"], fit.evaluate()
    proba = p[["p[0]", "p[1]", "p[2]"]]
    assert [found.log_loss, found.brier, found.accuracy, found.auc] == pytest.approx(
        [
            metrics.log_loss(y, proba),
            metrics.brier_score_loss(y, proba),
            metrics.accuracy_score(y, p["prediction"]),
            metrics.roc_auc_score(y, proba, multi_class="ovr"),
        ]
    )
    np.testing.assert_allclose(
        found.positive_predictive_value, metrics.precision_score(y, p["prediction"], average=None)
    )
    called, true = proba["p[2]"] >= 0.2, y == 2
    benefit = (called & true).mean() - (called & ~true).mean() / 4
    assert found.decision_curve([0.2]).loc[(2, 0), "net_benefit"] == pytest.approx(benefit)
    expected = fit.predict(repeated.assign(x0=1.0))["p[2]"].mean()
    for rows in (None, data, repeated.drop(columns="y")):
        assert fit.risks("x0", [1], rows).loc[(2, "risk[1]"), "mle"] == pytest.approx(expected)


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_a_right_model_passes_its_checks_and_its_validation(model):
    fit = bl.fit("y ~ .", gaussians(600, 2), model=model, shares=SHARES, seed=1)
    population = gaussians(6000, 2, seed=1).query("y == 0 or index < 316")
    for checks in (fit.checks(), fit.validate(gaussians(600, 2, seed=2)).checks, fit.validate(population).checks):
        assert [check for check in checks if check.ok is False] == []
    assert fit.evaluate_loo().log_loss == pytest.approx(fit.evaluate(population).log_loss, rel=0.15)


def test_known_shares_lose_no_comparison():
    data = gaussians(400, 2)
    folded = bl.cross_validate("y ~ .", data, ["logistic", "lda"], folds=4, shares=SHARES, seed=1, draws=250)
    fits = {"lda": bl.fit("y ~ .", data, model="lda", shares=SHARES, seed=1), "logistic": bl.fit("y ~ .", data, seed=1)}
    for found in (folded, bl.compare(fits)):
        assert np.ptp(found.table["log_loss"]) < 0.01
        assert found.table["accuracy"].isna().all()
        assert message(found, "shares")


def test_a_case_control_sample_withholds_what_needs_the_population():
    data, new = trial(1000), trial(3000, seed=1).query("y == 0 or index < 400")
    fit = bl.fit("y ~ x + z", data, case_control=True, seed=1)
    for found in (fit.evaluate(), fit.evaluate_loo(), fit.evaluate(new)):
        withheld = found.table.index[found.table["value"].isna()]
        assert list(withheld) == [
            "accuracy",
            *(f"{s}_predictive_value" for s in ("positive", "negative")),
            "calibration_shift",
            "observed_over_expected",
        ]
        assert found.gain[0] > 0
        for call in (lambda found=found: found.precision_recall, found.decision_curve):
            with pytest.raises(bl.InputError, match="by design"):
                call()
    assert [check.ok for check in fit.validate(new).checks] == [True, True]
    with pytest.raises(bl.InputError, match="by design"):
        fit.plot("decision_curve")


def test_rare_events_among_very_many_rows_are_all_checked():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 1_500_000))
    fit = bl.fit(
        "y ~ a + b", pd.DataFrame({"a": a, "b": b, "y": rng.random(len(a)) < 2e-4 * (1 + 3 * (a == b))}), seed=1
    )
    assert [check.name for check in fit.checks() if check.ok is False][-1] == "Rates by group"
    np.testing.assert_allclose(fit.binned_residuals("a")[["observed", "expected"]], 5e-4, rtol=0.15)
