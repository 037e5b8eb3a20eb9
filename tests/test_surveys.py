"""Surveys and clustered rows, against statsmodels, closed forms and the linearisation written out by hand."""

import json
import re
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import codes, message

import bayeslogit as bl
from bayeslogit.cli import main

DESIGN = bl.Survey(weights="w", strata="region", clusters="town")
FORMULA = "y ~ x + g"
pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.SpecificationWarning")


def sample(regions=30, towns=4, size=10, seed=0):
    """Towns are numbered within regions, and weights depend on the outcome."""
    rng = np.random.default_rng(seed)
    place = np.repeat(np.arange(regions * towns), size)
    x, g = rng.normal(size=len(place)) + rng.normal(size=regions * towns)[place], rng.choice(list("abc"), len(place))
    latent = 0.6 * x + 0.5 * (g == "b") + rng.normal(0, 0.8, regions * towns)[place] + rng.logistic(size=len(x))
    data = pd.DataFrame({"y": (latent > 0.5) * 1, "k": np.digitize(latent, [-0.7, 1]), "x": x, "g": g})
    return data.assign(region=place // towns, town=place % towns, w=rng.uniform(50, 200, len(x)) * (1 + data["y"]))


@cache
def posterior():
    return bl.fit(FORMULA, sample(), survey=DESIGN, seed=1)


def linearised(data, influences):
    """The covariance of a total over repeated surveys, from each row's part in it."""
    totals = pd.DataFrame(np.asarray(influences)).groupby([data["region"].to_numpy(), data["town"].to_numpy()]).sum()
    return sum(len(own) * np.atleast_2d(np.cov(own.T)) for _, own in totals.groupby(level=0))


def by_hand(data, model, estimate):
    """From a statsmodels model's own score for each row."""

    def scores(point):
        return data[["w"]].to_numpy() * model.score_obs(point)

    bread = np.linalg.inv(
        sm.tools.numdiff.approx_fprime(estimate, lambda x: scores(x).sum(axis=0), 1e-4, centered=True)
    )
    assert np.abs(bread @ scores(estimate).sum(axis=0)).max() < 1e-5
    return linearised(data, scores(estimate) @ bread.T)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_survey_is_the_linearisation_by_hand(link):
    data = sample()
    table = bl.mle("y ~ g + x", data, survey=DESIGN, link=link).coefficients()
    errors = np.sqrt(np.diag(by_hand(data, getattr(smf, link)("y ~ g + x", data), table["mle"].to_numpy())))
    np.testing.assert_allclose(table["mle_se"], errors, rtol=1e-4)
    np.testing.assert_allclose(table["mle_upper"] - table["mle"], stats.t.ppf(0.975, 90) * errors, rtol=1e-4)


def test_softmax_and_ordinal_surveys_are_too():
    data = sample()
    table = bl.mle("k ~ x", data, survey=DESIGN, model="softmax").coefficients()
    covariance = by_hand(data, smf.mnlogit("k ~ x", data), table["mle"].to_numpy())
    np.testing.assert_allclose(table["mle_se"], np.sqrt(np.diag(covariance)), rtol=1e-4)
    table = bl.mle("k ~ x", data, survey=DESIGN, model="ordinal").coefficients()
    low, high, slope = table.loc[["cut[0|1]", "cut[1|2]", "x"], "mle"]
    covariance = by_hand(
        data, OrderedModel(data["k"], data[["x"]], distr="logit"), np.r_[slope, low, np.log(high - low)]
    )
    np.testing.assert_allclose(table.loc[["x", "cut[0|1]"], "mle_se"], np.sqrt(np.diag(covariance))[:2], rtol=1e-3)


def test_clusters_match_statsmodels_and_counted_rows_match_expanded_ones():
    data = sample().assign(place=lambda d: d["region"] * 4 + d["town"], x=lambda d: d["x"].round())
    robust = {"groups": data["place"], "use_correction": False}
    theirs = smf.logit("y ~ x", data).fit(disp=0, cov_type="cluster", cov_kwds=robust)
    ours = bl.mle("y ~ x", data, clusters="place").coefficients()
    np.testing.assert_allclose(ours["mle_se"], theirs.bse * np.sqrt(120 / 119), rtol=1e-6)
    trials = data.groupby(["place", "x"])["y"].agg(y="sum", n="size").reset_index()
    counted = data.value_counts(["place", "x", "y"]).reset_index()
    for other in (
        bl.mle("y ~ x", trials, trials="n", clusters="place"),
        bl.mle("y ~ x", counted, weights="count", clusters="place"),
    ):
        pd.testing.assert_frame_equal(other.coefficients(), ours, rtol=1e-6)


def test_rows_outside_the_subset_or_with_gaps_still_count_in_the_design():
    data = sample()
    inside = (data["x"] > 0.8) & (data["g"] != "c")
    part = bl.Survey("w", "region", "town", subset="x > 0.8 & g != 'c'")
    table = bl.mle("y ~ x", data, survey=part).coefficients()
    covariance = by_hand(data.assign(w=data["w"] * inside), smf.logit("y ~ x", data), table["mle"].to_numpy())
    np.testing.assert_allclose(table["mle_se"], np.sqrt(np.diag(covariance)), rtol=1e-4)
    for same in (data.assign(x=data["x"].where(inside)), data.assign(w=data["w"] * inside)):
        pd.testing.assert_frame_equal(bl.mle("y ~ x", same, survey=DESIGN).coefficients(), table, rtol=1e-6)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-9, 9))
