"""Imputation, against exact answers, plain PyMC, statsmodels and what is known of simulated data."""

import json
from functools import cache

import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_hess
from support import codes, message, python

import bayeslogit as bl
from bayeslogit.cli import main
from bayeslogit.imputation.filler import Filler

FORMULA = "y ~ x * arm + z + g + log(dose)"
QUICK = {"missing": "impute", "imputations": 40}


def cohort(n=600, seed=0):
    """With its gaps, and without."""
    rng = np.random.default_rng(seed)
    z, arm, g, site = rng.normal(size=n), rng.integers(2, size=n), rng.choice(list("abc"), n), rng.integers(25, size=n)
    x, dose = 0.6 * z + rng.normal(size=n), rng.lognormal(0, 1, n)
    latent = -0.5 + (0.2 + 1.2 * arm) * x + 0.5 * z + 0.5 * (g == "b") + 0.3 * np.log(dose) + rng.logistic(size=n)
    columns = {"y": 1 * (latent > 0), "grade": np.digitize(latent, [-1, 1]), "x": x, "z": z, "arm": arm, "g": g}
    whole = pd.DataFrame(columns | {"dose": dose, "site": site, "proxy": x + rng.normal(0, 0.3, n)})
    holed = whole.assign(x=whole["x"].mask(rng.random(n) < expit(-1.5 + whole["y"] * (1 + z))))
    return holed.assign(**{name: whole[name].mask(rng.random(n) < 0.08) for name in ("g", "dose")}), whole


DATA, WHOLE = cohort()


@cache
def imputed():
    return bl.fit(FORMULA, DATA, missing="impute", seed=1)


def completions(result):
    return result._fitted.training_data.completions


def assert_near(table, other, errors):
    assert ((table["mle"] - other["mle"]).abs() / table["mle_se"]).max() < errors


def binary_table():
    rng = np.random.default_rng(3)
    z = rng.integers(2, size=1500)
    x = rng.binomial(1, 0.3 + 0.3 * z)
    y = rng.binomial(1, expit(-1 + 0.4 * x + 0.3 * z + x * z))
    return pd.DataFrame({"y": y, "z": z, "x": np.where(rng.random(1500) < 0.15 + 0.45 * y * z, np.nan, x)})


def joint(p, data, x, exp):
    """P(x | z) P(y | x, z)."""
    z, y = data["z"].to_numpy(), data["y"].to_numpy()
    of_x, of_y = p[4] + p[5] * z, p[0] + p[1] * x + p[2] * z + p[3] * x * z
    return exp(x * of_x + y * of_y) / (1 + exp(of_x)) / (1 + exp(of_y))


def observed_likelihood(p, data, exp=np.exp):
    """A gap is summed over."""
    return sum(joint(p, data, x, exp) * (data["x"] != 1 - x).to_numpy() for x in (0, 1))


def test_the_pooled_mle_is_that_of_the_observed_data():
    data = binary_table()

    def loss(p):
        return -np.log(observed_likelihood(p, data)).sum()

    best = optimize.minimize(loss, np.zeros(6)).x
    errors = np.sqrt(np.diag(np.linalg.inv(approx_hess(best, loss))))[:4]
    table = bl.mle("y ~ x * z", data, missing="impute").coefficients()
    assert (np.abs(table["mle"] - best[:4]) / errors).max() < 0.1
    assert table["mle_se"].to_numpy() == pytest.approx(errors, rel=0.04)
    assert np.abs(bl.mle("y ~ x * z", data).coefficients()["mle"] - best[:4]).max() > 3 * errors[2]


def test_the_posterior_under_a_strong_prior_is_plain_pymcs():
    """Imputing under a weaker prior than the posterior's would let the gaps count as data."""
    data = binary_table()
    cells = data.value_counts(dropna=False).reset_index()
    with pm.Model():
        p = pm.Normal("p", 0, [3, 0.15, 3, 0.15, 5, 5], shape=6)
        pm.Potential(
            "rows", (cells["count"].to_numpy() * pm.math.log(observed_likelihood(p, cells, pm.math.exp))).sum()
        )
        theirs = pm.sample(1500, chains=2, cores=1, random_seed=1, quiet=True).posterior["p"].to_numpy().reshape(-1, 6)
    ratio = float(np.exp(1.96 * 0.15))
    prior = bl.priors.OddsRatio({"x": (1 / ratio, ratio), "x:z": (1 / ratio, ratio)})
    fit = bl.fit("y ~ x * z", data, missing="impute", prior=prior, seed=1)
    table = fit.coefficients().loc[["x", "x:z"]]
    assert fit.diagnostics.ok
    assert fit.diagnostics.sampler == "imputing"
    assert (np.abs(table["posterior_mean"] - theirs[:, [1, 3]].mean(axis=0)) / table["posterior_sd"]).max() < 0.15
    assert table["posterior_sd"].to_numpy() == pytest.approx(theirs[:, [1, 3]].std(axis=0), rel=0.07)


