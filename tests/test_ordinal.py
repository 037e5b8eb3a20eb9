import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import assert_pymc_has_the_same_likelihood, assert_routes_agree_with_pymc, assert_same_posterior, codes

import bayeslogit as bl
from bayeslogit.cli import main
from bayeslogit.interpret.coefficients import coefficient_draws
from bayeslogit.likelihood import ordinal
from bayeslogit.sklearn import OrdinalClassifier

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link:UserWarning", "ignore:Numba will:UserWarning")
WORDS = ["none", "mild", "bad", "awful"]
ORDINAL = {"model": "ordinal"}


def rated(rows=400, seed=0, cuts=(-1, 0.3, 2), stretch=0.0):
    rng = np.random.default_rng(seed)
    x, b = rng.normal(50, 10, rows), rng.integers(0, 2, rows)
    y = np.searchsorted(cuts, 0.08 * (x - 50) + 0.6 * b + (1 + stretch * b) * rng.logistic(size=rows))
    return pd.DataFrame({"x": x, "b": b, "y": y, "word": np.array(WORDS)[y % 4], "t": rng.normal(size=rows)})


def peer(data, columns=("x", "b"), **options):
    model = OrderedModel(data.y, data[list(columns)], distr="logit", **options)
    return model.fit(method="newton", disp=0)


def test_the_mle_is_statsmodels():
    data = rated()
    mle, theirs = bl.mle("y ~ x + b + offset(t)", data, **ORDINAL), peer(data, offset=data.t.to_numpy())
    table = mle.coefficients()
    assert list(table.index) == ["cut[0|1]", "cut[1|2]", "cut[2|3]", "x", "b"]
    cuts = theirs.model.transform_threshold_params(theirs.params)[1:-1]
    np.testing.assert_allclose(table["mle"], [*cuts, *theirs.params[:2]], rtol=1e-5)
    np.testing.assert_allclose(table["mle_se"][3:], theirs.bse[:2], rtol=1e-3)
    np.testing.assert_allclose(mle.predict(data).iloc[:, :4], theirs.predict(), atol=1e-6)
    assert [mle.log_likelihood, mle.aic] == pytest.approx([theirs.llf, theirs.aic])
    np.testing.assert_allclose(mle.odds_ratios(), np.exp(table[["mle", "mle_lower", "mle_upper"]][3:]))
    without = peer(data, ["x"], offset=data.t.to_numpy())
    assert mle.term_tests().loc["b"].tolist()[:2] == pytest.approx([1, 2 * (theirs.llf - without.llf)])


def test_profile_limits_are_where_the_likelihood_has_fallen():
    data = rated(40, 3, cuts=(-1, -0.8, 2))
    assert (data.y == 1).sum() == 2  # so that the search for a cut's limit steps past its neighbour
    mle, x = bl.mle("y ~ b", data, **ORDINAL), data.b.to_numpy()
    table = mle.coefficients()

    def loss(rest, at, limit):
        *cuts, slope = np.insert(rest, at, limit)
        edges = special.expit(np.array([-np.inf, *cuts, np.inf])[:, None] - slope * x)
        return -np.log(np.diff(edges, axis=0)[data.y, range(40)].clip(1e-300)).sum()

    for at, (_, row) in enumerate(table.iterrows()):
        for limit in row[["mle_lower", "mle_upper"]]:
            start = np.delete(table["mle"] + (limit - row["mle"]) * np.array([1, 1, 1, 0]) * (at < 3), at)
            top = optimize.minimize(loss, start, (at, limit), "Nelder-Mead", options={"fatol": 1e-9, "xatol": 1e-7})
            assert 2 * (mle.log_likelihood + top.fun) == pytest.approx(3.841459, abs=1e-3)


