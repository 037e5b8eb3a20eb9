"""Opening a saved model."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import convert

from bayeslogit.blocks import Array
from bayeslogit.data import Summary
from bayeslogit.errors import Check, InputError, Notice
from bayeslogit.estimation.estimate import Estimate, Labelled
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families import FAMILIES
from bayeslogit.fitting import Facts, Record
from bayeslogit.interpret.predictions import check_threshold
from bayeslogit.interpret.profiles import as_values, round_steps, typical
from bayeslogit.interpret.wording import Naming
from bayeslogit.outputs import Destination
from bayeslogit.posterior.diagnostics import Diagnostics
from bayeslogit.posterior.draws import Posterior
from bayeslogit.storage import version_1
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
    if entry(values) != expected:
        raise ValueError(f"{name} doesn't match its checksum")
    return values


def _variables(arrays: Arrays, group: str, dims: dict[str, list[str]]) -> Variables:
    return {name: Labelled(tuple(axes), arrays[f"{group}/{name}"]) for name, axes in dims.items()}


def _estimate(arrays: Arrays, stored: Description) -> Estimate:
    def lazy(name: str) -> Callable[[], Array] | None:
        return partial(np.asarray, arrays[name]) if name in arrays else None

    return Estimate(
        exists=bool(stored["exists"]),
        parameters=arrays["model/mle"] if stored["exists"] else arrays.get("model/mle"),
        log_likelihood=float(stored["log_likelihood"]),
        n_parameters=int(stored["n_parameters"]),
        notices=tuple(convert(notice, Notice) for notice in stored["notices"]),
        checks=tuple(convert(check, Check) for check in stored["checks"]),
        find_root=lazy("model/mle_root"),
        find_firth=lazy("model/firth"),
        variables=_variables(arrays, "mle", stored["dims"]),
        profiled=bool(stored["profiled"]),
        known={key: [float(x) for x in limits] for key, limits in stored["limits"].items()},
    )


def _posterior(arrays: Arrays, stored: Description) -> Posterior:
    stats = {name: arrays[f"sample_stats/{stat_name(name)}"] for name in stored["stats"]}
    stats = {name: values.astype(bool) if values.dtype == np.int8 else values for name, values in stats.items()}
    variables = _variables(arrays, "posterior", stored["dims"])
    diagnostics = convert(stored["diagnostics"], Diagnostics)
    return Posterior(arrays["model/draws"], variables, stats, diagnostics, str(stored["prior"]))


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


def _read(file: "h5py.File", path: Path) -> Record:
    stored = _description(file, path)
    arrays = {name: _array(file, name, expected) for name, expected in stored["arrays"].items()}
    centre, scale, matrix, kept, null = (arrays[f"model/{name}"] for name in STANDARDISATION_ARRAYS)
    unused = np.zeros((0, len(centre)))  # only fitting needs the geometry of the training rows
    return Record(
        family=FAMILIES[stored["model"]],
        spec=from_json(stored["spec"]),
        standardisation=Standardisation(
            centre, scale, matrix, unused, unused, kept.astype(bool), null, bool(stored["wide"])
        ),
        facts=convert(stored["facts"], Facts),
        estimate=_estimate(arrays, stored["mle"]),
        data_notices=tuple(convert(notice, Notice) for notice in stored["notices"]),
        call=dict(stored["call"]),
        case_control=bool(stored["case_control"]),
        posterior=_posterior(arrays, stored["posterior"]) if stored["posterior"] else None,
        origin=path.resolve(),
        threshold=check_threshold(stored["threshold"]),
        labels=convert(stored["labels"], dict[str, str]),
        units=convert(stored["units"], dict[str, str]),
        saved_summaries={name: convert(summary, Summary) for name, summary in stored["summaries"].items()},
    )


def _try_out(record: Record) -> None:
    """The parts must fit together, so that nothing fails later with a stranger message."""
    if not (record.standardisation.scale > 0).all():
        raise ValueError("a column's scale isn't positive")
    Naming.of(record)
    working = record.working(as_values(record.spec, [{}], typical(record)), 1)
    record.standardisation.estimable(np.ones((1, len(record.spec.columns))))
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
        # Given a path, HDF5 would refuse a file that xarray or ArviZ has open in this process.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            record = _read(file, path)
        _try_out(record)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in HDF5 or in what it holds
        reason = str(error)[:200] or type(error).__name__
        raise InputError(f"'{path.name}' is damaged, cut short or not a saved model ({reason}). {REMAKE}") from error
    return record
