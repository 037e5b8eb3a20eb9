"""Opening a saved model."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import convert

from bayeslogit.blocks import Array
from bayeslogit.data import Summary
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.estimation.estimate import Estimate, KeptEffects, Labelled, Rooted
from bayeslogit.estimation.sandwich import Variation
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families import FAMILIES, with_groups
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.plan import make_plan
from bayeslogit.interpret.predictions import check_threshold
from bayeslogit.interpret.predictor_values import rows_at, typical
from bayeslogit.model import Fitted, Model
from bayeslogit.model.fitted import Facts, Performance, Preferences, SavedCovariates, Study
from bayeslogit.model.inference import Bayesian, Pooled, Profile, Sandwich, Wald
from bayeslogit.outputs import Destination
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.posterior.draws import Posterior
from bayeslogit.storage import version_1
from bayeslogit.storage.covariates import from_arrays
from bayeslogit.storage.groups import with_names
from bayeslogit.storage.layout import (
    CHECKSUM_ATTRIBUTE,
    DESCRIPTION_ATTRIBUTE,
    FORMAT_VERSION,
    STANDARDISATION_ARRAYS,
    VERSION_ATTRIBUTE,
    Description,
    Entry,
    entry,
    plain_array,
)
from bayeslogit.storage.spec import from_json
from bayeslogit.trees import Variables, stat_name

if TYPE_CHECKING:
    import h5py

type Arrays = dict[str, Array]  # by their paths in the file

REMAKE = "Fit the model and save it again."


def _array(file: "h5py.File", name: str, expected: Entry) -> Array:
    values = np.zeros(expected["shape"]) if 0 in expected["shape"] else plain_array(file, name)[()]
    values = values.reshape(expected["shape"])  # version 1 had an axis for the classes
    if entry(values) != expected:
        raise ValueError(f"{name} doesn't match its checksum")
    return values


def _variables(arrays: Arrays, group: str, dims: dict[str, list[str]]) -> Variables:
    return {name: Labelled(tuple(axes), arrays[f"{group}/{name}"]) for name, axes in dims.items()}


def _mle(arrays: Arrays, stored: Description, facts: Facts) -> Wald:
    parameters = arrays["model/mle"] if stored["exists"] else arrays.get("model/mle")
    estimate = Estimate(
        exists=bool(stored["exists"]),
        parameters=parameters,
        covariance=None if parameters is None else Rooted(arrays["model/mle_root"]),
        log_likelihood=float(stored["log_likelihood"]),
        n_parameters=int(stored["n_parameters"]),
        effort=float(stored["effort"]),
        notices=convert(stored["notices"], tuple[Notice, ...]),
        checks=convert(stored["checks"], tuple[Check, ...]),
        variables=_variables(arrays, "mle", stored["dims"]),
        effects=KeptEffects(*(arrays[f"model/effects_{name}"] for name in KeptEffects._fields))
        if "model/effects_mean" in arrays
        else None,
    )
    kept = convert(stored["limits"], dict[str, list[float]])
    if (facts.survey or facts.imputation) and estimate.exists:
        root, floor, plain = (arrays[f"model/mle_{name}"] for name in ("root", "floor", "plain"))
        design = Variation(root[: root.shape[1]], floor, plain, facts.survey.degrees if facts.survey else np.inf)
        estimate = replace(estimate, design=design if facts.survey else None)
        if facts.imputation:
            return Pooled(estimate, design, facts.imputation.count, kept=kept)
        return Sandwich(estimate, design, kept=kept)
    return Profile(estimate, None, arrays.get("model/firth"), kept=kept) if stored["profiled"] else Wald(estimate)


def _posterior(arrays: Arrays, stored: Description) -> Bayesian:
    stats = {name: arrays[f"sample_stats/{stat_name(name)}"] for name in stored["stats"]}
    stats = {name: values.astype(bool) if values.dtype == np.int8 else values for name, values in stats.items()}
    variables = _variables(arrays, "posterior", stored["dims"])
    diagnostics = convert(stored["diagnostics"], Diagnostics)
    posterior = Posterior(
        arrays["model/draws"],
        variables,
        stats,
        diagnostics,
        str(stored["prior"]),
        arrays.get("model/draws_with_effects"),
    )
    return Bayesian(posterior, kept=convert(stored["limits"], dict[str, list[float]]))


def _description(file: "h5py.File", path: Path) -> Description:
    """The checked description, in the present format version."""
    if VERSION_ATTRIBUTE not in file.attrs:
        raise InputError(f"'{path.name}' isn't a saved bayeslogit model. Make one with .save() or --save.")
    if (written := int(np.ravel(file.attrs[VERSION_ATTRIBUTE])[0])) > FORMAT_VERSION:
        raise InputError(
            f"'{path.name}' has format version {written}, from a newer bayeslogit; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade bayeslogit."
        )
    text, digest = (np.bytes_(file.attrs[name]) for name in (DESCRIPTION_ATTRIBUTE, CHECKSUM_ATTRIBUTE))
    if hashlib.sha256(text).hexdigest().encode() != digest:
        raise ValueError("its description doesn't match its checksum")
    stored = json.loads(text)
    # The attribute is outside the checksum, so it's the description that says whether to trust the arrays' own.
    return stored if "format_version" in stored else version_1.upgraded(stored, file, path.read_bytes())


def _read(file: "h5py.File", path: Path) -> Fitted:
    stored = _description(file, path)
    arrays = {name: _array(file, name, expected) for name, expected in stored["arrays"].items()}
    centre, scale, matrix, kept, null = (arrays[f"model/{name}"] for name in STANDARDISATION_ARRAYS)
    unused = np.zeros((0, len(centre)))  # only fitting needs the geometry of the training rows
    standardisation = Standardisation(
        centre,
        scale,
        matrix,
        unused,
        unused,
        kept.astype(bool),
        null,
        bool(stored["wide"]),
        arrays.get("model/varying"),
    )
    facts, said = convert(stored["facts"], Facts), convert(stored["notices"], tuple[Notice, ...])
    spec = with_names(from_json(stored["spec"]), stored["groups"], facts.n_groups)
    covariates = SavedCovariates(spec, convert(stored["summaries"], dict[str, Summary]))
    family = with_groups(FAMILIES[stored["model"]], spec)
    return Fitted(
        Model(family, spec, standardisation, bool(stored["case_control"]), from_arrays(spec, arrays)),
        Study(facts, covariates, said, dict(stored["call"])),
        _mle(arrays, stored["mle"], facts),
        _posterior(arrays, stored["posterior"]) if stored["posterior"] else None,
        preferences=convert(stored, Preferences),
        origin=path.resolve(),
        performance=convert(stored["performance"], Performance | None),
    )


def _try_out(fit: Fitted) -> None:
    """The parts must fit together, so that nothing fails later with a stranger message."""
    if not (fit.model.standardisation.scale > 0).all():
        raise ValueError("a column's scale isn't positive")
    Naming.of(fit)
    check_threshold(fit.preferences.threshold)
    with np.errstate(all="ignore"):
        row = fit.model.rows(rows_at(fit, [{}], typical(fit.covariates)))
    size = fit.model.layout.size + sum(places.size for places in fit.spec.effect_places)
    fit.model.standardisation.estimable(np.ones((1, len(fit.spec.columns))))
    for inference in fit.inferences()[fit.estimate.parameters is None :]:
        fit.family.linear_predictor(
            fit.model.layout.split(inference.points()), replace(row, coded=np.nan_to_num(row.design))
        )
        if inference.points_with_effects().shape[1] != size:
            raise ValueError("its effects aren't those of its groups")
        if not np.isfinite(inference.points_with_effects()).all():
            raise ValueError("its parameters aren't finite")
    totals, diagnostics = np.array(fit.facts.totals), fit.posterior and fit.posterior.diagnostics
    if len(totals) != len(fit.classes) or not ((totals > 0) & np.isfinite(totals)).all():
        raise ValueError("its class counts are wrong")
    if diagnostics and {len(diagnostics.by_name[name]) for name in ("r_hat", "ess_bulk", "ess_tail")} != {
        len(diagnostics.names)
    }:
        raise ValueError("its diagnostics are incomplete")
    str(diagnostics)
    make_plan(fit, round_steps=True)


def load(source: Destination) -> Fitted:
    import h5py

    try:
        path = Path(source).expanduser()
        found = path.is_file()
    except (TypeError, OSError, RuntimeError):
        found = False
    if not found:
        raise InputError(f"There is no file '{source}'.")
    try:
        # Given a path, HDF5 would refuse a file that xarray or ArviZ has open in this process.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            fit = _read(file, path)
        _try_out(fit)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in HDF5 or in what it holds
        reason = str(error)[:200] or type(error).__name__
        raise InputError(f"'{path.name}' is damaged, cut short or not a saved model ({reason}). {REMAKE}") from error
    return fit
