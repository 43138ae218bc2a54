"""The model itself: when to update, when to refit, and the answers."""

from collections.abc import Iterator

import numpy as np

from bayesd import limits
from bayesd.core import caveats, guards, loops
from bayesd.core.arrays import blocks, column_norms, quietly
from bayesd.core.features import Features
from bayesd.core.forgetting import Forgetting, Step, advance
from bayesd.core.glm import decay, update
from bayesd.core.glm.belief import Belief
from bayesd.core.glm.estimates import RetainedRows, runaway
from bayesd.core.glm.refit import Batch, refit
from bayesd.core.glm.state import Fit, GlmState, Seen, Tuning
from bayesd.core.glm.structure import Structure
from bayesd.core.likelihoods import Likelihood
from bayesd.core.model import (
    Caveat,
    Draws,
    Estimate,
    Estimator,
    Method,
    Prediction,
    Solver,
    WeightSummary,
)
from bayesd.core.moments import Moments
from bayesd.core.priors import AutoPrior, Prior
from bayesd.core.records import cached_property, record, replace
from bayesd.core.rows import Inputs, Levels, Rows
from bayesd.core.solvers import maximise
from bayesd.core.solvers.conditioning import can_sweep
from bayesd.errors import Fault, TooLarge, Unanswerable, listing

# In operations, as `cost` counts them: the largest refit that is done on the spot, and how much
# refitting each row may pay for while refits are more frequent than they have to be.
_INLINE_REFIT = 6e7
_REFIT_PER_ROW = 1e6
# However few the rows, a solver may take thousands of steps, each with the interpreter's overhead.
_SOLVER_OVERHEAD = 1e7
# Under forgetting, the fresh rows' share of the others at which a refit is due, and overdue.
_DUE, _OVERDUE = 0.5, 3.0
_ALL_FORGOTTEN = 1e-30
_WINDOW_CELLS = 25_000_000


