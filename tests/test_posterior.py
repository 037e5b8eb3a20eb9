"""The samplers against PyMC itself, and the diagnostics."""

import pickle
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytensor.compile.mode import Mode
from scipy import special
from support import (
    assert_pymc_has_the_same_likelihood,
    assert_same_posterior,
    birthwt_fit,
    codes,
    gaussians,
    message,
    python,
    trial,
)

import bayeslogit as bl
from bayeslogit import progress
from bayeslogit.posterior import diagnostics, metropolis, nuts, routes, tuning
from bayeslogit.posterior.diagnostics import diagnose
from bayeslogit.posterior.draws import Run

CASES = {
    "logistic": ("y ~ x + g", trial(50), ["coefficient"]),
    "softmax": ("k ~ x + z", trial(50), ["coefficient"]),
    "lda": ("k ~ x + z", trial(50), ["share", "mean", "covariance", "coefficient", "intercept"]),
    "qda": ("y ~ x + z", trial(50), ["share", "mean", "covariance"]),
}
# PyTensor says when it finds no BLAS to link, or falls back from numba; neither changes an answer.
pytestmark = pytest.mark.filterwarnings(
    "ignore:PyTensor could not link:UserWarning", "ignore:Numba will use:UserWarning"
)


def log_likelihood_in_pymc(model, rng):
    """At a random point, with the named variables there."""
    point = {name: x + rng.normal(0, 0.3, x.shape) for name, x in model.initial_point().items()}
    names = [name for name in ("coefficient", "share", "mean", "covariance") if name in model]
    outputs = [model.datalogp, *model.replace_rvs_by_values([model[name] for name in names])]
    value, *variables = model.compile_fn(outputs, inputs=model.value_vars, mode=Mode("py", "fast_run"))(point)
    return float(value), dict(zip(names, variables, strict=True))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", CASES)
def test_the_numpy_likelihood_is_the_pymc_models(model, weighted):
    formula, data, _ = CASES[model]
    weights = np.linspace(0.5, 3, len(data)) if weighted else np.ones(len(data))
    fit = bl.fit(formula, data.assign(w=weights), model=model, weights=bl.Frequencies("w"), seed=1)
    value, at = log_likelihood_in_pymc(fit.pymc_model, np.random.default_rng(0))
    design = pd.get_dummies(data[formula[4:].split(" + ")], drop_first=True).to_numpy(float)
    counts = pd.get_dummies(data[formula[0]]).to_numpy(float) * weights[:, None]
    lk, full = bl.likelihood, np.insert(design, 0, 1, axis=1)
    if model == "logistic":
        expected = lk.binomial.value((full @ at["coefficient"])[None], counts.T)
    elif model == "softmax":
        expected = lk.categorical_log_likelihood(at["coefficient"], full, counts)
    else:
        expected = lk.gaussian_log_likelihood(
            lk.class_statistics(design, counts), at["share"], at["mean"], at["covariance"]
        )
    assert value == pytest.approx(expected, rel=1e-9)


def test_binomial_counts_are_observed_as_such():
    data = bl.datasets.load("admissions")
    fit = bl.fit("admitted ~ gender", data, trials="applied", seed=1)
    value, at = log_likelihood_in_pymc(fit.pymc_model, np.random.default_rng(0))
    design = np.column_stack([np.ones(12), data["gender"] == "Male"])
    assert value == pytest.approx(
        bl.likelihood.binomial_log_likelihood(at["coefficient"], design, data["admitted"], data["applied"])
    )


@pytest.mark.parametrize("model", CASES)
def test_every_route_agrees_with_plain_pymc(model):
    formula, data, names = CASES[model]
    fits = [bl.fit(formula, data, model=model, sampler=sampler, seed=1) for sampler in ("auto", "nuts")]
    plain = pm.sample(model=fits[0].pymc_model, chains=4, random_seed=2, quiet=True).posterior
    assert [fit.diagnostics.sampler for fit in fits] == ["conjugate" if "da" in model else "laplace", "nuts"]
    for fit in fits:
        assert fit.diagnostics.ok
        for name in names:
            assert fit.idata.posterior[name].dims == plain[name].dims
            assert_same_posterior(fit.idata.posterior[name], plain[name])


