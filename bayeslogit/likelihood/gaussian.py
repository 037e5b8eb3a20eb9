"""The class-Gaussian likelihood of LDA and QDA: class k has a share of the rows, and Normal(mean, covariance) in x.

Shares have shape (..., K), means (..., K, p), and covariances or precisions (..., K, p, p), or (..., 1, p, p) where
the classes share one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeslogit.blocks import Array


class ClassStatistics(NamedTuple):
    """All that the likelihood needs of the rows."""

    size: Array  # (K,)
    mean: Array  # (K, p)
    scatter: Array  # (K, p, p): sums of products of deviations from the class's mean

    def groups(self, pooled: bool) -> tuple[Array, Array]:
        """The trials and the scatter behind each covariance."""
        if pooled:
            return self.size.sum(keepdims=True), self.scatter.sum(axis=0, keepdims=True)
        return self.size, self.scatter

    def without(self, x: Array, counts: Array) -> "ClassStatistics":
        """The statistics with these rows (rows, p) and their counts (rows, K) taken out."""
        trials, sums = class_sums(x, counts)
        size = self.size - trials
        shift = (trials[:, None] * self.mean - sums) / np.where(size > 0, size, np.inf)[:, None]
        scatter = self.scatter - class_scatter(x, counts, self.mean)
        return ClassStatistics(
            size, self.mean + shift, scatter - size[:, None, None] * shift[:, :, None] * shift[:, None]
        )


def class_sums(x: Array, counts: Array) -> tuple[Array, Array]:
    """The trials in each class, and their sums of x."""
    return counts.sum(axis=0), counts.T @ x


def class_scatter(x: Array, counts: Array, mean: Array) -> Array:
    """Sums of products of deviations from the given class means."""
    rooted = [(x[n > 0] - centre) * np.sqrt(n[n > 0, None]) for n, centre in zip(counts.T, mean, strict=True)]
    return np.stack([np.dot(deviations.T, deviations) for deviations in rooted])


def class_statistics(x: Array, counts: Array) -> ClassStatistics:
    """The sufficient statistics of predictors (rows, p) and class counts (rows, K)."""
    size, sums = class_sums(x, counts)
    mean = sums / size[:, None]
    return ClassStatistics(size, mean, class_scatter(x, counts, mean))


def log_likelihood(statistics: ClassStatistics, share: Array, mean: Array, precision: Array) -> Array:
    """The joint log-likelihood of classes and predictors, shape (...)."""
    gap = statistics.mean - mean
    distance = (np.matvec(precision, gap) * gap).sum(axis=-1)
    constant = np.linalg.slogdet(precision)[1] - gap.shape[-1] * np.log(2 * np.pi)
    within = np.einsum("...ij,...ij->...", precision, statistics.scatter).sum(axis=-1)
    return (np.log(share) + (constant - distance) / 2) @ statistics.size - within / 2


def gaussian_log_likelihood(statistics: ClassStatistics, share: Array, mean: Array, covariance: Array) -> Array:
    """The joint log-likelihood, for one shared covariance (p, p) or one a class (K, p, p)."""
    return log_likelihood(statistics, share, mean, np.linalg.inv(covariance))


def linear_weights(share: Array, mean: Array, precision: Array) -> Array:
    """The weights on (1, x) of  log share + x'P mean - mean'P mean / 2,  shape (..., K, 1 + p)."""
    slopes = np.matvec(precision, mean)
    return np.concatenate([(np.log(share) - (slopes * mean).sum(axis=-1) / 2)[..., None], slopes], axis=-1)


def quadratic_weights(share: Array, mean: Array, precision: Array) -> Array:
    """The weights on `products` of the linear discriminant plus  log |P| / 2 - x'P x / 2."""
    weights = linear_weights(share, mean, precision)
    weights[..., 0] += np.linalg.slogdet(precision)[1] / 2
    i, j = np.triu_indices(mean.shape[-1])
    curvature = precision[..., i, j] * np.where(i == j, -0.5, -1.0)
    return np.concatenate([weights, np.broadcast_to(curvature, (*weights.shape[:-1], len(i)))], axis=-1)


def products(design: Array) -> Array:
    """For columns (1, x): 1, each x, and each product of two."""
    i, j = np.triu_indices(design.shape[1])
    return (design.T[i] * design.T[j]).T


def _arguments(x: ArrayLike, share: ArrayLike, mean: ArrayLike, covariance: ArrayLike) -> list[Array]:
    design = np.insert(np.atleast_2d(np.asarray(x, float)), 0, 1, axis=1)
    return [design, np.asarray(share, float), np.asarray(mean, float), np.linalg.inv(np.asarray(covariance, float))]


def linear_discriminant(x: ArrayLike, share: ArrayLike, mean: ArrayLike, covariance: ArrayLike) -> Array:
    """LDA's scores, shape (rows, K), whose `softmax` is Bayes' theorem:  x'S⁻¹m - m'S⁻¹m / 2 + log share."""
    design, *parameters = _arguments(x, share, mean, covariance)
    return design @ linear_weights(*parameters).T


def quadratic_discriminant(x: ArrayLike, share: ArrayLike, mean: ArrayLike, covariance: ArrayLike) -> Array:
    """QDA's scores, shape (rows, K):  -(x - m)'S⁻¹(x - m) / 2 - log |S| / 2 + log share."""
    design, *parameters = _arguments(x, share, mean, covariance)
    return products(design) @ quadratic_weights(*parameters).T
