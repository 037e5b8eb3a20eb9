from itertools import combinations

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc  # noqa: F401 - it raises the recursion limit, which Hypothesis forbids within a test
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from support import assert_pymc_has_the_same_likelihood, assert_routes_agree_with_pymc, codes, message

import bayeslogit as bl
from bayeslogit.cli import main
from bayeslogit.likelihood.conditional import moments

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link:UserWarning", "ignore:Numba will:UserWarning")
SETS = {"matched": "set"}


def matched(count=60, sizes=(2, 3, 5, 8), seed=0, bend=0.0):
    """Sets differ in their risk, in step with x. Those with one outcome are left out."""
    rng = np.random.default_rng(seed)
    sets = np.repeat(np.arange(count), np.resize(sizes, count))
    level = rng.normal(size=count)[sets]
    x, b = level + rng.normal(size=len(sets)), rng.integers(0, 2, len(sets))
    y = rng.binomial(1, special.expit(0.7 * x + 0.8 * b - level - 0.7 + bend * (x**2 - 2)))
    data = pd.DataFrame({"set": sets, "y": y, "x": x, "b": b, "age": 50 + 10 * level, "t": rng.normal(size=len(sets))})
    return data[data.groupby("set").y.transform("nunique") == 2].reset_index(drop=True)


def peer(data, columns=("x", "b")):
    return ConditionalLogit(data.y, data[list(columns)], groups=data.set).fit(method="newton", disp=0)


@pytest.mark.parametrize("scale", [0, 1, 30, 2000])
@pytest.mark.parametrize("cases", [1, 2, 5, 8])
def test_moments_are_those_of_every_way_to_choose_the_cases(cases, scale):
    rng = np.random.default_rng(cases)
    x = rng.normal(size=(2, 9))
    ways = np.array([np.isin(range(9), chosen) for chosen in combinations(range(9), cases)], float)
    eta = scale * x[0] + 500
    logs = special.log_softmax(ways @ eta)
    found = moments(eta[:, None], ways[3][:, None], np.ones((9, 1)), design=x[..., None])
    assert found.value[0] == pytest.approx(logs[3], abs=1e-9)
    np.testing.assert_allclose(found.expected[:, 0], np.exp(logs) @ ways, atol=1e-11)
    np.testing.assert_allclose(found.information, np.cov(x @ ways.T, aweights=np.exp(logs), ddof=0), atol=1e-10)


@pytest.mark.parametrize(
    ("size", "cases", "scale"), [(40, 20, 1), (60, 25, 1), (900, 3, 2), (900, 400, 0.3), (900, 400, 60)]
)
def test_large_sets_agree_with_the_recursion(size, cases, scale):
    eta, ways = np.random.default_rng(0).normal(0, scale, size), np.array([0, *[-np.inf] * cases])
    for one in eta:
        ways[1:] = np.logaddexp(ways[1:], ways[:-1] + one)
    found = moments(eta[:, None], 1.0 * (np.arange(size) < cases)[:, None], np.ones((size, 1)))
    assert found.value[0] == pytest.approx(eta[:cases].sum() - ways[-1], rel=1e-12)


@pytest.mark.parametrize("sizes", [(2,), (2, 3, 5, 8), (25, 31)])
def test_the_mle_is_statsmodels(sizes):
    data = matched(40, sizes)
    mle, theirs = bl.mle("y ~ x + b", data, **SETS), peer(data)
    table = mle.coefficients()
    np.testing.assert_allclose(table[["mle", "mle_se"]].T, [theirs.params, theirs.bse], rtol=1e-5)
    assert mle.log_likelihood == pytest.approx(theirs.llf)
    assert mle.term_tests().loc["b", "statistic"] == pytest.approx(2 * (theirs.llf - peer(data, ["x"]).llf))
    held = bl.mle(f"y ~ x + offset({table.loc['b', 'mle_lower']} * b)", data, **SETS)
    assert 2 * (mle.log_likelihood - held.log_likelihood) == pytest.approx(3.841459, abs=1e-4)
    assert mle.odds_ratios(crude=True).loc["x", "crude_mle"] == pytest.approx(np.exp(peer(data, ["x"]).params["x"]))


@pytest.mark.parametrize("times", [1, 1000])
def test_one_table_of_counts_gives_fishers_conditional_estimate(times):
    cells = times * np.array([[12, 30], [7, 51]])
    data = {"set": [1, 1], "b": [1, 0], "y": cells[:, 0], "n": cells.sum(axis=1)}
    mle = bl.mle("y ~ b", data, trials="n", **SETS)
    ratio = mle.odds_ratios().loc["b", "mle"]
    assert ratio == pytest.approx(stats.contingency.odds_ratio(cells).statistic, rel=1e-5)
    law = stats.nchypergeom_fisher(cells.sum(), cells[0].sum(), cells[:, 0].sum(), ratio)
    assert mle.log_likelihood == pytest.approx(law.logpmf(cells[0, 0]), rel=1e-5)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-6, 6))
