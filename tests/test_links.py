import pickle
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import assert_pymc_has_the_same_likelihood, assert_routes_agree_with_pymc, trial

import bayeslogit as bl
from bayeslogit.cli import main
from bayeslogit.likelihood.links import CLOGLOG, PROBIT

pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link:UserWarning", "ignore:Numba will:UserWarning")
PEERS = {"probit": sm.families.links.Probit, "cloglog": sm.families.links.CLogLog}
links = pytest.mark.parametrize("link", PEERS)
sides = pytest.mark.parametrize("side", [PROBIT.failure, PROBIT.success, CLOGLOG.failure, CLOGLOG.success])


def peer(formula, data, link, **options):
    return smf.glm(formula, data, family=sm.families.Binomial(PEERS[link]()), **options).fit(method="newton", tol=1e-12)


@sides
def test_each_derivative_is_that_of_the_last_and_the_fourth_is_within_its_bound(side):
    eta, h = np.linspace(-14, 14, 5601), 1e-4

    def slope_of(curve):
        return (curve(eta + h) - curve(eta - h)) / (2 * h)

    for curve, derivative, sign in (
        (side.log, side.slope, 1),
        (side.slope, side.curvature, -1),
        (side.curvature, side.third, -1),
    ):
        np.testing.assert_allclose(slope_of(curve), sign * derivative(eta), rtol=1e-5, atol=1e-8)
    assert (np.abs(slope_of(side.third)) <= side.fourth(eta) * (1 + 1e-6)).all()


def test_the_far_tails():
    t = np.array([-40.0, -999, -1001, -1e8])
    series = -t - 1 / t + 2 / t**3 - 10 / t**5  # of Mills's ratio
    np.testing.assert_allclose(PROBIT.success.slope(t), series, rtol=1e-9)
    np.testing.assert_allclose(PROBIT.success.curvature(t), 1 - t**-2 + 6 * t**-4, rtol=1e-7)
    with localcontext(prec=1000):
        for eta in (-700.0, -40.0, -9.3, -9.1, 2.0):
            u = Decimal(eta).exp()
            slope = u / (u.exp() - 1)
            found = [curve(np.array(eta)) for curve in (CLOGLOG.success.log, CLOGLOG.success.curvature)]
            assert found == pytest.approx([float((1 - (-u).exp()).ln()), float(slope * (slope + u - 1))], 1e-9, 0)
    for link in (PROBIT, CLOGLOG):
        assert np.isfinite(link.log_odds(np.array([-1e6, 1e6]))).all()


@links
def test_the_mle_is_statsmodels(link):
    data = trial().assign(t=np.resize([1, 2, 5], 300))
    mle, theirs = (
        bl.mle("y ~ x + z + offset(log(t))", data, link=link),
        peer("y ~ x + z", data, link, offset=np.log(data.t)),
    )
    table = mle.coefficients()
    np.testing.assert_allclose(table[["mle", "mle_se"]].T, [theirs.params, theirs.bse], rtol=1e-5)
    np.testing.assert_allclose(mle.predict(data)["p[1]"], theirs.predict(), rtol=1e-6)
    held = peer("y ~ x", data, link, offset=np.log(data.t) + table.loc["z", "mle_upper"] * data.z)
    assert 2 * (mle.log_likelihood - held.llf) == pytest.approx(3.841459, abs=1e-4)


@links
@pytest.mark.parametrize("rows", [200, 5000])
def test_odds_ratios_are_those_of_the_averaged_risks(link, rows):
    data = trial(rows)
    fit, theirs = bl.fit("y ~ x + z + g", data, link=link, seed=1), peer("y ~ x + z + g", data, link)
    ratios, (a, b) = fit.odds_ratios(), (theirs.predict(data.assign(g=level)).mean() for level in "ab")
    assert ratios.loc["g[b]", "mle"] == pytest.approx(b / (1 - b) / (a / (1 - a)), rel=1e-6)
    np.testing.assert_allclose(ratios.loc["g[b]"].iloc[:6], fit.risks("g").loc["odds_ratio[b]"], rtol=2e-3)
    assert "averaged" in ratios.columns.name
    assert all(sentence.startswith("Averaged over the rows") for sentence in fit.sentences())
    at_z = fit.odds_ratios(at={"z": 1}).loc["g[b] | z=1", "mle"]
    assert at_z == pytest.approx(fit.risks("g", data=data.assign(z=1)).loc["odds_ratio[b]", "mle"])


