"""Requests and replies. Memories, turns and results are the client's own records."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, StrictBool, computed_field, field_validator

from recallq import limits
from recallq.client import Changes
from recallq.fields import Input, Name, Record
from recallq.memories import Fact, Memory
from recallq.requests import Duplicates, Search, Turn
from recallq.results import Selection
from recallq.store.vectors import Parked
from worker.operations.overview import Overview
from worker.switching.progress import Progress


class Scoped(Input):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns about a deferred body.

    scope: Name


class RememberRequest(Scoped):
    memories: Annotated[list[Memory], Field(max_length=limits.BATCH, fail_fast=True)]
    bulk: StrictBool = False


class UpdateRequest(Scoped):
    id: Name
    changes: Annotated[dict[str, Any], Field(max_length=32)] = Field(
        description="Fields of the memory. Null puts one back to its default.",
        json_schema_extra={"propertyNames": {"enum": [*Changes.__annotations__]}},
    )

    @field_validator("changes")
    @classmethod
    def _refuse_other_keys(cls, changes: dict[str, Any]) -> dict[str, Any]:
        if unknown := changes.keys() - Changes.__optional_keys__:
            raise ValueError(f"{min(unknown)} is not a field that can be changed")
        return changes


class ForgetRequest(Scoped):
    ids: Annotated[list[Name], Field(max_length=limits.BATCH, fail_fast=True)]


class TurnRequest(Turn, Scoped):
    turn_id: Name | None = Field(None, description="Makes a retry the same turn.")


class SearchRequest(Search, Scoped):
    pass


class DuplicatesRequest(Duplicates, Scoped):
    pass


class SelectionWithPrompt(Selection):
    """The facts and skills chosen for a turn: pinned facts, then the rest, best first."""

    @computed_field(alias="prompt", description="The facts and skills as a block of text for a prompt.")  # type: ignore[prop-decorator]
    @property
    def block(self) -> str:
        return self.prompt()


class Remembered(Record):
    ids: list[str]


class Forgotten(Record):
    forgotten: int


class Erased(Record):
    erased: int


class Counted(Record):
    count: int


class Groups(Record):
    groups: list[list[Fact]]


class Submitted(Record):
    turn_id: str


class MemoryPage(Record):
    memories: list[Memory]
    next_cursor: str | None


class ScopePage(Record):
    scopes: list[str]
    next_cursor: str | None


class Status(Record):
    overview: Overview
    switch: Progress | None = Field(description="Null unless a switch is under way.")
    parked: list[Parked] = Field(description="Some of the memories that could not be embedded.")


class Health(Record):
    status: str