def test_the_scale_of_weights_the_order_of_rows_and_the_names_of_clusters_change_nothing(seed, power):
    data = sample(8, 3, 12, seed)
    other = data.assign(w=data["w"] * 10**power, town=data["region"].astype(str) + "/" + data["town"].astype(str))
    first, second = (bl.mle(FORMULA, x, survey=DESIGN) for x in (data, other.sample(frac=1, random_state=seed)))
    for method in (lambda fit: fit.coefficients(), lambda fit: fit.risks("g"), lambda fit: fit.term_tests()):
        pd.testing.assert_frame_equal(method(first), method(second), rtol=1e-5)


def test_risks_of_a_lone_factor_are_the_weighted_shares_with_their_design_errors():
    data = sample()
    own = data["w"] * (data["g"] == "a")
    share = own @ data["y"] / own.sum()
    error = np.sqrt(linearised(data, own * (data["y"] - share) / own.sum()).item()) / share / (1 - share)
    row = bl.mle("y ~ g", data, survey=DESIGN).risks("g").iloc[0]
    reach = stats.t.ppf(0.975, 90) * error
    assert row[["mle", "mle_lower", "mle_upper"]].tolist() == pytest.approx(
        expit(logit(share) + np.array([0, -reach, reach])), rel=1e-4
    )


def test_term_tests_are_adjusted_wald_tests():
    data = sample()
    fit = bl.mle("y ~ g + x", data, survey=DESIGN)
    estimate = fit.coefficients()["mle"].to_numpy()
    covariance = by_hand(data, smf.logit("y ~ g + x", data), estimate)[1:3, 1:3]
    statistic = estimate[1:3] @ np.linalg.solve(covariance, estimate[1:3]) * 89 / 90 / 2
    assert fit.term_tests().loc["g"].tolist() == pytest.approx([2, statistic, stats.f.sf(statistic, 2, 89)], rel=1e-3)
    with_both = bl.mle("y ~ g * x", data, survey=DESIGN).term_tests()
    pd.testing.assert_frame_equal(with_both.loc[["g", "x"]], fit.term_tests(), rtol=1e-4)


@pytest.mark.parametrize(("outcome", "model"), [("y", "logistic"), ("k", "softmax"), ("k", "ordinal")])
def test_the_posterior_has_the_designs_spread(outcome, model):
    fit = bl.fit(f"{outcome} ~ x + g", sample(), survey=DESIGN, model=model, seed=1)
    table = fit.coefficients()
    assert fit.diagnostics.ok
    np.testing.assert_allclose(table["posterior_sd"], table["mle_se"], rtol=0.07)
    assert ((table["posterior_mean"] - table["mle"]).abs() / table["mle_se"]).max() < 0.2
    assert "pseudo-posterior" in str(fit)


