"""What the tools return: the little that an assistant needs of a result."""

from collections.abc import Iterable
from datetime import date

from pydantic import BaseModel, Field

from recallq.prompts import oldest_first
from recallq.results import SearchResult, SelectedFact, Selection

_INCOMPLETE = "Some memories could not be considered in time. Ask before you assume."
_UNANSWERED = "Nothing remembered answers this. These are only the nearest."


class Fact(BaseModel):
    id: str | None = Field(description="Null for a shared fact, which you cannot change.")
    remembered: date | None
    text: str


class Skill(BaseModel):
    name: str
    description: str
    body: str


class Passage(BaseModel):
    title: str
    headings: tuple[str, ...]
    text: str


class Memories(BaseModel):
    facts: list[Fact]
    skills: list[Skill]
    passages: list[Passage] = []
    note: str = ""


class Stored(BaseModel):
    id: str


class Forgotten(BaseModel):
    forgotten: int = Field(description="How many of the ids existed.")


def of_selection(selection: Selection, own_scope: str) -> Memories:
    return _memories(selection, oldest_first(selection.facts), own_scope)


def of_search(found: SearchResult, own_scope: str) -> Memories:
    reply = _memories(found, found.facts, own_scope)
    reply.passages = [
        Passage(title=one.title, headings=one.headings, text=f"{one.table_header}\n{one.text}".strip("\n"))
        for one in found.passages
    ]
    if found.answered is False and not reply.note:
        reply.note = _UNANSWERED
    return reply


def _memories(result: Selection | SearchResult, facts: Iterable[SelectedFact], own_scope: str) -> Memories:
    whole = result.status == "complete" and all(warning.code != "backlog" for warning in result.warnings)
    return Memories(
        facts=[
            # The id of a shared fact could be that of another fact in the scope that the tools write to.
            Fact(
                id=fact.id if fact.scope == own_scope else None,
                remembered=fact.created_at and fact.created_at.date(),
                text=fact.text,
            )
            for fact in facts
        ],
        skills=[Skill.model_validate(skill, from_attributes=True) for skill in result.skills],
        note="" if whole else _INCOMPLETE,
    )
