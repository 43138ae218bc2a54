"""Point estimates from the retained rows: maximum likelihood, ridge and LASSO."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesd.core.arrays import Mask, Matrix, Vector, column_norms
from bayesd.core.caveats import about_convergence
from bayesd.core.factor import Factor, triangle
from bayesd.core.gaussian import Gaussian
from bayesd.core.glm.structure import Structure
from bayesd.core.least_squares import LeastSquares
from bayesd.core.model import Estimate, Estimator
from bayesd.core.rows import Rows
from bayesd.core.solvers import maximise
from bayesd.core.solvers.maps import SharedDesign
from bayesd.core.solvers.newton import newton, newton_step
from bayesd.core.solvers.problem import Coordinates, Problem
from bayesd.errors import Unanswerable, listing

# Where there is no peak, Newton's steps stay about this long in latent units as the gain vanishes.
_RUNAWAY_STEP = 0.05


@dataclass(frozen=True)
class RetainedRows:
    structure: Structure
    rows: Rows
    origin: Vector

    def estimate(self, estimator: Estimator) -> Estimate:
        structure, outcomes = self.structure, self.structure.outcomes(self.rows)
        classes = structure.likelihood.classes
        if classes is not None and len(classes) < 2:
            raise Unanswerable("No estimate exists: only one class has appeared. Observe another.")
        if estimator.penalty == 0:
            self._columns.full_rank_solution()

        # The solvers' tolerances are in nats, so they are given rows of average weight one.
        unit = float(outcomes.weight.mean())
        ridge, l1 = self._penalties(estimator, unit)
        coordinates = Coordinates.of(
            self._design, replace(outcomes, weight=outcomes.weight / unit), ridge, l1
        )
        problem = coordinates.problem(ridge, l1)
        near = newton(problem, problem.best_start(), tolerance=1e-9).point
        self._check_finite(coordinates, problem, near)
        found = (
            newton(problem, near)
            if estimator.solver == "newton"
            else maximise(problem, estimator.solver)
        )

        names, report = self._report(estimator)
        weights = coordinates.weights(found.point)
        errors = None
        if estimator.method == "ml":
            errors = column_norms(
                coordinates.laplace(problem, found.point).whiten(report)
            ) / math.sqrt(unit)
        height = float(outcomes.log_density(problem.latent(found.point)))
        return Estimate(
            terms=names,
            coefficients=report @ weights,
            log_likelihood=height + structure.log_constant(outcomes),
            rows_used=len(self.rows),
            converged=found.converged,
            standard_errors=errors,
            caveats=about_convergence(found.converged),
        )

    @cached_property
    def _design(self) -> SharedDesign:
        return self.structure.map(self.structure.features.design(self.rows.inputs), self.origin)

    @cached_property
    def _columns(self) -> LeastSquares:
        """The design's own factor, for its rank and its columns' spreads."""
        weight, design = self.rows.weight, self._design.design
        root = triangle(np.pad(design * np.sqrt(weight)[:, None], ((0, 0), (0, 1))))
        factor = Factor(root, np.append(self.origin, 0.0))
        return LeastSquares(self.structure.features, factor, len(weight), float(weight.sum()))

    def _penalties(self, estimator: Estimator, unit: float) -> tuple[Gaussian, Vector | None]:
        width, penalty = self._design.width, estimator.penalty / unit
        scales = self._columns.penalised_scales(estimator.standardize)
        ridge = math.sqrt(2 * penalty) * scales * (estimator.method == "ridge")
        rows = np.diag(np.tile(ridge, width))
        if self.structure.likelihood.classes:
            # What no penalty fixes is known only up to a shift shared by all classes. Pin it.
            unpenalised = penalty * scales == 0
            shared = self._columns.data.root[:-1, :-1][unpenalised] / math.sqrt(unit * width)
            rows = triangle(np.vstack([np.tile(shared, width), rows]))
        l1 = penalty * scales if estimator.method == "lasso" and penalty else None
        return Gaussian(rows, np.zeros(len(rows))), l1

    def _report(self, estimator: Estimator) -> tuple[tuple[str, ...], Matrix]:
        """The names of the coefficients, and the matrix that gives them from the stored weights."""
        structure, terms, width = self.structure, self.structure.features.size, self._design.width
        report = np.kron(np.eye(width), structure.map(np.eye(terms), self.origin).design).astype(
            np.float64
        )
        if structure.likelihood.classes and estimator.method == "ml":
            return structure.names[terms:], report[terms:] - np.tile(report[:terms], (width - 1, 1))
        if structure.likelihood.classes and structure.features.intercept:
            report[::terms] -= report[::terms].mean(axis=0)
        return structure.names, report

    def _check_finite(self, coordinates: Coordinates, problem: Problem, point: Vector) -> None:
        step, gain = newton_step(problem, point)
        if math.isfinite(gain) and np.abs(problem.map.apply(step)).max() < _RUNAWAY_STEP:
            return
        weights = coordinates.weights(step if math.isfinite(gain) else point)
        effects = np.abs(weights.reshape(self._design.width, -1)) * column_norms(
            self._design.design
        )
        raise runaway(self.structure, (effects > 1e-3 * effects.max()).reshape(-1))


def runaway(structure: Structure, weights: Mask) -> Unanswerable:
    names = listing(name for name, runs in zip(structure.names, weights, strict=True) if runs)
    return Unanswerable(
        f"No finite estimate exists: the fit keeps improving as {names} grow without bound. These "
        "terms separate the outcomes: on one side a class never occurs, or every count is zero. "
        "Send rows that overlap, or use map with a proper prior."
    )
