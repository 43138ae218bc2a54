"""A Gaussian over weights, conditioned on rows by Laplace's method."""

import math

import numpy as np

from bayesd.core import loops
from bayesd.core.arrays import Matrix
from bayesd.core.factor import stack
from bayesd.core.gaussian import Gaussian
from bayesd.core.records import replace
from bayesd.core.solution import solve
from bayesd.core.solvers.maps import Dense, SharedDesign
from bayesd.core.solvers.newton import newton
from bayesd.core.solvers.problem import Coordinates, Outcomes, Problem

# Past this, the latent value is the difference of numbers too large to give it any digits.
_LARGEST_LATENT_STD = 1e9
_PLAIN_STEPS = 12


def condition(
    prior: Gaussian, design: SharedDesign, outcomes: Outcomes, tolerance: float
) -> tuple[Gaussian, float] | None:
    """The posterior, and the objective's height at its mode. None if that mode cannot be found."""
    if len(outcomes.target) == design.width == 1 and len(prior.mean):
        found = _along_one_row(prior, design.design, outcomes, tolerance)
        if found is not None:
            return found
    few = 2 * len(outcomes.target) * design.width <= len(prior.mean) + 1
    return (_in_latent_space if few else _in_weight_space)(prior, design, outcomes, tolerance)


def _along_one_row(
    prior: Gaussian, row: Matrix, outcomes: Outcomes, tolerance: float
) -> tuple[Gaussian, float] | None:
    """One latent value f = mean + std·u, with u standard normal, is a problem in u alone.

    None if plain Newton steps do not solve it, which leaves the rare hard row to a line search.
    """
    root, direction = np.ascontiguousarray(prior.root), row[0].copy()
    mean = outcomes.offset.item() + float(direction.dot(prior.mean))
    std = loops.solve_transposed(root, direction)
    if not 0 < std < _LARGEST_LATENT_STD:
        return None
    site, target, weight = outcomes.loss.site, outcomes.target.item(), outcomes.weight.item()
    shock, lowest, settled = 0.0, -math.inf, False
    for _ in range(_PLAIN_STEPS):
        log_density, gradient, curvature = site(mean + std * shock, target)
        height = weight * log_density - shock * shock / 2
        if settled and math.isfinite(height):
            loops.solve(root, direction)
            direction *= shock / std
            sited = stack(root, math.sqrt(weight * curvature) * row)
            return Gaussian(sited, prior.mean + direction), height
        if not height > lowest:
            break
        slope = weight * std * gradient - shock
        step = slope / (1 + weight * curvature * std * std)
        shock, lowest, settled = shock + step, height, slope * step < tolerance
    return None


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
