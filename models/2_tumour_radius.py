"""The graph of averages: malignancy is an S-curve in radius as a probability, and a straight line as log-odds."""

from common import REPORTS

import bayeslogit as bl

tumours = bl.datasets.load("breast_cancer")
fit = bl.fit("diagnosis ~ mean_radius", tumours, event="malignant", seed=1)
fit.plot("averages", "mean_radius").savefig(REPORTS / "tumour_radius.png")
fit.report(REPORTS / "tumour_radius.html", labels={"mean_radius": "mean radius", "diagnosis[malignant]": "malignancy"})
print(*fit.sentences(per={"mean_radius": 1}))
