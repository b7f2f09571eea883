"""What every format is read into, and the one place where loose fields become a memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter

from recallq.errors import InvalidInput
from recallq.fields import Name, checking
from recallq.memories import Document, Fact, Memory, Skill
from worker.transfer.imports.dates import DateOrder, parse_date
from worker.transfer.imports.names import FIELDS, METADATA_PREFIX, field_named

_KINDS: dict[str, type[Fact | Skill | Document]] = {"fact": Fact, "skill": Skill, "document": Document}
_SCOPE: TypeAdapter[str] = TypeAdapter(Name)
_FLAG = TypeAdapter(bool)
_MOST_NOTES = 20


class Row(NamedTuple):
    scope: str
    memory: Memory
    place: str


class BadRow(NamedTuple):
    place: str
    cause: str
    rows: int = 1

    @classmethod
    def unreadable(cls, path: Path | str, error: OSError) -> Self:
        return cls(str(path), f"cannot be read: {error.strerror}")


class Draft(NamedTuple):
    """A row as its file has it, not yet checked."""

    place: str
    fields: dict[str, Any]


@dataclass
class RowBuilder:
    scope: str | None
    date_order: DateOrder | None
    note: Callable[[str], None]
    _noted: set[str] = field(default_factory=set)

    def build(self, draft: Draft) -> Row | BadRow:
        try:
            fields = self._sort_fields(draft)
            return Row(self._take_scope(fields), self._build_memory(fields), draft.place)
        except InvalidInput as error:
            return BadRow(draft.place, str(error))

    def _sort_fields(self, draft: Draft) -> dict[str, Any]:
        """Give our fields their proper names, and move all others into the metadata."""
        fields: dict[str, Any] = {}
        others: dict[str, Any] = {}
        for name, value in draft.fields.items():
            if value is None:
                continue
            if proper := (name if name in FIELDS else field_named(name)):
                if proper in fields:
                    raise InvalidInput(f"{proper}: is given twice")
                fields[proper] = value
            else:
                others[name.removeprefix(METADATA_PREFIX)] = value
                self._note_kept(name, draft.place)
        if "text" in fields and str(fields.get("kind", "fact")).strip().lower() == "fact":
            for name in sorted(fields.keys() & {"title", "name", "description"}):
                others[name] = fields.pop(name)
                self._note_kept(name, draft.place)
        if others and isinstance(metadata := fields.get("metadata", {}), dict):
            fields["metadata"] = others | metadata
        return fields

    def _note_kept(self, name: str, place: str) -> None:
        if (
            name not in self._noted
            and len(self._noted) < _MOST_NOTES
            and not name.startswith(METADATA_PREFIX)
        ):
            self._noted.add(name)
            self.note(f"{place}: `{name[:80]}` is not a field of its kind, so it is kept as metadata")

    def _take_scope(self, fields: dict[str, Any]) -> str:
        scope = fields.pop("scope", self.scope)
        if scope is None:
            raise InvalidInput("names no scope; pass --scope")
        with checking(prefix="scope: "):
            return _SCOPE.validate_python(_spell_number(scope))

    def _build_memory(self, fields: dict[str, Any]) -> Memory:
        kind = _KINDS.get(str(fields.pop("kind", "fact")).strip().lower())
        if kind is None:
            raise InvalidInput("kind: must be fact, skill or document")
        if "id" in fields:
            fields["id"] = _spell_number(fields["id"])
        if "expires_at" in fields:
            fields["expires_at"] = parse_date(fields["expires_at"], self.date_order)
        for flag in fields.keys() & {"pinned", "sensitive"}:
            with checking(prefix=f"{flag}: "):
                fields[flag] = _FLAG.validate_python(fields[flag])
            if kind is not Fact and not fields[flag]:
                del fields[flag]  # A table of mixed kinds fills the column for all.
        return kind(**fields)


def _spell_number(name: object) -> object:
    """Databases number their users and rows."""
    return str(name) if type(name) is int else name
