"""Reading a request's body: bounded in size and time, and JSON unless it names a table format."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.types import Message, Receive, Scope

from bayesd import limits
from bayesd.errors import (
    BadInput,
    BayesdError,
    Fault,
    Stalled,
    TooLarge,
    Unavailable,
    UnsupportedFormat,
)
from bayesd.registry.compute import OPERATIONS_PER_BYTE, compute
from bayesd.registry.intake import UNCOUNTED_BYTES, intake
from bayesd.tables import formats
from bayesd.tables.dialect import Options
from bayesd.tables.json_records import ArrayReader, BrokenJson, parse_json
from bayesd.tables.records import BULK_BYTES, Block, Reader
from bayesd.tables.schema import Schema
from bayesd.tables.unpacking import Unpacker, encoding_named

ARRIVED = "bayesd.arrived"
"""The server sets this in a request's scope once it holds all of the body."""

_BLOCK_BYTES = 2**22
_BRISK_BYTES = 2**13
_PAUSE_SECONDS = 0.005
_GATHERING_SECONDS = 0.1
# How long a stream's rows wait for a later one to show how they are written.
_PATIENCE_SECONDS = 2.0
_TYPED = frozenset({*formats.ARROW, *formats.PARQUET})
# Clients name these whatever they send, and the bytes tell better.
_VAGUE_CHARSETS = ("utf-8", "ascii", "iso8859-1")
_TABLE_HINT = "For a table, set Content-Type to text/csv or application/x-ndjson."


