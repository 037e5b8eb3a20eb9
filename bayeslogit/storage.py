"""A model as one netCDF file: arrays and a JSON description, with no pickle and no training rows."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.estimation.basis import Basis
from bayeslogit.estimation.estimate import Estimate, Labelled
from bayeslogit.families import FAMILIES
from bayeslogit.fitting import Facts, Record
from bayeslogit.interpret.coefficients import coefficients
from bayeslogit.interpret.profiles import as_values, round_steps, typical
from bayeslogit.interpret.ratios import interaction_ratios, odds_ratios
from bayeslogit.outputs import Destination, replacing
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.posterior.draws import MAX_DRAW_BYTES, Posterior
from bayeslogit.tables import Spec, Summary

FORMAT_VERSION = 1
BASIS_ARRAYS = ("centre", "scale", "matrix", "kept", "null")
REMAKE = "Fit the model and save it again."


def _groups(record: Record) -> dict[str, dict[str, Labelled]]:
    """The posterior as ArviZ has it."""
    posterior, axes = record.sampled(".idata"), ("chain", "draw")
    return {
        "posterior": {name: Labelled((*axes, *dims), values) for name, (dims, values) in posterior.variables.items()},
        "sample_stats": {_stat_name(name): Labelled(axes, values) for name, values in posterior.stats.items()},
    }


def _stat_name(name: str) -> str:
    """ArviZ would take a statistic called log_likelihood for the pointwise one."""
    return f"total_{name}" if name.startswith("log_") else name


def _labels(record: Record, variables: dict[str, Labelled]) -> dict[str, list[Any]]:
    named = record.family.coords(record.spec, record.basis)
    sizes = {dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape, strict=True)}
    return {dim: named.get(dim) or list(range(size)) for dim, size in sizes.items()}


def dataset(record: Record, variables: dict[str, Labelled]) -> Any:
    import xarray as xr

    return xr.Dataset({name: tuple(variable) for name, variable in variables.items()}, _labels(record, variables))


def datatree(record: Record) -> Any:
    import xarray as xr

    tree = xr.DataTree.from_dict({name: dataset(record, group) for name, group in _groups(record).items()})
    tree["posterior"].attrs |= {"inference_library": "pymc", "sampler": record.sampled(".idata").diagnostics.sampler}
    return tree


def _description(record: Record) -> dict[str, Any]:
    estimate, posterior = record.estimate, record.posterior
    return {
        "written_by": version("bayeslogit"),
        "model": record.family.name,
        "spec": record.spec.to_json(),
        "facts": asdict(record.facts),
        "summaries": {name: asdict(summary) for name, summary in record.summaries.items()},
        "notices": [asdict(notice) for notice in record.data_notices],
        "call": record.call,
        "case_control": record.case_control,
        "wide": record.basis.wide,
        "mle": {
            "exists": estimate.exists,
            "log_likelihood": estimate.log_likelihood,
            "n_parameters": estimate.n_parameters,
            "profiled": estimate.profiled,
            "limits": estimate.known,
            "notices": [asdict(notice) for notice in estimate.notices],
            "checks": [asdict(check) for check in estimate.checks],
            "dims": {name: dims for name, (dims, _) in estimate.variables.items()},
        },
        "posterior": posterior
        and {
            "prior": posterior.prior,
            "diagnostics": asdict(posterior.diagnostics),
            "dims": {name: dims for name, (dims, _) in posterior.variables.items()},
            "stats": list(posterior.stats),
        },
    }


def _arrays(record: Record) -> dict[str, Array]:
    estimate = record.estimate
    arrays = {name: getattr(record.basis, name).astype(float) for name in BASIS_ARRAYS}
    if estimate.parameters is not None:
        arrays |= {"mle": estimate.parameters, "mle_root": estimate.root}
    if estimate.firth is not None:
        arrays["firth"] = estimate.firth
    return arrays | ({"draws": record.posterior.parameters} if record.posterior else {})


def _write_group(group: Any, record: Record, variables: dict[str, Labelled]) -> None:
    import h5py

    named = record.family.coords(record.spec, record.basis)
    for dim, labels in _labels(record, variables).items():
        group.dimensions[dim] = len(labels)
        if dim in named:  # as text, since netCDF has neither booleans nor mixed types
            texts = np.array([str(label).replace("\0", "") for label in labels], object)
            group.create_variable(dim, (dim,), h5py.string_dtype(), texts)
        elif dim in ("chain", "draw"):
            group.create_variable(dim, (dim,), data=np.array(labels))
    for name, (dims, values) in variables.items():
        if values.size:  # netCDF has no empty arrays
            group.create_variable(
                name, dims, data=values.astype("i1") if values.dtype == bool else values, fletcher32=True
            )


def save(record: Record, path: Destination) -> Path:
    import h5netcdf

    with replacing(path, record.origin) as partial_file:
        if record.problem and record.estimate.profiled:  # these need the rows, so their limits are worked out now
            for table in (coefficients, odds_ratios, interaction_ratios):
                table(replace(record, posterior=None))
        arrays = {name: Labelled(tuple(f"{name}_{i}" for i in range(x.ndim)), x) for name, x in _arrays(record).items()}
        groups = {"model": arrays, "mle": record.estimate.variables} | (_groups(record) if record.posterior else {})
        description = json.dumps(_description(record), default=lambda value: value.item()).encode()
        # Built in memory, because HDF5 can crash the process when the disk fills under it.
        with h5netcdf.File(content := BytesIO(), "w") as file:
            file.attrs["bayeslogit_format_version"] = FORMAT_VERSION
            file.attrs["bayeslogit"] = np.bytes_(description)
            file.attrs["bayeslogit_sha256"] = np.bytes_(hashlib.sha256(description).hexdigest())
            for name, variables in groups.items():
                _write_group(file.create_group(name), record, variables)
        partial_file.write_bytes(content.getbuffer())
    return Path(path)


def _conform(kind: Any, value: Any) -> Any:
    """JSON as the annotated type, or a TypeError."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):  # each of ours is a type or None
        return None if value is None else _conform(parts[0], value)
    if origin in (tuple, list) and isinstance(value, list):
        return origin(_conform(parts[0], item) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _conform(parts[1], item) for key, item in value.items()}
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise TypeError(f"{value!r} isn't {kind}")


