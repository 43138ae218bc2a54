"""Predictive distributions, one for each row of a batch."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from bayesd.core.arrays import Vector, quietly


class Quantiles(Protocol):
    """Undefined values are NaN."""

    def quantile(self, probability: float) -> Vector: ...


class Distribution(Quantiles, Protocol):
    def probability_above(self, threshold: float) -> Vector: ...


@dataclass(frozen=True)
class StudentT:
    """`location` + `scale`·t. With infinite `freedom` it is normal."""

    location: Vector
    scale: Vector
    freedom: float

    @property
    def variance(self) -> Vector:
        return self.scale**2 * variance_factor(self.freedom)

    @quietly
    def quantile(self, probability: float) -> Vector:
        if probability == 0.5:
            return self.location
        return self.location + self.scale * float(special.stdtrit(self.freedom, probability))

    @quietly
    def probability_above(self, threshold: float) -> Vector:
        above = special.stdtr(self.freedom, (self.location - threshold) / self.scale)
        certain = (self.scale == 0) & ~np.isnan(self.location)
        return np.where(certain, self.location > threshold, above)


@dataclass(frozen=True)
class Exponentiated:
    """The distribution of exp(z)."""

    log: Distribution

    @quietly
    def quantile(self, probability: float) -> Vector:
        return np.exp(self.log.quantile(probability))

    def probability_above(self, threshold: float) -> Vector:
        return self.log.probability_above(math.log(threshold) if threshold > 0 else -math.inf)


def variance_factor(freedom: float) -> float:
    """The variance of a standard t."""
    return 1 / (1 - 2 / freedom) if freedom > 2 else math.inf
