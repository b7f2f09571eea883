"""Writing, reading and deleting memories."""

import re
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from recallq import limits
from recallq.errors import InvalidInput
from recallq.fields import distinct_tags
from recallq.memories import Kind, Memory
from recallq.store import merging, records
from recallq.store.draft import read_whole
from recallq.store.script import Script
from recallq.store.wakeups import Queue, Wakeups
from recallq.store.writing import write

_CURSOR = re.compile("[0-9]{50}")
_FORGOTTEN_A_CALL = 250
_PAGE_BYTES = 8 * limits.MIB


class Written(NamedTuple):
    epoch: str
    replaced: int  # memories that had other text under the same id
    ids: list[str]


def _filters(kind: Kind | None, tags: Sequence[str]) -> dict[str, Any]:
    return {"kind": kind and kind[0], "tags": dict.fromkeys(distinct_tags(tags), True) or None}


class Memories:
    def __init__(self, script: Script, wakeups: Wakeups) -> None:
        self._script, self._wakeups = script, wakeups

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

    def get(self, scope: str, memory_id: str) -> Memory | None:
        return read_whole(self._script, scope, memory_id)

    def page(
        self,
        scope: str,
        cursor: str | None,
        limit: int,
        kind: Kind | None = None,
        tags: Sequence[str] = (),
        newest_first: bool = False,
    ) -> tuple[list[Memory], str | None]:
        """Memories by `created_at` that have any of the tags, and a cursor if there may be more."""
        if cursor and not _CURSOR.fullmatch(cursor):
            raise InvalidInput("cursor: must come from the previous page")
        read = partial(
            self._script, "listing.page", scope=scope, newest_first=newest_first, **_filters(kind, tags)
        )
        memories: list[Memory] = []
        size = 0
        while True:
            page, after = read(cursor=cursor or None, limit=limit - len(memories))
            memories += [records.decode(*found) for found in page]
            size += sum(len(record) + len(text or b"") for record, text in page)
            cursor = after and after.decode()
            if not cursor or len(memories) == limit or size > _PAGE_BYTES:
                return memories, cursor

    def count(self, scope: str, kind: Kind | None = None, tags: Sequence[str] = ()) -> int:
        read = partial(self._script, "listing.count", scope=scope, **_filters(kind, tags))
        total, cursor = read()
        while cursor:
            more, cursor = read(cursor=cursor.decode())
            total += more
        return int(total)

    def scope_page(self, cursor: str | None, limit: int) -> tuple[list[str], str | None]:
        page = self._script("scopes.page", after=cursor or "", limit=limit + 1)
        scopes = [scope.decode() for scope in page]
        return scopes[:limit], scopes[limit - 1] if len(scopes) > limit else None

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
