"""Hyperparameters by the evidence, under weak priors that follow the rows' units."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpotri

from bayesd.core.arrays import LONGEST_WITH_GIL, Matrix, Vector
from bayesd.core.gp.exact import cholesky
from bayesd.core.gp.pairs import Pairs
from bayesd.core.gp.process import JITTER, Hyperparameters, Process
from bayesd.core.gp.projected import Projected
from bayesd.core.gp.state import SAMPLE_ROWS, Sample
from bayesd.core.rows import Rows

Role = Literal["noise", "variance", "lengthscale", "period", "shape"]

_LOG_STD: dict[Role, float] = {
    "noise": 2,
    "variance": 2.5,
    "lengthscale": 1.5,
    "period": 2,
    "shape": 1.5,
}
_REACH = 7.0
"""How many of those stds a hyperparameter may move."""
_LATENT_STD = 2.0


@dataclass(frozen=True)
class Slot:
    """One entry of θ. A learned one starts from its `value`, or else from a typical one."""

    role: Role
    value: float | None = None
    learned: bool = True


@dataclass(frozen=True)
class Tuner:
    slots: tuple[Slot, ...]
    mean: float | None = None
    """None if it is learned."""

    @property
    def learns(self) -> bool:
        return self.mean is None or any(slot.learned for slot in self.slots)

    def initial(self) -> Hyperparameters:
        unset = {"noise": 0.3}
        theta = [unset.get(s.role, 1.0) if s.value is None else s.value for s in self.slots]
        return Hyperparameters(np.array(theta), self.mean or 0.0)

    def tune(self, process: Process, rows: Rows, *, quick: bool) -> Hyperparameters:
        search = self._search(process, rows)
        if process.likelihood is None:
            # Find the right peak on a few rows, and only then climb it on all.
            few = Sample.of(rows).rows
            point = Evidence(search, few, few.target[:, None]).best(
                search.starts(), 1 if quick else 3
            )
            if not quick:
                _, point = Evidence(search, rows, rows.target[:, None]).climb(point, quick=False)
            return search.hyper(point)
        # Laplace's evidence with the sites held still is a Gaussian one. Move each in turn.
        point = search.point(search.typical if quick and len(rows) < 30 else process.hyper)
        for turn in range(3 if quick else 20):
            evidence = Evidence(
                search, rows, *_sites(replace(process, hyper=search.hyper(point)), rows)
            )
            earlier, point = point, evidence.climb(point, quick=quick or turn < 2)[1]
            if np.abs(point - earlier).max() < (0.05 if quick else 1e-3):
                break
        return search.hyper(point)

    def _search(self, process: Process, rows: Rows) -> "Search":
        likelihood, weight = process.likelihood, rows.weight
        if likelihood is None:
            average = float(
                rows.target[0] + np.average(rows.target - rows.target[0], weights=weight)
            )
            centre = average if self.mean is None else self.mean
            spread = math.sqrt(np.average((rows.target - centre) ** 2, weights=weight))
            scale = spread or abs(centre) or 1.0
        else:
            level = likelihood.intercept_mean(
                float(weight @ rows.target), float(weight @ rows.inputs.sizes)
            )
            centre, scale = level if self.mean is None else self.mean, _LATENT_STD
        theta = self.initial().theta
        # Heavy rows stand for many, whose noise has averaged out.
        noise = 0.7 * scale * math.sqrt(max(np.median(weight / rows.shares), 1.0))
        for index, value in ((0, noise), *process.kernel.typical(rows.inputs, scale**2)):
            if self.slots[index].value is None:
                theta[index] = np.clip(value, 1e-250, 1e250)
        typical = Hyperparameters(theta, centre)
        return Search(
            self, process, typical, scale, self._narrowing(max(float(rows.shares.sum()), 1.0))
        )

    def _narrowing(self, rows: float) -> Vector:
        """Many free lengthscales can thread a curve through a few noisy rows, and call it exact.

        So those and the noise keep near their typical values until there are rows to spare.
        """
        roles = [slot.role if slot.value is None else None for slot in self.slots if slot.learned]
        crowding = max(roles.count("lengthscale") - 1, 0) / rows
        shares = {
            "noise": 0.5 / math.sqrt(1 + 10 * crowding),
            "lengthscale": 1 / math.sqrt(1 + 20 * crowding),
        }
        return np.array([*(shares.get(role or "", 1.0) for role in roles), 1.0])


@dataclass(frozen=True)
class Search:
    """A point is the learned log θ and then the mean, each from its typical value in prior stds."""

    tuner: Tuner
    process: Process
    typical: Hyperparameters
    scale: float
    narrowing: Vector
    """Each prior's std as a share of the widest. It does not shorten the reach."""

    @property
    def reach(self) -> Vector:
        return _REACH / self.narrowing

    @property
    def learned(self) -> list[int]:
        return [index for index, slot in enumerate(self.tuner.slots) if slot.learned]

    @property
    def stds(self) -> Vector:
        mean = self.scale if self.tuner.mean is None else 0.0
        widest = [_LOG_STD[self.tuner.slots[index].role] for index in self.learned]
        stds: Vector = self.narrowing * np.array([*widest, mean])
        return stds

    def hyper(self, point: Vector) -> Hyperparameters:
        theta, moves = self.typical.theta.copy(), point * self.stds
        theta[self.learned] *= np.exp(moves[:-1])
        return Hyperparameters(theta, self.typical.mean + float(moves[-1]))

    def point(self, hyper: Hyperparameters) -> Vector:
        ratios = hyper.theta[self.learned] / self.typical.theta[self.learned]
        moves: Vector = np.append(np.log(ratios), hyper.mean - self.typical.mean)
        point: Vector = np.clip(np.nan_to_num(moves / self.stds), -self.reach, self.reach)
        return point

    def starts(self) -> Iterator[Vector]:
        """The evidence has a peak for each way to split the targets into signal and noise."""
        slots = [self.tuner.slots[index] for index in self.learned]
        open_roles = [slot.role if slot.value is None else None for slot in slots]
        periods = np.geomspace(4, 0.02, 120) if "period" in open_roles else [1.0]
        lengths = [1.0] if "period" in open_roles else [1.0, 0.3, 0.1, 0.02]
        for length, period, noise in itertools.product(
            lengths, periods, [0.5, 0.07][: len(lengths)]
        ):
            factors = {"lengthscale": length, "period": period, "noise": noise}
            moves = np.log([factors.get(role or "", 1.0) for role in open_roles])
            yield np.append(moves / self.stds[:-1], 0.0)


