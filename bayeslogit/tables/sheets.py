"""A table in an Excel or OpenDocument workbook."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.errors import Notice, listing, unknown
from bayeslogit.tables import layout
from bayeslogit.tables.kinds import Marks
from bayeslogit.tables.labels import plain
from bayeslogit.tables.rows import RawRows

_TOP_CELLS = 50_000  # searched for a decimal mark


def _grid(path: Path, chosen: str | int | None) -> tuple[NDArray[Any], tuple[Notice, ...]]:
    """The cells of the chosen sheet, or else of the first that holds a table."""
    from python_calamine import CalamineWorkbook, CellError

    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        numbered = {str(at + 1): name for at, name in enumerate(names)} | {name: name for name in names}
        if chosen is not None and str(chosen) not in numbered:
            raise unknown("sheet", chosen, names)
        candidates = names if chosen is None else [numbered[str(chosen)]]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
        sheet = next((sheet for sheet in sheets if min(sheet.height, sheet.width) > 1), None)
        sheet = sheet or book.get_sheet_by_name(candidates[0], load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = np.array([[x.value if isinstance(x, CellError) else x for x in row] for row in rows], object, ndmin=2)
    if chosen is not None or len(names) == 1:
        return cells, ()
    others = listing(name for name in names if name != sheet.name)
    return cells, (
        Notice("sheet", f"Read the sheet '{sheet.name}'. For {others}, pass sheet= to bl.read, or --sheet."),
    )


def read_sheet(path: Path, *, sheet: str | int | None, header: int | None, decimal: str | None) -> RawRows:
    cells, notices = _grid(path, sheet)
    blank = (cells == "") | (cells == " ")
    cells, blank = cells[:, ~blank.all(axis=0)], blank[:, ~blank.all(axis=0)]
    top = [[str(plain(cell)) for cell in row] for row in cells[: layout.TOP_ROWS + (header or 0)]]
    at = layout.header_row(top, path.name, header)
    body = ~blank.all(axis=1) & (np.arange(len(cells)) > at)
    cells = cells[body]
    total = layout.total_word(cells[-1].tolist(), lambda i: cells[:-1, i].tolist()) if len(cells) else None
    cells[blank[body]] = None
    marks = Marks.shown_by(pa.array([x for x in cells.flat[:_TOP_CELLS] if isinstance(x, str)], pa.string()), decimal)
    for column in cells.T:
        kinds = set(map(type, column))
        if float in kinds:
            column[:] = [_number(x, marks.decimal if str in kinds else None) for x in column]
    return RawRows(pd.DataFrame(cells, columns=top[at], dtype=object), marks, path.name, notices, total)


def _number(cell: object, decimal: str | None) -> object:
    """A workbook stores 12 as 12.0. Among text with decimal commas, a true number is written in the same way."""
    if not isinstance(cell, float):
        return cell
    return str(plain(cell)).replace(".", ",") if decimal == "," else plain(cell)
