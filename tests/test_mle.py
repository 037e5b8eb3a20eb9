"""The MLE against closed forms, statsmodels and brute force."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from support import codes, message, python, trial

import bayeslogit as bl
from bayeslogit.estimation import maximum, separation
from bayeslogit.formula import design as designs
from bayeslogit.likelihood.coded import CodedDesign

TABLE = pd.DataFrame({"exposed": [0, 1], "ill": [6, 15], "people": [40, 35]})


def glm(formula, data, **options):
    return smf.glm(formula, data, family=sm.families.Binomial(), **options).fit(tol=1e-13)


def test_four_heads_in_ten():
    mle = bl.mle("heads ~ 1", {"heads": [1] * 4 + [0] * 6})
    assert special.expit(mle.coefficients().loc["Intercept", "mle"]) == pytest.approx(0.4)
    assert mle.predict(pd.DataFrame(index=[0]))["p[1]"].item() == pytest.approx(0.4)


def test_a_two_by_two_table():
    mle = bl.mle("ill ~ exposed", TABLE, trials="people")
    row = mle.coefficients().loc["exposed"]
    assert np.exp(row["mle"]) == pytest.approx(15 * 34 / (20 * 6))
    assert row["mle_se"] == pytest.approx(np.sqrt(1 / 6 + 1 / 34 + 1 / 15 + 1 / 20))
    assert mle.deviance == pytest.approx(0, abs=1e-9)
    assert mle.risks("exposed")["mle"].tolist()[:4] == pytest.approx(
        [6 / 40, 15 / 35, 15 / 35 - 6 / 40, 15 / 35 / (6 / 40)]
    )
    ratio = mle.risks("exposed").loc["ratio[1]"]
    katz = np.sqrt(1 / 15 - 1 / 35 + 1 / 6 - 1 / 40)
    assert np.log(ratio["mle_upper"] / ratio["mle"]) == pytest.approx(1.959964 * katz, rel=1e-4)


@pytest.mark.parametrize("rows", [300, 60_000])
def test_estimates_criteria_and_predictions_match_statsmodels(rows):
    data = trial(rows)
    mle, theirs = bl.mle("y ~ g + x * z", data), glm("y ~ g + x * z", data)
    table = mle.coefficients(interval="wald")
    np.testing.assert_allclose(table[["mle", "mle_se"]].T, [theirs.params, theirs.bse], rtol=1e-6)
    np.testing.assert_allclose(table[["mle_lower", "mle_upper"]], theirs.conf_int(), rtol=1e-5)
    assert [mle.log_likelihood, mle.deviance, mle.aic, mle.bic] == pytest.approx(
        [theirs.llf, theirs.deviance, theirs.aic, theirs.bic_llf]
    )
    expected = theirs.get_prediction(data.head()).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]]
    np.testing.assert_allclose(mle.predict(data.head())[["p[1]", "lower[1]", "upper[1]"]], expected, rtol=1e-5)


def test_counts_match_statsmodels():
    data = pd.DataFrame({"dose": range(6), "dead": [0, 2, 9, 7, 16, 20], "n": [20, 19, 22, 15, 20, 20]})
    theirs, mle = glm("dead + I(n - dead) ~ dose", data), bl.mle("dead ~ dose", data, trials="n")
    assert [mle.log_likelihood, mle.deviance, mle.aic] == pytest.approx([theirs.llf, theirs.deviance, theirs.aic])


def test_weighted_rows_of_counts_are_repeated_rows():
    data = TABLE.assign(times=[3, 2])
    weighted = bl.mle("ill ~ 1", data, trials="people", weights="times")
    repeated = bl.mle("ill ~ 1", data.loc[data.index.repeat(data["times"])], trials="people")
    assert [weighted.log_likelihood, weighted.deviance] == pytest.approx([repeated.log_likelihood, repeated.deviance])


def test_profile_limits_are_where_the_likelihood_has_fallen():
    data = trial(45, seed=3)
    mle, design = bl.mle("y ~ x + z", data), sm.add_constant(data[["x", "z"]])
    for limit in mle.coefficients().loc["z", ["mle_lower", "mle_upper"]]:
        held = sm.GLM(data["y"], design[["const", "x"]], sm.families.Binomial(), offset=limit * data["z"]).fit(
            tol=1e-13
        )
        assert 2 * (mle.log_likelihood - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


def test_term_tests_respect_interactions():
    data = trial()
    tests = bl.mle("y ~ x + g * z", data).term_tests()
    pairs = {"x": ("x + g * z", "g * z"), "g": ("x + g + z", "x + z"), "g:z": ("x + g * z", "x + g + z")}
    for term, (larger, smaller) in pairs.items():
        big, small = glm(f"y ~ {larger}", data), glm(f"y ~ {smaller}", data)
        statistic, df = 2 * (big.llf - small.llf), big.df_model - small.df_model
        assert tests.loc[term].tolist() == pytest.approx([df, statistic, stats.chi2.sf(statistic, df)])


def test_softmax_matches_statsmodels_whatever_its_labels():
    data = trial().assign(k=lambda frame: frame["k"].map({"low": 5, "mid": 10, "top": 20}))
    mle, theirs = bl.mle("k ~ x + z", data), smf.mnlogit("k ~ x + z", data).fit(disp=False, tol=1e-12)
    assert mle.classes == (5, 10, 20)
    for column, expected in {"mle": theirs.params, "mle_se": theirs.bse}.items():
        np.testing.assert_allclose(mle.coefficients()[column], expected.to_numpy().T.ravel(), rtol=1e-6)
    columns = ["p[5]", "p[10]", "p[20]"]
    np.testing.assert_allclose(
        bl.mle("k ~ x + z", data, reference={"k": 10}).predict(data)[columns], theirs.predict(), atol=1e-8
    )


def test_logistic_refuses_three_classes_until_the_event_is_named():
    data = trial()
    with pytest.raises(bl.InputError, match=r"'low', 'mid' and 'top'.*event="):
        bl.mle("k ~ x", data, model="logistic")
    against_rest = bl.mle("k ~ x", data, event="top").coefficients()["mle"]
    np.testing.assert_allclose(against_rest, glm("t ~ x", data.assign(t=1 * (data["k"] == "top"))).params, rtol=1e-6)


@pytest.mark.parametrize("labels", [(False, True), ("No", "Yes"), ("control", "case"), (1, 2)])
def test_the_event_is_the_one_that_people_mean(labels):
    data = trial()
    mle = bl.mle("y ~ x", data.assign(y=[labels[y] for y in data["y"]]))
    assert mle.event == labels[1]
    assert mle.coefficients().loc["x", "mle"] == pytest.approx(glm("y ~ x", data).params["x"])
    assert mle.predict({"x": [0.0, 100.0]})["prediction"].tolist() == list(labels)


def test_wild_scales_and_wild_rows():
    data = trial()
    scaled = bl.mle("y ~ x + z", data.assign(x=1e9 * data["x"], z=1e-7 * data["z"]))
    assert not scaled.notices
    np.testing.assert_allclose(scaled.coefficients()["mle"] * [1, 1e9, 1e-7], glm("y ~ x + z", data).params, rtol=1e-7)
    wild = bl.mle("y ~ z", pd.concat([data, pd.DataFrame({"z": [-9e3, 9e3], "y": [1, 0]})]))
    intercept, slope = glm("y ~ z", data).params
    assert wild.coefficients()["mle"].tolist() == pytest.approx([intercept, slope])
    assert wild.evaluate({"z": [9e3], "y": [1]}).log_loss == pytest.approx(-intercept - 9e3 * slope)


def test_a_cubic_in_calendar_years_is_not_aliased():
    data = trial().assign(t=lambda frame: np.round(frame["z"]), year=lambda frame: 2010 + frame["t"])
    raw, centred = bl.mle("y ~ year + I(year^2) + I(year^3)", data), glm("y ~ t + I(t**2) + I(t**3)", data)
    assert raw.log_likelihood == pytest.approx(centred.llf, abs=1e-6)


def test_the_later_aliased_column_is_dropped():
    data = trial().round(2).assign(total=lambda frame: (frame["x"] + frame["z"]).round(2), one=0.1)
    mle, theirs = bl.mle("y ~ x + z + total + one", data), glm("y ~ x + z", data)
    table, ratios = mle.coefficients(), mle.odds_ratios()["mle"]
    assert "'total' and 'one'" in message(mle, "aliased")
    assert table.loc[["total", "one"]].isna().all(axis=None)
    assert [*table["mle"][:3], mle.aic] == pytest.approx([*theirs.params, theirs.aic])
    assert ratios.tolist() == pytest.approx([*np.exp(theirs.params[1:]), np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize("empty", ["a", "c"])
def test_an_empty_cell_borrows_nothing(empty):
    data = trial().assign(t=lambda frame: 1 * (frame["z"] > 0)).query(f"not (g == '{empty}' and t == 1)")
    fit = bl.fit("y ~ g * t", data, seed=1)
    ratios = fit.odds_ratios()
    assert fit.mle.exists
    assert ratios.loc[f"t | g={empty}"].isna().all()
    assert ratios.loc["t | g=b", "mle"] == pytest.approx(np.exp(glm("y ~ t", data.query("g == 'b'")).params["t"]))
    assert fit.risks("t").loc["risk[1]"].isna().all()
    assert fit.risks("t").loc["risk[0]"].notna().all()
    assert (fit.predict({"g": [empty, "b"], "t": [1, 1]})["note"] != "").tolist() == [True, False]


def test_more_columns_than_rows_leaves_only_the_posterior():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(8, 12))).add_prefix("x").assign(y=[0, 1] * 4)
    fit = bl.fit("y ~ .", data, seed=1)
    assert not fit.mle.exists
    assert codes(fit) == ["too_many_columns"]
    assert fit.coefficients()["mle"].isna().all()
    assert fit.coefficients()["posterior_sd"].gt(0).all()


def test_complete_separation():
    data = pd.DataFrame(
        {"load": np.arange(1.0, 13), "width": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8], "y": [0] * 6 + [1] * 6}
    )
    mle = bl.mle("y ~ load", data)
    table = mle.coefficients()
    assert not mle.exists
    assert "'load'" in message(mle, "separation")
    assert table["mle"].tolist() == [-np.inf, np.inf]
    assert mle.log_likelihood == pytest.approx(0, abs=1e-9)
    with pytest.raises(bl.InputError, match="Separation"):
        mle.predict(data)
    slope = table.loc["load", "mle_lower"]
    best = optimize.minimize_scalar(
        lambda a: -stats.bernoulli.logpmf(data["y"], special.expit(slope * (data["load"] - a))).sum(), (6, 7)
    )
    assert best.fun == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=1e-4)
    assert np.isnan(bl.mle("y ~ load + width", data).coefficients().loc["width", "mle"])


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = bl.mle("ill ~ exposed", TABLE.assign(ill=[0, 15]), trials="people").coefficients()
    assert np.exp(table["firth"]).tolist() == pytest.approx([0.5 / 40.5, 15.5 / 20.5 / (0.5 / 40.5)], rel=1e-6)


@pytest.mark.parametrize("rows", [200, 50_000])
def test_quasi_separation_leaves_the_others_their_limits(rows):
    data = trial(rows)
    data.loc[:2, ["g", "y"]] = "rare", 0
    mle, rest = bl.mle("y ~ g + x", data), glm("y ~ g + x", data[3:])
    table = mle.coefficients()
    assert table.loc["g[rare]", "mle"] == -np.inf
    assert f"for 3 of {rows:,}" in message(mle, "separation")
    np.testing.assert_allclose(table.drop("g[rare]")[["mle", "mle_se"]].T, [rest.params, rest.bse], rtol=1e-6)
    assert mle.odds_ratios().loc["g[rare]", "mle"] == 0


def test_one_overlapping_pair_is_not_separation():
    x = np.concatenate([np.linspace(-50, -1, 500), [1e-3, -1e-3], np.linspace(1, 50, 500)])
    assert bl.mle("y ~ x", {"x": x, "y": np.arange(1002) > 500}).exists


def test_softmax_separation_keeps_the_classes_that_overlap():
    iris = bl.datasets.load("iris")
    table = bl.mle("species ~ petal_length", iris, reference={"species": "versicolor"}).coefficients()
    two = glm("v ~ petal_length", iris[50:].assign(v=[0] * 50 + [1] * 50))
    assert table.loc["setosa", "mle"].tolist() == [np.inf, -np.inf]
    np.testing.assert_allclose(table.loc["virginica", "mle"], two.params, rtol=1e-6)


def test_models_past_the_limits_are_refused():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(900, 400))).add_prefix("x").assign(y=np.arange(900) % 12)
    for model, cause in {"softmax": "4,411 coefficients", "qda": "12 covariances", "lda": "4 GB"}.items():
        with pytest.raises(bl.InputError, match=cause):
            bl.fit("y ~ .", data, model=model)


def test_the_mle_imports_neither_pymc_nor_matplotlib():
    script = """import sys, bayeslogit as bl
