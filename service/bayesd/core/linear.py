"""Bayesian linear regression: y = Φw + noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesd.core import caveats, guards
from bayesd.core.arrays import Mask, Matrix, blocks, column_norms, quietly
from bayesd.core.distributions import StudentT, variance_factor
from bayesd.core.factor import Factor
from bayesd.core.features import Features
from bayesd.core.forgetting import Forgetting, advance, must_catch_up
from bayesd.core.least_squares import LeastSquares, explain_undetermined
from bayesd.core.linear_state import Data, LinearState, Posterior, tunes_noise
from bayesd.core.model import (
    Caveat,
    Draws,
    Estimate,
    Estimator,
    Method,
    NoiseSummary,
    Prediction,
    WeightSummary,
)
from bayesd.core.moments import Moments
from bayesd.core.priors import AutoPrior, KnownNoise, Noise, Prior, UnknownNoise
from bayesd.core.rows import Inputs, Rows
from bayesd.core.solution import Solution
from bayesd.core.targets import Identity, Transform
from bayesd.errors import BadInput, Fault, Unanswerable

# A row lighter than this, beside all the others, may be wild without showing in the answer.
_LIGHTEST_ORIGIN = 1e-12


@dataclass(frozen=True)
class Spread:
    """A scale, and the degrees of freedom of the Student-t that goes with it."""

    std: float
    freedom: float


@dataclass(frozen=True)
class LinearModel:
    features: Features
    prior: Prior
    noise: Noise
    transform: Transform
    state: LinearState
    forgetting: Forgetting | None = None

    wants_refit = False

    @classmethod
    @quietly
    def create(
        cls,
        features: Features,
        prior: Prior | None = None,
        noise: Noise | None = None,
        transform: Transform | None = None,
        forgetting: Forgetting | None = None,
    ) -> "LinearModel":
        prior, noise = prior or AutoPrior(), noise or UnknownNoise()
        moments = Moments.empty(len(features.encoders), decaying=forgetting is not None)
        data = Data(Factor.empty(features.size), moments, features.levels)
        state = LinearState(data, Posterior.of(features, prior, noise, data))
        if not np.isfinite(state.posterior.factor.root).all():
            detail = "it overflows beside this noise. Bring their sizes nearer to each other."
            raise BadInput.of(Fault(detail, "prior"))
        return cls(features, prior, noise, transform or Identity(), state, forgetting)

    def restore(self, state: LinearState) -> "LinearModel":
        return replace(self, features=self.features.with_levels(state.data.levels), state=state)

    def cost(self, inputs: Inputs | None = None, *, learning: bool = False) -> float:
        rows, terms = 0, self.features.size
        if inputs is not None:
            rows, terms = len(inputs), self.features.extended(inputs).size
        return float((terms + 10) ** 2 * (rows + 10 * terms))

    # Learning

    @quietly
    def learn(self, rows: Rows) -> "LinearModel":
        step = advance(self.forgetting, self.state.data.clock, rows)
        model = self._widened(self.features.grown(step.rows.inputs))
        data, posterior = model.state.data, model.state.posterior
        counted = step.rows.remembered()
        if step.decay < 1:
            data = data.decayed(step.decay)
        afresh = data.weight == 0
        if afresh or step.decay < 1:
            data = model._centred(data, counted)
            posterior = posterior.decayed(step.decay, data.factor.origin)
        for block in blocks(len(counted), model.features.size):
            part = counted[block]
            augmented = model._augmented(part)
            data = model._including(data, part, augmented)
            posterior = posterior.absorb(augmented, part.weight)
        data = replace(data, rows=data.rows + len(rows), clock=step.clock)

        if afresh or (self._is_tuned and posterior.is_stale(data)):
            return model._rebuilt(data)
        if must_catch_up(posterior.prior_share, model.features.size):
            posterior = posterior.restored(model.features, self.prior, data)
        return model._checked(LinearState(data, posterior))

    @quietly
    def refit(self, *, quick: bool = False) -> "LinearModel":
        data, posterior = self.state.data, self.state.posterior
        if (self._is_tuned and posterior.tuning.rows != data.rows) or posterior.prior_share < 1:
            return self._rebuilt(data)
        return self

    @property
    def _is_tuned(self) -> bool:
        return isinstance(self.prior, AutoPrior) or tunes_noise(self.prior, self.noise)

    def _augmented(self, rows: Rows) -> Matrix:
        design = self.features.design(rows.inputs)
        return np.column_stack([design, self.transform.forward(rows.target)])

    def _centred(self, data: Data, rows: Rows) -> Data:
        """Measured from the first of `rows` or, under forgetting, from the heaviest."""
        if not (self.features.intercept and len(rows)):
            return data
        at = 0 if self.forgetting is None else int(rows.weight.argmax())
        if rows.weight[at] < _LIGHTEST_ORIGIN * data.weight:
            return data
        origin = np.append(0.0, self._augmented(rows[at : at + 1])[0, 1:])
        return replace(data, factor=data.factor.measured_from(origin))

    def _including(self, data: Data, rows: Rows, augmented: Matrix) -> Data:
        return replace(
            data,
            factor=data.factor.absorb(augmented, rows.weight),
            moments=data.moments.including(rows.inputs.values, rows.weight),
            weight=data.weight + float(rows.weight.sum()),
            log_jacobian=data.log_jacobian
            + float(rows.weight @ self.transform.log_slope(rows.target)),
        )

    def _widened(self, grown: Features) -> "LinearModel":
        if grown is self.features:
            return self
        data = self.state.data
        factor = data.factor.widen(self.features.positions_in(grown), grown.size)
        state = LinearState(
            replace(data, factor=factor, levels=grown.levels),
            self.state.posterior.widen(self.features, grown, self.prior),
        )
        return replace(self, features=grown, state=state)

    def _rebuilt(self, data: Data) -> "LinearModel":
        try:
            posterior = Posterior.of(self.features, self.prior, self.noise, data)
        except (np.linalg.LinAlgError, OverflowError) as error:
            raise guards.overflow() from error
        return self._checked(LinearState(replace(data, clock=data.clock.tuned()), posterior))

    def _checked(self, state: LinearState) -> "LinearModel":
        # LAPACK reports success on overflow, and a state that holds it could never recover.
        arrays = (state.data.factor.root, state.data.moments.squares, state.posterior.factor.root)
        if not all(np.isfinite(array).all() for array in arrays):
            raise guards.overflow()
        return replace(self, state=state)

    # The posterior: weights are Student-t, with scale matrix `_weights.std`²·(RᵀR)⁻¹.

    @cached_property
    def _solution(self) -> Solution:
        data, posterior = self.state.data, self.state.posterior
        # Any one row determines a flat intercept.
        if posterior.flat[int(self.features.intercept and data.weight > 0) :].any():
            return Solution.checking_rank(posterior.factor, data.rows, ~posterior.held)
        return Solution.of(posterior.factor, ~posterior.held)

    @cached_property
    def _freedom(self) -> float:
        """The rows' weight, less what the flat terms have used of it."""
        posterior = self.state.posterior
        proper = int((~(posterior.flat | posterior.held)).sum())
        return self.state.data.weight - (self._solution.rank - proper)

    @cached_property
    def _noise(self) -> Spread:
        std, freedom = self.noise.given(self._solution.factor.misfit, self._freedom)
        if tunes_noise(self.prior, self.noise) and freedom > 0:
            tuning = self.state.posterior.tuning
            return Spread(1 / float(tuning.scales[0]), max(freedom - tuning.fitted, 0.0))
        return Spread(std, freedom)

    @cached_property
    def _weights(self) -> Spread:
        if not tunes_noise(self.prior, self.noise):
            return self._noise
        untouched = self.state.data.weight == 0
        std = 1 / float(self.state.posterior.tuning.scales[0]) if untouched else self._noise.std
        return Spread(std, math.inf)

    def _log_evidence(self) -> float:
        solution, noise, posterior = self._solution, self.noise, self.state.posterior
        if solution.blind_spots is not None:
            return math.nan
        if tunes_noise(self.prior, noise):
            noise = KnownNoise(self._weights.std)
        return (
            noise.log_marginal(solution.factor.misfit, self._freedom)
            + posterior.prior_log_determinant
            + int((~(posterior.flat | posterior.held)).sum()) * math.log(posterior.prior_share) / 2
            - solution.log_determinant
            + self.state.data.log_jacobian
        )

    # Answers

    @quietly
    def predict(self, inputs: Inputs, method: Method = "laplace") -> Prediction:
        """The posterior is exact, so `mcmc` has nothing to add to `laplace`."""
        pooled = self.features.pooling_new_levels(inputs)
        model = self._widened(self.features.extended(pooled))
        location, std = np.empty(len(inputs)), np.empty(len(inputs))
        for block in blocks(len(inputs), model.features.size):
            design = model.features.design(pooled[block])
            location[block], std[block] = model._solution.mean(design), model._solution.std(design)

        if method == "map":
            latent = StudentT(location, 0 * location, math.inf)
            noise = replace(self._noise, freedom=math.inf)
        else:
            latent = StudentT(location, self._weights.std * std, self._weights.freedom)
            noise = self._noise
        found = (
            *self._about_noise(noise),
            *_about_undetermined(np.isnan(location)),
            *caveats.about_inputs(self.features, self.state.data.moments, inputs),
        )
        return replace(self.transform.predict(latent, noise.std, noise.freedom), caveats=found)

    @quietly
    def sample(self, count: int, random: np.random.Generator, at: Inputs | None = None) -> Draws:
        model = self if at is None else self._widened(self.features.grown(at))
        size = model.features.size
        guards.check_draws(count, 0 if at is None else len(at), size, by_blocks=True)
        solution, weights = model._solution, self._weights
        shocks = weights.std * random.standard_normal((count, solution.rank))
        if 0 < weights.freedom < math.inf:
            shocks /= np.sqrt(random.chisquare(weights.freedom, (count, 1)) / weights.freedom)
        designs = (
            [np.eye(size)]
            if at is None
            else (model.features.design(at[block]) for block in blocks(len(at), size))
        )
        values = np.hstack(
            [solution.mean(each) + shocks @ solution.whiten(each) for each in designs]
        )
        if at is not None:
            values = self.transform.mean_function(values, self._noise.std)
        if not np.isfinite(values).all():
            raise Unanswerable(
                "The posterior is still too wide to draw from. Observe more rows, or create the "
                "model with a prior std and a noise std."
            )
        if at is None:
            return Draws(values, terms=self.features.names)
        found = caveats.about_inputs(self.features, self.state.data.moments, at)
        return Draws(values, caveats=tuple(found))

    @quietly
    def summarise(self, *, covariance: bool = False, dual: bool = False) -> WeightSummary:
        identity, solution, noise = np.eye(self.features.size), self._solution, self._noise
        factor = self._weights.std * math.sqrt(variance_factor(self._weights.freedom))
        whitened = factor * solution.whiten(identity)
        found = [
            *self._about_noise(noise),
            *caveats.about_held_terms(self.features, self.state.posterior.held),
        ]
        if (undetermined := solution.undetermined(identity)).any():
            detail = explain_undetermined(self.features, undetermined)
            found.append(Caveat("not_enough_rows", f"Some weights are unknown: {detail}"))
        return WeightSummary(
            terms=self.features.names,
            mean=solution.mean(identity),
            std=np.where(undetermined, np.nan, column_norms(whitened)),
            covariance=(
                np.where(undetermined | undetermined[:, None], np.nan, whitened.T @ whitened)
                if covariance
                else None
            ),
            noise=NoiseSummary(noise.std, noise.freedom if noise.freedom < math.inf else None),
            log_evidence=self._log_evidence(),
            caveats=tuple(found),
        )

    @quietly
    def estimate(self, estimator: Estimator) -> Estimate:
        data = self.state.data
        problem = LeastSquares(self.features, data.factor, data.rows, data.weight)
        if estimator.method == "map":
            found = problem.at(self._solution, estimator.solver)
        else:
            found = problem.estimate(estimator)
        return replace(found, log_likelihood=found.log_likelihood + data.log_jacobian)

    def _about_noise(self, noise: Spread) -> Iterator[Caveat]:
        if noise.freedom <= 2 or math.isnan(noise.std):
            yield Caveat(
                "not_enough_rows",
                "Too few rows, counted by weight, to tell how large the noise is. Variances are "
                "null until there are more.",
            )
        elif noise.std == 0:
            yield Caveat(
                "no_noise", "Every row so far fits exactly, so the noise is taken as zero."
            )


def _about_undetermined(rows: Mask) -> Iterator[Caveat]:
    if rows.any():
        detail = "The rows so far say nothing about this one, and the prior is flat there."
        yield Caveat("not_enough_rows", detail, rows)
