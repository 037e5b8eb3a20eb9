"""Cross-validation, the KNN baseline and comparison by LOO."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import gaussians, message, trial

import bayeslogit as bl
from bayeslogit.evaluate.knn import fit_neighbours
from bayeslogit.evaluate.splits import held_out


def chequered(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (rows, 2))
    return pd.DataFrame(x).add_prefix("x").assign(y=1 * (np.sin(2 * x).prod(axis=1) + rng.normal(0, 0.2, rows) > 0))


@pytest.mark.parametrize(
    ("data", "winner"),
    [(gaussians(800, 6, stretch=1.7), "qda"), (chequered(800), "knn"), (gaussians(400, 3), None)],
    ids=["unequal covariances", "chequered", "linear"],
)
def test_the_right_model_wins_or_none_does(data, winner):
    found = bl.cross_validate("y ~ .", data, folds=5, seed=1)
    assert found.winner == winner
    assert ("No clear winner" in str(found)) == (winner is None)
    assert len(found.table) == 7
    assert found.table["log_loss"].is_monotonic_increasing


def test_scores_are_out_of_fold_and_errors_are_paired():
    data = trial(40)
    found = bl.cross_validate("y ~ z", data, ["logistic", "lda"], folds=40, seed=1, draws=300)
    losses = {
        f"{model} mle": np.array(
            [bl.mle("y ~ z", data.drop(i), model=model).evaluate(data.loc[[i]]).log_loss for i in range(40)]
        )
        for model in ("logistic", "lda")
    }
    for name, loss in losses.items():
        assert found.table.loc[name, ["log_loss", "log_loss_se"]].tolist() == pytest.approx(
            [loss.mean(), loss.std(ddof=1) / np.sqrt(40)]
        )
    assert (found.table["difference_se"] < found.table["log_loss_se"] / 5).all()


def test_folds_are_stratified_and_split_counts():
    counts = np.array([[30.0, 7], [0, 1], [12, 0], [2, 3]])
    folds = np.array(list(held_out(counts, 5, np.random.default_rng(0))))
    np.testing.assert_allclose(folds.sum(axis=0), counts)
    assert np.ptp(folds.sum(axis=1), axis=0).max() <= 1
    assert (folds[:, 0, 0] > 0).all()


def test_a_fold_with_no_mle_is_shown_and_not_scored():
    x = np.arange(30.0)
    found = bl.cross_validate("y ~ x", {"x": x, "y": (x > 15) | (x == 3)}, ["logistic", "lda"], folds=5, seed=1)
    row = found.table.loc["logistic mle"]
    assert row["folds_without_mle"] == 1
    assert np.isnan(row["log_loss"])
    assert "1 of 5 folds" in message(found, "folds_without_mle")
    assert np.isfinite(found.table.loc["logistic posterior", "log_loss"])


def test_logistic_stands_for_softmax_with_three_classes():
    assert set(bl.cross_validate("k ~ x", trial(), ["logistic", "knn"], folds=3, seed=1).table["model"]) == {
        "softmax",
        "knn",
    }


def test_knn_is_scikit_learns_with_smoothed_votes():
    data, new = trial(), trial(50, seed=1)[["x", "z"]].to_numpy()
    x = data[["x", "z"]].to_numpy()
    ours = fit_neighbours(x, np.eye(2)[data["y"]])
    votes = ours.k * make_pipeline(StandardScaler(), KNeighborsClassifier(ours.k)).fit(x, data["y"]).predict_proba(new)
    np.testing.assert_allclose(np.exp(ours.log_proba(new))[:, 1], (votes[:, 1] + data["y"].mean()) / (ours.k + 1))
    assert ours.k > 5


def test_compare_ranks_generative_and_discriminative_fits_on_one_scale():
    data = trial()
    fits = {
        "null": bl.fit("y ~ 1", data, seed=1),
        "logistic": bl.fit("y ~ x + z", data, event=0, seed=1),
        "lda": bl.fit("y ~ x + z", data, model="lda", seed=1),
    }
    found = bl.compare(fits)
    assert (found.table.index[-1], found.winner) == ("null", None)
    assert found.table["elpd_loo"].to_dict() == pytest.approx({name: fit.loo().elpd for name, fit in fits.items()})
    gaps = fits["null"].loo().elpd_i - fits[found.table.index[0]].loo().elpd_i
    assert found.table.loc["null", "dse"] == pytest.approx(np.sqrt(300) * float(gaps.std(ddof=1)))
    assert bl.compare({name: fits[name] for name in ("null", "lda")}).winner == "lda"


def test_compare_refits_a_row_that_loo_cannot_reweigh():
    data = trial(60)
    data.loc[0, ["z", "y"]] = 60, 1
    fit = bl.fit("y ~ z", data, seed=1)
    assert fit.loo().warning
    row = bl.compare({"z": fit, "x": bl.fit("y ~ x", data, seed=1)}).table.loc["z"]
    assert (row["redone"], row["unreliable"]) == (1, 0)
    assert row["elpd_loo"] != pytest.approx(fit.loo().elpd)


def test_compare_refuses_other_rows_and_other_outcomes():
    data = trial(80)
    fit = bl.fit("y ~ x", data, seed=1)
    others = {
        "same rows": bl.fit("y ~ x", data[1:], seed=1),
        "different outcomes": bl.fit("k ~ x", data, seed=1),
    }
    for cause, other in others.items():
        with pytest.raises(bl.InputError, match=cause):
            bl.compare({"a": fit, "b": other})


def test_compare_tells_rows_apart_when_their_outcomes_are_alike():
    first, second = (bl.fit("y ~ x0", gaussians(30, 1, seed), seed=1) for seed in (0, 1))
    with pytest.raises(bl.InputError, match="same rows"):
        bl.compare({"a": first, "b": second})


def test_fractional_weights_leak_no_row_into_its_own_training_folds():
    data = gaussians(200, 1, gap=0).assign(w=np.linspace(1, 4, 200))
    for weights in ("w", bl.Frequencies("w")):
        assert bl.cross_validate("y ~ x0", data, ["knn"], folds=5, weights=weights, seed=1).table["auc"].item() < 0.62


def test_compare_takes_a_recoded_column_but_not_another_one():
    data = trial(90).sort_values("y")
    fit = bl.fit("y ~ x + g", data, seed=1)
    recoded = data.assign(x=np.where(data["x"] > 50, "old", "young"), g=data["g"].replace({"c": "b"}))
    assert len(bl.compare({"a": fit, "b": bl.fit("y ~ x + g", recoded, seed=1)}).table) == 2
    for name in ("x", "g"):
        with pytest.raises(bl.InputError, match="same rows"):
            bl.compare({"a": fit, "b": bl.fit("y ~ x + g", data.assign(**{name: data[name].to_numpy()[::-1]}), seed=1)})


@pytest.mark.parametrize("form", ["rows", "weights", "trials"])
def test_copies_of_a_row_stay_in_one_fold(form):
    noise = gaussians(120, 3, gap=0)
    data, options = {
        "rows": (pd.concat([noise] * 4), {}),
        "weights": (noise.assign(w=4), {"weights": "w"}),
        "trials": (noise.assign(y=4 * noise["y"], n=4), {"trials": "n"}),
    }[form]
    found = bl.cross_validate("y ~ .", data, ["logistic", "knn"], folds=4, seed=1, draws=250, **options)
    originals = bl.cross_validate("y ~ .", noise, ["logistic", "knn"], folds=4, seed=1, draws=250)
    assert found.table["auc"].max() < originals.table["auc"].max() + 0.05
    assert found.table["log_loss"].min() > originals.table["log_loss"].min() - 0.03
    assert "one independent one" in message(found, "dependent_rows")


def test_copies_give_the_left_out_scores_of_the_originals():
    data = gaussians(100, 8)
    once, thrice = (bl.fit("y ~ .", pd.concat([data] * n), seed=1).evaluate_loo().table for n in (1, 3))
    pd.testing.assert_frame_equal(thrice.loc[["log_loss", "auc"]], once.loc[["log_loss", "auc"]], atol=0.03)


def test_overdispersion_crowns_no_noise_but_leaves_a_real_term_its_win():
    rng = np.random.default_rng(3)
    data = gaussians(40, 6, gap=0).assign(n=500)
    data["y"] = rng.binomial(500, 1 / (1 + np.exp(-data["x0"] - rng.normal(0, 0.5, 40))))
    fits = {terms: bl.fit(f"y ~ {terms}", data, trials="n", seed=1) for terms in ("1", "x0", ".")}
    assert bl.compare({name: fits[name] for name in ("x0", ".")}).table.index[0] == "x0"
    assert bl.compare({name: fits[name] for name in ("x0", "1")}).winner == "x0"


def test_frequencies_of_three_classes_can_be_overdispersed_too():
    rng = np.random.default_rng(0)
    batches = gaussians(30, 5, gap=0).drop(columns="y")
    counts = [rng.multinomial(200, rng.dirichlet([5, 5, 5])) for _ in range(30)]
    data = batches.loc[batches.index.repeat(3)].assign(y=[0, 1, 2] * 30, w=np.ravel(counts))
    fits = {terms: bl.fit(f"y ~ {terms}", data, weights="w", seed=1) for terms in ("x0", ".")}
    assert bl.compare(fits).winner != "."
    assert "Overdispersion" in [check.name for check in fits["."].checks() if check.ok is False]


def test_a_fractional_weight_is_left_out_with_its_row():
    data = gaussians(150, 6, gap=0)
    plain, heavy = (
        bl.fit("y ~ .", data.assign(w=w), weights=bl.Frequencies("w"), seed=1).evaluate_loo() for w in (1, 20.5)
    )
    assert heavy.log_loss == pytest.approx(plain.log_loss, abs=0.01)
