"""What the writer and the readers of a model's file agree on.

The description has a checksum, and lists every array with its shape and checksum, so nothing is read unchecked.
"""

import hashlib
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.posterior.draws import MAX_DRAW_BYTES

if TYPE_CHECKING:
    import h5py

type Description = dict[str, Any]  # JSON, whose types the reader checks

FORMAT_VERSION = 2
VERSION_ATTRIBUTE, DESCRIPTION_ATTRIBUTE, CHECKSUM_ATTRIBUTE = (
    "bayeslogit_format_version",
    "bayeslogit",
    "bayeslogit_sha256",
)
STANDARDISATION_ARRAYS = ("centre", "scale", "matrix", "kept", "null")


class Entry(TypedDict):
    """What the description says of an array."""

    shape: list[int]
    sha256: str


def entry(values: Array) -> Entry:
    """The checksum is of little-endian doubles, so it doesn't depend on the type or byte order in the file."""
    doubles = np.ascontiguousarray(values, "<f8")
    return {"shape": list(values.shape), "sha256": hashlib.sha256(doubles.ravel().data).hexdigest()}


def plain_array(file: "h5py.File", name: str) -> "h5py.Dataset":
    """An array of numbers that is held in the file itself, and fits in memory."""
    import h5py

    found = file
    for part in name.split("/"):
        if not isinstance(found.get(part, getlink=True), h5py.HardLink):  # a link could lead to another file
            raise ValueError(f"it has no {name}")
        found = found[part]
    if found.external or found.is_virtual or found.dtype.kind not in "biuf" or found.nbytes > MAX_DRAW_BYTES:
        raise ValueError(f"{name} isn't a plain array")
    return found
