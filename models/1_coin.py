"""Four heads in ten flips: the likelihood, its maximum, and the posterior beside it."""

import numpy as np
from common import REPORTS, page

import bayeslogit as bl
from bayeslogit.likelihood import bernoulli_log_likelihood, logit, sigmoid

flips = np.array([1, 0, 0, 1, 0, 1, 0, 0, 1, 0])
fit = bl.fit("heads ~ 1", {"heads": flips}, draws=5000, seed=1)
best = sigmoid(fit.coefficients().loc["Intercept", "mle"])
draws = sigmoid(fit.idata.posterior["coefficient"]).ravel()

chances = np.linspace(0.001, 0.999, 300)
curve = np.exp(bernoulli_log_likelihood(logit(chances)[:, None], np.ones((10, 1)), flips))

figure = page(7.4, 3)
left, right = figure.subplots(1, 2, sharex=True)
left.plot(chances, curve)
left.vlines(best, 0, curve.max(), color="black", linestyle="--")
left.set(title=f"The likelihood peaks at {best:.2f}", xlabel="Chance of heads", ylabel="p⁴ (1 − p)⁶")
right.hist(draws, 40, density=True, alpha=0.5)
right.set(title="The posterior says how sure that is", xlabel="Chance of heads", ylabel="Density")
figure.savefig(REPORTS / "coin.png")

lower, upper = np.quantile(draws, [0.025, 0.975])
print(f"MLE {best:.2f}; posterior mean {draws.mean():.2f}, with 95% of it from {lower:.2f} to {upper:.2f}")
