"""What follows from a fit with groups: predictions, risks, left-out scores, checks, the report and the saved file."""

import base64
import json
import re
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit, logit, logsumexp
from support import codes, message, sites

import bayeslogit as bl
from bayeslogit.cli import main
from bayeslogit.interpret.across_groups import low_and_high_risks
from bayeslogit.interpret.group_effects import each_effect, unshrunk
from bayeslogit.likelihood import links
from bayeslogit.likelihood.averaged import averaged

FORMULA = "y ~ x + drug + (1 | site)"


@cache
def clinics():
    """`tiny` has only 4 observations."""
    data = sites(count=30, size=16).iloc[:-12]
    return data.assign(site=np.where(data.site == 29, "tiny", "clinic " + data.site.astype(str)))[
        ["y", "x", "drug", "site"]
    ]


@cache
def fitted():
    return bl.fit(FORMULA, clinics(), seed=1)


def over_groups(eta, spread, inverse=expit):
    return integrate.quad_vec(lambda z: inverse(eta + spread * z) * stats.norm.pdf(z), -10, 10)[0]


@pytest.mark.parametrize("link", [links.LOGIT, links.PROBIT, links.CLOGLOG])
@pytest.mark.parametrize("spread", [0, 0.1, 1, 4, 20])
def test_averaged_probabilities_keep_their_digits_in_both_tails(link, spread):
    t, eta = np.linspace(-30, 30, 60_001), np.linspace(-6, 2.5, 9) * np.hypot(1, spread) + 0.01
    logs = [
        logsumexp(x.log(eta[:, None] + spread * t) + stats.norm.logpdf(t), axis=1) + np.log(1e-3)
        for x in (link.failure, link.success)
    ]
    np.testing.assert_allclose(link.log_odds(averaged(link, eta, np.array(spread**2))), logs[1] - logs[0], 5e-4, 5e-4)


def test_a_known_group_has_its_effect_and_any_other_is_averaged_over():
    fit, new = fitted(), pd.DataFrame({"x": 1.5, "drug": 1, "site": ["clinic 3", " CLINIC 3", "elsewhere", None]})
    b, spread = (fit.idata.posterior[name].to_numpy().reshape(4000, -1) for name in ("coefficient", "variation"))
    eta, z = b @ [1, 1.5, 1], fit.idata.posterior["standardised_effect_0"].to_numpy().reshape(4000, -1)
    own, unknown = expit(eta + spread[:, 0] * z[:, 3]), over_groups(eta, spread[:, 0])
    found = fit.predict(new)
    np.testing.assert_allclose(found["p[1]"], [own.mean()] * 2 + [unknown.mean()] * 2, atol=2e-5)
    np.testing.assert_allclose(found["upper[1]"][1:3], np.quantile([own, unknown], 0.975, axis=1), atol=5e-5)
    assert list(found["note"].str.extract("(new|isn't given)")[0].fillna("")) == ["", "", "new", "isn't given"]
    pd.testing.assert_frame_equal(fit.predict(new.drop(columns="site")).iloc[3:], found.iloc[3:])
    assert fit.group_effects("site").loc["clinic 3", "posterior_mean"] == pytest.approx((spread[:, 0] * z[:, 3]).mean())


def test_the_mles_limits_for_large_groups_are_those_of_their_own_rows():
    """The intercept is poorly known, but a group's total isn't."""
    data = pd.DataFrame({"y": [200, 900, 1500, 400], "n": 2000, "site": list("abcd")})
    found = bl.mle("y ~ 1 + (1 | site)", data, trials="n").predict(data)
    errors = (1 / data.y + 1 / (data.n - data.y)) ** 0.5
    np.testing.assert_allclose(logit(found["upper[1]"]) - logit(found["p[1]"]), 1.96 * errors, rtol=0.02)


def test_a_new_room_keeps_its_sites_effect_and_slopes_follow_the_risks_values():
    data = sites(inner=1, slope=1, size=16)
    mle = bl.mle("y ~ x + (1 | site/room)", data)
    b, spread = mle.coefficients("wald")["mle"], mle.group_variation("wald").loc["sd(Intercept | site:room)", "mle"]
    found = mle.predict({"x": [0.0], "site": [3], "room": [7]})["p[1]"]
    np.testing.assert_allclose(
        found, over_groups(b["Intercept"] + mle.group_effects("site").loc[3, "mle"], spread), 1e-4
    )
    mle = bl.mle("y ~ x + (x | site)", data)
    (a, b), (first, second, cor) = mle.coefficients("wald")["mle"], mle.group_variation("wald")["mle"]
    risks = [
        over_groups(a + b * x, np.sqrt(first**2 + 2 * cor * first * second * x + (second * x) ** 2)) for x in (0, 2)
    ]
    np.testing.assert_allclose(mle.risks("x", [0, 2])["mle"][:2], risks, 1e-4)


