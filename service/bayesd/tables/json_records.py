"""Tables of flat JSON objects: NDJSON, or one array."""

from collections.abc import Iterable
from typing import Any

import pydantic_core

from bayesd.errors import nearest, quote
from bayesd.tables.records import ArraySplitter, LineSplitter, Records
from bayesd.tables.schema import Batch, Schema, Table

_MOST_IGNORED = 100


class BrokenJson(ValueError):
    """Its message gives the cause and the mend."""


def parse_json(data: bytes) -> Any:
    """NaN and Infinity pass, so that the check on cells can name their row and field."""
    try:
        return pydantic_core.from_json(data, allow_inf_nan=True)
    except ValueError as error:
        try:
            data.decode()
        except UnicodeDecodeError as undecoded:
            raise BrokenJson(f"byte {undecoded.start + 1} is not UTF-8. Send UTF-8.") from None
        raise BrokenJson(f"the JSON is broken: {error}. Send valid JSON.") from None


class _ObjectsReader:
    signature = b"json"

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._next_row = 1

    def _numbered(self, data: list[bytes], lines: list[int] | None) -> Records:
        records = Records(data, lines, self._next_row)
        self._next_row += len(data)
        return records

    def read(self, records: Records) -> Batch:
        table = Table(len(records), records.first_row, records.lines)
        names = dict.fromkeys(column.name for column in self._schema.columns)
        ignored: dict[str, None] = {}
        objects = [_object(record, table, at) for at, record in enumerate(records.data)]
        for position, row in enumerate(objects):
            if row.keys() != names.keys():
                unused = [name for name in row if name not in names]
                self._refuse_absent(row, unused, table, position)
                if len(ignored) < _MOST_IGNORED and position not in table.faults:
                    ignored.update(dict.fromkeys(unused))
        table.columns = [[row.get(name) for row in objects] for name in names]
        table.ignored = tuple(ignored)
        return self._schema.convert(table)

    def _refuse_absent(self, row: dict[str, Any], unused: list[str], table: Table, at: int) -> None:
        for column in self._schema.columns:
            if column.name not in row and column.is_needed(unused):
                table.refuse(
                    at, f"the row has no such field. {_mend(column.name, unused)}", column.name
                )
                return


class NdjsonReader(_ObjectsReader):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._splitter = LineSplitter()

    def split(self, chunk: bytes, *, last: bool) -> Records:
        return self._numbered(*self._splitter.split(chunk, last=last))


class ArrayReader(_ObjectsReader):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._splitter = ArraySplitter()

    def split(self, chunk: bytes, *, last: bool) -> Records:
        return self._numbered(self._splitter.split(chunk, last=last), None)


def _object(record: bytes, table: Table, position: int) -> dict[str, Any]:
    try:
        row = parse_json(record)
    except BrokenJson as error:
        table.refuse(position, str(error))
        return {}
    if not isinstance(row, dict):
        table.refuse(position, f"{quote(row)} is not an object. Send one object by column name.")
        return {}
    return row


def _mend(name: str, unused: Iterable[str]) -> str:
    if "x" in unused:
        return (
            'A table\'s rows are flat: put the inputs beside the target, with no "x" around them.'
        )
    match = nearest(name, unused)
    return f"Is {quote(match)} meant to be it?" if match else "Send it in every row."
