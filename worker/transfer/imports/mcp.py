"""The MCP memory server's knowledge graph. Each observation and each relation becomes one fact."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from recallq.errors import InvalidInput
from recallq.fields import Filled, Name, checking
from worker.transfer.imports.rows import BadRow, Draft


class _Line(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str

    def draft(self, place: str, text: str, **metadata: str) -> Draft:
        return Draft(place, {**(self.model_extra or {}), "text": text, "metadata": metadata})


class _Entity(_Line):
    name: Annotated[Name, Filled]
    entity_type: str = Field("entity", alias="entityType")
    observations: list[str] = []

    def drafts(self, place: str) -> Iterator[Draft]:
        # An observation seldom names its subject, and a fact must stand alone.
        for observation in [text for text in self.observations if text.strip()] or [self.entity_type]:
            yield self.draft(
                place, f"{self.name}: {observation}", entity=self.name, entity_type=self.entity_type
            )


class _Relation(_Line):
    source: Annotated[Name, Filled] = Field(alias="from")
    relation: Annotated[Name, Filled] = Field(alias="relationType")
    target: Annotated[Name, Filled] = Field(alias="to")

    def drafts(self, place: str) -> Iterator[Draft]:
        text = f"{self.source} {self.relation.replace('_', ' ')} {self.target}"
        yield self.draft(place, text, entity=self.source, relation=self.relation, target=self.target)


def translate(line: dict[str, Any], place: str) -> Iterator[Draft | BadRow]:
    try:
        with checking():
            parsed = (
                _Entity.model_validate(line) if line["type"] == "entity" else _Relation.model_validate(line)
            )
    except InvalidInput as error:
        yield BadRow(place, str(error))
    else:
        yield from parsed.drafts(place)
