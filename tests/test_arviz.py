"""PyMC's and ArviZ's own functions on a fit."""

import arviz as az
import dask.dataframe as dd
import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot
from pytensor.compile.mode import Mode
from scipy import stats
from support import trial

import bayeslogit as bl

FORMULAS = {"logistic": "y ~ x + z", "softmax": "k ~ x + z", "lda": "k ~ x + z", "qda": "y ~ x + z"}
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz", "ignore::FutureWarning:xarray")

PART = bl.Frequencies("part")


def with_counts(rows):
    rng = np.random.default_rng(1)
    data = trial(rows).assign(
        n=rng.integers(1, 9, rows), whole=rng.integers(1, 4, rows), part=rng.uniform(0.2, 3, rows)
    )
    return data.assign(s=rng.binomial(data["n"], np.where(data["g"] == "b", 0.7, 0.3)))


@pytest.mark.parametrize("weights", [None, "whole", PART])
@pytest.mark.parametrize(("outcome", "trials"), [("y", None), ("k", None), ("s", "n")])
def test_the_pymc_model_observes_each_row_though_sampling_merges_them(outcome, trials, weights):
    data = with_counts(2100)
    fit = bl.fit(f"{outcome} ~ g", data, trials=trials, weights=weights, seed=1)
    assert fit._fitted.training_data.problem.data.n_rows == 3
    draws = fit.idata.isel(chain=[0], draw=slice(10))
    options = {"model": fit.pymc_model, "progressbar": False, "compile_kwargs": {"mode": Mode("py", "fast_run")}}
    found = pm.compute_log_likelihood(draws, **options).log_likelihood["outcome"].to_numpy()[0]
    slopes = draws.posterior["coefficient"].to_numpy().reshape(10, -1, 3)
    design = np.column_stack([np.ones(len(data)), data["g"] == "b", data["g"] == "c"])
    p = bl.likelihood.softmax(np.insert(design @ slopes.mT, 0, 0, axis=-1))
    w = data[weights].to_numpy() if weights else 1
    if not trials:
        expected = w * np.log(p[:, np.arange(len(data)), [fit.classes.index(label) for label in data[outcome]]])
    elif weights == "whole":
        expected = stats.binom.logpmf(w * data["s"], w * data["n"], p[..., 1])
    else:
        expected = w * stats.binom.logpmf(data["s"], data["n"], p[..., 1])
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    again = pm.sample_posterior_predictive(draws, random_seed=1, **options)
    replicated, observed = again.posterior_predictive["outcome"], again.observed_data["outcome"]
    assert replicated.shape[2:] == observed.shape
    assert len(observed) == len(data)
    np.testing.assert_allclose(replicated.mean(replicated.dims[:3]), observed.mean(observed.dims[0]), rtol=0.06)


@pytest.mark.parametrize("model", FORMULAS)
def test_arviz_checks_a_fit_from_one_call(model):
    data = trial(150)
    fit = bl.fit(FORMULAS[model], data, model=model, draws=500, seed=1)
    tree = fit.to_arviz()
    left_out = az.loo(tree)
    if model in ("logistic", "softmax"):
        assert left_out.elpd == pytest.approx(fit.loo().elpd, abs=0.05)
    else:
        draw = tree.posterior.dataset.isel(chain=1, draw=7)
        classes = (draw.sel({"class": label}) for label in data[FORMULAS[model][0]])
        joint = [
            np.log(one["share"]) + stats.multivariate_normal(one["mean"], one["covariance"]).logpdf(x)
            for one, x in zip(classes, data[["x", "z"]].to_numpy(), strict=True)
        ]
        np.testing.assert_allclose(tree.log_likelihood["outcome"][1, 7], joint)
    names = ["mean" if "da" in model else "coefficient"]
    assert np.isfinite(az.psense(tree)[names[0]]).all()
    assert (az.psense_summary(tree, var_names=names)["likelihood"] > 0.03).all()
    replicated, proba = tree.posterior_predictive["outcome"], fit.predict(data)
    for k, label in enumerate(fit.classes):
        np.testing.assert_allclose((replicated == k).mean(["chain", "draw"]), proba[f"p[{label}]"], atol=0.05)
    assert [fit.classes[k] for k in tree.observed_data["outcome"].to_numpy()] == data[FORMULAS[model][0]].tolist()
    kind = "binary" if len(fit.classes) == 2 else "categorical"
    pyplot.close(az.plot_ppc_pava(tree, data_type=kind, backend="matplotlib").get_viz("figure"))
    assert "log_likelihood" not in fit.idata


def test_a_weighted_row_is_that_many_observations():
    data = with_counts(60).set_axis(range(100, 160))
    weighted = bl.fit("y ~ x", data, weights="whole", seed=1).to_arviz()
    expanded = data.loc[data.index.repeat(data["whole"])]
    assert weighted.constant_data["row"].to_numpy().tolist() == expanded.index.tolist()
    assert az.loo(weighted).elpd == pytest.approx(az.loo(bl.fit("y ~ x", expanded, seed=1).to_arviz()).elpd, abs=0.2)


@pytest.mark.parametrize("options", [{"weights": PART}, {"trials": "n"}, {"trials": "n", "weights": PART}])
def test_pointwise_log_likelihoods_add_up_to_the_whole(options):
    fit = bl.fit(f"{'s' if 'trials' in options else 'y'} ~ x + g", with_counts(60), seed=1, **options)
    tree = fit.to_arviz()
    whole = tree.sample_stats["total_log_likelihood"] + fit._fitted.facts.log_choose
    np.testing.assert_allclose(tree.log_likelihood["outcome"].sum("observation"), whole)


def test_replicates_under_known_shares_are_of_the_sample():
    tree = bl.fit("y ~ x + z", trial(), model="lda", shares={0: 0.95, 1: 0.05}, draws=500, seed=1).to_arviz()
    assert float(tree.posterior_predictive["outcome"].mean()) == pytest.approx(trial()["y"].mean(), abs=0.02)
    assert np.isfinite(az.loo(tree).elpd)
    assert np.isfinite(az.psense_summary(tree, var_names=["coefficient"])["prior"]).all()


def test_what_cannot_be_handed_over_is_refused_by_name(tmp_path):
    vast = bl.fit("y ~ x", trial().assign(w=1e9), weights="w", seed=1)
    remote = bl.fit("y ~ x", dd.from_pandas(trial(), 2), seed=1)
    for fit, cause in ((vast, "4 GB"), (remote, "Dask"), (bl.load(vast.save(tmp_path / "m.nc")), "training rows")):
        with pytest.raises(bl.InputError, match=f"to_arviz.*{cause}"):
            fit.to_arviz()
