"""A model as one netCDF file: arrays and a JSON description, with no pickle and no training rows."""

import hashlib
import json
from dataclasses import asdict, fields, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.estimation.basis import Basis
from bayeslogit.estimation.estimate import Estimate, Labelled
from bayeslogit.families import FAMILIES
from bayeslogit.fitting import Facts, Record
from bayeslogit.interpret.coefficients import coefficients
from bayeslogit.interpret.ratios import interaction_ratios, odds_ratios
from bayeslogit.outputs import Destination, replacing
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.posterior.draws import MAX_DRAW_BYTES, Posterior
from bayeslogit.tables import Spec, Summary

FORMAT_VERSION = 1
BASIS_ARRAYS = ("centre", "scale", "matrix", "kept", "null")
REMAKE = "Fit the model and save it again."


def _dataset(
    record: Record, variables: dict[str, Labelled], leading: tuple[str, ...] = (), as_text: bool = False
) -> Any:
    """Labels go into a file `as_text`, since netCDF has neither booleans nor mixed types."""
    import xarray as xr

    dataset = xr.Dataset({name: ((*leading, *dims), values) for name, (dims, values) in variables.items()})
    labels: dict[str, Any] = record.family.coords(record.spec, record.basis)
    labels = {dim: map(str, values) if as_text else values for dim, values in labels.items()}
    labels |= {dim: range(dataset.sizes[dim]) for dim in leading}
    return dataset.assign_coords({dim: list(labels[dim]) for dim in map(str, dataset.dims)})


def mle_dataset(record: Record) -> Any:
    return _dataset(record, record.estimate.variables)


def datatree(record: Record, as_text: bool = False) -> Any:
    """The posterior as ArviZ has it."""
    import xarray as xr

    posterior, axes = record.sampled(".idata"), ("chain", "draw")
    stats = {
        f"total_{name}" if name.startswith("log_") else name: Labelled((), x) for name, x in posterior.stats.items()
    }
    groups = {
        "posterior": _dataset(record, posterior.variables, axes, as_text),
        "sample_stats": _dataset(record, stats, axes),
    }
    groups["posterior"].attrs |= {"inference_library": "pymc", "sampler": posterior.diagnostics.sampler}
    return xr.DataTree.from_dict(groups)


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


def save(record: Record, path: Destination) -> Path:
    import xarray as xr

    with replacing(path, record.origin) as partial_file:
        if record.problem and record.estimate.profiled:  # these need the rows, so their limits are worked out now
            for table in (coefficients, odds_ratios, interaction_ratios):
                table(replace(record, posterior=None))
        tree = datatree(record, as_text=True) if record.posterior else xr.DataTree()
        tree["mle"] = _dataset(record, record.estimate.variables, as_text=True)
        tree["model"] = xr.Dataset({n: ([f"{n}_{i}" for i in range(x.ndim)], x) for n, x in _arrays(record).items()})
        description = json.dumps(_description(record), default=lambda value: value.item()).encode()
        tree.attrs = {
            "bayeslogit_format_version": FORMAT_VERSION,
            "bayeslogit": np.bytes_(description),
            "bayeslogit_sha256": np.bytes_(hashlib.sha256(description).hexdigest()),
        }
        checked = {
            node.path: {name: {"fletcher32": True} for name, values in node.data_vars.items() if values.size}
            for node in tree.subtree
        }
        # Built in memory, because HDF5 can crash the process when the disk fills under it.
        partial_file.write_bytes(tree.to_netcdf(engine="h5netcdf", encoding=checked))
    return Path(path)


def _tuples[T](kind: type[T], stored: dict[str, Any]) -> T:
    """A dataclass from JSON, which has no tuples."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: tuple(stored[name]) if isinstance(stored[name], list) else stored[name] for name in names})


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

    return Estimate(
        exists=bool(stored["exists"]),
        parameters=_array(file, "model/mle") if stored["exists"] or "mle" in file["model"] else None,
        log_likelihood=float(stored["log_likelihood"]),
        n_parameters=int(stored["n_parameters"]),
        notices=tuple(Notice(**notice) for notice in stored["notices"]),
        checks=tuple(Check(**check) for check in stored["checks"]),
        find_root=lazy("mle_root"),
        find_firth=lazy("firth"),
        variables=_variables(file, "mle", stored["dims"]),
        profiled=bool(stored["profiled"]),
        known=dict(stored["limits"]),
    )


def _posterior(file: Any, stored: dict[str, Any]) -> Posterior:
    stats = {name: _array(file, f"sample_stats/{'total_' * name.startswith('log_')}{name}") for name in stored["stats"]}
    stats = {name: values.astype(bool) if values.dtype == np.int8 else values for name, values in stats.items()}
    variables, diagnostics = _variables(file, "posterior", stored["dims"]), _tuples(Diagnostics, stored["diagnostics"])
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
    centre, scale, matrix, kept, null = (_array(file, f"model/{name}") for name in BASIS_ARRAYS)
    unused = np.zeros((0, len(centre)))  # only fitting needs the geometry of the training rows
    return Record(
        family=FAMILIES[stored["model"]],
        spec=Spec.from_json(stored["spec"]),
        basis=Basis(centre, scale, matrix, unused, unused, kept.astype(bool), null, bool(stored["wide"])),
        facts=_tuples(Facts, stored["facts"]),
        estimate=_estimate(file, stored["mle"]),
        data_notices=tuple(Notice(**notice) for notice in stored["notices"]),
        call=dict(stored["call"]),
        case_control=bool(stored["case_control"]),
        posterior=_posterior(file, stored["posterior"]) if stored["posterior"] else None,
        saved_summaries={name: _tuples(Summary, summary) for name, summary in stored["summaries"].items()},
    )


def _try_out(record: Record) -> None:
    """The parts must fit together, so that nothing fails later with a stranger message."""
    from bayeslogit.interpret.profiles import as_values, typical

    working = record.working(as_values(record.spec, [{}], typical(record)), 1)
    record.basis.estimable(np.ones((1, len(record.spec.columns))))
    sets = [record.draws()] if record.posterior else []
    for parameters in sets + ([record.estimate.neighbours()] if record.estimate.parameters is not None else []):
        shape = record.family.log_odds(parameters, np.nan_to_num(working)).shape
        if shape != (len(parameters), len(record.classes) - 1, 1) or not np.isfinite(parameters).all():
            raise ValueError("its parameters don't match its formula")
    str(record.posterior.diagnostics if record.posterior else "")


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
