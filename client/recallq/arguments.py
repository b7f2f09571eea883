"""Checks the client's plain arguments, the way records check their fields."""

from collections.abc import Iterable, Mapping
from itertools import islice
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


def batch(field: str, items: Iterable[T]) -> tuple[Any, ...]:
    """Take a batch's items, stopping at the limit even if they never end."""
    if isinstance(items, str | bytes | Mapping | Record) or not isinstance(items, Iterable):
        raise InvalidInput(f"{field}: must be a list, not one {type(items).__name__}")
    taken = tuple(islice(items, limits.BATCH + 1))
    if len(taken) > limits.BATCH:
        raise InvalidInput(f"{field}: one call is over the limit of {limits.BATCH:,} items")
    return taken