@pytest.mark.parametrize(("trained", "given"), [("007", 7), (7, "007"), (7, 7.0), ("7", 7), (1.5, "1.5")])
def test_a_groups_name_is_found_as_other_programs_write_it(trained, given):
    data = sites().astype({"site": object}).assign(site=lambda d: (d.site + 100).where(d.site > 0, trained))
    assert bl.mle("y ~ x + (1 | site)", data).predict({"x": [0.0], "site": [given]})["note"][0] == ""


def test_risks_and_population_ratios_average_over_the_groups():
    mle, data = fitted().mle, clinics()
    b, spread = mle.coefficients("wald")["mle"].to_numpy(), mle.group_variation("wald")["mle"].iloc[0]
    risks = [over_groups(b[0] + b[1] * data.x.to_numpy() + b[2] * drug, spread).mean() for drug in (0, 1)]
    np.testing.assert_allclose(mle.risks("drug")["mle"][:2], risks, 1e-4)
    ratios = mle.odds_ratios(population=True).loc["drug"]
    at_median = over_groups(b[0] + b[1] * data.x.median() + b[2] * np.arange(2), spread)
    np.testing.assert_allclose(ratios[["mle", "population_mle"]], np.exp([b[2], *np.diff(logit(at_median))]), 1e-3)
    ends = [expit(b[0] + b[1] * data.x + b[2] * data.drug + z * spread).mean() for z in stats.norm.ppf([0.1, 0.9])]
    np.testing.assert_allclose(low_and_high_risks(mle._fitted, "site"), ends)


def test_ordinal_probabilities_average_each_cut():
    mle = bl.mle("grade ~ x + (1 | site)", sites(spread=2), model="ordinal")
    b, spread = mle.coefficients("wald")["mle"].to_numpy(), mle.group_variation("wald")["mle"].iloc[0]
    below = over_groups(b[:3] - b[3], spread)
    np.testing.assert_allclose(mle.predict({"x": [1.0]}).iloc[0, :4].astype(float), np.diff([0, *below, 1]), 1e-3)


def test_unshrunk_effects_are_each_groups_own_mle():
    data = pd.DataFrame({"y": [0, 3, 10, 14, 20], "n": 20, "site": list("abcde")})
    mle = bl.mle("y ~ 1 + (1 | site)", data, trials="n")
    own = unshrunk(mle._fitted, "site", each_effect(mle._fitted, "site")[0], np.arange(5))
    np.testing.assert_allclose(own + mle.coefficients("wald")["mle"].iloc[0], logit(data.y / data.n), atol=1e-3)


def test_loo_is_arvizs_where_groups_are_large_and_exact_where_they_are_small():
    assert fitted().loo().elpd == pytest.approx(az.loo(fitted().to_arviz()).elpd, abs=0.3)
    data = sites(count=400, size=2, spread=3.5)
    fit = bl.fit("y ~ 1 + (1 | site)", data, seed=1)
    intercept, spread = (float(fit.idata.posterior[name].mean()) for name in ("coefficient", "variation"))
    both, one = over_groups(intercept, spread, lambda eta: expit(eta) ** 2), over_groups(intercept, spread)
    chance = np.where(data.y[data.index ^ 1], both / one, (one - both) / (1 - one))
    assert not fit.loo().warning
    assert fit.loo().elpd == pytest.approx(stats.bernoulli.logpmf(data.y, chance).sum() - 2, abs=6)  # two parameters


def test_new_groups_are_harder_than_new_rows_and_folds_keep_them_whole():
    data = sites(count=30, size=20, spread=3).assign(mark=lambda d: np.sin(d.site))  # which KNN could learn by heart
    fit = bl.fit("y ~ mark + (1 | site)", data, seed=1)
    assert fit.evaluate_loo().auc > 0.85
    assert fit.evaluate_new_groups().table.loc["auc", "lower"] < 0.5
    compared = bl.cross_validate("y ~ mark + (1 | site)", data, ["logistic", "knn"], folds=3, seed=1)
    assert compared.table["auc"].max() < 0.7
    assert "keeps each group of site together" in compared.summary()
    assert "without_groups" in codes(compared)
    ranked = bl.compare({"with": fit, "without": bl.fit("y ~ mark", data, seed=1)})
    assert (ranked.winner, codes(ranked)) == ("with", ["known_groups"])


