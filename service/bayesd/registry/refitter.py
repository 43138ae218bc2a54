"""Large refits, run beside the writer so that rows keep flowing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bayesd.core.model import Model
from bayesd.core.rows import Rows
from bayesd.errors import BayesdError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refitted:
    model: Model
    missed: list[Rows]
    """The rows committed since the refit began. The list grows until the writer takes it."""

    def caught_up(self) -> Model:
        return self.model.learn(Rows.concatenate(self.missed)) if self.missed else self.model


class Refitter:
    """Runs at most one refit of a model at a time, and hands its result to `adopt`."""

    def __init__(self, adopt: Callable[[Refitted], Awaitable[object]]) -> None:
        self._adopt = adopt
        self._task: asyncio.Task[None] | None = None
        self._missed: list[Rows] = []
        self._stopped = False

    def follow(self, model: Model, learned: list[Rows]) -> None:
        """Call it after each commit, with the new model and the rows that led to it."""
        if self._task is not None:
            self._missed += learned
        elif model.wants_refit and not self._stopped:
            self._task = asyncio.create_task(self._run(model))

    def stop(self) -> None:
        """Nothing is lost: the refit is still due after a restart."""
        self._stopped = True
        if self._task is not None:
            self._task.cancel()

    async def _run(self, model: Model) -> None:
        try:
            await self._adopt(
                Refitted(await asyncio.to_thread(model.refit, quick=True), self._missed)
            )
        except BayesdError as error:
            logger.warning("A refit was dropped, and the next write will start another: %s", error)
        finally:
            self._task, self._missed = None, []
