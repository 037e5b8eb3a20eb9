"""LDA and QDA posteriors on 100,000 x 20, with the MLE checked against scikit-learn's."""

import json
import sys
import time

import numpy as np
from harness import RUNS, in_fresh_process, store


def run() -> None:
    for model in ("lda", "qda"):
        seconds = min(in_fresh_process("discriminants.py", model)["seconds"] for _ in range(RUNS))
        store("discriminants", model, value=seconds)
        print(f"{model}: {seconds:.2f} s")


if __name__ == "__main__":
    from posterior_worker import bl  # with everything imported
    from problems import simulated
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

    data = simulated(100_000, 20)
    start = time.perf_counter()
    fit = bl.fit("y ~ .", data, model=sys.argv[1], seed=1)
    elapsed = time.perf_counter() - start
    peer = {"lda": LinearDiscriminantAnalysis, "qda": QuadraticDiscriminantAnalysis}[sys.argv[1]]()
    expected = peer.fit(x := data.drop(columns="y"), data["y"]).predict_proba(x[:200])[:, 1]
    np.testing.assert_allclose(fit.predict(x[:200])["p[1]"], expected, atol=0.003)
    print(json.dumps({"seconds": elapsed}))
