"""Models by name, loaded when first asked for."""

import asyncio
import logging
import uuid
from weakref import WeakValueDictionary

from bayesd.errors import BadInput, Conflict, NotFound, TooLarge, Unreadable, listing, quote
from bayesd.registry import history
from bayesd.registry.committer import Committer
from bayesd.registry.live import LiveModel
from bayesd.spec import Spec
from bayesd.store.protocol import ModelRecord, Store

logger = logging.getLogger(__name__)


class Registry:
    def __init__(self, store: Store) -> None:
        self._committer = Committer(store)
        self._live: dict[str, LiveModel] = {}
        self._retired: WeakValueDictionary[int, LiveModel] = WeakValueDictionary()
        self._quarantined: dict[str, str] = {}
        """Why each cannot be read, by id, so that every request does not replay its log again."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def create(self, name: str, spec: Spec) -> tuple[ModelRecord, bool]:
        """The model of this name, and whether it is new. An existing one is never reset."""
        wanted = ModelRecord(uuid.uuid4().hex, name, spec.model_dump_json())
        # A spec that cannot be built must not be stored.
        await asyncio.to_thread(spec.build)
        stored = await self._committer.call(lambda store: store.create(wanted))
        if stored.id != wanted.id and (existing := _spec_of(stored)) != spec:
            differing = [key for key, value in spec if getattr(existing, key, None) != value]
            raise Conflict(
                f"The model {quote(name)} exists with another spec: it differs in "
                f"{listing(differing)}. Choose another name, or delete that model first."
            )
        return stored, stored.id == wanted.id

    async def describe(self, name: str) -> ModelRecord:
        record = await self._committer.call(lambda store: store.find(name))
        if record is None:
            raise _not_found(name)
        return record

    async def page(self, prefix: str, after: str, limit: int) -> list[ModelRecord]:
        return await self._committer.call(lambda store: store.page(prefix, after, limit))

    async def get(self, name: str) -> LiveModel:
        if name not in self._live:
            async with self._lock(name):
                if name not in self._live:
                    self._live[name] = await self._load(await self.describe(name))
        return self._live[name]

    async def delete(self, name: str) -> None:
        async with self._lock(name):
            if not await self._committer.call(lambda store: store.delete(name)):
                raise _not_found(name)
            if name in self._live:
                self._retire(self._live[name])

    async def check(self) -> None:
        """Raises unless the store can take writes."""
        await self._committer.call(lambda store: store.check())

    async def close(self) -> None:
        """Finishes the writes under way."""
        models = [*self._live.values(), *self._retired.values()]
        for model in models:
            model.refitter.stop()
        await asyncio.gather(*(model.writer for model in models if model.writer))
        await self._committer.close()

    def _lock(self, name: str) -> asyncio.Lock:
        """Keeps a slow load from bringing back a model that was deleted meanwhile."""
        return self._locks.setdefault(name, asyncio.Lock())

    def _retire(self, model: LiveModel) -> None:
        if self._live.get(model.name) is model:
            self._retired[id(model)] = self._live.pop(model.name)

    async def _load(self, record: ModelRecord) -> LiveModel:
        if record.id in self._quarantined:
            raise _unreadable(record, self._quarantined[record.id])
        call = self._committer.call
        try:
            spec = history.stored_spec(record)
            checkpoints = await call(lambda store: store.checkpoints(record.id))
            start = await asyncio.to_thread(history.starting_point, record, spec, checkpoints)
            log = await call(lambda store: store.entries(record.id, after=start.version))
            head, backlog = await asyncio.to_thread(history.replay, record, start, log)
        except (Unreadable, BadInput, TooLarge) as error:
            logger.error("Model %s cannot be read: %s", record.name, error)
            self._quarantined[record.id] = error.detail
            raise _unreadable(record, error.detail) from error
        return LiveModel(record, spec, head, backlog, self._committer, self._retire)


def _spec_of(record: ModelRecord) -> Spec:
    try:
        return history.stored_spec(record)
    except Unreadable as error:
        raise _unreadable(record, error.detail) from error


def _unreadable(record: ModelRecord, cause: str) -> Unreadable:
    return Unreadable(
        f"The stored model {quote(record.name)} cannot be read: {cause.rstrip('.')}. "
        "Restore the data directory from a backup, or delete the model."
    )


def _not_found(name: str) -> NotFound:
    return NotFound(f"No model is named {quote(name)}. Check the name, or create it.")