def test_pymcs_own_functions_take_the_draws():
    data = trial()
    fit = bl.fit("y ~ x + g", data, seed=1)
    options = {"model": fit.pymc_model, "progressbar": False, "random_seed": 1}
    replicated = pm.sample_posterior_predictive(fit.idata, **options).posterior_predictive["outcome"]
    np.testing.assert_allclose(replicated.mean(["chain", "draw"]), fit.predict(data)["p[1]"], atol=0.04)


def test_the_strengthened_prior_agrees_with_nuts():
    exact, nuts = (
        bl.fit("y ~ .", gaussians(14, 5), model="qda", sampler=sampler, seed=1) for sampler in ("auto", "nuts")
    )
    assert "vouch for uncorrelated" in exact._fitted.posterior.prior
    for name in ("mean", "covariance"):
        assert_same_posterior(exact.idata.posterior[name], nuts.idata.posterior[name])


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_a_separated_posterior_matches_a_grid(sampler):
    x, y = np.arange(10.0), np.arange(10) > 6
    centre, slope = np.meshgrid(np.linspace(-25, 15, 500), np.linspace(-5, 14, 500))
    log_odds = centre[..., None] + slope[..., None] * (x - x.mean()) / x.std()
    density = (
        special.log_expit(np.where(y, log_odds, -log_odds)).sum(axis=-1)
        - (centre / 5) ** 2 / 2
        - (slope / 2.5) ** 2 / 2
    )
    weights, values = special.softmax(density), slope / x.std()
    mean = (weights * values).sum()
    row = bl.fit("y ~ x", {"x": x, "y": y}, sampler=sampler, draws=4000, seed=1).coefficients().loc["x"]
    sd = np.sqrt((weights * (values - mean) ** 2).sum())
    assert [row["posterior_mean"], row["posterior_sd"]] == pytest.approx([mean, sd], abs=0.05 * sd)


def test_bounded_weights_give_the_chains_of_exact_ones():
    rng = np.random.default_rng(0)
    exact, slack, bars = rng.normal(0, 0.5, 2002), rng.uniform(0, 0.05, 2002), rng.exponential(size=(2, 1000))
    rough, asked = exact + slack * rng.choice([-1, 1], 2002), []
    expected = metropolis.walk(exact.copy(), 0 * slack, bars, None)
    assert (metropolis.walk(rough.copy(), 0 * slack, bars, None) != expected).any()
    np.testing.assert_array_equal(
        metropolis.walk(rough, slack, bars, lambda at: asked.extend(at) or exact[at]), expected
    )
    assert len(asked) < 400


def test_the_expansion_changes_no_draw(monkeypatch):
    data = trial(20_000)
    monkeypatch.setattr(tuning, "moves_a_draw", lambda *_: 1)
    monkeypatch.setattr(
        tuning,
        "tune",
        lambda target, proposal, warp, rng: tuning.Tuned(
            proposal,
            routes.propose(proposal, lambda z: (target(z), 0 * z[:, 0]), 250, rng),
        ),
    )
    quick = bl.fit("y ~ x + z", data, seed=1).idata
    monkeypatch.setattr(routes.Target, "quickened", lambda self, *_: self)
    full = bl.fit("y ~ x + z", data, seed=1).idata
    np.testing.assert_array_equal(quick.posterior["coefficient"], full.posterior["coefficient"])
    assert 0 < np.abs(quick.sample_stats["lp"] - full.sample_stats["lp"]).max() < 0.05


def test_levels_with_no_events_stay_on_the_fast_route():
    rng = np.random.default_rng(0)
    region = rng.choice(30, 1500, p=(shares := 1 / np.arange(2, 32)) / shares.sum())
    data = {"region": [f"r{i:02}" for i in region], "y": rng.random(1500) < 0.04}
    quick, nuts = (bl.fit("y ~ region", data, sampler=sampler, seed=1) for sampler in ("auto", "nuts"))
    assert (quick.diagnostics.sampler, quick.diagnostics.ok, quick.mle.exists) == ("laplace", True, False)
    assert_same_posterior(quick.idata.posterior["coefficient"], nuts.idata.posterior["coefficient"])


def test_a_separation_notice_names_the_class_and_the_term():
    data = trial().assign(twin=lambda frame: 2 * frame["x"]).query("not (g == 'c' and k == 'top')")
    assert "diverge: 'g[c] (top)'." in message(bl.mle("k ~ x + twin + g", data), "separation")


def with_a_wall(slope, value):
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    y = rng.random(200) < special.expit(slope * x)
    x[0], y[0] = value, False
    return x, y


