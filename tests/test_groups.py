from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, logit, logsumexp, roots_hermitenorm
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from support import codes, message, sites

import bayeslogit as bl
from bayeslogit.blocks import one_blas_thread
from bayeslogit.estimation import laplace, quadrature
from bayeslogit.interpret.predictor_values import typical

SPREAD = "sd(Intercept | site)"


def plain_grid(count):
    z, weights = roots_hermitenorm(count)
    return z, np.log(weights / weights.sum())


def log_bernoulli(data, eta):
    return -np.logaddexp(0, (1 - 2 * data.y.to_numpy()) * eta)


def by(values, data, *names):
    return values @ pd.get_dummies(data.groupby(list(names)).ngroup()).to_numpy(float)


def fixed(p, data):
    return p[0] + p[1] * data.x.to_numpy()


# Each likelihood by brute force, on a fine grid that isn't adapted, in the parameters that the tables show.
def intercepts(p, data):
    z, w = plain_grid(150)
    return logsumexp(by(log_bernoulli(data, fixed(p, data) + p[2] * z[:, None]), data, "site").T + w, axis=1).sum()


@one_blas_thread
def slopes(p, data):
    z = np.linspace(-5, 5, 51)  # evenly spaced, which suits the sharp peaks that come with a large spread
    w = stats.norm.logpdf(z) + np.log(z[1] - z[0])
    a, b, w = np.repeat(z, 51)[:, None], np.tile(z, 51)[:, None], np.add.outer(w, w).ravel()
    cor = p[4] if len(p) > 4 else 0
    eta = fixed(p, data) + p[2] * a + p[3] * (cor * a + np.sqrt(1 - cor**2) * b) * data.x.to_numpy()
    return logsumexp(by(log_bernoulli(data, eta), data, "site").T + w, axis=1).sum()


@one_blas_thread
def nested(p, data):
    z, w = plain_grid(30)
    eta = fixed(p, data) + p[2] * z[:, None, None] + p[3] * z[:, None]
    rooms = logsumexp(by(log_bernoulli(data, eta), data, "site", "room") + w[:, None], axis=1)
    return logsumexp(rooms.reshape(30, -1, 2).sum(axis=2).T + w, axis=1).sum()


def ordered(p, data):
    (z, w), cuts = plain_grid(150), np.array([-np.inf, *p[:3], np.inf])
    eta = p[3] * data.x.to_numpy() + p[4] * z[:, None]
    with np.errstate(divide="ignore"):
        logs = np.log(expit(cuts[data.grade + 1] - eta) - expit(cuts[data.grade] - eta)).clip(-1e3)
    return logsumexp(by(logs, data, "site").T + w, axis=1).sum()


@one_blas_thread
def crossed(p, data):
    """Laplace's approximation, with dense matrices."""
    rater, site = (pd.get_dummies(data[name]).to_numpy(float) for name in ("rater", "site"))
    a = np.hstack([p[-1] * rater, p[2] * site, *(s * site * data[["x"]].to_numpy() for s in p[3:-1])])
    z = np.zeros(a.shape[1])
    for _ in range(15):
        chance = expit(eta := fixed(p, data) + a @ z)
        h = (a.T * chance * (1 - chance)) @ a + np.eye(len(z))
        z += np.linalg.solve(h, a.T @ (data.y.to_numpy() - chance) - z)
    return log_bernoulli(data, eta).sum() - z @ z / 2 - np.linalg.slogdet(h)[1] / 2


def estimates(mle, interval="wald"):
    assert mle.exists
    return pd.concat([mle.coefficients(interval), mle.group_variation(interval).filter(regex=r"^(sd|cor)\(", axis=0)])