for model in ("softmax", "lda", "qda"):
    str(bl.mle("species ~ sepal_width", bl.datasets.load("iris"), model=model))
print(sorted({"pymc", "pytensor", "matplotlib"} & set(sys.modules)))"""
    assert python("-c", script).stdout == "[]\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "logit"}, "Nearest: 'logistic'"),
        ({"shares": {0: 0.5, 1: 0.5}}, "apply to LDA and QDA"),
        ({"model": "lda", "shares": {0: 0.5, 1: 0.2}}, "sum of 1"),
        ({"model": "lda", "covariance": "n"}, "unbiased"),
        ({"sampler": "gibbs"}, "nuts"),
        ({"draws": 0}, "draws is 0"),
        ({"draws": 10**9}, "limit"),
        ({"seed": -1}, "seed"),
        ({"prior": "flat"}, "bl.priors"),
        ({"model": "qda", "prior": bl.priors.Normal()}, "conjugate"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(bl.InputError, match=cause):
        bl.fit("y ~ x", trial(), **options)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + site + ward",
        "y ~ 0 + site + x",
        "k ~ x + site",
        "y ~ x + site + twin",
        "y ~ twin + site + I(x + 2000) + I((x + 2000)^2)",
        "ordered ~ x + site",
    ],
)
def test_codes_give_what_dense_columns_do(formula, monkeypatch):
    rng = np.random.default_rng(0)
    data = trial(2500).assign(site=rng.integers(45, size=2500), ward=rng.integers(50, size=2500))
    data = data.assign(y=data.y * (data.site != 3), twin=data.site % 4).astype({"site": "category", "ward": "category"})
    data["ordered"], model = data["y"] + (data["z"] > 0), "ordinal" if formula.startswith("ordered") else "auto"
    coded = bl.mle(formula, data, model=model)
    assert isinstance(coded._fitted.training_data.problem.data.parts.parts[0].design, CodedDesign)
    monkeypatch.setattr(designs, "MANY_LEVELS", 10**6)
    dense = bl.mle(formula, data, model=model)
    assert isinstance(dense._fitted.training_data.problem.data.parts.parts[0].design, np.ndarray)
    pd.testing.assert_frame_equal(coded.coefficients("wald"), dense.coefficients("wald"), rtol=1e-5, atol=1e-6)
    pd.testing.assert_frame_equal(coded.term_tests(), dense.term_tests(), rtol=1e-5)
    assert coded.notices == dense.notices


@pytest.mark.parametrize("seed", range(8))
def test_shortcuts_under_separation_agree_with_the_whole_programme(seed, monkeypatch):
    """Small levels lack one outcome or another. Now and then the reference is one of them."""
    rng = np.random.default_rng(seed)
    shares = rng.permutation(0.7 ** np.arange(12))
    data = trial(250, seed).assign(site=rng.choice(list("abcdefghijkl"), 250, p=shares / shares.sum()))
    formula, link = f"{'k' if seed % 4 == 3 else 'y'} ~ x + site", "cloglog" if seed == 2 else "logit"
    quick = bl.mle(formula, data, link=link)
    found = quick.coefficients()
    assert quick._fitted.training_data.surface.separation.edges is not None or seed % 4 == 3
    monkeypatch.setattr(maximum, "RUNNING", np.inf)
    monkeypatch.setattr(separation._Cone, "edges", lambda cone: None)
    whole = bl.mle(formula, data, link=link)
    assert quick.notices == whole.notices
    pd.testing.assert_frame_equal(found, whole.coefficients(), rtol=1e-4, atol=1e-4)