@pytest.mark.parametrize(("slope", "value"), [(1, 999_999), (0.1, 999_999), (1, 9999), (1, 999_999_999)])
def test_a_posterior_against_a_wall_matches_a_grid(slope, value):
    x, y = with_a_wall(slope, value)
    # So wide that it's flat over the grid.
    fit = bl.fit("y ~ x", {"x": x, "y": y}, prior=bl.priors.Normal(50, 50), draws=2000, seed=1)
    assert (fit.diagnostics.sampler, fit.diagnostics.ok) == ("laplace", True)
    intercepts, slopes = np.linspace(-1, 1, 41), np.arange(-1, 0.01, 0.0005) + 0.00025
    log_odds = intercepts[:, None, None] + slopes[:, None] * x
    weights = special.softmax(special.log_expit(np.where(y, log_odds, -log_odds)).sum(axis=-1)).sum(axis=0)
    mean = weights @ slopes
    sd, row = np.sqrt(weights @ (slopes - mean) ** 2), fit.coefficients("wald").loc["x"]
    assert [row["posterior_mean"], row["posterior_sd"]] == pytest.approx([mean, sd], abs=0.08 * sd)


def test_a_wall_between_two_classes_stays_on_the_fast_route():
    data = trial(200)
    data.loc[0, ["z", "k"]] = 999_999, "mid"
    verdict = bl.fit("k ~ x + z", data, seed=1).diagnostics
    assert (verdict.sampler, verdict.ok) == ("laplace", True)


def test_nuts_gives_up_at_a_wall_and_names_the_value():
    x, y = with_a_wall(1, 999_999)
    data = {"age": np.arange(200) % 50, "dose": x, "y": y}
    verdict = bl.fit("y ~ age + dose", data, sampler="nuts", draws=200, chains=2, seed=1).diagnostics
    assert (verdict.ok, len(verdict.history)) == (False, 0)
    assert "'dose' is 999999," in verdict.problems[0]
    assert "draws=" not in str(verdict)


@pytest.mark.parametrize(
    ("shares", "attempts"), [((0.5, 0, 0), 1), ((0.05, 0.04, 0), 2), ((0.05, 0.02, 0), 3), ((0.002, 0.002, 0), 3)]
)
def test_nuts_tries_again_only_while_smaller_steps_help(shares, attempts, monkeypatch):
    runs = (Run("nuts", {}, {"diverging": np.arange(1000) < 1000 * share}, {}) for share in shares)
    monkeypatch.setattr(nuts, "_run", lambda *_, **__: next(runs))
    assert len(list(nuts._escalate(None, [], None, [1, 2, 4], nuts.WHITENED))) == attempts


@pytest.mark.parametrize(("model", "advice"), [("logistic", "tighter"), ("lda", "Leave sampler= out")])
def test_the_advice_for_divergences_suits_the_model(model, advice, monkeypatch):
    def diverging(*arguments, **settings):
        found = run(*arguments, **settings)
        found.stats["diverging"][:], found.figures["divergences"] = True, 1000
        return found

    run = nuts._run
    monkeypatch.setattr(nuts, "_run", diverging)
    text = str(bl.fit("y ~ x", trial(), model=model, sampler="nuts", draws=100, seed=1).diagnostics)
    assert (advice in text, "prior" in text) == (True, model == "logistic")


def test_rounding_never_puts_a_figure_on_its_limit(monkeypatch):
    def judged(r_hat, ess, stuck):
        figures = {"r_hat": [r_hat], "ess_bulk": [ess], "ess_tail": [ess], "mcse": [0.01]}
        monkeypatch.setattr(diagnostics, "mixing", lambda _: figures)
        return str(diagnose("laplace", np.eye(4)[..., None], ["b"], {"rejection_run": stuck}, ()))

    for phrase in ("R-hat is 1.0101 ", "ESS is 399 ", "stuck for 5.1% "):
        assert phrase in judged(1.010001, 399.9, 0.05001)
    assert "R-hat at most 1.005, ESS at least 400." in judged(1.0041, 400.9, 0)


