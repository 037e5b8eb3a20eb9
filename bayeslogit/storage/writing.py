"""Saving a model."""

import hashlib
import json
from dataclasses import asdict, replace
from importlib.metadata import version
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError, listing
from bayeslogit.estimation.estimate import KeptEffects, Labelled
from bayeslogit.evaluate.original import original_performance
from bayeslogit.interpret.coefficients import affordable_interval, coefficients
from bayeslogit.interpret.plan import make_plan
from bayeslogit.interpret.ratios import interaction_ratios, odds_ratios
from bayeslogit.interpret.variation import group_variation
from bayeslogit.model import Fitted
from bayeslogit.model.inference import Profile, Sandwich
from bayeslogit.outputs import Destination, replacing
from bayeslogit.storage import covariates
from bayeslogit.storage.groups import names_of, to_hand_on
from bayeslogit.storage.layout import (
    CHECKSUM_ATTRIBUTE,
    DESCRIPTION_ATTRIBUTE,
    FORMAT_VERSION,
    STANDARDISATION_ARRAYS,
    VERSION_ATTRIBUTE,
    Description,
    entry,
)
from bayeslogit.storage.spec import to_json
from bayeslogit.trees import DRAW_AXES, Variables, coordinates, posterior_groups

if TYPE_CHECKING:
    import h5netcdf


def _class_ranges(block: RowBlock) -> Array:
    """Each predictor's least and greatest value in each class, shape (classes, predictors, 2)."""
    columns = [np.asarray(column, float) for column in block.values.values()]
    return np.array(
        [
            [(x.min(where=members, initial=np.inf), x.max(where=members, initial=-np.inf)) for x in columns]
            for members in block.counts.T > 0
        ]
    )


def refuse_unsaveable(fit: Fitted) -> None:
    """A generative model keeps each class's mean, and the mean of one distinct row is that row."""
    if not fit.family.generative or fit.training_data is None:
        return
    ranges = np.array(fit.training_data.table.blocks.gather(_class_ranges))
    alike = (ranges[..., 0].min(axis=0) == ranges[..., 1].max(axis=0)).all(axis=1)
    if lone := [label for label, is_lone in zip(fit.classes, alike, strict=True) if is_lone]:
        raise InputError(
            f"This model can't be saved: '{fit.spec.outcome.name}' has only one distinct row of {listing(lone)}, "
            "and the file would hold that row as the class's mean. Merge the class with another, leave it out, or "
            "fit a regression."
        )


def _description(fit: Fitted, groups: dict[str, Variables]) -> Description:
    estimate, posterior = fit.estimate, fit.posterior
    return {
        "format_version": FORMAT_VERSION,
        "written_by": version("bayeslogit"),
        "model": fit.family.name,
        "spec": to_json(fit.spec),
        "groups": names_of(fit.spec),
        "facts": asdict(fit.facts),
        "summaries": {name: asdict(summary) for name, summary in fit.covariates.summaries.items()},
        "notices": [asdict(notice) for notice in fit.study.notices],
        "call": fit.study.call,
        "performance": fit.performance and asdict(fit.performance),
        "case_control": fit.model.case_control,
        **asdict(fit.preferences),
        "arrays": {
            f"{group}/{name}": entry(values)
            for group, variables in groups.items()
            for name, (_, values) in variables.items()
        },
        "wide": fit.model.standardisation.wide,
        "mle": {
            "exists": estimate.exists,
            "log_likelihood": estimate.log_likelihood,
            "n_parameters": estimate.n_parameters,
            "effort": estimate.effort,
            "profiled": isinstance(fit.mle, Profile),
            "limits": fit.mle.kept,
            "notices": [asdict(notice) for notice in estimate.notices],
            "checks": [asdict(check) for check in estimate.checks],
            "dims": {name: dims for name, (dims, _) in estimate.variables.items()},
        },
        "posterior": posterior
        and {
            "prior": posterior.prior,
            "limits": fit.headline.kept,
            "diagnostics": asdict(posterior.diagnostics),
            "dims": {name: dims for name, (dims, _) in posterior.variables.items()},
            "stats": list(posterior.stats),
        },
    }