@links
def test_every_route_follows_the_pymc_model(link):
    assert_pymc_has_the_same_likelihood(bl.fit("y ~ x + g", trial(), link=link, seed=1))
    assert_routes_agree_with_pymc("y ~ x + g", trial(80), link=link)


@links
def test_a_tall_posterior_is_normal_around_the_mle(link):
    table = bl.fit("y ~ x + z", trial(30_000), link=link, seed=1).coefficients("wald")
    np.testing.assert_allclose((table["posterior_mean"] - table["mle"]) / table["mle_se"], 0, atol=0.1)
    np.testing.assert_allclose(table["posterior_sd"], table["mle_se"], rtol=0.06)


@links
@pytest.mark.parametrize("outcome", [0, 1])
def test_separation(link, outcome):
    data = trial().assign(y=lambda d: d.y.mask(d.g == "c", outcome))
    fit = bl.fit("y ~ x + g", data, link=link, seed=1)
    table = fit.coefficients()
    assert (fit.mle.exists, fit.diagnostics.ok, table.loc["g[c]", "mle"]) == (False, True, (outcome - 0.5) * np.inf)
    assert table.loc["x", "mle"] == pytest.approx(peer("y ~ x + g", data[data.g != "c"], link).params["x"])
    assert fit.odds_ratios()["median"].notna().all()
    assert not fit.prior_sensitivity().loc["x", "leans_on_prior"]


@links
def test_saving_the_report_and_the_command_line(link, tmp_path, capsys):
    trial().to_csv(data := tmp_path / "d.csv", index=False)
    fit = bl.fit("y ~ x * g", data, link=link, seed=1)
    loaded = bl.load(fit.save(tmp_path / "m.nc"))
    assert (loaded.model, str(loaded), str(pickle.loads(pickle.dumps(fit)))) == (link, str(fit), str(fit))
    for table in ("odds_ratios", "interaction_ratios", "coefficients"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(fit, table)())
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data))
    with pytest.raises(bl.InputError, match="averaged over the training rows"):
        loaded.odds_ratios(per={"x": 3})
    assert main(["fit", str(data), "y ~ x + g", "--link", link, "--seed", "1", "-o", str(tmp_path / "r.html")]) == 0
    assert "averaged over the rows" in capsys.readouterr().out
    assert "log-odds" not in (tmp_path / "r.html").read_text()
    assert f"{link} mle" in bl.cross_validate("y ~ x", data, ["logistic", "lda"], 3, 1, link=link).table.index


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("k ~ x", {}, "takes two"),
        ("y ~ x", {"model": "lda"}, "not for linear discriminant"),
        ("y ~ x", {"case_control": True}, "only under the logit link"),
        ("y ~ x", {"prior": bl.priors.OddsRatio({"x": (0.5, 2)})}, "aren't log odds ratios"),
        ("y ~ x", {"link": "probbit"}, "Nearest: 'probit'"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, options, cause):
    with pytest.raises(bl.InputError, match=cause):
        bl.fit(formula, trial(), **{"link": "probit"} | options)


@links
def test_complete_separation_still_has_a_report(link, tmp_path):
    fit = bl.fit("y ~ x", trial(100).assign(y=lambda d: d.x > 50), link=link, seed=1)
    assert fit.odds_ratios().loc["x", "lower"] > 1
    assert fit.report(tmp_path / "r.html").exists()


@links
def test_limits_hold_where_a_rare_group_has_most_of_the_events(link):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {"x": rng.normal(size=30_000), "r": rng.random(30_000) < 0.002, "t": rng.integers(2, size=30_000)}
    )
    data["y"] = rng.normal(size=30_000) < -3.7 + 0.5 * data.x + 3.7 * data.r + 0.3 * data.t
    fit = bl.fit("y ~ x + r + t", data, link=link, draws=500, chains=2, seed=1)
    ours, exact = fit.odds_ratios().loc["t"].to_numpy(), fit.risks("t").loc["odds_ratio[1]"].to_numpy()
    np.testing.assert_allclose(ours[:3], exact[:3], rtol=1e-5)
    np.testing.assert_allclose(ours[3:6], exact[3:], rtol=0.01)