@pytest.mark.parametrize("term", ["x:arm", "I(x^2)"])
def test_interactions_and_curves_are_not_flattened(term):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=8000), "arm": rng.integers(2, size=8000)})
    data["y"] = rng.logistic(size=8000) < -0.5 + data["x"] * (data["arm"] if term == "x:arm" else data["x"])
    data["x"] = data["x"].mask(rng.random(8000) < 0.5)
    row = bl.mle(f"y ~ x + arm + {term}", data, **QUICK).coefficients().iloc[-1]
    assert row["mle"] == pytest.approx(1, abs=0.15)  # chained equations give about half
    assert 0.3 < row["missing_information"] < 0.7


@pytest.mark.parametrize("kind", ["interaction", "spread"])
def test_no_effect_is_made_up_where_a_column_differs_between_arms(kind):
    rng = np.random.default_rng(1)
    a, arm, noise = rng.normal(size=8000), rng.integers(2, size=8000), rng.normal(size=8000)
    x = a * arm + noise / 2 if kind == "interaction" else noise * np.where(arm, 2, 0.5)
    whole = pd.DataFrame({"y": rng.logistic(size=8000) < x - 1, "a": a, "arm": arm, "x": x})
    data = whole.assign(x=whole["x"].mask(rng.random(8000) < np.where(arm, 0.6, 0.2)))
    ours = bl.mle("y ~ x + a * arm", data, missing="impute", imputations=100).coefficients()
    assert_near(ours, bl.mle("y ~ x + a * arm", whole).coefficients("wald"), 1.7)


def test_a_term_of_two_columns_stays_defined():
    data = DATA.assign(high=DATA["z"] + np.exp(DATA["x"]))
    assert np.isfinite(bl.mle("y ~ log(high - z)", data, **QUICK).coefficients()).all(axis=None)


def test_imputed_values_are_ones_that_the_column_has():
    data = DATA.assign(visits=np.random.default_rng(0).poisson(0.7, len(DATA))).astype({"visits": float})
    data.loc[::5, "visits"] = np.nan
    for block in completions(bl.mle(f"{FORMULA} + visits", data, **QUICK)):
        for name in ("x", "dose", "visits"):
            known = data[name].notna().to_numpy()
            assert np.array_equal(block.values[name][known], data[name][known])
            assert np.isin(block.values[name], data[name]).all()


def test_other_seeds_agree_to_the_stated_precision():
    first, second = (bl.mle("y ~ x * arm + z", DATA, missing="impute", seed=seed) for seed in (0, 1))
    assert first.to_dict()["imputation"]["error"] < 0.035
    assert not first.coefficients().equals(second.coefficients())
    assert_near(first.coefficients(), second.coefficients(), 0.12)
    again = [bl.mle("y ~ x", DATA, **QUICK).coefficients() for _ in range(2)]
    assert again[0].equals(again[1])


def test_units_row_order_and_reference_level_change_nothing():
    changed = DATA.sample(frac=1, random_state=0).assign(x=lambda d: 1e6 + 1000 * d["x"])
    ours = imputed().coefficients().loc[["x", "x:arm", "z"]]
    other = bl.mle(FORMULA, changed, missing="impute", reference={"g": "c"}).coefficients().loc[ours.index]
    assert_near(ours, other.mul([1000, 1000, 1], axis=0), 0.12)


def test_counted_rows_are_imputed_one_by_one():
    data = binary_table()
    counted = data.value_counts(dropna=False).reset_index()
    ours, theirs = (bl.mle("y ~ x * z", d, missing="impute", weights=w) for d, w in ((counted, "count"), (data, None)))
    assert ours.n_rows == len(counted)
    assert_near(ours.coefficients(), theirs.coefficients(), 0.12)
    assert ours.coefficients()["mle_se"].to_numpy() == pytest.approx(theirs.coefficients()["mle_se"], rel=0.04)


