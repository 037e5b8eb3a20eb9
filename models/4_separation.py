"""As the last overlapping pair draws apart, the MLE runs away, while the posterior and LDA stay put."""

import numpy as np
import pandas as pd
from common import REPORTS, page

import bayeslogit as bl

bulk = np.linspace(0.5, 3, 15)
outcome = [0] * 16 + [1] * 16


def parts(overlap: float) -> dict[str, object]:
    return {"load": np.concatenate([-bulk, [overlap / 2, -overlap / 2], bulk]), "cracked": outcome}


def slopes(overlap: float) -> dict[str, float]:
    logistic = bl.fit("cracked ~ load", parts(overlap), seed=1).coefficients().loc["load"]
    lda = bl.mle("cracked ~ load", parts(overlap), model="lda").coefficients().loc["load"]
    return {"MLE": logistic["mle"], "Posterior median": logistic["posterior_median"], "LDA": lda["mle"]}


overlaps = [2, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001]
table = pd.DataFrame([slopes(overlap) for overlap in overlaps], overlaps)

figure = page(5, 3.2)
ax = figure.add_subplot(xscale="log", xlabel="Overlap between the classes", ylabel="Slope of the log-odds")
for name, marker in zip(table, "os^", strict=True):
    ax.plot(table[name], marker=marker, label=name)
ax.invert_xaxis()
ax.legend()
figure.savefig(REPORTS / "separation.png")

bl.fit("cracked ~ load", parts(-0.1), seed=1).report(REPORTS / "separation.html")
print("With no overlap:", ", ".join(f"{name} {slope:.1f}" for name, slope in slopes(-0.1).items()))
