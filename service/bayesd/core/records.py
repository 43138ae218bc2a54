"""Frozen dataclasses for the path that every row takes.

A row makes a dozen of them, and the standard library's way would cost more than its arithmetic.
"""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(cls: type[T]) -> type[T]:
    """`dataclass(frozen=True)` with an `__init__` that does not go round its own `__setattr__`."""
    made: Any = dataclasses.dataclass(frozen=True)(cls)
    fields = dataclasses.fields(made)
    if hasattr(made, "__post_init__") or any(
        field.default_factory is not dataclasses.MISSING or field.kw_only for field in fields
    ):
        raise TypeError(f"{cls.__name__} needs more than plain defaults: make it a dataclass")
    names = [field.name for field in fields]
    stores = "".join(f"; stored[{name!r}] = {name}" for name in names)
    scope: dict[str, Any] = {}
    exec(f"def __init__(self, {', '.join(names)}): stored = self.__dict__{stores}", scope)
    scope["__init__"].__defaults__ = made.__init__.__defaults__
    scope["__init__"].__qualname__ = made.__init__.__qualname__
    made.__init__ = scope["__init__"]
    return cls


if TYPE_CHECKING:
    from dataclasses import replace as replace
    from functools import cached_property as cached_property
else:

    def replace(original, /, **changes):  # noqa: ANN001, ANN003, ANN201
        """As `dataclasses.replace`, for a class whose `__init__` only stores its fields."""
        fields, values = original.__dataclass_fields__, original.__dict__ | changes
        if len(values) > len(fields):
            # The rest are cached properties, which are left behind, or mistakes, which are refused.
            return type(original)(**{name: values[name] for name in fields} | changes)
        copy = object.__new__(type(original))
        object.__setattr__(copy, "__dict__", values)
        return copy

    class cached_property(Generic[T]):
        """Without the lock that Python 3.11 shares among all instances, and so all models."""

        def __init__(self, compute: Callable[[Any], T]) -> None:
            self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self._name] = self._compute(instance)
            return value
