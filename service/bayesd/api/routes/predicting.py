"""The route that predicts."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter

from bayesd import limits
from bayesd.api import answers, examples
from bayesd.api.accept import TABLES, table_format
from bayesd.api.body import Body
from bayesd.api.dependencies import CurrentModel, RawBody
from bayesd.api.keys import require_write
from bayesd.api.openapi import gives, problems, takes
from bayesd.api.predictions import Predictions
from bayesd.api.requests import PredictOptions, PredictQuery, Question, SampleRequest, beside_x
from bayesd.core.rows import Inputs
from bayesd.errors import BadInput, TooLarge
from bayesd.registry.compute import OPERATIONS_PER_BYTE, compute, read_records
from bayesd.registry.live import LiveModel
from bayesd.spec.base import validate
from bayesd.tables.columns import Notes, noted
from bayesd.tables.records import Reader, pieces
from bayesd.tables.schema import Batch, Schema
from bayesd.tables.shaped import is_many, read_shaped, refuse_flat_row

router = APIRouter(prefix="/v1/models", tags=["Asking"], responses=problems(404, 422, 503))

WRITING_A_NUMBER = 20 * OPERATIONS_PER_BYTE

_QUESTION = TypeAdapter(Question)
_MCMC_STEPS = 1000


@router.post(
    "/{name}/predict",
    response_model=answers.OnePrediction | answers.ManyPredictions,
    responses=gives(examples.PREDICTED, *TABLES) | problems(408, 413, 415, 429, 507),
    openapi_extra=takes(Question, examples.QUESTIONS, tables=examples.ASKED_TABLE),
)
async def predict(
    model: CurrentModel,
    body: RawBody,
    query: Annotated[PredictQuery, Query()],
) -> Response:
    """The distribution of the next observation: a flat object for one row, a list for many."""
    schema = model.schema.without_outcomes
    ids: tuple[str, ...] = ()
    options: PredictOptions = query
    if reader := await body.table_reader(schema, query.of_table):
        (inputs, ignored, notes), many = await _read_table(model, body, reader), True
    else:
        document = await body.json()
        refuse_flat_row(schema, document, Question.model_fields)
        if options.model_fields_set and isinstance(document, dict):
            document = query.model_dump(include=set(PredictOptions.model_fields)) | document
        options = question = validate(_QUESTION, document)
        if question.id is not None:
            require_write(body.scope)
        batch = await read_x(model, schema, question)
        inputs, many, ids = batch.rows.inputs, is_many(question.x), batch.ids
        ignored, notes = batch.ignored, batch.table.notes
        many |= isinstance(question.id, list)
    _check_count(len(inputs))
    head = model.head

    def predicted() -> Predictions:
        prediction = head.model.predict(inputs, options.method)
        # Only a JSON answer about many rows has a place for warnings about them all.
        if notes and (not many or table_format(body.header(b"accept"))):
            caveats = (*prediction.caveats, *answers.about_reading((), notes))
            prediction = replace(prediction, caveats=caveats)
        return Predictions.of(prediction, options, head.calibration)

    def answer(version: int, rows: list[answers.Json]) -> Response:
        if not many:
            return answers.respond({"version": version, **rows[0]})
        warnings = answers.notices(answers.about_reading(ignored, notes))
        return answers.respond({"version": version, "predictions": rows, "warnings": warnings})

    writing = WRITING_A_NUMBER * len(inputs) * (12 + len(options.quantiles))
    sampling = head.model.cost() * _MCMC_STEPS if options.method == "mcmc" else 0
    cost = head.model.cost(inputs) + sampling + writing
    if not ids and (media_type := table_format(body.header(b"accept"))):
        return await compute(cost, lambda: _as_table(predicted(), head.version, media_type))
    if not ids:
        return await compute(cost, lambda: answer(head.version, predicted().by_row()))
    rows = await compute(cost, lambda: predicted().by_row())
    fresh = [{"version": head.version, **row} for row in rows]
    first = await _remember(model, ids, inputs, options, fresh)
    version = min(row.pop("version") for row in first)
    return await compute(writing, lambda: answer(version, first))


def _as_table(predictions: Predictions, version: int, media_type: str) -> Response:
    from bayesd.api import prediction_tables  # pyarrow would slow every start.

    content = prediction_tables.write(predictions, version, media_type)
    return Response(content, headers={"Bayesd-Version": str(version)}, media_type=media_type)


async def _remember(
    model: LiveModel,
    ids: tuple[str, ...],
    inputs: Inputs,
    options: PredictOptions,
    rows: list[answers.Json],
) -> list[answers.Json]:
    asked = options.model_dump(include=set(PredictOptions.model_fields))
    records = inputs.records([column.name for column in model.schema.inputs])
    requests = [(asked, *row) for row in zip(records, inputs.sizes.tolist(), strict=True)]
    return await model.waitlist.remember(ids, inputs, requests, rows)


async def read_x(model: LiveModel, schema: Schema, request: Question | SampleRequest) -> Batch:
    x, sizes = request.x, beside_x(request)
    cells = len(schema.inputs) * len(x) if is_many(x) else 0
    batch = await compute(WRITING_A_NUMBER * cells, lambda: read_shaped(schema, x, sizes))
    return _whole(await model.lexicon.respell(batch))


async def _read_table(
    model: LiveModel, body: Body, reader: Reader
) -> tuple[Inputs, tuple[str, ...], Notes]:
    """Its rows, the columns that were ignored, and what was taken for granted."""
    schema, speller = model.schema.without_outcomes, model.lexicon.speller()
    notes: Notes = ()
    parts, count = [], 0
    ignored: dict[str, None] = {}
    async for records in body.records(reader):
        count += len(records)
        _check_count(count)
        schema.check_size(count)
        for piece in pieces(records, len(schema.columns)):
            batch = await model.lexicon.respell(await read_records(reader, piece), speller)
            parts.append(_whole(batch).rows.inputs)
            ignored.update(dict.fromkeys(batch.ignored))
            notes = noted(notes, batch.table.notes)
    if not parts:
        raise BadInput("The body holds no rows. Send at least one.")
    inputs = parts[0] if len(parts) == 1 else await asyncio.to_thread(Inputs.concatenate, parts)
    return inputs, tuple(ignored), notes


def _whole(batch: Batch) -> Batch:
    if batch.faults:
        raise BadInput.of(*batch.faults)
    return batch


def _check_count(rows: int) -> None:
    if rows > limits.PREDICTED_ROWS:
        most = limits.stated("PREDICTED_ROWS")
        raise TooLarge(f"One request predicts at most {most} rows. Split it.")