def test_row_order_names_counting_and_a_sets_own_level_change_nothing(seed, power):
    data = matched(30, (6, 14), seed).assign(x=lambda d: d.x.round())
    other = data.value_counts(["set", "x", "b", "y"]).reset_index().sample(frac=1, random_state=0)
    other = other.assign(x=(other.x + other.set) * 10**power, set=[f" pair {k}" for k in other.set])
    first, second = bl.mle("y ~ x + b", data, **SETS), bl.mle("y ~ x + b", other, weights="count", **SETS)
    pd.testing.assert_frame_equal(second.odds_ratios(per={"x": 10**power}), first.odds_ratios(), rtol=1e-4)


def test_sets_with_one_outcome_are_counted_and_change_nothing():
    data = matched()
    more = pd.concat([data, data[:7].assign(set=[-1, -1, -1, -2, -2, -3, -3], y=[0, 0, 0, 1, 1, 0, 0], x=99.5)])
    first, second = (bl.fit("y ~ x + b", one, seed=1, **SETS) for one in (data, more))
    pd.testing.assert_frame_equal(first.coefficients(), second.coefficients())
    assert f"3 of the {data.set.nunique() + 3} sets" in message(second, "uninformative_sets")


def test_what_is_constant_within_sets_is_named_and_can_still_interact():
    data = matched().assign(both=lambda d: d.b * d.age)
    fit = bl.fit("y ~ x + b * age", data, seed=1, **SETS)
    table, ratios = fit.coefficients(), fit.odds_ratios(crude=True)
    assert (codes(fit), table.loc["age"].isna().all()) == (["constant_within_sets"], True)
    assert "any variation in 'age'." in fit.notices[0].message
    np.testing.assert_allclose(table["mle"].dropna(), peer(data, ["x", "b", "both"]).params, rtol=1e-5)
    assert ratios["median"].isna().tolist() == [label.startswith("age") for label in ratios.index]
    assert bl.mle("y ~ . - t - both", data, **SETS).odds_ratios(crude=True).loc["age"].isna().all()


def test_pairs_have_the_posterior_of_mcnemars_ratio():
    data = pd.DataFrame({"set": np.repeat(range(14), 2), "y": [1, 0] * 14, "b": [1, 0] * 9 + [0, 1] * 2 + [1, 1] * 3})
    row, slopes = bl.fit("y ~ b", data, seed=1, **SETS).coefficients().loc["b"], np.linspace(-8, 12, 2001)
    weights = special.softmax(9 * special.log_expit(slopes) + 2 * special.log_expit(-slopes) - (slopes / 2.5) ** 2 / 2)
    assert [row["mle"], row["mle_se"]] == pytest.approx([np.log(9 / 2), np.sqrt(1 / 9 + 1 / 2)], rel=1e-5)
    assert row["posterior_mean"] == pytest.approx(weights @ slopes, abs=0.05)


def test_every_route_follows_the_pymc_model():
    assert_pymc_has_the_same_likelihood(bl.fit("y ~ x + b + offset(t)", matched(20, (2, 5, 70)), seed=1, **SETS))
    counted = matched(8, (30,)).groupby(["set", "b"], as_index=False).y.agg(["sum", "size"])
    assert_pymc_has_the_same_likelihood(bl.fit("sum ~ b", counted, trials="size", seed=1, **SETS))
    assert_routes_agree_with_pymc("y ~ x + b", matched(20, (4,)), **SETS)


@pytest.mark.parametrize("sizes", [(2, 3), (7, 12)])
def test_separation(sizes):
    data = matched(80, sizes).assign(b=lambda d: d.y * (d.index % 3 == 0))
    fit, rest = bl.fit("y ~ x + b", data, seed=1, **SETS), data[data.b == 0]
    table = fit.coefficients()
    assert (codes(fit), fit.diagnostics.ok, table.loc["b", "mle"]) == (["separation"], True, np.inf)
    theirs = peer(rest[rest.groupby("set").y.transform("nunique") == 2], ["x"])
    assert table.loc["x", ["mle", "mle_se"]].tolist() == pytest.approx([theirs.params["x"], theirs.bse["x"]], rel=1e-5)
    assert 0 < table.loc["b", "mle_lower"] < np.inf
    whole = bl.mle("y ~ x", data.assign(x=data.y + data.set), **SETS)
    assert (whole.coefficients().loc["x", "mle"], whole.log_likelihood) == (np.inf, 0)


