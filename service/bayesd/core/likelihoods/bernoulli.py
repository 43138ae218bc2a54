"""Two classes: P(y = 1) = σ(f)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesd.core import loops
from bayesd.core.arrays import Matrix, Vector
from bayesd.core.latent import Latent
from bayesd.core.likelihoods.base import Curvature, Likelihood, of_probabilities
from bayesd.core.model import Dispersion, Label, Prediction
from bayesd.core.records import replace


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    labels: tuple[Label, ...] = (0, 1)

    family = loops.BERNOULLI
    intercept_std = 5.0

    def log_density(self, latent: Matrix, target: Vector) -> Vector:
        """log σ(s·f), where s = 2y − 1."""
        return -np.logaddexp(0.0, (1 - 2 * target) * latent[..., 0])

    def gradient(self, latent: Matrix, target: Vector) -> Matrix:
        """s·σ(−s·f)."""
        sign = (2 * target - 1)[:, None]
        return sign * self.mean(-sign * latent)

    def curvature(self, latent: Matrix) -> Curvature:
        smaller = self.mean(-np.abs(latent))
        return Curvature(smaller * (1 - smaller))

    def mean(self, latent: Matrix) -> Matrix:
        probability: Matrix = special.expit(latent)
        return probability

    def predict(self, latent: Latent, dispersion: Dispersion | None) -> Prediction:
        prediction = of_probabilities(latent, lambda values: self.mean(values[..., 0]))
        labels = [self.labels[positive] for positive in (prediction.mean > 0.5).tolist()]
        return replace(prediction, label=labels)