def test_probabilities_hold_in_the_tails():
    cuts = np.array([1.0, -1.0])
    logs = ordinal.log_probabilities(cuts[:, None] + [-900, 900], -np.diff(cuts)[:, None])
    gap = np.log(1 - np.exp(-2))
    np.testing.assert_allclose(logs, [[0, -901], [gap - 899, gap - 899], [-901, 0]], atol=1e-12)


def test_two_classes_are_logistic_regression():
    data = rated().assign(y=lambda d: 1 * (d.y > 1))
    ours, plain = (bl.mle("y ~ x + b", data, model=model).odds_ratios() for model in ("ordinal", "logistic"))
    pd.testing.assert_frame_equal(ours, plain, rtol=1e-5)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-6, 6))
def test_units_order_direction_and_counting_change_nothing(seed, power):
    data = rated(150, seed).assign(x=lambda d: d.x.round(-1))
    counted = data.assign(x=(data.x + 7) * 10**power).value_counts(["x", "b", "y"]).reset_index()
    first = bl.mle("y ~ x * b", data, **ORDINAL).predict(data)
    second = bl.mle("y ~ x * b", counted, weights="count", order=[3, 2, 1, 0], **ORDINAL)
    pd.testing.assert_frame_equal(
        second.predict(data.assign(x=(data.x + 7) * 10**power))[first.columns], first, rtol=1e-4
    )


def test_dask_gives_the_same():
    data = rated(3000, stretch=1)
    local, remote = (bl.fit("y ~ x + b", one, seed=1, **ORDINAL) for one in (data, dd.from_pandas(data, 3)))
    pd.testing.assert_frame_equal(local.mle.coefficients(), remote.mle.coefficients(), rtol=1e-5)
    assert codes(local) == codes(remote) == ["proportional_odds"]
    assert_same_posterior(*(fit.idata.posterior["coefficient"] for fit in (local, remote)))


def test_with_no_predictors_the_posterior_is_dirichlet():
    fit = bl.fit("y ~ 1", {"y": [0, 0, 0, 1, 2, 2]}, draws=4000, seed=1, **ORDINAL)
    for k, cut in enumerate(fit.idata.posterior["coefficient"].to_numpy().reshape(-1, 2).T):
        below = [4, 6][k]
        assert stats.kstest(special.expit(cut[::8]), stats.beta(below, 9 - below).cdf).pvalue > 0.001


def test_the_prior_makes_the_shares_at_the_centre_uniform():
    data = rated().assign(t=lambda d: d.t + 30)
    fit = bl.fit("y ~ x + b + offset(t)", data, seed=1, **ORDINAL)._fitted
    drawn = fit.family.prior_draws(fit.training_data.problem, None, 2000, np.random.default_rng(0))
    drawn = coefficient_draws(fit.model, drawn)
    centre = drawn[["x", "b"]] @ data[["x", "b"]].mean() + data.t.mean()
    assert stats.kstest(special.expit(drawn["cut[0|1]"] - centre), stats.beta(1, 3).cdf).pvalue > 0.001
    assert drawn["b"].std() == pytest.approx(2.5, rel=0.06)


def test_every_route_follows_the_pymc_model():
    assert_pymc_has_the_same_likelihood(bl.fit("y ~ x + b + offset(t)", rated(), seed=1, **ORDINAL))
    assert_routes_agree_with_pymc("y ~ x + b + offset(t)", rated(50), **ORDINAL)


def test_other_priors():
    data = rated().assign(g=lambda d: np.resize(list("abc"), len(d)))
    usual = bl.fit("y ~ x + g", data, prior=bl.priors.Normal(), seed=1, **ORDINAL)
    given = bl.fit("y ~ x + g", data, prior=pm.Normal.dist(0, 2.5), seed=1, **ORDINAL)
    assert_same_posterior(*(fit.idata.posterior["coefficient"] for fit in (usual, given)))
    narrow = bl.fit("y ~ x + g", data, prior=bl.priors.OddsRatio({"g": (1.99, 2.01)}), seed=1, **ORDINAL)
    assert narrow.odds_ratios()["median"][1:].tolist() == pytest.approx([2, 2], abs=0.01)


