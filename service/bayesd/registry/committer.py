"""The store, off the event loop, with group commit."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bayesd.store.protocol import Commit, Store

T = TypeVar("T")


class Committer:
    """Commits that arrive during one sync to disk share the next, whichever models they are for."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "store")
        self._waiting: list[tuple[Commit, asyncio.Future[bool]]] = []
        self._flushing: asyncio.Task[None] | None = None

    async def call(self, function: Callable[[Store], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, self._store)

    async def commit(self, commit: Commit) -> bool:
        """True once it is on disk; False if the model is gone or has moved on."""
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((commit, done))
        if self._flushing is None:
            self._flushing = asyncio.create_task(self._flush())
        return await done

    async def close(self) -> None:
        await self.call(lambda store: store.close())
        self._thread.shutdown()

    async def _flush(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            await self._write(group)
        self._flushing = None

    async def _write(self, group: list[tuple[Commit, asyncio.Future[bool]]]) -> None:
        try:
            results = await self.call(lambda store: store.commit([commit for commit, _ in group]))
        except Exception as error:
            if len(group) > 1:
                # One of them may be the cause, such as a large one on a nearly full disk.
                for member in group:
                    await self._write([member])
            else:
                group[0][1].set_exception(error)
        else:
            for (_, done), result in zip(group, results, strict=True):
                done.set_result(result)
