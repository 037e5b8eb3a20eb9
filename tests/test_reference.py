"""Against R and Stan, in raw units."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import birthwt_fit, public

import bayeslogit as bl

R = json.loads((Path(__file__).parent / "data" / "r_answers.json").read_text())


def gap(table, study, column, unit):
    return ((table[column] - pd.Series(study[column])) / pd.Series(study[unit])).abs().max(skipna=False)


@pytest.mark.parametrize("name", R["logistic"])
def test_logistic(name):
    study = R["logistic"][name]
    fit = bl.fit(study["formula"], public(study["data"]), prior=bl.priors.Normal(), seed=1, **study["options"])
    table = fit.coefficients()
    assert fit.diagnostics.ok
    assert (fit.n_rows, fit.mle.exists) == (study["n_rows"], "mle" in study)
    if "mle" in study:
        for column, tolerance in {"mle": 1e-5, "mle_se": 1e-5, "mle_lower": 0.01, "mle_upper": 0.01}.items():
            assert gap(table, study, column, "mle_se") < tolerance, column
        assert fit.mle.log_likelihood == pytest.approx(study["log_likelihood"], abs=1e-6)
    for column, tolerance in {"posterior_mean": 0.15, "posterior_lower": 0.45, "posterior_upper": 0.45}.items():
        assert gap(table, study, column, "posterior_sd") < tolerance, column
    if "auc" in study:
        assert fit.mle.evaluate().auc == pytest.approx(study["auc"], abs=1e-8)
    if "elpd_loo" in study:
        assert fit.loo().elpd == pytest.approx(study["elpd_loo"], abs=1)


def test_birthwt_odds_ratios_and_risks():
    study, fit = R["logistic"]["birthwt"], birthwt_fit()
    for table, expected in ((fit.odds_ratios(), study["odds_ratios"]), (fit.risks("smoke"), study["risks"]["smoke"])):
        for label, row in expected.items():
            scale = np.log if not label.startswith(("risk", "difference")) else float
            spread = (scale(row["upper"]) - scale(row["lower"])) / 3.92
            assert table.loc[label, "mle"] == pytest.approx(row["mle"], rel=1e-5)
            for column, tolerance in {"median": 0.15, "lower": 0.45, "upper": 0.45}.items():
                assert abs(scale(table.loc[label, column]) - scale(row[column])) < tolerance * spread, label


def test_softmax():
    study = R["softmax"]["iris"]
    mle = bl.mle(study["formula"], public("iris"), **study["options"])
    for label in study["mle"]:
        one = {column: study[column][label] for column in ("mle", "mle_se")}
        assert max(gap(mle.coefficients().loc[label], one, column, "mle_se") for column in one) < 1e-3
    assert mle.log_likelihood == pytest.approx(study["log_likelihood"], abs=1e-6)


@pytest.mark.parametrize("name", R["discriminant"])
def test_discriminant(name):
    study = R["discriminant"][name]
    data = public(study["data"])
    training, test = (data.query(study[part]) if part in study else data for part in ("train", "test"))
    mle = bl.mle(study["formula"], training, **study["options"])
    assert mle.evaluate(test, study.get("threshold", 0.5)).confusion.to_numpy().tolist() == study["confusion"]
    scored = mle.predict(test.iloc[study["rows"]])
    for label, expected in study["probabilities"].items():
        np.testing.assert_allclose(scored[f"p[{label}]"], expected, rtol=0, atol=1e-6)
