"""Running the app under uvicorn, from a checked start to a clean stop."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import closing
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bayesd.api import logs
from bayesd.api.app import create_app
from bayesd.api.body import Deadlines
from bayesd.api.gate import Gate
from bayesd.api.metrics import Metrics
from bayesd.api.worker_metrics import WorkerMetrics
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
    def __init__(
        self, config: uvicorn.Config, registry: Registry, deadlines: Deadlines, metrics: Metrics
    ) -> None:
        super().__init__(config)
        self._registry, self._deadlines, self._metrics = registry, deadlines, metrics

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if workers := self._metrics.workers:
            # Cancelled with the loop, which is after the last request.
            self._flushing = asyncio.create_task(workers.keep_flushing())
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


def run(settings: Settings, metrics_directory: Path | None = None) -> None:
    """Workers behind one port share a `metrics_directory`, which is empty when the first starts."""
    logs.configure(settings.log_format)
    # Models are small and many: BLAS threads would only fight the requests for cores.
    threadpool_limits(1)

    with closing(SqliteStore(settings.data)) as store, _listen(settings) as listener:
        logger.info("Keeping models in %s", settings.data.resolve())
        _log_access(settings)
        app = create_app()
        app.state.registry = registry = Registry(store)
        metrics: Metrics = app.state.metrics
        if metrics_directory:
            metrics.workers = WorkerMetrics(metrics_directory, metrics)
        config = uvicorn.Config(
            Gate(app, settings, metrics),
            http=_Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            # One more layer, and only the gate's access log asks who the client is.
            proxy_headers=settings.access_log,
            server_header=False,
            timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
        )
        server = _Server(config, registry, app.state.deadlines, metrics)
        # uvicorn raises the signal again once it has stopped, which would make the exit a failure.
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, server.handle_exit)
        server.run([listener])


def _log_access(settings: Settings) -> None:
    if not settings.keys:
        logger.info("There are no keys: whoever can connect may do anything")
        return
    counts = ", ".join(f"{len(keys)} {role}" for role, keys in settings.keys.items())
    logger.info("Requests need a key (%s)", counts)
    if settings.no_auth:
        logger.warning("--no-auth has no effect, since there are keys")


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
