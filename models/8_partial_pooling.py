"""Ranking hospitals: their own death rates chase noise, one rate for all ignores them, and group effects do best."""

import numpy as np
import pandas as pd
from common import REPORTS, page
from scipy.special import expit

import bayeslogit as bl

rng = np.random.default_rng(1)
hospitals = pd.DataFrame({"hospital": range(1, 51), "operations": np.geomspace(10, 600, 50).round()})
truth = expit(rng.normal(-2.2, 0.5, 50))
hospitals["deaths"] = rng.binomial(hospitals["operations"].astype(int), truth)

fit = bl.fit("deaths ~ 1 + (1 | hospital)", hospitals, trials="operations", seed=1)
fit.report(REPORTS / "partial_pooling.html", title="Deaths after surgery in 50 simulated hospitals")
overall = hospitals["deaths"].sum() / hospitals["operations"].sum()
rates = {
    "No pooling": hospitals["deaths"] / hospitals["operations"],
    "Complete pooling": np.full(50, overall),
    "Partial pooling": fit.predict(hospitals)["p[1]"],
}

figure = page(6, 3.6)
ax = figure.add_subplot(xlabel="Operations", ylabel="Share of patients who die", xscale="log")
ax.vlines(hospitals["operations"], rates["No pooling"], rates["Partial pooling"], color="lightgrey", zorder=0)
ax.plot(hospitals["operations"], rates["Partial pooling"], "o", markersize=4, label="Partial pooling")
ax.plot(hospitals["operations"], rates["No pooling"], "D", markersize=4, fillstyle="none", label="No pooling")
ax.axhline(overall, color="grey", linestyle="--", linewidth=1, label="Complete pooling")
ax.set_xticks([10, 30, 100, 300], ["10", "30", "100", "300"])
ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
figure.savefig(REPORTS / "partial_pooling.png")
for name, rate in rates.items():
    print(f"{name} misses a hospital's true rate by {100 * np.abs(rate - truth).mean():.1f} points on average")
