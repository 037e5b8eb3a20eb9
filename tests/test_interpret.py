"""Odds ratios, risks, predictions, sentences and the journal table."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from support import birthwt_fit, public, trial

import bayeslogit as bl
from bayeslogit.interpret.wording import auc_parts, number, percent, ratio_text
from bayeslogit.model.quantiles import limits

FORBIDDEN = r"times as likely|times more likely|significan|no effect|\bcaus|leads to|increases|reduces"


def log_odds(result, **columns):
    return logit(result.predict(pd.DataFrame(columns))["p[1]"].to_numpy())


def test_a_step_scales_the_log_odds_ratio():
    fit = birthwt_fit()
    one, ten, down = (fit.odds_ratios(per={"lwt": step}).loc["lwt"] for step in (1, 10, -10))
    np.testing.assert_allclose(ten[:6], one[:6] ** 10, rtol=1e-5)
    assert [down["mle_lower"], down["p_above_1"]] == pytest.approx([1 / ten["mle_upper"], 1 - ten["p_above_1"]])


def test_interactions_have_a_row_for_each_stratum_and_their_ratio():
    data = trial()
    mle = bl.mle("y ~ x * g", data)
    b, ratios = mle.coefficients(), mle.odds_ratios(at={"x": [40, 60]})
    strata = [f"g[{level}] | x={x}" for level in "bc" for x in (40, 60)]
    assert list(ratios.index) == ["x | g=a", "x | g=b", "x | g=c", *strata]
    assert np.log(ratios.loc["g[c] | x=60", "mle"]) == pytest.approx(b["mle"]["g[c]"] + 60 * b["mle"]["x:g[c]"])
    columns = ["mle", "mle_lower", "mle_upper"]
    np.testing.assert_allclose(
        np.log(mle.interaction_ratios().loc["x | g=b vs g=a"]), b.loc["x:g[b]", columns], rtol=1e-5
    )
    other = bl.mle("y ~ x * g", data, reference={"g": "b"}).coefficients()
    np.testing.assert_allclose(np.log(ratios.loc["x | g=b"]), other.loc["x", columns], rtol=1e-5)
    assert f"g[b] | x={data['x'].median():.0f}" in mle.odds_ratios().index


def test_many_moderators_are_varied_one_at_a_time():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(900, 8)), columns=list("abcdefgh")).assign(y=rng.integers(0, 2, 900))
    assert len(bl.mle("y ~ .^2", data).odds_ratios(interval="wald")) == 8 * (1 + 7 * 2)


@pytest.mark.parametrize("terms", ["log(x)", "x + I(x^2)", "cr(x, df=3)", "I(x > 45)"])
def test_a_curved_predictor_is_compared_between_values(terms):
    mle = bl.mle(f"y ~ {terms} + z", trial())
    low, middle, high = log_odds(mle, x=[40.0, 50, 60], z=[0.0] * 3)
    assert "x" not in mle.odds_ratios().index
    assert np.log(mle.odds_ratios(at={"x": [40, 60]}).loc["x[60 vs 40]", "mle"]) == pytest.approx(high - low)
    assert np.log(mle.odds_ratios(per={"x": 10}, at={"x": [40]}).loc["x | x=40", "mle"]) == pytest.approx(middle - low)
    curve = mle.odds_ratio_curve("x", reference=50, values=[40, 50, 60])
    np.testing.assert_allclose(np.log(curve["mle"]), [low - middle, 0, high - middle], atol=1e-9)


def test_a_scaled_predictor_keeps_its_own_units():
    plain, scaled = (bl.mle(f"y ~ {term}", trial()).odds_ratios() for term in ("x", "scale(x)"))
    pd.testing.assert_frame_equal(plain, scaled, rtol=1e-6)


def test_softmax_tables_lead_with_the_class():
    fit = bl.fit("k ~ x + g", trial(), reference={"k": "mid"}, seed=1)
    assert fit.odds_ratios().loc[("top", "g[b]"), "mle"] == pytest.approx(
        np.exp(fit.coefficients().loc[("top", "g[b]"), "mle"])
    )
    assert fit.risks("g").xs("risk[b]", level=1)["mle"].sum() == pytest.approx(1)
    assert "k being low rather than mid" in fit.sentences()[0]


def test_risks_are_averaged_within_each_draw():
    data = trial()
    fit = bl.fit("y ~ x + z", data, seed=1)
    a, b, c = fit.idata.posterior["coefficient"].to_numpy().reshape(-1, 3).T[..., None]
    by_row = expit(a + b * 60 + c * data["z"].to_numpy())
    row = fit.risks("x", [40, 60]).loc["risk[60]", ["median", "lower", "upper"]]
    np.testing.assert_allclose(row, np.quantile(by_row.mean(axis=1), [0.5, 0.025, 0.975]))
    assert row["lower"] > np.quantile(by_row, 0.025, axis=0).mean() + 0.005
    np.testing.assert_allclose(fit.risk_curve("x", [60]).iloc[0, 3:], row)
    assert fit.risks("x", [60], data.head(1)).loc["risk[60]", "median"] == pytest.approx(np.median(by_row[:, 0]))
    scored = fit.predict(data.assign(x=60))
    np.testing.assert_allclose(
        scored[["p[1]", "lower[1]", "upper[0]"]].T,
        [by_row.mean(axis=0), (lower := np.quantile(by_row, 0.025, axis=0)), 1 - lower],
    )


@pytest.mark.parametrize("draws", [8, 41, 4000])
def test_quick_limits_are_numpys_quantiles(draws):
    values = np.random.default_rng(0).normal(size=(draws, 2, 3))
    np.testing.assert_allclose(limits(values), np.quantile(values, [0.025, 0.975], axis=0))


def test_a_case_control_sample_gives_no_risks():
    mle = bl.mle("y ~ x", trial(), case_control=True)
    with pytest.raises(bl.InputError, match="case-control"):
        mle.risks("x")
    assert "not an absolute risk" in mle.predict({"x": [50]})["note"].item()


@pytest.mark.parametrize("model", ["logistic", "softmax", "lda", "qda"])
def test_every_row_comes_back_with_a_note_where_it_needs_one(model):
    fit = bl.fit("y ~ center(x) + g", trial(), model=model, seed=1)
    new = pd.DataFrame({"x": [50, np.nan, 50, 500], "g": ["b", "c", "teak", "c"]}, index=list("dbca"))
    for result in (fit, fit.mle):
        scored = result.predict(new)
        assert list(scored.index) == list("dbca")
        assert scored["p[1]"].isna().tolist() == scored["prediction"].isna().tolist() == [False, True, True, False]
        assert [
            bool(re.search(word, note))
            for word, note in zip(["^$", "x is missing", "teak", "outside"], scored["note"], strict=True)
        ] == [True] * 4
        assert result.predict(new[:1])["p[1]"].item() == pytest.approx(scored["p[1]"].iloc[0], rel=1e-12)
        assert result.predict(new[1:2])["p[1]"].isna().all()
        assert result.predict(new[:0]).empty


def test_the_threshold_moves_the_prediction():
    scored = birthwt_fit().predict(public("birthwt"), threshold=0.2)
    assert ((scored["p[1]"] >= 0.2) == (scored["prediction"] == 1)).all()


def test_sentences_name_the_event_the_comparison_the_step_and_what_is_fixed():
    fit = bl.fit("default ~ balance + student", public("Default"), seed=1)
    balance, student = fit.sentences(
        per={"balance": 500}, crude=True, labels={"balance": "card balance"}, units={"balance": "$"}
    )
    assert re.match(
        r"The odds of default are 1[78]\.\d times as high .* card balance is \$500 higher, holding student fixed",
        balance,
    )
    assert re.search(r"are 0\.\d+ times as high with student as without it.*opposite directions: 1\.(49|5\d)", student)
    assert "opposite" not in balance
    assert not re.search(
        FORBIDDEN, " ".join([balance, student, *birthwt_fit().sentences(), *birthwt_fit().mle.sentences()])
    )


def test_crude_ratios_are_those_of_two_by_two_tables_within_strata():
    data, table = public("birthwt"), birthwt_fit().odds_ratios(crude=True)
    for label, rows, name in (("ui", data, "ui"), ("smoke | race=black", data.query("race == 'black'"), "smoke")):
        (a, b), (c, d) = pd.crosstab(rows[name], rows["low"]).to_numpy()
        assert table.loc[label, "crude_mle"] == pytest.approx(a * d / b / c)
        assert table.loc[label, "crude_median"] == pytest.approx(a * d / b / c, rel=0.15)


def test_the_journal_table_counts_events_by_level():
    frame = (
        birthwt_fit()
        .table(per={"lwt": 10}, labels={"ht": "Hypertension", "ht[1]": "present"}, units={"lwt": "lb"})
        .frame
    )
    rows = frame.set_index(["Predictor", "Level"])
    assert rows.loc["race", "white"].tolist() == ["23", "96", *["1 (reference)"] * 4, ""]
    assert rows.loc["Hypertension", "present"][["Events", "Total", "Adjusted OR, MLE"]].tolist() == [
        "7",
        "12",
        "6.04 (1.59 to 25.9)",
    ]
    assert rows.loc["smoke", "1, where race is black"][["Events", "Total"]].tolist() == ["6", "10"]
    assert rows.loc["lwt", "per 10 lb"]["Adjusted OR, MLE"].startswith("0.85 ")


def test_exports_keep_text_as_text(tmp_path):
    data = trial().assign(g=lambda frame: frame["g"].map({"a": "=cmd()", "b": "<b>$5-$10", "c": "_x & 5%"}))
    table = bl.mle("y ~ g", data).table(labels={"g": "@group"})
    table.to_csv(tmp_path / "table.csv")
    cells = pd.read_csv(tmp_path / "table.csv", dtype=str)
    assert set(cells["Predictor"]) == {"'@group"}
    assert "'=cmd()" in set(cells["Level"])
    assert r"\textless{}b\textgreater{}\$5-\$10" in table.to_latex()
    assert r"\_x \& 5\%" in table.to_latex()
    assert "&lt;b&gt;$5-$10" in table.to_html()


def test_numbers_keep_the_digits_that_matter():
    assert ratio_text(1.005753, 1.005309, 1.006223) == "1.0058 (1.0053 to 1.0062)"
    assert ratio_text(0, 0, 0.345) == "0 (0 to 0.34)"
    assert [number(x) for x in (9.996, -0.012345, 123456.7, np.inf, 3e-9)] == [
        "10.0",
        "−0.0123",
        "123,457",
        "∞",
        "3.00e−09",
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"per": {"race": 2}},
        {"per": {"lwt": 0}},
        {"per": 10},
        {"per": {"wt": 1}},
        {"at": {"race": ["blue"]}},
        {"interval": "exact"},
    ],
)
def test_bad_requests_are_refused(options):
    with pytest.raises(bl.InputError):
        birthwt_fit().odds_ratios(**options)


def test_indicators_are_compared_across_their_steps():
    data = trial().assign(n=lambda frame: np.round(frame["z"]).clip(-3, 3) + 3)
    data.loc[0, "x"] = 2e7
    single, banded, mixed = (
        bl.mle(f"y ~ {terms}", data) for terms in ("I(n == 2)", "I(x > 48) + I(x > 53)", "n + I(n == 3)")
    )
    assert np.abs(np.log(single.odds_ratios()["mle"])).tolist() == pytest.approx(
        [abs(single.coefficients()["mle"].iloc[1])]
    )
    np.testing.assert_allclose(np.log(banded.odds_ratios()["mle"]), banded.coefficients()["mle"][1:].cumsum())
    assert "n" not in mixed.odds_ratios().index


def test_comparisons_hold_in_single_precision():
    data = trial().assign(v=lambda frame: np.round(frame["z"]) / 10)
    double, single = (
        bl.mle("y ~ I(v > 0.2) + I(v >= -0.3)", frame).coefficients() for frame in (data, data.astype({"v": "float32"}))
    )
    pd.testing.assert_frame_equal(single, double)


def test_a_standard_population_keeps_its_weights_without_an_outcome():
    data = trial().assign(w=lambda frame: np.where(frame["z"] > 0, 20, 1))
    mle = bl.mle("y ~ z + g", data, weights="w")
    pd.testing.assert_frame_equal(mle.risks("g", data=data.drop(columns="y")), mle.risks("g"), rtol=1e-5)


def test_crude_ratios_keep_a_transform_from_an_interaction():
    nested, crossed = (
        bl.mle(f"y ~ {terms}", trial()).odds_ratios(crude=True) for terms in ("g + log(x):g", "g * log(x)")
    )
    pd.testing.assert_frame_equal(nested, crossed, rtol=1e-5)


def test_qda_stays_within_the_data_and_honours_every_value():
    mle = bl.mle("y ~ x + z", trial(), model="qda")
    assert list(mle.odds_ratios(at={"z": [-1, 1]}).index) == ["x | z=-1", "x | z=1", "z | z=-1", "z | z=1"]
    stated = mle.odds_ratios(per={"x": 40}, at={"x": [trial()["x"].max() - 40]})
    np.testing.assert_allclose(mle.odds_ratios(per={"x": 40}).loc["x"], stated.loc["x"])


def test_a_stepped_moderator_has_a_stratum_for_each_step():
    mle = bl.mle("y ~ z * I(x > 62)", trial())
    slope, _, change = mle.coefficients()["mle"][1:]
    np.testing.assert_allclose(np.log(mle.odds_ratios()["mle"].filter(regex="^z")), [slope, slope + change])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ('g + I(x * (g == "a"))', ["x | g=a", "x | g=b", "x | g=c"]),
        ("I(x / 10 + 3 * z)", ["x | z=0"]),
        ("I(x * z) + poly(x, 1)", ["x | z=0"]),
        ("I(z / x)", ["x[40 vs 50] | z=0"]),
        ('x + I(x^2 * (g == "a"))', [f"x[40 vs 50] | g={level}" for level in "abc"]),
        ("I(x * (x > 45))", ["x[40 vs 50]"]),
        ("x + x:log(x)", ["x[40 vs 50]"]),
        ("I(x - mean(x) * sd(x))", ["x"]),
    ],
)
def test_a_predictors_form_is_read_from_the_formula(terms, expected):
    at = {"x": [50, 40]} | ({"z": 0} if "z" in terms else {})
    labels = bl.mle(f"y ~ {terms}", trial()).odds_ratios(at=at).index
    assert [label for label in labels if label.startswith("x")] == expected


def test_a_step_within_one_level_is_found_and_is_fixed_in_the_others():
    mle = bl.mle('y ~ g + I(x > 58 & g == "a")', trial())
    table = mle.odds_ratios().filter(regex="^x", axis=0)
    np.testing.assert_allclose(np.log(table["mle"]), [mle.coefficients()["mle"].iloc[-1], 0, 0])
    assert sum("The formula fixes" in sentence for sentence in mle.sentences()) >= 2


def test_a_reversal_needs_a_clear_crude_ratio():
    rng = np.random.default_rng(0)
    z = rng.normal(size=4000)
    x = z + rng.normal(size=4000)
    for confounding, reversed_ in ((0.9, False), (2.0, True)):
        data = {"x": x, "z": z, "y": rng.binomial(1, expit(confounding * z - 0.44 * x))}
        mle = bl.mle("y ~ x + z", data)
        assert (mle.odds_ratios(crude=True).loc["x", "crude_mle_lower"] > 1) == reversed_
        assert ("opposite" in mle.sentences(crude=True)[0]) == reversed_


def test_rounding_changes_no_meaning():
    assert ratio_text(1.31, 1.0021, 1.7) == "1.31 (1.002 to 1.70)"
    assert ratio_text(0.9, 0.8, 1 - 1e-10) == "0.90 (0.80 to just under 1)"
    assert ratio_text(0.8, 0.64, 0.9989) == "0.80 (0.64 to 0.999)"
    assert ratio_text(2.0001, 1.9992, 2.001) == "2.000 (1.999 to 2.001)"
    assert [percent(x) for x in (3.7e-4, 0.99996, 0, 1, 1e-9)] == ["0.037%", "99.996%", "0%", "100%", "under 0.0001%"]
    assert (number(0.04996, 2, [0.05]), auc_parts(0.9997, 0.5002, 1)) == ("0.04996", ["0.9997", "0.5002", "1.00"])


def test_a_late_hinge_is_compared_beyond_its_knot():
    mle = bl.mle("y ~ I((x - 62) * (x > 62)) + I(z * (x > 64))", trial(1000))
    table, slopes = mle.odds_ratios(), mle.coefficients()["mle"]
    assert np.log(table.filter(regex="^z", axis=0)["mle"].iloc[-1]) == pytest.approx(slopes.iloc[2])
    assert (table.filter(regex="^x", axis=0)["mle"] != 1).any()
    assert (mle.risks("x").filter(like="difference", axis=0)["mle"] != 0).any()
