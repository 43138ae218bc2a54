"""The spec of kind `linear`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from bayesd.core import targets
from bayesd.core.linear import LinearModel
from bayesd.core.model import Model
from bayesd.spec.base import Name
from bayesd.spec.model import Target, named
from bayesd.spec.priors import NoiseSpec, build_noise, build_prior
from bayesd.spec.regression import RegressionSpec
from bayesd.tables.cells import Cells, NumberCells
from bayesd.tables.schema import Role

_POSITIVE = NumberCells("positive", "The model takes the log of its target.")


class LinearTarget(Target):
    """The column to be predicted."""

    transform: Literal["log"] | None = None
    """With `log`, the model is linear in log y, and still answers in the target's own units."""

    def cells(self) -> Cells:
        return _POSITIVE if self.transform else NumberCells()

    def build(self) -> targets.Transform:
        return targets.Log() if self.transform else targets.Identity()


class LinearSpec(RegressionSpec):
    """Bayesian linear regression."""

    kind: Literal["linear"]
    target: Annotated[
        LinearTarget, BeforeValidator(named, json_schema_input_type=Name | LinearTarget)
    ] = LinearTarget()
    noise: NoiseSpec = "auto"

    def build(self) -> Model:
        return LinearModel.create(
            self.features(),
            build_prior(self.prior),
            build_noise(self.noise),
            self.target.build(),
            self._forgetting(),
        )

    def _outcome_cells(self) -> dict[Role, Cells]:
        return {"y": self.target.cells()}
