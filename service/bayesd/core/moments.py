"""The centre, spread and range of each input, kept as rows stream by."""

from dataclasses import dataclass

import numpy as np

from bayesd.core.arrays import Mask, Matrix, Vector

_EXTRAPOLATION_MARGIN = 0.25


@dataclass(frozen=True)
class Moments:
    """Weighted statistics of each column, over the rows where it is present."""

    weight: Vector
    mean: Vector
    squares: Vector
    """The sum of squared distances from the mean."""
    low: Vector
    high: Vector

    @classmethod
    def empty(cls, columns: int) -> "Moments":
        zeros = np.zeros(columns)
        return cls(zeros, zeros, zeros, zeros + np.inf, zeros - np.inf)

    def including(self, values: Matrix, weight: Vector) -> "Moments":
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
            mean=self.mean + share * gap,
            squares=self.squares + added_squares + gap**2 * (self.weight * share),
            low=np.fmin(self.low, np.fmin.reduce(values)),
            high=np.fmax(self.high, np.fmax.reduce(values)),
        )

    @property
    def spread(self) -> Vector:
        """The standard deviation: exactly zero until the column has varied."""
        return np.where(self.high > self.low, np.sqrt(_ratio(self.squares, self.weight)), 0.0)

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
