"""The batch Laplace posterior, from the retained rows and the frozen ones."""

from dataclasses import dataclass

import numpy as np

from bayesd.core.arrays import Vector
from bayesd.core.factor import stack
from bayesd.core.gaussian import Gaussian, Quadratic
from bayesd.core.glm.state import Fit, Frozen, GlmState, Tuning, Window
from bayesd.core.glm.structure import Structure, WrittenPrior
from bayesd.core.glm.update import with_excess
from bayesd.core.model import Dispersion
from bayesd.core.records import replace
from bayesd.core.rows import Rows
from bayesd.core.solvers.newton import newton
from bayesd.core.solvers.problem import Coordinates, Problem

# On nearly separable rows the evidence alone picks too weak a prior. This keeps its scale near 1.
_LOG_SCALE_STD = 0.5


@dataclass(frozen=True)
class _Effort:
    rounds: int
    scale_tolerance: float
    mode_tolerance: float


_QUICK = _Effort(rounds=4, scale_tolerance=0.02, mode_tolerance=1e-4)
_THOROUGH = _Effort(rounds=60, scale_tolerance=1e-9, mode_tolerance=1e-14)


@dataclass(frozen=True)
class Batch:
    """Everything the model knows, as one problem."""

    prior: WrittenPrior
    frozen: Frozen | None
    coordinates: Coordinates

    @classmethod
    def of(cls, structure: Structure, state: GlmState, tuning: Tuning) -> "Batch":
        rows, origin = state.window.rows, state.seen.origin
        prior = structure.written_prior(tuning.moments, origin)
        design = structure.map(structure.features.design(rows.inputs), origin, prior.held)
        known, _ = _before_the_window(prior, state.frozen, tuning)
        return cls(prior, state.frozen, Coordinates.of(design, structure.outcomes(rows), known))

    def problem(self, tuning: Tuning) -> tuple[Problem, float]:
        """And the part of the log evidence that does not depend on the weights."""
        known, height = _before_the_window(self.prior, self.frozen, tuning)
        return self.coordinates.problem(known), height


def _before_the_window(
    prior: WrittenPrior, frozen: Frozen | None, tuning: Tuning
) -> tuple[Gaussian, float]:
    gaussian = prior.gaussian(tuning)
    if frozen is None:
        return gaussian, gaussian.log_determinant
    free = np.tile(~prior.held, prior.structure.likelihood.width)
    known, height = Quadratic.of(gaussian).plus(frozen.log_likelihood.only(free)).peak()
    return known, height + gaussian.log_determinant


def refit(structure: Structure, state: GlmState, capacity: int, *, quick: bool) -> GlmState:
    """Finds the mode, tunes the prior and the dispersion, and freezes rows beyond `capacity`."""
    seen, likelihood, rows = state.seen, structure.likelihood, state.window.rows
    state = replace(state, window=Window((rows,)))
    centre = likelihood.intercept_mean(seen.total_target, seen.total_size)
    tuning = Tuning(
        seen.moments, state.tuning.log_scales, centre, rows=seen.rows, thorough=not quick
    )
    batch = Batch.of(structure, state, tuning)
    tuning, mode = _tune(batch, tuning, state.fit.posterior.mean, _QUICK if quick else _THOROUGH)

    problem, height = batch.problem(tuning)
    outcomes, latent = problem.outcomes, problem.latent(mode)
    posterior = batch.coordinates.laplace(problem, mode)
    height += problem.value(mode) + structure.log_constant(outcomes)
    known, _ = _before_the_window(batch.prior, state.frozen, tuning)
    fitted = structure.size - float((posterior.whiten(known.root) ** 2).sum())
    freedom = float(outcomes.weight.sum()) - fitted
    dispersion = likelihood.dispersion(latent, outcomes.target, outcomes.weight, freedom)

    held = batch.prior.held
    weights = posterior.mean * np.tile(~held, likelihood.width)
    frozen, kept = state.frozen, rows[max(0, len(rows) - capacity) :]
    if len(rows) > capacity:
        frozen = _freeze(structure, state, rows[: len(rows) - capacity], weights, dispersion)
    excess = (
        None
        if frozen is None or frozen.excess is None
        else stack(0 * frozen.excess, frozen.excess * ~held)
    )
    if dispersion is not None and dispersion.scale > 0:
        design = structure.map(structure.features.design(kept.inputs), seen.origin, held)
        excess = with_excess(excess, dispersion, design, structure.outcomes(kept), weights)
    return GlmState(
        replace(seen, clock=seen.clock.tuned()),
        replace(tuning, dispersion=dispersion, freedom=freedom),
        Fit(posterior, held, height - posterior.log_determinant, excess),
        Window((kept,)),
        frozen,
    )