def _typed[T](kind: type[T], stored: dict[str, Any]) -> T:
    return kind(**{name: _conform(hint, stored[name]) for name, hint in get_type_hints(kind).items()})


def _array(file: Any, name: str) -> Any:
    import h5py

    found = file
    for part in name.split("/"):
        if not isinstance(found.get(part, getlink=True), h5py.HardLink):  # a link could lead to another file
            raise ValueError(f"it has no {name}")
        found = found[part]
    if found.external or found.is_virtual or found.dtype.kind not in "biuf" or found.nbytes > MAX_DRAW_BYTES:
        raise ValueError(f"{name} isn't a plain array")
    return found[()]


def _variables(file: Any, group: str, dims: dict[str, list[str]]) -> dict[str, Labelled]:
    return {name: Labelled(tuple(axes), _array(file, f"{group}/{name}")) for name, axes in dims.items()}


def _estimate(file: Any, stored: dict[str, Any]) -> Estimate:
    def lazy(name: str) -> Any:
        return partial(np.asarray, _array(file, f"model/{name}")) if name in file["model"] else None

    parameters = _array(file, "model/mle") if stored["exists"] or "mle" in file["model"] else None
    # Under complete separation nothing has a finite variance, so the root is empty.
    flat = None if parameters is None or stored["exists"] else partial(np.zeros, (0, *parameters.shape))
    return Estimate(
        exists=bool(stored["exists"]),
        parameters=parameters,
        log_likelihood=float(stored["log_likelihood"]),
        n_parameters=int(stored["n_parameters"]),
        notices=tuple(_typed(Notice, notice) for notice in stored["notices"]),
        checks=tuple(_typed(Check, check) for check in stored["checks"]),
        find_root=lazy("mle_root") or flat,
        find_firth=lazy("firth"),
        variables=_variables(file, "mle", stored["dims"]),
        profiled=bool(stored["profiled"]),
        known={key: [float(x) for x in limits] for key, limits in stored["limits"].items()},
    )


