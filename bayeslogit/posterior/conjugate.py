"""The conjugate prior and posterior of the class-Gaussian model.

A precision is (L A)(L A)' for the prior's root L and Bartlett's triangular A, whose entries are independent under the
prior. Those entries are the PyMC model's free variables, so the exact step and NUTS share one model.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.likelihood.gaussian import ClassStatistics

MEAN_WEIGHT = 0.01  # a class mean's prior covariance is the class's over this
RIDGE = 0.01  # prior rows that always vouch for uncorrelated predictors, so that no covariance is singular


class Gaussians(NamedTuple):
    """Draws of shares (draws, K), means (draws, K, p), and precisions and covariances (draws, K or 1, p, p)."""

    share: Array
    mean: Array
    precision: Array
    covariance: Array


def _lower(diagonal: Array, below: Array) -> Array:
    size = diagonal.shape[-1]
    triangle = np.zeros((*diagonal.shape, size))
    triangle[..., *np.diag_indices(size)] = np.sqrt(diagonal)
    triangle[..., *np.tril_indices(size, -1)] = below
    return triangle


@dataclass(frozen=True)
class Conjugate:
    """The prior that a set of class statistics implies, and its posterior."""

    statistics: ClassStatistics
    pooled: bool
    shares: Array | None = None  # known in advance
    # The prior's strength, as so many further rows that vouch for:
    uncorrelated: float = 0.0  # uncorrelated predictors, with the pooled variances
    alike: float = 0.0  # the other classes' covariance, as far as those classes have rows to lend
    pull: float = 0.0  # each class's mean at the overall mean

    @property
    def size(self) -> int:
        return self.statistics.mean.shape[1]

    @cached_property
    def spreads(self) -> Array:
        """Each covariance's overall size against the pooled one, shape (K or 1, 1, 1).

        That one number is well estimated even from few rows, so the prior rows vouch only for a covariance's shape.
        """
        trials, scatter = self.statistics.groups(self.pooled)
        pooled = scatter.sum(axis=0) + (RIDGE + self.uncorrelated) * self.variances
        lengths = np.einsum("ij,gij->g", np.linalg.inv(pooled), scatter)
        typical = lengths.sum() / trials.sum() + 1e-300
        return ((lengths / typical + 1) / (trials + 1))[:, None, None]  # as if one more row had the pooled size

    @cached_property
    def vouched(self) -> tuple[Array, Array]:
        """The prior rows behind each covariance, and their scatter."""
        trials, scatter = self.statistics.groups(self.pooled)
        others, shapes = trials.sum() - trials, scatter / self.spreads
        share = self.alike / (self.alike + others + RIDGE)
        borrowed = share[:, None, None] * (shapes.sum(axis=0) - shapes)
        return share * others + self.uncorrelated, self.spreads * (
            borrowed + (RIDGE + self.uncorrelated) * self.variances
        )

    @property
    def degrees(self) -> Array:
        """Of each covariance's inverse-Wishart, shape (K or 1, 1)."""
        return self.size + 2 + self.vouched[0][:, None]

    @cached_property
    def variances(self) -> Array:
        """Pooled within the classes, as a diagonal matrix. A column with none there gets its overall variance."""
        size, mean, scatter = self.statistics
        within = scatter.diagonal(0, 1, 2).sum(axis=0) / size.sum()
        overall = within + size @ (mean - size @ mean / size.sum()) ** 2 / size.sum()
        return np.diag(np.where(within > 1e-20 * overall, within, np.where(overall > 1e-20, overall, 1)))

    @cached_property
    def scale(self) -> Array:
        """The inverse-Wishart's, shape (K or 1, p, p).

        It's such that the posterior mean of a precision is the inverse of the regularised covariance
            (scatter + prior rows' scatter) / (rows + prior rows).
        The p + 2 degrees of freedom that make the prior proper would otherwise shrink it, and inflate every log-odds.
        """
        (trials, scatter), (prior_trials, prior_scatter) = self.statistics.groups(self.pooled), self.vouched
        regularised = (scatter + prior_scatter) / (trials + prior_trials + RIDGE)[:, None, None]
        return prior_scatter + (self.size + 2 - RIDGE) * regularised

    @cached_property
    def root(self) -> Array:
        return np.linalg.cholesky(np.linalg.inv(self.scale))

    @property
    def mean_weight(self) -> float:
        return MEAN_WEIGHT + self.pull

    @cached_property
    def gap(self) -> Array:
        """From each class mean's prior centre to its sample mean."""
        size, mean, _ = self.statistics
        return (mean - size @ mean / size.sum()) * self.pull / self.mean_weight

    def evidence(self) -> tuple[Array, Array]:
        """What the rows add to each covariance's degrees of freedom and scale."""
        size, mean, scatter = self.statistics
        surprise = (self.mean_weight * size / (self.mean_weight + size))[:, None] * self.gap
        return ClassStatistics(size, mean, scatter + surprise[:, :, None] * self.gap[:, None]).groups(self.pooled)

    def describe(self) -> str:
        shares = "Dirichlet(1)" if self.shares is None else "taken as known"
        pooling = (
            ""
            if self.pooled
            else f"up to {self.vouched[0].max() - self.uncorrelated:.1f} for covariances of one shape, "
        )
        return (
            f"Class shares are {shares}. A covariance is inverse-Wishart, centred on its sample estimate with "
            f"{self.size + 2} degrees of freedom, and a class mean is Normal with {1 / MEAN_WEIGHT:g} times that "
            f"covariance. Against overfitting, the data chose further prior rows: {self.uncorrelated:.1f} that vouch "
            f"for uncorrelated predictors, {pooling}and {self.pull:.1f} for equal class means."
        )

    def draw(self, count: int, rng: np.random.Generator, prior: bool = False) -> dict[str, Array]:
        """Exact draws of the free variables, from the posterior or the prior."""
        (trials, scatter), size, seen = self.evidence(), self.size, float(not prior)
        classes = seen * self.statistics.size
        # Under the posterior, A is a fixed triangle times a Bartlett factor with more degrees of freedom.
        fixed = np.linalg.cholesky(np.linalg.inv(np.eye(size) + seen * self.root.mT @ scatter @ self.root))
        degrees = self.degrees + seen * trials[:, None] - np.arange(size)
        triangle = fixed @ _lower(
            rng.chisquare(degrees, (count, *degrees.shape)),
            rng.standard_normal((count, len(trials), size * (size - 1) // 2)),
        )
        weight = (self.mean_weight + classes)[:, None]
        towards = np.vecmat(self.gap, self.root @ triangle) * classes[:, None] / weight
        offset = towards + rng.standard_normal((count, len(classes), size)) / np.sqrt(weight)
        return {
            "share": rng.dirichlet(1 + classes, count),
            "root_diagonal": triangle[..., *np.diag_indices(size)] ** 2,
            "root_below": triangle[..., *np.tril_indices(size, -1)],
            "mean_offset": np.sqrt(self.mean_weight) * offset,
        }

    def centre(self) -> tuple[Array, Array, Array]:
        """The posterior means of the shares, means and precisions."""
        (trials, scatter), size = self.evidence(), self.statistics.size
        mean = self.statistics.mean - self.gap * (self.mean_weight / (self.mean_weight + size))[:, None]
        precision = (self.degrees + trials[:, None])[..., None] * np.linalg.inv(self.scale + scatter)
        return (1 + size) / (1 + size).sum() if self.shares is None else self.shares, mean, precision

    def log_odds_at(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Exact posterior draws of the log-odds at one row, shape (draws, K - 1), without drawing whole covariances.

        Only the directions from the row to the class means matter. In the others, each mean's noise is a chi-squared.
        """
        size, weight = self.statistics.size, self.mean_weight + self.statistics.size
        gaps = x - self.statistics.mean + self.gap * (self.mean_weight / weight)[:, None]
        scores = np.log(rng.dirichlet(1 + size, count) if self.shares is None else np.tile(self.shares, (count, 1)))
        members = np.arange(len(size)).reshape((1, -1) if self.pooled else (-1, 1))
        for classes, degrees, scale, trials, scatter in zip(
            members, self.degrees, self.scale, *self.evidence(), strict=True
        ):
            root = np.linalg.cholesky(scale + scatter)
            axes = np.linalg.qr(np.linalg.solve(root, gaps[classes].T), mode="r")
            rank, kept = len(axes), len(axes) if self.pooled else self.size  # a shared determinant cancels
            diagonal = rng.chisquare(degrees + trials - np.arange(kept), (count, kept))
            triangle = _lower(diagonal[:, :rank], rng.standard_normal((count, rank * (rank - 1) // 2)))
            along = triangle.mT @ axes + rng.standard_normal((count, *axes.shape)) / np.sqrt(weight[classes])
            across = rng.gamma((self.size - rank) / 2, 2, (count, len(classes))) / weight[classes]
            determinant = np.log(diagonal).sum(axis=1, keepdims=True) - 2 * np.log(np.diag(root)).sum()
            scores[:, classes] += (determinant - (along**2).sum(axis=1) - across) / 2
        return scores[:, 1:] - scores[:, :1]

    def decode(self, free: dict[str, Array]) -> Gaussians:
        """The parameters that draws of the free variables stand for."""
        offset = free["mean_offset"]
        root = self.root @ _lower(free["root_diagonal"], free.get("root_below", np.zeros(0)))
        inverse = np.linalg.inv(root)
        mean = self.statistics.mean - self.gap + np.vecmat(offset, inverse) / np.sqrt(self.mean_weight)
        share = free["share"] if self.shares is None else np.broadcast_to(self.shares, offset.shape[:-1])
        return Gaussians(share, mean, root @ root.mT, inverse.mT @ inverse)

    def log_prior(self, free: dict[str, Array], precision: Array) -> Array:
        """The prior density of the means and covariances, up to a constant."""
        means_each = len(self.statistics.size) if self.pooled else 1
        determinants = ((self.degrees + self.size + 1 + means_each) * np.log(free["root_diagonal"])).sum(axis=(-2, -1))
        traces = np.einsum("...gij,gij->...", precision, self.scale)
        return (determinants - traces - (free["mean_offset"] ** 2).sum(axis=(-2, -1))) / 2

    def build(self, log_units: float) -> tuple[Any, Any, Any]:
        """Put the prior and the likelihood in the current PyMC model, and return shares, means and covariances.

        `log_units` is the sum of the logs of the columns' scales, which puts the density in the user's units.
        """
        import pymc as pm
        import pytensor.tensor as pt

        (trials, scatter), size, (classes, centre, _) = self.statistics.groups(self.pooled), self.size, self.statistics
        if self.shares is None:
            share = pm.Dirichlet("share", np.ones(len(classes)), dims="class")
        else:
            share = pm.Deterministic("share", pt.as_tensor(self.shares), dims="class")
        diagonal = pm.ChiSquared("root_diagonal", self.degrees - np.arange(size), shape=(len(trials), size))
        triangle = pt.sqrt(diagonal)[:, :, None] * np.eye(size)
        if size > 1:
            below = pm.Normal("root_below", shape=(len(trials), size * (size - 1) // 2))
            triangle = triangle[:, *np.tril_indices(size, -1)].set(below)
        offset = pm.Normal("mean_offset", shape=(len(classes), size))
        root = pt.matmul(self.root, triangle)
        miss = offset / np.sqrt(self.mean_weight) - (self.gap[:, :, None] * root).sum(axis=1)
        log_determinant = pt.log(diagonal).sum(axis=-1) + 2 * np.log(self.root.diagonal(0, 1, 2)).sum(axis=-1)
        pm.Potential(
            "likelihood",
            pt.dot(classes, pt.log(share) - (miss**2).sum(axis=-1) / 2)
            + pt.dot(trials, log_determinant - size * np.log(2 * np.pi) - 2 * log_units) / 2
            - (pt.matmul(scatter, root) * root).sum() / 2,
        )
        inverse: Any = pt.linalg.inv(root)
        mean = centre - self.gap + (offset[:, :, None] * inverse).sum(axis=1) / np.sqrt(self.mean_weight)
        return share, mean, pt.matmul(inverse.mT, inverse)