def test_new_rows_are_counted_by_whether_their_groups_are_known():
    new = clinics().head(160).assign(site=lambda d: d.site.where(d.index < 64, d.site + " annex"))
    said = message(fitted().evaluate(new), "known_groups")
    assert re.fullmatch(r"64 observations .* knows \(log loss.*; 96 observations .* doesn't know.*", said)
    assert fitted().evaluate(new).dependence > 1.5


def test_a_saved_model_scores_as_before_and_holds_no_small_group(tmp_path):
    for result in (fitted(), fitted().mle):
        path, data = result.save(tmp_path / "m.nc"), clinics()
        assert b"tiny" not in path.read_bytes()
        loaded, large = bl.load(bl.load(path).save(tmp_path / "again.nc")), data.site != "tiny"
        pd.testing.assert_frame_equal(loaded.predict(data[large]), result.predict(data[large]))
        as_new, scored = result.predict(data[~large].assign(site="other")), loaded.predict(data[~large])
        pd.testing.assert_frame_equal(scored.drop(columns="note"), as_new.drop(columns="note"))
        assert scored["note"].str.contains("too small to be saved").all()
        pd.testing.assert_frame_equal(loaded.group_effects("site"), result.group_effects("site").drop("tiny"))
        assert loaded.summary() == result.summary()
        whole = bl.load(result.save(path, small_groups=True))
        pd.testing.assert_frame_equal(whole.predict(data), result.predict(data))


def test_a_model_whose_groups_are_all_small_saves(tmp_path):
    fit = bl.fit("y ~ x + (x | site)", data := sites(), seed=1)
    loaded = bl.load(fit.save(tmp_path / "m.nc"))
    np.testing.assert_allclose(loaded.predict(data)["p[1]"], fit.predict(data[["x"]])["p[1]"])
    assert loaded.group_effects("site").empty


def test_the_report_says_how_much_groups_differ_and_names_no_small_one(tmp_path):
    page = fitted().report(tmp_path / "r.html", labels={"site": "<b>clinic</b>"}).read_text()
    pictures = "".join(base64.b64decode(x).decode() for x in re.findall(r'svg\+xml;base64,([^"]+)', page))
    assert "clinic 3" in pictures
    assert "tiny" not in page + pictures
    assert "<b>clinic" not in page
    ratio = fitted().group_variation().loc["median_odds_ratio(site)", "posterior_median"]
    for said in (f"{ratio:.2f} times", "Averaged over groups", "New groups", "Normal effects"):
        assert said in page


