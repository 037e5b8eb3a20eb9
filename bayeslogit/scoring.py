"""Scoring a file a chunk at a time, with every input row and column kept as it was typed."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslogit.errors import InputError
from bayeslogit.fitting import Record
from bayeslogit.interpret.predictions import predict
from bayeslogit.outputs import Destination, replacing
from bayeslogit.report.export import inert
from bayeslogit.tables import RawRows, read_chunks
from bayeslogit.tables.sources import dask_frame

NOT_TEXT = (".xlsx", ".xls", ".parquet", ".dta", ".sav", ".gz", ".bz2", ".xz", ".zip", ".zst")


def _distinct(name: str, taken: pd.Index) -> str:
    """The input keeps its own `note`, or the columns of an earlier scoring, and ours gets a number."""
    return next(option for n in count(1) if (option := name if n == 1 else f"{name}_{n}") not in taken)


def _chunks(data: Any) -> Iterator[RawRows]:
    remote = dask_frame(data)
    return read_chunks(data) if remote is None else (RawRows(part.compute()) for part in remote.partitions)


def _scored(record: Record, data: Any, threshold: float, separator: str | None, tally: Counter[str]) -> Iterator[str]:
    """Delimited text in the input's own dialect. `tally` counts the rows, and those unscored and noted."""
    for at, chunk in enumerate(_chunks(data)):
        scored = predict(record, chunk, threshold)
        unscored = int(scored["prediction"].isna().sum())
        tally.update(rows=len(scored), unscored=unscored, noted=int((scored["note"] != "").sum()) - unscored)
        # Labels and column names come from the training data, so they could be formulas to a spreadsheet.
        for name in ("prediction", "note"):
            texts = {value: inert(str(value)) for value in scored[name].dropna().unique()}
            scored[name] = scored[name].astype(object).map(texts)
        scored.columns = [_distinct(name, chunk.frame.columns) for name in scored.columns]
        whole = pd.concat([chunk.frame.reset_index(drop=True), scored.reset_index(drop=True)], axis=1)
        yield whole.to_csv(
            sep=separator or chunk.separator, decimal=chunk.decimal, index=False, header=not at, lineterminator="\n"
        )


def score_file(record: Record, data: Any, output: Destination | None, threshold: float) -> Counter[str]:
    """Write to a file, whole or not at all, or else to standard output."""
    suffix, tally = Path(output or "").suffix.lower(), Counter[str]()
    if suffix in NOT_TEXT:
        raise InputError(f"Scores are written as plain text, so '{output}' would be misnamed. End it in .csv or .tsv.")
    texts = _scored(record, data, threshold, "\t" if suffix == ".tsv" else None, tally)
    if output is None:
        sys.stdout.writelines(texts)
    else:
        with replacing(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(texts)
    return tally
