"""CSV and tab-separated tables, with a header line."""

import csv
from collections.abc import Sequence

from bayesd.errors import BadInput, Fault, listing, nearest, quote
from bayesd.tables.records import LINE_BREAKS_HINT, LineSplitter, Records
from bayesd.tables.schema import Batch, Schema, Table

csv.field_size_limit(2**31 - 1)  # The limit on a whole row comes first.

_NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8."
_ONE_LINE = f"the table is one line, so it has no rows under its header. {LINE_BREAKS_HINT}"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


class DelimitedReader:
    def __init__(self, schema: Schema, delimiter: str) -> None:
        self._schema = schema
        self._delimiter = delimiter
        # Spreadsheets pad with rows of empty cells, which teach nothing. In a table to predict,
        # dropping one would pair every later answer with the wrong row.
        blank = " \t" + delimiter if schema.outcomes else " \t".replace(delimiter, "")
        self._splitter = LineSplitter(delimiter.encode(), blank.encode())
        self._header: list[str] = []
        self._next_row = 1
        self.signature = b""

    def split(self, chunk: bytes, *, last: bool) -> Records:
        data, lines = self._splitter.split(chunk, last=last)
        if data and not self._header:
            if last and not chunk:
                raise BadInput.of(Fault(_ONE_LINE, line=lines[0]))
            self.signature = data.pop(0)
            self._header = self._read_header(self.signature, lines.pop(0))
        records = Records(data, lines, self._next_row)
        self._next_row += len(data)
        return records

    def read(self, records: Records) -> Batch:
        header = self._header
        table = Table(len(records), records.first_row, records.lines, text=True)
        try:
            rows = self._parse(records.data)
        except (UnicodeDecodeError, csv.Error):
            rows = [self._parse_one(record, table, at) for at, record in enumerate(records.data)]
        for position, row in enumerate(rows):
            if len(row) != len(header):
                table.refuse(position, _ragged(len(row), len(header)))
                rows[position] = [""] * len(header)

        by_name = dict(zip(header, zip(*rows, strict=True), strict=True))
        table.columns = [by_name.pop(each.name, [""] * len(rows)) for each in self._schema.columns]
        table.ignored = tuple(by_name)
        return self._schema.convert(table)

    def _parse(self, records: Sequence[bytes]) -> list[list[str]]:
        lines = [record.decode() for record in records]
        rows = list(
            csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        )
        if len(rows) != len(records):
            raise csv.Error("a quote is never closed")
        return rows

    def _parse_one(self, record: bytes, table: Table, position: int) -> list[str]:
        try:
            return self._parse([record])[0]
        except (UnicodeDecodeError, csv.Error) as error:
            table.refuse(position, _unparsed(error))
            return []

    def _read_header(self, record: bytes, line: int) -> list[str]:
        try:
            header = [name.strip() for name in self._parse([record])[0]]
        except (UnicodeDecodeError, csv.Error) as error:
            raise BadInput.of(Fault(_unparsed(error), line=line)) from None
        if b"\0" in record:
            raise BadInput.of(Fault(_NOT_UTF8, line=line))

        self._schema = self._schema.for_columns(header)
        unused = sorted(set(header) - {column.name for column in self._schema.columns})
        faults = []
        for column in self._schema.columns:
            if header.count(column.name) > 1:
                detail = "the header has this column twice. Remove or rename one."
                faults.append(Fault(detail, column.name, line=line))
            elif column.name not in header and column.is_needed(unused):
                detail = f"the header has no such column. {self._mend(column.name, header, unused)}"
                faults.append(Fault(detail, column.name, line=line))
        if faults:
            raise BadInput.of(*faults)
        return header

    def _mend(self, name: str, header: list[str], unused: list[str]) -> str:
        for separator, word in _SEPARATORS.items():
            if len(header) == 1 and separator in header[0] and separator != self._delimiter:
                return (
                    f"It is separated by {word}: send commas as text/csv, or tabs as "
                    "text/tab-separated-values."
                )
        if match := nearest(name, unused):
            return f"Is {quote(match)} meant to be it?"
        return f"The first line must name the columns; it has {listing(header)}."


def _unparsed(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return _NOT_UTF8
    return "a quote is out of place. Put the whole cell in quotes, and double those inside it."


def _ragged(found: int, expected: int) -> str:
    mend = "Quote cells that hold the separator." if found > expected else "Send every cell."
    return f"the row has {found} cells, but the header has {expected}. {mend}"
