"""A model's log-odds, shifted and scaled to fit new rows."""

from dataclasses import replace

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError, Notice
from bayeslogit.estimation.estimate import Labelled, Rooted
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.maximum import find_maximum
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.interpret.new_rows import NewRows, new_rows, sums_of
from bayeslogit.interpret.wording import count, number
from bayeslogit.model import Fitted
from bayeslogit.model.inference import Bayesian, Wald
from bayeslogit.reading.source import Data


def _line(fit: Fitted, family: Rowwise, rows: NewRows, slope: bool) -> tuple[Array, Array]:
    """The shift and the slope, and a root of their covariance."""
    centre = fit.draws().mean(axis=0)

    def part(block: RowBlock) -> Part:
        eta = fit.model.rows(block).design @ centre
        design, offset = (
            np.column_stack([np.ones(len(eta)), eta][: 1 + slope]),
            eta if block.offset is None else eta + block.offset,
        )
        return Independent(family.response, design, block.counts, offset[None])

    likelihood = LogLikelihood(rows.blocks.map(part).keep(), np.zeros(1 + slope))
    if not rows.totals.all() or (top := find_maximum(likelihood, likelihood.origin)).separation:
        raise InputError("These rows lack an outcome, or the model separates them, so they can't recalibrate it.")
    line, root = np.pad(top.point, (0, 1 - slope)) + np.array([0, 1]), np.pad(top.root, ((0, 0), (0, 1 - slope)))
    return line, root


def recalibrated(fit: Fitted, data: Data, slope: bool) -> Fitted:
    """The uncertainty of the shift and the slope is added to the coefficients' own, which errs on the wide side."""
    family, spec = fit.family, fit.spec
    if not (isinstance(family, Rowwise) and family.binary and spec.intercept) or spec.groups or spec.survey:
        raise InputError("Recalibration is for a regression of two classes with an intercept, and no groups or survey.")
    rows = new_rows(fit, data, labelled=True)
    (shift, scale), root = _line(fit, family, rows, bool(slope))
    centre = fit.draws().mean(axis=0)
    first = np.eye(len(centre))[0]
    steps, estimate, bayesian = root @ np.array([first, centre]), fit.estimate, None
    if estimate.exists and estimate.parameters is not None and estimate.covariance:
        covariance = Rooted(np.vstack([scale * estimate.covariance.root, steps]))
        moved = shift * first + scale * estimate.parameters
        estimate = replace(estimate, parameters=moved, covariance=covariance, log_likelihood=np.nan)
    else:
        estimate = replace(estimate, parameters=None, covariance=None)
    if posterior := fit.posterior:
        noise = np.random.default_rng(0).standard_normal((len(posterior.parameters), len(steps)))
        draws = shift * first + scale * posterior.parameters + (noise - noise.mean(axis=0)) @ steps
        dims, before = posterior.variables["coefficient"]
        variables = {"coefficient": Labelled(dims, fit.model.each_coefficient().at(draws).reshape(before.shape))}
        bayesian = Bayesian(replace(posterior, parameters=draws, variables=variables))
    said = (
        f"Recalibrated on {count(float(rows.totals.sum()))} observations: the {family.scale} is now {number(shift)} + "
        f"{number(scale)} × the original."
    )
    facts, notices = (
        replace(fit.facts, imputation=None, recalibrated_to=sums_of(fit, rows)),
        tuple(x for x in fit.study.notices if x.code != "case_control"),
    )
    study = replace(fit.study, facts=facts, notices=notices)
    estimate = replace(estimate, notices=(*estimate.notices, Notice("recalibrated", said)))
    model = replace(fit.model, case_control=False)
    return Fitted(model, study, Wald(estimate), bayesian, None, fit.preferences, fit.origin)