def test_one_gap_changes_almost_nothing():
    one = WHOLE.assign(x=WHOLE["x"].mask(WHOLE.index == 7))
    ours, theirs = bl.mle(FORMULA, one, missing="impute").coefficients(), bl.mle(FORMULA, WHOLE).coefficients("wald")
    assert_near(ours, theirs, 0.1)
    assert ours["mle_se"].to_numpy() == pytest.approx(theirs["mle_se"], rel=0.01)
    none = bl.mle(FORMULA, WHOLE, missing="impute")
    assert none.coefficients("wald").equals(theirs)
    assert none.predict(DATA)["p[1]"].notna().all()


def test_an_auxiliary_column_recovers_information():
    helped = bl.mle(FORMULA, DATA.assign(proxy=DATA["proxy"].mask(DATA.index < 30)), auxiliary=["proxy"], **QUICK)
    shares = [x.coefficients().loc["x:arm", "missing_information"] for x in (helped, imputed())]
    assert shares[0] < shares[1] / 2
    assert helped.predict(DATA.drop(columns="proxy"))["p[1]"].notna().all()
    swept = bl.mle("y ~ .", DATA[["y", "x", "z", "proxy"]], auxiliary="proxy", **QUICK)
    assert list(swept.coefficients().index) == ["Intercept", "x", "z"]


