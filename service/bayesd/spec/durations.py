"""Lengths of time, written like "90s" or "14d"."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from bayesd.errors import quote
from bayesd.spec.base import invalid

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_FORM = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d|w)")


def seconds(duration: str) -> float:
    """Zero if it is not a length of time."""
    match = _FORM.fullmatch(duration)
    return float(match[1]) * _UNITS[match[2]] if match else 0.0


def _checked(value: Any) -> Any:
    if not (isinstance(value, str) and seconds(value) > 0):
        raise invalid(
            f"{quote(value)} is not a length of time. Send a positive number and one of the units "
            f'{", ".join(_UNITS)}, like "90s" or "14d".'
        )
    return value


Duration = Annotated[
    str,
    BeforeValidator(_checked),
    WithJsonSchema({"type": "string", "pattern": f"^{_FORM.pattern}$", "examples": ["6h"]}),
]
