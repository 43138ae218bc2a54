"""Point estimates for a linear model, from the data's factor alone."""

import math
from dataclasses import dataclass

import numpy as np

from bayesd.core.arrays import Mask, Vector, column_norms
from bayesd.core.factor import Factor
from bayesd.core.features import Features
from bayesd.core.model import Estimate
from bayesd.core.solution import Solution
from bayesd.errors import Unanswerable, listing


@dataclass(frozen=True)
class LeastSquares:
    features: Features
    data: Factor
    rows: int
    weight: float

    def maximum_likelihood(self) -> Estimate:
        solution = Solution.checking_rank(self._some_data(), self.rows)
        coefficients = self.coefficients(solution)
        misfit, freedom = self.data.misfit, self.weight - self.features.size
        residual_std = misfit / math.sqrt(freedom) if freedom > 0 else math.nan
        return Estimate(
            terms=self.features.names,
            coefficients=coefficients,
            log_likelihood=self._log_likelihood(misfit) if freedom > 0 else math.nan,
            rows_used=self.rows,
            standard_errors=residual_std * solution.std(np.eye(self.features.size)),
            residual_std=residual_std,
            noise_variance=misfit * misfit / self.weight,
        )

    def ridge(self, penalty: float, *, standardize: bool) -> Estimate:
        """Minimises ‖y − Φw‖² + λ‖w‖², with a free intercept."""
        data = self._some_data()
        if penalty == 0:
            return self.at(Solution.checking_rank(data, self.rows))
        diagonal = math.sqrt(penalty) * self._penalised_scales(standardize)
        prior = Factor.of(np.diag(np.append(diagonal, 0.0)), data.origin)
        penalised = prior.merge(data)
        if not penalised.root.diagonal()[:-1].all():  # The penalty was lost in rounding.
            return self.at(Solution.checking_rank(penalised, self.rows))
        return self.at(Solution.of(penalised))

    def at(self, solution: Solution) -> Estimate:
        coefficients = self.coefficients(solution)
        shifted = np.zeros(self.features.size)
        shifted[solution.active] = solution.weights
        misfit = math.hypot(*(self.data.root @ np.append(shifted, -1.0)))
        return Estimate(self.features.names, coefficients, self._log_likelihood(misfit), self.rows)

    def coefficients(self, solution: Solution) -> Vector:
        identity = np.eye(self.features.size)
        if (undetermined := solution.undetermined(identity)).any():
            raise Unanswerable(
                f"No unique estimate exists: {explain_undetermined(self.features, undetermined)}"
            )
        return solution.mean(identity)

    def _penalised_scales(self, standardize: bool) -> Vector:
        """What each weight is multiplied by in a penalty: 0 for the intercept."""
        first = int(self.features.intercept)
        scales = np.ones(self.features.size)
        if standardize:
            spread = column_norms(self.data.root[first:, :-1]) / math.sqrt(self.weight)
            scales = np.where(spread > 0, spread, 1.0)
        scales[:first] = 0.0
        return scales

    def _log_likelihood(self, misfit: float) -> float:
        """At the noise that makes it largest, misfit² / n."""
        if misfit == 0 or self.weight == 0:
            return math.nan
        log_variance = 2 * math.log(misfit) - math.log(self.weight)
        return -self.weight / 2 * (math.log(2 * math.pi) + log_variance + 1)

    def _some_data(self) -> Factor:
        if self.weight == 0:
            raise Unanswerable("No estimate exists: the model has no rows. Observe some first.")
        return self.data


def explain_undetermined(features: Features, undetermined: Mask) -> str:
    names = [name for name, unknown in zip(features.names, undetermined, strict=True) if unknown]
    return (
        f"the rows so far do not determine {listing(names)}. There are too few rows, or a term is "
        "constant or a combination of others. Send more varied rows, give each category a "
        "reference level, or use a prior or a penalty."
    )