def test_few_clusters_widen_the_limits_and_withhold_a_test_that_they_cant_bear():
    data = sample(1, 4, 150).assign(g=lambda d: np.arange(len(d)) % 5)
    fit = bl.mle("y ~ x + C(g)", data, clusters="town")
    table = fit.coefficients()
    assert ((table["mle_upper"] - table["mle"]) / table["mle_se"]).min() >= stats.t.ppf(0.975, 3) - 1e-9
    assert "3 degrees" in message(fit, "few_clusters")
    assert fit.term_tests()["p_value"].isna().tolist() == [False, True]


def test_metrics_are_weighted_and_hold_out_whole_clusters():
    data, fit = sample(), posterior()
    weighted = roc_auc_score(data["y"], fit.predict(data)["p[1]"], sample_weight=data["w"])
    assert fit.evaluate().auc == pytest.approx(weighted, abs=1e-3)
    assert "held-out clusters" in str(fit.evaluate_loo())
    assert bl.compare({"both": fit, "g": bl.fit("y ~ g", data, survey=DESIGN, seed=1)}).winner == "both"
    # Only a neighbour from the same cluster could tell anything here.
    rng, place = np.random.default_rng(0), np.arange(1500) // 10
    copies = pd.DataFrame({"y": rng.integers(2, size=150)[place], "x": rng.normal(size=150)[place], "place": place})
    copies["x"] += rng.normal(0, 1e-6, 1500)
    assert bl.cross_validate("y ~ x", copies, ["knn"], clusters="place", seed=1).table["auc"].item() < 0.62


def test_what_needs_independent_rows_is_withheld_by_name():
    fit = posterior()
    assert np.isnan([fit.mle.aic, fit.mle.bic, fit.mle.log_likelihood]).all()
    for call in (fit.loo, fit.to_arviz):
        with pytest.raises(bl.InputError, match="withheld for a survey"):
            call()
    assert [check.name for check in fit.checks() if check.ok is None] == ["LOO calibration", "Influential rows"]


def test_a_saved_survey_gives_the_same_tables(tmp_path):
    fit, new = posterior(), sample(seed=1)
    fit.save(tmp_path / "survey.nc")
    again = bl.load(tmp_path / "survey.nc")
    for method in (lambda x: x.coefficients(), lambda x: x.odds_ratios(), lambda x: x.mle.predict(new)):
        pd.testing.assert_frame_equal(method(again), method(fit))
    assert again.evaluate(new).auc == pytest.approx(fit.evaluate(new).auc)
    assert "survey_design" in codes(again.evaluate(new.drop(columns="w")))


def test_the_report_gives_the_design_and_the_command_line_takes_it(tmp_path, capsys):
    (data := sample()).to_csv(path := tmp_path / "survey.csv", index=False)
    design = ["--survey-weights", "w", "--strata", "region", "--clusters", "town"]
    assert main(["fit", str(path), FORMULA, *design, "--seed", "1", "--json", "-o", str(tmp_path / "a.html")]) == 0
    assert json.loads(capsys.readouterr().out)["survey"]["n_clusters"] == 120
    page, worth = (tmp_path / "a.html").read_text(), data["w"].sum() ** 2 / (data["w"] ** 2).sum()
    for words in ("30 strata of region", "Design effect", f"worth about {worth:,.0f}", "bl.Survey(weights="):
        assert words in page
    assert not re.search(r"\bAIC\b", re.sub(r"[\w+/=]{60,}", "", page))  # pictures are in base 64


