"""From a model and the rows that it is about to learn, to its next scorecard."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayesd.core.arrays import EPSILON, Indices, Mask, Matrix, blocks, quietly
from bayesd.core.model import Label, Model, Prediction
from bayesd.core.rows import Rows, positions
from bayesd.core.scoring import marks, rehearsal
from bayesd.core.scoring.baselines import Baselines
from bayesd.core.scoring.calibration import GRID, Calibration
from bayesd.core.scoring.marks import Mark, Marks
from bayesd.core.scoring.scorecard import Scorecard
from bayesd.errors import BayesdError

_REPORTED = [GRID.index(level) for level in marks.LEVELS]


@dataclass(frozen=True)
class Scorer:
    """What scoring needs to know of a model's spec."""

    names: tuple[str, ...] = ()
    """Of the inputs."""
    labels: tuple[Label, ...] | None = None
    """Where a target of 0 or 1 stands for one of two classes."""
    calibrates: bool = False
    half_life: float = math.inf
    clock: int | None = None
    """The input that ages are told by. With one, `half_life` is in seconds."""
    could_take_log: bool = False

    def blank(self) -> Scorecard:
        return Scorecard(calibration=Calibration() if self.calibrates else None)

    def cost(self, rows: int, seen: int) -> float:
        """Roughly what scoring adds to learning, in the units of `Model.cost`."""
        is_rehearsed = rows > 4 and 16 * rows > min(seen, 2 * self.half_life)
        return 1e7 * is_rehearsed + (1e4 if self.calibrates else 1e3) * rows

    @quietly
    def score(
        self,
        card: Scorecard,
        before: Model,
        after: Model,
        rows: Rows,
        *,
        seen: int,
        versions: Indices,
    ) -> Scorecard:
        """`rows` took the model from `before`, when it had `seen` rows, to `after`."""
        numbers = np.flatnonzero(rows.weight > 0)
        if not len(numbers):
            return card
        rows = rows.select(rows.weight > 0)
        starts = rehearsal.block_starts(seen, len(rows), self._memory(rows), after.cost())
        scored = rehearsal.affordable(after, rows, starts[0])
        table = marks.blank(len(scored))
        table[:, Mark.ROW], table[:, Mark.VERSION] = (
            seen + 1 + numbers[scored],
            versions[numbers[scored]],
        )
        table[:, Mark.WEIGHT] = rows.weight[scored]
        card = replace(card, baselines=self._baselines(card.baselines, rows, scored, table))
        asked = rows.select(np.isin(np.arange(len(rows)), scored))
        answered = np.zeros(len(scored), dtype=np.bool_)
        for model, block in rehearsal.rehearse(before, rows, starts, scored):
            with suppress(BayesdError):
                card, answered[block] = self._mark(card, model, asked[block], table[block])
        kept = np.flatnonzero(answered)
        return card.including(Marks(table, asked.inputs).select(kept)) if len(kept) else card

    def _memory(self, rows: Rows) -> float:
        """Roughly how many rows like these the model remembers."""
        if self.clock is None:
            return 2 * self.half_life
        span = float(np.ptp(rows.inputs.values[:, self.clock]))
        return 2 * self.half_life * len(rows) / span if span else math.inf

    def _baselines(self, known: Baselines, rows: Rows, scored: Indices, table: Matrix) -> Baselines:
        if not (rows.tallies or self.labels):
            return known.after_quantities(rows, scored, table)
        names = (name for tally in rows.tallies for name in tally.classes)
        known = known.knowing(("0", "1") if self.labels else tuple(names))
        for block in blocks(len(rows), len(known.classes) + len(Mark)):
            part = rows[block]
            counts, every = known.tallied(part), marks.blank(len(part))
            known = known.after_classes(counts, part.weight, every)
            every[:, Mark.WEIGHT] = part.weight * counts.sum(axis=1)
            within = (scored >= block.start) & (scored < block.stop)
            columns = slice(Mark.BASELINE_ERROR, Mark.WEIGHT + 1)
            table[within, columns] = every[scored[within] - block.start, columns]
        return known

    def _mark(
        self, card: Scorecard, model: Model, rows: Rows, table: Matrix
    ) -> tuple[Scorecard, Mask]:
        """Fills in `table`, and tells which of the rows the model had an answer for."""
        prediction = model.predict(rows.inputs)
        answered = _answered(prediction) & (table[:, Mark.WEIGHT] > 0)
        if not answered.any():
            return card, answered
        if prediction.observation is None:
            card = replace(card, baselines=card.baselines.knowing(prediction.classes or ()))
            counts = card.baselines.tallied(rows)
            shares = counts / counts.sum(axis=1, keepdims=True)
            probabilities = _probabilities(prediction, card.baselines.classes)
            marks.mark_classes(table, probabilities, shares, binary=prediction.classes is None)
            return card, answered
        marks.mark_quantities(table, prediction.mean, prediction.observation, rows.target)
        answered &= ~np.isnan(table[:, Mark.TAIL])
        if card.calibration is None:
            return card, answered
        outcome = np.where(answered, rows.target, np.nan)
        calibration, hits = card.calibration.after(prediction.observation, outcome)
        table[:, marks.COVERED] = hits[:, _REPORTED]
        return replace(card, calibration=calibration), answered


def _answered(prediction: Prediction) -> Mask:
    """A model that says that it does not know yet has made no claim to score."""
    answered = ~np.isnan(prediction.mean.reshape(len(prediction.mean), -1)).any(axis=1)
    for caveat in prediction.caveats:
        if caveat.code == "not_enough_rows":
            answered &= False if caveat.rows is None else ~caveat.rows
    return np.asarray(answered)


def _probabilities(prediction: Prediction, classes: tuple[str, ...]) -> Matrix:
    if prediction.classes is None:
        return np.column_stack([1 - prediction.mean, prediction.mean]).clip(EPSILON / 2)
    columns, probabilities = positions(classes), np.zeros((len(prediction.mean), len(classes)))
    probabilities[:, [columns[name] for name in prediction.classes]] = np.maximum(
        prediction.mean, 1e-300
    )
    return probabilities
