"""What a store must do. Calls block, and come from one thread at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class ModelRecord:
    id: str
    name: str
    spec: str
    version: int = 0
    rows: int = 0


@dataclass(frozen=True)
class Versioned:
    """A log entry that leads to `version`, or a checkpoint taken at it."""

    version: int
    data: bytes


@dataclass(frozen=True)
class Receipt:
    """How far the request with this idempotency key got, and where that left the model."""

    key: str
    version: int
    rows: int
    progress: bytes


@dataclass(frozen=True)
class Commit:
    """Moves one model from `expected_version` to `version`, whole or not at all."""

    model_id: str
    expected_version: int
    version: int
    rows: int
    entries: Sequence[Versioned] = ()
    receipts: Sequence[Receipt] = ()
    checkpoint: Versioned | None = None
    sound_checkpoint: int = 0
    """With a `checkpoint`: the version of an older one that is known to be readable. That one
    stays, with the log after it; everything else that is older goes."""


class Store(Protocol):
    """A write is on disk when its call returns. Failures are `Unavailable` or `Unreadable`."""

    def create(self, record: ModelRecord) -> ModelRecord:
        """The model that now has this name: `record`, or one that was there before."""

    def find(self, name: str) -> ModelRecord | None: ...

    def page(self, prefix: str, after: str, limit: int) -> list[ModelRecord]:
        """By name."""

    def delete(self, name: str) -> bool:
        """Whether there was such a model."""

    def checkpoints(self, model_id: str) -> list[Versioned]:
        """Newest first."""

    def entries(self, model_id: str, after: int) -> list[Versioned]:
        """Oldest first."""

    def receipt(self, model_id: str, key: str) -> Receipt | None: ...

    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        """In one transaction. False where the model is gone or is not at the expected version."""

    def check(self) -> None:
        """Raises unless the store can take writes."""

    def close(self) -> None: ...
