"""The knowledge graph of an MCP memory server. Each observation and each relation becomes one fact.

The reference server has many forks, which mark a row with `type`, `_type` or nothing, and spell its keys
in their own ways. A row is therefore known by the keys that it has.
"""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from recallq.errors import InvalidInput
from recallq.fields import Filled, Name, checking
from worker.transfer.imports.names import METADATA_PREFIX, field_spelt
from worker.transfer.imports.rows import BadRow, RawRow

_MARKS = ("type", "_type")
_ENTITY_KEYS = {"observations", "entityType", "entity_type", "entityName"}
_RELATION_KEYS = {"relationType", "relation_type"}
_VECTORS = ("embedding", "vector")


def _spelt(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


def _as_objects(observations: object) -> object:
    if isinstance(observations, str):
        observations = [observations]
    if isinstance(observations, list):
        return [{"text": one} if isinstance(one, str) else one for one in observations]
    return observations or []


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    def extras(self) -> dict[str, Any]:
        """Its other keys, as a fact's fields. An entity gives several facts, so its id is not theirs."""
        fields: dict[str, Any] = {}
        for key, value in (self.model_extra or {}).items():
            if key == "metadata" and isinstance(value, dict):
                fields |= {METADATA_PREFIX + name: inner for name, inner in value.items()}
            elif field_spelt(key) in ("id", "kind", "body", "metadata"):
                fields[METADATA_PREFIX + key] = value
            elif key not in _VECTORS and value is not None:
                fields["created_at" if key == "timestamp" else field_spelt(key) or key] = value
        return fields


class _Observation(_Part):
    text: str = _spelt("text", "content", "observation", "value")


class _Entity(_Part):
    name: Annotated[Name, Filled] = _spelt("name", "entityName")
    entity_type: str | None = _spelt("entityType", "entity_type", "type", default=None)
    observations: Annotated[list[_Observation], BeforeValidator(_as_objects)] = _spelt(
        "observations", "contents", "content", default=[]
    )

    def facts(self) -> Iterator[dict[str, Any]]:
        entity_type = self.entity_type or "entity"
        observations = [one for one in self.observations if one.text.strip()]
        for observation in observations or [_Observation(text=entity_type)]:
            yield {
                **self.extras(),
                **observation.extras(),
                # An observation seldom names its subject, and a fact must stand alone.
                "text": f"{self.name}: {observation.text}",
                "metadata": {"entity": self.name, "entity_type": entity_type},
            }


class _Relation(_Part):
    source: Annotated[Name, Filled] = _spelt("from", "from_entity", "from_", "source")
    relation: Annotated[Name, Filled] = _spelt("relationType", "relation_type", "relation", "type")
    target: Annotated[Name, Filled] = _spelt("to", "to_entity", "target")

    def facts(self) -> Iterator[dict[str, Any]]:
        yield self.extras() | relation_fields(self.source, self.relation, self.target)


def relation_fields(source: str, relation: str, target: str) -> dict[str, Any]:
    return {
        "text": f"{source} {relation.replace('_', ' ')} {target}",
        "metadata": {"entity": source, "relation": relation, "target": target},
    }


def recognises(row: dict[str, Any]) -> bool:
    return _model_of(row) is not None


def translate(row: dict[str, Any], place: str) -> list[RawRow | BadRow]:
    unmarked = {key: value for key, value in row.items() if not (key in _MARKS and _is_mark(value))}
    try:
        with checking():
            parsed = (_model_of(row) or _Entity).model_validate(unmarked)
    except InvalidInput as error:
        return [BadRow.refused(place, error)]
    return [RawRow(place, fields) for fields in parsed.facts()]


def translate_by_name(entities: dict[str, Any], place: str) -> Iterator[RawRow | BadRow]:
    """Entities that are kept as an object, each under its name."""
    for name, entity in entities.items():
        yield from translate(
            {"name": name} | (entity if isinstance(entity, dict) else {"observations": entity}), place
        )


def _is_mark(value: object) -> bool:
    return value in ("entity", "observation", "relation")


def _model_of(row: dict[str, Any]) -> type[_Entity | _Relation] | None:
    marks = [row.get(key) for key in _MARKS]
    if "relation" in marks or row.keys() & _RELATION_KEYS or row.keys() >= {"from", "to", "type"}:
        return _Relation
    return _Entity if "entity" in marks or row.keys() & _ENTITY_KEYS else None
