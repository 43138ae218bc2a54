"""What a round of waiting requests comes to, before any of it is on disk."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from bayesd.core.records import record
from bayesd.core.rows import Rows
from bayesd.registry import codec
from bayesd.registry.history import Backlog, Reached
from bayesd.registry.refitter import Refitted
from bayesd.registry.snapshot import Change, Snapshot
from bayesd.store.protocol import Commit, Receipt, Settlement, Versioned

# Requests up to this size are learned together, since each call to a model has a fixed cost.
_MERGED_ROWS = 64


@dataclass(frozen=True)
class Claim:
    """An idempotency key, and what to store under it."""

    key: str
    progress: Callable[[int], bytes]
    """Given how many of the rows were repeats."""
    follows: bytes | None = None


@dataclass(frozen=True)
class Late:
    """The ids of a change's rows. Each id is learned once."""

    ids: tuple[str, ...]
    keep_until: float
    lapsed: bool = False


@record
class Applied:
    version: int
    rows: int
    repeated: int
    head: Snapshot
    """At `version`, or just after the requests that were learned with this one."""


@dataclass(eq=False)
class Job:
    change: Change
    claim: Claim | None = None
    late: Late | None = None
    refitted: Refitted | None = None
    undoes_after: int | None = None
    done: asyncio.Future[Applied] = field(default_factory=asyncio.Future)

    @property
    def merges(self) -> bool:
        rows = self.change.rows
        return rows is not None and len(rows) <= _MERGED_ROWS and not self.change.refit


class Round:
    """`settled` holds those of the jobs' ids that have had their outcome by the `start`."""

    def __init__(self, start: Reached, jobs: list[Job], settled: set[str]) -> None:
        began = time.perf_counter()
        self.head = start.head
        self.outcomes: list[Applied | Exception] = []
        self.learned: list[Rows] = []
        self._start, self._jobs, self._settled = start, jobs, set(settled)
        self._entries: list[Versioned] = []
        self._receipts: list[Receipt] = []
        self._settlements: list[Settlement] = []
        self._checkpoint: Versioned | None = None
        for group in _groups(jobs):
            self._take(group)
        self.backlog = start.backlog.plus(self._entries, time.perf_counter() - began)

    @property
    def is_empty(self) -> bool:
        return not (self._entries or self._receipts or self._settlements)

    @property
    def needs_checkpoint(self) -> bool:
        replaced = any(job.change.refit or job.change.restored for job in self._jobs)
        return bool(self._entries) and (replaced or self.backlog.is_long)

    def add_checkpoint(self) -> None:
        began = time.thread_time()
        self._checkpoint = self.head.checkpoint()
        self.backlog = Backlog(self.head.version, checkpoint_seconds=time.thread_time() - began)

    def commit(self, model_id: str) -> Commit:
        return Commit(
            *(model_id, self._start.head.version, self.head.version, self.head.rows),
            *(self._entries, self._receipts, self._settlements),
            checkpoint=self._checkpoint,
            sound_checkpoint=self._start.backlog.checkpoint,
            undoes_after=self._jobs[0].undoes_after,
        )

    def _take(self, jobs: list[Job]) -> None:
        taken: set[str] = set()
        fresh = [self._without_repeats(job, taken) for job in jobs]
        try:
            change = _merged([rows for rows, _ in fresh if rows], jobs[0].change)
            after = self._after(change, jobs[0].refitted)
        except Exception as error:
            if len(jobs) == 1:
                self.outcomes.append(error)
            else:
                for job in jobs:  # So that a bad one fails alone.
                    self._take([job])
            return
        if after is not self.head:
            self._entries.append(Versioned(after.version, codec.encode(change)))
        if change.rows:
            self.learned.append(change.rows)
        version, total = self.head.version, self.head.rows
        for job, (rows, ids) in zip(jobs, fresh, strict=True):
            version, total = version + bool(rows), total + len(rows or ())
            if len(jobs) == 1:
                version, total = after.version, after.rows
            repeated = len(job.late.ids) - len(ids) if job.late else 0
            self._record(job, ids, Applied(version, total, repeated, after))
        self.head = after
        self._settled |= taken

    def _after(self, change: Change, refitted: Refitted | None) -> Snapshot:
        head = self.head
        if refitted is None:
            return head.after(change)
        # A refit by other means may have overtaken this one.
        if refitted.is_abandoned or not head.model.wants_refit:
            return head
        return replace(head, model=refitted.caught_up(), version=head.version + 1)

    def _without_repeats(self, job: Job, taken: set[str]) -> tuple[Rows | None, list[str]]:
        rows = job.change.rows
        if job.late is None:
            return rows, []
        is_new = []
        for each in job.late.ids:
            is_new.append(each not in self._settled and each not in taken)
            taken.add(each)
        ids = list(itertools.compress(job.late.ids, is_new))
        return rows and rows.select(np.array(is_new)), ids

    def _record(self, job: Job, ids: list[str], applied: Applied) -> None:
        self.outcomes.append(applied)
        if claim := job.claim:
            progress = claim.progress(applied.repeated)
            self._receipts.append(
                Receipt(claim.key, applied.version, applied.rows, progress, claim.follows)
            )
        if late := job.late:
            self._settlements += [
                Settlement(each, applied.version, late.lapsed, late.keep_until) for each in ids
            ]


def _groups(jobs: list[Job]) -> Iterator[list[Job]]:
    if len(jobs) == 1:
        yield jobs
        return
    for merges, run in itertools.groupby(jobs, lambda job: job.merges):
        together = list(run)
        yield from [together] if merges else ([job] for job in together)


def _merged(parts: list[Rows], first: Change) -> Change:
    if len(parts) > 1:
        return Change(Rows.concatenate(parts), requests=tuple(map(len, parts)))
    rows = parts[0] if parts else None
    return first if rows is first.rows else replace(first, rows=rows)
