"""What a factor says about linear functions of the weights."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dtrcon

from bayesd.core.arrays import EPSILON, LONGEST_WITH_GIL, Mask, Matrix, Vector, column_norms
from bayesd.core.factor import Factor

_NEVER_TOUCHED = 1e-150
_ROUNDING_MARGIN = 16


@dataclass(frozen=True)
class BlindSpots:
    """The directions that no row has informed, in columns divided by `norms`."""

    directions: Matrix
    norms: Vector
    origin: Vector
    terms: Mask
    tolerance: float
    """How far the rows seen may reach along a direction, by rounding alone."""

    def touch(self, design: Matrix, whitened: Matrix) -> Mask:
        """A row φ = Rᵀc that is made of those seen reaches at most ‖c‖ times as far as they do."""
        scaled = (design[:, self.terms] - design[:, :1] * self.origin) / self.norms
        along = np.abs(scaled @ self.directions).max(axis=1)
        touched: Mask = along > _ROUNDING_MARGIN * self.tolerance * column_norms(whitened)
        return touched


@dataclass(frozen=True)
class Solution:
    """The least-squares weights w, whose covariance at unit noise is (RᵀR)⁻¹.

    Only the `active` terms are in the factor; the rest count as zero. Every question is about the
    rows of a design matrix. To ask about the weights themselves, pass the identity.
    """

    factor: Factor
    active: Mask
    weights: Vector
    """Of the active terms, measured from the factor's origin."""
    blind_spots: BlindSpots | None = None

    @classmethod
    def of(cls, factor: Factor, active: Mask | None = None) -> "Solution":
        """For a factor known to have full rank, as any with a proper prior has."""
        if active is None:
            active = np.ones(len(factor.root) - 1, dtype=np.bool_)
        return cls(factor, active, solve(factor.root[:-1, :-1], factor.root[:-1, -1]))

    @classmethod
    def checking_rank(cls, factor: Factor, rows: int, active: Mask | None = None) -> "Solution":
        """For a factor of `rows` rows whose columns may depend on each other.

        Rank is judged on columns scaled to unit length, so that units do not matter.
        """
        root = factor.root[:-1, :-1]
        size = len(root)
        norms = np.where(root.any(axis=0), column_norms(factor.uncentred[:, :-1]), _NEVER_TOUCHED)
        scaled = root / norms
        tolerance = 8 * EPSILON * max(size, math.sqrt(rows))
        if size == 0 or dtrcon(scaled)[0] > size * tolerance:
            return cls.of(factor, active)

        pivoted, order = qr(scaled, mode="r", pivoting=True, check_finite=False)
        rank = int((np.abs(pivoted.diagonal()) > tolerance).sum())
        if rank == size:
            return cls.of(factor, active)
        directions = np.empty((size, size - rank))
        directions[order[:rank]] = -solve(pivoted[:rank, :rank], pivoted[:rank, rank:])
        directions[order[rank:]] = np.eye(size - rank)
        independent = np.isin(np.arange(size), order[:rank])
        if active is None:
            active = np.ones(size, dtype=np.bool_)
        kept = active.copy()
        kept[active] = independent
        unit_directions = directions / column_norms(directions)
        blind_spots = BlindSpots(unit_directions, norms, factor.origin[:-1], active, tolerance)
        return replace(cls.of(factor.select(independent), kept), blind_spots=blind_spots)

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def log_determinant(self) -> float:
        """log |R|."""
        return float(np.log(self.factor.root.diagonal()[:-1]).sum())

    def mean(self, design: Matrix) -> Vector:
        """Φw, and NaN where the rows seen do not determine it."""
        offset = design[:, :1].sum(axis=1) * self.factor.origin[-1]
        return np.where(
            self.undetermined(design), np.nan, self._shift(design) @ self.weights + offset
        )

    def whiten(self, design: Matrix) -> Matrix:
        """R⁻ᵀΦᵀ. The inner products of its columns are the covariances of Φw at unit noise."""
        return np.where(self.undetermined(design), np.nan, self._whiten(design))

    def std(self, design: Matrix) -> Vector:
        return np.where(self.undetermined(design), np.nan, column_norms(self.whiten(design)))

    def undetermined(self, design: Matrix) -> Mask:
        if self.blind_spots is None:
            return np.zeros(len(design), dtype=np.bool_)
        return self.blind_spots.touch(design, self._whiten(design))

    def _whiten(self, design: Matrix) -> Matrix:
        return solve(self.factor.root[:-1, :-1], self._shift(design).T, transposed=True)

    def _shift(self, design: Matrix) -> Matrix:
        return design[:, self.active] - design[:, :1] * self.factor.origin[:-1]


def solve(root: Matrix, right: Matrix, *, transposed: bool = False) -> Matrix:
    """R⁻¹·right, or R⁻ᵀ·right."""
    if len(root) * right.size > LONGEST_WITH_GIL and len(root) > 64:
        # By halves, most of the work is matrix products, which release the GIL.
        top, bottom = slice(len(root) // 2), slice(len(root) // 2, None)
        first, second = (top, bottom) if transposed else (bottom, top)
        coupling = root[top, bottom].T if transposed else root[top, bottom]
        halves = np.empty(right.shape)
        halves[first] = solve(root[first, first], right[first], transposed=transposed)
        rest = right[second] - coupling @ halves[first]
        halves[second] = solve(root[second, second], rest, transposed=transposed)
        return halves
    solved: Matrix = solve_triangular(root, right, trans=int(transposed), check_finite=False)
    return solved