def _arrays(fit: Fitted) -> dict[str, Array]:
    estimate = fit.estimate
    arrays = {name: getattr(fit.model.standardisation, name).astype(float) for name in STANDARDISATION_ARRAYS}
    if estimate.parameters is not None and estimate.covariance:
        arrays |= {"mle": estimate.parameters, "mle_root": estimate.covariance.root}
    if fit.model.standardisation.varying is not None:
        arrays["varying"] = fit.model.standardisation.varying
    if isinstance(fit.mle, Sandwich):
        arrays |= {"mle_floor": fit.mle.design.floor, "mle_plain": fit.mle.design.plain}
    arrays |= covariates.as_arrays(fit.model.covariate_model)
    if estimate.effects:
        arrays |= {f"effects_{name}": getattr(estimate.effects, name) for name in KeptEffects._fields}
    if fit.posterior and fit.posterior.with_effects is not None:
        arrays["draws_with_effects"] = fit.posterior.with_effects
    if fit.mle.firth is not None:
        arrays["firth"] = fit.mle.firth
    return arrays | ({"draws": fit.posterior.parameters} if fit.posterior else {})


def _write_group(group: "h5netcdf.Group", fit: Fitted, variables: Variables) -> None:
    import h5py

    named = fit.family.coords(fit.spec, fit.model.standardisation)
    for dim, labels in coordinates(fit, variables).items():
        group.dimensions[dim] = len(labels)
        if dim in named:  # as text, since netCDF has neither booleans nor mixed types
            texts = np.array([str(label).replace("\0", "") for label in labels], object)
            group.create_variable(dim, (dim,), h5py.string_dtype(), texts)
        elif dim in DRAW_AXES:
            group.create_variable(dim, (dim,), data=np.array(labels))
    for name, (dims, values) in variables.items():
        if not values.size:  # netCDF has no empty arrays, so only the description has this one
            continue
        boolean = values.dtype == bool
        variable = group.create_variable(name, dims, data=values.astype("i1") if boolean else values, fletcher32=True)
        if boolean:  # xarray's mark for bytes that it should read back as booleans
            variable.attrs["dtype"] = "bool"


def _keep_intervals(fit: Fitted) -> None:
    """Those that take the rows are worked out now."""
    interval = affordable_interval(fit) if fit.spec.groups else "profile"
    if isinstance(fit.mle, Profile):
        coefficients(fit.without_posterior(), interval)
    if fit.spec.groups:
        group_variation(fit, interval)
    if isinstance(fit.mle, Profile) or fit.model.averaged_ratios:
        for table, round_steps in product((odds_ratios, interaction_ratios), (False, True)):
            table(fit, make_plan(fit, round_steps=round_steps), interval=interval)


def save(fit: Fitted, path: Destination, small_groups: bool = False) -> Path:
    import h5netcdf

    refuse_unsaveable(fit)
    data_file = fit.origin if fit.training_data else None  # a loaded model may be saved over its own file
    with replacing(path, data_file) as partial_file:
        if fit.training_data:
            _keep_intervals(fit)
        fit = to_hand_on(replace(fit, performance=original_performance(fit)), small_groups)
        arrays = {name: Labelled(tuple(f"{name}_{i}" for i in range(x.ndim)), x) for name, x in _arrays(fit).items()}
        groups = {"model": arrays, "mle": fit.estimate.variables}
        if fit.posterior:
            groups |= posterior_groups(fit)
        description = json.dumps(_description(fit, groups), default=lambda value: value.item()).encode()
        # Built in memory, because HDF5 can crash the process when the disk fills under it.
        with h5netcdf.File(content := BytesIO(), "w") as file:
            file.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
            file.attrs[DESCRIPTION_ATTRIBUTE] = np.bytes_(description)
            file.attrs[CHECKSUM_ATTRIBUTE] = np.bytes_(hashlib.sha256(description).hexdigest())
            for name, variables in groups.items():
                _write_group(file.create_group(name), fit, variables)
        partial_file.write_bytes(content.getbuffer())
    return Path(path)
