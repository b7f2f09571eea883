"""Checks the client's plain arguments, the way records check their fields.

`arguments.scope(value)` returns the value, or raises `InvalidInput` with the argument's name and the cause.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar

from pydantic import ConfigDict, Field, StrictBool, TypeAdapter, ValidationError

from recallq import limits
from recallq.errors import InvalidInput
from recallq.fields import Name, Record, Tags, describe
from recallq.memories import Kind, Memory

T = TypeVar("T")


class _Argument(Generic[T]):
    def __init__(self, name: str, annotation: Any) -> None:
        self._name, self._annotation = name, annotation

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self._annotation, config=ConfigDict(hide_input_in_errors=True))

    def __call__(self, value: object) -> T:
        try:
            return self._adapter.validate_python(value)
        except ValidationError as failure:
            errors = [error | {"loc": (self._name, *error["loc"])} for error in failure.errors()]
            raise InvalidInput(describe(errors)) from None


class _Batch(_Argument[tuple[T, ...]]):
    """Stops taking items at a limit, even if they never end."""

    def __call__(self, value: object) -> tuple[T, ...]:
        if isinstance(value, str | bytes | Mapping | Record) or not isinstance(value, Iterable):
            raise InvalidInput(f"{self._name}: must be a list, not one {type(value).__name__}")
        taken: list[Any] = []
        size = 0
        for item in value:
            taken.append(dict(item) if isinstance(item, Mapping) else item)
            size += _least_size(taken[-1])
            if len(taken) > limits.BATCH:
                raise InvalidInput(f"{self._name}: one call is over the limit of {limits.BATCH:,} items")
            if size > limits.BATCH_BYTES:
                raise InvalidInput(
                    f"{self._name}: one call is over the limit of {limits.BATCH_BYTES:,} bytes"
                )
        return super().__call__(taken)


def _least_size(item: object) -> int:
    fields = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    return sum(len(value) for value in fields.values() if isinstance(value, str))


scope = _Argument[str]("scope", Name)
id = _Argument[str]("id", Name)
turn_id = _Argument[str]("turn_id", Name)
cursor = _Argument[str | None]("cursor", Name | None)
limit = _Argument[int]("limit", Annotated[int, Field(ge=1, le=limits.PAGE)])
timeout = _Argument[float | None]("timeout", Annotated[float, Field(ge=0)] | None)
bulk = _Argument[bool]("bulk", bool)
kind = _Argument[Kind | None]("kind", Kind | None)
tags = _Argument[tuple[str, ...]]("tags", Tags)
newest_first = _Argument[bool]("newest_first", StrictBool)
ids = _Batch[str]("ids", tuple[Name, ...])
memories = _Batch[Memory]("memories", tuple[Memory, ...])
