"""A list of tables that are copies of one, each with its gaps imputed elsewhere."""

from collections.abc import Callable, Mapping

import numpy as np

from bayeslogit.data.table import Table
from bayeslogit.errors import InputError, listing
from bayeslogit.reading.source import Data


def is_copies(data: Data) -> bool:
    return isinstance(data, list | tuple)


def _difference(first: Table, other: Table) -> str:
    """What two copies can't differ in, if they do."""
    ours, theirs = first.sample, other.sample
    if (first.n_read, first.n_rows) != (other.n_read, other.n_rows):
        return (
            f"its rows: {other.n_rows:,} of {other.n_read:,} can be used, against {first.n_rows:,} of {first.n_read:,}"
        )
    if first.spec.outcome.classes != other.spec.outcome.classes:
        return f"the classes of '{first.spec.outcome.name}'"
    levels = [{name: x.levels for name, x in table.spec.inputs.items()} for table in (first, other)]
    if names := [name for name in levels[0] | levels[1] if levels[0].get(name, ()) != levels[1].get(name, ())]:
        return f"the levels or the type of {listing(names)}"
    if not all(np.array_equal(x, theirs.structure[role]) for role, x in ours.structure.items()):
        return "its groups or its survey design"
    return ""


def completed_copies(data: Data, prepare: Callable[[Data], Table]) -> list[Table]:
    if len(data) < 2 or any(isinstance(one, list | tuple) or np.isscalar(one) > isinstance(one, str) for one in data):
        raise InputError(
            "A list as the data must hold two or more copies of one table, each with its gaps imputed. Otherwise give "
            "a path, a pandas, polars or Dask frame, or a dict of arrays."
        )
    if any(isinstance(one, Mapping) and all(map(np.isscalar, one.values())) for one in data):
        raise InputError("A list as the data holds imputed tables. For a list of rows, pass pd.DataFrame(rows).")
    first, *others = tables = [prepare(one) for one in data]
    if any(table.blocks.remote or table.imputes for table in tables):
        raise InputError('Tables that were imputed elsewhere must be in memory, and take no missing="impute".')
    for number, other in enumerate(others, 2):
        if difference := _difference(first, other):
            raise InputError(
                f"Table {number} of the list differs from the first in {difference}. Each must be the same table, in "
                "the same order, with its gaps filled in."
            )
    return tables
