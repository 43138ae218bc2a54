"""The function to maximise, and the coordinates in which it is well conditioned."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesd.core.arrays import Indices, Matrix, Vector, column_norms
from bayesd.core.factor import triangle
from bayesd.core.gaussian import Gaussian
from bayesd.core.likelihoods.base import Loss
from bayesd.core.records import cached_property, record
from bayesd.core.solution import solve
from bayesd.core.solvers.maps import LatentMap, SharedDesign

# A Cholesky factor whose diagonal spans more than this has lost over half of its digits.
_TRUSTED_SPAN = 1e4
_FAR_FROM_GUESS = 5.0


@record
class Outcomes:
    """The rows, apart from their design."""

    loss: Loss
    target: Vector
    weight: Vector
    offset: Matrix
    """What is added to the latent values."""

    def __getitem__(self, rows: Indices | slice) -> "Outcomes":
        return Outcomes(self.loss, self.target[rows], self.weight[rows], self.offset[rows])

    def log_density(self, latent: Matrix) -> Vector:
        return self.loss.log_density(latent, self.target) @ self.weight

    def gradient(self, latent: Matrix) -> Matrix:
        return self.weight[:, None] * self.loss.gradient(latent, self.target)


@record
class Found:
    point: Vector
    converged: bool


@record
class Problem:
    """Σ weight·log p(y | offset + J·u) − ½‖A·(u − m)‖² − Σ `l1`·|u|, where the prior is (A, m).

    The prior's root may be singular.
    """

    map: LatentMap
    outcomes: Outcomes
    prior: Gaussian
    l1: Vector | None = None

    def latent(self, point: Vector) -> Matrix:
        return self.outcomes.offset + self.map.apply(point)

    def smooth_values(self, points: Matrix) -> Vector:
        """Without the L1 term. Like `gradient`, it takes one point or many."""
        distance = (points - self.prior.mean) @ self.prior.root.T
        values: Vector = (
            self.outcomes.log_density(self.latent(points)) - (distance**2).sum(axis=-1) / 2
        )
        return values

    def value(self, point: Vector) -> float:
        value = float(self.smooth_values(point)) - self.sparsity_cost(point)
        return value if math.isfinite(value) else -math.inf

    def sparsity_cost(self, point: Vector) -> float:
        return 0.0 if self.l1 is None else float(self.l1 @ np.abs(point))

    def gradient(self, point: Vector) -> Vector:
        """Of the smooth part."""
        return self.map.pull_back(self.outcomes.gradient(self.latent(point))) + self.prior_pull(
            point
        )

    def prior_pull(self, point: Vector) -> Vector:
        return (self.prior.mean - point) @ self.prior.root.T @ self.prior.root

    def curvature_root(self, latent: Matrix) -> Matrix:
        """The triangular root of the negative Hessian."""
        curvature, weight = self.outcomes.loss.curvature(latent), self.outcomes.weight
        with suppress(np.linalg.LinAlgError):
            hessian = self._prior_precision + self.map.gram(curvature, weight)
            root: Matrix = np.linalg.cholesky(hessian).astype(np.float64, copy=False).T
            if root.diagonal().max() < _TRUSTED_SPAN * root.diagonal().min():
                return root
        return self.map.absorb(self.prior.root, curvature, weight)

    @cached_property
    def _prior_precision(self) -> Matrix:
        return self.prior.root.T @ self.prior.root

    def best_start(self, *candidates: Vector) -> Vector:
        """An earlier mode can be a worse start than the prior's mean, and both can overflow."""
        start = (
            max((*candidates, self.prior.mean), key=self.value) if candidates else self.prior.mean
        )
        outcomes = self.outcomes
        guess = outcomes.loss.guess(outcomes.target)
        if guess is None or (np.abs(self.latent(start) - guess) < _FAR_FROM_GUESS).all():
            return start
        # The least-squares fit to the guesses, each weighted by its curvature.
        pull = (
            outcomes.weight[:, None]
            * outcomes.loss.curvature(guess).values
            * (guess - outcomes.offset)
        )
        root, zero = self.curvature_root(guess), np.zeros_like(start)
        if not root.diagonal().all():
            return max(start, zero, key=self.value)
        fitted = solve(
            root, solve(root, self.map.pull_back(pull) + self.prior_pull(zero), transposed=True)
        )
        return max(start, fitted, zero, key=self.value)


@dataclass(frozen=True)
class Coordinates:
    """Unknowns u = `root`·w for each latent value, which make the design orthonormal."""

    root: Matrix
    inverse: Matrix
    design: SharedDesign
    outcomes: Outcomes

    @classmethod
    def of(
        cls, design: SharedDesign, outcomes: Outcomes, prior: Gaussian, l1: Vector | None = None
    ) -> "Coordinates":
        """Under an `l1` penalty, columns are only centred and scaled, so that it stays a sum."""
        terms = design.design.shape[1]
        guess = outcomes.loss.guess(outcomes.target)
        typical = 1.0 if guess is None else outcomes.loss.curvature(guess).values[:, 0]
        rows = design.design * np.sqrt(outcomes.weight * typical)[:, None]
        root = triangle(np.vstack([prior.root[-terms:, -terms:], rows]))
        if l1 is not None:
            free = int(l1[0] == 0)
            root[free:] = np.diag(column_norms(root[free:]))[free:]
        root += np.diag(root.diagonal() == 0)
        inverse = solve(root, np.eye(terms))
        return cls(root, inverse, SharedDesign(design.design @ inverse, design.width), outcomes)

    def problem(self, prior: Gaussian, l1: Vector | None = None) -> Problem:
        """For a prior and an L1 penalty that are given in weights."""
        moved = Gaussian(self._each(prior.root, self.inverse), self.unknowns(prior.mean))
        scaled = None if l1 is None else np.tile(l1 * self.inverse.diagonal(), self.design.width)
        return Problem(self.design, self.outcomes, moved, scaled)

    def unknowns(self, weights: Vector) -> Vector:
        return self._each(weights, self.root.T)

    def weights(self, unknowns: Vector) -> Vector:
        return self._each(unknowns, self.inverse.T)

    def laplace(self, problem: Problem, mode: Vector) -> Gaussian:
        """The Gaussian over the weights that matches the problem at its mode."""
        root = problem.curvature_root(problem.latent(mode))
        return Gaussian(self._each(root, self.root), self.weights(mode))

    @staticmethod
    def _each(array: Matrix, factor: Matrix) -> Matrix:
        """array·(I ⊗ factor)."""
        return (array.reshape(-1, len(factor)) @ factor).reshape(array.shape)
