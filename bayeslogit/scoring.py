"""Scoring a file a chunk at a time, with every input row and column kept as it was typed."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayeslogit.data.numerals import Marks
from bayeslogit.errors import InputError
from bayeslogit.interpret.predictions import predict
from bayeslogit.model import Fitted
from bayeslogit.outputs import Destination, replacing
from bayeslogit.reading import Source, dask_frame, open_source
from bayeslogit.reading.source import Data
from bayeslogit.report.export import inert

CHUNK_BYTES = 2**22
NOT_TEXT = (".xlsx", ".xls", ".parquet", ".dta", ".sav", ".gz", ".bz2", ".xz", ".zip", ".zst")


class RowCounts(NamedTuple):
    """Counts of rows."""

    rows: int
    unscored: int
    noted: int  # scored, but with a note


def _distinct(name: str, taken: pd.Index) -> str:
    """The input keeps its own `note`, or the columns of an earlier scoring, and ours gets a number."""
    return next(option for n in count(1) if (option := name if n == 1 else f"{name}_{n}") not in taken)


def _chunks(fit: Fitted, data: Data) -> Iterator[Source]:
    if (remote := dask_frame(data)) is not None:
        return (open_source(part.compute(), ()) for part in remote.partitions)
    return open_source(data, list(fit.spec.inputs)).chunks(CHUNK_BYTES)


def _scored(fit: Fitted, data: Data, threshold: float, separator: str | None, tally: Counter[str]) -> Iterator[str]:
    """Delimited text in the input's own dialect. `tally` counts the rows, and those unscored and noted."""
    for at, chunk in enumerate(_chunks(fit, data)):
        assert chunk.frame is not None
        scored = predict(fit, chunk, threshold)
        unscored = int(scored["prediction"].isna().sum())
        tally.update(rows=len(scored), unscored=unscored, noted=int((scored["note"] != "").sum()) - unscored)
        # Labels and column names come from the training data, so they could be formulas to a spreadsheet.
        for name in ("prediction", "note"):
            texts = {value: inert(str(value)) for value in scored[name].dropna().unique()}
            scored[name] = scored[name].astype(object).map(texts)
        scored.columns = [_distinct(name, chunk.frame.columns) for name in scored.columns]
        whole = pd.concat([chunk.frame.reset_index(drop=True), scored.reset_index(drop=True)], axis=1)
        if not at:  # the dialect is the whole file's
            marks = Marks.of(chunk)
            decimal = marks.given or marks.shown or ("," if marks.separator == ";" else ".")
            separator = separator or marks.separator or ","
        yield whole.to_csv(sep=separator, decimal=decimal, index=False, header=not at, lineterminator="\n")


def score_file(fit: Fitted, data: Data, output: Destination | None, threshold: float) -> RowCounts:
    """Write to a file, whole or not at all, or else to standard output."""
    suffix, tally = Path(output or "").suffix.lower(), Counter[str]()
    if suffix in NOT_TEXT:
        raise InputError(f"Scores are written as plain text, so '{output}' would be misnamed. End it in .csv or .tsv.")
    texts = _scored(fit, data, threshold, "\t" if suffix == ".tsv" else None, tally)
    if output is None:
        sys.stdout.writelines(texts)
    else:
        with replacing(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(texts)
    return RowCounts(tally["rows"], tally["unscored"], tally["noted"])
