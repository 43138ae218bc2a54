"""From the bytes that were sent to the ones that are read: inflated, and text as UTF-8."""

import codecs
import zlib
from collections.abc import Iterator

from bayesd.errors import BadInput, Fault, UnsupportedFormat, quote

UTF8 = "utf-8"
LEGACY = "cp1252"
"""What a line that is not UTF-8 is taken to be, where no encoding is named."""

# How files of these kinds start.
GZIP = b"\x1f\x8b"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ARROW_STREAM = b"\xff\xff\xff\xff"
PARQUET = b"PAR1\x15"

_PIECE_BYTES = 2**18
# The longer marks start with the shorter.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: UTF8,
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7"}
_SAVE_AS_CSV = "The body is a workbook or a zip archive. Save the table as CSV, and send that."
_COMPRESSED = "The body is compressed, and only gzip is read. Send it plain, or with gzip."
_NOT_TEXT = {
    **dict.fromkeys(WORKBOOKS, _SAVE_AS_CSV),
    b"\x28\xb5\x2f\xfd": _COMPRESSED,
    b"\xfd7zX": _COMPRESSED,
    ARROW_STREAM: "The body is Arrow. Send it as application/vnd.apache.arrow.stream.",
    PARQUET: "The body is Parquet. Send it as application/vnd.apache.parquet.",
}

# What cannot be decoded becomes a byte that is not UTF-8, so the fault is found in its own row.
codecs.register_error("bayesd.spoil", lambda error: ("\udcff", error.end))


def encoding_named(name: str) -> str:
    """Python's own name for it. Raises `ValueError`."""
    try:
        codec = codecs.lookup(name).name
        if codec not in _NOT_FOR_FILES and "a".encode(codec):
            return UTF8 if codec == "utf-8-sig" else codec
    except (LookupError, ValueError):
        pass
    raise ValueError(f"{quote(name)} is not an encoding. Name one like utf-8 or windows-1250.")


def is_utf8(text: bytes) -> bool:
    return text.isascii() or len(text.decode(errors="ignore").encode()) == len(text)


class Unpacker:
    """Takes a body chunk by chunk. What it gives does not depend on where the chunks end."""

    def __init__(
        self, *, gzip: bool = False, text: bool = True, encoding: str | None = None
    ) -> None:
        """Without `gzip`, the first bytes tell. A byte-order mark overrules `encoding`."""
        self._inflater = _Inflater(gzip)
        self._recoder = _Recoder(encoding) if text else None

    @property
    def encoding(self) -> str | None:
        """Once a piece has been given: the text's own, if it was named or could be told."""
        return self._recoder.encoding if self._recoder else None

    def pieces(self, chunk: bytes) -> Iterator[bytes]:
        """An empty chunk ends the body. Each piece is inflated only when it is asked for."""
        for piece in self._inflater.pieces(chunk):
            if piece and (piece := self._recoder.recode(piece) if self._recoder else piece):
                yield piece
        if not chunk and self._recoder and (rest := self._recoder.recode(b"")):
            yield rest


class _Inflater:
    def __init__(self, declared: bool) -> None:
        self._is_gzip: bool | None = declared or None
        self._start = b""
        self._member: zlib._Decompress | None = None

    def pieces(self, chunk: bytes) -> Iterator[bytes]:
        last = not chunk
        if self._is_gzip is None:
            chunk = self._start = self._start + chunk
            if chunk == GZIP[:1] and not last:
                return
            self._is_gzip, self._start = chunk.startswith(GZIP), b""
        if not self._is_gzip:
            yield chunk
        elif not last:
            yield from self._inflate(chunk)
        elif self._member is not None:
            raise _damaged("it ends early")

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        # A file may be several members end to end, and be padded with zeros.
        while self._member is not None or (data := data.lstrip(b"\0")):
            member = self._member = self._member or zlib.decompressobj(16 + zlib.MAX_WBITS)
            try:
                piece = member.decompress(data, _PIECE_BYTES)
            except zlib.error as error:
                raise _damaged(str(error).rpartition(": ")[2]) from None
            yield piece
            data = member.unused_data if member.eof else member.unconsumed_tail
            if member.eof:
                self._member = None
            elif not data and len(piece) < _PIECE_BYTES:
                return


class _Recoder:
    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding
        self._start: bytes | None = b""
        self._decoder: codecs.IncrementalDecoder | None = None

    def recode(self, piece: bytes) -> bytes:
        last = not piece
        if self._start is not None:
            piece = self._start = self._start + piece
            if not last and len(piece) < 5 and _is_undecided(piece):
                return b""
            piece, self._start = self._begin(piece), None
        if self._decoder is None:
            return piece
        try:
            return self._decoder.decode(piece, last).encode(errors="surrogateescape")
        except UnicodeError:
            detail = f"the text is not {self.encoding}. Name the encoding that it was saved in."
            raise BadInput.of(Fault(detail, "encoding")) from None

    def _begin(self, start: bytes) -> bytes:
        """Settles the encoding by the first bytes, and gives them without a byte-order mark."""
        if self.encoding is None and start[:1] == b"{" and start[1:2] != b"\0":
            return start
        for magic, detail in _NOT_TEXT.items():
            if start.startswith(magic):
                raise UnsupportedFormat(detail)
        if mark := next(filter(start.startswith, _MARKS), None):
            self.encoding, start = _MARKS[mark], start.removeprefix(mark)
        elif self.encoding == "utf-16" or (not self.encoding and start[:2].count(0) == 1):
            self.encoding = "utf-16-be" if start[:1] == b"\0" else "utf-16-le"
        if self.encoding not in (None, UTF8):
            self._decoder = codecs.getincrementaldecoder(self.encoding)("bayesd.spoil")
        return start


def _is_undecided(start: bytes) -> bool:
    return len(start) < 2 or any(magic.startswith(start) for magic in (*_MARKS, *_NOT_TEXT))


def _damaged(cause: str) -> BadInput:
    return BadInput.of(Fault(f"the gzip data is damaged: {cause}. Send the whole file.", "body"))
