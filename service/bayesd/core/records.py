"""Immutable dataclasses for the path that every row takes.

A row makes a dozen of them, and the standard library's way would cost more than its arithmetic.
"""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(cls: type[T]) -> type[T]:
    """Frozen for the type checker alone: a guard at run time would double the cost of each."""
    return dataclasses.dataclass(unsafe_hash=True)(cls)


if TYPE_CHECKING:
    from dataclasses import replace as replace
    from functools import cached_property as cached_property
else:

    def replace(original, /, **changes):  # noqa: ANN001, ANN003, ANN201
        """As `dataclasses.replace`, for a class whose `__init__` only stores its fields."""
        fields, values = original.__dataclass_fields__, original.__dict__ | changes
        if len(values) > len(fields):
            # The rest are cached properties, which are left behind, or mistakes, which are refused.
            values = {name: values[name] for name in fields} | changes
        return type(original)(**values)

    class cached_property(Generic[T]):
        """Without the lock that Python 3.11 shares among all instances, and so all models."""

        def __init__(self, compute: Callable[[Any], T]) -> None:
            self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = self._compute(instance)
            object.__setattr__(instance, self._name, value)
            return value