def test_the_command_line_fits_saves_and_scores(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clinics().to_csv("d.csv", index=False)
    assert main(["fit", "d.csv", FORMULA, "--seed=1", "--json", "--save=m.nc", "--small-groups"]) == 0
    spread = json.loads(capsys.readouterr().out)["group_variation"][0]
    assert spread["posterior_mean"] == pytest.approx(fitted().group_variation()["posterior_mean"].iloc[0])
    assert main(["predict", "m.nc", "d.csv", "-o", "scored.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("scored.csv")["p[1]"], fitted().predict(clinics())["p[1]"])


@pytest.mark.parametrize("form", ["frame", "repeated index", "csv", "parquet"])
def test_an_unused_column_of_groups_is_named(form, tmp_path):
    data = sites(size=20).sample(frac=1, random_state=1).assign(listed=lambda d: [[i] for i in d.site])
    data["x"] = data["x"].where(data.rater > 0)  # so that the rows used aren't the rows read
    source = data.set_axis(data.index % 7) if form == "repeated index" else data
    if form in ("csv", "parquet"):
        getattr(data.drop(columns="listed"), f"to_{form}")(source := tmp_path / f"d.{form}", index=False)
    said = message(bl.mle("y ~ x + drug", source), "unmodelled_groups")
    assert "add (1 | site)" in said
    assert "rater" not in said
    assert "unmodelled_groups" not in codes(bl.mle(FORMULA, source))


def test_a_level_above_the_modelled_groups_is_named():
    data = sites(count=40, size=40, spread=1.5, inner=0.5).assign(pair=lambda d: d.index // 8)
    fit = bl.fit("y ~ x + drug + (1 | pair)", data.drop(columns="grade"), seed=1)
    check = next(check for check in fit.checks() if check.name == "Unmodelled groups")
    assert check.ok is False
    assert "(1 | site)" in check.message


def test_overdispersion_points_to_a_row_effect_which_then_takes_it_up():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"batch": range(40), "n": 100, "y": rng.binomial(100, expit(rng.normal(0, 0.6, 40)))})
    plain, grouped = (
        {x.name: x for x in bl.fit(f"y ~ {terms}", data, trials="n", seed=1).checks()} for terms in ("1", "(1 | batch)")
    )
    assert "(1 | batch)" in plain["Overdispersion"].message
    assert all(check.ok is not False for check in grouped.values())


def _sites(count, size, seed, spread=1.0, slope=0.0):
    """`v` describes whole sites."""
    rng, site = np.random.default_rng(seed), np.arange(count * size) // size
    x, (v, effect, own) = rng.normal(size=len(site)), rng.normal(size=(3, count))[:, site]
    y = rng.logistic(size=len(site)) < (0.7 + slope * own) * x + spread * effect
    return pd.DataFrame({"y": y * 1, "x": x, "v": v, "site": site})


@pytest.mark.parametrize("hours", [24, 12])
def test_days_and_times_are_known_groups_from_any_source(hours, tmp_path):
    data = _sites(20, 20, 0)
    data["site"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours * data["site"], "h")
    data.to_excel(tmp_path / "a.xlsx", index=False)
    sources = (data, data.astype({"site": "category"}), data[data["site"].dt.hour == 0], tmp_path / "a.xlsx")
    for fit in (bl.mle("y ~ x + (1 | site)", source) for source in sources):
        assert all((fit.predict(source)["note"].iloc[:20] == "").all() for source in sources)


def test_validation_counts_new_groups_and_not_their_rows():
    fit, cautions = bl.mle("y ~ x + v + (1 | site)", _sites(60, 30, 0)), []
    for seed in range(1, 13):
        new = _sites(30, 100, seed)
        cautions += [check.ok is False for check in fit.validate(new.assign(site=new["site"] + 100)).checks]
    assert sum(cautions) <= 1
    assert fit.validate(new.assign(site=new["site"] + 100, v=new["v"] + 2)).checks[1].ok is False


def test_one_new_site_has_limits_of_its_own():
    found = bl.mle("y ~ x + (1 | site)", _sites(40, 20, 0)).evaluate(_sites(1, 2000, 9).assign(site=99))
    assert np.ptp(found.table.loc["auc"]) < 0.06
    assert "for these alone" in message(found, "known_groups")


def test_weights_that_arent_whole_make_no_group_large_enough_to_name(tmp_path):
    data = _sites(60, 4, 0).assign(w=3.7)
    bl.mle("y ~ x + (1 | site)", data, weights=bl.Frequencies("w")).save(tmp_path / "a.nc")
    saved = bl.load(tmp_path / "a.nc")
    assert saved.predict(data)["note"].str.contains("too small to be saved").all()
    assert "too small to be saved" in message(saved.evaluate(data), "known_groups")


def test_people_numbered_in_order_of_their_outcomes_are_still_found():
    data = _sites(200, 4, 0, spread=2)
    data["site"] = data["site"].map(data.groupby("site")["y"].sum().rank(method="first"))
    assert "(1 | site)" in message(bl.mle("y ~ x", data), "unmodelled_groups")


def test_the_report_says_what_differs_between_groups(tmp_path):
    def page(formula, data):
        return bl.mle(formula, data).report(tmp_path / "a.html").read_text()

    data = _sites(40, 30, 0, spread=0, slope=1.2)
    said = page("y ~ x + v + (0 + x | site)", data)
    assert "differ in how much x (per 1) matters" in said
    assert "Between groups that are otherwise alike" in said
    assert "in a low group of" not in said
    assert "differ no more than by chance" in page("y ~ 1 + (1 | site)", data.assign(y=data.index % 2))
    assert "uncentred_slope" in codes(bl.mle("y ~ x + (x | site)", data.assign(x=data["x"] + 2010)))


def test_left_out_limits_hold_what_new_rows_get_even_with_two_rows_a_group():
    data = _sites(1500, 12, 1, spread=2.5)
    seen = data.index % 12 < 2
    fit = bl.fit("y ~ x + (1 | site)", data[seen], seed=1)
    left, new = (x.table.loc[["log_loss", "brier", "auc"]] for x in (fit.evaluate_loo(), fit.evaluate(data[~seen])))
    assert new["value"].between(left["lower"], left["upper"]).all()
    assert new.loc["auc", "value"] > 2 * left.loc["auc", "value"] - left.loc["auc", "lower"]
