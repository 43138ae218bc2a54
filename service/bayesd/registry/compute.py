"""Where to run a computation."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from bayesd.tables.records import Parser, Records
from bayesd.tables.schema import Batch

T = TypeVar("T")

# A few milliseconds of arithmetic. Below it, a hop to a thread costs more than it saves.
_INLINE_OPERATIONS = 5e6

OPERATIONS_PER_BYTE = 50
"""What parsing or writing text costs, in the same units."""


async def compute(operations: float, function: Callable[[], T]) -> T:
    """Small work runs at once; large work runs in a thread, so that other requests go on."""
    if operations < _INLINE_OPERATIONS:
        return function()
    return await asyncio.to_thread(function)


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """A task that serves many requests, so must not log under the id of the one that woke it."""
    return asyncio.create_task(work, context=Context())


async def read_records(parser: Parser, records: Records) -> Batch:
    cost = OPERATIONS_PER_BYTE * sum(map(len, records.data))
    return await compute(cost, lambda: parser.read(records))
