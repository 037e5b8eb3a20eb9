"""The covariance of an estimate over repeated surveys, by linearisation (Binder, 1983).

With H the information of the weighted likelihood, and s each cluster's score less the mean of its stratum's n clusters,

    covariance = H⁻¹ (Σ n / (n - 1) s s') H⁻¹

That is too small where a few clusters carry much of the information. The jackknife isn't: it has (H - the cluster's own
H)⁻¹ in place of H⁻¹ (MacKinnon, Nielsen and Webb, 2023). Its 93% limits are a floor on the 95% ones.
They have fewer degrees of freedom where the clusters' shares of the information are uneven, by Satterthwaite's rule.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from bayeslogit.blocks import Array

FLOOR = 0.93
ALL_OF_IT = 0.999  # a cluster's share of the information in some direction


class OneCluster(ArithmeticError):
    """One cluster alone tells something. The argument is that direction in the parameters."""


class Variation(NamedTuple):
    """Each root R has R'R for a covariance."""

    root: Array
    floor: Array  # the jackknife's, scaled to its level; with no rows where the clusters are many
    plain: Array  # under simple random sampling of as many observations
    degrees: float  # clusters less strata


def critical_value(degrees: Array | float, level: float = 0.95) -> Array:
    return stdtrit(degrees, (1 + level) / 2)


def between_clusters(totals: Array, strata: NDArray[np.intp]) -> Array:
    """From each cluster's totals (clusters, quantities) to rows whose squares add up to the variance of their sum."""
    sizes = np.bincount(strata)
    means = np.column_stack([np.bincount(strata, x) for x in totals.T]) / sizes[:, None]
    return (totals - means[strata]) * np.sqrt(sizes / (sizes - 1))[strata, None]


def root_of(covariance: Array) -> Array:
    """Rows R, with R'R the covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(variances, 0))).T


def short_root(rows: Array) -> Array:
    """A square root of rows'rows with no more rows than columns."""
    return root_of(np.dot(rows.T, rows))


def variation(root: Array, scores: Array, strata: NDArray[np.intp], informations: Array | None) -> Variation:
    """From the root of H⁻¹, each cluster's score, and perhaps each one's information."""
    whitened, degrees = between_clusters(scores, strata) @ root.T, len(strata) - int(strata.max()) - 1
    if informations is None:
        return Variation(short_root(whitened) @ root, root[:0], root, degrees)
    shares, axes = np.linalg.eigh(root @ informations @ root.T)
    if shares.max() > ALL_OF_IT:
        raise OneCluster(axes[shares[:, -1].argmax(), :, -1] @ root)
    # Centring has already allowed for a cluster of average leverage on the mean.
    left_out = np.matvec(axes, np.vecmat(whitened, axes) / (1 - shares)) * (1 - 1 / len(strata))
    leverages = shares.sum(axis=1)[shares.max(axis=1) > 0]
    evenness = leverages.mean() ** 2 / (leverages**2).mean()
    scale = critical_value(max(degrees * evenness, min(degrees, 2)), FLOOR) / critical_value(degrees)
    return Variation(short_root(whitened) @ root, scale * short_root(left_out) @ root, root, degrees)
