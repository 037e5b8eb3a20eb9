"""Every public function on data of five shapes, at a usual size and with ten times the rows."""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from harness import in_fresh_process, store
from problems import simulated

SIZES = (1, 10)
NOT_THESE_FITS = {"energy", "boundaries", "cuts", "group_effects", "effect_quantiles", "imputed"}  # plots of others


def many_levelled(rows: int) -> pd.DataFrame:
    rng, data = np.random.default_rng(5), simulated(rows, 3, seed=5)
    shares = 1 / np.arange(3, 63)
    return data.assign(region=rng.choice([f"r{i:02}" for i in range(60)], rows, p=shares / shares.sum()))


def rare(rows: int) -> pd.DataFrame:
    data = simulated(rows, 8, seed=6)
    return data.assign(y=data["y"] * (np.random.default_rng(6).random(rows) < 0.01))


SHAPES: dict[str, tuple[int, Callable[[int], pd.DataFrame]]] = {
    "tall": (20_000, partial(simulated, columns=12, seed=3)),
    "wide": (1_500, partial(simulated, columns=60, seed=4)),
    "many levels": (3_000, many_levelled),
    "rare events": (5_000, rare),
    "many classes": (1_000, partial(simulated, columns=6, classes=10, seed=7)),
}


def operations(data: pd.DataFrame, folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    import pyreadstat

    import bayeslogit as bl
    from bayeslogit.cli import main
    from bayeslogit.data import prepare
    from bayeslogit.sklearn import LogisticClassifier

    fit, lda = bl.fit("y ~ .", data, seed=1), bl.fit("y ~ .", data, model="lda", seed=1)
    assert fit.diagnostics.ok
    split = data.assign(flag=(data["y"] == 1) & (np.arange(len(data)) % 5 == 0))
    yield "mle", lambda: bl.mle("y ~ .", data)
    yield "fit", lambda: bl.fit("y ~ .", data, seed=1)
    yield "fit, LDA", lambda: bl.fit("y ~ .", data, model="lda", seed=1)
    yield "fit, QDA on 3 columns", lambda: bl.fit("y ~ x0 + x1 + x2", data, model="qda", seed=1)
    yield "profile intervals", fit.coefficients
    yield "separation", lambda: bl.mle("y ~ .", split).coefficients(interval="wald")
    yield "term tests", fit.term_tests
    yield "crude ratios", lambda: fit.odds_ratios(crude=True)
    yield "risks", lambda: fit.risks("x0")
    yield "predict", lambda: fit.predict(data)
    yield "evaluate", lambda: fit.evaluate().table
    yield "LOO", fit.loo
    yield "compare", lambda: bl.compare({"regression": fit, "lda": lda})
    yield "cross-validate, 3 folds", lambda: bl.cross_validate("y ~ .", data, ("logistic", "lda", "knn"), 3, seed=1)
    yield "checks", fit.checks
    yield "prior checks", lambda: (fit.prior_predictive(), fit.prior_sensitivity())
    for kind in sorted(set(bl.plots.PLOTS) - NOT_THESE_FITS):
        along = ["x0"] if kind in ("odds_ratio_curve", "risk", "averages", "binned_residuals") else []
        yield f"plot {kind}", partial(lambda *what: fit.plot(*what).savefig(folder / "plot.png"), kind, *along)
    yield "report", lambda: fit.report(folder / "report.html")
    yield "save and load", lambda: bl.load(fit.save(folder / "model.nc"))
    yield "scikit-learn", lambda: LogisticClassifier(random_state=0).fit(data.filter(like="x"), data["y"])
    data.to_csv(folder / "data.csv", index=False)
    data.to_parquet(folder / "data.parquet")
    data.to_stata(folder / "data.dta", write_index=False)
    pyreadstat.write_sav(data, folder / "data.sav")
    data.sort_values("y").iloc[::-10].to_excel(folder / "data.xlsx", index=False)
    every_column = f"y ~ {' + '.join(data.columns.drop('y'))}"  # a dot would refuse a tenth's many rare levels
    for suffix in ("csv", "parquet", "dta", "sav", "xlsx"):
        yield (
            f"read .{suffix}" + " (a tenth)" * (suffix == "xlsx"),
            partial(prepare, every_column, folder / f"data.{suffix}"),
        )
    for command, output in (("predict", "scored.csv"), ("validate", "validation.html")):
        yield (
            f"{command} command",
            partial(main, [command, *(str(folder / n) for n in ("model.nc", "data.csv")), "-o", str(folder / output)]),
        )


def run() -> None:
    for shape in SHAPES:
        for size in SIZES:
            store("breadth", shape, str(size), value=in_fresh_process("breadth.py", shape, size))
            print(f"{shape}, x{size}: done")


if __name__ == "__main__":
    usual, make = SHAPES[sys.argv[1]]
    seconds = {}
    with TemporaryDirectory() as name:
        for label, operation in operations(make(usual * int(sys.argv[2])), Path(name)):
            start = time.perf_counter()
            operation()
            seconds[label] = round(time.perf_counter() - start, 2)
    print(
        json.dumps(seconds | {"peak memory, GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)})
    )
