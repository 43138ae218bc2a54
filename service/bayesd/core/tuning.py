"""How strong a linear model's prior is beside its noise, picked by the evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.linalg import solve_triangular

from bayesd.core.arrays import EPSILON, Indices, Matrix, Vector
from bayesd.core.factor import Factor
from bayesd.core.priors import Noise, Penalty, UnknownNoise

# How many well-determined weights the shared scale counts for when a group picks its own.
_SHARED_SCALE_WEIGHT = 2.0
_GROUP_ROUNDS = 12


@dataclass(frozen=True)
class Spectrum:
    """The rows as the prior sees them: t = Z·v + noise, with v standard normal and Z = U·S·Vᵀ.

    Under a prior whose scale is τ noise units, the evidence costs O(d) for each τ.
    """

    singular: Vector
    directions: Matrix
    """Vᵀ."""
    projected: Vector
    """Uᵀt."""
    remainder: float
    """The length of the part of t that no weights can fit."""
    freedom: float
    """The rows' total weight, less one for a flat intercept."""

    @classmethod
    def of(cls, data: Factor, weight: float, penalty: Penalty) -> "Spectrum":
        # Of the priors that are tuned, only the intercept can be flat. The first row fits it.
        flat = int(penalty.flat.sum())
        rows, proper = data.uncentred[flat:], penalty.proper
        columns = rows[:, :-1][:, proper]
        target = rows[:, -1] - columns @ penalty.mean[proper]
        whitened = columns @ penalty.inverse[np.ix_(proper, proper)]
        left, singular, directions = np.linalg.svd(whitened, full_matrices=False)
        real = singular > EPSILON * len(rows) * singular.max(initial=0.0)
        projected = target @ left[:, real]
        remainder = math.hypot(*(target - left[:, real] @ projected))
        return cls(singular[real], directions[real], projected, remainder, weight - flat)

    def at(self, log_scale: float) -> tuple[float, float]:
        """The misfit that is left, and ½·log |I + τ²ZZᵀ|."""
        log_stretch = self._log_stretch(log_scale)
        shrunk = self.projected * np.exp(-log_stretch)
        return math.hypot(self.remainder, *shrunk), float(log_stretch.sum())

    def fitted(self, log_scale: float) -> float:
        """How many weights the rows, rather than the prior, determine."""
        return float(-np.expm1(-2 * self._log_stretch(log_scale)).sum())

    def _log_stretch(self, log_scale: float) -> Vector:
        stretch: Vector = np.logaddexp(0.0, 2 * (np.log(self.singular) + log_scale)) / 2
        return stretch


def shared_scale(spectrum: Spectrum, noise: Noise) -> float:
    """The most probable τ for all weights together.

    The evidence alone would interpolate a few rows, or call a weak signal exactly zero. A
    half-Cauchy prior, centred where signal and noise are equal, keeps it from both.
    """
    signal = float((spectrum.singular**2).sum()) / max(spectrum.freedom, 1.0)
    centre = -math.log(max(signal, 1.0)) / 2

    def log_posterior(log_scale: float) -> float:
        misfit, log_stretch = spectrum.at(log_scale)
        half_cauchy = -float(np.logaddexp(log_scale - centre, centre - log_scale))
        return noise.log_marginal(misfit, spectrum.freedom) - log_stretch + half_cauchy

    return math.exp(_maximise(log_posterior, centre - 12, centre + 28, otherwise=centre))


def group_scales(spectrum: Spectrum, noise: Noise, groups: Indices, count: int) -> Vector:
    """A τ for each group of weights, by MacKay's fixed point, drawn towards the shared one."""
    shared = shared_scale(spectrum, noise)
    scales = np.full(count, shared)
    if len(set(groups.tolist())) < 2 or not spectrum.singular.size:
        return scales

    rank = len(spectrum.singular)
    columns = (spectrum.singular[:, None] * spectrum.directions).T
    for _ in range(_GROUP_ROUNDS):
        # RᵀR = I + Z·τ²·Zᵀ, and the lower block of Q maps R⁻ᵀt to the weights over τ.
        basis, root = np.linalg.qr(np.vstack([columns * scales[groups, None], np.eye(rank)]))
        loadings = basis[:-rank]
        whitened = solve_triangular(root, spectrum.projected, trans=1, check_finite=False)
        std, _ = noise.given(math.hypot(spectrum.remainder, *whitened), spectrum.freedom)
        if not std > 0:
            break
        weights = scales[groups] * (loadings @ whitened) / std
        squares = np.bincount(groups, weights**2, count)
        fitted = np.bincount(groups, (loadings**2).sum(axis=1), count)
        # Pooling on the log scale lets a group of many idle weights shrink far below the rest.
        own = np.log(np.maximum(squares, EPSILON * shared**2) / np.maximum(fitted, EPSILON)) / 2
        # The pull levels off, or one very strong input would loosen the prior on all the others.
        towards = np.log(scales) + np.tanh(np.log(shared / scales))
        pooled = fitted * own + _SHARED_SCALE_WEIGHT * towards
        previous, scales = scales, np.exp(pooled / (fitted + _SHARED_SCALE_WEIGHT))
        change = np.abs(np.log(scales / previous)).max()
        if not np.isfinite(change):
            return previous
        if change < 0.02:
            break
    return scales


def noise_beside_absolute_prior(spectrum: Spectrum, noise: UnknownNoise) -> float:
    """The σ with the most evidence, where the prior's own scale is fixed so that τ = 1/σ."""
    largest, freedom = noise.given(spectrum.at(-math.inf)[0], spectrum.freedom)
    if not largest > 0:
        return EPSILON * float(spectrum.singular.max(initial=1.0))
    # While the weights can fit every row, the evidence levels off towards σ = 0. Lean away.
    lean = min(freedom, 1.0) / 2 if freedom <= len(spectrum.singular) else 0.0

    def log_evidence(log_std: float) -> float:
        misfit, log_stretch = spectrum.at(-log_std)
        surprise = noise.given(misfit, spectrum.freedom)[0] / math.exp(log_std)
        return -(freedom - lean) * log_std - log_stretch - freedom * surprise**2 / 2

    top = math.log(max(largest, 1e-100))
    return math.exp(_maximise(log_evidence, top - 36, top + 4, otherwise=top))


def _maximise(
    function: Callable[[float], float], low: float, high: float, *, otherwise: float
) -> float:
    """The evidence can have several peaks, so scan for the highest before climbing it."""
    grid = np.linspace(low, high, 21)
    heights = np.array([function(point) for point in grid.tolist()])
    if not np.isfinite(heights).any():
        return otherwise
    best, step = grid[np.nanargmax(heights)], grid[1] - grid[0]
    found = scipy.optimize.minimize_scalar(
        lambda offset: -function(best + offset),
        bounds=(-step, step),
        method="bounded",
        options={"xatol": 1e-8},
    )
    return float(best + found.x)
