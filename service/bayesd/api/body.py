"""Reading a request's body: bounded in size and time, and JSON unless it names a table format."""

import asyncio
import codecs
import math
from collections.abc import AsyncIterator, Callable
from typing import Any

from starlette.types import Message, Receive, Scope

from bayesd import limits
from bayesd.errors import BadInput, Fault, Stalled, TooLarge, Unavailable, UnsupportedFormat
from bayesd.registry.compute import OPERATIONS_PER_BYTE, compute
from bayesd.registry.intake import UNCOUNTED_BYTES, intake
from bayesd.tables.delimited import DelimitedReader
from bayesd.tables.json_records import ArrayReader, BrokenJson, NdjsonReader, parse_json
from bayesd.tables.records import Reader, Records
from bayesd.tables.schema import Schema

_READERS: dict[str, Callable[[Schema], Reader]] = {
    "text/csv": lambda schema: DelimitedReader(schema, ","),
    "text/tab-separated-values": lambda schema: DelimitedReader(schema, "\t"),
    "application/x-ndjson": NdjsonReader,
    "application/ndjson": NdjsonReader,
    "application/jsonl": NdjsonReader,
}
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04")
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
        if (encoding := self.header(b"content-encoding") or "identity") != "identity":
            raise UnsupportedFormat(
                f"Content-Encoding {encoding} is not read. Send it uncompressed."
            )

    def header(self, name: bytes) -> str | None:
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1")

    async def table_reader(self, schema: Schema) -> Reader | None:
        """None if the body is not a table."""
        media_type = (self.header(b"content-type") or "").partition(";")[0].strip().lower()
        if media_type.startswith(("application/vnd.apache.", "multipart/")):
            raise UnsupportedFormat(
                f"{media_type} is not read. Send the bare file as the body. {_TABLE_HINT}"
            )
        if media_type in _READERS:
            return _READERS[media_type](schema)
        return ArrayReader(schema) if (await self._beginning()).lstrip().startswith(b"[") else None

    async def records(self, reader: Reader, *, endless: bool = False) -> AsyncIterator[Records]:
        """As they arrive. If the connection drops, an unfinished record is never given."""
        if endless:
            intake.open_stream(self._model)
        else:
            self._check_size()
        chunk = await self._beginning()
        if not chunk.strip():
            raise BadInput("The body is empty. Send the rows in it.")
        while chunk:
            yield reader.split(chunk, last=False)
            if endless:
                intake.let_go(self._model)
            chunk = await self._next(endless=endless)
        yield reader.split(b"", last=True)

    async def whole(self) -> bytes:
        self._check_size()
        chunks = [await self._beginning()]
        while chunks[-1]:
            chunks.append(await self._next())
        return b"".join(chunks)

    async def file(self) -> bytes:
        """As it was sent, whatever it holds."""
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
        """Up to the first byte that means something, without a byte-order mark."""
        if self._start is None:
            chunks, visible = [], b""
            while codecs.BOM_UTF8.startswith(visible) and (chunk := await self._next(endless=True)):
                chunks.append(chunk)
                visible += chunk.strip()
                if not visible and self._size > limits.BODY_BYTES:
                    raise _too_large()
            start = b"".join(chunks)
            if start.startswith(_ARCHIVES):
                raise UnsupportedFormat(
                    "The body is compressed, or is a workbook. Send plain CSV, NDJSON or JSON."
                )
            self._start = start.removeprefix(codecs.BOM_UTF8)
        return self._start

    async def _next(self, *, endless: bool = False) -> bytes:
        """Empty at the end of the body."""
        chunk = b""
        while not (chunk or self._has_ended):
            message = await self._deadlines.next_message(self._receive)
            if message["type"] == "http.disconnect":
                raise Stalled("The connection closed before the body ended.")
            chunk, self._has_ended = message.get("body", b""), not message.get("more_body")
        self._size += len(chunk)
        if not endless and self._size > limits.BODY_BYTES:
            raise _too_large()
        if chunk and self._size > UNCOUNTED_BYTES:
            intake.hold(self._model, len(chunk))
        return chunk

    def _check_size(self) -> None:
        if (declared := int(self._headers.get(b"content-length", 0))) > limits.BODY_BYTES:
            raise _too_large()
        if declared > UNCOUNTED_BYTES:
            intake.check_room(self._model, declared - self._size)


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