@pytest.mark.parametrize(
    ("formula", "truth", "theirs"),
    [
        ("y ~ x + (1 | site)", {}, intercepts),
        ("y ~ x + (1 | site)", {"spread": 3, "size": 4, "count": 50}, intercepts),
        ("y ~ x + (1 + x | site)", {"slope": 1, "size": 14}, slopes),
        ("y ~ x + (x || site)", {"slope": 1, "size": 14}, slopes),
        ("y ~ x + (1 | site/room)", {"inner": 1.2, "size": 12}, nested),
        ("grade ~ x + (1 | site)", {}, ordered),
        ("y ~ x + (1 | site) + (1 | rater)", {"rater": 1}, crossed),
        ("y ~ x + (x || site) + (1 | rater)", {"rater": 1, "slope": 1, "size": 14}, crossed),
    ],
)
def test_the_mle_and_its_errors_are_those_of_brute_force(formula, truth, theirs):
    data = sites(**truth)
    mle = bl.mle(formula, data, model="ordinal" if theirs is ordered else "auto")
    table = estimates(mle)
    point, errors = table["mle"].to_numpy(), table["mle_se"].to_numpy()
    assert mle.log_likelihood == pytest.approx(theirs(point, data), abs=3e-3)
    assert mle.aic == pytest.approx(2 * len(point) - 2 * mle.log_likelihood)
    np.testing.assert_allclose(approx_fprime(point, theirs, 1e-5, (data,), centered=True) * errors, 0, atol=0.01)
    np.testing.assert_allclose(errors**2, np.diag(np.linalg.inv(-approx_hess(point, theirs, args=(data,)))), rtol=0.02)


def fall(theirs, data, mle, start, at, value):
    def held(rest):
        return -theirs(np.insert(rest, at, value), data)

    bounds = [(-0.999, 0.999) if i == 4 else (None, None) for i in range(len(start)) if i != at]
    return 2 * (mle.log_likelihood + optimize.minimize(held, np.delete(start, at), bounds=bounds).fun)


@pytest.mark.parametrize(("spread", "seed"), [(1.2, 1), (0, 2), (0.4, 3)])
def test_profile_limits_are_where_the_likelihood_has_fallen(spread, seed):
    data = sites(spread=spread, seed=seed)
    mle = bl.mle("y ~ x + (1 | site)", data)
    table = estimates(mle, "profile")
    start = table["mle"].to_numpy() + np.array([0, 0, 0.3])
    for at, limits in enumerate(table[["mle_lower", "mle_upper"]].to_numpy()):
        for limit in filter(None, limits):
            assert fall(intercepts, data, mle, start, at, limit) == pytest.approx(3.8415, abs=0.01)
    statistic = 2 * (mle.log_likelihood - bl.mle("y ~ x", data).log_likelihood)
    assert (table.loc[SPREAD, "mle_lower"] == 0) == (statistic < 3.8415)
    assert table.loc[SPREAD, "p_value"] == pytest.approx(
        stats.chi2.sf(statistic, 1) / 2 if statistic > 1e-7 else 1, 0.01
    )


def test_a_correlated_slope_has_profile_limits():
    data = sites(slope=2, size=14, count=20, seed=2)
    mle = bl.mle("y ~ x + (x | site)", data)
    table = estimates(mle, "profile")
    for limit in table.loc["sd(x | site)", ["mle_lower", "mle_upper"]]:
        assert fall(slopes, data, mle, table["mle"].to_numpy(), 3, limit) == pytest.approx(3.8415, abs=0.03)


