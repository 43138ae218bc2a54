"""One model in memory, and the writer that orders its changes."""

import asyncio
import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from bayesd import limits
from bayesd.errors import BayesdError, Busy, Conflict, NotFound, Unavailable, quote
from bayesd.registry import codec
from bayesd.registry.committer import Committer
from bayesd.registry.compute import compute
from bayesd.registry.history import Backlog, Change, Snapshot
from bayesd.registry.refitter import Refitted, Refitter
from bayesd.spec import Spec
from bayesd.store.protocol import Commit, ModelRecord, Receipt, Versioned


@dataclass
class _Job:
    change: Change
    receipt: tuple[str, bytes] | None
    refitted: Refitted | None = None
    done: asyncio.Future[Snapshot] = field(default_factory=asyncio.Future)

    def after(self, head: Snapshot) -> Snapshot:
        if self.refitted is None:
            return head.after(self.change)
        # A refit by other means may have overtaken this one.
        if not head.model.wants_refit:
            return head
        return Snapshot(self.refitted.caught_up(), head.version + 1, head.rows)

    def settle(self, outcome: Snapshot | Exception) -> None:
        if self.done.cancelled():
            return
        if isinstance(outcome, Exception):
            self.done.set_exception(outcome)
        else:
            self.done.set_result(outcome)


@dataclass(frozen=True)
class _Plan:
    """What a round of jobs comes to, before any of it is on disk."""

    commit: Commit
    head: Snapshot
    backlog: Backlog
    outcomes: list[Snapshot | Exception]

    def with_checkpoint(self) -> "_Plan":
        began = time.thread_time()
        checkpoint = self.head.checkpoint()
        backlog = Backlog(self.head.version, checkpoint_seconds=time.thread_time() - began)
        commit = replace(
            self.commit, checkpoint=checkpoint, sound_checkpoint=self.backlog.checkpoint
        )
        return replace(self, commit=commit, backlog=backlog)


class LiveModel:
    """Readers take `head` and need no lock. It is replaced only after its commit is on disk."""

    def __init__(
        self,
        record: ModelRecord,
        spec: Spec,
        head: Snapshot,
        backlog: Backlog,
        committer: Committer,
        on_outdated: Callable[["LiveModel"], None],
    ) -> None:
        self.id, self.name, self.spec = record.id, record.name, spec
        self.schema = spec.row_schema()
        self.head = head
        self.writer: asyncio.Task[None] | None = None
        self.refitter = Refitter(self._adopt)
        self._backlog = backlog
        self._committer = committer
        self._on_outdated = on_outdated
        self._queue: list[_Job] = []
        self._queued_bytes = 0
        self._keys_in_flight: set[str] = set()
        self._keys_unwritten: set[str] = set()
        """A caller who is cancelled leaves its job behind, and a retry must not overtake that."""

    async def apply(self, change: Change, receipt: tuple[str, bytes] | None = None) -> Snapshot:
        """The model just after this change, once durable. `receipt` is a key and its progress."""
        size = 8 * change.rows.cells if change.rows else 0
        if self._queued_bytes and self._queued_bytes + size > limits.QUEUED_BYTES:
            raise Busy("Too many rows are waiting to be written to this model. Retry in a moment.")
        job = _Job(change, receipt)
        self._queue.append(job)
        if receipt:
            self._keys_unwritten.add(receipt[0])
        self._wake_writer()
        self._queued_bytes += size
        try:
            return await job.done
        finally:
            self._queued_bytes -= size

    @contextmanager
    def holding(self, key: str) -> Iterator[None]:
        if key in self._keys_in_flight or key in self._keys_unwritten:
            raise Conflict(
                f"A request with Idempotency-Key {quote(key)} is still in flight. Retry later."
            )
        self._keys_in_flight.add(key)
        try:
            yield
        finally:
            self._keys_in_flight.remove(key)

    async def receipt(self, key: str) -> Receipt | None:
        return await self._committer.call(lambda store: store.receipt(self.id, key))

    async def _adopt(self, refitted: Refitted) -> Snapshot:
        # First in its round, it has missed exactly the rows committed before. Its result is stored
        # as a checkpoint; the log entry only lets a replay pass if that checkpoint is damaged.
        job = _Job(Change(refit=True), None, refitted)
        self._queue.insert(0, job)
        self._wake_writer()
        return await job.done

    def _wake_writer(self) -> None:
        # The writer is its own task, so that a caller who leaves cannot split commit from publish.
        if self.writer is None:
            self.writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._queue:
            jobs, self._queue = self._queue, []
            try:
                outcomes = await self._commit(jobs)
            except BayesdError as error:
                # Each request adds its own count of accepted rows to the error.
                outcomes = [copy.copy(error).with_traceback(error.__traceback__) for _ in jobs]
            except Exception as error:
                outcomes = [error for _ in jobs]
            self._keys_unwritten.difference_update(job.receipt[0] for job in jobs if job.receipt)
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.settle(outcome)
        self.writer = None

    async def _commit(self, jobs: list[_Job]) -> list[Snapshot | Exception]:
        model = self.head.model
        refits = any(job.change.refit for job in jobs)
        cost = sum(model.cost(job.change.inputs, learning=True) for job in jobs if job.change.rows)
        plan = await compute(cost + refits * model.cost(), lambda: self._plan(jobs))
        if plan.commit.entries and (refits or plan.backlog.is_long):
            plan = await compute(model.cost(), plan.with_checkpoint)
        needed = plan.commit.entries or plan.commit.receipts
        if needed and not await self._committer.commit(plan.commit):
            self._on_outdated(self)
            stored = await self._committer.call(lambda store: store.find(self.name))
            if stored is None or stored.id != self.id:
                raise NotFound(f"The model {quote(self.name)} was deleted during this request.")
            raise Unavailable("The model had changed in the store, and will be reloaded. Retry.")
        self.head, self._backlog = plan.head, plan.backlog
        learned = [
            job.change.rows
            for job, outcome in zip(jobs, plan.outcomes, strict=True)
            if job.change.rows and isinstance(outcome, Snapshot)
        ]
        self.refitter.follow(self.head.model, learned)
        return plan.outcomes

    def _plan(self, jobs: list[_Job]) -> _Plan:
        began, head = time.thread_time(), self.head
        entries, receipts = [], []
        outcomes: list[Snapshot | Exception] = []
        for job in jobs:
            try:
                after = job.after(head)
            except Exception as error:
                outcomes.append(error)
                continue
            if after is not head:
                entries.append(Versioned(after.version, codec.encode(job.change)))
            if job.receipt:
                key, progress = job.receipt
                receipts.append(Receipt(key, after.version, after.rows, progress))
            outcomes.append(head := after)

        commit = Commit(self.id, self.head.version, head.version, head.rows, entries, receipts)
        backlog = self._backlog.plus(entries, time.thread_time() - began)
        return _Plan(commit, head, backlog, outcomes)
