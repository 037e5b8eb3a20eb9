"""Berkeley's admissions, as binomial counts: men's odds are higher overall, but not within departments."""

import numpy as np
from common import REPORTS, page

import bayeslogit as bl

admissions = bl.datasets.load("admissions")
fit = bl.fit("admitted ~ gender + department", admissions, trials="applied", seed=1)
fit.report(
    REPORTS / "confounding.html", title="Admission and gender at Berkeley, 1973", labels={"admitted": "admission"}
)

figure = page(5, 3.2)
ax = figure.add_subplot(xlabel="Department (a marker's area is its applicants)", ylabel="Share admitted", ylim=(0, 1))
for (gender, rows), marker in zip(admissions.groupby("gender"), "os", strict=True):
    overall = rows["admitted"].sum() / rows["applied"].sum()
    dots = ax.scatter(
        rows["department"],
        rows["admitted"] / rows["applied"],
        rows["applied"] / 3,
        marker=marker,
        alpha=0.7,
        label=f"{gender}: {overall:.0%} overall",
    )
    ax.axhline(overall, color=np.ravel(dots.get_facecolor()), linestyle="--", linewidth=1)
ax.legend(markerscale=0.7)
figure.savefig(REPORTS / "confounding.png")
print(fit.sentences(crude=True)[0])
