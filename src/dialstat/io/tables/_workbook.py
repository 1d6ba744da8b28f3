"""Excel and OpenDocument workbooks, through calamine."""

import io
from collections.abc import Collection
from typing import Any

import python_calamine as calamine

from dialstat._core.columns import suggestion
from dialstat._core.errors import Option, OptionError
from dialstat.io.tables._delimited import HEADER_WITHIN, Cells, header_row


def read_workbook(data: memoryview, wanted: Collection[str], sheet: str | None) -> Cells:
    """The named sheet; by default the visible one with most of the wanted columns."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            found.name
            for found in book.sheets_metadata
            if found.typ == calamine.SheetTypeEnum.WorkSheet
            and (
                found.name == sheet if sheet else found.visible == calamine.SheetVisibleEnum.Visible
            )
        ]
        sheets = {name: _cells(book, name, wanted) for name in names}
    except calamine.CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
    if not sheets:
        hint = suggestion(sheet, book.sheet_names)
        raise OptionError(Option("sheet"), f": no sheet named {sheet!r}; {hint}")
    most = max(merit for merit, _ in sheets.values())
    best, *rivals = (name for name, (merit, _) in sheets.items() if merit == most)
    if rivals and most[1]:
        problem = f"the sheets {', '.join(map(repr, [best, *rivals]))} each hold a table: give "
        raise OptionError(problem, Option("sheet", best))
    return sheets[best][1]


def _cells(book: Any, name: str, wanted: Collection[str]) -> tuple[tuple[int, bool], Cells]:
    """How many wanted names the sheet has, and whether it holds a table; then its cells."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True) or [[]]
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]  # as a dialogue's id is merged down over its turns
    sample = [
        ["" if cell is None else str(cell).strip() for cell in row] for row in rows[:HEADER_WITHIN]
    ]
    at, named = header_row(sample, wanted)
    columns = [
        [cell.value if type(cell) is calamine.CellError else cell for cell in column[at + 1 :]]
        for column in zip(*rows, strict=True)
    ]
    names = [cell.removesuffix(".0") for cell in sample[at]]
    is_table = sum(map(bool, names)) > 1 and len(rows) > at + 1
    return (named, is_table), Cells(names, columns, at + 2, sum(map(any, sample[:at])))