def test_a_spread_of_zero_is_an_answer():
    data = pd.DataFrame({"y": [0, 1, 1, 0, 1] * 20, "x": np.sin(np.arange(100)), "site": np.arange(100) // 5})
    mle = bl.mle("y ~ x + (1 | site)", data)
    row = mle.group_variation().loc[SPREAD]
    assert (row["mle"], row["mle_lower"], row["p_value"]) == (0, 0, 1)
    assert 0 < row["mle_upper"] < 1
    assert mle.group_variation("wald").loc[SPREAD, "mle"] == 0
    np.testing.assert_allclose(mle.coefficients()["mle"], bl.mle("y ~ x", data).coefficients()["mle"], atol=1e-6)


def test_tests_and_crude_ratios_keep_the_groups():
    data = sites()
    mle, without = bl.mle("y ~ x + drug + (1 | site)", data), bl.mle("y ~ x + (1 | site)", data)
    statistic = 2 * (mle.log_likelihood - without.log_likelihood)
    assert mle.term_tests().loc["drug", "statistic"] == pytest.approx(statistic, abs=5e-3)
    assert mle.odds_ratios(crude=True).loc["x", "crude_mle"] == pytest.approx(without.odds_ratios().loc["x", "mle"])
    assert mle.sentences()[0].startswith("Within a typical group")
    assert "200 rows in 25 groups of site" in mle.summary()
    spread, variation = mle.group_variation().loc[SPREAD, "mle"], mle.group_variation()["mle"]
    assert variation["icc(site)"] == pytest.approx(spread**2 / (spread**2 + stats.logistic.var()))
    median_gap = stats.halfnorm(scale=np.sqrt(2) * spread).median()
    assert variation["median_odds_ratio(site)"] == pytest.approx(np.exp(median_gap))


def test_a_groups_effect_is_its_mean_given_its_rows():
    data = sites().assign(site=lambda d: "s" + d.site.astype(str)).sample(frac=1, random_state=1)
    mle = bl.mle("y ~ x + (1 | site)", data)
    p, own = estimates(mle)["mle"].to_numpy(), data[data.site == "s7"]

    def moment(k):
        def density(u):
            return u**k * np.exp(log_bernoulli(own, fixed(p, own) + u).sum()) * stats.norm.pdf(u, 0, p[2])

        return integrate.quad(density, -10, 10)[0]

    mean = moment(1) / moment(0)
    found = mle.group_effects("site").loc["s7", ["mle", "mle_se"]]
    np.testing.assert_allclose(found, [mean, np.sqrt(moment(2) / moment(0) - mean**2)], atol=2e-3)


@pytest.mark.parametrize(
    ("groups", "name"),
    [("(1 | site/room)", "site:room"), ("(1 | site/room)", "site"), ("(1|site) + (1|rater)", "rater")],
)
def test_effects_stay_with_their_groups(groups, name):
    data = sites(inner=1.2, rater=1, size=12)
    effects = bl.mle(f"y ~ x + {groups}", data).group_effects(name)
    shuffled = bl.mle(f"y ~ x + {groups}", data.sample(frac=1, random_state=1)).group_effects(name)
    pd.testing.assert_frame_equal(effects, shuffled, atol=1e-3)
    shares = data.groupby(name.split(":"))["y"].mean()
    assert np.corrcoef(effects["mle"], shares)[0, 1] > 0.6


@pytest.mark.parametrize("groups", ["(1 + x | site)", "(1 + x | site) + (1 | rater)"])
def test_units_row_order_and_counting_change_nothing(groups):
    data, formula = sites(slope=1, rater=1, size=20).assign(x=lambda d: d.x.round()), f"y ~ x + {groups}"
    plain = estimates(bl.mle(formula, data))[["mle", "mle_se"]]
    scaled = estimates(bl.mle(formula, data.assign(x=data.x * 1000).sample(frac=1, random_state=1)))
    units = np.where(plain.index.isin(["x", "sd(x | site)"]), 1000, 1)
    np.testing.assert_allclose(scaled[["mle", "mle_se"]] * units[:, None], plain, atol=2e-3)
    counted = data.groupby(["x", "site", "rater"]).y.agg(y="sum", n="size").reset_index()
    np.testing.assert_allclose(estimates(bl.mle(formula, counted, trials="n"))[["mle", "mle_se"]], plain, atol=2e-3)
    shifted = estimates(bl.mle(f"{formula} + offset(2 * x)", data))["mle"] + 2 * (plain.index == "x")
    np.testing.assert_allclose(shifted, plain["mle"], atol=2e-3)


def test_a_dot_leaves_out_the_groups_and_a_bar_between_conditions_is_or():
    data = sites()[["y", "x", "site"]]
    assert list(bl.mle("y ~ . + (1 | site)", data).coefficients("wald").index) == ["Intercept", "x"]
    assert len(bl.mle("y ~ ((x > 1) | (site < 3))", data).coefficients()) == 2


def test_two_bars_part_the_levels_of_a_factor():
    data = sites(inner=1.5, size=16)
    as_levels, as_number = (estimates(bl.mle(f"y ~ x + ({x} || site)", data)) for x in ("C(room)", "room"))
    np.testing.assert_allclose(as_levels["mle"], as_number["mle"])


@pytest.mark.parametrize("spelling", [lambda i: 10**17 + i, lambda i: Decimal(10**20 + i), lambda i: f"1.{i + 1}"])
@pytest.mark.parametrize(("groups", "options"), [("+ (1 | site)", {}), ("", {"matched": "site"})])
def test_names_that_one_float_would_merge_stay_apart(spelling, groups, options, tmp_path):
    data = sites()
    right = bl.mle(f"y ~ x {groups}", data, **options).log_likelihood
    data["site"] = pd.Series([spelling(i) for i in range(25)], dtype=object)[data.site].to_numpy()
    data.to_csv(tmp_path / "sites.csv", index=False)
    for source in (data, tmp_path / "sites.csv"):
        assert bl.mle(f"y ~ x {groups}", source, **options).log_likelihood == pytest.approx(right)


def test_groups_from_a_file_keep_their_numbers_and_a_null_model_plots(tmp_path):
    sites().to_csv(tmp_path / "sites.csv", index=False)
    mle = bl.mle("y ~ 1 + (1 | site)", tmp_path / "sites.csv")
    assert list(mle.group_effects("site").index) == list(range(25))
    assert mle.plot("likelihood").axes[0].has_data()


def test_a_slope_with_no_mean_gets_a_notice():
    assert "slope_alone" in codes(bl.mle("y ~ (x | site)", sites()))
    assert "slope_alone" not in codes(bl.mle("y ~ x + (x | site)", sites()))


def test_a_group_may_be_called_na(tmp_path):
    data = sites().assign(site=lambda d: d.site.astype(str).replace("3", "NA"))
    data.to_csv(tmp_path / "sites.csv", index=False)
    for source in (data, tmp_path / "sites.csv"):
        with pytest.raises(bl.InputError, match=r"na_values=\[\]"):
            bl.mle("y ~ x + (1 | site)", source)
        assert "NA" in bl.mle("y ~ x + (1 | site)", source, na_values=[]).group_effects("site").index


def test_few_groups_get_a_notice():
    few, more = (bl.mle("y ~ x + (1 | site)", sites(count=count)) for count in (6, 40))
    assert "few_groups" in codes(few)
    assert not more.notices


def test_laplace_is_named_and_doubted_for_small_groups():
    small, large = (bl.mle("y ~ x + (1 | site) + (1 | rater)", sites(size=size, rater=1)) for size in (4, 30))
    assert "Laplace's approximation" in large.summary()
    assert "approximate_likelihood" in codes(small)
    assert "approximate_likelihood" not in codes(large)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x + (1 | one)", {}, "one group"),
        ("y ~ drug + (1 | x)", {}, "only one row"),
        ("y ~ x + (1 | gappy)", {}, "'gappy' is missing in 8"),
        ("y ~ x + (drug | site)", {}, "'drug' never varies within"),
        ("y ~ x + (1 | site) + (x | site)", {}, "two terms"),
        ("y ~ x + (1 | site) + (0 + C(room) | site)", {}, "determine another"),
        ("y ~ C(rater) + (1 | rater)", {}, "no spread left"),
        ("y ~ x + (1 | site) + (1 | copy)", {}, "the same groups"),
        ("y ~ x + 1 | site", {}, "isn't a group term"),
        ("y ~ x * (1 | site)", {}, "isn't a group term"),
        ("y ~ x + (1 | log(site))", {}, "can't name groups"),
        ("y ~ x + (1 | y)", {}, "also on the right"),
        ("y ~ x + (C(rater) | site)", {}, "over the limit"),
        ("grade ~ x + (1 | site)", {}, "not for softmax"),
        ("y ~ x + (1 | site)", {"model": "lda"}, "not for linear discriminant"),
        ("y ~ x + (1 | site)", {"matched": "rater"}, "no group effects"),
        ("y ~ x + (1 | site)", {"case_control": True}, "case_control"),
    ],
)
def test_bad_input_is_named(formula, options, cause):
    data = sites().assign(one=1, copy=lambda d: d.site + 100, gappy=lambda d: d.site.where(d.site > 0))
    with pytest.raises(bl.InputError, match=cause):
        bl.mle(formula, data, **options)


