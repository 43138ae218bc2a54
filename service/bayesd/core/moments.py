"""The centre, spread and range of each input, kept as rows stream by."""

from dataclasses import dataclass, replace

import numpy as np

from bayesd.core.arrays import Mask, Matrix, Vector
from bayesd.core.forgetting import flushed

_EXTRAPOLATION_MARGIN = 0.25
_LEAST_SHARE_OF_SPREAD = 0.5


@dataclass(frozen=True)
class LastChange:
    """Each column's latest value, and its spread just after it took that value."""

    value: Vector
    spread: Vector


@dataclass(frozen=True)
class Moments:
    """Weighted statistics of each column, over the rows where it is present."""

    weight: Vector
    mean: Vector
    squares: Vector
    """The sum of squared distances from the mean."""
    low: Vector
    high: Vector
    last_change: LastChange | None = None
    """Kept once rows decay. A prior scaled to a column that has stopped moving would otherwise
    widen for ever, as its spread decays."""

    @classmethod
    def empty(cls, columns: int, *, decaying: bool = False) -> "Moments":
        zeros = np.zeros(columns)
        last_change = LastChange(zeros + np.nan, zeros) if decaying else None
        return cls(zeros, zeros, zeros, zeros + np.inf, zeros - np.inf, last_change)

    def decayed(self, decay: float) -> "Moments":
        weight = flushed(decay * self.weight)
        squares = flushed(decay * self.squares, 1e-290) * (weight > 0)
        return replace(self, weight=weight, squares=squares)

    def including(self, values: Matrix, weight: Vector) -> "Moments":
        merged, last = self._merged(values, weight), self.last_change
        if last is None:
            return merged
        # Each column's rows up to the one where it took its latest value.
        present, numbers = ~np.isnan(values), np.arange(len(values))[:, None]
        latest = values[np.where(present, numbers, 0).max(axis=0), np.arange(values.shape[1])]
        latest = np.where(np.isnan(latest), last.value, latest)
        before = np.where(present & (values != latest), numbers, -1).max(axis=0)
        run = (present & (numbers > before)).cumsum(axis=0) > 1
        then = self._merged(np.where(run, np.nan, values), weight) if run.any() else merged
        changed = present.any(axis=0) & ((before >= 0) | (latest != last.value))
        spread = np.where(changed, then.spread, last.spread)
        return replace(merged, last_change=LastChange(latest, spread))

    def _merged(self, values: Matrix, weight: Vector) -> "Moments":
        """Chan's pairwise merge, which never subtracts one large sum from another."""
        present = ~np.isnan(values)
        added = weight @ present
        added_mean = _ratio(weight @ np.where(present, values, 0.0), added)
        added_squares = weight @ np.where(present, values - added_mean, 0.0) ** 2
        total = self.weight + added
        share = _ratio(added, total)
        gap = added_mean - self.mean
        return Moments(
            weight=total,
            # A step from the heavier mean, so that a forgotten wild one cannot round it away.
            mean=np.where(
                share > 0.5, added_mean - _ratio(self.weight, total) * gap, self.mean + share * gap
            ),
            squares=self.squares + added_squares + gap**2 * (self.weight * share),
            low=np.fmin(self.low, np.fmin.reduce(values)),
            high=np.fmax(self.high, np.fmax.reduce(values)),
        )

    @property
    def spread(self) -> Vector:
        """The standard deviation: exactly zero until the column has varied."""
        spread = np.where(self.high > self.low, np.sqrt(_ratio(self.squares, self.weight)), 0.0)
        if self.last_change is None:
            return spread
        share = np.where(self.weight > 0, _LEAST_SHARE_OF_SPREAD, 1.0)
        return np.maximum(spread, share * self.last_change.spread)

    def outgrew(self, earlier: "Moments") -> bool:
        """Whether a column has first appeared, first varied, or doubled its spread."""
        appeared = (self.weight > 0) & (earlier.weight == 0)
        return bool((appeared | (self.spread > 2 * earlier.spread)).any())

    def far_outside(self, values: Matrix) -> Mask:
        """Which values lie well beyond the range seen."""
        margin = _EXTRAPOLATION_MARGIN * (self.high - self.low)
        outside = (values < self.low - margin) | (values > self.high + margin)
        return outside & (self.weight > 0)


def _ratio(numerator: Vector, denominator: Vector) -> Vector:
    return numerator / np.where(denominator > 0, denominator, 1.0)