def test_loo_leaves_whole_sets_out():
    data = matched(25)
    fit = bl.fit("y ~ x + b", data, seed=1, **SETS)
    ours, theirs = fit.loo(), az.loo(fit.to_arviz(), pointwise=True)
    assert (ours.n_data_points, ours.elpd) == (data.set.nunique(), pytest.approx(theirs.elpd, abs=0.05))
    first = data.set == data.set[0]
    draws = bl.fit("y ~ x + b", data[~first], seed=1, **SETS).idata.posterior["coefficient"].to_numpy().reshape(-1, 2)
    own = ConditionalLogit(data.y[first], data.loc[first, ["x", "b"]], groups=data.set[first])
    assert float(ours.elpd_i[0]) == pytest.approx(np.log(np.mean([np.exp(own.loglike(b)) for b in draws])), abs=0.03)


def test_comparisons(tmp_path):
    data = matched(150)
    fits = {terms: bl.fit(f"y ~ {terms}", data, seed=1, **SETS) for terms in ("t", "x + b")}
    compared, folded = bl.compare(fits), bl.cross_validate("y ~ x + b", data, folds=5, seed=1, **SETS)
    assert compared.winner == "x + b"
    np.testing.assert_allclose(folded.table["log_loss"], compared.table.loc["x + b", "log_loss"], rtol=0.03)
    assert codes(folded) == ["not_fitted"] * 3
    assert all("whole sets" in one.report(tmp_path / "c.html").read_text() for one in (compared, folded))
    with pytest.raises(bl.InputError, match="same sets"):
        bl.compare(fits | {"plain": bl.fit("y ~ x", data, seed=1)})


def test_checks_find_a_curve_and_a_mistyped_set():
    assert all(check.ok for check in bl.fit("y ~ x + b", matched(300), seed=1, **SETS).checks())
    assert not bl.fit("y ~ x + b", matched(300, bend=0.4), seed=1, **SETS).checks()[0].ok
    data = matched(150)
    data.loc[row := data.y.idxmax(), "x"] = -25
    assert row in bl.fit("y ~ x + b", data, seed=1, **SETS).influential_rows().index


def test_the_command_line_the_report_and_saving(tmp_path, capsys):
    matched().to_csv(data := tmp_path / "d.csv", index=False)
    outputs = ["-o", str(tmp_path / "r.html"), "--save", str(tmp_path / "m.nc"), "--seed", "1"]
    assert main(["fit", str(data), "y ~ x + b", "--matched", "set", *outputs]) == 0
    fit, loaded = bl.fit("y ~ x + b", data, seed=1, **SETS), bl.load(tmp_path / "m.nc")
    assert capsys.readouterr().out.strip() == str(fit) == str(loaded)
    assert "Within a matched set, the odds" in (tmp_path / "r.html").read_text()
    assert fit.mle.report(tmp_path / "r.html").exists()
    refused = [lambda: loaded.predict(data), lambda: loaded.validate(data), lambda: fit.risks("x"), fit.evaluate]
    for call in [*refused, fit.evaluate_loo, fit.prior_predictive, lambda: fit.plot("roc")]:
        with pytest.raises(bl.InputError, match="no absolute risks"):
            call()


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"matched": "gappy"}, "'gappy' is missing in 1 of the rows"),
        ("y ~ x", {"matched": "dotted"}, "'dotted' is missing in 1 of the rows"),
        ("y ~ x", {"matched": "t"}, "No set of 't' has both"),
        ("y ~ x", {"matched": "y"}, "members of a set share"),
        ("y ~ x", {"matched": "sett"}, "Nearest: 'set'"),
        ("y ~ age", {}, "varies within a set"),
        ("three ~ x", {}, "Pass event="),
        ("y ~ x", {"weights": "age"}, "aren't whole"),
        ("y ~ x", {"weights": "copies"}, "may count whole sets"),
        ("y ~ x", {"link": "probit"}, "would ignore them"),
        ("y ~ x", {"model": "lda"}, "would ignore them"),
        ("y ~ x + strata(set)", {"matched": None}, "Use matched="),
    ],
)
def test_bad_input_is_refused(formula, options, cause):
    data = matched().assign(gappy=lambda d: d.set.mask(d.index == 4), three=lambda d: d.index % 3)
    data = data.assign(copies=1 + data.set % 3, dotted=("s" + data.set.astype(str)).mask(data.index == 4, "."))
    with pytest.raises(bl.InputError, match=cause):
        bl.mle(formula, data, **SETS | options)


def test_dask_is_refused():
    with pytest.raises(bl.InputError, match="in memory"):
        bl.mle("y ~ x", dd.from_pandas(matched(), 2), **SETS)
