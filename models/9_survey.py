"""A survey that sought out the ill, town by town. Without weights it's biased, and without towns, too sure."""

import numpy as np
import pandas as pd
from common import REPORTS, page

import bayeslogit as bl

rng = np.random.default_rng(1)
town = np.arange(400_000) // 200
people = pd.DataFrame({"region": town // 100, "town": town, "age": rng.uniform(20, 80, len(town)).round()})
people["rural"] = rng.random(2000)[town] < 0.4
log_odds = -2 + 0.03 * (people["age"] - 50) + 0.5 * people["rural"] + rng.normal(0, 0.6, 2000)[town]
people["ill"] = rng.logistic(size=len(town)) < log_odds

# Three towns of each region's hundred. The ill are likelier to be asked, and in the countryside far likelier.
towns = np.concatenate([100 * region + rng.choice(100, 3, replace=False) for region in range(20)])
chance = np.where(people["ill"], np.where(people["rural"], 1, 0.5), 0.3)
sample = people.assign(weight=100 / 3 / chance)[people["town"].isin(towns) & (rng.random(len(town)) < chance)]

formula, design = "ill ~ rural + age", bl.Survey(weights="weight", strata="region", clusters="town")
bl.fit(formula, sample, survey=design, seed=1).report(REPORTS / "survey.html", title="Illness in a simulated survey")
fits = {
    "No design": bl.mle(formula, sample),
    "Weights alone": bl.mle(formula, sample, survey=bl.Survey(weights="weight")),
    "The whole design": bl.mle(formula, sample, survey=design),
}
truth = bl.mle(formula, people).odds_ratios(interval="wald")["mle"].iloc[0]
value, lower, upper = np.transpose([fit.odds_ratios().iloc[0] for fit in fits.values()])

figure = page(6, 2.4)
ax = figure.add_subplot(xlabel="Odds ratio of illness, rural against urban", ylim=(2.5, -0.5))
ax.errorbar(value, list(fits), xerr=[value - lower, upper - value], fmt="o")
ax.axvline(truth, color="grey", linestyle="--", linewidth=1, label="In the whole population")
ax.legend(loc="lower left", bbox_to_anchor=(0, 1))
figure.savefig(REPORTS / "survey.png")
for name, *figures in zip(fits, value, lower, upper, strict=True):
    print("{}: {:.2f} ({:.2f} to {:.2f})".format(name, *figures))
print(f"The population's is {truth:.2f}")
