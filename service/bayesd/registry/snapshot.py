"""A model at one version, and the changes that move it on."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesd.core.model import Model
from bayesd.core.records import record
from bayesd.core.rows import Rows
from bayesd.core.scoring.calibration import Calibration
from bayesd.core.scoring.forecasts import Forecast
from bayesd.core.scoring.scorecard import Scorecard
from bayesd.core.scoring.scorer import Scorer
from bayesd.errors import BayesdError
from bayesd.registry import codec
from bayesd.registry.blueprint import Blueprint
from bayesd.store.protocol import Versioned

_UNMARKED_ROWS = 128


@dataclass(frozen=True)
class Saved:
    """What a checkpoint holds. One in format 1 is the `state` alone."""

    state: bytes
    rows: int = 0
    scorecard: Scorecard | None = None

    @classmethod
    def read(cls, data: bytes) -> "Saved":
        return cls(data) if codec.format_of(data) == 1 else codec.decode(data, cls)


@record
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


@record
class Snapshot:
    model: Model
    version: int
    rows: int
    scorer: Scorer
    marked: Scorecard
    unmarked: tuple[Forecast, ...] = ()

    @classmethod
    def initial(cls, blueprint: Blueprint) -> "Snapshot":
        return cls(blueprint.prior(), 0, 0, blueprint.scorer, blueprint.scorer.blank())

    @property
    def scorecard(self) -> Scorecard:
        return self.scorer.marking(self.marked, self.unmarked)

    @property
    def calibration(self) -> Calibration | None:
        return self.marked.calibration

    def after(self, change: Change) -> "Snapshot":
        """`self` if the change leaves the model as it is."""
        if change.restored is not None:
            return self.restoring(change.restored, self.version + 1)
        model, scores, rows = self.model, (self.marked, self.unmarked), change.rows
        if rows:
            model = model.learn(rows)
            scores = self._scoring(rows, change.requests or (len(rows),), model)
        if change.refit:
            model = model.refit()
        if model is self.model and not rows:
            return self
        version, total = self.version + change.versions, self.rows + len(rows or ())
        return Snapshot(model, version, total, self.scorer, *scores)

    def _scoring(
        self, rows: Rows, requests: tuple[int, ...], after: Model
    ) -> tuple[Scorecard, tuple[Forecast, ...]]:
        scorer, first = self.scorer, self.version + 1
        if not scorer.is_long(max(requests), self.rows) and all(rows.weight.tolist()):
            with suppress(BayesdError):
                versions = [first + at for at, size in enumerate(requests) for _ in range(size)]
                forecast = Forecast(rows, self.model.foresee(rows), self.rows, versions)
                unmarked = (*self.unmarked, forecast)
                # Calibration acts on each mark, so cannot wait.
                if scorer.calibrates or self.rows + len(rows) - unmarked[0].seen >= _UNMARKED_ROWS:
                    return scorer.marking(self.marked, unmarked), ()
                return self.marked, unmarked
        steps = np.repeat(first + np.arange(len(requests)), requests)
        return scorer.score(
            self.scorecard, self.model, after, rows, seen=self.rows, versions=steps
        ), ()

    def restoring(self, saved: Saved, version: int) -> "Snapshot":
        model = self.model.restore(codec.decode(saved.state, type(self.model.state)))
        card = saved.scorecard or self.scorer.blank()
        return Snapshot(model, version, saved.rows, self.scorer, card)

    def saved(self) -> Saved:
        return Saved(codec.encode(self.model.state), self.rows, self.scorecard.compacted())

    def checkpoint(self) -> Versioned:
        data = codec.encode(self.saved())
        # The log is trimmed on the strength of it, so prove that it reads back.
        self.restoring(Saved.read(data), self.version)
        return Versioned(self.version, data)
