"""What every kind of model does, and the answers that it gives. NaN in an answer means unknown."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np

from bayesd.core.arrays import Mask, Matrix, Vector
from bayesd.core.distributions import Distribution
from bayesd.core.rows import Inputs, Rows

Method = Literal["laplace", "map", "mcmc"]


@dataclass(frozen=True)
class Caveat:
    """A warning, about the `rows` of a batch or, without them, about the whole answer."""

    code: str
    detail: str
    rows: Mask | None = None


@dataclass(frozen=True)
class Prediction:
    observation: Distribution
    mean_function: Distribution
    mean: Vector
    mode: Vector
    model_variance: Vector
    noise_variance: Vector
    caveats: tuple[Caveat, ...] = ()


@dataclass(frozen=True)
class NoiseSummary:
    std: float
    degrees_of_freedom: float | None


@dataclass(frozen=True)
class WeightSummary:
    terms: tuple[str, ...]
    mean: Vector
    std: Vector
    covariance: Matrix | None
    noise: NoiseSummary
    log_evidence: float
    caveats: tuple[Caveat, ...]


@dataclass(frozen=True)
class Estimator:
    method: Literal["ml", "map", "ridge"]
    penalty: float = 0.0
    standardize: bool = False


@dataclass(frozen=True)
class Estimate:
    terms: tuple[str, ...]
    coefficients: Vector
    log_likelihood: float
    rows_used: int
    converged: bool = True
    standard_errors: Vector | None = None
    residual_std: float | None = None
    noise_variance: float | None = None


@dataclass(frozen=True)
class Draws:
    draws: Matrix
    """One row per draw."""
    terms: tuple[str, ...] | None = None
    caveats: tuple[Caveat, ...] = ()


class Model(Protocol):
    @property
    def state(self) -> Any:
        """All that was learned: frozen dataclasses of arrays and plain values.

        Their field names are part of the checkpoint format.
        """

    def restore(self, state: Any) -> Self:
        """This model with another's `state`."""

    def cost(self, inputs: Inputs | None = None) -> float:
        """Roughly the most operations that one call with these rows can take."""

    def learn(self, rows: Rows) -> Self: ...

    def refit(self) -> Self:
        """Tuned to all the rows so far; `self` if that changes nothing."""

    def predict(self, inputs: Inputs, method: Method = "laplace") -> Prediction: ...

    def sample(self, count: int, random: np.random.Generator, at: Inputs | None = None) -> Draws:
        """Draws of the weights, or of the mean function jointly `at` some rows."""

    def summarise(self, *, covariance: bool = False) -> WeightSummary: ...

    def estimate(self, estimator: Estimator) -> Estimate: ...
