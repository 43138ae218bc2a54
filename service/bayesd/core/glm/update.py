"""One step of the stream: the posterior so far is the new rows' prior."""

import math
from dataclasses import replace

import numpy as np

from bayesd.core.arrays import Matrix, Vector
from bayesd.core.factor import stack
from bayesd.core.gaussian import Gaussian, scatter
from bayesd.core.glm.state import Fit, Frozen, GlmState
from bayesd.core.glm.structure import Structure
from bayesd.core.model import Dispersion
from bayesd.core.rows import Rows
from bayesd.core.solution import solve
from bayesd.core.solvers.maps import Dense, SharedDesign
from bayesd.core.solvers.newton import newton
from bayesd.core.solvers.problem import Coordinates, Outcomes, Problem

_TOLERANCE = 1e-4
# Past this, the latent value is the difference of numbers too large to give it any digits.
_LARGEST_LATENT_STD = 1e9


def absorb(structure: Structure, state: GlmState, rows: Rows) -> Fit | None:
    """Each row becomes a Gaussian site, at the new mode. None if that mode cannot be found."""
    fit, outcomes = state.fit, structure.outcomes(rows)
    design = structure.map(structure.features.design(rows.inputs), state.seen.origin, fit.held)
    few = len(rows) * design.width <= structure.size
    step = (_in_latent_space if few else _in_weight_space)(fit.posterior, design, outcomes)
    if step is None:
        return None
    posterior, height = step
    shrinkage = fit.posterior.log_determinant - posterior.log_determinant
    log_evidence = fit.log_evidence + height + shrinkage + structure.log_constant(outcomes)
    excess = with_excess(fit.excess, state.tuning.dispersion, design, outcomes, posterior.mean)
    return Fit(posterior, fit.held, log_evidence, excess) if math.isfinite(log_evidence) else None


def _in_latent_space(
    prior: Gaussian, design: SharedDesign, outcomes: Outcomes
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
        Gaussian(np.eye(count), np.zeros(count)),
    )
    found = newton(problem, problem.best_start(), _TOLERANCE)
    if not found.converged:
        return None
    curvature = outcomes.loss.curvature(problem.latent(found.point))
    root = design.absorb(prior.root, curvature, outcomes.weight)
    mode = prior.mean + solve(prior.root, directions @ found.point)
    return Gaussian(root, mode), problem.value(found.point)


def _in_weight_space(
    prior: Gaussian, design: SharedDesign, outcomes: Outcomes
) -> tuple[Gaussian, float] | None:
    coordinates = Coordinates.of(design, outcomes, prior)
    problem = coordinates.problem(prior)
    found = newton(problem, problem.best_start(), _TOLERANCE)
    if not found.converged:
        return None
    return coordinates.laplace(problem, found.point), problem.value(found.point)


def with_excess(
    root: Matrix | None,
    dispersion: Dispersion | None,
    design: SharedDesign,
    outcomes: Outcomes,
    weights: Vector,
) -> Matrix | None:
    """Adds these rows to the root of Σ (variance − μ)·φφᵀ."""
    if dispersion is None or dispersion.scale == 0:
        return root
    mean = np.exp(outcomes.offset + design.apply(weights))[:, 0]
    rows = design.design * np.sqrt(outcomes.weight * dispersion.excess(mean))[:, None]
    return stack(np.zeros((len(weights),) * 2) if root is None else root, rows)


def widen(structure: Structure, grown: Structure, state: GlmState) -> GlmState:
    """With the new terms and classes of `grown` at their prior."""
    terms, width = grown.features.size, structure.likelihood.width
    old_terms = structure.features.positions_in(grown.features)
    old = (terms * np.arange(width)[:, None] + old_terms).reshape(-1)
    origin = scatter(state.seen.origin, old_terms, terms)
    prior = grown.written_prior(state.tuning.moments, origin)

    if grown.likelihood.width == width:
        new_terms = ~np.isin(np.arange(terms), old_terms)
        posterior = state.fit.posterior.widen(old, prior.gaussian(state.tuning, new_terms))
    else:
        # Every earlier row was evidence against a new class, so only a refit can place it.
        # Until that, the mean serves as its starting point.
        root = prior.gaussian(state.tuning).root
        posterior = Gaussian(root, scatter(state.fit.posterior.mean, old, grown.size))

    def wider(excess: Matrix | None) -> Matrix | None:
        return None if excess is None else scatter(excess, old, grown.size)

    frozen = state.frozen
    if frozen is not None:
        frozen = Frozen(frozen.log_likelihood.widen(old, grown.size), wider(frozen.excess))
    classes = grown.likelihood.classes or ()
    return replace(
        state,
        seen=replace(state.seen, origin=origin, levels=grown.features.levels, classes=classes),
        fit=Fit(posterior, prior.held, state.fit.log_evidence, wider(state.fit.excess)),
        frozen=frozen,
    )