def test_separation():
    data = rated().assign(y=lambda d: d.y.mask(d.b == 1, 3))
    fit = bl.fit("y ~ x + b", data, seed=1, **ORDINAL)
    table = fit.coefficients()
    assert (fit.diagnostics.ok, codes(fit), table.loc["b", "mle"]) == (True, ["separation"], np.inf)
    assert table.loc["x", "mle"] == pytest.approx(peer(data[data.b == 0], ["x"]).params["x"], rel=1e-5)
    assert 0 < table.loc["b", "mle_lower"] < np.inf
    # The groups overlap in no class, so the gap between two cuts grows too.
    data = pd.DataFrame({"b": [0] * 5 + [1] * 6, "y": [0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2]})
    mle = bl.mle("y ~ b", data, **ORDINAL)
    assert mle.coefficients()["mle"].tolist() == pytest.approx([np.log(2 / 3), np.inf, np.inf])
    assert mle.log_likelihood == pytest.approx(np.log(0.4**2 * 0.6**3 * (1 / 3) ** 2 * (2 / 3) ** 4))


def test_risks_are_by_class_and_cumulative():
    data = rated()
    fit = bl.fit("y ~ x + b", data, seed=1, **ORDINAL)
    risks, at_1 = fit.risks("b")["mle"], peer(data).predict(data.assign(b=1)[["x", "b"]]).mean()
    np.testing.assert_allclose(risks.xs("risk[1]", level=1), at_1, atol=1e-6)
    np.testing.assert_allclose(risks.xs("cumulative_risk[1]", level=1), 1 - at_1.cumsum()[:-1], atol=1e-6)
    curve = fit.risk_curve("b", [1], cumulative=True)
    assert curve["mle"].tolist() == pytest.approx(risks.xs("cumulative_risk[1]", level=1).tolist())
    assert "odds of a higher class of y" in fit.sentences()[0]
    assert fit.table().frame.filter(like="n: ").iloc[0].tolist() == list(map(str, np.bincount(data.y)))


def test_each_cut_has_its_own_odds_ratio_and_the_check_sees_them_differ():
    data = rated(1500, stretch=0.8)
    mle = bl.mle("y ~ x + b", data, **ORDINAL)
    theirs = smf.logit("high ~ x + b", data.assign(high=1 * (data.y >= 2))).fit(disp=0)
    np.testing.assert_allclose(np.log(mle.cut_odds_ratios().loc[2, "mle"]), theirs.params[1:], rtol=1e-6)
    assert "For 'b', the odds ratio depends" in mle.notices[0].message
    sparse = [codes(bl.mle("y ~ x + b", rated(60, seed, (-3, 0, 4)), **ORDINAL)) for seed in range(200)]
    assert sparse.count(["proportional_odds"]) <= 6  # at its level of 1%, more has a chance of 0.4%