def test_sampling_weights_help_where_they_go_with_the_gaps():
    """Those with a high x were sought out, and then seldom measured. Only their weights show it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    sought = x + rng.normal(0, 0.5, 12_000) > 0
    data = pd.DataFrame({"y": rng.logistic(size=12_000) < x, "x": x, "w": np.where(sought, 1, 3)})
    data = data[rng.random(12_000) < 1 / data["w"]]
    lost = rng.random(len(data)) < np.where(data["w"] == 1, 0.6, 0.05)
    result = bl.mle("y ~ x", data.assign(x=data["x"].mask(lost)), survey=bl.Survey("w"), **QUICK)
    assert result.imputed_values().loc["x", "imputed"] == pytest.approx(
        np.average(data["x"][lost], weights=data["w"][lost]), abs=0.1
    )


def test_weights_that_the_outcome_explains_stay_out_of_a_categorical_columns_imputation():
    data = WHOLE.assign(g=WHOLE["g"].mask(WHOLE.index % 5 == 0), w=1 + 3 * (WHOLE["y"] == 0) + WHOLE["z"] ** 2)
    table = bl.mle("y ~ g + z", data, survey=bl.Survey("w"), **QUICK)._fitted.training("").observed
    assert [column.name for column in Filler(table)._columns] == ["g"]


def test_a_missing_outcome_is_not_imputed():
    result = bl.mle(FORMULA, DATA.assign(y=DATA["y"].mask(DATA.index < 20)), **QUICK)
    assert result.n_rows == len(DATA) - 20
    assert message(result, "dropped_rows") == "Dropped 20 of 600 rows for missing values: 'y' in 20."


def test_a_column_of_whole_groups_stays_one():
    rng = np.random.default_rng(0)
    beds = WHOLE["site"].map(dict(enumerate(rng.normal(size=25))))
    data = WHOLE.assign(beds=beds.mask((WHOLE["site"] < 5) | (WHOLE.index % 7 == 0)))
    result = bl.mle("y ~ z + beds + (1 | site)", data, **QUICK)
    for block in completions(result):
        assert (pd.Series(block.values["beds"]).groupby(data["site"]).nunique() == 1).all()
        assert np.array_equal(block.values["beds"][data["site"] >= 5], beds[data["site"] >= 5])


def test_imputations_keep_what_a_group_shares():
    rng = np.random.default_rng(0)
    shift = rng.normal(0, 2, 25)[WHOLE["site"]]
    data = WHOLE.assign(v=(shift + rng.normal(size=len(WHOLE))) * np.where(WHOLE.index % 3, 1, np.nan))
    for options in ({"formula": "y ~ v + (1 | site)"}, {"formula": "y ~ v", "clusters": "site"}):
        filled = [block.values["v"][::3] for block in completions(bl.mle(data=data, **options, **QUICK))]
        assert np.corrcoef(shift[::3], filled)[0, 1:].mean() > 0.8  # the known values have 0.86


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ x + z", {"model": "ordinal"}),
        ("grade ~ x + z", {}),
        ("y ~ x + z + (1 | site)", {}),
        ("y ~ x + z + offset(log(dose))", {"link": "cloglog"}),
        ("grade ~ x + z", {"model": "ordinal", "survey": bl.Survey("w", clusters="site")}),
    ],
)
def test_each_kind_of_study_is_fitted_saved_and_reported(formula, options, tmp_path):
    whole = WHOLE.assign(w=1 + WHOLE["arm"], y=WHOLE["y"] | (WHOLE["site"] % 5 == 0))
    data = whole.assign(x=whole["x"].mask(whole.index % 8 == 0))
    fit = bl.fit(formula, data, missing="impute", seed=1, **options)
    table, theirs = fit.coefficients(), bl.mle(formula, whole, **options).coefficients("wald")
    assert fit.diagnostics.ok
    assert_near(table, theirs, 1)
    assert (table["posterior_sd"] / table["mle_se"]).between(0.9, 1.2).all()
    assert ((table["posterior_median"] - table["mle"]).abs() < 0.3 * table["mle_se"]).all()
    assert fit.term_tests()["p_value"].max() < 0.1
    loaded = bl.load(fit.save(tmp_path / "model.nc", small_groups=True))
    assert loaded.predict(data[:20]).equals(fit.predict(data[:20]))
    assert loaded.mle.predict(data[:20]).equals(fit.mle.predict(data[:20]))
    assert loaded.mle.coefficients().equals(fit.mle.coefficients())
    assert "Information missing" in fit.report(tmp_path / "report.html").read_text()


def test_a_gap_in_a_new_row_is_averaged_over():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=20_000)})
    data["x"] = data["z"] + rng.normal(size=20_000)
    data["y"] = 1 * (rng.logistic(size=20_000) < 1.5 * data["x"] - 1)
    result = bl.mle("y ~ x + z", data.assign(x=data["x"].mask(data.index % 10 == 0)), **QUICK)
    new = pd.DataFrame({"z": [-1, 1, np.nan, 1], "x": [np.nan, np.nan, np.nan, 1]})
    scored, noise = result.predict(new), stats.norm.ppf((np.arange(999) + 0.5) / 999)
    risks = expit(1.5 * np.array([-1 + noise, 1 + noise, 2**0.5 * noise]) - 1)
    assert scored["p[1]"][:3].to_numpy() == pytest.approx(risks.mean(axis=1), abs=0.015)
    limits = scored[["lower[1]", "upper[1]"]].to_numpy()
    assert pytest.approx(np.quantile(risks, [0.025, 0.975], axis=1), abs=0.025) == limits[:3].T
    assert np.ptp(limits[3]) < 0.03
    assert scored["note"].str.contains("this is averaged over").tolist() == [True, True, True, False]
    assert result.predict(new[1:2]).iloc[0, :6].tolist() == pytest.approx(scored.iloc[1, :6].tolist())
    assert bl.mle("y ~ x + z", data).predict(new)["p[1]"].isna().sum() == 3


def test_a_saved_model_holds_no_values_of_rows(tmp_path):
    with h5py.File(imputed().save(tmp_path / "model.nc")) as file:
        held = np.concatenate([np.ravel(x) for name, x in file["model"].items() if name.startswith("predictor")])
    assert len(held) < len(DATA) * 2
    assert not np.isclose(held[:, None], DATA[["x", "z", "dose"]].to_numpy().ravel(), rtol=1e-9, atol=0).any()


def test_folds_are_imputed_without_their_outcomes():
    """The known values show a strong link. Imputed with its own outcome, a row with a gap would be easy to predict."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    data = pd.DataFrame({"y": rng.logistic(size=1000) < 5 * x, "x": np.where(np.arange(1000) % 2, x, np.nan)})
    honest = (np.log(2) + bl.mle("y ~ x", data).evaluate().log_loss) / 2
    compared = bl.cross_validate("y ~ x", data, ["logistic", "lda", "knn"], folds=4, seed=1, missing="impute")
    assert compared.table["log_loss"].to_numpy() == pytest.approx(honest, abs=0.03)
    fit = bl.fit("y ~ x", data, seed=1, **QUICK)
    assert [fit.evaluate_loo().log_loss, fit.evaluate(data).log_loss] == pytest.approx([honest] * 2, abs=0.01)
    assert fit.evaluate(data).source == "training rows"
    assert bl.compare({"x": fit, "none": bl.fit("y ~ 1", data, seed=1)}).winner == "x"