def test_a_poor_pilot_goes_to_hamiltonian_monte_carlo_which_agrees_with_nuts():
    fit, nuts = (
        bl.fit("y ~ .", gaussians(50, 45, gap=4), prior=bl.priors.Normal(), sampler=x, seed=1) for x in ("auto", "nuts")
    )
    assert (fit.diagnostics.sampler, fit.diagnostics.ok) == ("hamiltonian", True)
    assert "pilot" in fit.diagnostics.history[0]
    assert {"divergences", "e_bfmi"} <= set(nuts.diagnostics.figures)
    assert_same_posterior(fit.idata.posterior["coefficient"], nuts.idata.posterior["coefficient"])
    assert_pymc_has_the_same_likelihood(fit)


@pytest.mark.parametrize("options", [{}, {"sampler": "nuts"}, {"model": "qda"}])
def test_a_seed_reproduces_a_fit(options):
    first, again, other = (bl.fit("y ~ x", trial(), seed=seed, **options).coefficients() for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert (first["posterior_mean"] != other["posterior_mean"]).all()


def test_diagnostics_are_those_of_arviz():
    fit = birthwt_fit()
    table, draws = fit.coefficients(), fit.idata.posterior["coefficient"]
    np.testing.assert_allclose(table["r_hat"], az.rhat(draws), rtol=1e-4)
    np.testing.assert_allclose(table["ess_bulk"], az.ess(draws))
    np.testing.assert_allclose(table["ess_tail"], az.ess(draws, method="tail", prob=(0.05, 0.95)), rtol=0.02)
    np.testing.assert_allclose(table["posterior_mean"], draws.mean(["chain", "draw"]).sel(term=list(table.index)))


@pytest.mark.parametrize(
    ("sampler", "shift", "figures", "problem"),
    [
        ("nuts", 0.5, {}, "R-hat"),
        ("nuts", 0, {"divergences": 1}, "diverged"),
        ("laplace", 0, {"pareto_k": 0.7}, "Pareto k"),
        ("laplace", 0, {"rejection_run": 0.06}, "stuck"),
    ],
)
def test_each_threshold_can_fail(sampler, shift, figures, problem):
    draws = np.random.default_rng(0).standard_normal((4, 1000, 1))
    assert diagnose(sampler, draws, ["b"], {}, ()).ok
    draws[0] += shift
    assert problem in diagnose(sampler, draws, ["b"], figures, ()).problems[0]


def test_too_few_draws_are_made_up():
    fit = bl.fit("y ~ x", trial(), draws=90, seed=1)
    assert fit.diagnostics.ok
    assert fit.diagnostics.draws > 90
    assert fit.diagnostics.history


@pytest.mark.parametrize("model", ["logistic", "lda"])
def test_a_fit_that_still_fails_says_so_first(model):
    fit = bl.fit("y ~ x", trial(), model=model, draws=10, chains=2, seed=1)
    assert not fit.diagnostics.ok
    assert all("draws=" in problem for problem in fit.diagnostics.problems)
    assert codes(fit)[0] == "diagnostics"
    assert "diagnostics" not in codes(fit.mle)
    assert str(fit).startswith("DIAGNOSTICS FAILED")
    assert str(fit.evaluate()).startswith("DIAGNOSTICS FAILED")
    assert fit._repr_html_().index("Diagnostics failed") < fit._repr_html_().index("y ~ x")
    assert fit.sentences() == []


def test_one_chain_is_judged_by_its_halves():
    assert bl.fit("y ~ x", trial(), chains=1, seed=1).diagnostics.ok


@pytest.mark.parametrize("model", CASES)
def test_results_pickle(model):
    formula, data, _ = CASES[model]
    fit = bl.fit(formula, data, model=model, seed=1)
    assert fit.pymc_model.free_RVs
    again = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(again.predict(data), fit.predict(data))
    pd.testing.assert_frame_equal(again.odds_ratios(), fit.odds_ratios())
    assert again.pymc_model.free_RVs


def test_the_fast_routes_compile_nothing(tmp_path):
    script = """import sys, bayeslogit as bl
for model in ("softmax", "lda", "qda"):
    assert bl.fit("species ~ sepal_width", bl.datasets.load("iris"), model=model, seed=1).diagnostics.ok
print("pytensor.link.numba.dispatch" in sys.modules)"""
    done = python("-c", script, env={"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}", "PATH": "/usr/bin:/bin"})
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".so", ".nbc", ".cpp")]


@pytest.mark.parametrize("watched", [False, True])
def test_a_progress_bar_shows_only_where_someone_is_watching(watched, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    bl.fit("y ~ x", trial(), sampler="nuts", seed=1)
    assert ("Sampling by NUTS" in capsys.readouterr().err) == watched
