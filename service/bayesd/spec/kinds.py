"""Every kind of model."""

from typing import Annotated, Any

from pydantic import Tag, TypeAdapter

from bayesd.spec.base import branch_names, branch_on, one_of, tag, validate
from bayesd.spec.conjugate import (
    BetaBinomialSpec,
    DirichletMultinomialSpec,
    GammaPoissonSpec,
    NormalInverseGammaSpec,
)
from bayesd.spec.glm import LogisticSpec, PoissonSpec, SoftmaxSpec
from bayesd.spec.gp import GpSpec
from bayesd.spec.linear import LinearSpec

_Kinds = (
    Annotated[LinearSpec, Tag(tag("linear"))]
    | Annotated[LogisticSpec, Tag(tag("logistic"))]
    | Annotated[SoftmaxSpec, Tag(tag("softmax"))]
    | Annotated[PoissonSpec, Tag(tag("poisson"))]
    | Annotated[GpSpec, Tag(tag("gp"))]
    | Annotated[BetaBinomialSpec, Tag(tag("beta_binomial"))]
    | Annotated[DirichletMultinomialSpec, Tag(tag("dirichlet_multinomial"))]
    | Annotated[GammaPoissonSpec, Tag(tag("gamma_poisson"))]
    | Annotated[NormalInverseGammaSpec, Tag(tag("normal_inverse_gamma"))]
)
Spec = Annotated[_Kinds, branch_on("kind"), one_of("kind", *branch_names(_Kinds))]

_ADAPTER: TypeAdapter[Spec] = TypeAdapter(Spec)


def parse_spec(document: Any) -> Spec:
    """Raises `BadInput`, naming each field at fault."""
    return validate(_ADAPTER, document)