def _posterior(file: Any, stored: dict[str, Any]) -> Posterior:
    stats = {name: _array(file, f"sample_stats/{_stat_name(name)}") for name in stored["stats"]}
    stats = {name: values.astype(bool) if values.dtype == np.int8 else values for name, values in stats.items()}
    variables, diagnostics = _variables(file, "posterior", stored["dims"]), _typed(Diagnostics, stored["diagnostics"])
    return Posterior(_array(file, "model/draws"), variables, stats, diagnostics, str(stored["prior"]))


def _read(file: Any, path: Path) -> Record:
    if "bayeslogit_format_version" not in file.attrs:
        raise InputError(f"'{path.name}' isn't a saved bayeslogit model. Make one with .save() or --save.")
    if (written := int(np.ravel(file.attrs["bayeslogit_format_version"])[0])) > FORMAT_VERSION:
        raise InputError(
            f"'{path.name}' has format version {written}, from a newer bayeslogit; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade bayeslogit."
        )
    text, digest = (np.bytes_(file.attrs[name]) for name in ("bayeslogit", "bayeslogit_sha256"))
    if hashlib.sha256(text).hexdigest().encode() != digest:
        raise ValueError("its description doesn't match its checksum")
    stored = json.loads(text)
    centre, scale, matrix, kept = (_array(file, f"model/{name}") for name in BASIS_ARRAYS[:-1])
    null = np.zeros((len(kept), 0)) if kept.all() else _array(file, "model/null")
    unused = np.zeros((0, len(centre)))  # only fitting needs the geometry of the training rows
    return Record(
        family=FAMILIES[stored["model"]],
        spec=Spec.from_json(stored["spec"]),
        basis=Basis(centre, scale, matrix, unused, unused, kept.astype(bool), null, bool(stored["wide"])),
        facts=_typed(Facts, stored["facts"]),
        estimate=_estimate(file, stored["mle"]),
        data_notices=tuple(_typed(Notice, notice) for notice in stored["notices"]),
        call=dict(stored["call"]),
        case_control=bool(stored["case_control"]),
        posterior=_posterior(file, stored["posterior"]) if stored["posterior"] else None,
        saved_summaries={name: _typed(Summary, summary) for name, summary in stored["summaries"].items()},
    )


def _try_out(record: Record) -> None:
    """The parts must fit together, so that nothing fails later with a stranger message."""
    working = record.working(as_values(record.spec, [{}], typical(record)), 1)
    record.basis.estimable(np.ones((1, len(record.spec.columns))))
    sets = [record.draws()] if record.posterior else []
    for parameters in sets + ([record.estimate.neighbours()] if record.estimate.parameters is not None else []):
        shape = record.family.log_odds(parameters, np.nan_to_num(working)).shape
        if shape != (len(parameters), len(record.classes) - 1, 1) or not np.isfinite(parameters).all():
            raise ValueError("its parameters don't match its formula")
    totals, diagnostics = np.array(record.facts.totals), record.posterior and record.posterior.diagnostics
    if len(totals) != len(record.classes) or not ((totals > 0) & np.isfinite(totals)).all():
        raise ValueError("its class counts are wrong")
    if diagnostics and {len(diagnostics.by_name[name]) for name in ("r_hat", "ess_bulk", "ess_tail")} != {
        len(diagnostics.names)
    }:
        raise ValueError("its diagnostics are incomplete")
    str(diagnostics)
    round_steps(record)


def load(source: Destination) -> Record:
    import h5py

    try:
        path = Path(source).expanduser()
        found = path.is_file()
    except (TypeError, OSError, RuntimeError):
        found = False
    if not found:
        raise InputError(f"There is no file '{source}'.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            record = _read(file, path)
        _try_out(record)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in HDF5 or in what it holds
        reason = str(error)[:200] or type(error).__name__
        raise InputError(f"'{path.name}' is damaged, cut short or not a saved model ({reason}). {REMAKE}") from error
    return record
