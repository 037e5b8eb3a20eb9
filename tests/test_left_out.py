"""Ranks of left-out rows, with ties and without."""

import numpy as np
import pandas as pd
import pytest
from support import gaussians, public, trial

import bayeslogit as bl


@pytest.mark.parametrize("events", [(300, 420), (300, 301), (300, 300)])
def test_two_arms_keep_the_auc_of_their_table(events):
    data = pd.DataFrame({"arm": ["old", "new"], "k": events, "n": 4000})
    missed = 4000 - np.array(events)
    exact = (events[1] * missed[0] + events @ missed / 2) / sum(events) / missed.sum()
    found = bl.fit("k ~ arm", data, trials="n", seed=1).evaluate_loo()
    assert found.auc == pytest.approx(exact, abs=0.002)
    assert len(found.roc) <= 3


@pytest.mark.parametrize("model", ["logistic", "lda", "qda"])
def test_every_way_of_leaving_out_keeps_ties(model):
    titanic, options = public("titanic"), {"weights": "people", "seed": 1}
    fit = bl.fit("survived ~ sex", titanic, model=model, **options)
    compared = bl.compare({"sex": fit, "age": bl.fit("survived ~ age", titanic, **options)})
    folded = bl.cross_validate("survived ~ sex", titanic, [model, "knn"], folds=5, draws=250, **options)
    expected = fit.evaluate()
    for found in (fit.evaluate_loo(), compared.evaluations["sex"], *folded.evaluations.values()):
        assert found.auc == pytest.approx(expected.auc, abs=1e-6)
        np.testing.assert_allclose(found.precision_recall["precision"], expected.precision_recall["precision"])
        pd.testing.assert_frame_equal(found.confusion, expected.confusion)


def test_near_ties_are_kept_too():
    data = trial(1000).assign(noise=np.random.default_rng(1).normal(size=1000))
    fit = bl.fit("k ~ g + noise", data, seed=1)
    assert fit.evaluate().auc - 0.03 < fit.evaluate_loo().auc < fit.evaluate().auc


@pytest.mark.parametrize("model", ["logistic", "lda", "qda"])
def test_overfitting_still_shows(model):
    errors, flattery = [], []
    for seed in range(5):
        fit = bl.fit("y ~ .", gaussians(150, 20, seed, gap=0.8), model=model, draws=250, seed=1)
        truth = fit.evaluate(gaussians(3000, 20, 99, gap=0.8)).auc
        errors.append(fit.evaluate_loo().auc - truth)
        flattery.append(fit.evaluate().auc - truth)
    assert abs(np.mean(errors)) < 0.04 < 0.1 < np.mean(flattery)


def test_a_prior_can_turn_the_ranking_round():
    fit = bl.fit("y ~ z", trial(), prior=bl.priors.OddsRatio({"z": (2, 2.1)}), seed=1)
    assert fit.evaluate_loo().auc == pytest.approx(fit.evaluate().auc, abs=0.005)
    assert fit.evaluate_loo().auc < 0.4


def test_row_order_changes_nothing():
    data = trial(200)
    first, second = (bl.fit("y ~ x + z + g", rows, seed=1).evaluate_loo().auc for rows in (data, data[::-1]))
    assert first == pytest.approx(second, abs=1e-3)


def test_good_k_follows_the_draws():
    assert bl.fit("y ~ x", trial(), draws=250, seed=1).loo().good_k == pytest.approx(1 - 1 / 3)
