"""What LDA and QDA can't vouch for. Their log-odds are ratios of Normal densities, which mean nothing along a discrete
column, or far out in a class's tail."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from bayeslogit.blocks import Array
from bayeslogit.families.assumptions import discrete_predictors
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.wording import series
from bayeslogit.model import Fitted, remembered

BEYOND = 0.001  # the share of a class that lies further out than its reach
DISCRETE = "it would rest on a discrete column being Normal within each class"
UNREACHED = "one of the two classes has no rows near the values compared, so it would be pure extrapolation"


@dataclass(frozen=True)
class Reach:
    """The ellipsoid that holds nearly all of each class."""

    columns: NDArray[np.intp]  # of the design
    mean: Array  # (classes, p)
    whitening: Array  # (classes, p, p): takes deviations from the mean to independent standard Normal ones

    def within(self, design: Array) -> NDArray[np.bool_]:
        """Whether each class reaches each row, shape (classes, rows)."""
        rows = np.nan_to_num(design[:, self.columns])
        return np.array([self._near(rows - mean, k) for k, mean in enumerate(self.mean)])

    def overlaps(self) -> NDArray[np.bool_]:
        """For classes with one covariance: whether each meets the reference class, as it would half way."""
        return self._near((self.mean[1:] - self.mean[0]) / 2, 0)

    def _near(self, deviations: Array, k: int) -> NDArray[np.bool_]:
        with np.errstate(over="ignore"):
            return ((deviations @ self.whitening[k].T) ** 2).sum(axis=1) <= chdtri(len(self.columns), BEYOND)


@remembered
def reach(fit: Fitted) -> Reach | None:
    """None for a regression, which says nothing of where the classes lie."""
    if not fit.family.generative:
        return None
    if fit.posterior:
        mean, covariance = (fit.posterior.variables[x].values.mean(axis=(0, 1)) for x in ("mean", "covariance"))
    elif fit.estimate.exists:
        mean, covariance = (fit.estimate.variables[name].values for name in ("mean", "covariance"))
    else:
        return None
    covariance = np.broadcast_to(covariance, (*mean.shape, mean.shape[1]))
    spread = np.sqrt(covariance.diagonal(0, 1, 2))[:, None, :]  # correlations keep their digits in any units
    variances, axes = np.linalg.eigh(covariance / spread / spread.mT)
    whitening = (axes / np.sqrt(np.maximum(variances, 1e-15))[:, None, :]).mT / spread
    return Reach(np.flatnonzero(fit.model.standardisation.kept)[1:], mean, whitening)


def _discrete(fit: Fitted) -> list[str]:
    return discrete_predictors(fit.spec, fit.covariates.summaries) if fit.family.generative else []


def ratio_reasons(fit: Fitted, predictors: list[str], design: Array) -> NDArray[np.str_]:
    """Why each contrast is withheld for each class but the reference, or "". `design` is (contrasts, rows, columns).

    A numeric predictor's ratio stands beside a discrete one, as it needs only its own Normality given the others.
    """
    reasons = np.full((fit.model.n_equations, len(predictors)), "", f"U{max(len(DISCRETE), len(UNREACHED))}")
    if (classes := reach(fit)) and fit.model.constant_ratios:
        reasons[~classes.overlaps()] = UNREACHED
    elif classes:
        within = classes.within(design.reshape(-1, design.shape[-1])).reshape(len(fit.classes), *design.shape[:2])
        reasons[~(within[1:] & within[0]).all(axis=-1)] = UNREACHED
    discrete = set(_discrete(fit))
    affected = {name for term in fit.spec.terms if discrete & set(term.predictors) for name in term.predictors}
    reasons[:, np.isin(predictors, list(affected))] = DISCRETE
    return reasons


def why_no_risks(fit: Fitted, naming: Naming) -> str:
    """Why the model gives no average risks, or ""."""
    if not fit.family.scores_rows:
        return fit.family.why_no_probabilities
    if fit.model.case_control:
        return "The sample is case-control: its share of events was fixed by design, so it gives no absolute risks."
    if discrete := _discrete(fit):
        return (
            f"Average risks from {fit.family.name.upper()} would rest on {series(map(naming.column, discrete))} "
            "being Normal within each class, which a discrete column can't be. A regression gives them."
        )
    return ""


def withheld_notes(reasons: dict[str, str]) -> list[str]:
    """From the reason for each withheld ratio, by its caption: a sentence for each kind of reason."""
    groups = {reason: [name for name, own in reasons.items() if own == reason] for reason in reasons.values()}
    return [
        f"The odds ratio is withheld for {series((f"'{name}'" for name in names), 4)}: {reason}."
        for reason, names in groups.items()
    ]
