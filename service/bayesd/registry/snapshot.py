"""A model at one version, and the changes that move it on."""

from dataclasses import dataclass, replace

import numpy as np

from bayesd.core.model import Model
from bayesd.core.rows import Rows
from bayesd.core.scoring.scorecard import Scorecard
from bayesd.core.scoring.scorer import Scorer
from bayesd.registry import codec
from bayesd.registry.blueprint import Blueprint
from bayesd.store.protocol import Versioned


@dataclass(frozen=True)
class Saved:
    """What a checkpoint holds. One in format 1 is the `state` alone."""

    state: bytes
    rows: int = 0
    scorecard: Scorecard | None = None

    @classmethod
    def read(cls, data: bytes) -> "Saved":
        return cls(data) if codec.format_of(data) == 1 else codec.decode(data, cls)


@dataclass(frozen=True)
class Change:
    """What one log entry holds. With no field set, it changes nothing."""

    rows: Rows | None = None
    refit: bool = False
    requests: tuple[int, ...] = ()
    """Where several requests were learned as one, how many rows each had. Each is a version."""
    restored: Saved | None = None
    """For a rollback or an import: what the model becomes, whatever it was."""

    @property
    def versions(self) -> int:
        return len(self.requests) or 1

    def first(self, versions: int) -> "Change":
        if versions >= self.versions:
            return self
        assert self.rows is not None
        requests = self.requests[:versions]
        return Change(self.rows.select(np.arange(len(self.rows)) < sum(requests)), False, requests)


@dataclass(frozen=True)
class Snapshot:
    model: Model
    version: int
    rows: int
    scorer: Scorer
    scorecard: Scorecard

    @classmethod
    def initial(cls, blueprint: Blueprint) -> "Snapshot":
        return cls(blueprint.prior(), 0, 0, blueprint.scorer, blueprint.scorer.blank())

    def after(self, change: Change) -> "Snapshot":
        """`self` if the change leaves the model as it is."""
        if change.restored is not None:
            return self.restoring(change.restored, self.version + 1)
        model, card, rows = self.model, self.scorecard, change.rows
        if rows:
            model = model.learn(rows)
            steps = np.repeat(np.arange(change.versions), change.requests or len(rows))
            card = self.scorer.score(
                card, self.model, model, rows, seen=self.rows, versions=self.version + 1 + steps
            )
        if change.refit:
            model = model.refit()
        if model is self.model and not rows:
            return self
        version, total = self.version + change.versions, self.rows + len(rows or ())
        return Snapshot(model, version, total, self.scorer, card)

    def restoring(self, saved: Saved, version: int) -> "Snapshot":
        model = self.model.restore(codec.decode(saved.state, type(self.model.state)))
        card = saved.scorecard or self.scorer.blank()
        return replace(self, model=model, version=version, rows=saved.rows, scorecard=card)

    def saved(self) -> Saved:
        return Saved(codec.encode(self.model.state), self.rows, self.scorecard.compacted())

    def checkpoint(self) -> Versioned:
        data = codec.encode(self.saved())
        # The log is trimmed on the strength of it, so prove that it reads back.
        self.restoring(Saved.read(data), self.version)
        return Versioned(self.version, data)
