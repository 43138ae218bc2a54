"""Which models stay in memory: the most recently used, up to a number of bytes."""

from collections import OrderedDict
from weakref import WeakValueDictionary

from bayesd import limits
from bayesd.registry.footprint import footprint
from bayesd.registry.live import LiveModel

_BESIDE_THE_STATE = 4096


class Cache:
    def __init__(self) -> None:
        self.size = self.evictions = 0
        self._kept: OrderedDict[str, tuple[LiveModel, int]] = OrderedDict()
        self._alive: WeakValueDictionary[str, LiveModel] = WeakValueDictionary()
        """An evicted model may still serve a stream. A second copy beside it would go stale."""
        self._unmeasured: set[str] = set()

    def __len__(self) -> int:
        return len(self._kept)

    def get(self, name: str) -> LiveModel | None:
        if kept := self._kept.get(name):
            self._kept.move_to_end(name)
            # Even a question can make a model larger, by what it caches.
            self._unmeasured.add(name)
            return kept[0]
        if model := self._alive.get(name):
            self.add(model)
        return model

    def add(self, model: LiveModel) -> None:
        self._alive[model.name] = model
        self._kept[model.name] = model, 0
        self._measure(model.name)
        self._unmeasured.add(model.name)
        self._evict()

    def remove(self, name: str) -> None:
        self._alive.pop(name, None)
        self.size -= self._kept.pop(name, (None, 0))[1]

    def measure_some(self, count: int) -> bool:
        """Of those used since they were last measured. Tells whether more are left."""
        for _ in range(min(count, len(self._unmeasured))):
            if (name := self._unmeasured.pop()) in self._kept:
                self._measure(name)
        self._evict()
        return bool(self._unmeasured)

    def _measure(self, name: str) -> None:
        model, before = self._kept[name]
        size = _BESIDE_THE_STATE + len(model.stored_spec) + footprint(model.head)
        self._kept[name] = model, size
        self.size += size - before

    def _evict(self) -> None:
        # The latest stays even if it alone is too large, or each request would load it again.
        while self.size > limits.CACHE_BYTES and len(self._kept) > 1:
            self.size -= self._kept.popitem(last=False)[1][1]
            self.evictions += 1
