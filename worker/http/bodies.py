"""Requests and replies. Memories, turns and results are the client's own records."""

from typing import Annotated

from pydantic import ConfigDict, Field, StrictBool

from recallq import limits
from recallq.fields import Input, Name, Record
from recallq.memories import Memory
from recallq.requests import Search, Turn


class Scoped(Input):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns about a deferred body.

    scope: Name


class RememberRequest(Scoped):
    memories: Annotated[list[Memory], Field(max_length=limits.BATCH, fail_fast=True)]
    bulk: StrictBool = False


class ForgetRequest(Scoped):
    ids: Annotated[list[Name], Field(max_length=limits.BATCH, fail_fast=True)]


class TurnRequest(Turn, Scoped):
    turn_id: Name | None = Field(None, description="Makes a retry the same turn.")


class SearchRequest(Search, Scoped):
    pass


class Remembered(Record):
    ids: list[str]


class Forgotten(Record):
    forgotten: int


class Erased(Record):
    erased: int


class Submitted(Record):
    turn_id: str


class MemoryPage(Record):
    memories: list[Memory]
    next_cursor: str | None


class ScopePage(Record):
    scopes: list[str]
    next_cursor: str | None


class Health(Record):
    status: str
