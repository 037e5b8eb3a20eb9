"""Parquet files and folders, and Arrow tables, by pyarrow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from bayeslogit.errors import InputError
from bayeslogit.reading.options import File
from bayeslogit.reading.rows import Declared, RawRows, Shortcut, Source, reading

if TYPE_CHECKING:
    import dask.dataframe as dd
    from pyarrow.dataset import Fragment

SUFFIXES = (".parquet", ".parq", ".pq")
PARTITION_BYTES = 2**28  # of a file, past which its row groups are read apart


def _index_columns(schema: pa.Schema) -> list[str]:
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]


def _enum_values(field: pa.Field) -> list[str] | None:
    """polars keeps an Enum's order beside the column, as 3;low4;high."""
    text, values = (field.metadata or {}).get(b"_PL_ENUM_VALUES2"), []
    while text:
        length, _, text = text.partition(b";")
        values.append(text[: int(length)].decode())
        text = text[int(length) :]
    return values or None


def to_frame(table: pa.Table, schema: pa.Schema, **options: bool) -> pd.DataFrame:
    """A dictionary is in order of first appearance unless it's ordered, or was a pandas categorical or an R factor."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    kept = {column["field_name"] for column in described if column["pandas_type"] == "categorical"}
    for at, field in enumerate(table.schema):
        is_accident = pa.types.is_dictionary(field.type) and not (field.type.ordered or field.name in kept)
        if is_accident and b"r" not in (schema.metadata or {}):
            table = table.set_column(at, field.name, table[at].cast(field.type.value_type))
    frame = table.to_pandas(split_blocks=True, **options)
    for field in schema:
        if (values := _enum_values(field)) and field.name in frame:
            frame[field.name] = frame[field.name].astype("str").astype(pd.CategoricalDtype(values, ordered=True))
    return frame


@dataclass(frozen=True, kw_only=True)
class ParquetFile(Source):
    file: File
    schema: pa.Schema

    def load(self, positions: Mapping[str, int], shortcut: Shortcut, skip: int = 0, every_row: bool = False) -> RawRows:
        from pyarrow import parquet

        with reading(self.file.path), parquet.ParquetFile(self.file.path) as file:
            frame = to_frame(
                file.read([self.header[at] for at in positions.values()]), self.schema, ignore_metadata=True
            )
        return RawRows(frame.set_axis(list(positions), axis=1), self.name)

    def chunks(self, size: int) -> Iterator[Source]:
        from pyarrow import parquet

        start, columns = 0, list(self.header)
        with reading(self.file.path), parquet.ParquetFile(self.file.path, pre_buffer=False, buffer_size=2**16) as file:
            batches = file.iter_batches(max(1, size // (8 * len(columns))), columns=columns)
            for table in map(pa.table, batches) if file.metadata.num_rows else [file.read(columns)]:
                yield self.holding(to_frame(table, self.schema, ignore_metadata=True, integer_object_nulls=True), start)
                start += len(table)


def open_parquet(file: File) -> ParquetFile:
    from pyarrow.parquet import read_schema

    schema = read_schema(file.path)
    names = tuple(name for name in schema.names if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", name))
    declared = {at: Declared(is_index=True) for at, name in enumerate(names) if name in _index_columns(schema)}
    return ParquetFile(header=names, file=file, schema=schema, declared=declared)


def _partition(fragment: "Fragment", schema: pa.Schema, columns: Sequence[str] | None = None) -> pd.DataFrame:
    with reading(Path(fragment.path)):
        table = fragment.to_table(schema, None if columns is None else [*columns, *_index_columns(schema)])
        return _with_index(table, schema)


def _with_index(table: pa.Table, schema: pa.Schema) -> pd.DataFrame:
    frame = to_frame(table, schema, ignore_metadata=True)
    if not (index := _index_columns(schema)):
        return frame
    return frame.set_index(index).rename_axis([None if name.startswith("__") else name for name in index])


def _in_parts(fragment: "Fragment") -> list["Fragment"]:
    count = -(-Path(fragment.path).stat().st_size // PARTITION_BYTES)
    if count <= 1:
        return [fragment]
    groups = range(fragment.num_row_groups)
    return [fragment.subset(row_group_ids=list(some)) for some in batched(groups, -(-len(groups) // count))]


def open_folder(folder: Path) -> "dd.DataFrame":
    """A partition key takes the type of its values, so a number stays a number."""
    from pyarrow.dataset import dataset

    try:
        import dask.dataframe as dd
        from dask.utils import natural_sort_key
    except ImportError as error:
        raise InputError(f"Reading the folder '{folder}' needs Dask. Install bayeslogit[dask].") from error
    paths = sorted(
        (str(path) for path in folder.resolve().rglob("*") if path.suffix in SUFFIXES and path.is_file()),
        key=natural_sort_key,
    )
    if not paths:
        raise InputError(f"'{folder}' is a folder with no Parquet files in it. Name a file.")
    with reading(folder):
        files = dataset(paths, format="parquet", partitioning="hive", partition_base_dir=str(folder.resolve()))
        fragments = [part for fragment in files.get_fragments() for part in _in_parts(fragment)]
        meta = _with_index(files.schema.empty_table(), files.schema)
    return dd.from_map(_partition, fragments, schema=files.schema, meta=meta, enforce_metadata=False)
