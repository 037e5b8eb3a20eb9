"""Formulas as R and statsmodels users type them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bayeslogit as bl
from bayeslogit.data import prepare
from bayeslogit.formula.functions import Function
from bayeslogit.formula.functions.base import FUNCTIONS


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("factor(visits) + as.factor(smoke)", "C(visits) + smoke"),
        ('relevel(factor(race), ref = "white")', 'C(race, Treatment("white"))'),
        ("C(visits, Treatment(reference=2))", "C(visits, Treatment(2))"),
        ("as.numeric(factor(race))", 'I(1 + (race == "other") + 2 * (race == "white"))'),
        ("cut(age, c(0, 25, 35, Inf))", "pd.cut(age, [0, 25, 35, np.inf])"),
        ("ifelse(age > 30, change, 0)", "np.where(age > 30, change, 0)"),
        ("pmin(age, 30) + pmax(age - 30, 0)", "np.minimum(age, 30) + np.maximum(age - 30, 0)"),
        ("log2(age) + np.log10(weight) + log1p(visits)", "np.log2(age) + np.log10(weight) + np.log1p(visits)"),
        ("relevel(factor(race), ref=3)", 'C(race, Treatment("white"))'),
        ("cut(age, seq(0, 60, by=30)) + (visits %in% 1:2)", "I(age > 30) + I(visits.isin([1, 2]))"),
        ("poly(age, 2, raw=T)", "age + I(age**2)"),
        ("race / age", "race / age"),
        ("race + age %in% race", "race / age"),
        ('(age > 30) + (race %in% c("black", "other"))', 'I(age > 30) + I(race != "white")'),
    ],
)
def test_the_right_side_agrees_with_statsmodels(births, tmp_path, ours, theirs):
    mle, peer = bl.mle(f"low ~ {ours}", births), smf.logit(f"low ~ {theirs}", births).fit(disp=0)
    np.testing.assert_allclose(sorted(mle.coefficients(interval="wald")["mle"]), sorted(peer.params), atol=1e-6)
    loaded = bl.load(mle.save(tmp_path / "m.nc"))
    np.testing.assert_allclose(loaded.predict(births[:3])["p[1]"], peer.predict()[:3], atol=1e-7)
    assert np.isfinite(loaded.odds_ratios(interval="wald").select_dtypes(float).iloc[:, 0]).all()


@pytest.mark.parametrize("spline", ["ns(age, knots=c(25, 35))", "splines::ns(age, knots=c(25, 35))", "rcs(age, {})"])
def test_natural_splines_span_patsys(births, spline):
    low, high = births["age"].min(), births["age"].max()
    peer = smf.logit(f"low ~ 0 + cr(age, knots=[25, 35], lower_bound={low}, upper_bound={high})", births).fit(disp=0)
    assert bl.mle("low ~ " + spline.format(f"c({low}, 25, 35, {high})"), births).log_likelihood == pytest.approx(
        peer.llf
    )


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("cbind(s, f)", {}),
        ("cbind(s, n - s)", {}),
        ("s + f", {}),
        ("s / n", {"weights": "n"}),
        ("p", {"weights": "n"}),
        ("p", {"trials": "n"}),
        ("percent", {"trials": "n"}),
    ],
)
def test_counts_on_the_left(tmp_path, left, options):
    data = pd.DataFrame({"x": [0, 1, 2, 3], "s": [2, 7, 9, 16], "n": [20, 21, 17, 19]})
    data = data.assign(f=data.n - data.s, p=(data.s / data.n).round(3), percent=(data.s / data.n).map("{:.1%}".format))
    mle, expected = bl.mle(f"{left} ~ x", data, **options), bl.mle("s ~ x", data, trials="n")
    pd.testing.assert_frame_equal(mle.coefficients(), expected.coefficients())
    assert mle.log_likelihood == expected.log_likelihood
    assert bl.load(mle.save(tmp_path / "m.nc")).evaluate(data).log_loss == expected.evaluate(data).log_loss


@pytest.mark.parametrize("left", ["I(age > 29)", "age > 29", "(age >= 30)", "ifelse(age > 29, 1, 0)"])
def test_a_condition_on_the_left(births, tmp_path, left):
    made = births.assign(old=births["age"] > 29)
    mle, expected = bl.mle(f"{left} ~ change", births), bl.mle("old ~ change", made)
    pd.testing.assert_frame_equal(mle.coefficients(), expected.coefficients())
    assert bl.load(mle.save(tmp_path / "m.nc")).evaluate(births).log_loss == expected.evaluate(made).log_loss


def test_a_condition_keeps_its_training_median(births):
    mle, young = bl.mle("age > median(age) ~ change", births), births[births["age"] < 35]
    assert mle.evaluate(young).confusion.to_numpy()[1].sum() == (young["age"] > births["age"].median()).sum()


def test_lump_pools_rare_and_unseen_levels(births, tmp_path):
    births["ward"] = ["a"] * 25 + ["b"] * 25 + list("cdefghijkl")
    mle = bl.load(bl.mle("low ~ lump(ward, min=20)", births).save(tmp_path / "m.nc"))
    scored = mle.predict({"ward": ["a", "c", "new", None]})["p[1]"]
    np.testing.assert_allclose(scored, [births.low[:25].mean(), *[births.low[50:].mean()] * 2, np.nan])


def test_a_name_with_dashes_gets_a_hint(births):
    with pytest.raises(bl.InputError, match="`age-weight`"):
        bl.mle("low ~ age-weight", births.assign(**{"age-weight": births["change"]}))


def test_a_new_function_is_one_class(births, tmp_path, monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "above_least", None)

    class AboveLeast(Function):
        names = ("above_least",)

        def learn(self, rows):
            return rows.span()[:1]

        def apply(self, x):
            return x - self.state[0]

    mle = bl.load(bl.mle("low ~ above_least(age)", births).save(tmp_path / "m.nc"))
    expected = bl.mle(f"low ~ I(age - {births['age'].min()})", births)
    np.testing.assert_allclose(mle.coefficients(interval="wald")["mle"], expected.coefficients()["mle"])
    np.testing.assert_allclose(mle.predict({"age": 40})["p[1]"], expected.predict({"age": 40})["p[1]"])


@pytest.mark.parametrize(
    ("term", "in_r"),
    [
        ("ns(x, 3)", [0.470360437, 0.395913936, -0.083499774]),
        ("rcs(x, 4)", [4.392945681, 1.088218157, 0.387263037]),
        ("rcs(x)", [4.392945681, 1.105043548, 0.579440756, 0.147356021]),
    ],
)
def test_splines_have_rs_own_columns(term, in_r):
    """The second row, from R's splines and rms with x = exp((1:150 * 37) %% 101 / 50)."""
    at = np.arange(1, 151)
    table = prepare(f"y ~ {term}", {"x": np.exp(at * 37 % 101 / 50), "y": at % 2})
    np.testing.assert_allclose(table.spec.design(table.sample.values, 150)[1, 1:], in_r, atol=1e-8)