def test_weights_that_arent_whole_are_a_surveys_and_whole_ones_may_get_a_notice():
    data = sample()
    fit = bl.mle(FORMULA, data, weights="w")
    pd.testing.assert_frame_equal(fit.coefficients(), bl.mle(FORMULA, data, survey=bl.Survey("w")).coefficients())
    assert "fractional_weights" in codes(fit)
    assert bl.mle(FORMULA, data, weights=bl.Frequencies("w")).coefficients()["mle_se"].max() < 0.02
    assert "survey=" in message(bl.mle(FORMULA, data.round({"w": 0}), weights="w"), "survey_weights")
    assert "survey_weights" not in codes(bl.mle("survived ~ sex", bl.datasets.load("titanic"), weights="people"))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda d: d[(d["region"] > 0) | (d["town"] == 0)], {}, "only one cluster of 'town' in 1 of the strata"),
        (lambda d: d.assign(w=d["w"].mask(d.index == 5, -1)), {}, "'w' is negative"),
        (lambda d: d.assign(w=d["w"].mask(d.index == 5)), {}, "'w' isn't a number"),
        (lambda d: d.assign(w=0), {}, "'w' is 0 in all"),
        (lambda d: d.assign(town=d["town"].mask(d.index == 5)), {}, "'town' is missing"),
        (lambda d: d.assign(g=d["g"].mask(d.index < 10, "d")), {}, "Only one cluster says anything of 'g\\[d\\]'"),
        (lambda d: dd.from_pandas(d, 2), {}, "Dask"),
        (lambda d: d, {"model": "lda"}, "for regressions"),
        (lambda d: d, {"case_control": True}, "already undo"),
        (lambda d: d, {"clusters": "town"}, "clusters once"),
        (lambda d: d, {"survey": bl.Survey("w", subset="x > 99")}, "No row is in the subset"),
        (lambda d: d, {"survey": "w"}, "takes a design"),
    ],
)
def test_a_bad_design_names_its_cause(change, options, cause):
    with pytest.raises(bl.InputError, match=cause):
        bl.mle(FORMULA, change(sample(10)), **{"survey": DESIGN} | options)


@pytest.mark.parametrize("limits", [(0.67, 1.5), (2, 4)])
def test_a_prior_is_weighed_against_the_designs_information(limits):
    rng, town = np.random.default_rng(1), np.arange(6000) // 50
    data = pd.DataFrame({"rural": town % 2, "town": town})
    data["y"] = rng.logistic(size=6000) < 0.3 * data["rural"] + rng.normal(0, 1.5, 120)[town]
    fit = bl.fit("y ~ rural", data, clusters="town", prior=bl.priors.OddsRatio({"rural": limits}), seed=1)
    row, (low, high) = fit.coefficients().loc["rural"], np.log(limits)
    precisions = np.array([row["mle_se"], (high - low) / 3.92]) ** -2
    assert row["posterior_sd"] == pytest.approx(precisions.sum() ** -0.5, rel=0.07)
    assert row["posterior_mean"] == pytest.approx(
        np.average([row["mle"], (low + high) / 2], weights=precisions), abs=0.04
    )


def test_where_one_cluster_dominates_the_posterior_is_as_wide_for_any_seed():
    data = sample(10, 4, 50)
    data["w"] *= np.where(data.index < 50, 300, 1)
    for seed in (1, 2):
        fit = bl.fit("y ~ x", data, survey=DESIGN, prior=bl.priors.Normal(50, 50), seed=seed)
        row = fit.coefficients().loc["x"]
        assert row["posterior_upper"] - row["posterior_lower"] == pytest.approx(
            row["mle_upper"] - row["mle_lower"], rel=0.3
        )
    assert "jackknife" in message(fit, "few_clusters")


def test_new_rows_and_the_subset_say_how_they_were_used():
    data = sample()
    assert "survey's weights" in str(posterior().evaluate(sample(seed=1)))
    assert "for these alone" in message(posterior().evaluate(data[data["region"] == 0]), "survey_design")
    fit = bl.mle("y ~ g", data.assign(x=data["x"].mask(data.index < 30)), survey=bl.Survey("w", subset="x > 0"))
    assert "30 rows with a gap" in message(fit, "dropped_rows")