def test_where_the_order_comes_from(tmp_path):
    data = rated()
    pyreadstat.write_sav(data, str(path := tmp_path / "d.sav"), variable_value_labels={"y": dict(enumerate(WORDS))})
    ranked = data.assign(word=pd.Categorical(data.word, WORDS, ordered=True))
    expected = bl.mle("y ~ x", data, **ORDINAL).log_likelihood
    for left, source, order in [
        ("word", data, WORDS),
        ("word", data, [word.upper() for word in WORDS]),
        ("word", ranked, None),
        ("y", path, None),
        (f"factor(word, levels={WORDS})", data, None),
    ]:
        mle = bl.mle(f"{left} ~ x", source, order=order, **ORDINAL)
        assert (list(mle.classes), mle.log_likelihood, codes(mle)) == (WORDS, pytest.approx(expected), [])
    softmax = bl.mle("word ~ x", ranked)
    assert (softmax.model, 'model="ordinal"' in softmax.notices[0].message) == ("softmax", True)
    assert codes(bl.mle("word ~ x", data)) == []
    labels = {"y": dict(enumerate(["low", "mid", "high", "Don't know"]))}
    pyreadstat.write_sav(data, str(path), variable_value_labels=labels)
    with pytest.raises(bl.InputError, match="isn't on the scale"):
        bl.mle("y ~ x", path, **ORDINAL)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("word ~ x", {}, "Nothing shows the order"),
        ("unranked ~ x", {}, "Nothing shows the order"),
        ("word ~ x", {"order": WORDS[:3]}, "also has 'awful'"),
        ("word ~ x", {"order": [*WORDS, "mild"]}, "twice"),
        ("word ~ x", {"order": "none"}, "lists the classes"),
        ("word ~ x", {"order": set(WORDS)}, "lists the classes"),
        ("b ~ x", {"trials": "one"}, "as weights="),
        ("one ~ x", {}, "at least two classes"),
        ("y ~ x", {"event": 2}, "no event"),
        ("y ~ x", {"reference": {"y": 2}}, "no event or reference"),
        ("y ~ 0 + x", {}, "can't remove"),
        ("y ~ x", {"link": "probit"}, "not for ordinal"),
        ("y ~ x", {"case_control": True}, "would be wrong"),
    ],
)
def test_bad_input_is_refused(formula, options, cause):
    with pytest.raises(bl.InputError, match=cause):
        bl.mle(formula, rated().assign(one=1, unranked=lambda d: d.word.astype("category")), **ORDINAL, **options)


def test_it_ranks_against_the_others():
    data = rated(300)
    fits = {model: bl.fit("y ~ x + b + t", data, model=model, seed=1) for model in ("ordinal", "softmax", "lda", "qda")}
    elpd = bl.compare(fits).table["elpd_loo"]
    assert elpd["ordinal"] > max(elpd["softmax"], elpd["qda"]) and np.isfinite(elpd["lda"])
    ranked = bl.cross_validate("word ~ x * b * t", data, folds=5, seed=1, order=WORDS)
    loss = ranked.table["log_loss"]
    assert loss["ordinal posterior"] < min(loss["softmax posterior"], loss["qda posterior"])


def test_the_command_line_the_report_and_saving(tmp_path, capsys):
    rated().to_csv(data := tmp_path / "d.csv", index=False)
    outputs = ["-o", str(tmp_path / "r.html"), "--save", str(tmp_path / "m.nc"), "--seed", "1"]
    assert main(["fit", str(data), "word ~ x * b", "--model", "ordinal", "--order", *WORDS, *outputs]) == 0
    fit, loaded = bl.fit("word ~ x * b", data, order=WORDS, seed=1, **ORDINAL), bl.load(tmp_path / "m.nc")
    assert capsys.readouterr().out.strip() == str(fit) == str(loaded)
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data))
    pd.testing.assert_frame_equal(loaded.risks("b", data=data), fit.risks("b"))
    assert [check.name for check in fit.checks() if not check.ok] == []
    assert all(words in (tmp_path / "r.html").read_text() for words in ("own odds ratios", "bad or higher"))
    assert bl.fit("y ~ 1", data, seed=1, **ORDINAL).report(tmp_path / "r.html").exists()


def test_the_classifier_keeps_the_order_and_sorts_its_classes():
    data = rated()
    x, expected = data[["x", "b"]], peer(data).predict()[:, np.argsort(WORDS)]
    for classifier, y in [
        (OrdinalClassifier(WORDS, random_state=0), data.word),
        (OrdinalClassifier(random_state=0), data.word.astype(pd.CategoricalDtype(WORDS, ordered=True))),
    ]:
        np.testing.assert_allclose(classifier.fit(x, y).predict_proba(x), expected, atol=0.02)
    with pytest.raises(bl.InputError, match="lowest to highest"):
        OrdinalClassifier().fit(x, data.word)
