"""An item of a mem0 `get_all` or `search` result, which becomes one fact."""

from typing import Any

from worker.transfer.imports.names import METADATA_PREFIX, suggests_sensitive

_OWNERS = ("user_id", "agent_id", "run_id")
_RENAMED = {"memory": "text", "categories": "tags", "expiration_date": "expires_at"}
_KEPT = ("agent_id", "run_id", "created_at", "updated_at")
_DROPPED = ("user_id", "hash", "score")


def translate(item: dict[str, Any]) -> dict[str, Any]:
    fields = {"scope": next((item[owner] for owner in _OWNERS if item.get(owner) not in (None, "")), None)}
    # mem0 has no such field, so its users mark a memory in the metadata.
    if isinstance(metadata := item.get("metadata"), dict):
        marks = (str(value).lower() for name, value in metadata.items() if suggests_sensitive(name))
        fields["sensitive"] = any(mark in ("true", "yes", "1") for mark in marks) or metadata.get("sensitive")
    for name, value in item.items():
        if name not in _DROPPED and value is not None:
            fields[METADATA_PREFIX + name if name in _KEPT else _RENAMED.get(name, name)] = value
    return fields
