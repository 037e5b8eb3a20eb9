import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from support import assert_pymc_has_the_same_likelihood, assert_routes_agree_with_pymc, codes, trial

import bayeslogit as bl

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link:UserWarning", "ignore:Numba will:UserWarning")
FORMULA = "y ~ x + g + offset(log(t))"


def exposed(rows=300):
    rng, data = np.random.default_rng(1), trial(rows).assign(x=lambda d: d.x.round(-1))
    data["t"] = rng.choice([1, 5, 40], rows)
    return data.assign(y=rng.binomial(1, expit(0.05 * data.x - 4 + np.log(data.t))))


def peer(data, terms="x + g"):
    return smf.glm(f"y ~ {terms}", data, family=sm.families.Binomial(), offset=np.log(data.t)).fit(tol=1e-12)


@pytest.mark.parametrize("rows", [300, 6000])  # the larger has its rows merged
def test_the_mle_its_predictions_and_crude_ratios_are_statsmodels(rows, tmp_path):
    data = exposed(rows)
    mle, theirs = bl.mle(FORMULA, data), peer(data)
    table = mle.coefficients().loc[["Intercept", "g[b]", "g[c]", "x"]]
    np.testing.assert_allclose(table[["mle", "mle_se"]].T, [theirs.params, theirs.bse], rtol=1e-5)
    np.testing.assert_allclose(bl.load(mle.save(tmp_path / "m.nc")).predict(data)["p[1]"], theirs.predict(), rtol=1e-6)
    ratios = mle.odds_ratios(crude=True)
    assert list(ratios.index) == ["x", "g[b]", "g[c]"]
    assert np.log(ratios.loc["x", "crude_mle"]) == pytest.approx(peer(data, "x").params["x"])
    assert mle.term_tests().loc["g", "statistic"] == pytest.approx(2 * (theirs.llf - peer(data, "x").llf))
    at_b = theirs.predict(data.assign(g="b"), offset=np.log(data.t)).mean()
    assert mle.risks("g").loc["risk[b]", "mle"] == pytest.approx(at_b)


def test_dask_and_many_levels_keep_the_offset():
    data = exposed(3000).assign(site=[f"s{i % 45:02}" for i in range(3000)])
    for source in (data, dd.from_pandas(data, 3)):
        mle = bl.mle("y ~ x + site + offset(log(t))", source)
        assert mle.log_likelihood == pytest.approx(peer(data, "x + site").llf)


def test_the_offsets_units_move_only_the_intercept():
    first, second = (bl.fit(FORMULA, exposed(40).assign(t=lambda d, k=k: k * d.t), seed=1) for k in (1, 1e9))
    shift = second.coefficients() - first.coefficients()
    np.testing.assert_allclose(shift[["mle", "posterior_mean"]].T, [[-np.log(1e9), 0, 0, 0]] * 2, atol=1e-5)


def test_a_named_intercept_prior_is_in_the_datas_units():
    fit = bl.fit(FORMULA, exposed(), prior=bl.priors.OddsRatio({"Intercept": (0.999, 1.001)}), seed=1)
    assert abs(fit.coefficients("wald").loc["Intercept", "posterior_mean"]) < 0.001


def test_every_route_follows_the_pymc_model():
    assert_pymc_has_the_same_likelihood(bl.fit(FORMULA, exposed(), seed=1))
    assert_routes_agree_with_pymc(FORMULA, exposed(120))


def test_the_limit_under_separation_keeps_the_offset():
    data = exposed().assign(y=lambda d: d.y * (d.g != "c"))
    table, rest = bl.mle(FORMULA, data).coefficients(), peer(data[data.g != "c"])
    assert table.loc["g[c]", "mle"] == -np.inf
    assert table.loc["x", ["mle", "mle_se"]].tolist() == pytest.approx([rest.params["x"], rest.bse["x"]], rel=1e-5)


def test_a_wide_offset_is_named_and_still_fitted():
    data = exposed().assign(t=lambda d: d.t * 20.0)
    mle = bl.mle("y ~ x + offset(t)", data)
    residuals = data.y - mle.predict(data)["p[1]"]
    assert codes(mle) == ["wide_offset"]
    assert [residuals.mean(), (residuals * data.x).mean()] == pytest.approx([0, 0], abs=1e-7)


def test_a_new_row_needs_its_offset():
    scored = bl.mle(FORMULA, exposed()).predict(pd.DataFrame({"x": 50, "g": "a", "t": [5, 0, np.nan]}))
    assert scored["p[1]"].isna().tolist() == [False, True, True]
    assert "undefined or infinite" in scored["note"][1]


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x + offset(log(t - 1))", {}, "infinite where 't' is 1"),
        ("y ~ x + offset(g)", {}, "categorical"),
        ("y ~ x * offset(t)", {}, "on its own"),
        ("y ~ x - offset(t)", {}, "on its own"),
        ("y ~ log(offset(t))", {}, "on its own"),
        ("y ~ x + offset(y)", {}, "also on the right"),
        ("k ~ x + offset(t)", {}, "softmax"),
        ("y ~ x + offset(t)", {"model": "lda"}, "discriminant"),
    ],
)
def test_bad_offsets_are_refused(formula, options, cause):
    with pytest.raises(bl.InputError, match=cause):
        bl.mle(formula, exposed(), **options)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ offset(log(t))"])
def test_the_report_and_cross_validation(formula, tmp_path):
    fit = bl.fit(formula, exposed(), seed=1)
    assert "+ log(t)</p>" in fit.report(tmp_path / "r.html").read_text()
    assert all(check.ok is not False for check in fit.checks() if "x" in formula)
    ranked = bl.cross_validate(formula, exposed(), folds=3, seed=1)
    assert set(ranked.table.dropna(subset="log_loss")["model"]) == {"logistic"}


@pytest.mark.parametrize("model", ["logistic", "ordinal"])
def test_profile_limits_hold_on_a_plateau(model):
    data = trial(72).assign(b=lambda d: 1 * (d.g == "b"), y=lambda d: d.y + (model == "ordinal") * (d.x > 55))
    mle = bl.mle("y ~ b + offset(500 * z)", data, model=model)
    for limit in mle.coefficients().loc["b", ["mle_lower", "mle_upper"]]:
        held = bl.mle(f"y ~ offset(500 * z + {limit} * b)", data, model=model)
        assert 2 * (mle.log_likelihood - held.log_likelihood) == pytest.approx(3.841459, abs=1e-3)
