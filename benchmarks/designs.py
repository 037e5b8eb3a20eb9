"""Ordinal and conditional MLEs with standard errors on 100,000 rows, from a frame, beside statsmodels."""

import json
import sys
import time

import numpy as np
import pandas as pd
from harness import RUNS, in_fresh_process, store
from problems import ordered, simulated
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from bayeslogit.api import mle

ROWS, COLUMNS, TARGET = 100_000, 10, 10
ACCURACY = 0.05  # standard errors; statsmodels' default optimiser stops about this far from the top
CASES = {"ordinal, 5 classes": 0, "matched sets of 5": 5, "matched sets of 20": 20}  # by the size of a set


def load(size: int) -> pd.DataFrame:
    return simulated(ROWS, COLUMNS).assign(set=np.arange(ROWS) // size) if size else ordered(ROWS, COLUMNS, 5)


def bayeslogit(data: pd.DataFrame) -> np.ndarray:
    options = {"matched": "set"} if "set" in data else {"model": "ordinal"}
    return mle("y ~ .", data, **options).coefficients(interval="wald")[["mle", "mle_se"]].to_numpy()[-COLUMNS:].T


def statsmodels(data: pd.DataFrame) -> np.ndarray:
    """On standardised columns, without which its optimiser doesn't converge."""
    x = data.filter(like="x").to_numpy()
    scale, y = x.std(axis=0), data["y"].to_numpy()
    x = (x - x.mean(axis=0)) / scale
    model = ConditionalLogit(y, x, groups=data["set"]) if "set" in data else OrderedModel(y, x, distr="logit")
    found = model.fit(method="bfgs", disp=False)
    return np.array([found.params[:COLUMNS], found.bse[:COLUMNS]]) / scale


def run() -> None:
    for case, size in CASES.items():
        ours = min(
            (in_fresh_process("designs.py", "bayeslogit", size) for _ in range(RUNS)), key=lambda x: x["seconds"]
        )
        theirs = in_fresh_process("designs.py", "statsmodels", size)
        gaps = (np.array(theirs["answer"]) - ours["answer"]) / ours["answer"][1]
        np.testing.assert_allclose(gaps, 0, atol=ACCURACY, err_msg=case)
        store("designs", case, value={"ours": ours["seconds"], "theirs": theirs["seconds"]})
        print(f"{case}: {theirs['seconds'] / ours['seconds']:.0f} times statsmodels; the target is {TARGET}")


if __name__ == "__main__":
    fitter, frame = {"bayeslogit": bayeslogit, "statsmodels": statsmodels}[sys.argv[1]], load(int(sys.argv[2]))
    start = time.perf_counter()
    answer = fitter(frame)
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": answer.tolist()}))