class Deadlines:
    """Ends the wait for a body when it has been idle too long, or when the server stops."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Timeout] = set()
        self._stop = math.inf

    def stop(self, when: float) -> None:
        self._stop = when
        for timeout in self._waiting:
            if not timeout.expired():
                timeout.reschedule(when)

    async def next_message(self, receive: Receive) -> Message:
        now = asyncio.get_running_loop().time()
        timeout = asyncio.timeout_at(min(self._stop, now + limits.IDLE_SECONDS))
        self._waiting.add(timeout)
        try:
            if now < self._stop:
                async with timeout:
                    return await receive()
        except TimeoutError:
            if self._stop == math.inf:
                raise Stalled(
                    f"Nothing arrived for {limits.stated('IDLE_SECONDS')}. To keep a quiet stream "
                    "open, send a blank line now and then."
                ) from None
        finally:
            self._waiting.discard(timeout)
        raise Unavailable("The server is stopping. Retry with the same Idempotency-Key.")


class Body:
    def __init__(self, scope: Scope, receive: Receive, deadlines: Deadlines, model: str) -> None:
        self.scope = scope
        self._headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))
        self._receive, self._deadlines, self._model = receive, deadlines, model
        self._has_ended = False
        self._start: bytes | None = None
        self._size = 0
        self._received = 0
        self._pieces: Iterator[bytes] = iter(())
        self._is_unpacked = False
        self._failure: BayesdError | None = None
        encoding = (self.header(b"content-encoding") or "identity").lower()
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise UnsupportedFormat(
                f"Content-Encoding {encoding} is not read. Send it uncompressed, or with gzip."
            )
        self._is_gzip = encoding != "identity"
        self._unpacker: Unpacker | None = None

    def header(self, name: bytes) -> str | None:
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1")

    async def table_reader(
        self, schema: Schema, options: Options, *, endless: bool = False
    ) -> Reader | None:
        """None if the body is not a table."""
        if not endless:
            self._check_size()
        media_type, _, parameters = (self.header(b"content-type") or "").lower().partition(";")
        if (media_type := media_type.strip()) in _TYPED:
            self._unpacker = Unpacker(gzip=self._is_gzip, text=False)
            return await asyncio.to_thread(
                formats.typed_reader, media_type, schema, options, endless
            )
        if media_type.startswith(("application/vnd.apache.", "multipart/")):
            raise UnsupportedFormat(
                f"{media_type} is not read. Send the bare file as the body. {_TABLE_HINT}"
            )
        if encoding := options.encoding or (parameters and _charset(parameters)):
            self._unpacker = Unpacker(gzip=self._is_gzip, encoding=encoding)
        if media_type not in formats.DELIMITED and media_type not in formats.NDJSON:
            is_array = (await self._beginning()).lstrip().startswith(b"[")
            return ArrayReader(schema, options, endless=endless) if is_array else None
        await self._beginning()
        options = replace(options, encoding=self._unpacker.encoding if self._unpacker else None)
        return formats.text_reader(media_type, schema, options, endless)

    async def records(self, reader: Reader, *, endless: bool = False) -> AsyncIterator[Block]:
        """As they arrive. If the connection drops, an unfinished record is never given."""
        if endless:
            intake.open_stream(self._model)
        if not (await self._beginning()).strip():
            raise BadInput("The body is empty. Send the rows in it.")
        chunks, is_last = await self._gathered(await self._beginning(), endless), False
        held: list[Block] = []
        until, most = math.inf, 0
        while True:
            try:
                held.append(await _split(reader, chunks, is_last))
                if reader.wants_more and not is_last and not most:
                    most = self._size + limits.BODY_BYTES
                    until = time.monotonic() + _PATIENCE_SECONDS if endless else math.inf
                if reader.wants_more and not is_last and self._size <= most:
                    following = await self._next_by(until, endless)
                else:
                    following = None
            except BayesdError:
                # In a stream the rows before a fault stand.
                for block in held if endless else ():
                    yield block
                raise
            if following is None:
                while held:
                    yield held.pop(0)
                while reader.has_more:
                    yield await _split(reader, [], is_last)
                if is_last:
                    return
                if endless:
                    intake.let_go(self._model)
                until, most, following = math.inf, 0, await self._next(endless=endless)
            chunks, is_last = await self._gathered(following, endless), not following

    async def whole(self) -> bytes:
        if self._start and self._is_unpacked and self._unpacker is None:
            return self._start
        self._check_size()
        chunks = [await self._beginning()]
        while chunks[-1]:
            chunks.append(await self._next())
        return b"".join(chunks)

    async def file(self) -> bytes:
        """As it was sent, whatever it holds."""
        self._unpacker = Unpacker(gzip=self._is_gzip, text=False)
        chunks: list[bytes] = []
        declared = int(self._headers.get(b"content-length", 0))
        while max(self._size, declared) <= limits.IMPORT_BYTES:
            if not (chunk := await self._next(endless=True)):
                return b"".join(chunks)
            chunks.append(chunk)
        raise TooLarge(
            f"The file is larger than {limits.stated('IMPORT_BYTES')}. Raise that on the server."
        )

    async def json(self) -> Any:
        data = await self.whole()
        return await compute(OPERATIONS_PER_BYTE * len(data), lambda: parse_body(data))

    async def _beginning(self) -> bytes:
        """Up to the first byte that means something."""
        if self._start is None:
            chunks = [await self._next(endless=True)]
            while chunks[-1].isspace():
                if self._size > limits.BODY_BYTES:
                    raise _too_large()
                chunks.append(await self._next(endless=True))
            self._start = b"".join(chunks)
        return self._start

    async def _gathered(self, chunk: bytes, endless: bool) -> list[bytes]:
        """With what follows it, up to a block. A stream waits for more only while that is brisk."""
        if not chunk or (endless and len(chunk) < _BRISK_BYTES):
            return [chunk]
        chunks, size, latest = [chunk], len(chunk), time.monotonic() + _GATHERING_SECONDS
        try:
            while size < _BLOCK_BYTES:
                until = min(latest, time.monotonic() + _PAUSE_SECONDS) if endless else math.inf
                if not (more := await self._next_by(until, endless)):
                    break
                chunks.append(more)
                size += len(more)
        except BayesdError as error:
            if not endless:
                raise
            self._failure = error
        return chunks

    async def _next_by(self, until: float, endless: bool) -> bytes | None:
        """None if nothing has come by then."""
        if until == math.inf:
            return await self._next(endless=endless)
        if (left := until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    return await self._next(endless=endless)
        return None

    async def _next(self, *, endless: bool = False) -> bytes:
        """Inflated, and as UTF-8 if it is text. Empty at the end of the body."""
        if self._failure:
            raise self._failure
        if self._size > self._received + UNCOUNTED_BYTES:
            # One chunk of gzip can hold many pieces, and other requests must get in between.
            await asyncio.sleep(0)
        while not (piece := next(self._pieces, b"")) and not self._is_unpacked:
            chunk = await self._next_as_sent()
            if self._unpacker is None:
                # Most bodies are one small JSON object, in which there is nothing to unpack.
                if self._has_ended and not self._is_gzip and _is_plain_object(chunk):
                    self._is_unpacked = True
                    return chunk
                self._unpacker = Unpacker(gzip=self._is_gzip)
            self._pieces, self._is_unpacked = self._unpacker.pieces(chunk), not chunk
            self._received += len(chunk)
            if not endless and self._received > limits.BODY_BYTES:
                raise _too_large()
        self._size += len(piece)
        if not endless and self._size > limits.BODY_BYTES:
            raise _too_large()
        if piece and self._size > UNCOUNTED_BYTES:
            intake.hold(self._model, len(piece))
        return piece

    async def _next_as_sent(self) -> bytes:
        chunk = b""
        while not (chunk or self._has_ended):
            may_wait = ARRIVED not in self.scope
            message = await (
                self._deadlines.next_message(self._receive) if may_wait else self._receive()
            )
            if message["type"] == "http.disconnect":
                raise Stalled("The connection closed before the body ended.")
            chunk, self._has_ended = message.get("body", b""), not message.get("more_body")
        return chunk

    def _check_size(self) -> None:
        if (declared := int(self._headers.get(b"content-length", 0))) > limits.BODY_BYTES:
            raise _too_large()
        if declared > UNCOUNTED_BYTES:
            intake.check_room(self._model, declared - self._size)


def _is_plain_object(body: bytes) -> bool:
    return body.startswith(b'{"') and len(body) <= min(UNCOUNTED_BYTES, limits.BODY_BYTES)


async def _split(reader: Reader, chunks: list[bytes], last: bool) -> Block:
    if reader.is_text and sum(map(len, chunks)) < BULK_BYTES:
        return reader.split(*chunks, last=last)
    return await asyncio.to_thread(reader.split, *chunks, last=last)


def _charset(parameters: str) -> str | None:
    with suppress(ValueError):
        name = encoding_named(parameters.partition("charset=")[2].partition(";")[0].strip('" '))
        return None if name in _VAGUE_CHARSETS else name
    return None


def parse_body(data: bytes) -> Any:
    if not data.strip():
        raise BadInput("The body is empty. Send a JSON object; /docs has examples.")
    try:
        return parse_json(data)
    except BrokenJson as error:
        looks_like_table = not data.lstrip().startswith(b"{") or b"}\n{" in data.replace(b"\r", b"")
        raise BadInput.of(
            Fault(f"{error} {_TABLE_HINT}" if looks_like_table else str(error), "body")
        ) from None


def _too_large() -> TooLarge:
    return TooLarge(
        f"The body is larger than {limits.stated('BODY_BYTES')}. Split it, or send a table to "
        "observe with stream=true."
    )
