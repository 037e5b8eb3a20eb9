"""Format version 1, whose description becomes that of the present version.

Its arrays are stored in chunks, each with a Fletcher checksum. Nothing guards the index that finds the chunks, and
HDF5 reads a chunk that it can't find as zeros. So the index is checked here before the arrays are vouched for.
"""

from itertools import pairwise, product
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.storage.layout import STANDARDISATION_ARRAYS, Description, entry, plain_array
from bayeslogit.trees import stat_name

if TYPE_CHECKING:
    import h5py

FLETCHER_BYTES, FLETCHER_MODULUS = 4, 2**16 - 1
MODEL_ARRAYS = (*STANDARDISATION_ARRAYS, "mle", "mle_root", "firth", "draws")


def upgraded(stored: Description, file: "h5py.File", content: bytes) -> Description:
    """The description that the present version would have written for the same model. `content` is the file's bytes."""
    names = [f"model/{name}" for name in MODEL_ARRAYS if name in file["model"]]
    names += [f"mle/{name}" for name in stored["mle"]["dims"]]
    if posterior := stored["posterior"]:
        names += [f"posterior/{name}" for name in posterior["dims"]]
        names += [f"sample_stats/{stat_name(name)}" for name in posterior["stats"]]
    found = {name: plain_array(file, name) for name in names}
    _check_index(list(found.values()), content)
    # Empty arrays went unrecorded: with no aliased column, and with no finite variance under complete separation.
    empty = {"model/null": np.zeros((len(found["model/kept"]), 0))}
    if "model/mle" in found and not stored["mle"]["exists"]:
        empty["model/mle_root"] = np.zeros((0, *found["model/mle"].shape))
    arrays = {name: entry(_flattened(name, values[()])) for name, values in (empty | found).items()}
    implied = {"design_effect": 1.0, "of_groups": False, "exact_quartiles": True}
    summaries = {name: x | implied | {"few_valued": x["two_valued"]} for name, x in stored["summaries"].items()}
    added: Description = {
        "format_version": 2,
        "threshold": 0.5,
        "labels": {},
        "units": {},
        "groups": {},
        "performance": None,
        "arrays": arrays,
    }
    added["posterior"] = posterior and posterior | {"limits": {}}
    added["mle"] = stored["mle"] | {"effort": 1.0}
    added["facts"] = stored["facts"] | {"n_sets": 0, "mean_offset": 0.0, "n_groups": {}, "outer_factors": {}}
    added["facts"] |= {"survey": None, "imputation": None, "recalibrated_to": []}
    return stored | added | {"summaries": summaries, "spec": _spec(stored)}


def _flattened(name: str, values: Array) -> Array:
    """Parameters were (classes - 1, columns), and are now one vector."""
    is_parameters = name in ("model/mle", "model/mle_root", "model/draws")
    return values.reshape(*values.shape[:-2], prod(values.shape[-2:])) if is_parameters else values


def _spec(stored: Description) -> Description:
    """Only its notices say which columns were typed as percentages."""
    spec, said = stored["spec"], [notice["message"] for notice in stored["notices"] if notice["code"] == "percent"]
    percent = [name for name in spec["predictors"] if any(message.startswith(f"'{name}' is read") for message in said)]
    predictors = {name: x | ({"percent": True} if name in percent else {}) for name, x in spec["predictors"].items()}
    outcome = {key: value for key, value in spec["outcome"].items() if key != "event"}
    outcome |= {"codes": {}, "whole": None, "inputs": {}, "learnt": []}
    na_values = {"everywhere": spec["na_values"], "by_column": {}}
    absent = dict.fromkeys(("dates", "matched", "survey"))
    return spec | absent | {"predictors": predictors, "outcome": outcome, "na_values": na_values}


def _chunks(array: "h5py.Dataset") -> list[range]:
    """The bytes of the file that hold each chunk. The index must find every one, whole and with its checksum."""
    size, places = prod(array.chunks) * array.dtype.itemsize + FLETCHER_BYTES, []
    for corner in product(*(range(0, length, step) for length, step in zip(array.shape, array.chunks, strict=True))):
        listed = array.id.get_chunk_info_by_coord(corner)
        if listed.size != size or listed.filter_mask:
            raise ValueError(f"the index of {array.name} is damaged")
        array.id.read_direct_chunk(corner)  # this searches the index as reading does, but fails on a missing chunk
        places.append(range(listed.byte_offset, listed.byte_offset + size))
    return places


def _overlap(places: list[range]) -> bool:
    ordered = sorted(places, key=lambda place: place.start)
    return any(first.stop > second.start for first, second in pairwise(ordered))


def _is_chunk(content: bytes) -> bool:
    """Whether these bytes end in their own Fletcher checksum, and that isn't the zero of blank space."""
    body = content[:-FLETCHER_BYTES]
    running = np.frombuffer(body + bytes(len(body) % 2), ">u2").cumsum(dtype=np.int64) % FLETCHER_MODULUS
    sums = np.array([running[-1], running.sum() % FLETCHER_MODULUS])
    return bool(sums.any() and (sums == np.frombuffer(content[-FLETCHER_BYTES:], "<u2") % FLETCHER_MODULUS).all())


def _check_index(arrays: list["h5py.Dataset"], content: bytes) -> None:
    places = [place for array in arrays for place in _chunks(array)]
    if _overlap(places):
        raise ValueError("two of its arrays are in the same place")
    # Blank space passes Fletcher's test, and some arrays are truly all zeros. What tells an address that has gone
    # astray is the real chunk, which lies one bit away and which no array claims.
    for blank in (place for place in places if not any(content[place.start : place.stop])):
        for bit in range(len(content).bit_length()):
            start = blank.start ^ (1 << bit)
            other = range(start, start + len(blank))
            rest = [place for place in places if place != blank]
            if other.stop <= len(content) and _is_chunk(content[start : other.stop]) and not _overlap([*rest, other]):
                raise ValueError("the index of an array leads to blank space")
