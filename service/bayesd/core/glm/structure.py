"""The parts of a model that rows do not tune: its terms, its likelihood and its prior."""

import math
from dataclasses import dataclass

import numpy as np

from bayesd.core.arrays import Mask, Matrix, Vector, count
from bayesd.core.factor import measured_from, triangle
from bayesd.core.features import Features
from bayesd.core.gaussian import Gaussian
from bayesd.core.glm.state import Tuning
from bayesd.core.likelihoods import Likelihood
from bayesd.core.moments import Moments
from bayesd.core.priors import AutoPrior, Prior
from bayesd.core.records import cached_property
from bayesd.core.rows import Rows
from bayesd.core.solvers.maps import SharedDesign
from bayesd.core.solvers.problem import Outcomes
from bayesd.core.standardise import standardise

FLAT_STD = 1e6
"""A flat prior has no mode until the classes overlap, so this std on standard terms stands in."""


@dataclass(frozen=True)
class Structure:
    features: Features
    likelihood: Likelihood
    prior: Prior
    sum_std: float = 1e-3
    """Adding the same to every class changes no probability. This pins a flat prior's sum."""

    @cached_property
    def size(self) -> int:
        return self.features.size * self.likelihood.width

    @property
    def names(self) -> tuple[str, ...]:
        if self.likelihood.classes is None:
            return self.features.names
        return tuple(
            f"{name}/{term}" for name in self.likelihood.classes for term in self.features.names
        )

    def map(self, design: Matrix, origin: Vector, held: Mask | None = None) -> SharedDesign:
        """From the stored weights to the latent values at the rows of a raw design."""
        shifted = measured_from(origin, design)
        if held is not None and count(held):
            shifted[:, held] = 0.0
        return SharedDesign(shifted, self.likelihood.width)

    def outcomes(self, rows: Rows) -> Outcomes:
        offset = rows.inputs.log_sizes[:, None]
        return Outcomes(self.likelihood, self.likelihood.targets(rows), rows.weight, offset)

    def log_constant(self, outcomes: Outcomes) -> float:
        return float(outcomes.weight.dot(self.likelihood.log_constant(outcomes.target)))

    def written_prior(self, moments: Moments, origin: Vector) -> "WrittenPrior":
        penalty = self.prior.penalty(self.features, moments)
        rows, flat = penalty.root, penalty.flat
        if isinstance(self.prior, AutoPrior):
            flat = np.zeros_like(flat)
        elif flat.any():
            rows = np.where(flat[:, None], standardise(self.features, moments).root, rows)
        origin = origin * ~penalty.held
        mean = penalty.mean.copy()
        mean[:1] += origin @ mean
        return WrittenPrior(self, rows - rows[:, :1] * origin, mean, flat, penalty.held)


@dataclass(frozen=True)
class WrittenPrior:
    """The prior on one class's stored weights, before tuning: `rows`·(w − `mean`) is standard."""

    structure: Structure
    rows: Matrix
    mean: Vector
    flat: Mask
    held: Mask

    @property
    def tuned(self) -> Mask:
        """The terms whose scale the evidence picks."""
        tuned = ~self.held & isinstance(self.structure.prior, AutoPrior)
        tuned[: int(self.structure.features.intercept)] = False
        return tuned

    def gaussian(self, tuning: Tuning, terms: Mask | None = None) -> Gaussian:
        """Over every class's weights, or only those of `terms` that stand apart from the rest."""
        features, likelihood = self.structure.features, self.structure.likelihood
        scales = np.where(self.tuned, np.exp(tuning.log_scales[features.groups]), 1.0)
        scales[self.flat] = FLAT_STD
        mean = self.mean.copy()
        if features.intercept and isinstance(self.structure.prior, AutoPrior):
            scales[0], mean[0] = likelihood.intercept_std, tuning.intercept_mean

        terms = np.ones_like(self.flat) if terms is None else terms
        rows, flat, width = self.rows[np.ix_(terms, terms)], self.flat[terms], likelihood.width
        root = np.kron(np.eye(width), triangle(rows / scales[terms, None]))
        if likelihood.classes and flat.any():
            sums = np.tile(rows[flat], width) / (self.structure.sum_std * math.sqrt(width))
            root = triangle(np.vstack([sums, root]))
        return Gaussian(root.astype(np.float64), np.tile(mean[terms], width))