@dataclass(frozen=True)
class Evidence:
    """Of each column of `targets` as the function plus noise: the rows' own, or else `noise`."""

    search: Search
    rows: Rows
    targets: Matrix
    noise: Matrix | None = None

    def best(self, starts: Iterator[Vector], keep: int) -> Vector:
        """Roughly the highest peak above the current point and the `keep` best of `starts`."""
        distinct = {point.tobytes(): point for point in starts}.values()
        promising = sorted(distinct, key=lambda point: self.cost(point, gradient=False)[0])[:keep]
        current = self.search.point(self.search.process.hyper)
        climbs = (self.climb(point, quick=True) for point in (*promising, current))
        return min(climbs, key=lambda found: found[0])[1]

    def climb(self, start: Vector, *, quick: bool) -> tuple[float, Vector]:
        options = (
            {"maxfun": 40, "ftol": 1e-5} if quick else {"maxfun": 100, "ftol": 1e-11, "gtol": 1e-6}
        )
        if len(self.rows) > SAMPLE_ROWS:
            # Each step now takes up to seconds, and the start is already near the peak.
            options = {"maxfun": 20, "ftol": 1e-6}
        bounds = [(-reach, reach) for reach in self.search.reach]
        found = scipy.optimize.minimize(
            self.cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return float(found.fun), found.x

    def cost(self, point: Vector, *, gradient: bool = True) -> tuple[float, Vector]:
        """Minus the log posterior, and its gradient: ½·tr((C⁻¹ − ααᵀ)·∂C) plus the prior's."""
        search, pairs = self.search, Pairs.all(self.rows.inputs, self.rows.inputs)
        process = replace(search.process, hyper=search.hyper(point))
        theta = process.hyper.theta
        gram = process.kernel(theta, pairs)
        floor = JITTER * gram.diagonal()
        noises = process.noise_variance(self.rows.weight, gram.diagonal())[:, None]
        value, adjoint, mean_slope = float(point @ point) / 2, np.zeros_like(gram), 0.0
        for target, noise in zip(
            self.targets.T, (noises if self.noise is None else self.noise).T, strict=True
        ):
            try:
                # In units of the targets' scale, so that the tolerances do not depend on those.
                root = cholesky(gram / search.scale**2, np.maximum(noise, floor) / search.scale**2)
            except np.linalg.LinAlgError:
                return 1e30, point
            centred = (target - process.hyper.mean) / search.scale
            dual = cho_solve((root, True), centred, check_finite=False)
            value += float(centred @ dual / 2 + np.log(root.diagonal()).sum())
            mean_slope -= float(dual.sum()) / search.scale
            if gradient:
                adjoint += (_inverse(root) - np.outer(dual, dual)) / (2 * search.scale**2)

        slopes = np.zeros(len(theta))
        slopes[0] = (
            2 * adjoint.diagonal() @ np.where(noises[:, 0] > 1.001 * floor, noises[:, 0], 0.0)
        )
        if self.noise is None and (forgotten := float((1 - self.rows.shares).sum())):
            # An aged row is no noisier than a new one: its density is raised to its share.
            value -= forgotten * math.log(process.hyper.noise_std / search.scale)
            slopes[0] -= forgotten
        for index, slope in process.kernel.slopes(theta, pairs) if gradient else ():
            slopes[index] += np.vdot(adjoint, slope)
        total = point + np.append(slopes[search.learned], mean_slope) * search.stds
        return (value, total) if np.isfinite([value, *total]).all() else (1e30, point)


def _inverse(root: Matrix) -> Matrix:
    """(LLᵀ)⁻¹. LAPACK's own routine is quicker, but on many rows would keep the GIL too long."""
    if len(root) ** 3 > LONGEST_WITH_GIL:
        inverse: Matrix = np.linalg.inv(root).astype(np.float64, copy=False)
        return inverse.T @ inverse
    lower: Matrix = dpotri(root, lower=1)[0]
    return lower + np.tril(lower, -1).T


def _sites(process: Process, rows: Rows) -> tuple[Matrix, Matrix]:
    """The Gaussian targets and noise that stand for the rows at the mode, each class apart."""
    outcomes = process.outcomes(rows)
    fitted = Projected.of(process, rows)
    function = (
        fitted.features(process, rows.inputs) @ fitted.posterior.mean.reshape(process.width, -1).T
    )
    latent = outcomes.offset + function
    curvature = outcomes.loss.curvature(latent)
    own = curvature.values * (1 - curvature.coupled * curvature.values)
    noise = 1 / (rows.weight[:, None] * np.maximum(own, 1e-6))
    return process.hyper.mean + function + noise * outcomes.gradient(latent), noise
