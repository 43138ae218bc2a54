"""Bayesian linear regression: y = Φw + noise."""

import math
from collections.abc import Iterator

import numpy as np

from bayesd.core import arrays, caveats, guards, loops, sweeps
from bayesd.core.arrays import Mask, Matrix, Vector, blocks, cached_rows, column_norms, quietly
from bayesd.core.distributions import PerRow, StudentT, variance_factor
from bayesd.core.factor import Factor, stack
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
from bayesd.core.records import cached_property, record, replace
from bayesd.core.rows import Inputs, Levels, Rows
from bayesd.core.solution import Solution
from bayesd.core.targets import Identity, Transform
from bayesd.errors import BadInput, Fault, Unanswerable

# A row lighter than this, beside all the others, may be wild without showing in the answer.
_LIGHTEST_ORIGIN = 1e-12


@record
class Spread:
    """A scale, and the degrees of freedom of the Student-t that goes with it."""

    std: float
    freedom: float


@record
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

    def known_names(self) -> tuple[Levels, tuple[str, ...]]:
        return self.features.levels, ()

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
            data = model._centred(data.settled(), counted)
            posterior = posterior.decayed(step.decay, data.factor.origin)
        if len(counted):
            measured, moments = model._measured(data, counted)
            jacobian = float(counted.weight.dot(self.transform.log_slope(counted.target)))
            data = data.including(measured, moments, loops.total(counted.weight), jacobian)
            posterior = posterior.plus(measured)
        data = replace(data, rows=data.rows + len(rows), clock=step.clock)

        if afresh or (self._is_tuned and posterior.is_stale(data)):
            return model._rebuilt(data)
        if posterior.holds_terms:
            # Rows may wait only if the posterior has shown that they do not overflow.
            data = data.settled()
        if must_catch_up(posterior.prior_share, model.features.size):
            data = data.settled()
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
        return self.features.design(rows.inputs, self.transform.forward(rows.target))

    def _centred(self, data: Data, rows: Rows) -> Data:
        """Measured from the first of `rows` or, under forgetting, from the heaviest."""
        if not (self.features.intercept and len(rows)):
            return data
        at = 0 if self.forgetting is None else int(rows.weight.argmax())
        if rows.weight[at] < _LIGHTEST_ORIGIN * data.weight:
            return data
        origin = self._augmented(rows[at : at + 1])[0]
        origin[0] = 0.0
        return replace(data, factor=data.factor.measured_from(origin))

    def _measured(self, data: Data, rows: Rows) -> tuple[Matrix, Moments]:
        """The rows as both factors take them, and the moments with the rows included."""
        factor, moments, width = data.factor, data.moments, self.features.size + 1
        if len(rows) <= 4 * width + 64:
            measured = factor.measure(self._augmented(rows), rows.weight)
            return measured, moments.including(rows.inputs.values, rows.weight)
        # Many rows are first reduced to a triangle, so that the work is done once and not twice.
        root = np.zeros((width, width))
        for part in rows.pieces(max(cached_rows(width), 4 * width)):
            root = stack(root, factor.measure(self._augmented(part), part.weight))
            moments = moments.including(part.inputs.values, part.weight)
        return root, moments

    def _widened(self, grown: Features) -> "LinearModel":
        if grown is self.features:
            return self
        data = self.state.data.settled()
        factor = data.factor.widen(self.features.positions_in(grown), grown.size)
        state = LinearState(
            replace(data, factor=factor, levels=grown.levels),
            self.state.posterior.widen(self.features, grown, self.prior),
        )
        return replace(self, features=grown, state=state)

    def _rebuilt(self, data: Data) -> "LinearModel":
        data = data.settled()
        try:
            posterior = Posterior.of(self.features, self.prior, self.noise, data)
        except (np.linalg.LinAlgError, OverflowError) as error:
            raise guards.overflow() from error
        return self._checked(LinearState(replace(data, clock=data.clock.tuned()), posterior))

    def _checked(self, state: LinearState) -> "LinearModel":
        # A state that holds an overflow could never recover.
        data, posterior = state.data, state.posterior
        if data.moments.overflowed or not math.isfinite(
            data.factor.misfit + posterior.factor.misfit
        ):
            raise guards.overflow()
        return LinearModel(
            self.features, self.prior, self.noise, self.transform, state, self.forgetting
        )

    # The posterior: weights are Student-t, with scale matrix `_weights.std`²·(RᵀR)⁻¹.

    @cached_property
    def _solution(self) -> Solution:
        data, posterior = self.state.data, self.state.posterior
        # Any one row determines a flat intercept.
        if arrays.count(posterior.flat[self.features.intercept and data.weight > 0 :]):
            return Solution.checking_rank(posterior.factor, data.rows, ~posterior.held)
        return Solution(posterior.factor, ~posterior.held)

    @property
    def _proper_terms(self) -> int:
        posterior = self.state.posterior
        return len(posterior.factor.root) - 1 - arrays.count(posterior.flat)

    @property
    def _freedom(self) -> float:
        """The rows' weight, less what the flat terms have used of it."""
        return self.state.data.weight - (self._solution.rank - self._proper_terms)

    @cached_property
    def _noise(self) -> Spread:
        std, freedom = self.noise.given(self._solution.factor.misfit, self._freedom)
        if tunes_noise(self.prior, self.noise) and freedom > 0:
            tuning = self.state.posterior.tuning
            return Spread(1 / float(tuning.scales[0]), max(freedom - tuning.fitted, 0.0))
        return Spread(std, freedom)

    @property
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
            + self._proper_terms * math.log(posterior.prior_share) / 2
            - solution.log_determinant
            + self.state.data.log_jacobian
        )

    # Answers

    @quietly
    def predict(self, inputs: Inputs, method: Method = "laplace") -> Prediction:
        """The posterior is exact, so `mcmc` has nothing to add to `laplace`."""
        model, pooled = self, self.features.pooling_new_levels(inputs)
        if pooled is not inputs:
            model = self._widened(self.features.extended(pooled))
        features, solution = model.features, model._solution
        described = [
            solution.describe(features.design(piece))
            for piece in pooled.pieces(cached_rows(features.size))
        ]
        both = arrays.joined(described)
        location, std = both[0], both[1]

        if method == "map":
            latent = StudentT(location, 0 * location, math.inf)
            noise = replace(self._noise, freedom=math.inf)
        else:
            weights, noise = self._weights, self._noise
            latent = StudentT(location, weights.std * std, weights.freedom)
        found = (
            *self._about_noise(noise),
            *_about_undetermined(np.isnan(location)),
            *caveats.about_inputs(self.features, self.state.data.moments, inputs),
        )
        prediction = self.transform.predict(latent, noise.std, noise.freedom)
        return replace(prediction, caveats=found) if found else prediction

    def foresee(self, rows: Rows) -> Prediction:
        return self._in_order(rows) if len(rows) > 1 else self.predict(rows.inputs)

    @quietly
    def _in_order(self, rows: Rows) -> Prediction:
        if any(self._about_noise(self._noise)):
            return self.predict(rows.inputs)
        model = self._widened(self.features.grown(rows.inputs))
        if model._solution.blind_spots is not None or not model._solution.rank:
            return self.predict(rows.inputs)
        posterior = model.state.posterior
        pieces = (
            (posterior.measure(model._augmented(piece)), piece.weight)
            for piece in rows.pieces(cached_rows(model.features.size))
        )
        both = sweeps.foresee_linear(posterior.factor.root, pieces)
        location, std = both[0] + posterior.factor.origin[-1], both[1]
        noise_std, freedom = self._noise_before_each(rows, location, std)
        if tunes_noise(self.prior, self.noise):
            latent = StudentT(location, self._weights.std * std, math.inf)
        else:
            latent = StudentT(location, noise_std * std, freedom)
        return self.transform.predict(latent, noise_std, freedom)

    def _noise_before_each(
        self, rows: Rows, location: Vector, std: Vector
    ) -> tuple[PerRow, PerRow]:
        """Each row adds its weight to the freedom, and its standardised error to the misfit."""
        noise = self._noise
        if noise.freedom == math.inf:
            return noise.std, noise.freedom
        freedom = _running(np.add, noise.freedom, rows.weight)
        if tunes_noise(self.prior, self.noise):
            return noise.std, freedom
        errors = (self.transform.forward(rows.target) - location) / np.hypot(rows.weight**-0.5, std)
        misfit = _running(np.hypot, noise.std * math.sqrt(noise.freedom), errors)
        return misfit / np.sqrt(freedom), freedom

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
        data = self.state.data.settled()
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


def _running(combine: np.ufunc, first: float, values: Vector) -> Vector:
    """`first`, combined with all the values before each."""
    totals = np.empty(len(values))
    totals[0], totals[1:] = first, values[:-1]
    return combine.accumulate(totals)


def _about_undetermined(rows: Mask) -> Iterator[Caveat]:
    if arrays.count(rows):
        detail = "The rows so far say nothing about this one, and the prior is flat there."
        yield Caveat("not_enough_rows", detail, rows)
