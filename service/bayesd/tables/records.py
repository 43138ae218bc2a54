"""Cutting a body into whole records as its chunks arrive. An unfinished record is held back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from bayesd import limits
from bayesd.errors import BadInput, Fault, TooLarge
from bayesd.tables.schema import Batch

LINE_BREAKS_HINT = "With curl, send a file as --data-binary @FILE, since -d drops line breaks."

_PIECE_CELLS = 2**18


@dataclass(frozen=True)
class Records:
    """Consecutive rows of a table, unparsed, with the line that each starts on."""

    data: list[bytes] = field(default_factory=list)
    lines: list[int] | None = None
    first_row: int = 1

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, part: slice) -> "Records":
        lines = None if self.lines is None else self.lines[part]
        return Records(self.data[part], lines, self.first_row + (part.start or 0))

    def pieces(self, columns: int) -> Iterator["Records"]:
        """Short records can stand for many cells, so bound how many are parsed at once."""
        step = max(1, _PIECE_CELLS // max(1, columns))
        return (self[start : start + step] for start in range(0, len(self), step))


class Parser(Protocol):
    @property
    def signature(self) -> bytes:
        """What gives the records their meaning: the format, and any header."""

    def read(self, records: Records) -> Batch: ...


class Reader(Parser, Protocol):
    """Reads one table."""

    def split(self, chunk: bytes, *, last: bool) -> Records:
        """The records that `chunk` completes."""


class LineSplitter:
    """Lines end in LF, CRLF or CR, and blank ones are dropped.

    Given a `delimiter`, a line break inside a quoted field does not end the record. A line
    that holds only bytes of `blank` is blank.
    """

    def __init__(self, delimiter: bytes | None = None, blank: bytes = b" \t") -> None:
        self._blank = blank
        self._partial = b""
        self._after_return = False
        self._next_line = 1
        self._open: list[bytes] = []
        self._open_bytes = 0
        self._ends_in_quotes = None
        if delimiter is not None:
            quoted = rb' *+"(?:[^"]|"")*+'
            other = rb"[^%b]*+%b" % (delimiter, delimiter)
            cell = rb'(?:%b"|(?! *+"))%b' % (quoted, other)
            self._ends_in_quotes = re.compile(rb"(?:%b)*+%b" % (cell, quoted)).fullmatch

    def split(self, chunk: bytes, *, last: bool) -> tuple[list[bytes], list[int]]:
        """The records that `chunk` completes, and their line numbers."""
        if chunk:
            skip = self._after_return and chunk.startswith(b"\n")
            self._after_return = chunk.endswith(b"\r")
            chunk = chunk[skip:]
        text = self._partial + chunk
        could_be_long = len(text) + self._open_bytes > limits.RECORD_BYTES
        lines = text.splitlines()
        self._partial = lines.pop() if lines and not last and text[-1] not in b"\r\n" else b""
        numbered = list(enumerate(lines, self._next_line))
        self._next_line += len(lines)

        if self._ends_in_quotes and (self._open or b'"' in text):
            numbered = list(self._join_quoted(numbered, last=last))
        if len(self._partial) + self._open_bytes > limits.RECORD_BYTES:
            raise _too_long(line=self._next_line - len(self._open))
        if could_be_long:
            for number, line in numbered:
                if len(line) > limits.RECORD_BYTES:
                    raise _too_long(line=number)
        kept = [(number, line) for number, line in numbered if line.strip(self._blank)]
        return [line for _, line in kept], [number for number, _ in kept]

    def _join_quoted(
        self, lines: list[tuple[int, bytes]], *, last: bool
    ) -> Iterator[tuple[int, bytes]]:
        assert self._ends_in_quotes is not None
        for number, line in lines:
            still_open = self._ends_in_quotes(b'"' + line if self._open else line)
            self._open.append(line)
            self._open_bytes += len(line) + 1
            if not still_open:
                yield self._close(number)
        if last and self._open:
            raise BadInput.of(
                Fault(
                    "a quote opens here and is never closed. Close it, or double it inside quotes.",
                    line=self._next_line - len(self._open),
                )
            )

    def _close(self, last_line: int) -> tuple[int, bytes]:
        lines, self._open, self._open_bytes = self._open, [], 0
        return last_line - len(lines) + 1, b"\n".join(lines)


class ArraySplitter:
    """The elements of a JSON array, found by following its brackets and strings."""

    # A flat object is passed over in one step; a lone quote is a string that has not ended yet.
    _STRING = rb'"(?:[^"\\]|\\.)*+"'
    _TOKEN = re.compile(rb'\{(?:[^"{}\[\]]++|%b)*+\}|%b|[\[\]{},"]' % (_STRING, _STRING), re.DOTALL)

    def __init__(self) -> None:
        self._text = b""
        self._scanned = 0
        self._depth = 0
        self._count = 0
        self._given = False
        """Whether the element before the next comma has been handed out already."""
        self._ended = False
        self._failure: BadInput | None = None

    def split(self, chunk: bytes, *, last: bool) -> list[bytes]:
        if self._failure:
            raise self._failure
        elements: list[bytes] = []
        try:
            self._scan(chunk, elements, last)
        except BadInput as error:
            if last or not elements:
                raise
            # In a stream the rows before a fault stand, even those that came in its chunk.
            self._failure = error
        return elements

    def _scan(self, chunk: bytes, elements: list[bytes], last: bool) -> None:
        text, start = self._text + chunk, 0
        scanned = len(text)
        for token in () if self._ended else self._TOKEN.finditer(text, self._scanned):
            mark = token[0]
            if mark == b'"':
                scanned = token.start()
                break
            self._depth += (mark in (b"[", b"{")) - (mark in (b"]", b"}"))
            if mark == b"[" and self._depth == 1:
                start = token.end()
            elif self._depth == 0 or (mark == b"," and self._depth == 1):
                elements += self._end_element(text[start : token.start()].strip(), mark)
                start = token.end()
                if self._ended:
                    break
            elif self._depth == 1 and mark.endswith(b"}") and not self._given:
                # A row must count once it is whole, though its comma may come much later.
                elements.append(text[start : token.end()].strip())
                start, self._given, self._count = token.end(), True, self._count + 1

        self._text, self._scanned = text[start:], scanned - start
        if len(text) > limits.RECORD_BYTES:
            for row, element in enumerate(elements, self._count - len(elements) + 1):
                if len(element) > limits.RECORD_BYTES:
                    raise _too_long(row=row)
        if len(self._text) > limits.RECORD_BYTES:
            raise _too_long(row=self._count + 1)
        if self._ended and self._text.strip():
            raise self._broken("there is more after the array's closing bracket")
        if last and not self._ended:
            raise self._broken("the array is never closed")

    def _end_element(self, element: bytes, mark: bytes) -> list[bytes]:
        given, self._given, self._ended = self._given, False, mark == b"]"
        if mark == b"}":
            raise self._broken("a brace closes that was never opened")
        if given and element:
            raise self._broken("a comma is missing before this row")
        if not given and not element and (self._count or mark == b","):
            raise self._broken("a comma has no row after it")
        self._count += bool(element)
        return [element] if element else []

    def _broken(self, cause: str) -> BadInput:
        return BadInput.of(
            Fault(f"the JSON is broken: {cause}. Send one array of objects.", row=self._count + 1)
        )


def _too_long(*, row: int | None = None, line: int | None = None) -> TooLarge:
    detail = (
        f"the row is longer than {limits.stated('RECORD_BYTES')}. Check the Content-Type, and "
        "look for a quote that is never closed."
    )
    fault = Fault(detail, row=row, line=line)
    return TooLarge(str(fault), [fault])
