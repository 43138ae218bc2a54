"""Beliefs about the latent values of a batch of rows, and integrals over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import special

from bayesd.core import arrays
from bayesd.core.arrays import Matrix, Vector, blocks, cached_rows, quietly
from bayesd.core.distributions import Quantiles
from bayesd.core.records import record

Link = Callable[[Matrix], Matrix]
"""From a row's latent values, on the last axis, to its mean or its mean for each class."""

_REACH = 8.5
"""Standard deviations beyond which a normal has no mass that a double can see."""
_SATURATED = 38.0
_WIDEST_HERMITE = 1.0
"""Up to this std, fixed nodes integrate a sigmoid to fourteen digits."""
_QUASI_RANDOM_PAIRS = 1024


@record
class Normal:
    """One latent value for each row."""

    mean: Vector
    std: Vector

    def moments(self, link: Link) -> tuple[Vector, Vector]:
        """The mean and the variance of a sigmoid of the latent value."""
        if len(self.mean) > (step := cached_rows(128)):
            starts = range(0, len(self.mean), step)
            parts = [Normal(self.mean[at : at + step], self.std[at : at + step]) for at in starts]
            means, variances = zip(*(part.moments(link) for part in parts), strict=True)
            return np.concatenate(means), np.concatenate(variances)
        if arrays.count(self.std > _WIDEST_HERMITE):
            edge = np.where(self.std > 2, _SATURATED, np.inf)
            nodes, weights = self.quadrature(-edge, edge, 126)
        else:
            points, weights = _hermite(48)
            nodes = self.mean[:, None] + self.std[:, None] * points
        values = link(nodes[..., None])
        mean = np.vecdot(values, weights)
        gaps = values - mean[:, None]
        return np.minimum(mean, 1.0), np.vecdot(gaps * gaps, weights)

    def quadrature(self, low: Vector, high: Vector, count: int) -> tuple[Matrix, Matrix]:
        """Nodes and weights for a function that is constant below `low` and above `high`.

        All the nodes go where the function changes, so the accuracy holds at any variance.
        """
        std = np.maximum(self.std, 1e-150)
        start, end = (np.clip((x - self.mean) / std, -_REACH, _REACH)[:, None] for x in (low, high))
        points, shares = _legendre(count)
        inner = start + (end - start) * points
        density = np.exp(-(inner**2) / 2) / np.sqrt(2 * np.pi)
        weights = np.hstack(
            [special.ndtr(start), (end - start) * shares * density, special.ndtr(-end)]
        )
        # Not mean + std·inner, which loses every digit where the mean dwarfs the range.
        reach = _REACH * std
        first, last = (
            np.clip(x, self.mean - reach, self.mean + reach)[:, None] for x in (low, high)
        )
        nodes = np.hstack([first, first + (last - first) * points, last])
        return nodes, weights / weights.sum(axis=1, keepdims=True)

    def through(self, link: Link) -> Quantiles:
        """The distribution of a rising function of the latent value."""
        return _Quantiles(lambda p: link((self.mean + self.std * special.ndtri(p))[:, None]))


@dataclass(frozen=True)
class Sampled:
    """Equally likely draws, made a block of rows at a time since all at once would be too large."""

    rows: int
    cells_per_row: int
    draw: Callable[[slice], Matrix]
    """Its axes are draws, rows and latent values."""

    def moments(self, link: Link) -> tuple[Matrix, Matrix]:
        def both(draws: Matrix) -> Matrix:
            values = link(draws)
            return np.stack([values.mean(axis=0), values.var(axis=0)], axis=1)

        found = self.reduce(both)
        return found[:, 0], found[:, 1]

    def through(self, link: Link) -> Quantiles:
        """An interval asks for both tails, and one pass over the draws finds the two."""

        @cache
        def tails(share: float) -> Matrix:
            shares = np.array([share, 1 - share])
            return self.reduce(lambda draws: quantiles_of(link(draws), shares))

        return _Quantiles(lambda p: tails(round(min(p, 1 - p), 12))[..., int(p > 0.5)])

    def reduce(self, statistic: Callable[[Matrix], Matrix]) -> Matrix:
        """`statistic` turns a block's draws into an array whose first axis is its rows."""
        parts = blocks(self.rows, self.cells_per_row)
        return np.concatenate([statistic(self.draw(block)) for block in parts])


Latent = Normal | Sampled


@record
class _Quantiles:
    function: Callable[[float], Vector]

    @quietly
    def quantile(self, probability: float) -> Vector:
        return self.function(probability)


def jointly_normal(
    rows: int, width: int, size: int, describe: Callable[[slice], tuple[Matrix, Matrix]]
) -> Sampled:
    """The latent values of classes, by fixed quasi-random draws.

    For a block of rows, `describe` gives the means, and for each row a `width` × `size` matrix S
    whose SSᵀ is the covariance.
    """
    shocks = _quasi_normal(max(width - 1, 1))

    @lru_cache(maxsize=1)
    def draw(start: int, stop: int) -> Matrix:
        mean, roots = describe(slice(start, stop))
        # Only the differences between classes matter, so the draws are spent on those.
        roots = roots - roots.sum(axis=1, keepdims=True) / max(width, 1)
        axes, lengths, _ = np.linalg.svd(np.nan_to_num(roots), full_matrices=False)
        main = (axes * lengths[:, None, :])[:, :, : shocks.shape[1]]
        spread: Matrix = (main @ shocks[:, : main.shape[2]].T).transpose(2, 0, 1)
        return mean + spread

    return Sampled(rows, width * (len(shocks) + size), lambda block: draw(block.start, block.stop))


def quantiles_of(draws: Matrix, shares: Vector) -> Matrix:
    """Over the first axis, onto the last. Sorting is several times quicker than `np.quantile`."""
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(draws, 0, -1)))
    places = shares * (len(draws) - 1)
    below, above = (ordered[..., side(places).astype(np.intp)] for side in (np.floor, np.ceil))
    return np.where(below == above, below, below + places % 1 * (above - below))


@cache
def _quasi_normal(dimensions: int) -> Matrix:
    """Fixed, evenly spread normal draws, whose mean and covariance are exact."""
    primes = [
        n for n in range(2, 10 * dimensions + 2) if all(n % k for k in range(2, int(n**0.5) + 1))
    ]
    steps = np.sqrt(primes[:dimensions])
    lattice = np.outer(np.arange(_QUASI_RANDOM_PAIRS) + 0.5, steps) % 1
    lattice[:, :1] = (np.arange(_QUASI_RANDOM_PAIRS)[:, None] + 0.5) / (2 * _QUASI_RANDOM_PAIRS)
    half = special.ndtri(lattice)
    draws = np.vstack([half, -half])
    orthonormal: Matrix = np.linalg.qr(draws)[0] * np.sqrt(len(draws))
    return orthonormal


@cache
def _hermite(count: int) -> tuple[Vector, Vector]:
    """Gauss–Hermite nodes and weights for a standard normal."""
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points, weights / weights.sum()


@cache
def _legendre(count: int) -> tuple[Vector, Vector]:
    """Gauss–Legendre nodes and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
