"""uvicorn's HTTP protocol, with four changes."""

import asyncio
import sys
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bayesd.api.body import ARRIVED

_LINGER_SECONDS = 2


class Connection(HttpToolsProtocol):
    _answered_at = 0.0
    _offer_ends_at: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._corked = _Corked(transport)
        self.transport = cast(asyncio.Transport, self._corked)

    def data_received(self, data: bytes) -> None:
        """Reads a request that offers an upgrade again, as if it had made no offer.

        Java's client and `curl --http2` offer HTTP/2. The parser stops at the end of such a head,
        so the body would be lost, or be taken for the next request.
        """
        super().data_received(data)
        while (end := self._offer_ends_at) is not None:
            data, self._offer_ends_at = self._head_without_offer() + data[end:], None
            self.parser = type(self.parser)(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
            super().data_received(data)

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting the request. CONNECT has no header that could be left out."""
        return self.parser.get_method() != b"CONNECT"

    def handle_websocket_upgrade(self) -> None:
        """uvicorn calls this while it handles the parser's exception, which holds the place."""
        self._offer_ends_at = cast(Exception, sys.exception()).args[0]

    def _head_without_offer(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def on_message_complete(self) -> None:
        """A body that has all arrived needs no timer to wait for it."""
        self.scope[ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._corked.flush()
        self._answered_at = self.loop.time()
        super().on_response_complete()

    def on_body(self, body: bytes) -> None:
        """Hangs up on a body that keeps arriving after its answer.

        Most clients read no answer until they have sent everything. An endless stream that was
        refused would never find out, and all its later rows would be thrown away in silence.
        """
        if self.cycle.response_complete and self.loop.time() > self._answered_at + _LINGER_SECONDS:
            self.transport.close()
        super().on_body(body)


class _Corked:
    """Sends an answer's head with its body, in one system call and not two."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif data[:13] == b"HTTP/1.1 200 ":
            self._head = data
        else:
            self._transport.write(data)

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()
