"""Reads the first sheet of an xlsx file."""

import io
from dataclasses import replace
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum

from pyg_jp.tables.table import Choice, Table, TextOptions, warn
from pyg_jp.tables.text import from_text

# A spreadsheet keeps 15 digits of a number.
_EXACT_BELOW = 1e15


def from_workbook(content: bytes, limit: int, choice: Choice, options: TextOptions) -> Table:
    """Reads the sheet as CSV, since it has titles, empty rows and typed text as such a file has."""
    sheet = _first_sheet(content, limit)
    # With semicolons, a cell that holds the text "1.250" counts as ambiguous.
    text = sheet.to_csv(sep=";", header=False, index=False, lineterminator="\n")
    table = from_text(text, choice, replace(options, sep=";", quotes=True))

    # A cell may span several lines of that text.
    breaks = sheet.map(lambda cell: cell.count("\n") if isinstance(cell, str) else 0)
    last_lines = np.cumsum(1 + breaks.to_numpy().sum(axis=1))
    rows = np.searchsorted(last_lines, table.frame.index)
    frame = table.frame.set_axis(rows + 1)
    # Floats are put back, so that `decimal` cannot change them.
    for position in range(frame.shape[1]):
        cells = sheet.iloc[rows, position].to_numpy()
        is_float = np.array([isinstance(cell, float) for cell in cells], bool)
        if is_float.any():
            frame.isetitem(position, np.where(is_float, cells, frame.iloc[:, position]))
    return replace(table, frame=frame)


def _first_sheet(content: bytes, limit: int) -> pd.DataFrame:
    try:
        if sum(part.file_size for part in ZipFile(io.BytesIO(content)).filelist) > limit:
            raise ValueError(f"it unpacks to more than {limit >> 20:,} MiB")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        sheet = book.get_sheet_by_name(names[0], load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except Exception as error:
        raise ValueError(f"The workbook cannot be read ({error}). Save it as CSV.") from error
    if sheet.width < 2 and len(names) > 1:
        raise ValueError(f"The first of the sheets {names} holds no table. Move the table's first.")
    if len(names) > 1:
        warn(f"Only the first of the sheets {names} was read.")
    return pd.DataFrame([[_value(cell) for cell in row] for row in rows], dtype=object)


def _value(cell: Any) -> str | float:
    """Text, unless the cell is a number that has a fraction or may have been rounded."""
    if not isinstance(cell, int | float) or isinstance(cell, bool):
        return str(cell)
    if abs(cell) < _EXACT_BELOW and cell == int(cell):
        return str(int(cell))
    return float(cell)
