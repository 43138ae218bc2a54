"""Running the app under uvicorn, from a checked start to a clean stop."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import closing

import uvicorn
from threadpoolctl import threadpool_limits
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bayesd.api.app import create_app
from bayesd.api.body import Deadlines
from bayesd.errors import CannotStart
from bayesd.registry.registry import Registry
from bayesd.settings import Settings
from bayesd.store.sqlite import SqliteStore

logger = logging.getLogger("bayesd")

_BODY_GRACE_SECONDS = 2
_REQUEST_GRACE_SECONDS = 8
_LINGER_SECONDS = 2


class _Connection(HttpToolsProtocol):
    """Hangs up on a body that keeps arriving after its answer.

    Most clients read no answer until they have sent everything. An endless stream that was refused
    would never find out, and all its later rows would be thrown away in silence.
    """

    _answered_at = 0.0

    def on_response_complete(self) -> None:
        self._answered_at = self.loop.time()
        super().on_response_complete()

    def on_body(self, body: bytes) -> None:
        if self.cycle.response_complete and self.loop.time() > self._answered_at + _LINGER_SECONDS:
            self.transport.close()
        super().on_body(body)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, registry: Registry, deadlines: Deadlines) -> None:
        super().__init__(config)
        self._registry, self._deadlines = registry, deadlines

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # What exists now lives for good; scanning it again only adds pauses.
        gc.freeze()
        for listener in sockets or ():
            host, port, *_ = listener.getsockname()
            address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            logger.info("Serving on %s (try %s/docs)", address, address)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # An open stream never ends by itself. Give it an answer that says how many rows stand.
        self._deadlines.stop(asyncio.get_running_loop().time() + _BODY_GRACE_SECONDS)
        await super().shutdown(sockets)
        await self._registry.close()
        logger.info("Stopped; every acknowledged row is on disk")


def run(settings: Settings) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    # Models are small and many: BLAS threads would only fight the requests for cores.
    threadpool_limits(1)

    with closing(SqliteStore(settings.data)) as store, _listen(settings) as listener:
        logger.info("Keeping models in %s", settings.data.resolve())
        app = create_app()
        app.state.registry = registry = Registry(store)
        config = uvicorn.Config(
            app,
            http=_Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=settings.access_log,
            server_header=False,
            timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
        )
        server = _Server(config, registry, app.state.deadlines)
        # uvicorn raises the signal again once it has stopped, which would make the exit a failure.
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, server.handle_exit)
        server.run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise CannotStart(
            f"It cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Pass "
            "another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
