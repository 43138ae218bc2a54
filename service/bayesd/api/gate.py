"""What every request passes: its id, the checks of its site and key, metrics and the access log.

One plain ASGI layer around the whole app, since each further layer costs microseconds, and since
nothing inside it, however it is routed, can then be reached unchecked.
"""

import logging
import re
from collections.abc import Awaitable
from random import getrandbits
from time import perf_counter

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bayesd.api import problems
from bayesd.api.keys import ROLE, Keys
from bayesd.api.logs import request_id
from bayesd.api.metrics import Metrics
from bayesd.api.policy import Route, route_of
from bayesd.api.sites import Headers, Sites, preflight
from bayesd.errors import Forbidden, Unauthorized
from bayesd.settings import Settings

logger = logging.getLogger("bayesd.access")

_SANE_ID = re.compile(rb"[\w.:=+/@|-]{1,128}")


class Gate:
    """Takes HTTP only: the server runs without lifespan events and WebSockets."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._keys, self._sites = Keys(settings.keys), Sites(settings)
        self._access_log = settings.access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        headers = dict(scope["headers"])
        route = route_of(scope["method"], scope["path"])
        identity = headers.get(b"x-request-id")
        if identity is None or not _SANE_ID.fullmatch(identity):
            identity = b"%016x" % getrandbits(64)
        # Never reset: the task ends with the request, and uvicorn logs a traceback after we return.
        request_id.set(identity)
        added = [(b"x-request-id", identity)]
        status = 500

        def answer(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *added]
            return send(message)

        self._metrics.in_flight += 1
        try:
            await self._admit(scope, route, headers, added)(scope, receive, answer)
        finally:
            seconds = perf_counter() - started
            self._metrics.in_flight -= 1
            self._metrics.record(route, status, seconds)
            if self._access_log:
                _log(scope, status, seconds)

    def _admit(
        self, scope: Scope, route: Route, headers: Headers, added: list[tuple[bytes, bytes]]
    ) -> ASGIApp:
        """Who answers: the app, or a refusal. Adds to `added` the headers that either needs."""
        sites = self._sites
        try:
            if sites.shares:
                added.append((b"vary", b"Origin"))
            if sites.checks_host:
                sites.check_host(headers, scope)
            if (origin := headers.get(b"origin")) is not None:
                added += sites.cors(origin, headers)
                if scope["method"] == "OPTIONS" and (allowed := preflight(headers)):
                    return Response(status_code=204, headers=allowed)
            scope[ROLE] = self._keys.admit(route, headers.get(b"authorization"))
        except (Unauthorized, Forbidden) as refusal:
            return problems.respond(refusal)
        return self._app


def _log(scope: Scope, status: int, seconds: float) -> None:
    # Not the query, where a caller might have put a key.
    client, _ = scope.get("client") or (None, None)
    fields = {"method": scope["method"], "path": scope["path"], "status": status, "client": client}
    logger.info("request", extra=fields | {"seconds": round(seconds, 6)})