def copies(count=6):
    rng = np.random.default_rng(0)
    return [WHOLE.assign(x=WHOLE["x"] + DATA["x"].isna() * rng.normal(0, 1.5, len(DATA))) for _ in range(count)]


def test_tables_imputed_elsewhere_are_pooled_by_rubins_rules():
    fits = [smf.glm("y ~ x + z + g", one, family=sm.families.Binomial()).fit(tol=1e-12) for one in copies()]
    estimates, m = pd.DataFrame([fit.params for fit in fits]), len(fits)
    within, between = sum(fit.cov_params() for fit in fits) / m, estimates.cov() * (1 + 1 / m)
    total, value = within.loc["x", "x"] + between.loc["x", "x"], estimates["x"].mean()
    share = between.loc["x", "x"] / total
    degrees = (m - 1) / share**2
    fit = bl.fit("y ~ x + z + g", copies(), seed=1)
    row = fit.coefficients().loc["x"]
    wanted = [
        value,
        total**0.5,
        value + stats.t.ppf(0.975, degrees) * total**0.5,
        share + (1 - share) * 2 / (degrees + 3),
    ]
    assert row[["mle", "mle_se", "mle_upper", "missing_information"]].tolist() == pytest.approx(wanted, rel=1e-4)
    assert row["posterior_upper"] - row["posterior_lower"] == pytest.approx(
        row["mle_upper"] - row["mle_lower"], rel=0.1
    )
    g = ["g[T.b]", "g[T.c]"]
    inverse, q = np.linalg.inv(within.loc[g, g]), estimates[g].mean()
    statistic = q @ inverse @ q / 2 / (1 + np.trace(between.loc[g, g] @ inverse) / 2)
    assert fit.term_tests().loc["g", "statistic"] == pytest.approx(statistic, rel=1e-4)
    assert codes(fit) == ["few_imputations"]
    assert fit.odds_ratios(crude=True).loc["x", ["crude_mle", "crude_median"]].notna().all()
    assert "same_imputations" in codes(bl.mle("y ~ x", [*copies(), copies()[0]]))


def test_a_prior_with_no_chain_of_its_own_is_mixed_over_tables():
    fit = bl.fit("y ~ x + z", DATA, missing="impute", imputations=20, sampler="nuts", draws=400, seed=1)
    table = fit.coefficients()
    assert fit.diagnostics.sampler == "mixture"
    assert fit.idata.posterior["coefficient"].shape == (4, 400, 3)
    assert (table["posterior_sd"] / table["mle_se"]).between(0.9, 1.15).all()


def test_separation_leaves_a_posterior_and_no_mle():
    data = DATA.assign(rare=(DATA["y"] == 1) & (DATA.index < 20))
    fit = bl.fit("y ~ x + rare", data, missing="impute", seed=1)
    assert not fit.mle.exists
    assert "separation" in codes(fit)
    assert fit.diagnostics.ok
    assert 3 < fit.odds_ratios()["median"].iloc[-1] < 300


