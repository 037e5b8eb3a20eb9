"""The comparison of the rows that were left out for their gaps with those that were used."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import message, trial

import bayeslogit as bl
from bayeslogit.checks import dropped
from bayeslogit.interpret.naming import Naming


def compared(formula, data, **options):
    fit = bl.mle(formula, data, **options)._fitted
    table = fit.training("").table
    found = dropped.differences(table, table.incomplete)
    return found, dropped.verdict(table, table.incomplete, found, Naming.of(fit), imputing=False)


def with_gaps(data, chance, seed=0, column="z"):
    return data.assign(**{column: data[column].mask(np.random.default_rng(seed).random(len(data)) < chance)})


def test_gaps_that_go_with_the_outcome_are_told_with_both_rates():
    data = with_gaps(data := trial(1500), 0.05 + 0.15 * data["y"])
    found, check = compared("y ~ x + z + g", data)
    (outcome, differs), (x, _) = found[:2]
    out = data["z"].isna()
    rates = data.groupby(out)["y"].mean()
    assert [outcome.used.mean, outcome.dropped.mean] == pytest.approx(rates.tolist())
    assert differs
    assert check.ok is False
    assert f"{rates[True]:.1%} of them, against {rates[False]:.1%}" in check.message
    assert x.chance == pytest.approx(stats.ttest_ind(data["x"][out], data["x"][~out]).pvalue, rel=0.05)
    one_sided = stats.fisher_exact(pd.crosstab(out, data["y"]), alternative="greater").pvalue
    assert outcome.chance == pytest.approx(2 * one_sided)
    assert [one.column for one, _ in found] == ["y", "x", "g"]


def test_gaps_that_go_with_a_predictor_or_lack_the_outcome_get_other_advice():
    data = trial(1500).assign(w=np.arange(1500) % 2)
    said = compared("y ~ z + w", with_gaps(data, 0.15 * data["w"]))[1].message
    assert "differ from those used in w" in said
    assert "lack the outcome" in compared("y ~ x", with_gaps(data, 0.2, column="y"))[1].message
    assert (
        "30% of the known outcomes" in compared("y ~ x + z", data.assign(z=data["z"].mask(data.index < 450)))[1].message
    )


@pytest.mark.parametrize("kind", ["ordinary", "rare", "whole sites"])
def test_gaps_at_random_seldom_differ(kind):
    alarms = 0
    for seed in range(60):
        rng, data, options = np.random.default_rng(seed), trial(600, seed), {}
        if kind == "rare":
            data = data.assign(y=rng.random(600) < 0.02, x=rng.lognormal(size=600))
        if kind == "whole sites":
            site, options = data.index // 20, {"clusters": "site"}
            data = data.assign(site=site, x=rng.normal(size=30)[site], z=data["z"].mask(site < 3))
        _, check = compared("y ~ x + z + g", with_gaps(data, 0.03, seed + 99), **options)
        alarms += "don't clearly differ" not in check.message and check.ok is not None
    assert alarms <= 5


def test_counted_rows_compare_as_expanded_ones_and_a_surveys_are_weighted():
    data = with_gaps(trial(900).round({"x": -1, "z": 0}), 0.2)
    counted = data.value_counts(["k", "x", "z", "g"], dropna=False).reset_index()
    first, second = compared("k ~ x + z + g", data), compared("k ~ x + z + g", counted, weights="count")
    np.testing.assert_allclose(*([[*x.used, *x.dropped] for x, _ in found] for found, _ in (first, second)))
    out = data.assign(w=1.5 + 3 * data["y"])
    found, _ = compared("y ~ z", out, survey=bl.Survey("w", subset="g != 'a'"))
    out = out[out["z"].isna() & (out["g"] != "a")]
    assert found[0][0].dropped.mean == pytest.approx(np.average(out["y"], weights=out["w"]))


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ z + g", {}), ("I(x > 50) ~ z + g", {}), ("y ~ z + g", {"trials": "n"})]
)
def test_the_report_shows_patterns_and_no_lone_rows_values(formula, options, tmp_path):
    data = trial(400).assign(n=3)
    data.loc[:29, "z"], data.loc[20:39, "g"], data.loc[:4, ["x", "y", "n"]] = np.nan, None, np.nan
    data.loc[5, "g"] = "only here"
    data.to_csv(path := tmp_path / "gaps.csv", index=False)
    page = bl.mle(formula, path, **options).report(tmp_path / "a.html").read_text()
    assert '<td class="text">z and g</td><td>10</td><td>2.5%</td>' in page
    assert page.count("Standardised difference") == 2  # the other is Table 1's
    page = bl.mle(formula, data[39:], **options).report(tmp_path / "a.html").read_text()
    assert "Too little is known" in page
    assert page.count("Standardised difference") == 1


def test_gaps_that_bias_an_odds_ratio_are_found_though_the_margins_agree():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(3000, 2)), columns=["y", "sex"]).assign(z=rng.normal(size=3000))
    found, check = compared("y ~ sex + z", with_gaps(data, np.where(data["y"] == data["sex"], 0.14, 0.03), 1))
    assert not any(differs for _, differs in found)
    assert check.ok is False
    assert "goes differently with sex" in check.message


def test_a_level_whose_rows_all_have_gaps_is_named(tmp_path):
    data = trial()
    fit = bl.mle("y ~ z + g", data.assign(z=data["z"].mask(data["g"] == "c")))
    assert "'g' is 'c'" in message(fit, "lost_levels")
    assert "g: a level that no row used has" in fit.report(tmp_path / "a.html").read_text()
