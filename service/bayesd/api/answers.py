"""What the service answers. A quantity that is infinite or undefined is null, with a warning."""

import json
import math
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict

from bayesd.api.problems import Fault
from bayesd.core.model import Caveat, Draws
from bayesd.errors import listing
from bayesd.registry.upload import Outcome
from bayesd.spec import Spec
from bayesd.store.protocol import ModelRecord
from bayesd.tables.columns import Notes

Json = dict[str, Any]
Quantity = float | None
ByClass = Quantity | dict[str, Quantity]

NOT_FINITE = Caveat("not_finite", "Some values are infinite, undefined or too large, so are null.")


class Answer(BaseModel):
    """Describes an answer in OpenAPI. Answers themselves are written straight from arrays."""

    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class Notice(Answer):
    code: str
    detail: str


class Description(Answer):
    name: str
    id: str
    """Fresh for every creation, though names can be used again."""
    spec: Spec | None
    """With every default resolved. Null only if it is damaged in the store."""
    version: int
    """Rises with every change to the posterior."""
    rows: int
    """How many rows were learned, each once whatever its weight."""


class Page(Answer):
    models: list[Description]
    next: str | None
    """Pass it as `after` for the next page. Null on the last."""


class Observed(Answer):
    version: int
    rows: int
    accepted: int
    """How many rows of this request were learned."""
    repeated: int = 0
    """How many were not, since their ids have had their outcomes."""
    skipped: int = 0
    errors: list[Fault] = []
    """Why rows were skipped: the first 100."""
    warnings: list[Notice]


class Interval(Answer):
    level: float
    lower: Quantity
    upper: Quantity


class RowPrediction(Answer):
    """For softmax and Dirichlet models, each quantity is an object by class."""

    mean: ByClass
    """Of the next observation, in the target's own units. For logistic, P(positive)."""
    variance: ByClass
    model_variance: ByClass
    """The part of `variance` that more rows would remove."""
    noise_variance: ByClass
    """The part that they would not."""
    median: Quantity = None
    mode: Quantity = None
    interval: Interval | None = None
    """For the next observation. Like `median` and `mode`, absent for classes."""
    mean_interval: Interval | dict[str, Interval]
    """For the mean function: the confidence band."""
    quantiles: dict[str, Quantity] = {}
    """By probability, when asked for."""
    probability_above: Quantity = None
    label: str | float | bool | None = None
    """For classes: the likeliest."""
    effective_sample_size: Quantity = None
    """Under `mcmc`: how many independent draws the worst-sampled weight is worth."""
    warnings: list[Notice]


class OnePrediction(RowPrediction):
    version: int


class ManyPredictions(Answer):
    version: int
    predictions: list[RowPrediction]
    warnings: list[Notice]


class Noise(Answer):
    std: Quantity
    degrees_of_freedom: Quantity = None
    """Of the predictive Student-t. Absent where the noise is known."""


class Dispersion(Answer):
    """A count with mean μ has variance μ + scale·μ^power."""

    scale: float
    power: float


class Posterior(Answer):
    version: int
    rows: int
    terms: list[str]
    mean: list[Quantity]
    std: list[Quantity]
    covariance: list[list[Quantity]] = []
    noise: Noise | None = None
    """For linear models."""
    classes: list[str] = []
    """For softmax models."""
    dispersion: Dispersion | None = None
    """For Poisson models that learn it."""
    log_evidence: Quantity
    warnings: list[Notice]


class Group(Answer):
    x: dict[str, str | None]
    """Its level of each input. Null where the value was missing."""
    rows: int
    parameters: dict[str, ByClass]
    """Of its posterior, named as in `prior`."""
    mean: ByClass
    """Of its success probability, class probabilities, rate or mean."""
    variance: ByClass
    probability_best: Quantity = None
    """That this parameter is the largest among the groups. Absent for Dirichlet models."""


class GroupPosterior(Answer):
    """For the conjugate kinds."""

    version: int
    rows: int
    groups: list[Group]
    """In order of first appearance."""
    classes: list[str] = []
    """For Dirichlet models."""
    log_evidence: Quantity
    warnings: list[Notice]


