"""A sheet of a workbook, written out as the CSV that it stands for."""

import csv
import io
from datetime import date, datetime, time, timedelta
from typing import Any, BinaryIO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bayesd.cli.failures import Misuse
from bayesd.cli.outputs import number_text
from bayesd.errors import BadInput, listing, quote, suggest


def sheet_as_csv(file: BinaryIO, name: str | None, *, decimal_comma: bool) -> tuple[bytes, str]:
    """The text, with one line for each row of the sheet; and a remark, if there was a choice."""
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, remark = _chosen(book, name)
            rows = sheet.to_python()
    except CalamineError as error:
        raise BadInput(
            f"The file cannot be read as a workbook: {str(error).rstrip('.')}. If it is a zip "
            "archive, unpack it; if it has a password, save it without."
        ) from None
    if not rows:
        raise BadInput(f"The sheet {quote(sheet.name)} is empty. Name another with --sheet.")
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])
    csv.writer(text).writerows([_text(cell, decimal_comma) for cell in row] for row in rows)
    return text.getvalue().encode(), remark


def _chosen(book: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, str]:
    if name is not None:
        if name not in book.sheet_names:
            raise Misuse(f"There is no sheet {quote(name)}. {suggest(name, book.sheet_names)}")
        return book.get_sheet_by_name(name), ""
    shown = [
        each.name
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
    ]
    for sheet in map(book.get_sheet_by_name, shown):
        # A cover page or a note is not a table.
        if sheet.height > 1 and (sheet.width > 1 or sheet.name == shown[-1]):
            others = listing(each for each in shown if each != sheet.name)
            remark = f"Reading the sheet {quote(sheet.name)}. Pass --sheet for {others}."
            return sheet, remark if others else ""
    if not shown:
        raise BadInput("The workbook shows no sheet. Name a hidden one with --sheet.")
    return book.get_sheet_by_name(shown[0]), ""


def _text(cell: Any, decimal_comma: bool) -> str:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float):
        return number_text(cell, decimal_comma=decimal_comma)
    if isinstance(cell, datetime):
        # A fraction of a day is not a whole number of microseconds.
        rounded = cell + timedelta(microseconds=500)
        return rounded.replace(microsecond=rounded.microsecond // 1000 * 1000).isoformat()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