def _tune(batch: Batch, tuning: Tuning, weights: Vector, effort: _Effort) -> tuple[Tuning, Vector]:
    """The prior's scales and the mode under them, each found in turn."""
    mode = batch.coordinates.unknowns(weights)
    earlier: tuple[Vector, Vector] | None = None
    for remaining in reversed(range(effort.rounds)):
        problem, _ = batch.problem(tuning)
        found = newton(problem, problem.best_start(mode), effort.mode_tolerance)
        mode, tuning = found.point, replace(tuning, converged=found.converged)
        if not (found.converged and remaining and batch.prior.tuned.any()):
            break
        scales = tuning.log_scales
        change = (
            _better_scales(batch.prior, scales, batch.coordinates.laplace(problem, mode)) - scales
        )
        if not np.abs(change).max() >= effort.scale_tolerance:
            break
        # The plain iteration creeps; the secant through the last two goes most of the way at once.
        boost = 1.0 if earlier is None else (scales - earlier[0]) / (earlier[1] - change)
        earlier = scales, change
        leap = change * np.clip(np.nan_to_num(boost, nan=1.0), 0.5, 4.0)
        tuning = replace(tuning, log_scales=scales + np.clip(leap, -1.5, 1.5))
    return tuning, mode


def _better_scales(prior: WrittenPrior, log_scales: Vector, posterior: Gaussian) -> Vector:
    """MacKay's update under the hyperprior: solves ‖v‖²/τ² − γ = log τ / s² for each group.

    v holds the group's standardised weights, and γ is how many of them the rows determine.
    """
    features, width = prior.structure.features, prior.structure.likelihood.width
    standard = np.kron(np.eye(width), prior.rows[prior.tuned]).astype(np.float64)
    groups = np.tile(features.groups[prior.tuned], width)
    left = (posterior.whiten(standard) ** 2).sum(axis=0) * np.exp(-2 * log_scales[groups])
    squares = np.bincount(groups, (standard @ posterior.mean) ** 2, len(log_scales))
    fitted = np.bincount(groups, 1 - left, len(log_scales))

    pull = _LOG_SCALE_STD**-2
    low, high = np.full_like(log_scales, -12.0), np.full_like(log_scales, 12.0)
    for _ in range(45):
        middle = (low + high) / 2
        rises = squares * np.exp(-2 * middle) > fitted + pull * middle
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return low


def _freeze(
    structure: Structure,
    state: GlmState,
    rows: Rows,
    weights: Vector,
    dispersion: Dispersion | None,
) -> Frozen:
    """Held terms stay in, since they may be let go later."""
    design = structure.map(structure.features.design(rows.inputs), state.seen.origin)
    outcomes = structure.outcomes(rows)
    latent = outcomes.offset + design.apply(weights)
    empty = np.zeros((structure.size,) * 2)
    quadratic = Quadratic(
        root=design.absorb(empty, outcomes.loss.curvature(latent), outcomes.weight),
        centre=weights,
        gradient=design.pull_back(outcomes.gradient(latent)),
        value=float(outcomes.log_density(latent)) + structure.log_constant(outcomes),
    )
    earlier = state.frozen
    return Frozen(
        quadratic if earlier is None else earlier.log_likelihood.plus(quadratic),
        with_excess(
            None if earlier is None else earlier.excess, dispersion, design, outcomes, weights
        ),
    )
