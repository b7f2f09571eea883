"""Writing, reading and deleting memories."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from recallq import limits
from recallq.errors import InvalidInput
from recallq.memories import Fact, Memory, id_from_text
from recallq.store import records
from recallq.store.script import Script
from recallq.store.wakeups import Queue


class Written(NamedTuple):
    epoch: str
    replaced: int  # memories that had other text under the same id


def _index_entry(memory: Memory) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": memory.id}
    if memory.expires_at:
        entry["expires"] = int(memory.expires_at.timestamp() * 1000)
    if isinstance(memory, Fact):
        # Only naming the id and saying `sensitive=False` clears the flag. A mere repeat does not.
        deliberate = "sensitive" in memory.model_fields_set and memory.id != id_from_text(memory.text)
        entry |= {
            "pinned": memory.pinned,
            "sensitive": memory.sensitive,
            "keep_sensitive": not (memory.sensitive or deliberate),
        }
    return entry


class Memories:
    def __init__(self, script: Script) -> None:
        self._script = script

    def remember(
        self, scope: str, memories: Sequence[Memory], queue: Queue, epoch: str | None = None
    ) -> Written:
        """Store all or nothing. A given `epoch` must still be the scope's."""
        raw, size = [], 0
        for memory in memories:
            parts = records.encode(memory)
            raw += parts
            size += sum(map(len, parts))
            if size > limits.BATCH_BYTES:
                raise InvalidInput(f"memories: one call is over the limit of {limits.BATCH_BYTES:,} bytes")
        stored_in, replaced = self._script(
            "writing.remember",
            raw,
            needs_room=True,
            scope=scope,
            memories=[_index_entry(memory) for memory in memories],
            queue=queue,
            expected_epoch=epoch,
            fresh_epoch=secrets.token_hex(8),
            max_pinned=limits.PINNED,
        )
        return Written(stored_in.decode(), replaced)

    def get(self, scope: str, memory_id: str) -> Memory | None:
        found = self._script("listing.get", scope=scope, id=memory_id)
        return records.decode(*found) if found else None

    def page(self, scope: str, cursor: str | None, limit: int) -> tuple[list[Memory], str | None]:
        page, after = self._script("listing.page", scope=scope, after=cursor or "0", limit=limit)
        return [records.decode(*found) for found in page], after and after.decode()

    def scope_page(self, cursor: str | None, limit: int) -> tuple[list[str], str | None]:
        scopes = [
            scope.decode() for scope in self._script("scopes.page", after=cursor or "", limit=limit + 1)
        ]
        return scopes[:limit], scopes[limit - 1] if len(scopes) > limit else None

    def forget(self, scope: str, ids: Sequence[str]) -> int:
        pages = (ids[first : first + limits.PAGE] for first in range(0, len(ids), limits.PAGE))
        return sum(self._script("removal.forget", once=True, scope=scope, ids=page) for page in pages)

    def erase(self, scope: str) -> int:
        erased = self._script("erasure.erase", once=True, scope=scope, fresh_epoch=secrets.token_hex(8))
        while self._script("erasure.purge"):
            pass
        return int(erased)

    def unembedded(self, scope: str) -> tuple[int, int]:
        """How many memories lack a vector in the active revision, and how many of those are parked."""
        unembedded, parked = self._script("vectors.unembedded", scope=scope)
        return unembedded, parked
