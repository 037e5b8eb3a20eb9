import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import trial

import bayeslogit as bl
from bayeslogit.sklearn import LDAClassifier, LogisticClassifier, OrdinalClassifier, QDAClassifier

CLASSIFIERS = {"softmax": LogisticClassifier, "lda": LDAClassifier, "qda": QDAClassifier}
DATA = trial(150)
X = DATA[["x", "z"]]


@pytest.mark.parametrize("classifier", [*CLASSIFIERS.values(), OrdinalClassifier])
def test_check_estimator(classifier):
    chance = {"check_sample_weight_equivalence_on_dense_data": "holds within Monte Carlo error, as tested below"}
    if classifier is OrdinalClassifier:
        chance["check_classifiers_classes"] = "words have no order, and the alphabet is never taken for one"
    results = check_estimator(classifier(chains=2, random_state=0), expected_failed_checks=chance, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_weights_are_frequencies_and_predictions_are_the_posteriors(model):
    weights = np.arange(150) % 3
    repeated = DATA.loc[DATA.index.repeat(weights)]
    expected = bl.fit("k ~ x + z", repeated, model=model, seed=1).predict(X)[["p[low]", "p[mid]", "p[top]"]]
    classifier = CLASSIFIERS[model](random_state=0).fit(X, DATA["k"], sample_weight=weights)
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=0.02)
    assert list(classifier.result_.odds_ratios().index.unique(1)) == ["x", "z"]


def test_pipelines_searches_and_other_processes():
    pipeline = make_pipeline(StandardScaler(), LogisticClassifier(random_state=0))
    assert cross_val_score(pipeline, X, DATA["y"], cv=3, scoring="roc_auc", n_jobs=2).min() > 0.65
    priors = [bl.priors.Normal(0.01), bl.priors.Normal()]
    search = GridSearchCV(LogisticClassifier(random_state=0), {"prior": priors}, cv=3, scoring="neg_log_loss")
    assert search.fit(X, DATA["y"], sample_weight=np.ones(150)).best_params_ == {"prior": priors[1]}


def test_sparse_input_and_any_feature_name():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 2, (80, 3)).astype(float), rng.integers(0, 2, 80)
    named = pd.DataFrame(x, columns=['"a"', "b\u0301", "c-d"])
    expected, *others = (
        LogisticClassifier(draws=200, random_state=0).fit(one, y).predict_proba(one)
        for one in (x, sparse.csr_array(x), named)
    )
    for found in others:
        np.testing.assert_allclose(found, expected)
