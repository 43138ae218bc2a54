"""What a fitted model believes about its weights, and about the latent values of rows."""

import numpy as np

from bayesd.core.arrays import Mask, Matrix, cached_rows, column_norms, joined
from bayesd.core.gaussian import Gaussian
from bayesd.core.glm.refit import Batch
from bayesd.core.glm.state import GlmState
from bayesd.core.glm.structure import FLAT_STD, Structure
from bayesd.core.latent import Latent, Normal, Sampled, jointly_normal
from bayesd.core.records import cached_property, record
from bayesd.core.rows import Inputs
from bayesd.core.solution import solve
from bayesd.core.solvers.hamiltonian import Chains, hamiltonian
from bayesd.core.solvers.maps import SharedDesign
from bayesd.core.solvers.newton import newton


@record
class Belief:
    structure: Structure
    state: GlmState

    def map(self, design: Matrix) -> SharedDesign:
        return self.structure.map(design, self.state.seen.origin, self.state.fit.held)

    def at(self, inputs: Inputs) -> SharedDesign:
        return self.map(self.structure.features.design(inputs))

    @cached_property
    def raw_weights(self) -> Matrix:
        """The matrix that turns the stored weights into those of the terms as named."""
        one_class = self.map(np.eye(self.structure.features.size))
        return np.kron(np.eye(one_class.width), one_class.design).astype(np.float64)

    def whiten(self, functionals: Matrix) -> Matrix:
        """The inner products of its columns are the covariances of F·w.

        With H the curvature and E the excess, the covariance is H⁻¹ + H⁻¹EH⁻¹: wider where
        overdispersed rows inform the weights, and unchanged where only the prior does.
        """
        fit = self.state.fit
        whitened = fit.posterior.whiten(functionals)
        if fit.excess is None:
            return whitened
        return np.vstack([whitened, fit.excess @ solve(fit.posterior.root, whitened)])

    def draw(self, count: int, random: np.random.Generator) -> Matrix:
        """Stored weights from the Laplace posterior, one draw a row."""
        posterior = self.state.fit.posterior
        shocks = solve(posterior.root, random.standard_normal((self.structure.size, count)))
        return posterior.mean + shocks.T + self._excess_shocks(count, random)

    def _excess_shocks(self, count: int, random: np.random.Generator) -> Matrix:
        fit = self.state.fit
        if fit.excess is None:
            return np.zeros((count, self.structure.size))
        pulls = random.standard_normal((count, len(fit.excess))) @ fit.excess
        return solve(fit.posterior.root, fit.posterior.whiten(pulls)).T

    def undetermined(self) -> Mask:
        """The weights that a flat prior and the rows leave unbounded."""
        prior = self.structure.written_prior(self.state.tuning.moments, self.state.seen.origin)
        width = self.structure.likelihood.width
        if not prior.flat.any():
            return np.zeros(self.structure.size, dtype=np.bool_)
        standard = np.kron(np.eye(width), prior.rows).astype(np.float64)
        wide = column_norms(self.state.fit.posterior.whiten(standard)) > FLAT_STD / 1e4
        return wide & np.tile(prior.flat, width)

    @cached_property
    def chains(self) -> Chains:
        """Draws from the true posterior over the retained rows."""
        state, random = self.state, np.random.default_rng(1)
        if not state.window:
            return Chains(self.draw(4096, random), 4096.0)
        batch = Batch.of(self.structure, state, state.tuning)
        problem, _ = batch.problem(state.tuning)
        mode = newton(
            problem, problem.best_start(batch.coordinates.unknowns(state.fit.posterior.mean))
        ).point
        found = hamiltonian(problem, Gaussian(problem.curvature_root(problem.latent(mode)), mode))
        draws = batch.coordinates.weights(found.draws)
        return Chains(draws + self._excess_shocks(len(draws), random), found.effective_size)

    def latent(self, inputs: Inputs, *, plug_in: bool) -> Latent:
        """By the Laplace posterior, or with `plug_in` by its mode alone."""
        mode = self.state.fit.posterior.mean
        if self.structure.likelihood.classes is not None:
            return self.under(mode[None], inputs) if plug_in else self._jointly(inputs)
        fit, means, stds = self.state.fit, [], []
        for piece in inputs.pieces(cached_rows(self.structure.size)):
            design = self.at(piece).design
            means.append(piece.log_sizes + design.dot(mode))
            if plug_in:
                stds.append(np.zeros(len(design)))
            elif fit.excess is None:
                stds.append(fit.posterior.std(design))
            else:
                stds.append(column_norms(self.whiten(design)))
        return Normal(joined(means), joined(stds))

    def under(self, weights: Matrix, inputs: Inputs) -> Sampled:
        """By equally likely draws of the stored weights."""

        def draw(block: slice) -> Matrix:
            part = inputs[block]
            return self.at(part).apply(weights) + np.log(part.sizes)[:, None]

        width = self.structure.likelihood.width
        return Sampled(len(inputs), len(weights) * width + self.structure.size, draw)

    def _jointly(self, inputs: Inputs) -> Sampled:
        width, size = self.structure.likelihood.width, self.structure.size

        def describe(block: slice) -> tuple[Matrix, Matrix]:
            design = self.at(inputs[block])
            roots = self.whiten(design.dense()).T.reshape(len(design.design), width, size)
            return design.apply(self.state.fit.posterior.mean), roots

        return jointly_normal(len(inputs), width, size, describe)
