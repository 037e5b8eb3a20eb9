"""A cohort in which the frail who died were seldom measured. Dropping them, or filling in a mean, misleads."""

import numpy as np
import pandas as pd
from common import REPORTS, page

import bayeslogit as bl

rng = np.random.default_rng(2)
age, diabetes = rng.uniform(50, 90, 3000).round(), rng.random(3000) < 0.3
albumin = (42 - 0.1 * (age - 70) + rng.normal(0, 4, 3000)).round()
log_odds = -1.8 + 0.06 * (age - 70) + 0.4 * diabetes - (0.05 + 0.15 * diabetes) * (albumin - 42)
cohort = pd.DataFrame(
    {"died": rng.logistic(size=3000) < log_odds, "age": age, "diabetes": diabetes, "albumin": albumin}
)
unmeasured = rng.random(3000) < np.where(cohort["died"] & (age > 72), 0.7, 0.25)
seen = cohort.assign(albumin=cohort["albumin"].mask(unmeasured))

formula, per = "died ~ age + albumin * diabetes", {"age": 10, "albumin": -5}
imputed = bl.fit(formula, seen, missing="impute", seed=1)
imputed.report(REPORTS / "gaps.html", title="Deaths in a simulated cohort with gaps", units={"albumin": "g/L"})
fits = {
    "Before the gaps": bl.mle(formula, cohort),
    "Complete rows": bl.mle(formula, seen),
    "The mean filled in": bl.mle(formula, seen.fillna({"albumin": seen["albumin"].mean()})),
    "Imputed": imputed.mle,
}
figure = page(7.5, 2.6)
titles = {0: "10 years older", 2: "Albumin 5 g/L lower, with diabetes"}
for ax, (row, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
    value, lower, upper = np.transpose([fit.odds_ratios(per).iloc[row, :3] for fit in fits.values()])
    ax.errorbar(value, list(fits), xerr=[value - lower, upper - value], fmt="o")
    ax.axvline(value[0], color="grey", linestyle="--", linewidth=1)
    ax.set(title=title, xlabel="Odds ratio of death", ylim=(3.5, -0.5))
    print(f"{title}: " + ", ".join(f"{name.lower()} {x:.2f}" for name, x in zip(fits, value, strict=True)))
figure.savefig(REPORTS / "gaps.png")
