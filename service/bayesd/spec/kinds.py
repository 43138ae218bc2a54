"""Every kind of model. A kind has `build()` for its core model, and `row_schema()` for its rows."""

from typing import Annotated, Any

from pydantic import TypeAdapter

from bayesd.spec.base import one_of, validate
from bayesd.spec.linear import LinearSpec

Spec = Annotated[LinearSpec, one_of("kind", "linear")]

_ADAPTER: TypeAdapter[Spec] = TypeAdapter(Spec)


def parse_spec(document: Any) -> Spec:
    """Raises `BadInput`, naming each field at fault."""
    return validate(_ADAPTER, document)
