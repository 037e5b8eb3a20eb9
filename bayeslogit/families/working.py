"""A table's rows on the standardised columns that families work with."""

from functools import partial

import numpy as np

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import RowBlock, Spec, Table, groups
from bayeslogit.data.merging import merged
from bayeslogit.errors import InputError
from bayeslogit.estimation.standardisation import Counted, Standardisation, standardise
from bayeslogit.likelihood.coded import Design
from bayeslogit.likelihood.linear import gradient
from bayeslogit.likelihood.rows import InGroups, Rows

MAX_DESIGN_CELLS = 2_000_000_000
CENTRE_ROWS = 2000  # the centre only has to keep sums of squares from cancelling


def working_rows(spec: Spec, standardisation: Standardisation, block: RowBlock, design: Array | None = None) -> Rows:
    """Give the block's design in the user's units, if that is at hand."""
    working: Design
    if design is None and spec.has_many_levels:
        working = standardisation.working_codes(spec.coded_design(block.values, len(block)))
    else:
        working = standardisation.working(spec.design(block.values, len(block)) if design is None else design)
    in_groups = None
    if standardisation.varying is not None:
        columns = np.hstack([group.design(block.values, len(block)) for group in spec.groups])
        in_groups = InGroups(columns @ standardisation.varying, groups.places(spec, block))
    return Rows(working, block.counts, block.offset, block.structure, in_groups)


def kept_columns(spec: Spec, standardisation: Standardisation) -> list[str]:
    return [column for column, kept in zip(spec.columns, standardisation.kept, strict=True) if kept]


def evenly_spaced(table: Table, about: int) -> RowBlock:
    """Rows at even steps through the table, so that sorted data is covered."""
    return table.sample.take(slice(None, None, max(1, len(table.sample) // about) | 1))


def refuse_remote(table: Table, what: str) -> None:
    if table.blocks.remote:
        raise InputError(f"{what} needs the rows in memory, and this data is on Dask. Fit a sample of it instead.")


def refuse_large(table: Table, rows_held: int, width: int | None = None) -> None:
    if rows_held * (width or len(table.spec.columns)) > MAX_DESIGN_CELLS:
        needs_memory = table.spec.groups or table.spec.matched or table.spec.survey
        other_way = "fewer rows" if needs_memory else "a folder of Parquet files"
        raise InputError(
            f"{table.n_rows:,} rows by {len(table.spec.columns):,} columns are over the limit of {MAX_DESIGN_CELLS:,} "
            f"values in memory. Use fewer columns, or {other_way}."
        )


def _counted(spec: Spec, coded: bool, block: RowBlock) -> Counted:
    return (spec.coded_design if coded else spec.design)(block.values, len(block)), block.counts


def standardised(table: Table, orthonormal: bool, coded: bool = False) -> tuple[Standardisation, Blocks[RowBlock]]:
    """The working columns, and the merged rows. With `coded`, terms of many levels aren't centred or spelt out."""
    spec, coded = table.spec, coded and table.spec.has_many_levels
    coded_terms = [term.columns for term in spec.terms if coded and term.has_many_levels]
    blocks = merged(table, width := spec.coded_width if coded else len(spec.columns))
    refuse_large(table, 0 if blocks.remote else blocks.total(len), width)
    few = evenly_spaced(table, CENTRE_ROWS)
    centre = gradient(np.full((1, len(few)), spec.intercept / len(few)), _counted(spec, coded, few)[0])[0]
    for columns in (slice(1), *coded_terms):
        centre[columns] = 0
    standardisation = standardise(blocks.map(partial(_counted, spec, coded)), centre, orthonormal, coded=coded_terms)
    if not np.any(standardisation.kept):
        raise InputError(f"Every column of '{spec.formula}' is zero. Add an intercept or a predictor that varies.")
    return standardisation, blocks
