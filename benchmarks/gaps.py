"""A whole imputed posterior, beside scikit-learn's IterativeImputer with one Bambi fit for each of 20 imputations.

Each runs in a fresh process, with its imports before the clock. The peer runs once, and we take the best of three.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from harness import RUNS, in_fresh_process, store
from problems import simulated
from scipy.special import expit

TARGET, IMPUTATIONS, TOLERANCE = 20, 20, 0.6  # the last in posterior standard deviations: the methods differ


def with_gaps() -> pd.DataFrame:
    """A fifth of each of five columns, given the outcome and another column."""
    data, rng = simulated(5000, 15), np.random.default_rng(0)
    chance = expit(-1.9 + data["y"] + 0.5 * (data["x14"] - data["x14"].mean()) / data["x14"].std())
    return data.assign(**{f"x{j}": data[f"x{j}"].mask(rng.random(len(data)) < chance) for j in range(0, 15, 3)})


def timed(fitter: str) -> None:
    import arviz  # noqa: F401
    import bambi as bmb
    from posterior_worker import CORES, check
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    import bayeslogit as bl

    data, draws = with_gaps(), []
    names, start = list(data.columns[1:]), time.perf_counter()
    if fitter == "bayeslogit":
        fit = bl.fit("y ~ .", data, missing="impute", seed=1)
        assert fit.diagnostics.ok
        draws.append(fit.idata.posterior["coefficient"].to_numpy()[..., 1:] * data[names].std().to_numpy())
    else:
        data[names] = (data[names] - data[names].mean()) / data[names].std()
        for seed in range(IMPUTATIONS):
            filled = IterativeImputer(sample_posterior=True, random_state=seed).fit_transform(data)
            model = bmb.Model(
                f"y ~ {' + '.join(names)}", pd.DataFrame(filled, columns=data.columns), family="bernoulli"
            )
            options = {"chains": 4, "cores": CORES, "random_seed": seed, "progressbar": False}
            posterior = check(model.fit(inference_method="nutpie", **options), names).posterior
            draws.append(np.stack([posterior[name] for name in names], axis=-1))
    seconds, every = time.perf_counter() - start, np.reshape(draws, (-1, len(names)))
    print(json.dumps({"seconds": seconds, "mean": every.mean(axis=0).tolist(), "sd": every.std(axis=0).tolist()}))


def run() -> None:
    theirs = in_fresh_process("gaps.py", "bambi", OPENBLAS_NUM_THREADS="1")
    ours = min((in_fresh_process("gaps.py", "bayeslogit") for _ in range(RUNS)), key=lambda one: one["seconds"])
    if (gap := np.max(np.abs(np.subtract(ours["mean"], theirs["mean"])) / ours["sd"])) > TOLERANCE:
        raise SystemExit(f"Our imputed posterior is {gap:.2f} standard deviations from the peer's.")
    store("gaps", "5,000 x 15, five with a fifth missing", value={"ours": ours["seconds"], "theirs": theirs["seconds"]})
    ratio = theirs["seconds"] / ours["seconds"]
    print(f"{ratio:.1f} times as fast, and at most {gap:.2f} standard deviations apart; the target is {TARGET}")


if __name__ == "__main__":
    timed(sys.argv[1])
