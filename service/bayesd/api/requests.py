"""What clients send, other than specs."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from bayesd.core.model import Method
from bayesd.spec.base import Document, Flag, Integer, Number, invalid

# Cells are checked against the model's own inputs, which no static schema can know.
_CELL = {"type": ["number", "string", "boolean", "null"]}
_ROW = [
    {"type": "object", "additionalProperties": _CELL, "title": "By input name"},
    {"type": "array", "items": _CELL, "title": "In input order"},
]
_MANY = {"type": "array", "items": {"anyOf": _ROW}, "title": "Many rows"}
RowsField = Annotated[
    Any, WithJsonSchema({"anyOf": [*_ROW, _MANY, {**_CELL, "title": "Bare value"}]})
]
Numbers = Annotated[
    Any,
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "array", "items": {"type": "number"}}]}),
]

_Probability = Annotated[float, Field(gt=0, lt=1, allow_inf_nan=False)]
_MOST_QUANTILES = 100


class Observation(Document):
    """One row and its outcome, or a list of each."""

    x: RowsField = None
    y: Numbers
    weight: Numbers = None
    """Weight k counts as k copies of the row. Shaped like `y`."""


class ObserveOptions(Document):
    on_error: Literal["fail", "skip"] = "fail"
    """With `skip`, good rows are learned and the others are reported."""
    stream: bool = False
    """Take a table of any length, and learn its rows as they arrive."""


class PredictOptions(Document):
    """In the query for a table. For a JSON object, in the query or in the object."""

    level: _Probability = 0.95
    """How much probability `interval` and `mean_interval` hold."""
    quantiles: list[_Probability] = Field([], max_length=_MOST_QUANTILES)
    """Asks for the next observation's quantiles at these probabilities, such as 0.1 and 0.9."""
    above: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """Asks for the probability that the next observation is above this."""
    method: Method = "laplace"
    """`map` plugs in the likeliest weights; the others integrate over the posterior."""


class Question(PredictOptions):
    """One row to predict, or a list of them."""

    model_config = Document.model_config | {"strict": True}

    x: RowsField = None


class SampleRequest(Document):
    """Draws of the weights or, with `x`, of the mean function at those rows jointly."""

    n: Annotated[Integer, Field(ge=1)] = 1
    seed: Annotated[Integer, Field(ge=0)] | None = None
    """The same seed at the same version gives the same draws."""
    x: RowsField = None


class EstimateRequest(Document):
    """A point estimate of the weights."""

    method: Literal["ml", "map", "ridge"]
    penalty: Annotated[Number, Field(ge=0)] | None = None
    """λ, for `ridge`."""
    standardize: Flag = False
    """Penalise the weights of columns scaled to unit variance. Coefficients stay in raw units."""

    @model_validator(mode="after")
    def _penalty_goes_with_ridge(self) -> Self:
        penalised = self.method == "ridge"
        if penalised and self.penalty is None:
            raise invalid(f"it is missing. {self.method} needs one, such as 1.", "penalty")
        if not penalised and (self.penalty or self.standardize):
            field = "penalty" if self.penalty else "standardize"
            raise invalid(f"{self.method} has no penalty. Leave this out, or use ridge.", field)
        return self


class PosteriorOptions(Document):
    covariance: bool = False
    """Include the weights' covariance matrix."""


class PageOptions(Document):
    prefix: str = ""
    """Only names that start with this."""
    after: str = ""
    """The `next` of the page before."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
