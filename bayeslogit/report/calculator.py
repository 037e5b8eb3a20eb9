"""What the page's calculator needs to equal `predict`: each factor's columns on a grid, and the coefficients."""

import base64

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import Predictor
from bayeslogit.estimation.sandwich import critical_value
from bayeslogit.families.grouped import Grouped
from bayeslogit.families.links import Linked
from bayeslogit.formula.design import Factor
from bayeslogit.interpret.predictor_values import coded, is_discrete, settings
from bayeslogit.interpret.wording import Naming, plain, series
from bayeslogit.labels import Label
from bayeslogit.model import Fitted
from bayeslogit.model.inference import NUDGE, Pooled, Sandwich
from bayeslogit.report.findings import Section
from bayeslogit.report.text import Json

NUMBERS, LEAST_DRAWS, MOST_INPUTS = 130_000, 1000, 40  # that the page holds
CLOSE, HALVINGS, MOST_POINTS = 2e-5, 70, 4000  # a grid's error, as a share of a column's range; and its limits
NODES = np.linspace(-6, 6, 81)  # standard deviations of the groups' effects
LINK_GRID = np.linspace(-30, 30, 15_001)  # the MLE's limits take their slope from this grid
STEP = 1e-3  # standard errors, for the delta method in single precision


def _packed(values: Array, kind: str = "<f4") -> str:
    return base64.b64encode(np.ascontiguousarray(values, kind).tobytes()).decode()


def _columns(factor: Factor, x: NDArray[np.number]) -> Array:
    """A categorical factor has one for every level."""
    with np.errstate(all="ignore"):
        found = factor.evaluate({factor.predictors[0]: x})
    return found if factor.levels is None else np.where(found[:, None] < 0, np.nan, np.eye(len(factor.levels))[found])


def _on_a_grid(factor: Factor, predictor: Predictor) -> tuple[Array, Array]:
    """Fine enough to interpolate. At a jump it closes in until no number lies between the two sides."""
    if predictor.levels:
        return np.arange(len(predictor.levels), dtype=float), _columns(factor, np.arange(len(predictor.levels)))
    x = np.unique(np.linspace(predictor.low, predictor.high, 2 if factor.is_column else 257))
    for _ in range(HALVINGS):
        found, middles = _columns(factor, x), (x[1:] + x[:-1]) / 2
        between, scale = _columns(factor, middles), np.ptp(np.nan_to_num(found, posinf=0, neginf=0), axis=0)
        with np.errstate(invalid="ignore"):
            off = ~(np.abs(between - (found[1:] + found[:-1]) / 2) <= CLOSE * scale)
        off &= np.isfinite(found[1:]) | np.isfinite(found[:-1])
        if not len(new := middles[off.any(axis=1) & (middles > x[:-1]) & (middles < x[1:])]) or len(x) > MOST_POINTS:
            break
        x = np.union1d(x, new)
    return x, _columns(factor, x)


def _input(fit: Fitted, name: str, held: Label | None, naming: Naming) -> Section:
    predictor = fit.spec.inputs[name]
    found: Section = {"name": name, "label": naming.axis(name), "options": None, "date": predictor.is_date}
    if predictor.levels or (name in fit.spec.predictors and is_discrete(fit.covariates, name)):
        values = list(predictor.levels or settings(fit.covariates, name))
        codes = range(len(values)) if predictor.levels else coded(fit.spec, name, values).tolist()
        options = [(code, naming.level(name, x), x == held) for code, x in zip(codes, values, strict=True)]
        return found | {"options": options}
    start = float(f"{(predictor.low + predictor.high) / 2:.3g}") if held is None else held
    return found | {
        "low": predictor.low,
        "high": predictor.high,
        "start": plain(float(np.clip(start, predictor.low, predictor.high))),
    }


def _obstacle(fit: Fitted) -> str:
    spec = fit.spec
    joint = [x.label for x in (*spec.factors, *spec.offsets) if len(x.predictors) != 1]
    causes = {
        "the model gives no absolute risks": not fit.family.scores_rows or fit.model.case_control,
        "the model has no fit that can be trusted": not (fit.trusted and fit.can_score),
        "the model has no predictors": not spec.predictors,
        "QDA isn't linear in its columns": fit.model.ratios_at_a_profile,
        f"{series(joint)} is worked out from several columns at once": bool(joint),
        "slopes differ by group": any(group.slopes for group in spec.groups),
        "the model is too large for a page": len(spec.inputs) > MOST_INPUTS
        or (len(spec.columns) + 2) * (len(fit.classes) - 1) * LEAST_DRAWS > NUMBERS,
    }
    return next((cause for cause, holds in causes.items() if holds), "")


