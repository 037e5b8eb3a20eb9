"""Why not least squares? Through a sigmoid it's bounded and not convex, so where descent ends depends on its start."""

from collections.abc import Callable

import numpy as np
from common import REPORTS, page
from scipy.optimize import approx_fprime

from bayeslogit.likelihood import bernoulli_log_likelihood, sigmoid

x = np.array([-5, -4, -3, -1.2, -1, -0.8, -0.6, 0.6, 0.8, 1, 1.2, 3, 4, 5])
y = np.array([1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0])
losses: dict[str, Callable[[np.ndarray], float]] = {
    "Squared error": lambda slope: float(np.mean((y - sigmoid(slope * x)) ** 2)),
    "Cross-entropy": lambda slope: float(-bernoulli_log_likelihood(slope, x[:, None], y) / len(y)),
}
slopes, starts = np.linspace(-6, 6, 400)[:, None], (-3.0, 0.0, 3.0)


def descend(loss: Callable[[np.ndarray], float], start: float) -> np.ndarray:
    slope = np.array([start])
    for _ in range(3000):
        slope -= 0.3 * approx_fprime(slope, loss)
    return slope


figure = page(7.4, 3)
for ax, (name, loss) in zip(figure.subplots(1, 2), losses.items(), strict=True):
    ax.plot(slopes, [loss(slope) for slope in slopes], color="grey")
    ends = [descend(loss, start) for start in starts]
    for start, end in zip(starts, ends, strict=True):
        (dot,) = ax.plot(start, loss(np.array([start])), "o", fillstyle="none")
        ax.plot(end, loss(end), "o", color=dot.get_color())
    ax.set(title=f"{name}: starts (○) and ends (●)", xlabel="Slope", ylabel="Mean loss")
    print(f"{name} ends at", ", ".join(f"{end[0]:.2f}" for end in ends))
figure.savefig(REPORTS / "cross_entropy.png")
