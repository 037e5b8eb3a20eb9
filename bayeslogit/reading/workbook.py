"""A table in an Excel or OpenDocument workbook. calamine gives the cells, and openpyxl says which are percentages."""

import re
from collections.abc import Collection
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.errors import Notice, listing, unknown
from bayeslogit.labels import Label, plain
from bayeslogit.reading.header import SEARCHED_ROWS, find_header, found
from bayeslogit.reading.options import File
from bayeslogit.reading.rows import EDGE_ROWS, Grid, Source, as_grid

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

WITH_FORMATS = (".xlsx", ".xlsm")
FORMATTED_ROWS = 200  # in which a column's format is looked for

type Cells = NDArray[np.object_]


def _sheet(book: "CalamineWorkbook", file: File, wanted: Collection[str]) -> "tuple[CalamineSheet, tuple[Notice, ...]]":
    """The chosen sheet; or else the first visible one with the wanted columns, or failing that with a table."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    # calamine can't find the merged cells of an OpenDocument file.
    load = partial(book.get_sheet_by_name, load_merged_cells=file.path.suffix.lower() != ".ods")
    if file.sheet is not None:
        numbered = {str(at + 1): name for at, name in enumerate(names)} | {name: name for name in names}
        if str(file.sheet) not in numbered:
            raise unknown("sheet", file.sheet, names)
        return load(numbered[str(file.sheet)]), ()
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    visible = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible] or names
    ranked: list[tuple[bool, int, bool, int, CalamineSheet]] = []
    for sheet in map(load, visible):
        count = max((found(list(map(str, row)), wanted) for row in sheet.to_python(nrows=SEARCHED_ROWS)), default=0)
        ranked.append((sheet.height > 1, count, sheet.width > 1, -len(ranked), sheet))
        if ranked[-1][:3] == (True, len(set(wanted)), True):
            break
    sheet = max(ranked)[-1]
    others = listing(name for name in names if name != sheet.name)
    message = f"Read the sheet '{sheet.name}'. For {others}, pass sheet= to bl.read, or --sheet."
    return sheet, (Notice("sheet", message),) if others else ()


def _cells(sheet: "CalamineSheet", path: Path) -> Cells:
    from python_calamine import CellError

    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = np.array([[x.value if isinstance(x, CellError) else x for x in row] for row in rows], object, ndmin=2)
    # A merged cell labels every row that it spans.
    for (top, left), (bottom, _) in () if path.suffix.lower() == ".ods" else sheet.merged_cell_ranges:
        cells[top : bottom + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    return cells


def _percent_columns(path: Path, sheet: str, first_row: int) -> set[int]:
    """Those in which most numbers are shown as percentages."""
    from openpyxl import load_workbook

    if path.suffix.lower() not in WITH_FORMATS:
        return set()
    votes: dict[int, int] = {}
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        for row in book[sheet].iter_rows(min_row=first_row + 1, max_row=first_row + FORMATTED_ROWS):
            for cell in (cell for cell in row if type(cell.value) in (int, float)):
                # A quoted or escaped sign is only shown, and doesn't multiply.
                multiplies = "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)
                votes[cell.column - 1] = votes.get(cell.column - 1, 0) + (1 if multiplies else -1)
    return {at for at, vote in votes.items() if vote > 0}


def _as_typed[T](cell: T, percent: bool) -> T | Label:
    """A workbook stores 12 as 12.0, and 5% as 0.05."""
    if not isinstance(cell, int | float) or isinstance(cell, bool):
        return cell
    # Four decimals, so that the point can't be taken for a thousands mark.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{100 * cell:.13g}") + "%" if percent else plain(cell)


def _column(cells: Cells, percent: bool) -> list[Label]:
    # Most cells of a large sheet are text or have decimals, and those are as they were typed.
    return [
        x if type(x) is str or (type(x) is float and x % 1 and not percent) else _as_typed(x, percent) for x in cells
    ]


def open_workbook(file: File, wanted: Collection[str]) -> Source:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(file.path) as book:
        sheet, notices = _sheet(book, file, wanted)
        cells = _cells(sheet, file.path)
    blank = (cells == "") | (cells == " ")
    used = np.flatnonzero(~blank.all(axis=0))
    top: Grid = [[str(plain(x)) for x in row] for row in cells[: SEARCHED_ROWS + max(file.header or (0,)), used]]
    names, end, said = find_header(top, wanted, file)
    percent = _percent_columns(file.path, sheet.name, end)
    cells[blank] = None
    body = cells[~blank.all(axis=1) & (np.arange(len(cells)) >= end)]
    columns = [_column(body[:, at], at in percent) for at in used]
    frame = pd.DataFrame(dict(enumerate(columns)), dtype=object).set_axis(names, axis=1)
    return Source(
        header=tuple(names), frame=frame, file=file, top=as_grid(frame.head(EDGE_ROWS)), notices=notices + said
    )