def _coefficients(fit: Fitted, parameters: Array) -> Array:
    """Shape (draws, equations, 2 + columns): the groups' spread, a constant, and each standardised column's slope."""
    model, found = fit.model, fit.model.standardisation
    rows = model.rows_of(found.centre + np.vstack([np.zeros(len(found.scale)), np.diag(found.scale)]))
    eta, spread = model.family.linear_predictor(model.layout.split(parameters), rows), np.zeros(len(parameters))
    if isinstance(model.family, Grouped):
        spread[:] = np.linalg.norm(model.family.variation(found, parameters), axis=1)
    return np.dstack([np.broadcast_to(spread[:, None], eta.shape[:2]), eta[..., 0], eta[..., 1:] - eta[..., :1]])


def _uncertainty(fit: Fitted, size: int) -> tuple[Array, dict[str, Json]]:
    """Draws; or an MLE and its steps, with which of those make up each part of the variance."""
    if fit.posterior:
        return _coefficients(fit, fit.draws(NUMBERS // size)), {"delta": None}
    mle, points, shares = fit.mle, fit.mle.points(), np.linspace(0, 1, 101)
    design = mle.design if isinstance(mle, Sandwich) else None
    degrees = (
        mle.degrees(shares) if isinstance(mle, Pooled) else np.full(len(shares), design.degrees if design else np.inf)
    )
    within = len(design.root) if design else len(points) - 1
    delta: Json = {
        "within": within,
        "between": within * isinstance(mle, Pooled),
        "critical": critical_value(degrees).tolist(),
        "step": STEP,
    }
    return _coefficients(fit, points[0] + (points - points[0]) * STEP / NUDGE), {"delta": delta}


def calculator_section(fit: Fitted, held: dict[str, Label], naming: Naming) -> Section:
    if cause := _obstacle(fit):
        return {"absent": f"There is no calculator, because {cause}."}
    spec, found, family = fit.spec, fit.model.standardisation, fit.family
    factors = list({x.node: x for x in (*spec.factors, *spec.offsets)}.values())
    grids = [_on_a_grid(x, spec.inputs[x.predictors[0]]) for x in factors]
    coefficients, uncertainty = _uncertainty(fit, (len(spec.columns) + 2) * (len(fit.classes) - 1))
    nodes, names = [x.node for x in factors], list(spec.inputs)
    data = {
        "factors": [
            {"input": names.index(x.predictors[0]), "at": _packed(at, "<f8"), "columns": _packed(columns, "<f8")}
            for x, (at, columns) in zip(factors, grids, strict=True)
        ],
        # Each term's factors, and how many of a factor's first columns it leaves out.
        "terms": [
            [
                [nodes.index(x.node), int(x.levels is not None and not full)]
                for x, full in zip(t.factors, t.full, strict=True)
            ]
            for t in spec.terms
        ],
        "offsets": [nodes.index(x.node) for x in spec.offsets],
        "intercept": spec.intercept,
        "centre": found.centre.tolist(),
        "scale": found.scale.tolist(),
        "null": found.null.T.tolist(),
        "coefficients": _packed(coefficients, "<f4" if fit.posterior else "<f8"),
        "equations": len(fit.classes) - 1,
        "cumulative": family.cumulative,
        "link": _packed(family.link.log_odds(LINK_GRID).clip(-1e4, 1e4)) if isinstance(family, Linked) else None,
        "linkRange": LINK_GRID[[0, -1]].tolist(),
        "nodes": NODES.tolist() if spec.groups else [0],
        **uncertainty,
    }
    shown = range(len(fit.classes) == 2, len(fit.classes))
    return {
        "absent": "",
        "data": data,
        "inputs": [_input(fit, name, held.get(name), naming) for name in names],
        "events": [(k, naming.event(k)) for k in shown],
    }
