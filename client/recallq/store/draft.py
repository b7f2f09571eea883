"""The memories that one write touches: as they are stored, and as the write would leave them."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from recallq import limits
from recallq.memories import Fact, Memory
from recallq.store import records
from recallq.store.listing import Listing
from recallq.store.script import Script


class Stored(NamedTuple):
    version: str
    memory: Memory  # without a skill's body or a document's text


class Draft:
    """Reads what it is asked for once. Nothing is written until writing.py sends it."""

    now: datetime  # Redis's time at the last read

    def __init__(self, script: Script, scope: str, token: str) -> None:
        self._script, self._scope, self._token = script, scope, token
        self.stored: dict[str, Stored | None] = {}
        self.written: dict[str, Memory] = {}

    def load(self, ids: Iterable[str]) -> None:
        left = [memory_id for memory_id in dict.fromkeys(ids) if memory_id not in self.stored]
        while left:
            page = left[: limits.PAGE]
            time, found = self._script("listing.current", scope=self._scope, token=self._token, ids=page)
            self.now = records.moment(int(time))
            for memory_id, one in zip(page, found, strict=False):
                self.stored[memory_id] = one and Stored(one[0].decode(), records.decode(one[1]))
            del left[: len(found)]

    def get(self, memory_id: str) -> Memory | None:
        if memory_id not in self.stored:
            self.load([memory_id])
        stored = self.stored[memory_id]
        return self.written.get(memory_id) or (stored.memory if stored else None)

    def put(self, memory: Memory) -> None:
        is_instruction = isinstance(memory, Fact) and memory.replaces  # That is acted on, and not stored.
        self.written[memory.id] = memory.model_copy(update={"replaces": ()}) if is_instruction else memory

    def stored_whole(self, memory_id: str) -> Memory | None:
        """The stored memory with its body or text. Those can be long, so they are not kept."""
        if not (stored := self.stored[memory_id]):
            return None
        is_whole = stored.memory.kind == "fact"
        return stored.memory if is_whole else Listing(self._script).get(self._scope, memory_id)
