"""MLEs with group effects and standard errors, from a frame, beside GPBoost's Laplace approximation."""

import json
import sys
import time

import numpy as np
import pandas as pd
from harness import RUNS, in_fresh_process, store
from problems import in_groups

from bayeslogit.api import mle

TARGET = 2
ACCURACY = 2  # standard errors: on a million rows, Laplace's approximation is off by about one
CASES = {  # rows, columns, and each factor's groups
    "1,000,000 x 10, 20,000 groups": (1_000_000, 10, [20_000]),
    "100,000 x 5, 3,000 groups crossed with 1,000": (100_000, 5, [3000, 1000]),
}


def bayeslogit(data: pd.DataFrame) -> np.ndarray:
    formula = "y ~ . + " + " + ".join(f"(1 | {name})" for name in data.filter(like="g"))
    return mle(formula, data).coefficients(interval="wald")[["mle", "mle_se"]].to_numpy().T


def gpboost(data: pd.DataFrame) -> np.ndarray:
    model = gpb.GPModel(group_data=data.filter(like="g").to_numpy(), likelihood="bernoulli_logit")
    model.fit(y=data["y"].to_numpy(), X=np.column_stack([np.ones(len(data)), data.filter(like="x")]))
    return np.asarray(model.get_coef(std_err=True))


def run() -> None:
    for case in CASES:
        ours, theirs = (
            min((in_fresh_process("groups.py", fitter, case) for _ in range(RUNS)), key=lambda x: x["seconds"])
            for fitter in ("bayeslogit", "gpboost")
        )
        gaps = (np.array(theirs["answer"]) - ours["answer"]) / ours["answer"][1]
        np.testing.assert_allclose(gaps, 0, atol=ACCURACY, err_msg=case)
        store("groups", case, value={"ours": ours["seconds"], "theirs": theirs["seconds"]})
        print(f"{case}: {theirs['seconds'] / ours['seconds']:.1f} times GPBoost; the target is {TARGET}")


if __name__ == "__main__":
    import gpboost as gpb

    fitter, frame = {"bayeslogit": bayeslogit, "gpboost": gpboost}[sys.argv[1]], in_groups(*CASES[sys.argv[2]])
    start = time.perf_counter()
    answer = fitter(frame)
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": answer.tolist()}))
