"""Least squares without the rows: the triangular QR factor of [Φ y]."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr_insert
from scipy.linalg.lapack import dtpqrt

from bayesd.core.arrays import LONGEST_WITH_GIL, Indices, Mask, Matrix, Vector
from bayesd.core.forgetting import decayed_root

# qr_insert also updates a Q that nobody reads. Past this width, that makes it the slower way.
_WIDEST_ROTATED = 100


@dataclass(frozen=True)
class Factor:
    """RᵀR = [Φ y]ᵀ[Φ y], with R upper triangular and its diagonal not negative.

    Where the first column is an intercept, the others are measured from `origin`: the first row
    seen, or under forgetting a recent one. A large offset then costs no digits, and a constant
    column is exactly zero.
    """

    root: Matrix
    origin: Vector

    @classmethod
    def empty(cls, terms: int) -> "Factor":
        return cls(np.zeros((terms + 1, terms + 1)), np.zeros(terms + 1))

    @classmethod
    def of(cls, rows: Matrix, origin: Vector) -> "Factor":
        """The factor of `rows` alone, each of them [φ y]."""
        return cls(triangle(rows - rows[:, :1] * origin), origin)

    @property
    def misfit(self) -> float:
        """The root of the smallest sum of squares, if the columns are independent."""
        return float(self.root[-1, -1])

    @property
    def uncentred(self) -> Matrix:
        """R as if `origin` were zero."""
        return self.root + self.root[:, :1] * self.origin

    def absorb(self, rows: Matrix, weight: Vector | None = None) -> "Factor":
        """With more rows, in O(d²) each."""
        shifted = rows - rows[:, :1] * self.origin
        if weight is not None:
            shifted *= np.sqrt(weight)[:, None]
        return Factor(stack(self.root, shifted), self.origin)

    def decayed(self, decay: float) -> "Factor":
        """With every row's weight multiplied by `decay`."""
        return Factor(decayed_root(self.root, decay), self.origin)

    def measured_from(self, origin: Vector) -> "Factor":
        root = self.root.copy()
        root[0] -= root[0, 0] * (origin - self.origin)
        return Factor(root, origin)

    def merge(self, other: "Factor") -> "Factor":
        """With the rows of `other`, which has the same origin."""
        return Factor(stack(self.root, other.root), self.origin)

    def select(self, terms: Mask) -> "Factor":
        """As if the other terms had never been there."""
        if terms.all():
            return self
        keep = np.append(terms, True)
        return Factor(triangle(self.root[:, keep]), self.origin[keep])

    def widen(self, positions: Indices, terms: int) -> "Factor":
        """With its terms at `positions` among `terms`; the new ones were zero in every row."""
        wide = Factor.empty(terms)
        place = np.append(positions, terms)
        wide.root[np.ix_(place, place)] = self.root
        wide.origin[place] = self.origin
        return wide


def triangle(rows: Matrix) -> Matrix:
    """The square R of rows = QR."""
    width = rows.shape[1]
    root = np.zeros((width, width))
    root[: len(rows)] = np.linalg.qr(rows, mode="r")
    return _with_positive_diagonal(root)


def stack(root: Matrix, rows: Matrix) -> Matrix:
    """The R of `root` above `rows`."""
    if len(rows) == 1 and (width := len(root)) <= _WIDEST_ROTATED:
        # Over many single rows, Givens rotations keep about half a digit more than reflections.
        _, rotated = qr_insert(np.eye(width), root, rows[0], width, check_finite=False)
        return _with_positive_diagonal(rotated[:width])
    if len(rows) > max(64, len(root) // 4):
        # dtpqrt would hold the GIL for long, and here saves little.
        return triangle(np.vstack([root, rows]))
    step = max(16, int(LONGEST_WITH_GIL / len(root) ** 2))
    for start in range(0, max(len(rows), 1), step):
        root, *_ = dtpqrt(0, min(len(root), 16), root, rows[start : start + step])
    return _with_positive_diagonal(root)


def _with_positive_diagonal(root: Matrix) -> Matrix:
    # The signs that QR leaves depend on how the rows were batched.
    root *= np.where(root.diagonal() < 0, -1.0, 1.0)[:, None]
    return root
