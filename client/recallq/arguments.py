"""Checks the client's plain arguments, the way records check their fields."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import Field

from recallq import limits
from recallq.errors import InvalidInput
from recallq.fields import Input, Name, Record
from recallq.memories import Memory

T = TypeVar("T")


class Arguments(Input):
    scope: Name = ""
    id: Name = ""
    turn_id: Name | None = None
    ids: tuple[Name, ...] = ()
    memories: tuple[Memory, ...] = ()
    timeout: Annotated[float, Field(ge=0)] | None = None
    cursor: Name | None = None
    limit: Annotated[int, Field(ge=1, le=limits.PAGE)] = 1

    @classmethod
    def _has_default(cls, name: str) -> bool:
        """The defaults above only stand in for what a call does not take. None is no scope."""
        return False


def batch(field: str, items: Iterable[T]) -> tuple[Any, ...]:
    """Take a batch's items, stopping at a limit even if they never end."""
    if isinstance(items, str | bytes | Mapping | Record) or not isinstance(items, Iterable):
        raise InvalidInput(f"{field}: must be a list, not one {type(items).__name__}")
    taken: list[Any] = []
    size = 0
    for item in items:
        taken.append(dict(item) if isinstance(item, Mapping) else item)
        size += _least_size(taken[-1])
        if len(taken) > limits.BATCH or size > limits.BATCH_BYTES:
            limit = (
                f"{limits.BATCH:,} items" if len(taken) > limits.BATCH else f"{limits.BATCH_BYTES:,} bytes"
            )
            raise InvalidInput(f"{field}: one call is over the limit of {limit}")
    return tuple(taken)


def _least_size(item: object) -> int:
    fields = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    return sum(len(value) for value in fields.values() if isinstance(value, str))
