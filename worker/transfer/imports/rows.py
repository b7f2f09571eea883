"""What every format is read into, and the one place where loose fields become a memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter

from recallq import arguments
from recallq.errors import InvalidInput
from recallq.fields import checking
from recallq.memories import Document, Fact, Memory, Skill
from worker.transfer.imports import lists
from worker.transfer.imports.dates import DateOrder, parse_date
from worker.transfer.imports.names import FIELDS, METADATA_PREFIX, WrongLayout, field_named, text_name

Note = Callable[[str], None]

_KINDS: dict[str, type[Fact | Skill | Document]] = {"fact": Fact, "skill": Skill, "document": Document}
_DATES = ("expires_at", "created_at", "updated_at")
_FLAGS = ("pinned", "sensitive", "manual")
_FLAG = TypeAdapter(bool)
_MOST_NOTES = 20


class Row(NamedTuple):
    """A checked memory with its scope. `place` is its file and line."""

    scope: str
    memory: Memory
    place: str


class BadRow(NamedTuple):
    """`of_layout` marks a cause that the other rows of the file are likely to share."""

    place: str
    cause: str
    rows: int = 1
    of_layout: bool = False

    @classmethod
    def refused(cls, place: Path | str, error: InvalidInput) -> Self:
        return cls(str(place), str(error), of_layout=isinstance(error, WrongLayout))

    @classmethod
    def unreadable(cls, path: Path | str, error: OSError) -> Self:
        return cls(str(path), f"cannot be read: {error.strerror}")


class RawRow(NamedTuple):
    """A row as its file has it, not yet checked."""

    place: str
    fields: dict[str, Any]


@dataclass
class RowBuilder:
    scope: str | None
    date_order: DateOrder | None
    note: Note
    _noted: set[str] = field(default_factory=set)

    def build(self, raw: RawRow) -> Row | BadRow:
        try:
            given = {name: value for name, value in raw.fields.items() if value is not None}
            fields, others = _sort_fields(given)
            kind = _take_kind(fields)
            if kind is not Skill and "text" not in fields:
                fields["text"] = _take_text(others, raw)
            if kind is Fact:
                others |= {name: fields.pop(name) for name in _unknown_to_facts(fields)}
            scope = self._take_scope(fields)
            memory = kind(**self._read_values(_with_metadata(fields, others), kind))
        except InvalidInput as error:
            return BadRow.refused(raw.place, error)
        self._note_kept(others, raw.place)
        return Row(scope, memory, raw.place)

    def _note_kept(self, others: dict[str, Any], place: str) -> None:
        for name in others:
            is_news = name not in self._noted and not name.startswith(METADATA_PREFIX)
            if is_news and len(self._noted) < _MOST_NOTES:
                self._noted.add(name)
                self.note(f"{place}: `{name[:80]}` is not a field of its kind, so it is kept as metadata")

    def _take_scope(self, fields: dict[str, Any]) -> str:
        scope = fields.pop("scope", self.scope)
        if scope is None:
            raise WrongLayout("names no scope; pass --scope")
        return arguments.scope(_spell_number(scope))

    def _read_values(self, fields: dict[str, Any], kind: type[Fact | Skill | Document]) -> dict[str, Any]:
        values = {}
        for name, value in fields.items():
            if name in lists.SEPARATORS and isinstance(value, str):
                value = lists.read_list(name, value)
            if name in _DATES:
                value = parse_date(name, value, self.date_order) if value != "" else None
            elif name in ("id", "replaced_by"):
                value = _spell_number(value)
            elif name == "replaces":
                value = list(map(_spell_number, value if isinstance(value, list) else [value]))
            elif name in _FLAGS:
                with checking(prefix=f"{name}: "):
                    value = _FLAG.validate_python(value)
            # A table of mixed kinds fills a column for all, with `no` where it does not apply.
            if value or name in kind.model_fields:
                values[name] = value
        return values


def _sort_fields(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our fields under their proper names, and all the others."""
    fields: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for name, value in given.items():
        proper = name if name in FIELDS else field_named(name)
        if proper in fields:
            raise InvalidInput(f"{proper}: is given twice")
        if proper:
            fields[proper] = value
        else:
            others[name] = value
    return fields, others


def _take_kind(fields: dict[str, Any]) -> type[Fact | Skill | Document]:
    kind = _KINDS.get(str(fields.pop("kind", "fact")).strip().lower())
    if kind is None:
        raise WrongLayout("kind: must be fact, skill or document")
    return kind


def _take_text(others: dict[str, Any], raw: RawRow) -> object:
    name = text_name(others)
    if name is None and ("text" in raw.fields or text_name(raw.fields)):
        raise InvalidInput("text: is blank")
    if name is None:
        raise WrongLayout("has no `text`; give that name to the field that holds the memory")
    if name == "content" and others.get("role") in ("user", "assistant", "system", "tool"):
        raise WrongLayout("is a chat message, not a memory; import the facts drawn from the conversation")
    return others.pop(name)


def _unknown_to_facts(fields: dict[str, Any]) -> list[str]:
    """Fields of the other kinds that other systems use for facts. A `manual` of `no` says nothing."""
    if str(fields.get("manual")).lower() in ("false", "no", "0"):
        del fields["manual"]
    return [name for name in ("description", "manual", "name", "title") if name in fields]


def _with_metadata(fields: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    metadata = fields.get("metadata", {})
    if not others or not isinstance(metadata, dict):
        return fields
    kept = {name.removeprefix(METADATA_PREFIX): value for name, value in others.items()}
    return fields | {"metadata": kept | metadata}


def _spell_number(name: object) -> object:
    """Databases number their users and rows."""
    return str(name) if type(name) is int else name
