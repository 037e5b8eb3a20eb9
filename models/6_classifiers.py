"""Logistic regression, LDA, QDA and KNN where the truth is linear, quadratic or neither, against the Bayes error."""

import numpy as np
import pandas as pd
from common import REPORTS, page

import bayeslogit as bl
from bayeslogit.likelihood import sigmoid

rng = np.random.default_rng(1)
# For each scenario: the two classes' means and standard deviations, as mixtures with equal parts.
SCENARIOS = {
    "Linear": ([(0, 0, 1)], [(1.2, 1.2, 1)]),
    "Quadratic": ([(0, 0, 0.7)], [(0.6, 0.6, 1.9)]),
    "Non-linear": ([(-3, 0, 0.6), (0, 0, 0.6), (3, 0, 0.6)], [(-1.5, 0, 0.6), (1.5, 0, 0.6), (4.5, 0, 0.6)]),
}
ENTRIES = {"Logistic": "logistic posterior", "LDA": "lda posterior", "QDA": "qda posterior", "KNN": "knn"}


def simulate(scenario: str, rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows, and the true probability of class 1 in each."""
    parts, y = np.array(SCENARIOS[scenario]), np.arange(rows) % 2
    chosen = parts[y, rng.integers(parts.shape[1], size=rows)]
    x = chosen[:, :2] + chosen[:, 2:] * rng.standard_normal((rows, 2))
    squares = ((x[:, None, None] - parts[..., :2]) ** 2).sum(axis=-1)
    density = (np.exp(-squares / 2 / parts[..., 2] ** 2) / parts[..., 2] ** 2).sum(axis=-1)
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}), sigmoid(np.diff(np.log(density + 1e-300))[:, 0])


figure = page(9.6, 3.2)
for ax, scenario in zip(figure.subplots(1, 3, sharey=True), SCENARIOS, strict=True):
    truth = simulate(scenario, 100_000)[1]
    bayes_error = np.minimum(truth, 1 - truth).mean()
    for rows, marker, offset in ((60, "o", -0.1), (1000, "s", 0.1)):
        compared = bl.cross_validate("y ~ a + b", simulate(scenario, rows)[0], folds=5, seed=1, draws=300)
        errors = np.array([1 - compared.evaluations[name].table.loc["accuracy"] for name in ENTRIES.values()])
        spread = np.abs(errors[:, :0:-1] - errors[:, :1]).T
        ax.errorbar(np.arange(4) + offset, errors[:, 0], spread, fmt=marker, linewidth=1, label=f"{rows:,} rows")
        print(f"{scenario}, {rows:,} rows: winner {compared.winner}")
    compared.report(REPORTS / f"classifiers_{scenario.lower()}.html")
    ax.axhline(bayes_error, color="black", linestyle="--", linewidth=1, label="Bayes error")
    ax.set(title=scenario, xticks=range(4), xticklabels=list(ENTRIES), ylim=(0, 0.7))
figure.axes[0].set_ylabel("Cross-validated error, with 95% interval")
figure.axes[0].legend()
figure.savefig(REPORTS / "classifiers.png")

# When a miss costs four false alarms, the threshold falls: the same ROC curve, read at another point.
fit, new = bl.fit("y ~ a + b", simulate("Linear", 1000)[0], seed=1), simulate("Linear", 2000)[0]
roc = fit.plot("roc", new)
for threshold in (0.5, bl.cost_threshold(false_positive=1, false_negative=4)):
    found = fit.evaluate(new, threshold)
    point = (1 - found.specificity, found.sensitivity)
    roc.axes[0].plot(*point, "o", color="black")
    roc.axes[0].annotate(f"threshold {threshold:g}", point, (6, -12), textcoords="offset points")
roc.savefig(REPORTS / "thresholds.png")