def test_a_sample_of_many_groups_leads_to_the_same_mle(monkeypatch):
    data = sites(count=4000, size=6)
    plain = bl.mle("y ~ x + (1 | site)", data)
    monkeypatch.setattr(quadrature, "SAMPLED_ROWS", 0)
    monkeypatch.setattr(quadrature, "SAMPLED_GROUPS", 0)
    sampled = bl.mle("y ~ x + (1 | site)", data)
    assert 0 < abs(sampled.log_likelihood - plain.log_likelihood) < 3e-3
    np.testing.assert_allclose(estimates(sampled)[["mle", "mle_se"]], estimates(plain)[["mle", "mle_se"]], atol=1e-4)


@pytest.mark.parametrize("slope", ["1", "x"])
def test_the_expansion_for_many_crossed_groups_is_near_the_dense_answer(slope, monkeypatch):
    data, rng = sites(count=400, size=30, slope=0.5), np.random.default_rng(2)
    data["rater"] = rng.integers(200, size=len(data))
    data["y"] = np.where(rng.random(len(data)) < 0.3, data.rater % 2, data.y)
    dense = bl.mle(formula := f"y ~ x + ({slope} | site) + (1 | rater)", data)
    monkeypatch.setattr(laplace, "EXPANDED_FROM", 0)
    expanded = bl.mle(formula, data)
    assert 0 < abs(expanded.log_likelihood - dense.log_likelihood) < 2
    assert ((estimates(expanded) - estimates(dense))["mle"] / estimates(dense)["mle_se"]).abs().max() < 0.1
    np.testing.assert_allclose(estimates(expanded)["mle_se"], estimates(dense)["mle_se"], rtol=0.02)
    within_clusters = data.assign(rater=data.rater % 4 + 4 * (data.site // 8))
    likelihood = bl.mle(formula, within_clusters)._fitted.training_data.surface.likelihood
    assert not likelihood._crossed.expanded


def test_many_levels_count_in_full_towards_the_limit_on_the_design(monkeypatch):
    data = sites(count=50).assign(ward=lambda rows: (rows.index % 50).astype(str))
    monkeypatch.setattr("bayeslogit.families.working.MAX_DESIGN_CELLS", 10 * len(data))
    assert bl.mle("y ~ x + C(ward)", data).n_rows == len(data)
    with pytest.raises(bl.InputError, match=r"400 rows by 51 columns are over the limit.*fewer rows"):
        bl.mle("y ~ x + C(ward) + (1 | site)", data)


def test_dask_is_refused_by_name():
    with pytest.raises(bl.InputError, match="Group effects need the rows in memory"):
        bl.mle("y ~ x + (1 | site)", dd.from_pandas(sites(), npartitions=2))


@pytest.mark.parametrize(
    ("formula", "code"), [("drug ~ x + (1 | site)", "no_mle"), ("y ~ grade + (1 | site)", "separation")]
)
def test_without_an_mle_there_is_still_a_posterior(formula, code, tmp_path):
    fit = bl.fit(formula, sites(), seed=1)
    assert fit.diagnostics.ok
    assert not fit.mle.exists
    assert "no MLE" in message(fit, code)
    table = bl.load(fit.save(tmp_path / "m.nc")).group_variation()
    assert table["mle"].isna().all()
    assert table["posterior_mean"].gt(0).all()
    assert "How much groups differ" in fit.report(tmp_path / "r.html").read_text()
    assert "doesn't exist" in fit.mle.summary()
    with pytest.raises(bl.InputError, match="doesn't exist"):
        fit.mle.predict(sites())


@pytest.mark.parametrize(("link", "law"), [("probit", stats.norm), ("cloglog", stats.gumbel_l)])
def test_other_links_have_the_likelihood_of_brute_force(link, law):
    def theirs(p, data):
        (z, w), eta = plain_grid(100), fixed(p, data)
        eta = eta + p[2] * z[:, None]
        return logsumexp(
            by(np.where(data.y, law.logcdf(eta), law.logsf(eta)).clip(-1e4), data, "site").T + w, axis=1
        ).sum()

    mle = bl.mle("y ~ x + (1 | site)", data := sites(), link=link)
    point, errors = estimates(mle)[["mle", "mle_se"]].to_numpy().T
    assert mle.log_likelihood == pytest.approx(theirs(point, data), abs=3e-3)
    np.testing.assert_allclose(errors**2, np.diag(np.linalg.inv(-approx_hess(point, theirs, args=(data,)))), rtol=0.02)
    assert mle.group_variation().loc["icc(site)", "mle"] == pytest.approx(point[2] ** 2 / (point[2] ** 2 + law.var()))
    risks = [law.cdf(point[0] + point[1] * x) for x in typical(mle._fitted.covariates)["x"] + np.array([0, 1])]
    assert mle.odds_ratios().loc["x", "mle"] == pytest.approx(np.exp(np.diff(logit(risks)))[0], rel=1e-6)
