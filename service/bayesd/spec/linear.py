"""The spec of kind `linear`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from bayesd.core import targets
from bayesd.core.linear import LinearModel
from bayesd.core.model import Model
from bayesd.spec.base import Document, Name
from bayesd.spec.priors import NoiseSpec, build_noise, build_prior
from bayesd.spec.regression import RegressionSpec
from bayesd.tables.cells import NumberCells
from bayesd.tables.schema import Column, Schema

_POSITIVE = NumberCells("positive", "The model takes the log of its target.")


class Target(Document):
    """The column to be predicted."""

    name: Name = "y"
    transform: Literal["log"] | None = None
    """With `log`, the model is linear in log y, and still answers in the target's own units."""


class LinearSpec(RegressionSpec):
    """Bayesian linear regression."""

    kind: Literal["linear"]
    target: Annotated[
        Target,
        BeforeValidator(
            lambda value: {"name": value} if isinstance(value, str) else value,
            json_schema_input_type=Name | Target,
        ),
    ] = Target()
    noise: NoiseSpec = "auto"

    @model_validator(mode="after")
    def _columns_differ(self) -> Self:
        self._check_columns(self.target.name)
        return self

    def build(self) -> Model:
        transform = targets.Log() if self.target.transform else targets.Identity()
        return LinearModel.create(
            self.features(), build_prior(self.prior), build_noise(self.noise), transform
        )

    def row_schema(self) -> Schema:
        cells = _POSITIVE if self.target.transform else NumberCells()
        return self._schema(Column(self.target.name, cells))