class FunctionPosterior(Answer):
    """For Gaussian processes."""

    version: int
    rows: int
    kernel: dict[str, Any]
    """As learned, written as a spec that fixes every hyperparameter."""
    mean: float
    """The latent function's prior mean."""
    noise: Noise | None = None
    log_evidence: Quantity
    points: int
    exact: bool
    """Whether every row is still kept."""
    classes: list[str] = []
    dual: list[Quantity | list[Quantity]] = []
    """The latent mean is `mean` + Σ dualᵢ·k(xᵢ, x). For softmax, each is a list by class."""
    dual_inputs: list[dict[str, float | str | None]] = []
    """The xᵢ."""
    warnings: list[Notice]


AnyPosterior = Posterior | GroupPosterior | FunctionPosterior


class Sample(Answer):
    version: int
    draws: list[list[float | dict[str, float]]]
    terms: list[str] = []
    """For draws of the weights, or of every group."""
    warnings: list[Notice]


class Estimate(Answer):
    version: int
    terms: list[str]
    coefficients: list[Quantity]
    log_likelihood: Quantity
    converged: bool
    rows_used: int
    standard_errors: list[Quantity] = []
    """For `ml`."""
    residual_std: Quantity = None
    """For `ml`: the root of the residual sum of squares over n − d."""
    noise_variance: Quantity = None
    """For `ml`: the residual sum of squares over n."""
    warnings: list[Notice]


class Health(Answer):
    status: str


class _JsonResponse(Response):
    """Its headers are always the same two, so it need not work them out."""

    background = None

    def __init__(self, body: bytes, status: int) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [
            (b"content-length", b"%d" % len(body)),
            (b"content-type", b"application/json"),
        ]


def respond(answer: Json, status: int = 200) -> Response:
    """orjson writes NaN and infinity as null."""
    return _JsonResponse(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY), status)


def notices(caveats: Iterable[Caveat]) -> list[Json]:
    return [{"code": caveat.code, "detail": caveat.detail} for caveat in caveats]


def about_reading(ignored: tuple[str, ...], notes: Notes) -> list[Caveat]:
    caveats = [Caveat(code, detail) for code, detail in notes]
    if ignored:
        names = listing(ignored, 100)
        detail = f"The spec does not name these columns, so they were ignored: {names}."
        caveats.append(Caveat("ignored_columns", detail))
    return caveats


def description(record: ModelRecord) -> Json:
    try:
        spec = json.loads(record.spec)
    except ValueError:
        # A damaged model must still be listed, so that it can be found and deleted.
        spec = None
    return {
        "name": record.name,
        "id": record.id,
        "spec": spec,
        "version": record.version,
        "rows": record.rows,
    }


def observed(outcome: Outcome) -> Json:
    progress = outcome.progress
    answer: Json = {"version": outcome.version, "rows": outcome.rows, "accepted": progress.accepted}
    caveats = about_reading(progress.ignored, progress.notes)
    if progress.repeated:
        answer["repeated"] = progress.repeated
        detail = f"Ids that have had their outcomes, so were passed over: {progress.repeated}."
        caveats.append(Caveat("repeated_ids", detail))
    if progress.skipped:
        answer |= {"skipped": progress.skipped, "errors": list(map(Fault.of, progress.faults))}
        detail = f"Rows skipped: {progress.skipped}. The first was {progress.faults[0]}"
        caveats.append(Caveat("skipped_rows", detail))
    answer["warnings"] = notices(caveats) if caveats else []
    return answer


def report(result: Any) -> Json:
    """A result of the core, whose field names are the contract's. None means "leave out"."""
    answer = _plain(result)
    caveats = list(getattr(result, "caveats", ()))
    if not _is_finite(answer) and all(caveat.code != "not_enough_rows" for caveat in caveats):
        caveats.append(NOT_FINITE)
    return answer | {"warnings": notices(caveats)}


def drawn(draws: Draws) -> Json:
    answer = report(draws)
    if classes := answer.pop("classes", None):
        answer["draws"] = [
            [dict(zip(classes, row, strict=True)) for row in draw] for draw in draws.draws.tolist()
        ]
    return answer


def _plain(result: Any) -> Json:
    answer: Json = {}
    for field in fields(result):
        value = getattr(result, field.name)
        if isinstance(value, np.ndarray):
            answer[field.name] = np.ascontiguousarray(value)
        elif value is None or field.name == "caveats":
            continue
        elif isinstance(value, tuple) and value and is_dataclass(value[0]):
            answer[field.name] = list(map(_plain, value))
        else:
            answer[field.name] = _plain(value) if is_dataclass(value) else value
    return answer


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list):
        return all(map(_is_finite, value))
    if isinstance(value, np.ndarray):
        return bool(np.isfinite(value).all())
    return not isinstance(value, float) or math.isfinite(value)