def test_chains_that_cannot_settle_say_so():
    """With nine tenths of a column missing, each imputation is much like the last."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    data = pd.DataFrame(
        {"z": z, "x": np.where(z < -1.2, rng.normal(size=3000), np.nan), "y": rng.logistic(size=3000) < z}
    )
    fit = bl.fit("y ~ x + z", data, missing="impute", imputations=200, seed=1)
    assert not fit.trusted
    assert "imputations=" in str(fit.diagnostics)


def test_the_report_sets_the_complete_rows_beside_the_imputed(tmp_path):
    page = imputed().report(tmp_path / "report.html", per={"z": 1}).read_text()
    complete = bl.mle(FORMULA, DATA)
    assert f"The {complete.n_rows} complete rows" in page
    assert f"{complete.odds_ratios().loc['z', 'mle']:.2f} <span>" in page
    assert all(f"Known and imputed values of {name}." in page for name in ("x", "g", "dose"))
    values = imputed().imputed_values()
    assert values.loc["x", ["gaps", "known"]].tolist() == pytest.approx([DATA["x"].isna().sum(), DATA["x"].mean()])
    assert values.loc["x", "imputed"] == pytest.approx(WHOLE["x"][DATA["x"].isna()].mean(), abs=0.25)
    counted = imputed().table().frame.query("Predictor == 'g'")["Total"].astype(int)
    assert counted.sum() == DATA["g"].count()


@pytest.mark.parametrize(
    ("formula", "data", "options", "said"),
    [
        ("y ~ x + z", DATA.assign(x=np.nan), {}, "'x' has no value in any of 600 rows"),
        ("y ~ g + z", DATA.assign(g=DATA["g"][:9]), {}, "'g' has a value in only"),
        ("y ~ x", DATA.assign(proxy=None), {"auxiliary": ["proxy"]}, "'proxy' has no value"),
        ("y ~ x + z + v", DATA.assign(v=DATA["x"] + DATA["z"]), {}, "determine each other"),
        ("y ~ C(v)", DATA.assign(v=(DATA.index % 70).where(DATA["x"].notna())), {}, "at most 60"),
        ("y ~ x", DATA.assign(x=DATA["x"].mask(DATA["y"] == 1)), {}, "known in no row where 'y' is 1"),
        ("y ~ x", DATA.assign(v=DATA.index.map("p{}".format)), {"auxiliary": ["v"]}, "text. Leave it out of auxiliary"),
        ("y ~ x", DATA, {"auxiliary": ["x"]}, "in the model already"),
        ("y ~ x", DATA, {"auxiliary": ["proxi"]}, "Nearest: 'proxy'"),
        ("y ~ x", DATA, {"missing": "drop", "auxiliary": ["z"]}, "only help to impute"),
        ("y ~ x", DATA, {"missing": "mean"}, "'drop' and 'impute'"),
        ("y ~ x", DATA, {"imputations": 5}, "from 20"),
        ("y ~ x", DATA, {"model": "lda"}, "not for linear discriminant"),
        ("y ~ x", DATA, {"matched": "site"}, "not for matched sets"),
        ("y ~ x", [WHOLE], {"missing": "drop"}, "two or more copies"),
        ("y ~ x", [WHOLE, WHOLE[1:]], {"missing": "drop"}, "Table 2 of the list differs from the first in its rows"),
        ("y ~ g", [WHOLE, WHOLE.replace("a", "d")], {"missing": "drop"}, "levels or the type of 'g'"),
    ],
)
def test_what_cannot_be_imputed_is_refused(formula, data, options, said):
    with pytest.raises(bl.InputError, match=said):
        bl.mle(formula, data, **{"missing": "impute"} | options)


def test_what_needs_one_table_is_withheld_by_name():
    for call in (imputed().loo, imputed().to_arviz, lambda: imputed().pymc_model):
        with pytest.raises(bl.InputError, match="withheld where gaps are imputed"):
            call()
    assert np.isnan(imputed().mle.aic)
    with pytest.raises(bl.InputError, match="imputed elsewhere"):
        bl.cross_validate("y ~ x", copies())


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("gaps.csv", index=False)
    options = ["--missing", "impute", "--auxiliary", "proxy", "--imputations", "40", "--mle", "--json"]
    assert main(["fit", "gaps.csv", FORMULA, *options, "--save", "model.nc"]) == 0
    facts = json.loads(capsys.readouterr().out)["imputation"]
    assert (facts["count"], facts["auxiliary"], facts["filled"]["x"]) == (40, ["proxy"], DATA["x"].isna().sum())
    script = "import sys, bayeslogit as bl\n"
    script += "print(bl.load('model.nc').score_file('gaps.csv', 'out.csv'), 'pymc' in sys.modules)"
    assert python("-c", script).stdout.endswith(f"unscored=0, noted={DATA.isna().any(axis=1).sum()}) False\n")
    for at, one in enumerate(copies(3)):
        one.to_csv(f"{at}.csv")
    assert main(["fit", "0.csv", "y ~ x", "--mle", "--copies", "1.csv", "2.csv"]) == 0
    assert "Pooled over 3 tables" in capsys.readouterr().out
