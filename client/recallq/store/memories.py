"""Writing and deleting memories, beside all that listing.py reads."""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from recallq.memories import Memory
from recallq.store import merging
from recallq.store.listing import Listing
from recallq.store.script import Script
from recallq.store.wakeups import Queue, Wakeups
from recallq.store.writing import write

_FORGOTTEN_A_CALL = 250


class Written(NamedTuple):
    epoch: str
    replaced: int  # memories that had other text under the same id
    ids: list[str]


class Memories(Listing):
    def __init__(self, script: Script, wakeups: Wakeups) -> None:
        super().__init__(script)
        self._wakeups = wakeups

    def remember(
        self, scope: str, memories: Sequence[Memory], queue: Queue, epoch: str | None = None
    ) -> Written:
        """Store one or more memories, all or nothing. A given `epoch` must still be the scope's."""
        plan = partial(merging.remember, given=merging.check(memories))
        commit = write(self._script, scope, plan, queue, epoch)
        if commit.changed:
            self._wakeups.send(queue)
        return Written(commit.epoch, commit.replaced, commit.planned)

    def update(self, scope: str, memory_id: str, changes: Mapping[str, Any]) -> Memory:
        """Change only these fields, of which None restores the default. Raises UnknownMemory."""
        plan = partial(merging.update, memory_id=memory_id, changes=changes)
        commit = write(self._script, scope, plan, "embed")
        if commit.changed:
            self._wakeups.send("embed")
        return commit.draft.written[memory_id]

    def forget(self, scope: str, ids: Sequence[str]) -> int:
        pages = (ids[first : first + _FORGOTTEN_A_CALL] for first in range(0, len(ids), _FORGOTTEN_A_CALL))
        return sum(self._script("removal.forget", once=True, scope=scope, ids=page) for page in pages)

    def erase(self, scope: str) -> int:
        erased = self._script("erasure.erase", once=True, scope=scope, fresh_epoch=secrets.token_hex(8))
        while self._script("erasure.purge"):
            pass
        return int(erased)

    def unembedded(self, scope: str) -> tuple[int, int]:
        """How many memories lack a vector in the active revision, and how many of those are parked."""
        unembedded, parked = self._script("loading.unembedded", scope=scope)
        return unembedded, parked
