"""A result of mem0's `get_all` or `search`. Each memory and each relation becomes one fact."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_snake

from worker.transfer.imports.dates import LastDay
from worker.transfer.imports.mcp import relation_fields
from worker.transfer.imports.names import METADATA_PREFIX, suggests_sensitive
from worker.transfer.imports.rows import BadRow, RawRow

_OWNERS = ("user_id", "agent_id", "run_id", "session_id", "app_id")
_RENAMED = {"memory": "text", "categories": "tags", "expiration_date": "expires_at"}
_KEPT = (*_OWNERS[1:], "actor_id", "role", "attributed_to", "owner", "organization", "structured_attributes")
_DROPPED = ("user_id", "hash", "score")
_DEFAULT_SIZES = (20, 100)  # of `get_all`, in newer and older releases

_LEVEL = re.compile("(is_|data_)?(sensitive|sensitivity|private|privacy|confidential(ity)?|pii)(_level)?")
_HARMLESS = ("", "false", "no", "0", "none", "low", "normal", "standard", "general", "public", "[]")
_TRUE = ("true", "yes", "1")
_WORD = re.compile(r"[^\W_]+")

_snake_case = lru_cache(maxsize=1024)(to_snake)  # The JavaScript SDK spells `userId`.


def recognises(item: dict[str, Any]) -> bool:
    return "text" not in item and not item.keys().isdisjoint(("memory", "user_id", "userId"))


def translate(item: dict[str, Any]) -> dict[str, Any]:
    fields = {"scope": _owner(item), "sensitive": _is_sensitive(item.get("metadata"))}
    for key, value in item.items():
        name = _snake_case(key)
        if name in _DROPPED or (value in (None, "") and name != "memory"):
            continue
        if name == "expiration_date":
            value = LastDay(value)
        fields[METADATA_PREFIX + name if name in _KEPT else _RENAMED.get(name, key)] = value
    return fields


class Result:
    """What only a whole result shows: whose its relations are, and whether it is all that mem0 holds."""

    def __init__(self) -> None:
        self._size = 0
        self._owners: set[str | None] = set()
        self._sensitive_words: set[str] = set()
        self._relations: list[RawRow] = []

    def hold(self, item: object, place: str) -> bool:
        """Take note of an item. Returns whether it is a relation, which `relations` gives at the end."""
        if not isinstance(item, dict):
            return False
        if item.keys() >= {"source", "relationship"} and "text" not in item:
            self._relations.append(RawRow(place, item))
            return True
        if "memory" in item:
            self._size += 1
            owner = _owner(item)
            self._owners.add(None if owner is None else str(owner))
            if _is_sensitive(item.get("metadata")):
                self._sensitive_words |= _words(item["memory"])
        return False

    def relations(self) -> Iterator[RawRow | BadRow]:
        """A relation names no user, and has no metadata to mark it as sensitive. Its memories tell both."""
        for place, item in self._relations:
            ends = item["source"], item.get("target") or item.get("destination")
            if not all(isinstance(part, str) for part in (*ends, item["relationship"])):
                yield BadRow(place, "a relation needs a `source`, a `relationship` and a `target`, as text")
            elif _owner(item) is None and len(self._owners) > 1:
                cause = "is a relation of no one user; export each user's memories to a file of their own"
                yield BadRow(place, cause, of_layout=True)
            else:
                source, target = (str(end).removeprefix("user_id:").replace("_", " ").strip() for end in ends)
                fields = relation_fields(source, item["relationship"], target)
                fields["scope"] = _owner(item) or next(iter(self._owners), None)
                fields["sensitive"] = _words(target) <= self._sensitive_words or None
                yield RawRow(place, fields)

    def shortfall(self, others: dict[str, Any]) -> str | None:
        """Why this may be only some of the memories, given the result's keys beside its lists."""
        count = others.get("count")
        if isinstance(count, int) and count > self._size > 0:
            return f"is one page, with {self._size:,} of {count:,} memories; import the other pages too"
        if others.get("next"):
            return "is one page, and names a `next`; import the other pages too"
        if count is None and self._size in _DEFAULT_SIZES:
            return (
                f"holds exactly {self._size} memories, where mem0's `get_all` stops by default, "
                "so it may be only one page; call it with a larger `top_k`"
            )
        return None


def _owner(item: dict[str, Any]) -> Any:
    given = {_snake_case(key): value for key, value in item.items() if value not in (None, "")}
    return next((given[owner] for owner in _OWNERS if owner in given), None)


def _is_sensitive(metadata: object) -> bool | None:
    """mem0 has no such field, so its users put a flag or a level in the metadata. None if they did not."""
    marks = [
        (_snake_case(key), str(value).strip().lower())
        for key, value in (metadata.items() if isinstance(metadata, dict) else ())
        if suggests_sensitive(key)
    ]
    marked = any(mark not in _HARMLESS if _LEVEL.fullmatch(key) else mark in _TRUE for key, mark in marks)
    return marked or None


def _words(text: object) -> set[str]:
    return set(_WORD.findall(str(text).lower()))
