"""A Gaussian over weights, conditioned on rows by Laplace's method."""

from dataclasses import replace

import numpy as np

from bayesd.core.gaussian import Gaussian
from bayesd.core.solution import solve
from bayesd.core.solvers.maps import Dense, SharedDesign
from bayesd.core.solvers.newton import newton
from bayesd.core.solvers.problem import Coordinates, Outcomes, Problem

# Past this, the latent value is the difference of numbers too large to give it any digits.
_LARGEST_LATENT_STD = 1e9


def condition(
    prior: Gaussian, design: SharedDesign, outcomes: Outcomes, tolerance: float
) -> tuple[Gaussian, float] | None:
    """The posterior, and the objective's height at its mode. None if that mode cannot be found."""
    few = 2 * len(outcomes.target) * design.width <= len(prior.mean) + 1
    return (_in_latent_space if few else _in_weight_space)(prior, design, outcomes, tolerance)


def _in_latent_space(
    prior: Gaussian, design: SharedDesign, outcomes: Outcomes, tolerance: float
) -> tuple[Gaussian, float] | None:
    """A few rows move the weights in only a few directions, so this takes O(d²) for each."""
    whitened = prior.whiten(design.dense())
    if not np.abs(whitened).max() < _LARGEST_LATENT_STD:
        return None
    directions, loadings = np.linalg.qr(whitened)
    count = len(loadings)
    problem = Problem(
        Dense(loadings.T.reshape(-1, design.width, count)),
        replace(outcomes, offset=outcomes.offset + design.apply(prior.mean)),
        Gaussian.standard(count),
    )
    found = newton(problem, problem.best_start(), tolerance)
    if not found.converged:
        return None
    curvature = outcomes.loss.curvature(problem.latent(found.point))
    root = design.absorb(prior.root, curvature, outcomes.weight)
    mode = prior.mean + solve(prior.root, directions @ found.point)
    return Gaussian(root, mode), problem.value(found.point)


def _in_weight_space(
    prior: Gaussian, design: SharedDesign, outcomes: Outcomes, tolerance: float
) -> tuple[Gaussian, float] | None:
    coordinates = Coordinates.of(design, outcomes, prior)
    problem = coordinates.problem(prior)
    found = newton(problem, problem.best_start(), tolerance)
    if not found.converged:
        return None
    return coordinates.laplace(problem, found.point), problem.value(found.point)
