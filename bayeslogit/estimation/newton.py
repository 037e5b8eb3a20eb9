"""Newton's method, for a function that is concave or nearly so."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslogit.blocks import Array
from bayeslogit.likelihood.coded import if_sparse
from bayeslogit.progress import progress

UNSEEN = 1e-6  # a gain this small may be lost in the rounding of a sum over many rows
LONGEST = 10  # times the size of the point: where the function is almost straight, a full step is astronomically long
ROUGH = 1e-5  # a fall this small, as a share of the value, may be the error of a quadrature: the gradient decides
CONVEX = 1e-6  # a negative curvature, as a share of the largest, that is more than rounding
USUAL_STEPS, DIGITS_A_STEP = 6, 3  # for the progress bar: how fast the squared length of a step falls
SPARSE_FROM = 700  # parameters
MAXIMISING = "Maximising the likelihood"
HALVINGS = 50  # after which a step is below the point's own rounding


class Derivatives(NamedTuple):
    """A function's value, gradient and information (minus its Hessian) at a point."""

    value: float
    gradient: Array
    information: Array

    def plus(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(
            self.value + other.value, self.gradient + other.gradient, self.information + other.information
        )


class Maximum(NamedTuple):
    """Where Newton's method ended. The value and information are those from just before the last full step."""

    point: Array
    value: float
    information: Array
    step: Array
    converged: bool


type Objective = Callable[[Array], Derivatives]


def _cholesky(information: Array) -> Array:
    return linalg.cholesky(information.T, lower=True, check_finite=False)  # transposed, it's in LAPACK's order


def inverse_root(information: Array) -> Array:
    """Rows R with R'R the inverse of the information: steps of one standard error in independent directions."""
    if not len(information):
        return information
    try:
        return linalg.lapack.dtrtri(_cholesky(information), lower=True, overwrite_c=True)[0]
    except np.linalg.LinAlgError:  # flat, to rounding, in some direction
        curvatures, directions = np.linalg.eigh(information)
        return (directions / np.sqrt(np.maximum(curvatures, 1e-15 * curvatures[-1] + 1e-100))).T


def _sparse_step(at: Derivatives) -> Array | None:
    """Where many levels leave the information almost diagonal, and it's positive definite."""
    if len(at.gradient) < SPARSE_FROM or (information := if_sparse(at.information)) is None:
        return None
    from scipy.sparse.linalg import splu

    try:
        factors = splu(information.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # singular
        return None
    return factors.solve(at.gradient) if (factors.U.diagonal() > 0).all() else None


def _step(at: Derivatives) -> tuple[Array, bool]:
    """I⁻¹g, and whether the function is concave here. If not, the step also leaves the saddle by a standard error."""
    if (step := _sparse_step(at)) is not None:
        return step, True
    try:
        return linalg.cho_solve((_cholesky(at.information), True), at.gradient, check_finite=False), True
    except np.linalg.LinAlgError:
        curvatures, axes = np.linalg.eigh(at.information)
        if curvatures[0] < -CONVEX * abs(curvatures[-1]):
            sizes, slopes = np.maximum(np.abs(curvatures), CONVEX * curvatures[-1]), at.gradient @ axes
            return axes @ (slopes / sizes + np.copysign(sizes**-0.5, slopes) * (curvatures < 0)), False
    root = inverse_root(at.information)
    return root.T @ (root @ at.gradient), True


def _search(
    objective: Objective, point: Array, at: Derivatives, step: Array, concave: bool
) -> tuple[float, Derivatives | None]:
    """The share of the step to take, with what is there. It's 0 if a gain would be lost in rounding.

    If no share goes uphill, it's NaN.
    """
    size = min(1.0, LONGEST * (1 + np.abs(point).max()) / np.abs(step).max())
    for _ in range(HALVINGS):
        trial = objective(point + size * step)
        flatter = abs(trial.gradient @ step) < at.gradient @ step / 2
        if trial.value >= at.value - (ROUGH * abs(at.value) if flatter else 1e-13 * (1 + abs(at.value))):
            return size, trial
        size /= 2
        if concave and size < 1 / 8 and at.gradient @ step < UNSEEN:
            return 0, None
    return np.nan, None


def maximise(objective: Objective, start: Array, tolerance: float = 1e-9, most: int = 200, doing: str = "") -> Maximum:
    """Step by I⁻¹g, for gradient g and information I, halving any step that goes down.

    It ends once g'I⁻¹g, the step's squared length in standard errors, is below `tolerance`.
    """
    with progress(doing, USUAL_STEPS) as reach:
        point, at = start, objective(start)
        for done in range(1, most + 1):
            step, concave = _step(at)
            length = max(float(at.gradient @ step), tolerance / 2)
            reach(done, done + np.ceil(np.log10(2 * length / tolerance) / DIGITS_A_STEP))
            size, trial = (0, None) if concave and length < tolerance else _search(objective, point, at, step, concave)
            if size == 0:
                # The last step goes untested, so on a plateau, where it could run off the edge, it isn't taken.
                end = point + step if np.abs(step).max(initial=0) < LONGEST else point
                return Maximum(end, at.value, at.information, step, True)
            if trial is None:
                break
            point, at = point + size * step, trial
    return Maximum(point, at.value, at.information, step, False)


def along(objective: Objective, origin: Array, directions: Array) -> Objective:
    """The objective as a function of u, at origin + directions @ u."""

    def restricted(u: Array) -> Derivatives:
        at = objective(origin + directions @ u)
        return Derivatives(at.value, at.gradient @ directions, directions.T @ at.information @ directions)

    return restricted


def penalised(objective: Objective, precision: Array | float = 1.0) -> Objective:
    """The objective plus the log density of an independent Normal prior on each coordinate."""

    def with_prior(u: Array) -> Derivatives:
        at = objective(u)
        return Derivatives(
            at.value - float(precision * u @ u) / 2,
            at.gradient - precision * u,
            at.information + precision * np.eye(len(u)),
        )

    return with_prior
