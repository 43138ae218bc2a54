"""A shorter way to `observe` and `predict`, past FastAPI's middleware, router and dependencies.

It calls the routes' own functions, with options checked by their own schemas. A request whose name,
query or key is at fault goes the long way, where it is refused.
"""

from functools import lru_cache
from typing import Any, TypeVar, get_origin

from fastapi import FastAPI, Response
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope, Send

from bayesd.api import problems
from bayesd.api.body import Body
from bayesd.api.dependencies import NAME
from bayesd.api.requests import ObserveOptions, PredictQuery
from bayesd.api.routes.learning import LONGEST_KEY, observe
from bayesd.api.routes.predicting import predict
from bayesd.errors import BayesdError
from bayesd.registry.registry import Registry

Options = TypeVar("Options", bound=BaseModel)

_PREFIX = "/v1/models/"


class Shortcut:
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._registry: Registry = app.state.registry
        self._deadlines = app.state.deadlines

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(scope, receive)
        except BayesdError as error:
            response = problems.refuse(scope, error)
        except Exception:
            await problems.unexpected()(scope, receive, send)
            raise
        await (response or self._app)(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Response | None:
        name, _, action = scope["path"].removeprefix(_PREFIX).partition("/")
        if scope["method"] != "POST" or not NAME.fullmatch(name):
            return None
        if action == "predict" and (asked := _options(PredictQuery, scope["query_string"])):
            model = await self._registry.get(name)
            return await predict(model, Body(scope, receive, self._deadlines, name), asked)
        if action == "observe" and (options := _options(ObserveOptions, scope["query_string"])):
            model = await self._registry.get(name)
            body = Body(scope, receive, self._deadlines, name)
            key = body.header(b"idempotency-key")
            if key is None or 0 < len(key) <= LONGEST_KEY:
                return await observe(model, body, options, key)
        return None


def _options(schema: type[Options], query: bytes) -> Options | None:
    options: Options | None = _parsed(schema, query)
    return options


@lru_cache(maxsize=64)
def _parsed(schema: type[BaseModel], query: bytes) -> Any:
    sent, fields = QueryParams(query), schema.model_fields
    lists = {name for name, field in fields.items() if get_origin(field.annotation) is list}
    try:
        return schema.model_validate(
            {name: sent.getlist(name) if name in lists else sent[name] for name in sent}
        )
    except ValidationError:
        return None