@record
class GlmModel:
    structure: Structure
    window: int
    state: GlmState
    forgetting: Forgetting | None = None

    @classmethod
    @quietly
    def create(
        cls,
        features: Features,
        likelihood: Likelihood,
        prior: Prior | None = None,
        window: int = 100_000,
        forgetting: Forgetting | None = None,
    ) -> "GlmModel":
        structure = Structure(features, likelihood, prior or AutoPrior())
        moments = Moments.empty(len(features.encoders), decaying=forgetting is not None)
        origin = np.zeros(features.size)
        tuning = Tuning(moments, np.zeros(features.group_count), thorough=True)
        written = structure.written_prior(moments, origin)
        seen = Seen(moments, origin, features.levels, likelihood.classes or ())
        state = GlmState(seen, tuning, Fit(written.gaussian(tuning), written.held))
        return cls(structure, window, state, forgetting)

    def restore(self, state: GlmState) -> "GlmModel":
        features = self.structure.features.with_levels(state.seen.levels)
        likelihood = self.structure.likelihood.including(state.seen.classes)
        structure = Structure(features, likelihood, self.structure.prior)
        return replace(self, structure=structure, state=state)

    def known_names(self) -> tuple[Levels, tuple[str, ...]]:
        return self.state.seen.levels, self.state.seen.classes

    def cost(self, inputs: Inputs | None = None, *, learning: bool = False) -> float:
        if inputs is None:
            return self._refit_cost + _SOLVER_OVERHEAD
        width = max(self.structure.likelihood.width, 1)
        size = width * self.structure.features.extended(inputs).size
        return float(width * (len(inputs) + 10) * (size**2 + 50_000)) + learning * self._refit_cost

    @property
    def _refit_cost(self) -> float:
        size = self.structure.size
        return float(len(self.state.window) * (size**2 + 1500) + 3 * size**3)

    # Learning

    @quietly
    def learn(self, rows: Rows) -> "GlmModel":
        aged = advance(self.forgetting, self.state.seen.clock, rows)
        counted = aged.rows.remembered()
        model = self._aged(aged)._grown(aged.rows)
        must_refit = model.structure.likelihood is not self.structure.likelihood
        for piece in counted.pieces(max(model._capacity, 1000)):
            model = model._learn_piece(piece, must_refit=must_refit)
        if must_refit and not counted and model.state.window:
            return model._refitted(quick=True)
        # A new object even if every weight was zero, since those rows are counted too.
        return replace(model) if model is self else model

    def _aged(self, step: Step) -> "GlmModel":
        """With the clock moved on, and the rows so far decayed to match."""
        if self.forgetting is None:
            return self
        structure, state = self.structure, self.state
        if step.decay < 1 and step.decay * state.seen.clock.rows < _ALL_FORGOTTEN:
            parts = structure.features, structure.likelihood, structure.prior
            state = self.create(*parts, self.window, self.forgetting).state
        elif step.decay < 1:
            state = decay.decayed(structure, state, step.decay)
        return replace(self, state=replace(state, seen=replace(state.seen, clock=step.clock)))

    @quietly
    def refit(self, *, quick: bool = False) -> "GlmModel":
        state = self.state
        if state.tuning.rows == state.seen.rows and (quick or state.tuning.thorough):
            return self
        return self._refitted(quick=quick) if state.window else self

    def _refitted(self, *, quick: bool) -> "GlmModel":
        state = self.state if self.forgetting is None else decay.tidied(self.structure, self.state)
        try:
            state = refit(self.structure, state, self._capacity, quick=quick)
        except (np.linalg.LinAlgError, OverflowError) as error:
            raise guards.overflow() from error
        fit = state.fit
        arrays = (
            fit.posterior.root,
            fit.posterior.mean,
            fit.log_evidence,
            state.seen.moments.squares,
        )
        if not all(
            np.isfinite(array).all() for array in (*arrays, 0 if fit.excess is None else fit.excess)
        ):
            raise guards.overflow()
        return replace(self, state=state)

    @property
    def wants_refit(self) -> bool:
        """Each time the rows grow by a quarter, and sooner while that is cheap.

        Sites that were linearised early go stale as the mode moves on.
        """
        state = self.state
        since, retained = state.seen.rows - state.tuning.rows, len(state.window)
        if 4 * since >= retained - since or state.seen.clock.has_turned(_DUE):
            return since > 0
        affordable = since * _REFIT_PER_ROW >= self._refit_cost and 32 * since >= retained
        return affordable or state.seen.moments.outgrew(state.tuning.moments)

    @property
    def _capacity(self) -> int:
        features = self.structure.features
        cells = features.size + len(features.encoders) + self.structure.likelihood.width
        return min(self.window, _WINDOW_CELLS // max(cells, 1))

    def _learn_piece(self, rows: Rows, *, must_refit: bool) -> "GlmModel":
        state, before = self.state, len(self.state.window)
        model = replace(
            self, state=replace(state, seen=self._seeing(rows), window=state.window.plus(rows))
        )
        since = model.state.seen.rows - state.tuning.rows
        # Memory must stay bounded even if the refits asked for fall behind, or nobody runs them.
        overdue = 2 * since > len(model.state.window) or state.seen.clock.has_turned(_OVERDUE)
        worthwhile = model._refit_cost <= _INLINE_REFIT or 4 * len(rows) >= before
        if not (must_refit or overdue or (worthwhile and model.wants_refit)) and (
            fit := update.absorb(self.structure, model.state, rows)
        ):
            return replace(model, state=replace(model.state, fit=fit))
        return model.refit(quick=True)

    def _seeing(self, rows: Rows) -> Seen:
        seen, features = self.state.seen, self.structure.features
        origin, size = seen.origin, rows.inputs.size
        sizes = rows.weight if size is None else rows.weight * size
        if seen.rows == 0 and features.intercept:
            origin = np.append(0.0, features.design(rows.inputs[:1])[0, 1:])
        return replace(
            seen,
            moments=seen.moments.including(rows.inputs.values, rows.weight),
            origin=origin,
            rows=seen.rows + len(rows),
            total_target=seen.total_target + float(rows.weight.dot(rows.target)),
            total_size=seen.total_size + loops.total(sizes),
        )

    def _grown(self, rows: Rows) -> "GlmModel":
        if not rows.tallies and self.structure.features.knows_all(rows.inputs):
            return self
        classes = tuple(name for tally in rows.tallies for name in tally.classes)
        likelihood = self.structure.likelihood.including(classes)
        features = self.structure.features.grown(rows.inputs)
        width, before = likelihood.width, self.structure
        if limits.passes("CLASSES", width, before.likelihood.width):
            cause = f"{width} classes pass the limit of {limits.stated('CLASSES')}"
        elif limits.passes("TERMS", width * features.size, before.size):
            cause = (
                f"{width} classes with {features.size} terms each have used up the model's "
                f"weights: the limit is {limits.stated('TERMS')}"
            )
        else:
            return self._widened(features, likelihood)
        fault = Fault(
            f"{cause}. Group the rare classes or levels; for a target that is a quantity, use kind "
            "linear."
        )
        raise TooLarge(str(fault), [fault])

    def _widened(self, features: Features, likelihood: Likelihood) -> "GlmModel":
        if features is self.structure.features and likelihood is self.structure.likelihood:
            return self
        grown = Structure(features, likelihood, self.structure.prior)
        return replace(self, structure=grown, state=update.widen(self.structure, grown, self.state))

    # Answers

    @cached_property
    def _belief(self) -> Belief:
        return Belief(self.structure, self.state)

    @quietly
    def predict(self, inputs: Inputs, method: Method = "laplace") -> Prediction:
        features, likelihood = self.structure.features, self.structure.likelihood
        model, pooled = self, features.pooling_new_levels(inputs)
        if pooled is not inputs:
            model = self._widened(features.extended(pooled), likelihood)
        belief = model._belief
        chains = belief.chains if method == "mcmc" else None
        latent = (
            belief.under(chains.draws, pooled)
            if chains
            else belief.latent(pooled, plug_in=method == "map")
        )
        found = (
            *self._about_rows(),
            *caveats.about_inputs(features, self.state.seen.moments, inputs),
        )
        prediction = likelihood.predict(latent, self.state.tuning.dispersion)
        if chains:
            prediction = replace(prediction, effective_sample_size=chains.effective_size)
        return replace(prediction, caveats=found) if found else prediction

    def foresee(self, rows: Rows) -> Prediction:
        return self._in_order(rows) if len(rows) > 1 else self.predict(rows.inputs)

    @quietly
    def _in_order(self, rows: Rows) -> Prediction:
        """Softmax has several latent values a row, and overdispersed counts a second factor."""
        features, likelihood, state = self.structure.features, self.structure.likelihood, self.state
        if (
            not can_sweep(state.fit.posterior, likelihood)
            or state.fit.excess is not None
            or any(self._about_rows())
        ):
            return self.predict(rows.inputs)
        model = self._widened(features.grown(rows.inputs), likelihood)
        latent = update.foreseen(model.structure, model.state, rows)
        return likelihood.predict(latent, state.tuning.dispersion)

    @quietly
    def sample(self, count: int, random: np.random.Generator, at: Inputs | None = None) -> Draws:
        features, likelihood = self.structure.features, self.structure.likelihood
        if likelihood.width == 0:
            raise guards.no_class()
        model = self if at is None else self._widened(features.grown(at), likelihood)
        rows = 0 if at is None else len(at)
        guards.check_draws(count, rows, model.structure.size, likelihood.width, by_blocks=True)
        weights = model._belief.draw(count, random)
        if at is None:
            return Draws(weights @ self._belief.raw_weights.T, terms=self.structure.names)
        latent, parts = model._belief.under(weights, at), blocks(rows, model.structure.size)
        values = likelihood.mean(np.concatenate([latent.draw(part) for part in parts], axis=1))
        if not np.isfinite(values).all():
            raise Unanswerable(
                "The posterior is too wide to draw from here. Observe more rows like these."
            )
        found = tuple(caveats.about_inputs(features, self.state.seen.moments, at))
        classes = likelihood.classes
        return Draws(values if classes else values[..., 0], classes, caveats=found)

    @quietly
    def summarise(self, *, covariance: bool = False, dual: bool = False) -> WeightSummary:
        belief, fit, names = self._belief, self.state.fit, self.structure.names
        whitened = belief.whiten(belief.raw_weights)
        found = [*self._about_rows(), *caveats.about_held_terms(self.structure.features, fit.held)]
        if (undetermined := belief.undetermined()).any():
            unbounded = listing(names[weight] for weight in np.flatnonzero(undetermined))
            detail = f"The prior is flat, and the rows so far do not bound {unbounded}."
            found.append(Caveat("not_enough_rows", detail))
        return WeightSummary(
            terms=names,
            mean=belief.raw_weights @ fit.posterior.mean,
            std=column_norms(whitened),
            covariance=whitened.T @ whitened if covariance else None,
            log_evidence=fit.log_evidence,
            classes=self.structure.likelihood.classes,
            dispersion=self.state.tuning.dispersion,
            caveats=tuple(found),
        )

    @quietly
    def estimate(self, estimator: Estimator) -> Estimate:
        if estimator.method == "map":
            return self.refit()._posterior_mode(estimator.solver)
        if not self.state.window:
            raise Unanswerable("No estimate exists: the model has no rows. Observe some first.")
        rows = self.state.window.rows
        recent = rows[max(0, len(rows) - self._capacity) :]
        return RetainedRows(self.structure, recent, self.state.seen.origin).estimate(estimator)

    def _posterior_mode(self, solver: Solver) -> Estimate:
        structure, state, belief = self.structure, self.state, self._belief
        if (undetermined := belief.undetermined()).any():
            raise runaway(structure, undetermined)
        weights, converged, height = state.fit.posterior.mean, True, 0.0
        if state.window:
            # A looser pin leaves the mode where it is, and spares gd and sgd a narrow valley.
            batch = Batch.of(replace(structure, sum_std=1.0), state, state.tuning)
            problem, _ = batch.problem(state.tuning)
            found = maximise(problem, solver)
            weights, converged = batch.coordinates.weights(found.point), found.converged
            height = float(problem.outcomes.log_density(problem.latent(found.point)))
            height += structure.log_constant(problem.outcomes)
        if state.frozen is not None:
            height += state.frozen.log_likelihood.at(weights).value
        return Estimate(
            structure.names,
            belief.raw_weights @ weights,
            log_likelihood=height,
            rows_used=state.seen.rows,
            converged=converged,
            caveats=caveats.about_convergence(converged),
        )

    def _about_rows(self) -> Iterator[Caveat]:
        classes, tuning = self.structure.likelihood.classes, self.state.tuning
        if not tuning.converged:
            # Not a refusal: the row at fault may be learned already, and would block all others.
            detail = (
                "The latest refit stopped short of the posterior's mode, so this may be far off. "
                "Look for a row whose input, count or weight dwarfs the others."
            )
            yield Caveat("not_converged", detail)
        if classes is not None and len(classes) < 2:
            yield caveats.TOO_FEW_CLASSES
        elif self.state.seen.rows == 0 and self.structure.prior.relative:
            yield Caveat("not_enough_rows", "The model has no rows yet, so this is only its prior.")
        elif tuning.dispersion is not None and tuning.freedom <= 2:
            detail = "Too few rows to tell how overdispersed the counts are."
            yield Caveat("not_enough_rows", detail)
