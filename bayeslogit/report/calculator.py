"""What the page's calculator needs to equal `predict`: each factor's columns on a grid, and the coefficients."""

import base64
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import Predictor
from bayeslogit.estimation.sandwich import critical_value
from bayeslogit.families.grouped import Grouped
from bayeslogit.families.links import Linked
from bayeslogit.formula.design import Factor, Term
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.predictor_values import coded, is_discrete, settings
from bayeslogit.interpret.wording import plain, series
from bayeslogit.labels import Label, shown_classes
from bayeslogit.likelihood.gaussian import products
from bayeslogit.model import Fitted
from bayeslogit.model.inference import NUDGE, Pooled, Sandwich
from bayeslogit.report.findings import Section
from bayeslogit.report.json_form import Json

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


def _joint_input(fit: Fitted, factor: Factor) -> tuple[Section, tuple[Array, Array]]:
    """A factor of several columns, such as I(a / b), has no grid along one. So the page asks for its own value."""
    found: Section = {"name": factor.label, "label": factor.label, "options": None, "date": False}
    if factor.levels:
        options = [(code, plain(level), not code) for code, level in enumerate(factor.levels)]
        return found | {"options": options}, (np.arange(len(options), dtype=float), np.eye(len(options)))
    rows = fit.training("A report").table.sample  # they keep an offset's value, and not its columns
    values = rows.offset if rows.offset is not None and factor in fit.spec.offsets else factor.evaluate(rows.values)
    low, start, high = np.quantile(values, [0, 0.5, 1]).tolist()
    start = float(np.clip(float(f"{start:.3g}"), low, high))
    return found | {"low": low, "high": high, "start": start}, (np.array([low, high]), np.array([[low], [high]]))


def _factors(fit: Fitted) -> list[Factor]:
    spec = fit.spec
    return list({x.node: x for x in (*spec.factors, *spec.offsets, *spec.slope_factors)}.values())


def _numbers_a_draw(fit: Fitted) -> int:
    width, effects = len(fit.spec.columns) + 1, sum(len(group.columns) for group in fit.spec.groups)
    return (width * (width + 1) // 2 if fit.model.ratios_at_a_profile else width) * (len(fit.classes) - 1) + effects**2


def _obstacle(fit: Fitted) -> str:
    spec = fit.spec
    joint = [x.label for x in _factors(fit) if len(x.predictors) != 1 and x.levels is None and x.width > 1]
    causes = {
        "the model gives no absolute risks": not fit.family.scores_rows or fit.model.case_control,
        "the model has no fit that can be trusted": not (fit.trusted and fit.can_score),
        "the model has no predictors": not spec.predictors,
        f"{series(joint)} is a curve along several columns at once": bool(joint),
        "it has several offsets, and one is of several columns": len(spec.offsets) > 1
        and any(len(x.predictors) != 1 for x in spec.offsets),
        "the model is too large for a page": len(spec.inputs) > MOST_INPUTS
        or _numbers_a_draw(fit) * LEAST_DRAWS > NUMBERS,
    }
    return next((cause for cause, holds in causes.items() if holds), "")


def _coefficients(fit: Fitted, parameters: Array) -> Array:
    """For each draw: each equation's constant and slopes, and then the matrix L of any groups' covariance LL'.

    The slopes are of the standardised columns; for QDA, of their products too. They are read off the model at as many
    made-up rows.
    """
    model, found = fit.model, fit.model.standardisation
    probes = np.insert(np.eye(len(found.scale)), 0, 0, axis=0)
    if model.ratios_at_a_profile:
        probes = probes[np.array(np.triu_indices(len(probes)))].sum(axis=0)
    columns = np.insert(probes, 0, 1, axis=1)
    named = model.layout.split(parameters)
    eta = model.family.linear_predictor(named, model.rows_of(found.centre + probes * found.scale))
    parts = [eta @ np.linalg.inv(products(columns) if model.ratios_at_a_profile else columns).T]
    if isinstance(model.family, Grouped) and found.varying is not None:
        parts.append(found.varying @ model.family.triangles.matrix(named["spreads"]))
    return np.hstack([part.reshape(len(parameters), -1) for part in parts])


def _uncertainty(fit: Fitted) -> tuple[Array, dict[str, Json]]:
    """Draws; or an MLE and its steps, with which of those make up each part of the variance."""
    if fit.posterior:
        return _coefficients(fit, fit.draws(NUMBERS // _numbers_a_draw(fit))), {"delta": None}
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
    factors = _factors(fit)
    alone = {x.predictors[0] for x in factors if len(x.predictors) == 1}
    inputs, grids = {name: _input(fit, name, held.get(name), naming) for name in spec.inputs if name in alone}, []
    for factor in factors:
        if len(factor.predictors) == 1:
            grids.append((name := factor.predictors[0], *_on_a_grid(factor, spec.inputs[name])))
        else:
            inputs[factor.label], grid = _joint_input(fit, factor)
            grids.append((factor.label, *grid))
    coefficients, uncertainty = _uncertainty(fit)
    nodes = [x.node for x in factors]

    def described(terms: Sequence[Term], intercept: bool) -> dict[str, Json]:
        """Each term's factors, and how many of a factor's first columns it leaves out."""
        each = (zip(term.factors, term.full, strict=True) for term in terms)
        parts: Json = [[[nodes.index(x.node), int(x.levels is not None and not full)] for x, full in t] for t in each]
        return {"intercept": intercept, "terms": parts}

    data = {
        "factors": [
            {"input": list(inputs).index(name), "at": _packed(at, "<f8"), "columns": _packed(columns, "<f8")}
            for name, at, columns in grids
        ],
        "design": described(spec.terms, spec.intercept),
        "groups": [
            described(x.slopes, x.term.intercept)
            | {"place": [x.place.start or 0, (x.place.start or 0) + len(x.columns)]}
            for x in spec.groups
        ],
        "quadratic": fit.model.ratios_at_a_profile,
        "offsets": [nodes.index(x.node) for x in spec.offsets],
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
    shown = shown_classes(len(fit.classes))
    return {
        "absent": "",
        "data": data,
        "inputs": list(inputs.values()),
        "events": [(k, naming.event(k)) for k in shown],
    }
