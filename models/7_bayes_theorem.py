"""Bayes' theorem as a classifier: class densities and LDA's boundary with one predictor, then three classes."""

import numpy as np
from common import REPORTS, page
from scipy.stats import norm

import bayeslogit as bl

rng = np.random.default_rng(3)
y = np.arange(40) % 2
x = rng.normal(2.5 * y - 1.25)  # equal shares, so the true boundary is at 0
lda = bl.fit("y ~ x", {"x": x, "y": y}, model="lda", seed=1)
share, mean, variance = (lda.mle.parameters[name].to_numpy().ravel() for name in ("share", "mean", "covariance"))
posterior = lda.idata.posterior
boundary = (-posterior["intercept"] / posterior["coefficient"]).to_numpy().ravel()
lower, middle, upper = np.quantile(boundary, [0.025, 0.5, 0.975])

figure, grid = page(6, 3.2), np.linspace(-4.5, 4.5, 300)
ax = figure.add_subplot(xlabel="x", ylabel="Share × density", ylim=(-0.015, 0.32))
for k in (0, 1):
    (line,) = ax.plot(grid, share[k] * norm.pdf(grid, mean[k], np.sqrt(variance)), label=f"Class {k}, fitted")
    ax.plot(x[y == k], np.full(20, -0.007), "|", color=line.get_color())
ax.axvspan(lower, upper, ymax=0.75, color="grey", alpha=0.25, linewidth=0, label="Boundary: 95% interval")
ax.axvline(middle, ymax=0.75, color="black", label="Boundary: posterior median")
ax.axvline(0, ymax=0.75, color="black", linestyle="--", label="True boundary")
ax.legend(ncols=2, loc="upper center")
figure.savefig(REPORTS / "bayes_theorem.png")
print(f"Boundary {middle:.2f}, with 95% from {lower:.2f} to {upper:.2f}; the truth is 0")

iris = bl.datasets.load("iris")
fits = {
    model: bl.fit("species ~ sepal_length + sepal_width", iris, model=model, seed=1)
    for model in ("softmax", "lda", "qda")
}
compared = bl.compare(fits)
compared.plot("boundaries").savefig(REPORTS / "three_classes.png")
compared.report(REPORTS / "three_classes.html")
print(compared.verdict)
