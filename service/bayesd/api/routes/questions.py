"""Routes that ask a model something, and change nothing."""

import asyncio
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter

from bayesd import limits
from bayesd.api import answers, examples
from bayesd.api.body import Body, parse_body
from bayesd.api.dependencies import NO_QUERY, CurrentModel, RawBody
from bayesd.api.openapi import gives, problems, takes
from bayesd.api.predictions import by_row
from bayesd.api.requests import (
    EstimateRequest,
    PosteriorOptions,
    PredictOptions,
    Question,
    SampleRequest,
    beside_x,
)
from bayesd.core.model import Estimator
from bayesd.core.rows import Inputs
from bayesd.errors import BadInput, TooLarge
from bayesd.registry.compute import OPERATIONS_PER_BYTE, compute, read_records
from bayesd.registry.history import Snapshot
from bayesd.spec.base import validate
from bayesd.tables.records import Reader
from bayesd.tables.schema import Batch, Schema
from bayesd.tables.shaped import is_many, read_shaped, refuse_flat_row

router = APIRouter(prefix="/v1/models", tags=["Asking"], responses=problems(404, 422, 503))

_QUESTION = TypeAdapter(Question)
_SAMPLE = TypeAdapter(SampleRequest)
_ESTIMATE = TypeAdapter(EstimateRequest)

_MCMC_STEPS = 1000
_WRITING_A_NUMBER = 20 * OPERATIONS_PER_BYTE


@router.post(
    "/{name}/predict",
    response_model=answers.OnePrediction | answers.ManyPredictions,
    responses=gives(examples.PREDICTED) | problems(408, 413, 415),
    openapi_extra=takes(Question, examples.QUESTIONS, tables=examples.ASKED_TABLE),
)
async def predict(
    model: CurrentModel, body: RawBody, options: Annotated[PredictOptions, Query()]
) -> Response:
    """The distribution of the next observation: a flat object for one row, a list for many."""
    schema, many = model.schema.without_outcomes, True
    if reader := await body.table_reader(schema):
        inputs, ignored = await _read_table(body, reader, schema)
    else:
        document = await body.json()
        refuse_flat_row(schema, document, Question.model_fields)
        merged = options.model_dump() | document if isinstance(document, dict) else document
        options = question = validate(_QUESTION, merged)
        inputs, ignored, many = await _read_x(schema, question), (), is_many(question.x)
    _check_count(len(inputs))
    head = model.head

    def answer() -> Response:
        rows = by_row(head.model.predict(inputs, options.method), options)
        if not many:
            return answers.respond({"version": head.version, **rows[0]})
        warnings = answers.notices(answers.about_ignored(ignored))
        return answers.respond({"version": head.version, "predictions": rows, "warnings": warnings})

    numbers = len(inputs) * (12 + len(options.quantiles))
    sampling = head.model.cost() * _MCMC_STEPS if options.method == "mcmc" else 0
    return await compute(head.model.cost(inputs) + sampling + _WRITING_A_NUMBER * numbers, answer)


@router.get("/{name}/posterior", response_model=answers.AnyPosterior)
async def read_posterior(
    model: CurrentModel, options: Annotated[PosteriorOptions, Query()]
) -> Response:
    """What the model has learned so far."""
    return await posterior_of(model.head, options)


@router.post(
    "/{name}/sample",
    response_model=answers.Sample,
    dependencies=[NO_QUERY],
    responses=problems(408, 409, 413, 415),
    openapi_extra=takes(SampleRequest, examples.SAMPLES, required=False),
)
async def sample(model: CurrentModel, body: RawBody) -> Response:
    """Draws from the posterior: of the weights, or with `x` of the mean function."""
    request = validate(_SAMPLE, parse_body((await body.whole()).rstrip() or b"{}"))
    at = None if request.x is None else await _read_x(model.schema, request)
    if (numbers := request.n * (1 if at is None else len(at))) > limits.DRAWN_VALUES:
        raise TooLarge(
            f"n times the rows of x can be at most {limits.DRAWN_VALUES}. Ask for fewer."
        )
    head, random = model.head, np.random.default_rng(request.seed)
    cost = request.n * head.model.cost(at) + _WRITING_A_NUMBER * numbers

    def answer() -> Response:
        draws = (model.spec.build() if request.prior else head.model).sample(request.n, random, at)
        return answers.respond({"version": head.version, **answers.drawn(draws)})

    return await compute(cost, answer)


@router.post(
    "/{name}/estimate",
    response_model=answers.Estimate,
    dependencies=[NO_QUERY],
    responses=problems(408, 409, 413, 415),
    openapi_extra=takes(EstimateRequest, examples.ESTIMATES),
)
async def estimate(model: CurrentModel, body: RawBody) -> Response:
    """A point estimate of the weights, from all the rows so far."""
    request = validate(_ESTIMATE, await body.json())
    estimator = Estimator(
        request.method, request.penalty or 0.0, request.standardize, request.solver
    )
    head = model.head
    # How long a solver will iterate cannot be told beforehand.
    return await asyncio.to_thread(lambda: _report(head, head.model.estimate(estimator)))


async def posterior_of(head: Snapshot, options: PosteriorOptions) -> Response:
    def answer() -> Response:
        return _report(head, head.model.summarise(**options.model_dump()), rows=head.rows)

    return await compute(head.model.cost(), answer)


def _report(head: Snapshot, result: Any, **more: Any) -> Response:
    return answers.respond({"version": head.version, **more, **answers.report(result)})


async def _read_x(schema: Schema, request: Question | SampleRequest) -> Inputs:
    x, sizes = request.x, beside_x(request)
    cells = len(schema.inputs) * len(x) if is_many(x) else 0
    return _inputs_of(
        await compute(_WRITING_A_NUMBER * cells, lambda: read_shaped(schema, x, sizes))
    )


async def _read_table(body: Body, reader: Reader, schema: Schema) -> tuple[Inputs, tuple[str, ...]]:
    """Its rows, and the columns that were ignored."""
    parts, count = [], 0
    ignored: dict[str, None] = {}
    async for records in body.records(reader):
        count += len(records)
        _check_count(count)
        schema.check_size(count)
        for piece in records.pieces(len(schema.columns)):
            batch = await read_records(reader, piece)
            parts.append(_inputs_of(batch))
            ignored.update(dict.fromkeys(batch.ignored))
    if not parts:
        raise BadInput("The body holds no rows. Send at least one.")
    return Inputs.concatenate(parts), tuple(ignored)


def _inputs_of(batch: Batch) -> Inputs:
    if batch.faults:
        raise BadInput.of(*batch.faults)
    return batch.rows.inputs


def _check_count(rows: int) -> None:
    if rows > limits.PREDICTED_ROWS:
        raise TooLarge(f"One request predicts at most {limits.PREDICTED_ROWS} rows. Split it.")
