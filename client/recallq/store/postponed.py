"""Writes that came through Celery while Redis was full, and wait for room. See lua/postponed.lua."""

import json
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from recallq.fields import Record
from recallq.store.script import Script

_MOST_WRITES = 5_000
_OVERHEAD_BYTES = 400  # of an entry and its keys

Fields = dict[str, Any]  # what a write says of one memory


class Write(Record):
    task_id: str
    wants_result: bool
    method: Literal["remember", "update"]
    scope: str
    bulk: bool = False
    bytes: int = 0


class PostponedWrites:
    def __init__(self, script: Script) -> None:
        self._script = script

    def add(self, write: Write, parts: Sequence[tuple[str, Fields]], max_bytes: int) -> bool:
        """Each part is a memory's id and its fields. Returns False if too much is waiting already."""
        raw = []
        for position, (id, fields) in enumerate(parts):
            raw += [f"{position}:{id}".encode(), json.dumps(fields, default=str).encode()]
        size = sum(map(len, raw)) + _OVERHEAD_BYTES
        return bool(
            self._script(
                "postponed.add",
                [write.model_copy(update={"bytes": size}).model_dump_json(), *raw],
                task_id=write.task_id,
                parts=len(parts),
                bytes=size,
                max_bytes=max_bytes,
                max_writes=_MOST_WRITES,
            )
        )

    def count(self, scope: str) -> int:
        return int(self._script("postponed.count", scope=scope))

    def waiting(self) -> Iterator[Write]:
        """Oldest first."""
        return map(Write.model_validate_json, self._script("postponed.list"))

    def finish(self, write: Write, store: Callable[[Write, list[Fields]], None]) -> bool:
        """Pass `store` what is left of the write. If it raises, the write goes on waiting.

        Returns False if another worker is working on the list.
        """
        token, finished = secrets.token_hex(8), None
        if not (
            parts := self._script("postponed.take", token=token, task_id=write.task_id, scope=write.scope)
        ):
            return False
        try:
            store(write, _in_order(parts))
            finished = write.model_dump_json()
        finally:
            self._script("postponed.release", token=token, finished=finished)
        return True

    def drop(self, scope: str, ids: Sequence[str] | None = None) -> None:
        """Take these memories, or all of the scope's, out of the waiting writes, before they are deleted."""
        if self.count(scope) and (storing := self._script("postponed.drop", scope=scope, ids=ids)):
            while self._script("postponed.storing", scope=scope) == storing:
                time.sleep(0.01)


def _in_order(flat: list[bytes]) -> list[Fields]:
    fields = zip(flat[::2], flat[1::2], strict=True)
    numbered = sorted((int(field.partition(b":")[0]), value) for field, value in fields if field)
    return [json.loads(value) for _, value in numbered]
