"""A model at one version, the changes that move it on, and its recovery from the store."""

import json
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bayesd.core.model import Model
from bayesd.core.rows import Inputs, Rows
from bayesd.errors import BadInput, Unreadable
from bayesd.registry import codec
from bayesd.spec import Spec, parse_spec
from bayesd.store.protocol import ModelRecord, Versioned

logger = logging.getLogger(__name__)

# A checkpoint is taken when replaying the log would pass any of these.
_REPLAY_ENTRIES = 1000
_REPLAY_BYTES = 8 * 2**20
_REPLAY_SECONDS = 1.0
_QUICK_CHECKPOINT_SECONDS = 0.02


@dataclass(frozen=True)
class Change:
    """What one log entry holds. With neither field set, it changes nothing."""

    rows: Rows | None = None
    refit: bool = False

    @property
    def inputs(self) -> Inputs | None:
        return None if self.rows is None else self.rows.inputs


@dataclass(frozen=True)
class Snapshot:
    model: Model
    version: int
    rows: int

    def after(self, change: Change) -> "Snapshot":
        """`self` if the change leaves the model as it is."""
        model = self.model.learn(change.rows) if change.rows else self.model
        if change.refit:
            model = model.refit()
        if model is self.model:
            return self
        return Snapshot(model, self.version + 1, self.rows + len(change.rows or ()))

    def checkpoint(self) -> Versioned:
        data = codec.encode(self.model.state)
        # The log is trimmed on the strength of it, so prove that it reads back.
        restore(self.model, data)
        return Versioned(self.version, data)


@dataclass(frozen=True)
class Backlog:
    """The log since the latest checkpoint: what a restart would replay."""

    checkpoint: int = 0
    entries: int = 0
    size: int = 0
    seconds: float = 0.0
    checkpoint_seconds: float = 0.0

    def plus(self, entries: list[Versioned], seconds: float) -> "Backlog":
        size = self.size + sum(len(entry.data) for entry in entries)
        return replace(
            self, entries=self.entries + len(entries), size=size, seconds=self.seconds + seconds
        )

    @property
    def is_long(self) -> bool:
        share = max(
            self.entries / _REPLAY_ENTRIES,
            self.size / _REPLAY_BYTES,
            self.seconds / _REPLAY_SECONDS,
        )
        # Slow checkpoints are taken less often, or writing them would outweigh the log.
        return share >= max(1.0, self.checkpoint_seconds / _QUICK_CHECKPOINT_SECONDS)


def stored_spec(record: ModelRecord) -> Spec:
    try:
        return parse_spec(json.loads(record.spec))
    except (ValueError, BadInput) as error:
        raise Unreadable(f"its spec is not one that this bayesd knows: {error}") from error


def restore(model: Model, checkpoint: bytes) -> Model:
    return model.restore(codec.decode(checkpoint, type(model.state)))


def starting_point(record: ModelRecord, spec: Spec, checkpoints: Iterable[Versioned]) -> Snapshot:
    """The newest checkpoint that can be read, or else the prior."""
    prior = spec.build()
    for checkpoint in checkpoints:
        try:
            return Snapshot(restore(prior, checkpoint.data), checkpoint.version, record.rows)
        except Unreadable as error:
            logger.warning(
                "Passing over checkpoint %d of model %s: %s", checkpoint.version, record.name, error
            )
    return Snapshot(prior, 0, record.rows)


def replay(record: ModelRecord, start: Snapshot, log: list[Versioned]) -> tuple[Snapshot, Backlog]:
    if [entry.version for entry in log] != list(range(start.version + 1, record.version + 1)):
        raise Unreadable("no readable checkpoint leads on to its latest version")
    began, head = time.thread_time(), start
    for entry in log:
        head = head.after(codec.decode(entry.data, Change))
    backlog = Backlog(start.version).plus(log, time.thread_time() - began)
    return Snapshot(head.model, record.version, record.rows), backlog
