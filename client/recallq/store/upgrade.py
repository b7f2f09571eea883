"""Upgrades a store from format 1. lua/upgrade.lua makes that safe to share and to interrupt."""

from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json

from recallq.fields import distinct_tags
from recallq.store import records

_CONTENT = 17  # A format-1 record is the kind's letter, the digest, and JSON.
_FIELDS = {
    "fact": {"text", "pinned", "sensitive"},
    "skill": {"name", "description", "examples", "body"},
    "document": {"title"},
}
_ONE_VECTOR_BYTES = 1000  # Format 1 gave every fact one vector. A longer one now has one for each part.


def run(script: Callable[..., Any]) -> None:
    """Returns when the upgrade is complete, whoever completes it."""
    while page := script("upgrade.read"):
        cursor, next_cursor, stored = page
        items = []
        raw: list[bytes] = []
        for epoch, version, record in stored:
            converted, *flags = _convert(int(version), record)
            items.append((epoch.decode(), version.decode(), *flags))
            raw += converted
        script("upgrade.save", raw, cursor=cursor.decode(), next_cursor=next_cursor.decode(), items=items)


def _convert(version: int, record: bytes) -> tuple[records.Encoded, bool, bool]:
    """The record in format 2, whether it must be embedded again, and whether format 1 could not read it."""
    kind = records.kind_of(record)
    fields, strays = _sort_out(kind, from_json(record[_CONTENT:]))
    if strays:
        fields["metadata"] = strays | fields.get("metadata", {})
    body = str(fields.pop("body", "")).encode()
    written = records.moment(version)
    encoded = to_json(fields | {"created_at": written, "updated_at": written})
    is_long = kind == "fact" and len(fields.get("text", "").encode()) > _ONE_VECTOR_BYTES
    return records.Encoded(records.header(record[:_CONTENT], written) + encoded, body), is_long, bool(strays)


def _sort_out(kind: str, stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The memory's fields, and the strays: a subclass's own, and whatever `model_copy` let through."""
    fields: dict[str, Any] = {}
    strays = {}
    for name, value in stored.items():
        if name == "tags" and isinstance(value, list) and all(isinstance(tag, str) for tag in value):
            fields[name] = distinct_tags(value)
        elif name in _FIELDS[kind] | {"id", "expires_at"} or (name == "metadata" and isinstance(value, dict)):
            fields[name] = value
        else:
            strays[name] = value
    return {name: value for name, value in fields.items() if value is not None}, strays
