"""Large refits, run beside the writer so that rows keep flowing."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bayesd import limits
from bayesd.core.model import Model
from bayesd.core.rows import Rows
from bayesd.errors import BayesdError
from bayesd.registry.compute import spawn

logger = logging.getLogger(__name__)

_THREAD_NAME = "refit"
# More would only take cores and memory from the requests.
_AT_ONCE = 2
_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass
class Refitted:
    model: Model
    missed: list[Rows] = field(default_factory=list)
    """The rows committed since the refit began. The list grows until the writer takes it."""
    is_abandoned: bool = False

    @limits.waived()
    def caught_up(self) -> Model:
        return self.model.learn(Rows.concatenate(self.missed)) if self.missed else self.model


Adopt = Callable[[Refitted], Awaitable[object]]


class Refitter:
    """Runs at most one refit of a model at a time."""

    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        self._under_way: Refitted | None = None
        self._is_waiting = self._stopped = False

    def follow(self, learned: list[Rows] | None) -> None:
        """Call it at each new version. None: the model was replaced, so the refit is of no use."""
        if self._under_way is not None:
            self._under_way.missed += learned or ()
            self._under_way.is_abandoned |= learned is None

    def start_if_due(self, model: Model, adopt: Adopt) -> None:
        if self._is_waiting:
            # It has not begun, so it can begin from here, with no rows to hold meanwhile.
            self._under_way = Refitted(model)
        elif self.task is None and not self._stopped and model.wants_refit:
            self._under_way, self._is_waiting = Refitted(model), True
            self.task = spawn(self._run(adopt))

    def stop(self) -> None:
        """Nothing is lost: the refit is still due after a restart."""
        self._stopped = True
        if self.task is not None:
            self.task.cancel()

    async def _run(self, adopt: Adopt) -> None:
        try:
            async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_AT_ONCE)):
                refitted, self._is_waiting = self._under_way, False
                if refitted is None or refitted.is_abandoned or not refitted.model.wants_refit:
                    return
                refitted.model = await _refit_apart(refitted.model)
            await adopt(refitted)
        except BayesdError as error:
            logger.warning("A refit was dropped, and the next write will start another: %s", error)
        finally:
            self.task = self._under_way = None
            self._is_waiting = False


def is_any_running() -> bool:
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())


def _refit_apart(model: Model) -> Awaitable[Model]:
    """In a thread of its own. In the loop's pool, requests and a stop would wait for it."""
    done: Future[Model] = Future()
    done.set_running_or_notify_cancel()

    def refit() -> None:
        try:
            done.set_result(model.refit(quick=True))
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=refit, name=_THREAD_NAME, daemon=True).start()
    return asyncio.wrap_future(done)
